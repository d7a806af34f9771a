"""bundle, and the command that a bundle runs on the far machine."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options
from harness.cli.output import count, note, show, show_json
from harness.cli.running import show_finished
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.bundle.pack import Form


@click.command()
@options.selectors
@options.matrix_file
@options.reports
@click.option(
    "--out",
    type=options.PATH,
    default="bundle.pyz",
    help="The file to write [default: bundle.pyz].",
)
@click.option("--python", help="That machine's Python [default: the cells', or this one's].")
@click.option(
    "--as",
    "form",
    type=click.Choice(["auto", "built", "sources"]),
    default="auto",
    help="Pack builds, or sources to compile there. auto takes a build where there is one.",
)
@click.option("--with-cuda-libraries", is_flag=True, help="Pack cuBLAS and its kin as well.")
@options.runtime
@options.no_prune
@options.as_json
def bundle(
    selectors: tuple[str, ...],
    file: Path,
    reports: Path | None,
    out: Path,
    python: str | None,
    form: "Form",
    with_cuda_libraries: bool,
    runtime: str,
    no_prune: bool,
    as_json: bool,
) -> None:
    """Pack cells for a GPU machine that has neither Docker nor a network."""
    from harness.bundle.pack import PackOptions, pack
    from harness.cli.progress import progress
    from harness.compat.versions import numbers, parse_python
    from harness.run.session import Session

    plan, chosen = options.read_selection(file, selectors, no_prune)
    if not chosen.cells:
        raise InputError("every selected cell is set aside. `gguf-matrix plan` says why.")
    own = ".".join(map(str, sys.version_info[:2]))
    python = parse_python(
        python or next((c.variant.python for c in chosen.cells if c.variant.python), own)
    )
    if numbers(python) < (3, 11):
        raise InputError(f"the harness needs Python 3.11 or newer on that machine, not {python}.")
    out = out / "bundle.pyz" if out.is_dir() else out
    with progress() as observer:
        session = Session(plan.path, options.open_store(file, reports), observer, runtime)
        manifest = pack(session, chosen.cells, PackOptions(python, form, with_cuda_libraries), out)
    forms = {
        name: "sources" if carried.source else "built" for name, carried in manifest.images.items()
    }
    size = out.stat().st_size
    if as_json:
        show_json(
            {
                "bundle": str(out),
                "bytes": size,
                "python": python,
                "images": forms,
                "cells": [c.id for c in manifest.cells],
            }
        )
        return
    show("\n".join(f"{name}: {how}" for name, how in forms.items()))
    show(f"{out}: {count(len(manifest.cells), 'cell')}, {size / (1 << 20):.1f} MiB.")
    show(f"There, with Python {python}: python3 {out.name}")
    show(f"Then here: gguf-matrix merge {out.stem}-results.tar.gz")


@click.command(hidden=True)
@click.argument("folder", type=options.PATH)
@options.selectors
@click.option("--out", type=options.PATH, required=True, help="The archive of results to write.")
@options.force
@options.failed
@options.hide_gpu
@options.as_json
def run_bundle(
    folder: Path,
    selectors: tuple[str, ...],
    out: Path,
    force: bool,
    failed: bool,
    hide_gpu: bool,
    as_json: bool,
) -> int:
    """Run this bundle's cells, and leave one archive of results."""
    from harness.bundle.carried import CarriedRuntime
    from harness.cli.progress import progress
    from harness.matrix.cell import Plan
    from harness.matrix.select import select
    from harness.results.archive import write_archive
    from harness.results.store import Store
    from harness.run.runner import RunOptions
    from harness.run.session import Session
    from harness.runtimes.choose import reap

    carried, store = CarriedRuntime(folder), Store(folder / "reports")
    matrix = folder / carried.manifest.matrix_name
    cells = select(Plan(matrix, tuple(carried.cells)), selectors).cells
    with progress() as observer:
        reap(observer.say)
        session = Session(matrix, store, observer, runtime=carried, models=carried.model)
        try:
            finished = session.run(cells, RunOptions(force, failed, hide_gpu=hide_gpu))
        finally:
            write_archive(store.folder, out)
    note(f"Results: {out}")
    return show_finished(finished, as_json)
