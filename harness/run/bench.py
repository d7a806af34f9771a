"""Run a hunt's cases on one build and one leased device, many at a time."""

import json
import re
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from harness.checks.kernels import Kernels
from harness.checks.outcome import Outcome
from harness.compat.emulation import EmulatedCard
from harness.diagnose.text import excerpt
from harness.errors import HarnessError
from harness.machine.workers import Workers
from harness.matrix.cell import Cell, Model
from harness.models.store import ModelFiles, ModelStore
from harness.recipes.settings import Settings
from harness.recipes.workload import longest_prompt
from harness.run.gate import Gate
from harness.run.hunt_cards import card_of
from harness.run.launch import CellLaunch
from harness.run.models import model_store
from harness.search.case import SANITIZERS, Case, Status, Tried
from harness.search.finding import cause_of, places_in
from harness.search.nearby import is_reported_refusal
from harness.support.naming import digest
from harness.support.retry import with_retries
from harness.support.secrets import without_secrets
from harness.vocabulary import WORKLOAD_CHECK

_MODELS_KEPT = 64
_LARGE_PROMPT, _MEMORY_OF_A_LARGE_CASE = 12_000, 16 << 30  # of the host's, at the very most
# A request within these is quick on any device, so one that misses its deadline has hung.
_SHORT_PROMPT, _SHORT_REPLY = 512, 64
_SECOND_PATIENCE, _SHRINKERS_PATIENCE = 4, 2  # times the first
_KILLED = re.compile(r"the engine (?:was killed|died|.*SIG[A-Z]+)")
_OUT_OF_MEMORY = re.compile(
    r"(?i)out of memory|failed to allocate|bad_alloc|cannot allocate memory"
)


