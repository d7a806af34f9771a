"""`hunt --slurm`: each kind of GPU hunts the build, with its cases dealt among several jobs."""

import shutil
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.errors import EngineFailed, HarnessError, NoGpu
from harness.machine.programs import UNKNOWN_DIGEST
from harness.matrix.cell import Cell, Hunt, Model
from harness.results.hunt_record import FindingRecord, HuntCoverage, HuntRecord
from harness.run.jobs import Job
from harness.run.measuring import RunOptions
from harness.run.observer import Observer
from harness.run.session import Session
from harness.slurm.batch import Errand, end_abandoned, following
from harness.slurm.node import NodeSession, Order, Supplies
from harness.slurm.places import Cluster, Place
from harness.slurm.supplying import Supplier, missing_places
from harness.support.cancellation import Cancelled
from harness.support.files import write_atomically
from harness.support.locations import cache_dir
from harness.support.naming import digest
from harness.vocabulary import WRONG_ANSWERS

# Hunts a cell in a session. It writes the repro of each finding that the last argument accepts.
HuntHere = Callable[[Session, Cell, Callable[[FindingRecord], bool]], HuntRecord]
NOTHING_TO_HUNT = "there is nothing to hunt"
_FIGURES, _CASES_LOG = "figures.txt", "cases.jsonl"
_FIGURES_SECONDS = 3
_ANOTHER_SEED = 1_000_003


def is_beyond_doubt(finding: FindingRecord) -> bool:
    """Slurm's signal causes no wrong answer, and no failure that recurs as it is shrunk."""
    return finding.shrunk or finding.failure_class in WRONG_ANSWERS


def hunt_on(
    cluster: Cluster, session: Session, cell: Cell, emulating: RunOptions, hunt_here: HuntHere
) -> HuntRecord:
    """`cell` has the order. What an interrupted hunt finished is not done again by its rerun."""
    order, observer = cell.hunt, session.observer
    assert order is not None
    supplier = Supplier(session, [cell])
    places = _places(cluster, cell, bool(emulating.cards))
    digests = _get_ready(supplier, cell, places, emulating)
    if UNKNOWN_DIGEST in digests:  # nothing shows that it is still the same program
        digests.append(uuid.uuid4().hex)
    identity = session.recorder().fingerprint(Job(cell), None), cell.setup, digests
    asked = replace(order, log=None), cell.known_failures, emulating, places, cluster.jobs
    kept = cache_dir("slurm", digest(identity, repr(asked), Path.cwd()))
    parts = [
        _Part(place, replace(cell, hunt=share), kept / f"{number}-{share.part[0]}")
        for number, place in enumerate(places)
        for share in _shares(order, cluster.jobs)
    ]
    for folder in (kept / "jobs").glob("*"):
        end_abandoned(folder, observer)
    if any(part.records for part in parts):
        observer.say("Carrying on from an interrupted hunt.")
    with (
        suppress(KeyboardInterrupt, Cancelled),
        observer.hunting(cell.variant.id) as show,
        following(kept / "jobs", observer) as batch,
    ):
        for part in parts:
            part.brief(supplier.supplies(), hunt_here, lambda: show(_figures(parts)))
        batch.submit([part for part in parts if not part.is_done])
    if order.log:
        order.log.write_bytes(b"".join(part.cases_log() for part in parts))
    if all(part.is_done or part.is_left_out for part in parts):
        shutil.rmtree(kept, ignore_errors=True)
    return _concluded(parts, order, observer)


def _places(cluster: Cluster, cell: Cell, emulating: bool) -> list[Place]:
    places = cluster.places_for(cell, emulating)
    missing = missing_places(places)
    if len(missing) == len(places):
        why = next(iter(missing.values()), "needs a GPU whose entry in 'gpus' has a 'slurm' key")
        raise NoGpu(f"{cell.variant.id} {why}.")
    return [place for place in places if place not in missing]


def _get_ready(
    supplier: Supplier, cell: Cell, places: Sequence[Place], emulating: RunOptions
) -> list[str]:
    """Return the digests of what will be hunted."""
    assert cell.hunt is not None and cell.model is not None
    ptx_for = emulating.cards[0] if emulating.ptx_build else None
    digests = []
    for place in places:
        built = supplier.get_ready(supplier.to_build(cell, place, ptx_for), bool(emulating.cards))
        if built.digest is None:
            why = built.failure.evidence if built.failure else ""
            raise EngineFailed(f"{cell.id} did not build: {why}", built.log)
        digests.append(built.digest)
    for spec in cell.hunt.models:
        if spec.twin:
            supplier.bring_twin(Model(spec.typed, spec, cell.model.folder))
    return digests


