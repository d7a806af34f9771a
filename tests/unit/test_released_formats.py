"""What release 0.1.0 stored opens whole, and its ids select the same cells."""

import json
import shutil
from pathlib import Path

import pytest
from support import DATA, result_for, table_states

from harness import load_matrix
from harness.compat.gpus import Hardware, identify
from harness.repro.catalog import load_repro
from harness.repro.planning import plan_repro
from harness.results.store import Store, parse_record

RELEASED = DATA / "formats/1/project"
IDS = (RELEASED / "cell-ids.txt").read_text().split()


def test_its_matrix_has_the_same_cell_ids():
    plan = load_matrix(RELEASED)
    assert [cell.id for cell in (*plan.cells, *plan.pruned)] == IDS


def test_the_shipped_matrix_still_has_those_cells(shipped_matrix):
    plan = load_matrix(shipped_matrix)
    assert set(IDS) <= {cell.id for cell in (*plan.cells, *plan.pruned)}


def holds(reread, written):
    if isinstance(written, dict):
        return all(holds(reread[key], value) for key, value in written.items())
    if isinstance(written, list):
        return all(holds(*pair) for pair in zip(reread, written, strict=True))
    return reread == written


def test_every_record_opens_with_every_field():
    files = [*RELEASED.glob("reports/**/*.json"), *DATA.glob("formats/*/*.json")]
    reread = {file: parse_record(file.read_bytes(), file.name).as_json() for file in files}
    assert len(files) > 80
    assert [file for file in files if not holds(reread[file], json.loads(file.read_text()))] == []


def test_its_results_stay_in_the_table(cli, project):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    assert cli("report", "--json").json["damaged"] == []
    page = Path("reports/README.md").read_text()
    assert "not in this matrix" not in page
    assert "was pass" in page
    assert "avx512, kind not recorded" in page


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("repros/issue-*")), ids=lambda f: f.name)
@pytest.mark.parametrize(
    "gpus", [[], [Hardware(identify("H200"), "580")], [Hardware(identify("T4"), "550")]]
)
def test_its_repros_can_be_planned(folder, gpus):
    assert plan_repro(load_repro(folder), RELEASED, gpus).cells


def test_an_id_from_before_flash_attention_was_the_default_selects_its_cell(project):
    block = "{engine: llama.cpp, cuda: 13.0, arch_list: 9.0, flash_attention: [off, on]}"
    plan, start = load_matrix(project(f"matrix: {block}")), "llama.cpp-0.3.36-cu13.0-sm90"
    assert plan.cell(f"{start}-canary-q8").axes["flash_attention"] == "off"
    assert plan.cell(f"{start}-flash_attention_on-canary-q8").axes["flash_attention"] == "on"


def test_a_probes_result_is_still_current_where_its_image_is(probe_engine):
    probe_engine("true")
    [cell] = load_matrix().cells
    Store(Path("reports")).save(result_for(cell, setup="e6adadad35ff"))  # as 0.1.0 computed it
    assert table_states() == ["pass"]


@pytest.mark.parametrize(
    "name",
    ["args", "env", "image", "wheel", "context", "target", "checks", "command", "axes", "config"],
)
def test_a_recipes_option_survives_a_new_key_of_its_name(cli, project, probe_engine, name):
    probe_engine(
        f"test '{{{{ {name} }}}}' = 'a b'",
        more=f"options: {{{name}: {{default: x}}}}",
        takes_model=True,
    )
    project(f"matrix: {{engine: own, model: canary-q8, {name}: [a b, x]}}")
    results = cli("run", "--runtime", "host", "--json").json["results"]
    assert [result["status"] for result in results] == ["pass", "fail"]
    assert results[1]["cell"] == "own-1-cpu-canary-q8"
