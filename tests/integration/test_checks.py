"""The checks, against real llama.cpp."""

import json
import re
import sys

import pytest
from mutations import FAMILY_FAULTS, FAULTS, NO_FAULT, play


@pytest.mark.parametrize("fault", [*FAULTS, *FAMILY_FAULTS], ids=lambda fault: fault.name)
def test_a_fault_is_caught(fault, tmp_path):
    assert play(fault, tmp_path).failure_class == "wrong-output"


def test_the_means_of_playing_faults_raise_no_alarm(tmp_path):
    assert play(NO_FAULT, tmp_path).status == "pass"


def test_a_failure_names_its_workload_figure_and_limit(tmp_path):
    [fault] = [fault for fault in FAULTS if fault.requests == "first-batch-lost"]
    summary = play(fault, tmp_path).summary
    assert re.match(r"[a-z ]+ [\d.]+, limit [\d.]+; prompts over 512 tokens; worst at", summary)


@pytest.mark.parametrize("architecture", ["llama", "qwen2moe", "deepseek2"])
@pytest.mark.parametrize("version", ["9222", "5649"])
def test_sound_builds_pass_many_types_at_once(cli, project, architecture, version):
    project(f"""
        models: {{m: {{reference: {architecture}, quant: mixed, context: 400}}}}
        matrix: {{engine: llama.cpp, version: {version}, checks: [short-prompts, parallel, long-prompts]}}
    """)
    assert cli("run", "--runtime", "host", "--json").result["status"] == "pass"


def test_a_lossy_cache_passes_by_wider_limits(cli, project):
    project("""
        models: {m: {reference: llama, context: 512}}
        matrix: {engine: llama.cpp, args: -fa on -ctk q4_0 -ctv q4_0, checks: medium-prompts}
    """)
    [_, check] = cli("run", "--runtime", "host", "--json").result["checks"]
    assert check["status"] == "pass"
    assert 0.07 < check["metrics"]["logprob_rms"] < check["limits"]["logprob_rms"]


@pytest.mark.parametrize(
    ("model", "args", "workload"),
    [
        pytest.param(
            "llama:F16,context=8960,head_size=64,heads=1,kv_heads=1,units=256,width=128",
            "-t 1",
            "8707>24",
            id="a long sum in F16",
        ),
        pytest.param(
            "deepseek2:IQ1_M+Q2_K+IQ4_XS+BF16+IQ2_XXS+IQ2_S,"
            "expert_units=128,experts=16,experts_used=1,heads=2,width=256",
            "-fa on",
            "5>16&91>16&7>16&70>16&2>16&89>16&114>16&61>16",
            id="a token that magnifies rounding",
        ),
    ],
)
def test_a_sound_builds_roughest_rounding_passes(cli, project, model, args, workload):
    build = "--engine", "llama.cpp", "--cuda", "cpu", "--runtime", "host"
    ran = cli("check", *build, "--model", model, "--args", args, "--workload", workload, "--json")
    assert ran.result["status"] == "pass"


SPOILER = """
import os, shutil, sys, gguf
words = sys.argv[1:]
at = words.index("--model") + 1
words[at] = shutil.copy(words[at], "spoilt.gguf")
for tensor in gguf.GGUFReader(words[at], "r+").tensors:
    if tensor.tensor_type.name in ("Q5_K", "IQ2_S"):
        tensor.data[::2] = 0
os.execvp("llama-server", ["llama-server", *words])
"""


def test_a_mixed_models_failure_is_narrowed_to_the_types_at_fault(cli, project):
    entrypoint = [sys.executable, "-I", str(project(SPOILER, "spoil.py"))]
    block = {"engine": "llama.cpp", "entrypoint": entrypoint, "checks": "short-prompts"}
    model = {"reference": "llama", "quant": "mixed", "context": 256}
    project(json.dumps({"models": {"m": model}, "matrix": block}))
    result = cli("run", "--runtime", "host", "--json").result
    assert result["faulty_types"] == ["Q5_K", "IQ2_S"]
    assert result["summary"].endswith("the types at fault: Q5_K, IQ2_S")


def test_a_fault_in_every_type_is_not_blamed_on_one(cli, project):
    project("""
        models: {m: {reference: llama, quant: Q4_0+Q8_0, context: 256}}
        matrix: {engine: llama.cpp, args: --rope-freq-base 500, checks: medium-prompts}
    """)
    assert "F32 fails too" in cli("run", "--runtime", "host", "--json").result["summary"]


def test_bisect_reduces_args_to_the_flag_that_matters(cli, project):
    project("""
        models: {m: {reference: llama, context: 256}}
        matrix:
          engine: llama.cpp
          checks: medium-prompts
          args: ["", "-ub 64 --rope-freq-base 500 --no-warmup --seed -1"]
    """)
    found = cli("bisect", "args=", "*args*", "--runtime", "host", "--json").json
    assert found["flags"] == {"args": "--rope-freq-base 500"}
