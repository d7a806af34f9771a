"""A new or stricter check leaves old results standing, and only a cell's own launch stales it."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, copy_shipped_matrix

from harness import load_matrix
from harness.report.grid import build_grid
from harness.results.store import Store
from harness.vocabulary import ANY_MODEL, CHECK_DEMANDS, CHECKS, OTHER_DEMANDS, Demand


def committed(matrix):
    grid = build_grid(load_matrix(matrix), Store(ROOT / "reports").load())
    return [entry for entry in grid.entries if entry.result]


def published(cli):
    assert cli("report", "--html", "site").code == 0
    [cell] = json.loads(Path("site/matrix.json").read_text())["cells"]
    return cell


def run(cli):
    return cli("run", "--runtime", "host", "--json").result


def test_a_new_check_stales_no_committed_result_and_marks_those_that_it_suits(
    shipped_matrix, monkeypatch
):
    monkeypatch.setitem(CHECK_DEMANDS, "novel", Demand(1, ("reference",)))
    monkeypatch.setattr("harness.matrix.cell.CHECKS", (*CHECKS, "novel"))
    entries = committed(shipped_matrix)
    assert sum(bool(entry.result.gpu) for entry in entries) > 40
    assert [entry.cell.id for entry in entries if entry.stale] == []
    marked = [entry.cell for entry in entries if "novel" in entry.not_asked]
    assert len(marked) > 10
    assert all(cell.launch.server and cell.model.spec.reference for cell in marked)


@pytest.mark.parametrize(
    ("table", "name"), [(CHECK_DEMANDS, "stream"), (OTHER_DEMANDS, "canary-judge")]
)
def test_a_stricter_check_marks_a_pass_until_a_run_asks_again(
    cli, faulty, monkeypatch, table, name
):
    faulty("sound")
    run(cli)
    assert published(cli)["not_asked"] == []
    monkeypatch.setitem(table, name, Demand(table[name].revision + 1, ANY_MODEL))
    cell = published(cli)
    assert (cell["status"], cell["stale"], cell["not_asked"]) == ("pass", False, [name])
    for page in ("reports/README.md", "reports/faulty.md", "site/index.html"):
        assert f"not asked: {name}" in Path(page).read_text()
    assert [run(cli)["unchanged"] for _ in range(2)] == [False, True]
    assert published(cli)["not_asked"] == []


def test_a_check_that_does_not_suit_the_model_asks_nothing_again(cli, faulty, monkeypatch):
    faulty("sound")
    run(cli)
    monkeypatch.setitem(CHECK_DEMANDS, "repeat", Demand(99))
    assert run(cli)["unchanged"]


def stale_after(engine, old, new):
    """Edit a copy of a shipped recipe, and return the committed results that go stale."""
    shutil.copytree(ROOT / "images" / engine, Path("images", engine))
    copy_shipped_matrix(Path())
    recipe = Path("images", engine, "recipe.yaml")
    assert old in recipe.read_text()
    recipe.write_text(recipe.read_text().replace(old, new))
    return [entry.cell for entry in committed(Path("matrix.yaml")) if entry.stale]


@pytest.mark.parametrize(
    ("engine", "old", "new"),
    [
        ("kt-kernel", "- when: {depth: experts}", "- when: {depth: experts, cuda: cpu}"),
        ("llama.cpp", "mean_regret: 0.03", "mean_regret: 0.04"),
        ("llama.cpp", "      - --model\n", "      - \"{{ '-x' if version == '1' }}\"\n      - --model\n"),
    ],
)  # fmt: skip
def test_an_edit_that_reaches_no_cell_stales_nothing(project, engine, old, new):
    assert stale_after(engine, old, new) == []


def test_an_edit_stales_just_the_cells_that_it_reaches(project):
    word = "      - \"{{ '-x' if cuda != 'cpu' }}\"\n"
    stale = stale_after("llama.cpp", "      - --model\n", f"{word}      - --model\n")
    assert stale and all(cell.variant.uses_gpu for cell in stale)


def test_editing_when_keeps_a_result_of_todays_release(cli, faulty):
    faulty("sound")
    run(cli)
    recipe = Path("images/faulty/recipe.yaml")
    recipe.write_text(recipe.read_text().replace("run:\n", "run:\n  when: {cuda: cpu}\n"))
    assert load_matrix().cells[0].launch.when
    assert run(cli)["unchanged"]
