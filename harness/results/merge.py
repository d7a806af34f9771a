"""Join records from many machines. Neither order nor repetition changes the outcome."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from harness.errors import InputError
from harness.files import write_atomically
from harness.naming import digest, slug
from harness.results.archive import is_wanted, read_archive
from harness.results.repro_record import ReproResult
from harness.results.store import Records, Store, Stored

_ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")


@dataclass
class Collected(Records):
    logs: dict[str, bytes | Path] = field(default_factory=dict)


def collect(sources: Iterable[Path]) -> Collected:
    """Read records from reports folders, folders of those, archives and single files."""
    found = Collected()
    for source in sources:
        if not source.exists():
            raise InputError(f"{source}: no such file or folder. Check the path.")
        for name, content in _contents(source, found):
            if name.endswith(".log"):
                found.logs[PurePosixPath(name).stem] = content
            else:
                found.add(name, content)
    return found


def _contents(source: Path, found: Collected) -> Iterator[tuple[str, bytes | Path]]:
    if source.is_file():
        if source.suffix == ".json":
            yield str(source), source
        else:
            yield from ((f"{source}:{name}", data) for name, data in read_archive(source))
        return
    for path in sorted(source.rglob("*")):
        if path.name.endswith(_ARCHIVES) and path.is_file():
            try:
                yield from list(_contents(path, found))
            except InputError as error:  # one worker's broken upload must not lose the others'
                found.problems.append(str(error))
        elif is_wanted(PurePosixPath(path.absolute())) and path.is_file():
            yield str(path), path


def strongest(records: Iterable[Stored], current_images: Set[str] = frozenset()) -> list[Stored]:
    """Keep one record for each key: the strongest, then for today's image, then the latest."""
    by_key: dict[PurePosixPath, list[Stored]] = {}
    for record in records:
        by_key.setdefault(record.path, []).append(record)

    def order(record: Stored) -> tuple[object, ...]:
        if isinstance(record, ReproResult):
            return record.rank(), record.date, digest(record.as_json())
        # The last part only settles ties, so that the order of the sources never does.
        tie = record.status == "fail", digest(record.as_json())
        return record.rank(), record.image in current_images, record.date, tie

    return [max(group, key=order) if group[1:] else group[0] for _, group in sorted(by_key.items())]


def merge_into(store: Store, incoming: Collected, current_images: Set[str]) -> list[Stored]:
    """Store what wins among the incoming records and those already there; return what changed."""
    changed = []
    with store.locked():
        for record in strongest(incoming.items, current_images):
            present = store.get(record.path, type(record))
            if present is None or strongest([present, record], current_images)[0] != present:
                store.write(record)
                changed.append(record)
    for name, content in incoming.logs.items():
        data = content.read_bytes() if isinstance(content, Path) else content
        write_atomically(store.log_path(slug(name)[:240] or "log"), data)
    return changed
