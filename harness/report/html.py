"""The static site. It makes no outside request, and shows its tables without JavaScript."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.compat.versions import numbers
from harness.recipes.dockerfile import describe_build
from harness.report import wording
from harness.report.badges import badges
from harness.report.bugs import Bug, bug_count, known_bugs
from harness.report.install import install_command
from harness.report.picker import picker_data
from harness.report.plot import plots
from harness.report.remarks import remarks
from harness.report.repro_page import device_of
from harness.report.table import Entry, Grid, Square
from harness.results.repro_record import ReproResult

_ASSETS = Path(__file__).with_name("site")
_COPIED = ("style.css", "hardware.js", "recommend.js", "site.js")


def site_files(grid: Grid, repros: Sequence[ReproResult]) -> dict[str, str]:
    """Return every file of the site, by its path."""
    templates = Environment(
        loader=FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    bugs = known_bugs(grid)
    templates.globals |= {"words": wording, "device_of": device_of, "plots": plots}
    templates.globals |= {"remarks": remarks, "bugs": bugs, "bug_count": bug_count}
    picker = json.dumps(picker_data(grid, bugs), separators=(",", ":"))
    filters = {
        axis: sorted(
            {value for row in grid.rows if (value := row.variant.axes[axis])},
            key=lambda v: (numbers(v), v),
        )
        for axis in ("engine", "cuda", "torch")
    }
    files = {
        "index.html": templates.get_template("index.html").render(
            grid=grid, filters=filters, repros=repros
        ),
        "data.js": f"const PICKER = {picker};\n",
        "matrix.json": json.dumps(matrix_json(grid, bugs)) + "\n",
        **{name: (_ASSETS / name).read_text(encoding="utf-8") for name in _COPIED},
    }
    page = templates.get_template("build.html")
    for row in grid.rows:
        files[f"builds/{row.variant.id}.html"] = page.render(
            grid=grid,
            row=row,
            install=install_command(row.cells[0]),
            # Around the user's own program, the recipe's build only supplies libraries.
            dockerfile="" if row.variant.runs_own_program else describe_build(row.cells[0].image),
        )
    for name, badge in badges(grid).items():
        files[f"badges/{name}.json"] = json.dumps(badge.as_json()) + "\n"
        files[f"badges/{name}.svg"] = templates.get_template("badge.svg").render(
            label=badge.label, message=badge.message, colour=badge.colour
        )
    return files


def matrix_json(grid: Grid, bugs: Mapping[str, Sequence[Bug]]) -> dict[str, object]:
    return {
        "format": "gguf-matrix/matrix",
        "version": 1,
        "title": grid.title,
        "builds": [
            {"id": row.variant.id, "title": row.title, "experiment": row.experiment}
            | {"install": install_command(row.cells[0]), "families": row.families}
            | {"bugs": [bug.as_json() for bug in bugs[row.variant.id]]}
            for row in grid.rows
        ],
        "columns": [
            {
                "key": column.key,
                "gpu": column.card.name if column.card else None,
                "driver": column.driver,
            }
            for column in grid.columns
        ],
        "cells": [
            {
                "cell": entry.cell.id,
                "build": row.variant.id,
                "image": entry.cell.image.name,
                "column": key,
            }
            | _verdict(entry, square)
            | {"axes": entry.cell.axes}
            for row in grid.rows
            for key, square in row.squares.items()
            for entry in square.entries
        ],
    }


def _verdict(entry: Entry, square: Square) -> dict[str, object]:
    verdict: dict[str, object] = {
        "status": entry.status,
        "stale": entry.stale,
        "flaky": entry.flaky,
        "not_asked": entry.not_asked,
    }
    if (result := entry.result) and result.measured and not entry.stale:
        measured = result.as_json()
        if result.hunt:
            verdict["hunt"] = measured["hunt"]
        if result.emulated:
            verdict["emulated"] = result.emulated.model_dump() | {"on": result.gpu}
        return verdict | {
            key: measured[key]
            for key in ("basis", "class", "expected", "runtime", "driver", "date")
        }
    if square.forecast:
        return verdict | {"basis": square.forecast.basis, **square.forecast.answer.as_json()}
    return verdict | {"basis": None, "class": None}
