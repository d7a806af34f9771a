"""init, doctor and clean."""

from dataclasses import asdict
from pathlib import Path

import click

from harness.cli import options
from harness.cli.output import show, show_json


@click.command()
@click.argument("folder", type=options.PATH, default=".", metavar="[DIR]")
@click.option("--github", is_flag=True, help="Also write workflows for GitHub Actions.")
@options.as_json
def init(folder: Path, github: bool, as_json: bool) -> None:
    """Write a starter matrix that runs as it is."""
    from harness.project.starter import write_starter

    written = write_starter(folder, github)
    if as_json:
        show_json({"written": list(map(str, written))})
        return
    show("\n".join(f"Wrote {path}" for path in written))
    show("Next: gguf-matrix run" + ("" if folder == Path() else f" -f {folder / 'matrix.yaml'}"))
    if github:
        show("Check HARNESS in each workflow: it is what pip installs there.")


@click.command()
@options.as_json
def doctor(as_json: bool) -> int:
    """Say what this machine can build and run, and how to mend the rest."""
    from harness.cli.progress import progress
    from harness.project.doctor import examine

    with progress() as observer:
        findings = examine(observer.say)
    if as_json:
        show_json({"findings": [asdict(finding) for finding in findings]})
    for finding in () if as_json else findings:
        show(f"{finding.state:8}{finding.topic}: {finding.detail}")
        if finding.mend:
            show(f"{'':8}-> {finding.mend}")
    return 3 if any(finding.state == "broken" for finding in findings) else 0


@click.command()
@options.matrix_file
@click.option(
    "--all", "everything", is_flag=True, help="Also today's builds, models and every cache."
)
@click.option("--dry-run", is_flag=True, help="Only list what would go.")
@options.as_json
def clean(file: Path, everything: bool, dry_run: bool, as_json: bool) -> None:
    """Remove builds that the matrix no longer has. Results are never touched."""
    from harness.cli.output import note
    from harness.project.clean import leftovers

    keep = [] if everything else options.read_plan(file, no_prune=True).images
    removed = []
    for item in leftovers(keep, everything, note, reaping=not dry_run):
        if dry_run or item.remove():
            removed.append(item.name)
    if as_json:
        show_json({"removed": removed, "dry_run": dry_run})
    else:
        show(
            "\n".join(f"{'Would remove' if dry_run else 'Removed'} {name}" for name in removed)
            or "Nothing to remove."
        )
