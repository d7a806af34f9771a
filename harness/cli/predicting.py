"""predict."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import answers as shared
from harness.cli import options
from harness.cli.output import show, show_json
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.compat.profile import EngineTraits


@click.command()
@click.option("--cuda", required=True, help="The toolkit, such as 12.8.")
@click.option(
    "--arch-list", required=True, help="Such as '8.0;8.6+PTX', in any build system's spelling."
)
@click.option("--torch", help="Also check this torch's own kernels and limits.")
@shared.engine_option
@click.option("--base", help="The base image; nvidia/cuda ones have a gate on the driver.")
@click.option("--python", help="Also check this Python against torch and the engine.")
@click.option(
    "--gcc", type=click.IntRange(1, 99), help="Also check this compiler against the toolkit."
)
@shared.gpu_option
@shared.driver_option
@click.option("--check", is_flag=True, help="Exit 1 unless it runs on every GPU.")
@options.matrix_file
@options.as_json
def predict(
    cuda: str,
    arch_list: str,
    torch: str | None,
    engine: str | None,
    base: str | None,
    python: str | None,
    gcc: int | None,
    gpus: tuple[str, ...],
    driver: str | None,
    check: bool,
    file: Path,
    as_json: bool,
) -> int:
    """Say from the rules whether a build will run on a GPU and driver."""
    from harness.compat import predict as rules
    from harness.compat.archlist import ArchList
    from harness.compat.buildable import build_notes, unbuildable
    from harness.compat.profile import BuildProfile
    from harness.compat.versions import parse_cuda, parse_python, parse_torch, torch_suffix

    if parse_cuda(cuda) == "cpu":
        raise InputError("--cuda takes a toolkit here, such as 12.8: a CPU build uses no GPU.")
    archs = ArchList.parse(arch_list)
    profile = BuildProfile(
        cuda=parse_cuda(cuda),
        arch_list=archs,
        torch=parse_torch(torch) if torch else None,
        python=parse_python(python) if python else None,
        gcc=str(gcc) if gcc else None,
        base=base,
        torch_cuda=torch_suffix(torch or ""),
        engine=traits_for(engine, file, bool(torch)),
    )
    asked = shared.named_gpus(gpus, driver) or shared.default_gpus(driver)
    answers = [shared.Answered(card, its, rules.predict(profile, card, its)) for card, its in asked]
    notes, everywhere = build_notes(profile), unbuildable(profile)
    if as_json:
        show_json(
            {
                **(everywhere.as_json() if everywhere else {}),
                **shared.answers_json(answers),
                "notes": notes,
            }
        )
    elif everywhere:
        show(
            f"unbuildable ({everywhere.failure_class})\n{everywhere.reason}\nFix: {everywhere.fix}"
        )
    else:
        shared.show_answers(answers)
        for note in notes:
            show(f"Note: {note}")
    return shared.gate(answers) if check else 0


def traits_for(engine: str | None, file: Path, with_torch: bool) -> "EngineTraits":
    from harness.compat.profile import EngineTraits

    if engine is None:
        return EngineTraits()
    from harness.recipes.traits import shipped_traits

    if quick := shipped_traits(engine, options.project_folder(file), with_torch):
        return quick
    from harness.recipes.catalog import Catalog
    from harness.recipes.profile import engine_traits

    return engine_traits(Catalog([options.project_folder(file)]).get(engine), with_torch)
