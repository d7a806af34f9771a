"""reports/README.md: the support matrix, builds by devices."""

import re
from collections.abc import Iterator, Sequence

from harness.report.bugs import Bug, bug_count, known_bugs
from harness.report.columns import Column
from harness.report.engine_page import engine_pages
from harness.report.escape import code, table, text
from harness.report.parts import column_heading, marked, remark_text
from harness.report.repro_page import overview_row
from harness.report.table import Grid, Row, Square
from harness.report.wording import measured_families, prediction_score, square_label
from harness.results.repro_record import ReproResult
from harness.support.outputs import GENERATED

# GitHub stops rendering markdown near half a megabyte.
_OVERVIEW_SQUARES = 1500
_SUMMARY_BYTES = 700_000
_MAX_FOOTNOTES = 150
_MAX_PRUNED = 50
LEGEND = """\
**Bold is measured** on that device and driver branch: ✅ it gave the right answers, 🔁 it both \
passed and failed on the same bytes, ❌ it failed, ⛔ it failed as the matrix expects, ❗ it \
passed where a failure is expected. ⚠️ is a fault of the harness or its machine, and says nothing \
of the build.

*Italics were not run:* ☑️ it should run, 🔻 it should fail, ❔ not known. That was *inspected* \
(read from the built binary) or *predicted* (from rules). `runs-jit` means that the driver first \
compiles PTX. *Stale* results are for an older image, model or launch."""
_EMULATION_LEGEND = """\
Plain type is *emulated*: another GPU ran that card's code, and 🔷 gave the right answers or 🔶 \
failed. It cannot test a driver, so where the rules object, their verdict stands."""
_EXPERIMENTS = "Experiments: probes and deliberate failures, not builds to install"


def markdown_pages(grid: Grid, repros: Sequence[ReproResult] = ()) -> dict[str, str]:
    """Return every page of the report, by its path under the reports folder."""
    pages: dict[str, str] = {}
    names: dict[str, str] = {}  # each build's first cell in a table, by its id
    bugs = known_bugs(grid)
    for engine, rows in grid.engines.items():
        own_pages, links = engine_pages(engine, rows, bugs)
        pages |= own_pages
        for row in rows:
            names[row.variant.id] = _build(row, links[row.variant.id], bugs[row.variant.id])
    return {"README.md": "\n\n".join(_overview(grid, names, repros)) + "\n", **pages}


def _overview(grid: Grid, names: dict[str, str], repros: Sequence[ReproResult]) -> Iterator[str]:
    yield f"{GENERATED}\n# {text(grid.title)}"
    yield LEGEND
    squares = (square for row in grid.rows for square in row.squares.values())
    if any(entry.is_emulated for square in squares for entry in square.runs):
        yield _EMULATION_LEGEND
    if score := prediction_score(grid):
        yield score
    notes: list[str] = []
    yield from _engines(grid, names, notes, experiments=False)
    if folded := list(_engines(grid, names, notes, experiments=True)):
        yield from (f"<details><summary>{_EXPERIMENTS}</summary>", *folded, "</details>")
    if repros:
        yield "## Repros"
        yield table(["Bug", "Verdict", "Level", "On"], map(overview_row, repros))
    if grid.pruned:
        yield "## Skipped"
        yield _pruned_table(grid)
    if grid.unplanned:
        yield f"{grid.unplanned} stored results are left out: their cells are not in this matrix."
    if notes:
        yield "\n".join(f"[^{number}]: {note}" for number, note in enumerate(notes, 1))


def _engines(
    grid: Grid, names: dict[str, str], notes: list[str], experiments: bool
) -> Iterator[str]:
    for engine, tables in grid.tables(experiments).items():
        yield f"{'###' if experiments else '##'} [{text(engine)}]({engine}.md)"
        room = max(1, _OVERVIEW_SQUARES // len(grid.engines) // len(grid.columns))
        for each in tables:
            yield _table(each.rows[:room], each.columns, names, notes)
            if more := len(each.rows[room:]):
                yield f"{more:,} more builds are on [the engine's pages]({engine}.md)."


def step_summary(overview: str) -> str:
    """GitHub silently drops a step summary of over 1 MiB, and has no pages to link to."""
    unlinked = re.sub(r"(?<!\\)\[((?:\\.|[^\]\\])*)\]\([\w.#-]+\.md[\w#-]*\)", r"\1", overview)
    if len(data := unlinked.encode()) <= _SUMMARY_BYTES:
        return unlinked
    kept = data[: data.rfind(b"\n", 0, _SUMMARY_BYTES)].decode()
    return f"{kept}\n\nThe rest is in the job's artifacts.\n"


def _table(
    rows: Sequence[Row], shown: Sequence[Column], names: dict[str, str], notes: list[str]
) -> str:
    body = [
        [
            names[row.variant.id],
            *(_square(row.squares[column.key], notes) for column in shown),
        ]
        for row in rows
    ]
    return table(["Build", *map(column_heading, shown)], body, centred_from=1)


def _build(row: Row, link: str, bugs: Sequence[Bug]) -> str:
    remarks = filter(None, [bug_count(bugs), measured_families(row)])
    small_print = "".join(f"<br><sub>{text(remark)}</sub>" for remark in remarks)
    return f"[{text(row.title)}]({link}){small_print}"


def _square(square: Square, notes: list[str]) -> str:
    references = ""
    said = set()
    for entry in square.entries:
        remark = remark_text(entry)
        if remark and remark not in said and entry.result and len(notes) < _MAX_FOOTNOTES:
            said.add(remark)
            rerun = f" Rerun: {code(entry.result.rerun)}" if entry.result.rerun else ""
            notes.append(f"{code(entry.cell.id)} on {text(square.column.title)}. {remark}{rerun}")
            references += f"[^{len(notes)}]"
    return marked(square_label(square), references)


def _pruned_table(grid: Grid) -> str:
    rows = [
        [code(cell.id), cell.obstacle.failure_class, text(cell.obstacle.reason)]
        for cell in grid.pruned[:_MAX_PRUNED]
        if cell.obstacle
    ]
    more = len(grid.pruned) - len(rows)
    rest = f"\n\n`gguf-matrix plan` lists {more:,} more." if more else ""
    return table(["Cell", "Class", "Why it is not built"], rows) + rest
