"""bisect."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options
from harness.cli.output import show, show_json, show_table
from harness.cli.reporting import rewrite_reports
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.matrix.cell import Cell, Plan
    from harness.results.record import Result


@click.command()
@click.argument("good")
@click.argument("bad")
@click.option(
    "--values",
    default="",
    metavar="A,B,...",
    help="More versions to try, besides those that are known.",
)
@options.matrix_file
@options.reports
@options.runtime
@options.use_system
@options.as_json
def bisect(
    good: str,
    bad: str,
    values: str,
    file: Path,
    reports: Path | None,
    runtime: str,
    use_system: bool,
    as_json: bool,
) -> None:
    """Find what makes the difference between a passing and a failing cell.

    GOOD and BAD each select one cell. Results are stored as they come, so a rerun resumes.
    """
    from harness.cli.progress import progress
    from harness.run.bisect import Bisection
    from harness.run.runner import RunOptions
    from harness.run.session import Session

    plan = options.read_plan(file)
    ends = _one_cell(plan, good), _one_cell(plan, bad)
    with progress() as observer:
        session = Session(
            plan.path, options.open_store(file, reports), observer, runtime, use_system
        )

        def measure(cell: "Cell") -> tuple["Result", bool]:
            # A boundary belongs to one GPU model, so every step takes the same.
            gpu = next((gpu.name for gpu in session.gpu_survey[0]), None)
            [finished] = session.run([cell], RunOptions(), only_gpu=gpu)
            return finished.result, finished.reused

        bisection = Bisection(*ends, measure, values.replace(",", " ").split())
        axes, boundaries = bisection.run()
    rewrite_reports(plan, session.store)
    steps = list(bisection.steps.values())
    if as_json:
        found = {
            "axes": axes,
            "boundaries": list(map(asdict, boundaries)),
            "steps": list(map(asdict, steps)),
        }
        show_json({"class": bisection.failure_class, **found})
        return
    show_table(
        ["CELL", "STATE", "WHY", "STORED"],
        [[s.cell, s.state, s.why, "yes" * s.reused] for s in steps],
    )
    show(f"\nThe failure ({bisection.failure_class}) depends on: {', '.join(axes)}.")
    for boundary in boundaries:
        untested = (
            f" Not testable between them: {', '.join(boundary.skipped)}."
            if boundary.skipped
            else ""
        )
        ends_said = f"{boundary.last_good} passes, and {boundary.first_bad} fails"
        show(f"{boundary.axis} {ends_said}.{untested}")


def _one_cell(plan: "Plan", selector: str) -> "Cell":
    from harness.matrix.select import select

    cells = select(plan, selector.split()).cells
    if len(cells) != 1:
        raise InputError(f"'{selector}' selects {len(cells)} cells. Give one cell's id.")
    return cells[0]