def _shares(order: Hunt, jobs: int) -> list[Hunt]:
    count = 1 if order.case else min(jobs, order.cases or jobs)
    shares = []
    for index in range(count):
        cases = len(range(index, order.cases, count)) if order.cases else None
        shares.append(replace(order, cases=cases, part=(index, count)))
    return shares


class _Part(Errand):
    """Its folder outlives the run, and gets a record from each job that worked on it."""

    def __init__(self, place: Place, cell: Cell, folder: Path) -> None:
        self.place, self._cell, self._folder = place, cell, folder
        self.records = _records_in(folder)
        self.problem: str | None = None
        self.figures = ""

    def brief(self, supplies: Supplies, hunt_here: HuntHere, show: Callable[[], None]) -> None:
        work = partial(_hunt_part, hunt_here, self._cell, self._folder)
        self._order, self._show = Order(supplies, self.place.card, work), show

    def order(self) -> Order:
        return self._order

    def collect(self, folder: Path) -> bool:
        before, self.records = self.records, _records_in(self._folder)
        with suppress(OSError):
            self.figures = (folder / _FIGURES).read_text("utf-8")
            self._show()
        assert self._cell.hunt is not None
        return self._cell.hunt.cases is None and _seconds(self.records) > _seconds(before)

    @property
    def is_done(self) -> bool:
        return any(not record.interrupted for record in self.records)

    @property
    def is_left_out(self) -> bool:
        """A build is not expected to start on every kind of GPU."""
        return NOTHING_TO_HUNT in (self.problem or "")

    def give_up(self, why: str) -> None:
        self.problem = why

    @property
    def counted(self) -> list[HuntRecord]:
        """A part with a number of cases starts over, so that it tries just those cases."""
        assert self._cell.hunt is not None
        if self._cell.hunt.cases is None:
            return self.records
        return sorted(self.records, key=lambda record: (not record.interrupted, record.cases))[-1:]

    def cases_log(self) -> bytes:
        with suppress(FileNotFoundError):
            return (self._folder / _CASES_LOG).read_bytes()
        return b""


def _records_in(folder: Path) -> list[HuntRecord]:
    return [HuntRecord.model_validate_json(f.read_bytes()) for f in sorted(folder.glob("*.json"))]


def _seconds(records: Sequence[HuntRecord]) -> float:
    return sum(record.seconds for record in records)


def _figures(parts: Sequence[_Part]) -> str:
    return "; ".join(f"{part.place.label}: {part.figures}" for part in parts if part.figures)


def _concluded(parts: Sequence[_Part], order: Hunt, observer: Observer) -> HuntRecord:
    problems = dict.fromkeys(f"{p.place.label}: {p.problem}" for p in parts if p.problem)
    hunted = [part for part in parts if not part.is_left_out]
    record = _merged(hunted, order.seed)
    is_broken_off = not hunted or any(part.problem for part in hunted)
    if is_broken_off and all(finding.expected for finding in record.findings):
        raise HarnessError(
            f"the hunt is incomplete, after {record.cases} cases. {' '.join(problems)}"
        )
    for problem in problems:
        observer.say(f"Not hunted in full on {problem}")
    return record


def _merged(parts: Sequence[_Part], seed: int) -> HuntRecord:
    records = [record for part in parts for record in part.counted]
    coverages = [record.coverage for record in records]
    kernels = [coverage.kernels for coverage in coverages if coverage.kernels]
    # Which pairs and kernels the parts have in common is not known, so the most of one is given.
    coverage = HuntCoverage(
        pairs=max((each.pairs for each in coverages), default=0),
        pairs_in_all=max((each.pairs_in_all for each in coverages), default=0),
        models=sorted({model for each in coverages for model in each.models}),
        kernels=max(kernels, key=lambda each: each.launched, default=None),
    )
    cards = list(dict.fromkeys(card for record in records for card in record.emulated))
    cases = sum(record.cases for record in records)
    seconds = max((_seconds(part.counted) for part in parts), default=0)
    return HuntRecord(
        seed=seed,
        basis="emulated" if cards else "measured",
        gpu=", ".join(dict.fromkeys(record.gpu for record in records if record.gpu)) or None,
        emulated=cards,
        cases=cases,
        outcomes=sum((Counter(record.outcomes) for record in records), Counter()),
        set_aside=sum((Counter(record.set_aside) for record in records), Counter()),
        runs=sum(record.runs for part in parts for record in part.records),
        seconds=round(seconds, 1),
        cases_a_minute=round(60 * cases / seconds, 1) if seconds else 0,
        interrupted=not all(part.is_done for part in parts),
        coverage=coverage,
        findings=distinct_findings([record for part in parts for record in part.records]),
    )


