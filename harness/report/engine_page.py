"""An engine's page: each build with its measurements, failures and forecasts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap

from harness.report.bugs import Bug
from harness.report.escape import block, code, table, text
from harness.report.forecast import Forecast
from harness.report.install import install_command
from harness.report.parts import column_heading, marked, remark_text
from harness.report.repro_page import device_of
from harness.report.table import Entry, Row, Square
from harness.report.wording import (
    Label,
    entry_label,
    forecast_label,
    measured_families,
    unmeasured,
    unresolved_libraries,
)
from harness.support.outputs import GENERATED

_PAGE_BYTES = 300_000
_LINES_A_TABLE = 400


def engine_pages(
    engine: str, rows: Sequence[Row], bugs: Mapping[str, Sequence[Bug]]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the pages by name, and a link to each build's section by its id."""
    pages: list[list[str]] = [[]]
    links: dict[str, str] = {}
    size = 0
    for row in rows:
        for part in _section(row, bugs[row.variant.id]):
            if size > _PAGE_BYTES:
                pages.append([])
                size = 0
            links.setdefault(row.variant.id, f"{_name(engine, len(pages))}#{_anchor(row)}")
            pages[-1].append(part)
            size += len(part.encode())
    numbers = range(1, len(pages) + 1)
    others = "".join(f" · [page {n}]({_name(engine, n)})" for n in numbers) if pages[1:] else ""
    summary = text(rows[0].variant.recipe.spec.summary)
    head = (
        f"{GENERATED}\n# {text(engine)}\n\n{summary} [Support matrix and legend](README.md){others}"
    )
    return {_name(engine, n): "\n\n".join([head, *pages[n - 1]]) + "\n" for n in numbers}, links


def _name(engine: str, number: int) -> str:
    return f"{engine}.md" if number == 1 else f"{engine}.page{number}.md"


def _anchor(row: Row) -> str:
    return re.sub(r"[^\w-]", "", row.variant.id)  # as GitHub derives it from the heading


def _section(row: Row, bugs: Sequence[Bug]) -> Iterator[str]:
    notes = dict.fromkeys(note for cell in row.cells for note in cell.notes)
    about = [f"{text(row.title)}."]
    if not row.variant.runs_own_program:
        about.append(f"Image {code(row.cells[0].image.name)}.")
    about += map(text, notes)
    if families := measured_families(row):
        about.append(text(families))
    if lacking := unresolved_libraries(row.inspection):
        about.append(text(lacking))
    yield f"## {text(row.variant.id)}\n\n{' '.join(about)}"
    if bugs:
        yield "Known bugs:\n\n" + "\n".join(f"- {text(bug.text)}" for bug in bugs)
    install = install_command(row.cells[0])
    if install and not row.experiment:
        yield f"To install it:\n\n{block(install, 'sh')}"
    results = [(square, entry) for square in row.squares.values() for entry in square.runs]
    header = ["Device", "Model", "Result", "Load, s", "Tokens/s", "Runtime", "Date"]
    for start in range(0, len(results), _LINES_A_TABLE):
        yield table(
            header, [_measurement(*pair) for pair in results[start : start + _LINES_A_TABLE]]
        )
    yield from dict.fromkeys(filter(None, (_found(square, entry) for square, entry in results)))
    yield from filter(None, (_trouble(square, entry) for square, entry in results))
    if alike := unmeasured(row):
        yield table(["Not run on", "Expect", "Why", "Fix"], starmap(_forecast, alike.items()))


def _measurement(square: Square, entry: Entry) -> list[str]:
    result = entry.result
    assert result is not None
    device = text(square.column.title) + (f", driver {result.driver}" if result.driver else "")
    if result.emulated_name:
        device = text(device_of(result))
    figures = [
        f"{value:,g}" if value else "" for value in (result.load_seconds, result.tokens_per_second)
    ]
    model = text(entry.cell.model.name) if entry.cell.model else ""
    return [
        device,
        model,
        marked(entry_label(entry)),
        *figures,
        result.runtime or "",
        text(result.date[:10]),
    ]


def _place(square: Square, entry: Entry) -> str:
    emulated = entry.result and entry.result.emulated_name
    return text(f"an emulated {emulated}" if emulated else square.column.title)


def _found(square: Square, entry: Entry) -> str | None:
    result = entry.result
    if result is None or not (result.versions or result.provenance):
        return None
    facts = [f"{name} {value}" for name, value in result.versions.items()]
    facts += [f"{name}: {value}" for name, value in result.provenance.items()]
    facts += [f"CPU: {result.cpu}"] if result.cpu and not result.gpu else []
    return f"As found on {_place(square, entry)}: {text('; '.join(facts))}."


def _trouble(square: Square, entry: Entry) -> str | None:
    result, remark = entry.result, remark_text(entry)
    if result is None or not remark:
        return None
    parts = [f"**{text(entry.cell.id)} on {_place(square, entry)}.** {remark}"]
    if result.log_excerpt:
        parts.append(
            f"<details><summary>Log</summary>\n\n{block(result.log_excerpt)}\n\n</details>"
        )
    return "\n\n".join([*parts, *([block(result.rerun, "sh")] if result.rerun else [])])


def _forecast(forecast: Forecast | None, squares: list[Square]) -> list[str]:
    devices = "<br>".join(column_heading(square.column) for square in squares)
    if forecast is None:
        return [devices, marked(Label("not-run", "not run")), "", ""]
    answer = forecast.answer
    return [devices, marked(forecast_label(forecast)), text(answer.reason), text(answer.fix or "")]
