"""`hunt: N`: its cell, what is expected of it, its reuse, and how it is shown."""

import json
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import result_for, stored

import harness
from harness.checks.kernels import Kernels
from harness.matrix.fanout import CiJob, shard
from harness.project.hunting import build_of_the_night
from harness.results.diff import compare
from harness.results.expectation import judged
from harness.results.hunt_record import HuntRecord
from harness.results.store import Store
from harness.slurm.hunting import distinct_findings

BLOCK = "engine: llama.cpp, model: canary-q8, hunt: 200"
HEADLINE = "200 cases, 2 findings, 36% of kernels"


def finding(name, failure_class="native-crash"):
    return {
        "id": name,
        "class": failure_class,
        "case": f"llama; 5>5 ({name})",
        "model": "llama",
        "args": "-ub 2048",
        "workload": "5>5",
        "summary": "it died",
        "evidence": f"<b>{name}</b> | GGML_ASSERT",
        "first_case": 1,
        "first_seconds": 1,
        "rerun": f"gguf-matrix hunt --case {name}",
    }


def record(*findings, **fields):
    coverage = {"kernels": {"registered": 100, "launched": 36}}
    given = {"seed": 0, "cases": 200, "coverage": coverage, "findings": findings}
    return HuntRecord.model_validate(given | fields)


TWO = record(finding("tiles"), finding("groups", "wrong-output"))


def cells(project, more=""):
    return harness.load_matrix(project(f"matrix: {{{BLOCK}{more}}}")).cells


def hunt_result(cell, hunt):
    failure = {"failure_class": hunt.findings[0].failure_class} if hunt.findings else {}
    checks = [{"name": "hunt", "status": "fail" if failure else "pass"}]
    return result_for(cell, checks[0]["status"], hunt=hunt, checks=checks, **failure)


def test_each_build_gets_one_hunt_which_stays_in_its_shard(cli, project):
    project("matrix: {engine: llama.cpp, version: [9222, 6191], hunt: 200, min_speed: {prompt: 1}}")
    planned = cli("plan", "--json").json["cells"]
    assert [(cell["id"], cell["hunt"]) for cell in planned if "hunt" in cell] == [
        ("llama.cpp-9222-cpu-hunt-200", 200),
        ("llama.cpp-6191-cpu-hunt-200", 200),
    ]
    part = shard(harness.load_matrix(), "1/2").cells
    assert [(bool(c.hunt), bool(c.min_speed)) for c in part] == [(False, True)] * 2 + [
        (True, False)
    ]


@pytest.mark.parametrize(
    ("matrix", "advice"),
    [
        ("matrix: {engine: llama.cpp, hunt: many}", "whole number"),
        ("matrix: {engine: cuda-smoke, hunt: 5}", "only a server"),
        ("{matrix: {engine: llama.cpp, hunt: 5}, models: {hunt-5: {canary: llama}}}", "Rename"),
    ],
)
def test_a_hunt_that_cannot_be_is_refused_with_its_line(cli, project, matrix, advice):
    project(matrix)
    ran = cli("plan")
    assert ran.code == 2 and advice in ran.err and "matrix.yaml:1" in ran.err


@pytest.mark.parametrize("name", ["hunt", "workload", "finding"])
def test_a_recipes_own_option_keeps_its_name(project, probe_engine, name):
    probe_engine("true", more=f"options: {{{name}: {{default: a}}}}")
    project(f"matrix: {{engine: own, {name}: [b, 7], expect: {{{name}: 7}}}}")
    plan = harness.load_matrix()
    seen = [(c.axes[name], c.hunt, c.variant.workload, bool(c.known_failure())) for c in plan.cells]
    assert (seen, plan.warnings) == ([("b", None, None, False), ("7", None, None, True)], ())


@pytest.mark.parametrize(
    ("expect", "known"),
    [
        ("{finding: tiles}", [True, False]),
        ("{finding: [tiles, groups]}", [True, True]),
        ("{finding: GGML_ASSERT, class: wrong-output}", [False, True]),
        ("[native-crash, {finding: groups}]", [True, True]),
        ("{finding: GGML_ASSERT, gpu: T4}", [False, False]),
        ("{model: canary-q8}", [False, False]),
    ],
)
def test_a_hunt_is_as_expected_only_if_each_finding_is(project, expect, known):
    _, hunt = cells(project, f", expect: {expect}")
    result = judged(hunt, hunt_result(hunt, TWO))
    assert ([each.expected for each in result.hunt.findings], result.expected) == (
        known,
        all(known),
    )
    assert judged(hunt, hunt_result(hunt, record())).expected


@pytest.mark.parametrize(
    ("named", "is_known"), [("IQ1_S", False), ("Q2_K", False), ("[IQ1_S, Q2_K]", True)]
)
def test_a_known_case_excuses_no_other_case_of_its_finding(project, named, is_known):
    _, hunt = cells(project, f", expect: {{finding: {named}}}")
    cases = {"case": "llama:IQ1_S; 5>5", "also": ["llama:Q2_K; 5>5"]}
    found = record(finding("types", "wrong-output") | cases)
    assert judged(hunt, hunt_result(hunt, found)).expected == is_known


def test_machines_that_share_a_hunt_keep_each_others_wrong_cases():
    def seen(model, workload, *also):
        fields = {"model": model, "case": f"{model}; {workload}", "also": also}
        return record(finding("types", "wrong-output") | fields)

    parts = [
        seen("llama:Q2_K", "5>5"),
        seen("llama:Q2_K", "9>5"),
        seen("llama:IQ1_S", "5>5", "llama:F16; 5>5"),
    ]
    [merged] = distinct_findings(parts)
    assert [merged.case, *merged.also] == [f"llama:{t}; 5>5" for t in ("Q2_K", "IQ1_S", "F16")]


