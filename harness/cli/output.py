"""Plain terminal output. Results go to stdout, and everything else to stderr."""

import json
import sys
from collections.abc import Sequence

import click

from harness.diagnose.text import strip_controls


def show(text: str = "") -> None:
    click.echo(strip_controls(text))


def note(text: str) -> None:
    click.echo(strip_controls(text), err=True)


def warn(text: str) -> None:
    note(f"warning: {text}")


def show_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2 if sys.stdout.isatty() else None))


def show_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Never wraps or cuts a cell, so that ids can be copied. Empty columns are left out."""
    cells = [["" if value is None else str(value) for value in row] for row in rows]
    used = [index for index in range(len(header)) if any(row[index] for row in cells)]
    widths = {index: max(len(row[index]) for row in (header, *cells)) for index in used}
    lines = ["  ".join(row[i].ljust(widths[i]) for i in used).rstrip() for row in (header, *cells)]
    if cells:
        show("\n".join(lines))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