def _cause(finding: FindingRecord) -> str:
    """Its id without the model, since two parts may meet one bug in different models."""
    return f"{finding.failure_class}-{finding.id.rpartition('-')[2]}"


def distinct_findings(records: Sequence[HuntRecord]) -> list[FindingRecord]:
    """Keep one record of each finding, with every GPU that showed it."""
    sightings: dict[str, list[tuple[FindingRecord, str | None]]] = {}
    for record in records:
        for finding in record.findings:
            sightings.setdefault(_cause(finding), []).append((finding, record.gpu))
    findings = []
    for seen in sightings.values():
        best = max((f for f, _ in seen), key=lambda f: (bool(f.repro), f.shrunk, f.reruns))
        gpus = list(dict.fromkeys(gpu for _, gpu in seen if gpu))
        expected = all(finding.expected for finding, _ in seen)
        also = _other_cases(best, [finding for finding, _ in seen])
        findings.append(best.model_copy(update={"gpus": gpus, "expected": expected, "also": also}))
    return sorted(findings, key=lambda finding: finding.first_seconds)


def _other_cases(best: FindingRecord, sightings: Sequence[FindingRecord]) -> list[str]:
    """Wrong numbers with another type or value may be another bug, so no part's are dropped."""
    cases = []
    for finding in sightings:
        is_wrong_answer = finding.failure_class in WRONG_ANSWERS
        if is_wrong_answer and (finding.model, finding.settings) != (best.model, best.settings):
            cases.append(finding.case)
        cases += finding.also
    return [case for case in dict.fromkeys(cases) if case != best.case]


def _hunt_part(
    hunt_here: HuntHere, cell: Cell, kept: Path, node: NodeSession, folder: Path
) -> None:
    """This runs on the node."""
    order, earlier = cell.hunt, _records_in(kept)
    assert order is not None
    if any(not record.interrupted for record in earlier):
        return
    kept.mkdir(exist_ok=True)
    order = replace(order, log=order.log and kept / _CASES_LOG)
    if earlier and order.seconds and order.cases is None:  # other cases, for the time that is left
        left = max(1, order.seconds - _seconds(earlier))
        order = replace(order, seconds=left, seed=order.seed + _ANOTHER_SEED * len(earlier))

    def is_real(finding: FindingRecord) -> bool:
        return is_beyond_doubt(finding) or not node.is_being_ended()

    def is_ours_to_write(finding: FindingRecord) -> bool:
        return is_real(finding) and _claim(kept.parent / f"{_cause(finding)}.claim", kept.name)

    node.observer = _FiguresWriter(folder / _FIGURES)
    record = hunt_here(node, replace(cell, hunt=order), is_ours_to_write)
    real = list(filter(is_real, record.findings))
    is_cut_short = record.interrupted or len(real) < len(record.findings)
    record = record.model_copy(update={"findings": real, "interrupted": is_cut_short})
    write_atomically(kept / f"{len(earlier):04}.json", record.model_dump_json(by_alias=True))


def _claim(link: Path, part: str) -> bool:
    """Two parts may find the same bug, and only one may write its folder. Making a link is atomic
    on any shared disk, which taking a lock is not."""
    with suppress(FileExistsError):
        link.symlink_to(part)
    return link.readlink() == Path(part)


class _FiguresWriter(Observer):
    def __init__(self, file: Path) -> None:
        self._file, self._written_at = file, 0.0

    @contextmanager
    def hunting(self, build: str) -> Iterator[Callable[[str], None]]:
        yield self._write

    def _write(self, figures: str) -> None:
        if time.monotonic() > self._written_at + _FIGURES_SECONDS:
            self._written_at = time.monotonic()
            with suppress(OSError):
                write_atomically(self._file, figures, durable=False)
