"""report and merge."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options
from harness.cli.output import count, note, show, show_json, warn
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.matrix.cell import Plan
    from harness.report.grid import Grid
    from harness.results.store import Store


def rewrite_reports(plan: "Plan | None", store: "Store") -> tuple["Grid | None", list[str]]:
    from harness.run.reporting import write_reports

    grid, problems = write_reports(plan, store)
    for problem in problems:
        warn(problem)
    if plan:
        note(f"Report: {store.folder / 'README.md'}")
    return grid, problems


@click.command()
@options.matrix_file
@options.reports
@options.as_json
def report(file: Path, reports: Path | None, as_json: bool) -> None:
    """Write the tables from the stored results."""
    store = options.open_store(file, reports)
    _, problems = rewrite_reports(options.read_plan(file), store)
    if as_json:
        show_json({"report": str(store.folder / "README.md"), "damaged": problems})


@click.command()
@click.argument("sources", nargs=-1, required=True, type=options.PATH)
@options.matrix_file
@options.reports
@options.as_json
def merge(sources: tuple[Path, ...], file: Path, reports: Path | None, as_json: bool) -> None:
    """Take in results from other machines: archives, or folders of results or archives."""
    from harness.results.merge import collect, merge_into

    plan = options.read_plan(file) if file.exists() or reports is None else None
    store = options.open_store(file, reports)
    incoming = collect(sources)
    if incoming.problems and not incoming.items:
        raise InputError(incoming.problems[0])
    for problem in incoming.problems:
        warn(problem)
    changed = merge_into(store, incoming, {image.name for image in plan.images} if plan else set())
    rewrite_reports(plan, store)
    if as_json:
        stored = [str(record.path) for record in changed]
        show_json({"read": len(incoming.items), "stored": stored, "damaged": incoming.problems})
    else:
        show(f"Read {count(len(incoming.items), 'record')}; {len(changed)} were new or newer.")
