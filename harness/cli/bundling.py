"""bundle, and the command that a bundle runs on the far machine."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options
from harness.cli.outcomes import show_finished, show_repro
from harness.cli.output import count, note, show, show_json
from harness.cli.reproducing import level_option
from harness.errors import InputError
from harness.vocabulary import Level

if TYPE_CHECKING:
    from harness.bundle.pack import Form
    from harness.repro.catalog import Repro
    from harness.repro.planning import ReproPlan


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
@click.option(
    "--repro",
    "repro_names",
    multiple=True,
    metavar="ID",
    help="Pack this repro; cells then only if selected.",
)
@level_option
@click.option("--gpu", help="That machine's GPU, which a repro adapts to.")
@click.option("--driver", help="That machine's driver, which a repro adapts to.")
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
    repro_names: tuple[str, ...],
    level: Level | None,
    gpu: str | None,
    driver: str | None,
    runtime: str,
    no_prune: bool,
    as_json: bool,
) -> None:
    """Pack cells or repros for a GPU machine that has neither Docker nor a network."""
    from harness.bundle.pack import PackOptions, pack
    from harness.cli.progress import progress
    from harness.compat.versions import numbers, parse_python
    from harness.recipes.image import ANY_PYTHON
    from harness.run.session import Session

    repros = [_planned_repro(name, file, level, gpu, driver) for name in repro_names]
    cells = (
        options.read_selection(file, selectors, no_prune)[1].cells
        if selectors or not repros
        else ()
    )
    every = [*cells, *(cell for _, plan in repros for cell in plan.cells)]
    if not every:
        raise InputError("every selected cell is set aside. `gguf-matrix plan` says why.")
    own = ".".join(map(str, sys.version_info[:2]))
    pinned = (cell.image.python for cell in every if cell.image.python not in (None, ANY_PYTHON))
    python = parse_python(python or next(pinned, None) or own)
    if numbers(python) < (3, 11):
        raise InputError(f"the harness needs Python 3.11 or newer on that machine, not {python}.")
    out = out / "bundle.pyz" if out.is_dir() else out
    with progress() as observer:
        session = Session(file, options.open_store(file, reports), observer, runtime)
        manifest = pack(session, cells, repros, PackOptions(python, form, with_cuda_libraries), out)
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
    show(f"{out}: {count(len(every), 'cell')}, {size / (1 << 20):.1f} MiB.")
    show(f"There, with Python {python}: python3 {out.name}")
    show(f"Then here: gguf-matrix merge {out.stem}-results.tar.gz")


def _planned_repro(
    name: str, file: Path, level: Level | None, gpu: str | None, driver: str | None
) -> tuple["Repro", "ReproPlan"]:
    from harness.cli.answers import named_gpus
    from harness.repro.catalog import find_repro
    from harness.repro.planning import Hardware, NoLevelFits, plan_repro

    project = options.project_folder(file)
    repro = find_repro(name, project)
    named = named_gpus([gpu or ""], driver)
    hardware = [
        Hardware(card.name, card.capability, its) for card, its in named if card.capability and its
    ]
    if not hardware and any(
        a.needs == "gpu" and level in (None, a.level) for a in repro.spec.levels
    ):
        raise InputError(f"{repro.id} adapts to that machine: give a known --gpu and its --driver.")
    try:
        return repro, plan_repro(repro, project, hardware, level)
    except NoLevelFits as why:
        raise InputError(f"{repro.id} cannot be packed: {why}") from None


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
    from harness.repro.driver import repro_exit_code, run_carried_repro
    from harness.results.archive import write_archive
    from harness.results.store import Store
    from harness.run.runner import RunOptions
    from harness.run.session import Session
    from harness.runtimes.choose import reap

    carried, store = CarriedRuntime(folder), Store(folder / "reports")
    matrix = folder / carried.manifest.matrix_name
    cells = select(Plan(matrix, tuple(carried.cells)), selectors).cells
    records = []
    with progress() as observer:
        reap(observer.say)
        session = Session(matrix, store, observer, runtime=carried, models=carried.model)
        try:
            finished = session.run(cells, RunOptions(force, failed, hide_gpu=hide_gpu))
            for repro, plan in carried.repros if not selectors and not hide_gpu else ():
                write_archive(store.folder, out)  # a time limit may kill what comes next
                records.append(run_carried_repro(repro, plan, session))
        finally:
            write_archive(store.folder, out)
    note(f"Results: {out}")
    code = (
        show_finished(finished, as_json, {"repros": [r.as_json() for r in records]})
        if cells or as_json
        else 0
    )
    for record in () if as_json else records:
        show()
        show_repro(record, as_json=False)
    codes = {code if cells else 0, *map(repro_exit_code, records)}
    return 1 if 1 in codes else max(codes)
