from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import result_for

from harness.matrix.expand import load_matrix
from harness.report.escape import block, code, text
from harness.report.markdown import step_summary
from harness.results.store import Store

MATRIX = """
    gpus: [{name: T4, driver: 550}, {name: H200, driver: 580.1}]
    models: {a: {canary: llama}, b: {canary: llama, quant: F16}}
    matrix: {engine: llama.cpp, cuda: 12.8, arch_list: "9.0"}
"""


@pytest.fixture
def cells(project):
    return load_matrix(project(MATRIX)).cells


def stored(folder, *results):
    for result in results:
        Store(Path(folder)).save(result)
    return folder


def table_row(cli):
    cli("report")
    [row] = [
        line
        for line in Path("reports/README.md").read_text().splitlines()
        if line.startswith("| [0.")
    ]
    return row.strip("| ").split(" | ")[1:]


def test_no_state_but_a_full_measured_pass_is_green(cli, cells):
    assert table_row(cli) == [
        "🔻 *arch-mismatch*<br><sub>predicted</sub>",
        "☑️ *runs*<br><sub>predicted</sub>",
    ]
    stored("reports", *(result_for(cell, image="older") for cell in cells))
    assert table_row(cli)[1] == "☑️ *runs*<br><sub>predicted; stale, was pass</sub>"
    stored("reports", result_for(cells[0]))
    assert table_row(cli)[1] == "*partly run*<br><sub>1 of 2 models passed</sub>"
    stored("reports", result_for(cells[1]), result_for(cells[1], "error"))
    assert table_row(cli)[1] == "✅ **pass**<br><sub>2 of 2 models</sub>"
    stored("reports", result_for(cells[1], "fail", failure_class="hang", runtime="docker"))
    assert table_row(cli)[1].startswith("❌ **hang**[^1]")


def test_a_measurement_wins_over_a_prediction_and_the_report_says_so(cli, cells):
    t4 = {"gpu": "Tesla T4", "driver": "550.54.15", "compute_capability": "7.5"}
    stored("reports", *(result_for(cell, **t4) for cell in cells), result_for(cells[0]))
    assert table_row(cli)[0].startswith("✅ **pass**[^1]")
    page = Path("reports/README.md").read_text()
    assert "contradicts the prediction (arch-mismatch)" in page
    assert "confirm 1 of 3 predictions" in page


def test_junit(cli, cells):
    stored(
        "reports",
        result_for(cells[0]),
        result_for(cells[1], "fail", failure_class="hang", log_excerpt="\x00<&"),
    )
    cli("report", "--junit", "junit.xml")
    suites = [
        (s.get("name"), s.get("tests"), s.get("failures"), s.get("skipped"))
        for s in ElementTree.parse("junit.xml").getroot()
    ]
    assert suites == [("t4-r550", "2", "0", "2"), ("h200-r580", "2", "1", "0")]


def test_a_step_summary_stays_under_githubs_limit():
    summary = step_summary("| [a \\[1\\]](llama.cpp.md#x) | 好 |\n" * 100_000)
    assert len(summary.encode()) < 1 << 20
    assert summary.startswith("| a \\[1\\] | 好 |\n")


@given(
    st.lists(
        st.sampled_from([*"`|<>[]()*_\\&!#~\n a", "```", "<script>", "](x)", "&lt;", "http://a.b"]),
        min_size=1,
    ).map("".join)
)
def test_any_text_stays_text_in_markdown(value):
    parser, flat = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]),
        " ".join(value.split()),
    )
    for escaped in (text(value), code(value)):
        [_, cell] = [
            token
            for token in parser.parse(f"| h |\n|-|\n| x {escaped} x |")
            if token.type == "inline"
        ]
        shown = [child for child in cell.children if child.content not in ("<code>", "</code>")]
        assert {child.type for child in shown} <= {"text", "code_inline"}
        assert "".join(child.content for child in shown) == f"x {flat} x"
    assert [token.type for token in parser.parse(block(value))] == ["fence"]


def test_control_bytes_of_a_log_stay_out_of_the_markdown():
    assert (text("a\x00b"), code("a\x01b")) == ("ab", "`ab`")
    assert block("a\x00\rb") == "```text\na\nb\n```"


def test_a_block_may_name_its_builds(cli, project):
    project("matrix: {engine: llama.cpp, cuda: [12.4, 12.8], title: 'Nightly *cu{{ cuda }}*'}")
    assert cli("report").code == 0
    table = Path("reports/README.md").read_text()
    assert r"[Nightly \*cu12.4\*]" in table and r"[Nightly \*cu12.8\*]" in table
    assert "emulated" not in table


def test_results_of_other_cells_are_counted_and_left_out(cli, project, cells):
    stored("reports", *map(result_for, cells))
    project(MATRIX.replace("12.8", "12.9"))
    assert "pass" not in "".join(table_row(cli))
    assert "2 stored results are left out" in Path("reports/README.md").read_text()