def test_an_expected_finding_excuses_no_other_cell(project):
    plain, _ = cells(project, ", expect: {finding: tiles}")
    assert judged(plain, result_for(plain)).expected
    assert not judged(plain, result_for(plain, "fail", evidence="tiles")).expected


def published(cli, project, hunt, more="", **fields):
    plain, hunting = cells(project, more)
    Store(Path("reports")).save(result_for(plain))
    if hunt:
        Store(Path("reports")).save(hunt_result(hunting, hunt).model_copy(update=fields))
    assert cli("report", "--html", "site", "--junit", "junit.xml").code == 0
    return Path("reports/README.md").read_text().partition("| Build")[2]


def test_every_report_has_the_figures_and_the_findings(cli, project):
    table = published(cli, project, TWO, ", expect: {finding: tiles, reason: Told upstream}")
    assert "❌ **wrong-output**" in table and f"1 of 1 models passed; hunt: {HEADLINE}" in table
    for name in ("reports/llama.cpp.md", "site/builds/llama.cpp-9222-cpu.html", "junit.xml"):
        page = Path(name).read_text()
        wanted = (
            HEADLINE,
            "Known finding tiles",
            "Told upstream",
            "Finding groups",
            "--case groups",
        )
        assert [words for words in wanted if words not in page] == [] and "<b>tiles" not in page
    assert HEADLINE in Path("site/index.html").read_text()
    assert json.loads(Path("site/matrix.json").read_text())["cells"][1]["hunt"]["cases"] == 200
    picker = json.loads(Path("site/data.js").read_text().partition("= ")[2].rstrip(";\n"))
    [build] = picker["builds"]
    assert build["knownFailures"] == [] and "wrong-output" in json.dumps(build["bugs"])
    assert picker["advice"][build["measured"][0]["advice"]]["rank"] == 0


@pytest.mark.parametrize(
    ("hunt", "more", "fields", "said"),
    [
        (None, "", {}, "hunt: not run"),
        (record(), "", {}, "hunt: 200 cases, 0 findings"),
        (TWO, ", expect: {finding: GGML}", {}, f"hunt: {HEADLINE}, known"),
        (record(), "", {"revisions": {}}, "not asked: "),
        (TWO, "", {"setup": "other"}, "hunt: stale"),
    ],
)
def test_only_a_new_finding_overturns_the_models_pass(cli, project, hunt, more, fields, said):
    table = published(cli, project, hunt, more, **fields)
    assert "✅ **pass**" in table and said in table


def test_a_further_finding_is_a_change(project):
    _, hunt = cells(project)
    before, after = hunt_result(hunt, record(finding("tiles"))), hunt_result(hunt, TWO)
    assert len(compare([before], [after]).changed) == 1


@pytest.fixture
def hunts(faulty, monkeypatch):
    """A list of what the next hunts give."""
    coming = []

    @contextmanager
    def hunting(*ignored):
        bench = SimpleNamespace(kernels=Kernels())
        yield SimpleNamespace(record=lambda *ignored: coming.pop(0), bench=bench)

    monkeypatch.setattr("harness.run.hunting.hunting", hunting)
    monkeypatch.setattr("harness.run.hunting.failure_as_it_is", lambda launch: None)
    faulty("sound", ", hunt: 200")
    return coming


def run_hunt(**options):
    [result] = harness.Session(harness.load_matrix().select("*hunt-200"), "host").run(**options)
    return result


def test_a_hunt_is_reused_until_its_revision_rises(hunts, monkeypatch):
    hunts += [record(), TWO]
    assert (run_hunt(repeat=3).unchanged, run_hunt().unchanged) == (False, True)
    monkeypatch.setattr("harness.matrix.cell.HUNT_REVISION", 1000)
    assert (run_hunt().status, hunts) == ("fail", [])


def test_part_of_a_hunt_can_fail_its_cell_but_never_passes_and_is_not_reused(hunts):
    hunts += [record(interrupted=True), record(finding("tiles"), cases=9, interrupted=True), TWO]
    with pytest.raises(harness.Cancelled):
        run_hunt()
    assert "pass" not in stored()
    assert run_hunt().summary.startswith("9 cases, 1 finding, 36% of kernels, interrupted")
    assert run_hunt().hunt.cases == 200


def test_the_nights_take_turns_among_the_servers_that_should_work(project):
    project("""
        matrix:
          - {engine: llama.cpp, version: [9222, 8646]}
          - {engine: llama.cpp, version: 5649, expect: fail}
          - {engine: llama.cpp, version: 6191, experiment: true}
          - {engine: cuda-smoke}
    """)
    plan, job = harness.load_matrix(), CiJob([], "1/1")
    chosen = [build_of_the_night(plan, job, seed) for seed in (1, 2, 3)]
    assert chosen == ["llama.cpp-8646-cpu", "llama.cpp-9222-cpu", "llama.cpp-8646-cpu"]
    assert build_of_the_night(plan.select("cuda-smoke"), job, 1) is None


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((), "Name one: llama.cpp-9222-cpu, llama.cpp-6191-cpu"),
        (("llama.cpp-6191-cpu", "--args=-fa"), "a matrix says how"),
        (("llama.cpp-6191-cpu", "--out", "matrix.yaml"), "Give --out a folder"),
        (("llama.cpp-6191-cpu", "--model", "canary"), "reference model"),
        (("--engine", "llama.cpp", "--locked"), "a matrix's build"),
    ],
)
def test_a_hunt_that_is_asked_wrongly_says_so_before_it_builds(cli, project, arguments, advice):
    project("matrix: {engine: llama.cpp, version: [9222, 6191]}")
    ran = cli("hunt", *arguments)
    assert ran.code == 2 and advice in ran.err
