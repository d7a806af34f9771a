"""`run --slurm`: build here, check on the nodes, and store each result as it comes."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from harness.compat.emulation import EmulatedCard
from harness.compat.gpus import identify
from harness.errors import HarnessError, InputError
from harness.matrix.cell import Cell
from harness.recipes.image import DockerfileImage
from harness.results.collect import collect
from harness.results.merge import merge_into
from harness.results.record import Result
from harness.results.store import Records, Store
from harness.results.timeline import stored_timelines
from harness.run.images import Built
from harness.run.jobs import Finished, Job, emulated_jobs
from harness.run.measuring import RunOptions
from harness.run.observer import Observer
from harness.run.session import Session
from harness.slurm.batch import Batch, Errand, end_abandoned, following
from harness.slurm.hunting import is_beyond_doubt
from harness.slurm.node import NodeSession, Order
from harness.slurm.places import Cluster, Place
from harness.slurm.supplying import Supplier, missing_places
from harness.support.files import write_atomically
from harness.support.locations import cache_dir
from harness.support.naming import digest
from harness.vocabulary import WRONG_ANSWERS

_NO_PLACE = "needs a GPU for its back end, and none of those in 'gpus' has a 'slurm' key"
_OUT_OF_MEMORY = "the engine was killed, and its job's memory is limited. Raise 'mem' in 'slurm'."


@dataclass(eq=False)
class _Square:
    """One cell in one place, as one card if that is emulated."""

    cell: Cell
    place: Place | None
    card: EmulatedCard | None
    built: Built | None = None
    result: Result | None = None
    is_done: bool = False


class SlurmSession(Session):
    """Its `run` spreads the cells over a cluster."""

    def __init__(self, cluster: Cluster, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.cluster = cluster

    def measure(
        self, cells: Sequence[Cell], options: RunOptions, only_gpu: str | None = None
    ) -> list[Finished]:
        with self._cancellation.watched():
            return [Finished(result) for result in _Spread(self, options).run(cells)]


class _Spread:
    def __init__(self, session: SlurmSession, options: RunOptions) -> None:
        self._session, self._options, self._store = session, options, session.store
        # What is not to be stored must not be found by a later run either.
        self._spool = cache_dir("slurm", digest(self._store.folder.resolve(), options.stores))

    def run(self, cells: Sequence[Cell]) -> list[Result]:
        squares, observer = self._squares(cells), self._session.observer
        supplier = Supplier(self._session, cells)
        missing = missing_places(square.place for square in squares if square.place)
        self._take_over_from_killed_runs()
        observer.planned(len(squares))
        for square in squares:
            if square.place is None or square.place in missing:
                self._not_run(square, missing[square.place] if square.place else _NO_PLACE)
        with following(self._spool, observer) as batch:
            for wave in self._waves([square for square in squares if not square.is_done]):
                for square in wave:
                    self._get_ready(square, supplier)
                self._submit([square for square in wave if not square.is_done], supplier, batch)
        return [square.result for square in squares if square.result]

    def _squares(self, cells: Sequence[Cell]) -> list[_Square]:
        cards = self._options.cards
        if self._options.old_cpus:
            raise InputError("an emulated CPU needs no cluster. Drop --slurm.")
        jobs = emulated_jobs(cells, [], cards) if cards else [Job(cell) for cell in cells]
        squares = []
        for job in jobs:
            places = self._session.cluster.places_for(job.cell, emulating=bool(cards))
            squares += [_Square(job.cell, place, job.card) for place in places]
            if not places:
                squares.append(_Square(job.cell, None, job.card))
        return squares

    def _take_over_from_killed_runs(self) -> None:
        for folder in self._spool.glob("*"):
            if not end_abandoned(folder, self._session.observer):
                continue
            if self._options.stores:
                left = collect([folder])
                left.items = [result for result in left.of(Result) if result.measured]
                merge_into(self._store, left, self._session.plan.whole)
            shutil.rmtree(folder, ignore_errors=True)

    def _waves(self, squares: Sequence[_Square]) -> list[list[_Square]]:
        """All that is quickly had goes first, and then each image as soon as it is compiled."""
        runtime = self._session.runtime_for([], to_run=False)
        waves: dict[str, list[_Square]] = {"": []}
        for square in squares:
            image = square.cell.image
            compiles = isinstance(image, DockerfileImage) or square.cell.variant.method.compiles
            is_slow = compiles and (image.name in waves or runtime.digest(image) is None)
            waves.setdefault(image.name if is_slow else "", []).append(square)
        return list(waves.values())

    def _get_ready(self, square: _Square, supplier: Supplier) -> None:
        assert square.place is not None
        ptx_for = square.card if self._options.ptx_build else None
        try:
            cell = supplier.to_build(square.cell, square.place, ptx_for)
            square.built = supplier.get_ready(cell, emulating=square.card is not None)
        except (HarnessError, OSError) as error:
            self.fail(square, error)

    def _submit(self, squares: Sequence[_Square], supplier: Supplier, batch: Batch) -> None:
        groups: dict[tuple[Place | None, EmulatedCard | None], list[_Square]] = {}
        for square in squares:
            groups.setdefault((square.place, square.card), []).append(square)
        errands = []
        for (place, card), group in groups.items():
            assert place is not None
            # Only a node knows its driver, so even a result that seems to hold is looked at
            # there. That takes moments, and one job does for all of them.
            group.sort(key=self._seems_known)
            new = sum(not self._seems_known(square) for square in group)
            count = max(1, min(new, self._session.cluster.jobs))
            options = replace(self._options, cards=(card,) if card else ())
            for part in (group[start::count] for start in range(count)):
                earlier = [r for square in part for r in self._store.results_of(square.cell.id)]
                work = partial(_check_cells, [square.cell for square in part], earlier, options)
                order = Order(supplier.supplies(), place.card, work)
                errands.append(_CellsErrand(place, part, order, self))
        batch.submit(errands)

    def _seems_known(self, square: _Square) -> bool:
        assert square.built is not None and square.place is not None
        if square.built.failure:
            return True
        if self._options.force or self._options.repeat > 1 or not self._options.stores:
            return False
        card = square.place.card
        return any(
            result.status == "pass" or (result.measured and not self._options.failed)
            for result in self._store.results_of(square.cell.id)
            if result.image_digest == square.built.digest
            if bool(result.emulated) == bool(square.card)
            if card is None or identify(result.gpu or "").name == card.name
        )

    def take(self, square: _Square, result: Result, outbox: Store) -> None:
        """A failure from a hunt that was cut short stands, whatever its next try finds."""
        is_whole = not (result.hunt and result.hunt.interrupted)
        if square.result is None or result.status == "fail":
            square.result = self._stored(square, result, outbox)
        if is_whole:
            self._finish(square, square.result)

    def _stored(self, square: _Square, result: Result, outbox: Store) -> Result:
        if not self._options.stores or result.status == "not-run":
            return result
        earlier = self._store.get(result.path, Result)
        unchanged = earlier is not None and earlier.moment == result.moment
        log, sent = self._store.log_path(result.log_name), outbox.log_path(result.log_name)
        if not unchanged:
            try:
                if sent.is_file():
                    write_atomically(log, sent.read_bytes())
                self._store.save(result)
            except (OSError, HarnessError) as error:
                summary = f"{result.summary or result.status}; it could not be stored: {error}"
                status = "fail" if result.status == "fail" and not result.expected else "error"
                return result.model_copy(update={"status": status, "summary": summary})
        if square.built and square.built.log_path:
            log = square.built.log_path
        past = stored_timelines(self._store, {square.cell.id, square.cell.former_id}, [])
        timeline = past.get((result.device, result.runtime))
        return result.model_copy(
            update={
                "unchanged": unchanged,
                "log_path": log if result.measured and log.is_file() else None,
                "flaky": timeline.flaky if timeline and result.measured else None,
            }
        )

    def fail(self, square: _Square, error: Exception) -> None:
        """No device was seen, so this is shown but not stored, and the table keeps what it had."""
        job = Job(square.cell, card=square.card)
        self._finish(square, square.result or self._session.recorder().error(job, error))

    def _not_run(self, square: _Square, why: str) -> None:
        job = Job(square.cell, card=square.card)
        self._finish(square, self._session.recorder().not_run(job, why))

    def _finish(self, square: _Square, result: Result) -> None:
        if square.place and square.place.card and not result.gpu:
            result = result.model_copy(update={"gpu": square.place.card.name})
        square.result, square.is_done = result, True
        self._session.observer.finished(result)


class _CellsErrand(Errand):
    def __init__(self, place: Place, squares: list[_Square], order: Order, spread: _Spread) -> None:
        self.place, self._order, self._spread = place, order, spread
        self._squares = {square.cell.id: square for square in squares}
        self._seen: set[tuple[Path, int]] = set()

    def order(self) -> Order:
        return self._order

    def collect(self, folder: Path) -> bool:
        left = self._left
        for path in folder.glob("results/*/*.json"):
            version = path, path.stat().st_mtime_ns
            square = self._squares[path.parent.name]
            if version not in self._seen and not square.is_done:
                result = Records().add(str(path), path)
                if isinstance(result, Result):
                    self._seen.add(version)
                    self._spread.take(square, result, Store(folder))
        return len(self._left) < len(left)

    @property
    def _left(self) -> list[_Square]:
        return [square for square in self._squares.values() if not square.is_done]

    @property
    def is_done(self) -> bool:
        return not self._left

    def give_up(self, why: str) -> None:
        for square in self._left:
            self._spread.fail(square, HarnessError(why))


def _check_cells(
    cells: list[Cell], earlier: list[Result], options: RunOptions, node: NodeSession, folder: Path
) -> None:
    """This runs on the node."""
    outbox = Store(folder)
    for result in earlier:
        node.store.write(result)
    sent = outbox.load().of(Result)
    done = {result.cell for result in sent if not (result.hunt and result.hunt.interrupted)}
    node.observer = _Sender(outbox, node.is_being_ended)
    node.measure([cell for cell in cells if cell.id not in done], options)


class _Sender(Observer):
    def __init__(self, outbox: Store, is_being_ended: Callable[[], bool]) -> None:
        self._outbox, self._is_being_ended = outbox, is_being_ended

    def finished(self, result: Result) -> None:
        if _slurm_may_have_caused(result) and self._is_being_ended():
            return
        is_limited = "SLURM_MEM_PER_NODE" in os.environ or "SLURM_MEM_PER_CPU" in os.environ
        if is_limited and result.failure_class == "host-oom" and not result.expected:
            blank = dict.fromkeys(("basis", "failure_class", "remedy", "failed_runs"))
            error = {"status": "error", "summary": _OUT_OF_MEMORY, "checks": [], "requests": []}
            result = result.model_copy(update=blank | error)
        if result.log_path:
            with suppress(OSError):
                shutil.copyfile(result.log_path, self._outbox.log_path(result.log_name))
        self._outbox.write(result)


def _slurm_may_have_caused(result: Result) -> bool:
    """A signal can break an engine in any way, but it cannot make a right answer wrong."""
    if result.unchanged or result.status in ("pass", "not-run"):
        return False
    if result.hunt:
        return not all(map(is_beyond_doubt, result.hunt.findings))
    return result.failure_class not in WRONG_ANSWERS
