import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from evidence import emulated, hunted, save
from support import ROOT, result_for

from harness import load_matrix
from harness.report.bugs import known_bugs
from harness.report.grid import build_grid
from harness.report.install import install_command
from harness.report.wording import prediction_score, square_label
from harness.results.store import Store

MATRIX = """
    gpus: [{name: T4, driver: 580}, {name: T4, driver: 550}, {name: H200, driver: 580}]
    models: {a: {canary: llama}}
    matrix: {engine: llama.cpp, cuda: 12.8, arch_list: [7.5-virtual, 7.5]}
"""
ON_A_T4 = {"gpu": "Tesla T4", "driver": "580.95.05", "compute_capability": "7.5"}


@pytest.fixture
def cells(project):
    return load_matrix(project(MATRIX)).cells


@pytest.fixture(scope="module")
def shipped():
    return build_grid(load_matrix(ROOT / "matrix.yaml"), Store(ROOT / "reports").load())


def grid():
    return build_grid(load_matrix(), Store(Path("reports")).load())


def labels(row=0):
    found = {key: square_label(square) for key, square in grid().rows[row].squares.items()}
    return {key: (label.basis, label.text, label.detail) for key, label in found.items()}


def bugs():
    return [[bug.text for bug in own] for own in known_bugs(grid()).values()]


def test_an_emulated_pass_outranks_a_forecast_but_not_the_rules_on_the_driver(cells):
    save(emulated(cells[0]))
    assert labels() == {
        "t4-r580": ("emulated", "pass", "emulated on H200"),
        "t4-r550": (
            "predicted",
            "ptx-too-new",
            "predicted; pass when emulated, which cannot test that",
        ),
        "h200-r580": ("predicted", "runs-jit", "predicted"),
    }
    assert prediction_score(grid()) is None


def test_a_measurement_outranks_an_emulation(cells):
    save(emulated(cells[0]), result_for(cells[0], "fail", failure_class="hang", **ON_A_T4))
    assert labels()["t4-r580"] == ("measured", "hang", "")


def test_a_stale_emulation_counts_for_nothing(cells):
    save(emulated(cells[0], image="older"))
    assert labels()["t4-r580"] == ("predicted", "runs-jit", "predicted")


def test_more_devices_than_the_cell_has_are_named_beside_its_verdict(cells):
    save(emulated(cells[1], ptx_build=True), emulated(cells[1], "wrong-output", count=2))
    detail = "emulated on H200, as a PTX build; wrong-output when emulated as 2xT4"
    assert labels(1)["t4-r580"] == ("emulated", "pass", detail)


def test_an_unlisted_card_gets_a_column_and_the_real_gpu_none(project):
    [cell] = load_matrix(project("matrix: {engine: cuda-smoke, cuda: 12.8, arch_list: 7.5}")).cells
    save(emulated(cell))
    assert [(column.title, column.driver) for column in grid().columns] == [("T4", None)]


def test_every_output_tells_emulated_from_measured(cli, cells):
    save(emulated(cells[0]), emulated(cells[1], "kernel-fault"))
    assert cli("report", "--html", "site", "--junit", "junit.xml").code == 0
    page = Path("reports/README.md").read_text()
    assert "| 🔷 pass<br><sub>emulated on H200" in page and "| 🔶 kernel-fault[^1]" in page
    assert "| T4, emulated on NVIDIA H200 |" in Path("reports/llama.cpp.md").read_text()
    assert 'class="verdict pass emulated">🔷 pass' in Path("site/index.html").read_text()
    badge = json.loads(Path("site/badges/t4-r580.json").read_text())
    assert (badge["message"], badge["color"]) == ("1 of 2 emulated pass", "purple")
    first = json.loads(Path("site/matrix.json").read_text())["cells"][0]
    assert (first["basis"], first["emulated"]["on"]) == ("emulated", "NVIDIA H200")
    suites = {
        suite.get("name"): (suite.get("tests"), suite.get("failures"), suite.get("skipped"))
        for suite in ElementTree.parse("junit.xml").getroot()
    }
    assert suites["t4-r580"] == ("2", "0", "2")
    assert suites["emulated-t4-on-h200-r580"] == ("2", "1", "0")