class Shelf:
    """A hunt's models. They are too many to keep, so the longest unused make room."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._users: Counter[Path] = Counter()  # in the order of their last use
        self._lock = threading.Lock()

    @contextmanager
    def place_for(self, case: Case) -> Iterator[ModelStore]:
        folder = self._folder / digest(case.with_model(context=None).model.typed)
        with self._lock:
            self._users[folder] = self._users.pop(folder, 0) + 1
            unused = [each for each, users in self._users.items() if not users]
            for old in unused[: max(0, len(self._users) - _MODELS_KEPT)]:
                del self._users[old]
                shutil.rmtree(old, ignore_errors=True)
        try:
            yield model_store(lambda message: None, folder)
        finally:
            with self._lock:
                self._users[folder] -= 1


@dataclass(frozen=True)
class _Turn:
    alone: bool
    ahead: bool
    patience: float | None  # seconds for a request, if fewer than the cell's


class _StageClock:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.monotonic()

    def lap(self, stage: str) -> None:
        began, self._last = self._last, time.monotonic()
        self.seconds[stage] = round(self._last - began, 2)


class LaunchBench:
    def __init__(
        self,
        launch: CellLaunch,
        settings: Settings,
        shelf: Shelf,
        workers: Workers,
        engines: int,
        log: Path | None = None,
        patience: float | None = None,
        share_of_cores: int | None = None,
    ) -> None:
        """`patience` is the seconds that a request gets while its engine shares the device, and
        `share_of_cores` its threads. Alone, an engine starts just as `check` would start it."""
        self._share_of_cores = share_of_cores
        self.kernels = Kernels()
        self._launch, self._settings, self._shelf, self._workers = launch, settings, shelf, workers
        large_at_once = max(2, psutil.virtual_memory().total // _MEMORY_OF_A_LARGE_CASE)
        self._gate, self._large = Gate(engines), Gate(large_at_once)
        self._lock, self._log, self._patience = threading.Lock(), log, patience
        self._began, self._true_hangs = time.monotonic(), set[str]()

    def cell_of(self, case: Case) -> Cell:
        """The hunted build with a case's settings. They change how it starts, never its image."""
        cell, spelt = self._launch.cell, self._settings.spell(case.settings)
        variant = replace(
            cell.variant,
            args=spelt.args or None,
            env=tuple(sorted(spelt.env.items())) or None,
            options={**cell.variant.options, **spelt.options},
            workload=case.workload,
            checks=None,
        )
        assert cell.model is not None
        model = Model(case.model.typed, case.model, cell.model.folder)
        return replace(cell, variant=variant, model=model, hunt=None, min_speed=())

    def launch_of(self, case: Case, model: ModelFiles) -> CellLaunch:
        cell = self.cell_of(case)
        launch = replace(self._launch, cell=cell, model=model, sanitizer=case.sanitizer)
        return launch.as_card(self.card_of(case))

    def card_of(self, case: Case) -> EmulatedCard | None:
        return card_of(case, self._launch.card)

    @contextmanager
    def model_of(self, case: Case) -> Iterator[ModelFiles]:
        assert self._launch.cell.model is not None
        with self._shelf.place_for(case) as store:
            with self._workers.borrowed():
                files = store.obtain(case.model, self._launch.cell.model.folder)
            yield files

    def try_case(
        self,
        case: Case,
        *,
        alone: bool = False,
        judged: bool = True,
        ahead: bool = False,
        on_answered: Callable[[], None] = lambda: None,
    ) -> Tried:
        """With `judged` off, only a crash or broken text shows, and a pass is called `known`.
        With `ahead`, it starts before the cases that are waiting. `on_answered` is called once
        the engine has answered every request, before the slow work of judging."""
        patience = None if alone else self._patience
        # A shrinker takes a try that is given up for one that passed, and keeps what it dropped.
        turn = _Turn(alone, ahead, patience and patience * (_SHRINKERS_PATIENCE if ahead else 1))
        tried = self._try_once(case, judged, turn, on_answered)
        if patience and tried.failure_class == "hang" and tried.cause not in self._true_hangs:
            # A driver may be compiling its shaders or PTX. To try it alone would stop all others.
            patient = _Turn(alone=False, ahead=True, patience=_SECOND_PATIENCE * patience)
            tried = self._try_once(case, judged, patient, on_answered)
            if tried.failure_class == "hang":
                self._true_hangs.add(tried.cause)
        return tried

    def _try_once(
        self, case: Case, judged: bool, turn: _Turn, on_answered: Callable[[], None]
    ) -> Tried:
        clock = _StageClock()
        try:
            with self.model_of(case) as model:
                clock.lap("model")
                outcome = self._run(case, model, turn, clock)
                if judged and outcome.failure is None:
                    on_answered()
                    with self._workers.borrowed():
                        outcome.finish_judging()
                    clock.lap("judge")
        except Exception as error:  # one case's trouble must not lose the hunt's findings
            known = isinstance(error, HarnessError | OSError)
            why = str(error) if known else f"a fault in gguf-matrix itself: {error!r}"
            tried = Tried("too-large" if "of the GPU's memory" in why else "error", why)
        else:
            tried = self._tried(outcome)
            if turn.patience and was_too_slow(case, tried):
                tried = Tried("too-slow", f"a long request took over {turn.patience:g} s")
            with self._lock:
                self.kernels |= outcome.kernels
        if tried.status == "pass" and not judged:
            tried = replace(tried, status="known")
        self._write_log(case, tried, clock)
        return tried

    def _run(self, case: Case, model: ModelFiles, turn: _Turn, clock: _StageClock) -> Outcome:
        launch = self.launch_of(case, model)
        if self._share_of_cores and not turn.alone:
            launch = replace(launch, cores=self._share_of_cores)
        if turn.patience:
            hurried = replace(launch.cell, timeout=min(turn.patience, launch.cell.timeout))
            launch = replace(launch, cell=hurried)
        is_large = longest_prompt(case.workload) > _LARGE_PROMPT
        with (
            self._large.entered(ahead=turn.ahead) if is_large else nullcontext(),
            self._gate.entered(alone=turn.alone, ahead=turn.ahead),
        ):
            clock.lap("wait")
            outcome = with_retries(launch.run, lambda message: None)
        clock.lap("engine")
        if outcome.speeds.load_seconds:
            clock.seconds["load"] = outcome.speeds.load_seconds
        return outcome

    def _write_log(self, case: Case, tried: Tried, clock: _StageClock) -> None:
        if self._log is None:
            return
        line = {
            "version": 1,
            "case": str(case),
            "status": tried.status,
            "summary": without_secrets(tried.summary),
            "cause": without_secrets(tried.cause),
            "share_of_limit": round(tried.excess, 3),
            "seconds": clock.seconds,
            "ended_after": round(time.monotonic() - self._began, 1),
        }
        with self._lock, self._log.open("a", encoding="utf-8") as log:
            log.write(json.dumps(line) + "\n")

    def _tried(self, outcome: Outcome) -> Tried:
        failure, kernels = outcome.failure, outcome.kernels.launched
        excess, closest = max(
            (
                (check.metrics[name] / limit, check.name)
                for check in outcome.checks
                for name, limit in check.limits.items()
            ),
            default=(0, None),
        )
        if failure is None:
            passed = Tried("pass", excess=excess, kernels=kernels, command=outcome.command)
            return replace(passed, closest_step=_step_of(closest))
        status, why = self._status(outcome)
        if status != "fail":
            return Tried(status, why, kernels=kernels)
        return Tried(
            "fail",
            failure.summary,
            failure.failure_class,
            failure.evidence,
            cause_of(failure.failure_class, failure.evidence, outcome.log),
            excess=excess if excess > 1 else 0,
            failed_step=_step_of(outcome.failed_check),
            kernels=kernels,
            command=outcome.command,
            log_excerpt=excerpt(outcome.log, failure.evidence),
            sent=tuple(outcome.requests or outcome.sent),  # a sanitizer blames no request
            places=places_in(outcome.log, failure.evidence) if outcome.breakdown else frozenset(),
        )

    def _status(self, outcome: Outcome) -> tuple[Status, str]:
        """Tell a failure from what an engine may rightly do."""
        failure = outcome.failure
        assert failure is not None
        is_wrong_answer = outcome.has_wrong_answer and outcome.breakdown is None
        if is_wrong_answer or outcome.failed_check in SANITIZERS:
            return "fail", failure.summary
        last_words = "\n".join([*outcome.log.split("\n")[-40:], failure.summary])
        if failure.failure_class in ("gpu-oom", "host-oom") or _OUT_OF_MEMORY.search(last_words):
            return "too-large", "it does not fit the memory"
        if refusal := self._settings.refusal(last_words):
            return "refused", refusal
        if is_reported_refusal(self._launch.cell.hunt, failure.failure_class, failure.evidence):
            return "fail", failure.summary
        if failure.failure_class == "model-unsupported":
            return "unsupported", failure.evidence
        if failure.failure_class == "cpu-fallback":  # the driver cannot tell engines apart
            return "error", failure.summary
        never_served = outcome.speeds.load_seconds is None
        crashed = failure.failure_class in ("native-crash", "kernel-fault", "hang")
        if never_served and not crashed and not _KILLED.search(failure.summary):
            return "refused", failure.evidence
        return "fail", failure.summary


def _step_of(check: str | None) -> int | None:
    kind, _, number = str(check).partition(" ")
    return int(number) - 1 if kind == WORKLOAD_CHECK else None


def was_too_slow(case: Case, tried: Tried) -> bool:
    """Some settings quietly move the work to the CPU, where a long request takes minutes."""
    if tried.failure_class != "hang" or tried.failed_step is None:
        return False
    step = case.workload[tried.failed_step]
    return any(ask.prompt > _SHORT_PROMPT or ask.reply > _SHORT_REPLY for ask in step)
