"""Hunt one build: see that it works at all, search it, and put what was found into a record."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import psutil

from harness.checks.kernels import Kernels
from harness.checks.outcome import CheckFailed, Failure, Outcome, Seen
from harness.compat.emulation import EmulatedCard
from harness.diagnose.signatures import remedy_for
from harness.errors import HarnessError, InputError
from harness.machine.cores import usable_cores
from harness.machine.ownership import scratch_folder
from harness.machine.workers import Workers
from harness.matrix.cell import Cell, Hunt
from harness.matrix.pruning import unsupported_model
from harness.models.spec import ModelSpec
from harness.recipes.settings import settings_for
from harness.reference.families import FAMILIES
from harness.reference.quant_types import MIXED, MIXED_TYPES, decodable_types
from harness.results.expectation import is_known_finding
from harness.results.hunt_record import FindingRecord, HuntCoverage, HuntRecord
from harness.results.scrub import Scrubber
from harness.run.bench import LaunchBench, Shelf
from harness.run.emulation import EMULATION_CHECK
from harness.run.help_text import help_text
from harness.run.hunt_cards import with_cards, without_card
from harness.run.launch import CellLaunch
from harness.run.observer import Observer
from harness.run.sanitizer import find_sanitizer
from harness.search.case import Case, parse_case
from harness.search.finding import Finding
from harness.search.hunter import Progress, Search
from harness.search.space import Means, Space
from harness.support.retry import with_retries

# Engines take turns on a GPU, so more than this many only make each other wait.
_ENGINES_ON_A_GPU = 14
_CORES_OF_A_GPU_ENGINE = 2
# A core does about 5e10 operations a second.
_OPERATIONS_ON_A_GPU, _OPERATIONS_ON_A_CPU = 8e11, 3e10
_SECONDS_FOR_A_REQUEST_ON_A_GPU = 15
_OPERATIONS_IN_SOFTWARE = 3e9  # lavapipe runs shaders that were written for a GPU
_REASONS_SHOWN = 12


@dataclass(frozen=True)
class Hunted:
    """A finished hunt, with what is needed to write out its findings."""

    progress: Progress
    bench: LaunchBench
    cell: Cell
    device: tuple[str | None, str | None, str | None]  # GPU, driver and CPU level, for `expect`
    cards: Sequence[EmulatedCard] = ()

    def record(self, scrubber: Scrubber, rerun: Callable[[Case], str]) -> HuntRecord:
        progress, kernels = self.progress, self.bench.kernels
        assert self.cell.hunt is not None
        has_kernels = kernels.registered or kernels.unknown_because
        coverage = HuntCoverage(
            pairs=progress.pairs[0],
            pairs_in_all=progress.pairs[1],
            models=sorted(progress.families),
            kernels=kernels.coverage() if has_kernels else None,
        )
        reasons: dict[str, int] = {}
        for reason, count in progress.set_aside.most_common(_REASONS_SHOWN):
            shown = scrubber.text(reason)[:200]
            reasons[shown] = reasons.get(shown, 0) + count
        return HuntRecord(
            seed=self.cell.hunt.seed,
            basis="emulated" if self.cards else "measured",
            gpu=self.device[0],
            emulated=[card.name for card in self.cards],
            cases=progress.cases,
            outcomes=dict(progress.statuses),
            set_aside=reasons,
            runs=progress.runs,
            seconds=round(progress.seconds, 1),
            cases_a_minute=round(progress.cases_a_minute, 1),
            interrupted=progress.interrupted,
            coverage=coverage,
            findings=[self._record_of(finding, scrubber, rerun) for finding in progress.findings],
        )

    def _record_of(
        self, finding: Finding, scrubber: Scrubber, rerun: Callable[[Case], str]
    ) -> FindingRecord:
        case, tried = finding.case, finding.tried
        settings = self.bench.cell_of(case).variant.settings
        card, device = self.bench.card_of(case), self.device
        if card:
            device = card.model, None, device[2]
        record = FindingRecord(
            id=finding.id,
            case=scrubber.text(str(without_card(case))),
            failure_class=tried.failure_class or "unknown",
            model=scrubber.text(case.model.typed),
            args=settings.get("args", ""),
            env=settings.get("env", ""),
            settings=dict(without_card(case).settings),
            emulate=card.name if card else None,
            workload=case.requests,
            summary=scrubber.text(tried.summary),
            evidence=scrubber.text(tried.evidence),
            control=finding.control and scrubber.text(str(finding.control)),
            workaround="=".join(finding.workaround) if finding.workaround else None,
            also=[scrubber.text(str(each.case)) for each in finding.also],
            shrunk=finding.is_shrunk,
            reruns=finding.reruns,
            recurrences=finding.recurrences,
            first_case=finding.first_case,
            first_seconds=round(finding.first_seconds, 1),
            rerun=rerun(case),
        )
        return record.model_copy(update={"expected": is_known_finding(self.cell, record, *device)})


def failure_as_it_is(launch: CellLaunch) -> Outcome | None:
    """A build that cannot start, or does not use its GPU, would fail or pass every case alike."""
    variant = replace(launch.cell.variant, checks=("short-prompts",), workload=None)
    plain = replace(launch, cell=replace(launch.cell, variant=variant, hunt=None))
    outcome = with_retries(plain.run, lambda message: None)
    failure = outcome.breakdown
    if failure and (outcome.speeds.load_seconds is None or failure.failure_class == "cpu-fallback"):
        return outcome
    return None


@contextmanager
def hunting(
    launch: CellLaunch,
    cpu_level: str | None,
    observer: Observer,
    other_cards: Sequence[EmulatedCard] = (),
) -> Iterator[Hunted]:
    """Search the build of a cell that has a `hunt`. Its models last until the block ends.

    If the launch is as an emulated card, its cases may also be as any of `other_cards`.
    """
    cards = [launch.card, *other_cards] if launch.card else []
    cell, order = launch.cell, launch.cell.hunt
    assert order is not None and cell.model is not None
    if cell.launch.server is None:
        raise InputError(f"{cell.id} is a library with a probe. Only a server can be hunted.")
    if order.sanitize:
        if not (launch.gpus and cell.variant.uses_cuda):
            raise InputError("--sanitize watches CUDA kernels, so it needs a CUDA cell and a GPU.")
        find_sanitizer()
    cores = launch.cores or usable_cores()
    jobs = order.jobs or (cores + cores // 2 if launch.is_on_a_card else cores)
    # With one port, or one running server, there can be only one engine at a time.
    engines = (
        1 if cell.variant.port else min(jobs, _ENGINES_ON_A_GPU if launch.is_on_a_card else jobs)
    )
    share = min(cores, _CORES_OF_A_GPU_ENGINE) if launch.is_on_a_card else max(1, cores // engines)
    settings = settings_for(cell.variant, help_text=help_text(launch), cores=share)
    settings = with_cards(settings, cards)
    space = Space(_models(cell, order), _types(cell), settings, _means(launch, cards), share)
    only = parse_case(order.case, settings) if order.case else None
    gpu, driver = (launch.gpus[0].name, launch.gpus[0].driver) if launch.gpus else (None, None)
    is_hurried = launch.gpus and not (only or order.sanitize)
    patience = _SECONDS_FOR_A_REQUEST_ON_A_GPU if is_hurried else None
    with scratch_folder() as scratch, closing(Workers(min(jobs, cores))) as workers:
        shelf = Shelf(scratch)
        bench = LaunchBench(launch, settings, shelf, workers, engines, order.log, patience, share)
        with observer.hunting(cell.variant.id) as show:
            search = Search(
                space, bench, order, jobs, lambda progress: show(_said(progress, bench))
            )
            progress = search.run(only)
        if not (progress.families or progress.interrupted or progress.statuses["known"]):
            why = next(iter(progress.set_aside), "the time was too short")
            raise HarnessError(f"no case gave a verdict ({why}).")
        yield Hunted(progress, bench, cell, (gpu, driver, cpu_level), cards)


def _models(cell: Cell, order: Hunt) -> list[ModelSpec]:
    recipe = cell.variant.recipe
    taken = [
        spec
        for spec in order.models or [ModelSpec(reference=name) for name in FAMILIES]
        if not unsupported_model(recipe, spec.typed, spec.known_architecture, None)
        and (recipe.spec.embeddings or not spec.embeds)
    ]
    if not taken:
        raise InputError(f"{recipe.name} takes none of these models. Name others with --model.")
    return taken


def _types(cell: Cell) -> list[str]:
    offered = cell.variant.recipe.spec.models.quants or decodable_types()
    types = [name for name in decodable_types() if name in offered]
    return [MIXED, *types] if set(MIXED_TYPES) <= set(types) else types


def _means(launch: CellLaunch, cards: Sequence[EmulatedCard]) -> Means:
    on_gpus = [gpu.memory for gpu in launch.gpus]
    memory = min([psutil.virtual_memory().total // 6, *(m // 3 for m in on_gpus if m)])
    memory = min([memory, *(card.memory // 3 for card in cards)])
    operations = _OPERATIONS_ON_A_GPU if launch.is_on_a_card else _OPERATIONS_ON_A_CPU
    if launch.cell.variant.on_software:
        operations = _OPERATIONS_IN_SOFTWARE
    return Means(operations, min(operations, _CORES_OF_A_GPU_ENGINE * _OPERATIONS_ON_A_CPU), memory)


def _said(progress: Progress, bench: LaunchBench) -> str:
    parts = [f"{progress.cases} cases", f"{progress.cases_a_minute:.0f} a minute"]
    if progress.pairs[1]:
        parts.append(f"{progress.pairs[0] / progress.pairs[1]:.0%} of pairs")
    if bench.kernels.registered:
        parts.append(
            f"{len(bench.kernels.launched):,} of {len(bench.kernels.registered):,} kernels"
        )
    parts.append(f"{len(progress.findings)} found")
    if progress.shrinking:
        parts.append(f"shrinking {progress.shrinking}")
    return ", ".join(parts)


def case_command(cell: Cell, case: Case, options: Sequence[str]) -> str:
    """Return the command that tries one case again on a matrix's build."""
    return shlex.join(["gguf-matrix", "hunt", cell.id, *options, "--case", str(case)])


def as_outcome(record: HuntRecord, emulated_code: frozenset[str] = frozenset()) -> Outcome:
    """A hunt in a matrix is a cell, which fails by the first finding that nobody expects."""
    outcome = Outcome(hunt=record, log="\n".join(each.rerun for each in record.findings))
    if emulated_code:
        outcome.kernels = Kernels(code=emulated_code)
        ran = " and ".join(sorted(emulated_code))
        outcome.passed(EMULATION_CHECK, Seen(f"in each case with a verdict, the driver got {ran}"))
    if not record.findings:
        outcome.passed("hunt", Seen(record.headline))
        return outcome
    first = min(record.findings, key=lambda finding: finding.expected)
    summary = f"{record.headline}: {first.summary}"
    failure = Failure(first.failure_class, summary, first.evidence, remedy_for(first.failure_class))
    outcome.fail("hunt", CheckFailed(summary), failure)
    return outcome
