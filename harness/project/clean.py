"""Find what the harness made and no longer needs. It never lists anything of anyone else's."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.errors import HarnessError
from harness.locations import cache_dir
from harness.recipes.dockerfile import REPOSITORY, reference
from harness.recipes.image import Image
from harness.runtimes.choose import reap
from harness.runtimes.docker_base import BOOTSTRAPPED_BASE
from harness.runtimes.docker_engine import Client, connect, engine_errors
from harness.runtimes.host import HostRuntime
from harness.runtimes.ownership import others_are_running

# The cache may be any folder of the user's, so only these parts of it are ours.
_CACHE_PARTS = (
    "host",
    "models",
    "packages",
    "ccache",
    "git",
    "bundles",
    "descriptions",
    "repro-work",
    "building",
)


@dataclass(frozen=True)
class Leftover:
    name: str
    remove: Callable[[], bool]


def leftovers(
    keep: Sequence[Image], everything: bool, say: Callable[[str], None], reaping: bool
) -> Iterator[Leftover]:
    if reaping:
        reap(say)
        if others_are_running():
            raise HarnessError(
                "another gguf-matrix is using this cache. Clean up once it has ended."
            )
    yield from _images(keep, everything, say)
    folders = [cache_dir(part) for part in _CACHE_PARTS] if everything else _host_builds(keep)
    yield from (
        Leftover(str(folder), partial(_remove_folder, folder))
        for folder in folders
        if folder.is_dir()
    )


def _host_builds(keep: Sequence[Image]) -> list[Path]:
    runtimes = HostRuntime(), HostRuntime(use_system=True)
    used = {
        place(image) for r in runtimes for place in (r.env_folder, r.image_folder) for image in keep
    }
    built = [folder for part in ("images", "envs") for folder in cache_dir("host", part).glob("*")]
    return sorted(folder for folder in built if folder not in used)


def _remove_folder(folder: Path) -> bool:
    (folder / ".complete").unlink(missing_ok=True)  # first, so that half a folder is never used
    shutil.rmtree(folder)
    return True


def _images(
    keep: Sequence[Image], everything: bool, say: Callable[[str], None]
) -> Iterator[Leftover]:
    """The engine is shared, so only images that were built through this cache are removed."""
    try:
        client = connect()
    except HarnessError:
        return
    own = {reference(lock.stem) for lock in cache_dir("building").glob("*.built")}
    own -= {reference(image.name) for image in keep}
    own |= {BOOTSTRAPPED_BASE} if everything and cache_dir("bootstrap.log").exists() else set()
    with engine_errors():
        listed = client.api.images(f"{REPOSITORY}*")
    for tag in sorted(
        {tag for image in listed for tag in image["RepoTags"] or ()} & own, reverse=True
    ):
        yield Leftover(f"image {tag}", partial(_remove_image, client, tag, say))


def _remove_image(client: Client, tag: str, say: Callable[[str], None]) -> bool:
    try:
        with engine_errors():
            client.api.remove_image(tag)
    except HarnessError as error:
        say(f"Kept {tag}: {error}")
        return False
    return True
