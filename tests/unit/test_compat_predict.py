import json

import pytest
from support import DATA

from harness.compat import facts
from harness.compat.gpus import identify, known_cards, naming_hint

LAUNCHES = [json.loads(line) for line in (DATA / "launches.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("launch", LAUNCHES, ids=lambda row: f"{row['cuda']}-{row['arch_list']}")
def test_predict_agrees_with_launches_on_a_real_h200(cli, launch):
    flags = [
        part
        for key in ("cuda", "arch_list", "gpu", "driver")
        for part in (f"--{key.replace('_', '-')}", launch[key])
    ]
    answer = cli("predict", *flags, "--json").json
    assert (answer["class"] or answer["verdict"].removesuffix("-jit")) == launch["outcome"]


IMAGE = "--base nvidia/cuda:%s.1-devel-ubuntu22.04"


@pytest.mark.parametrize(
    ("question", "outcome", "fix"),
    [
        ("12.4 8.0 4090 550", "runs", None),
        ("12.4 8.6 A100 550", "arch-mismatch", "Add 8.0"),
        ("12.4 8.6+PTX A100 550", "arch-mismatch", "Add 8.0"),
        ("12.4 9.0+PTX 5090 570", "runs-jit", None),
        ("12.4 9.0 5090 570", "arch-mismatch", "CUDA 12.8 or newer"),
        ("13.0 7.5+PTX 1080 580", "arch-mismatch", "CUDA 12.9 or older"),
        ("12.9 10.0a B300 580", "arch-mismatch", "Add 10.3"),
        ("12.9 10.0f B300 580", "runs", None),
        ("12.9 10.3f B200 580", "arch-mismatch", "Add 10.0"),
        ("12.9 10.0f+PTX 5090 580", "arch-mismatch", "Add 12.0"),
        ("12.4 9.0a+PTX B200 580", "arch-mismatch", "CUDA 12.8"),
        ("12.9 10.0;10.0f B200 580", "unsupported-arch-flag", "Drop 10.0"),
        (
            "12.8 8.0+PTX H100 550.54.15",
            "ptx-too-new",
            "Add 9.0 to the arch list, or update the driver to 570",
        ),
        ("12.8 8.0;compute_89 4090 550", "runs", None),
        ("12.6 8.0+PTX H100 565", "runs-jit", "Add 9.0"),
        ("12.8 9.0 H100 525.60.13", "runs", None),
        ("12.8 9.0 H100 525.59", "driver-too-old", "525.60.13"),
        ("13.0 9.0 H100 575.57.08", "driver-too-old", "or use CUDA 12.9"),
        ("12.4 9.0+PTX 5090 550", "driver-too-old", "570"),
        ("12.4 6.1 P40 590", "gpu-unavailable", "580 or older"),
        ("12.4 8.0 Orin 550", "arch-mismatch", "Add 8.7"),
        ("13.2 8.0 Orin 595", "runs", None),
        ("12.8 9.0 H100 535 --engine llama.cpp", "driver-too-old", "550"),
        ("12.6 9.0 H100 535 --engine llama.cpp", "runs", None),
        ("12.9 12.0 GB10 580 --engine llama.cpp", "arch-mismatch", "Add 12.1"),
        ("12.4 6.1 1080 550 --engine ktransformers", "arch-mismatch", "no arch list helps"),
        ("13.0 7.5+PTX H200 580 --engine ktransformers", "arch-mismatch", "Add 9.0"),
        ("12.4 7.5;9.0 H200 580 --engine ktransformers", "runs", None),
        ("12.8 7.5;12.0 5090 580 --engine ktransformers", "unknown", "Drop 7.5"),
        (f"12.8 8.9 4090 550 {IMAGE % 12.8}", "driver-too-old", "image of CUDA 12.4 or older"),
        (f"12.8 8.9 L4 550 {IMAGE % 12.8}", "runs", None),
        (f"12.8 8.9 L4 555 {IMAGE % 12.8}", "driver-too-old", "570"),
        (f"12.4 8.9 4090 535 {IMAGE % 12.4}", "driver-mismatch", "550"),
        (f"12.5 8.9 4090 550 {IMAGE % 12.5}", "driver-too-old", "555"),
        (f"12.5 8.9 L4 550 {IMAGE % 12.5}", "unknown", "555"),
        (f"13.0 8.0 A100 535 {IMAGE % 13.0}", "runs", None),
        (f"13.0 8.0 A100 535 {IMAGE % 13.0}", "runs", None),
        (f"13.0 8.0 sm_86 535 {IMAGE % 13.0}", "unknown", "580"),
        (f"13.0 8.0 A6000 535 {IMAGE % 13.0}", "unknown", "580"),
        (f"13.0 8.0 3090 535 {IMAGE % 13.0}", "driver-too-old", "580"),
        (f"13.0 8.0+PTX H100 535 {IMAGE % 13.0} --engine llama.cpp", "runs-jit", "9.0"),
        (f"13.0 10.0 B200 550 {IMAGE % 13.0}", "driver-too-old", "570"),
        (f"12.8 8.0 A100 553.62 {IMAGE % 12.8}", "driver-too-old", "570"),
        (
            "12.4 8.9 4090 535 --base pytorch/pytorch:2.5.1-cuda12.4-cudnn9-devel",
            "driver-mismatch",
            "550",
        ),
        ("12.4 8.9 4090 535 --base pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime", "runs", None),
        ("12.9 6.1 1080 582.28", "runs", None),
        ("12.9 6.1 1080 32.0.15.8228", "runs", None),
        ("12.9 6.1 1080 591.44", "gpu-unavailable", "580 or older"),
        ("11.8 3.7 K80 475.14", "runs", None),
        ("12.8 8.0+PTX H100 566.36", "ptx-too-new", "570"),
        ("12.8 8.0+PTX H100 572.16", "runs-jit", "9.0"),
        ("13.5 9.0 H100 621.10", "runs", None),
        ("12.1 8.6 3090 526.98", "driver-too-old", "527.41"),
        ("12.6 80-virtual Orin 540.4.0", "runs-jit", "8.7"),
        ("12.6 80-virtual Orin 540.3.0", "ptx-too-new", "JetPack"),
        ("13.0 8.7 Orin 540.4.0", "driver-too-old", "or use CUDA 12.6"),
        ("13.0 11.0 Thor 580.00", "runs", None),
        ("11.0 8.0 A100 450.51.06", "runs", None),
        ("11.0 8.6 3090 550", "unsupported-arch-flag", "CUDA 11.1 or newer"),
        ("11.7 8.0+PTX H100 535", "runs-jit", None),
        ("11.4 7.5+PTX A100 460", "ptx-too-new", "470"),
        ("11.7 8.6+PTX H100 535 --torch 2.0.1", "arch-mismatch", "torch 2.0 with CUDA 11.8"),
        ("12.8 6.1 P40 570 --torch 2.8", "arch-mismatch", "torch 2.8 with CUDA 12.6"),
        ("12.6 6.1 P40 570 --torch 2.8", "runs", None),
        ("12.4 9.0+PTX 5090 570 --torch 2.6.0", "arch-mismatch", "torch 2.7 with CUDA 12.8"),
        ("12.9 10.0f B200 580 --torch 2.8", "unsupported-arch-flag", "Write 10.0"),
        ("13.0 9.0 H100 580 --torch 2.6", "toolchain-mismatch", "torch 2.9"),
        ("13.0 9.0 H100 580 --torch 2.9", "runs", None),
        ("13.0 9.0 H100 580 --torch 2.10.0.dev20251010+cu130", "runs", None),
        ("12.8 9.0 H100 580 --torch 2.7.0a0+7c8ec84dab.nv25.3", "unknown", None),
        ("12.8 9.0 H100 580 --torch 2.11 --gcc 14", "toolchain-mismatch", "gcc 13"),
        ("12.8 12.0 5090 570 --torch 2.7.0+cu126", "arch-mismatch", "torch 2.7 with CUDA 12.8"),
        ("12.4 8.9 4090 570 --torch 2.6.0+cu118", "toolchain-mismatch", "CUDA 12"),
        ("12.8 8.9 4090 570 --torch 2.7.0+cpu", "toolchain-mismatch", "CUDA 12"),
        ("13.0 9.0 H100 580.10", "driver-too-old", "or use CUDA 12.9"),
        ("12.6 8.0+PTX H100 555", "unknown", "560"),
        ("12.6 8.0+PTX H100 560", "runs-jit", "9.0"),
        ("12.5 8.0+PTX H100 555", "runs-jit", "9.0"),
        ("14.0 9.0 H100 580", "unknown", None),
        ("13.0 9.0 H100 580 --torch 2.99", "unknown", None),
        ("13.0 9.0 H100 700", "unknown", None),
        ("13.0 9.0 X9000 580", "unknown", "compute capability"),
    ],
)
def test_each_rule_with_its_smallest_fix(cli, question, outcome, fix):
    cuda, archs, gpu, driver, *more = question.split()
    ran = cli(
        "predict",
        "--cuda",
        cuda,
        "--arch-list",
        archs,
        "--gpu",
        gpu,
        "--driver",
        driver,
        *more,
        "--json",
    )
    answer = ran.json
    assert (ran.code, answer["class"] or answer["verdict"]) == (0, outcome)
    assert fix in answer["fix"] if fix else answer["fix"] is None


@pytest.mark.parametrize(
    ("typed", "capability"),
    {
        "4090D": "8.9", "Tesla V100-SXM2-16GB": "7.0", "sm_86": "8.6", "8.6": "8.6", "A10": "8.6",
        "NVIDIA A100-PCIE-40GB": "8.0", "rtx4070tisuper": "8.9", "H20-3e": "9.0", "L4": "8.9",
        "NVIDIA RTX 6000 Ada Generation": "8.9", "Quadro RTX 6000": "7.5", "RTX A6000": "8.6",
        "NVIDIA RTX PRO 6000 Blackwell Server Edition": "12.0", "2080Ti 22G": "7.5", "T400": "7.5",
        "NVIDIA H100 80GB HBM3": "9.0", "GeForce GTX TITAN X": "5.2", "Jetson Orin Nano": "8.7",
        "8xA100": "8.0", "2x4090": "8.9", "A100x8": "8.0", "4090 * 2": "8.9", "MX450": "7.5",
        "RTX A6000 Ada": "8.9", "A100 (Ampere)": "8.0", "Hopper": "9.0", "Ada Lovelace": "8.9",
        "Jetson TX2": "6.2", "RTX 3090 Ada": "None", "TITAN X (Pascal)": "6.1",
        "NVIDIA RTX PRO 500 Blackwell Generation Laptop GPU": "12.0", "RTX PRO 3000": "12.0",
        "NVIDIA CMP 50HX": "7.5", "CMP 90HX": "8.6", "CMP 100-210": "7.0", "NVIDIA Thor": "11.0",
        "Jetson AGX Thor (Blackwell)": "11.0", "GeForce GTX 960M": "5.0", "GTX 970M": "5.2",
        "Orin (nvgpu)": "8.7", "MI300X": "None",
        "P4": "6.1", "RTX 9090": "None", "Quadro 4000": "None", "Apple A16": "None",
    }.items(),
)  # fmt: skip
def test_gpu_names_as_people_type_them(typed, capability):
    assert str(identify(typed).capability) == capability


def test_every_card_has_a_segment():
    segments = {card.name: card.segment for card in known_cards()}
    assert None not in segments.values()
    names = ("T4", "T400", "Jetson T4000", "RTX 5880 Ada", "RTX 5080", "P102-100", "GH200")
    assert [segments[name] for name in names] == [
        "data-centre", "workstation", "jetson", "workstation", "geforce", "geforce", "data-centre",
    ]  # fmt: skip


def test_an_ambiguous_name_lists_the_choices(cli):
    ran = cli("predict", "--cuda", "12.8", "--arch-list", "8.6", "--gpu", "RTX 6000", "--json")
    assert ran.code == 2
    assert all(
        name in ran.json["error"] for name in ("Quadro RTX 6000", "A6000", "Ada", "PRO 6000")
    )


@pytest.mark.parametrize(("name", "choice"), [("Blackwell", "sm_100"), ("ampere", "sm_86")])
def test_an_architecture_of_several_chips_is_ambiguous(cli, name, choice):
    ran = cli("predict", "--cuda", "12.8", "--arch-list", "12.0", "--gpu", name, "--check")
    assert (ran.code, choice in ran.err) == (2, True)


def test_with_no_gpu_named_it_answers_for_this_machine_or_else_each_generation(cli, gpus):
    question = ("predict", "--cuda", "12.8", "--arch-list", "8.0+PTX")
    verdicts = {a["gpu"]: a["verdict"] for a in cli(*question, "--json").json["answers"]}
    assert [verdicts[name] for name in ("GTX 1080", "RTX 3090", "RTX 5090")] == [
        "fails",
        "runs",
        "runs-jit",
    ]
    assert cli(*question, "--check").code == 1
    gpus(("NVIDIA H200", "9.0"), driver="550.90.07")
    [own] = cli(*question, "--json").json["answers"]
    assert (own["gpu"], own["driver"], own["class"]) == ("H200", "550.90.07", "ptx-too-new")


def test_the_tables_agree_with_each_other():
    for release in facts.torch_releases():
        assert release.default_cuda in release.variants
        for variant in release.variants:
            assert {t.arch for t in release.device_code(variant)[0]} <= facts.toolkits()[
                variant
            ].archs


@pytest.mark.parametrize(("typed", "meant"), [("RTX 4900", "RTX 4090"), ("rtx 3009", "RTX 3090")])
def test_swapped_digits_lead_to_the_card_that_was_meant(typed, meant):
    assert naming_hint(typed).startswith(f"Did you mean '{meant}'?")
