"""What a worker in a fleet does around its cells: check its hardware, and hand images over."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from harness.compat.gpus import identify, model_name
from harness.compat.versions import branch, parse_driver
from harness.errors import HarnessError
from harness.matrix.cell import Cell
from harness.retry import with_retries
from harness.run.images import with_sources_fetched
from harness.run.session import Session

if TYPE_CHECKING:
    from harness.runtimes.docker_engine import Client


def require_hardware(session: Session, name: str | None, driver: str | None) -> None:
    """Keep only the GPUs that a runner's label promises; raise if there is none."""
    if name is None and driver is None:
        return
    found, why_none = session.gpu_survey
    card = identify(name) if name else None
    fitting = [
        gpu
        for gpu in found
        if (
            card is None
            or card.name.lower()
            in (model_name(gpu.name).lower(), f"sm_{gpu.capability.replace('.', '')}")
        )
        and (driver is None or branch(gpu.driver) == branch(parse_driver(driver)))
    ]
    if not fitting:
        wanted = f"{name or 'a GPU'}{f' with driver {branch(driver)}' if driver else ''}"
        has = ", ".join(dict.fromkeys(f"{gpu.name} with driver {gpu.driver}" for gpu in found))
        has = has or f"no GPU ({why_none})"
        raise HarnessError(f"this runner should have {wanted}, but has {has}. Mend its labels.")
    session.gpu_survey = fitting, None


def _client(session: Session) -> "Client":
    from harness.runtimes.docker import DockerRuntime

    if not isinstance(runtime := session.runtime_for([], to_run=False), DockerRuntime):
        raise HarnessError(
            "only Docker images can be handed over. For the host runtime, use `bundle`."
        )
    return runtime.client


def export_images(
    session: Session, cells: Sequence[Cell], folder: Path, registry: str | None
) -> None:
    from harness.runtimes.docker_handover import export_image

    for cell in cells:
        with session.observer.doing(f"exporting {cell.image.name}"):
            with_retries(
                partial(export_image, _client(session), cell.image.name, folder, registry),
                session.observer.say,
            )


def import_images(session: Session, cells: Sequence[Cell], folder: Path) -> None:
    """One image that cannot be had leaves its cells not run, and stops no other."""
    from harness.runtimes.docker_handover import import_image

    client, say = _client(session), session.observer.say
    for name in dict.fromkeys(
        cell.image.name for cell in with_sources_fetched(cells, session.observer)
    ):
        try:
            with session.observer.doing(f"importing {name}"):
                if not with_retries(partial(import_image, client, name, folder), say):
                    say(f"{name} was not handed over.")
        except HarnessError as error:
            say(str(error))