def test_a_bug_extends_to_builds_of_the_same_code_until_they_pass(cells):
    save(result_for(cells[0], "fail", failure_class="wrong-output"))
    own, other = bugs()
    assert own == ["wrong-output with a on H200."]
    assert other[0].startswith("wrong-output with a on H200, in another build of this code")
    save(result_for(cells[1], **ON_A_T4))
    assert bugs() == [own, []]


@pytest.mark.parametrize("added", ["args: -sm tensor", "env: {A: b}", "gpu_count: 2"])
def test_a_bug_at_the_defaults_extends_to_added_settings_but_not_back(project, added):
    block = "engine: llama.cpp, cuda: 12.8, arch_list: 7.5, model: canary-q8"
    plain, tuned = load_matrix(project(f"matrix: [{{{block}}}, {{{block}, {added}}}]")).cells
    save(result_for(tuned, "fail", failure_class="hang"))
    assert [len(own) for own in bugs()] == [0, 1]
    save(result_for(plain, "fail", failure_class="wrong-output"))
    assert [len(own) for own in bugs()] == [1, 2]


def test_an_expected_finding_is_not_said_of_any_model(project):
    project("""
        matrix: [{engine: llama.cpp, hunt: 5}, {engine: llama.cpp, args: -ub 3}]
        expect: [{finding: tiles, reason: Its tiles are too large.}]
    """)
    assert bugs() == [["The matrix expects a failure. Its tiles are too large."], []]


def test_the_shipped_table_counts_wrong_output_against_each_row_of_a_package(shipped):
    found = known_bugs(shipped)
    of_debian = [own for build, own in found.items() if "debian" in build]
    assert len(of_debian) == 2 and all(own[0].is_wrong_output for own in of_debian)
    [wrong] = (bug.text for bug in of_debian[0] if bug.is_wrong_output)
    assert all(part in wrong for part in ("GTX 1080", "A100", "stale-checkpoint"))


def test_what_a_device_lacks_is_no_bug(cells):
    save(result_for(cells[1], "fail", failure_class="arch-mismatch"))
    assert bugs() == [[], []]


def test_findings_and_untested_expectations_are_bugs(project):
    matrix = """
        models: {a: {canary: llama}}
        matrix: {engine: llama.cpp, hunt: 5, expect: [{model: a, class: hang, reason: It spins.}]}
    """
    model, hunt = load_matrix(project(matrix)).cells
    save(hunted(hunt, "wrong-output"))
    found = "A hunt found wrong-output on CPU: gemma3 with -ub 3."
    assert bugs() == [[found, "The matrix expects hang with a. It spins."]]
    save(result_for(model))
    assert bugs() == [[found]]


def test_a_repro_marks_the_release_that_it_was_reproduced_on(shipped):
    marked = {
        build
        for build, own in known_bugs(shipped).items()
        if any("issue-1477" in bug.text for bug in own)
    }
    assert "kt-kernel-0.7.2-cpu" in marked
    assert all(build.startswith("kt-kernel-0.7.2-") for build in marked)


def test_the_score_says_how_little_it_covers(cells):
    save(result_for(cells[0]))
    assert prediction_score(grid()).endswith("They cover 1 image on H200.")


def test_no_table_has_an_empty_cpu_column_beside_a_measured_one(shipped):
    tables = [table for own in shipped.tables(False).values() for table in own]
    for table in (each for each in tables if len(each.columns) > 1):
        for column in (each for each in table.columns if not each.card):
            assert any(row.squares[column.key].runs for row in table.rows)


def test_llama_cpps_two_kinds_of_version_are_told_apart(project):
    plan = load_matrix(project("matrix: {engine: llama.cpp, version: [7880, 0.3.16]}"))
    titles = [row.title for row in grid().rows]
    assert titles == ["b7880, CPU", "0.3.16 (llama-cpp-python's copy), CPU"]
    assert "-DLLAMA_CURL=OFF" in install_command(plan.cells[-1])
