import json
from pathlib import Path

import pytest

from harness.machine.leases import lease
from harness.recipes.catalog import Catalog
from harness.recipes.resolve import resolve_variant
from harness.recipes.steps import ImagePlanner
from harness.runtimes.host import HostRuntime

REAL_CUDA_FAULT = HostRuntime.cuda_fault


def test_cells_run_side_by_side_each_on_a_gpu_of_its_own_and_once_for_each_model(
    cli, project, gpus
):
    project(
        """
        version: 1
        models: {taken: false}
        options: {n: {default: 0}}
        builds: {bare: {releases: [{version: 1}]}}
        run: {probe: {command: [sh, "{{ recipe }}/meet.sh", "{{ recipe }}"]}}
    """,
        "images/meeting/recipe.yaml",
    )
    project(
        """
        touch "$1/$CUDA_VISIBLE_DEVICES"
        until [ "$(ls "$1" | grep -c GPU)" = 3 ]; do sleep 0.05; done
        echo 'GGUF_MATRIX {"checks": [{"name": "met", "passed": true}], "gpu": "'$CUDA_VISIBLE_DEVICES'"}'
    """,
        "images/meeting/meet.sh",
    )
    project("matrix: {engine: meeting, cuda: 12.8, n: [1, 2], timeout: 20}")
    gpus(("Tesla T4", "7.5"), ("Tesla T4", "7.5"), ("NVIDIA L4", "8.9"))
    results = cli("run", "--runtime", "host", "--json").json["results"]
    assert [(r["gpu"], r["status"]) for r in results] == [
        ("Tesla T4", "pass"),
        ("NVIDIA L4", "pass"),
    ] * 2
    assert "| T4<br><sub>sm_75, driver 580</sub> |" in Path("reports/README.md").read_text()


def test_a_right_answer_from_the_cpu_is_no_pass_for_a_cuda_cell(cli, project, gpus):
    recipe = Catalog().get("llama.cpp")
    cpu_build = {
        "releases": [{"version": "1"}],
        "conda": ImagePlanner().image(resolve_variant(recipe, {})).packages,
    }
    run = recipe.spec.run[0].model_dump()
    project(
        json.dumps(
            {
                "version": "1",
                "builds": {"cpu": cpu_build},
                "run": run,
                "options": {"gpu_layers": {"default": "9"}},
            }
        ),
        "images/mislabelled/recipe.yaml",
    )
    project("matrix: {engine: mislabelled, cuda: 12.8, model: canary-q8}")
    gpus(("Tesla T4", "7.5"))
    result = cli("run", "--runtime", "host", "--json").result
    assert (result["status"], result["class"]) == ("fail", "cpu-fallback")
    assert [check["status"] for check in result["checks"] if check["name"] == "answer"] == ["pass"]


def test_a_cell_gets_as_many_gpus_as_it_asks_for_or_waits(cli, project, probe_engine, gpus):
    report = '{"checks": [{"name": "%s", "passed": true}], "gpu": "GPU-00000000"}'
    probe_engine(f"printf 'GGUF_MATRIX {report}' $CUDA_VISIBLE_DEVICES")
    project("matrix: {engine: own, cuda: 12.8, gpu_count: [2, 3]}")
    gpus(("Tesla T4", "7.5"), ("Tesla T4", "7.5"))
    two, three = cli("run", "--runtime", "host", "--json").json["results"]
    assert two["checks"][0]["name"] == "GPU-00000000,GPU-00000001"
    assert three["summary"] == "needs 3 GPUs, and there are 2 Tesla T4"


def test_an_engine_that_reads_no_uuids_gets_its_gpu_by_number(cli, project, gpus):
    report = '{"checks": [{"name": "%s %s", "passed": true}], "gpu": "GPU-00000001"}'
    check = f"printf 'GGUF_MATRIX {report}' $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER"
    run = {"numbered_gpus": True, "probe": {"command": ["sh", "-c", check]}}
    builds = {"own": {"releases": [{"version": 1}]}}
    recipe = {"version": 1, "models": {"taken": False}, "builds": builds, "run": run}
    project(json.dumps(recipe), "images/own/recipe.yaml")
    project("matrix: {engine: own, cuda: 12.8}")
    gpus(("Tesla T4", "7.5"), ("NVIDIA H200", "9.0"))
    result = cli("run", "--runtime", "host", "--expect-gpu", "H200", "--json").result
    assert result["checks"][0]["name"] == "1 PCI_BUS_ID"


def test_an_engine_is_not_blamed_where_cuda_cannot_start_at_all(cli, faulty, gpus, monkeypatch):
    faulty("sound", ", cuda: 12.8")
    gpus(("Tesla T4", "7.5"))
    monkeypatch.setattr(HostRuntime, "cuda_fault", REAL_CUDA_FAULT)
    result = cli("run", "--runtime", "host", "--json").result
    assert result["status"] == "error"
    assert result["summary"].startswith("CUDA cannot start on this machine")


def test_rescoring_happens_after_the_lease_is_given_back(cli, faulty, gpus, monkeypatch):
    faulty("wrong", ", cuda: 12.8")
    cards, waited = gpus(("Tesla T4", "7.5")), []

    def judge(outcome):
        with lease(cards, waiting=lambda: pytest.fail("the GPU is still held")):
            waited.append(False)

    monkeypatch.setattr("harness.checks.outcome.Outcome.finish_judging", judge)
    cli("run", "--runtime", "host")
    assert waited == [False]


def test_with_no_gpu_run_points_to_build(cli, faulty):
    faulty("sound", ", cuda: 12.8")
    assert "`gguf-matrix build` needs no GPU" in cli("run", "--runtime", "host").out
