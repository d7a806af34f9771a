import re
import shutil

import pytest
from support import ROOT, copy_shipped_matrix

from harness import load_matrix
from harness.compat.gpus import Hardware, identify
from harness.results.store import Store
from harness.run.quick import quick_part
from harness.run.session import Session


@pytest.fixture(scope="module")
def shipped():
    return load_matrix(ROOT / "matrix.yaml").select("llama.cpp"), Store(ROOT / "reports").load()


def gpu_builds(plan):
    return {cell.variant.id for cell in plan.cells if cell.variant.uses_gpu}


@pytest.mark.parametrize(
    ("name", "driver", "build"),
    [
        ("GTX 1080", "550.144", "llama.cpp-6800-cu12.6"),
        ("H200", "580.95", "llama.cpp-6800-cu12.6"),
        ("RTX 5090", "580.95", "llama.cpp-7880-cu12.9"),
    ],
)
def test_each_gpu_gets_one_prebuilt_build_with_its_machine_code(shipped, name, driver, build):
    plan, notes = quick_part(*shipped, [Hardware(identify(name), driver)])
    assert (gpu_builds(plan), notes) == ({build}, [])
    assert not any(cell.variant.method.compiles for cell in plan.cells)


def test_a_gpu_that_no_prebuilt_build_suits_is_told_so(shipped):
    plan, [note] = quick_part(*shipped, [Hardware(identify("T4"), "470.82")])
    assert plan.cells and not gpu_builds(plan)
    assert "No prebuilt llama.cpp in the matrix suits the T4" in note


def test_the_readmes_first_command_compiles_nothing(cli, project, gpus, monkeypatch):
    words = re.search(r"bin/gguf-matrix (run .*)", (ROOT / "README.md").read_text())[1].split()
    copy_shipped_matrix(project.folder)
    shutil.copytree(ROOT / "reports/inspections", project.folder / "reports/inspections")
    gpus(("Tesla T4", "7.5"))
    plans = []
    monkeypatch.setattr(Session, "run", lambda self, **options: plans.append(self.plan) or [])
    cli(*words, "--runtime", "host")
    assert gpu_builds(plans[0]) == {"llama.cpp-6800-cu12.6"}
    assert not any(cell.variant.method.compiles for cell in plans[0].cells)


def test_a_selection_that_must_compile_is_refused(cli, project):
    project("matrix: {engine: llama.cpp, version: 0.3.36}")
    ran = cli("run", "--quick")
    assert (ran.code, "Leave out --quick" in ran.err) == (2, True)


def test_a_long_list_of_cells_that_need_a_gpu_is_only_counted(cli, probe_engine, project):
    probe_engine("true")
    project("matrix: {engine: own, cuda: [cpu, 12.4, 12.6, 12.8, 12.9, 13.0]}")
    printed = cli("run", "--runtime", "host").out
    assert "own-1-cpu" in printed and "own-1-cu12" not in printed
    assert "6 results: 1 pass, 5 not run.\nNot run: needs a GPU" in printed
