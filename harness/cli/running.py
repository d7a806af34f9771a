"""build and run."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options
from harness.cli.output import count, note, show, show_json, show_table
from harness.cli.planning import show_pruned
from harness.cli.reporting import rewrite_reports

if TYPE_CHECKING:
    from harness.matrix.cell import Cell
    from harness.run.images import Built
    from harness.run.runner import Finished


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
            sound = [
                cell
                for cell, outcome in built
                if not isinstance(outcome, Exception) and not outcome.failure
            ]
            export_images(session, sound, export, registry)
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


@click.command()
@options.selectors
@options.matrix_file
@options.reports
@options.runtime
@options.use_system
@options.force
@options.failed
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 256),
    default=1,
    help="CPU cells at a time; each GPU takes one.",
)
@options.hide_gpu
@options.no_prune
@options.shard
@options.job
@click.option(
    "--import",
    "handover",
    type=options.PATH,
    metavar="DIR",
    help="Take the images from `build --export`, and build none.",
)
@click.option(
    "--expect-gpu", metavar="NAME", help="Exit 3 unless this GPU is here, and use no other."
)
@click.option(
    "--expect-driver", metavar="VERSION", help="Exit 3 unless the driver is of this branch."
)
@options.as_json
def run(
    selectors: tuple[str, ...],
    file: Path,
    reports: Path | None,
    runtime: str,
    use_system: bool,
    force: bool,
    failed: bool,
    jobs: int,
    hide_gpu: bool,
    no_prune: bool,
    shard: str | None,
    job: str | None,
    handover: Path | None,
    expect_gpu: str | None,
    expect_driver: str | None,
    as_json: bool,
) -> int:
    """Build what is missing, run the cells, and rewrite the reports."""
    from harness.cli.progress import progress
    from harness.run.fleet import import_images, require_hardware
    from harness.run.runner import RunOptions
    from harness.run.session import Session

    entry = options.read_job(job)
    plan, chosen = options.read_selection(file, selectors, no_prune, shard, entry)
    store = options.open_store(file, reports)
    with progress() as observer:
        session = Session(plan.path, store, observer, runtime, use_system)
        require_hardware(
            session, *((entry.gpu, entry.driver) if entry else (expect_gpu, expect_driver))
        )
        if handover:
            import_images(session, chosen.cells, handover)
        finished = session.run(
            chosen.cells, RunOptions(force, failed, jobs, hide_gpu, build=not handover)
        )
    code = show_finished(finished, as_json)
    if shard and not chosen.cells:  # more shards than images is no fault
        return 0
    if not as_json:
        show_pruned(chosen)
    try:
        rewrite_reports(plan, store)
    except OSError as error:  # the results above must not be replaced by this
        note(f"error: the report could not be written: {error}")
        return code or 3
    return code


def show_finished(
    finished: Sequence["Finished"], as_json: bool, more: dict[str, object] | None = None
) -> int:
    """Print the results of a run, and return its exit code."""
    from harness.cli.progress import describe
    from harness.results.expectation import exit_code

    results = [item.result for item in finished]
    if as_json:
        listed = [item.result.as_json() | {"unchanged": item.reused} for item in finished]
        show_json({"results": listed, **(more or {})})
        return exit_code(results)
    header = ["CELL", "DEVICE", "RESULT", "LOAD S", "TOKENS/S"]
    rows = [
        [
            r.cell,
            r.gpu or ("CPU" if r.runtime else "-"),
            describe(r),
            r.load_seconds,
            r.tokens_per_second,
        ]
        for r in results
    ]
    show_table(header, rows)
    for item in finished:
        if lines := _trouble(item):
            show("\n" + "\n  ".join(lines))
    statuses = [result.status for result in results]
    tally = [
        f"{statuses.count(s)} {s.replace('-', ' ')}"
        for s in ("pass", "fail", "error", "not-run")
        if s in statuses
    ]
    show(f"\n{count(len(results), 'result')}{': ' if tally else ''}{', '.join(tally)}.")
    for why in dict.fromkeys(result.summary for result in results if result.status == "not-run"):
        show(f"Not run: {why}")
    return exit_code(results)


def _trouble(item: "Finished") -> list[str]:
    result = item.result
    if result.status == "not-run" or (result.expected and not result.overflow_fault):
        return []
    if result.status == "pass" and result.expected:
        return [f"{result.cell}: no clean stop at the end of the context: {result.overflow_fault}"]
    if result.status == "pass":
        return [f"{result.cell} passed, but the matrix expects it to fail. Remove that `expect`."]
    details = {
        "log": result.evidence != result.summary and result.evidence,
        "remedy": result.remedy,
        "rerun": result.rerun,
    }
    return [
        f"{result.cell}: {result.summary}",
        *(f"{name}: {text}" for name, text in details.items() if text),
    ]
