"""run."""

from pathlib import Path

import click

from harness.cli import options
from harness.cli.outcomes import show_finished
from harness.cli.output import note
from harness.cli.planning import show_pruned
from harness.cli.reporting import rewrite_reports
from harness.errors import HarnessError, InputError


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
        failed_builds = import_images(session, chosen.cells, handover) if handover else {}
        finished = session.run(
            chosen.cells,
            RunOptions(
                force, failed, jobs, hide_gpu, build=not handover, failed_builds=failed_builds
            ),
        )
    code = show_finished(finished, as_json, project=plan.path.parent)
    if shard and not chosen.cells:  # more shards than images is no fault
        return 0
    if not as_json:
        show_pruned(chosen)
    try:
        rewrite_reports(plan, store)
    except (OSError, InputError) as error:  # the results above must not be replaced by this
        note(f"error: the report could not be written: {error}")
        return code or getattr(error, "exit_code", HarnessError.exit_code)
    return code
