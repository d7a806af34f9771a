"""build."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options
from harness.cli.output import show_json, show_table
from harness.cli.planning import show_pruned
from harness.cli.reporting import rewrite_reports

if TYPE_CHECKING:
    from harness.matrix.cell import Cell
    from harness.run.images import Built


@click.command()
@options.selectors
@options.matrix_file
@options.reports
@options.runtime
@options.use_system
@options.no_prune
@options.shard
@options.job
@click.option(
    "--export", type=options.PATH, metavar="DIR", help="Leave the images there, for `run --import`."
)
@click.option(
    "--registry",
    envvar="GGUF_MATRIX_REGISTRY",
    metavar="REPOSITORY",
    help="With --export: push there, and leave only digests.",
)
@options.as_json
def build(
    selectors: tuple[str, ...],
    file: Path,
    reports: Path | None,
    runtime: str,
    use_system: bool,
    no_prune: bool,
    shard: str | None,
    job: str | None,
    export: Path | None,
    registry: str | None,
    as_json: bool,
) -> int:
    """Build and inspect the images of the cells. Needs no GPU."""
    from harness.cli.progress import progress
    from harness.run.fleet import export_images
    from harness.run.session import Session

    plan, chosen = options.read_selection(file, selectors, no_prune, shard, options.read_job(job))
    store = options.open_store(file, reports)
    with progress() as observer:
        session = Session(plan.path, store, observer, runtime, use_system)
        built = session.build(chosen.cells)
        if export:
            export_images(session, built, export, registry)
    images = [
        _build_summary(cell, outcome, session.runtime_for([], to_run=False).name)
        for cell, outcome in built
    ]
    rewrite_reports(plan, store)
    if as_json:
        show_json({"results": images})
    else:
        show_table(
            ["IMAGE", "BUILD", "CLASS", "WHY"],
            [[i["image"], i["status"], i["class"], i["evidence"]] for i in images],
        )
        show_pruned(chosen)
    statuses = {image["status"] for image in images if not image["expected"]}
    return 1 if "fail" in statuses else 3 if "error" in statuses or not (images or shard) else 0


def _build_summary(
    cell: "Cell", outcome: "Built | Exception", runtime: str | None
) -> dict[str, object]:
    common = {
        "cell": cell.id,
        "image": cell.image.name,
        "runtime": runtime,
        "gpu": None,
        "driver": None,
    }
    if isinstance(outcome, Exception):
        return common | {
            "status": "error",
            "expected": False,
            "basis": None,
            "class": None,
            "evidence": str(outcome),
        }
    failure = outcome.failure
    known = cell.known_failure()
    return common | {
        "status": "fail" if failure else "pass",
        "expected": not failure
        or (known is not None and known.failure_class in (None, failure.failure_class)),
        "basis": "inspected" if outcome.inspection and outcome.inspection.built else None,
        "class": failure and failure.failure_class,
        "evidence": failure and failure.evidence,
        "versions": outcome.versions,
    }
