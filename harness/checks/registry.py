"""Every check of a server, and running those that a cell asks for."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from harness.checks import workloads
from harness.checks.client import Lingered
from harness.checks.engine import RunningEngine
from harness.checks.outcome import CheckFailed, Later, Outcome, Seen, explain
from harness.checks.replay import by_check, check_replay
from harness.checks.routes import ROUTES
from harness.checks.speed import check_speed
from harness.checks.trial import Trial
from harness.machine.load import counting_pauses
from harness.machine.processes import wait_for_exit
from harness.results.record import OVERFLOW_CHECK, SentRequest
from harness.vocabulary import WRONG_ANSWERS

_DYING_SECONDS = 1.0

Step = tuple[str, Callable[[], Seen | Later]]


@dataclass(frozen=True)
class CheckKind:
    run: Callable[..., Seen | Later]
    each_route: bool = False
    advisory: bool = False  # unless a reply is wrong, its failure is only a footnote
    stored_as: str | None = None


REGISTRY = {
    "stream": CheckKind(workloads.check_stream, each_route=True),
    "answer": CheckKind(workloads.check_answer),
    "short-prompts": CheckKind(workloads.check_short_prompts),
    "medium-prompts": CheckKind(workloads.check_medium_prompts),
    "second-turn": CheckKind(workloads.check_second_turn),
    "repeat": CheckKind(workloads.check_repeat),
    "parallel": CheckKind(workloads.check_parallel),
    "edits": CheckKind(workloads.check_edits),
    "long-reply": CheckKind(workloads.check_long_reply),
    "json": CheckKind(workloads.check_json),
    "embeddings": CheckKind(workloads.check_embeddings),
    "long-prompts": CheckKind(workloads.check_long_prompts),
    "longest-prompts": CheckKind(workloads.check_longest_prompts),
    "overflow": CheckKind(workloads.check_overflow, advisory=True, stored_as=OVERFLOW_CHECK),
}


def kind_of(stored_name: str | None) -> str | None:
    """Return the name that `checks:` has for a check in a result."""
    for name, kind in REGISTRY.items():
        if f"{stored_name} ".startswith(f"{kind.stored_as or name} "):
            return name
    return None


def _steps(trial: Trial, advisory: bool) -> Iterator[Step]:
    cell = trial.engine.cell
    if cell.script and not advisory:
        for request in cell.script.requests:
            name = f"POST {ROUTES[request.route].path}"
            yield name, partial(workloads.check_request, trial, request)
    if cell.variant.workload and not advisory:
        yield from workloads.workload_steps(trial, cell.variant.workload)
    names = cell.suited_checks
    if names and cell.model and cell.model.spec.twin and trial.engine.model.embeds:
        names = ["embeddings"]  # only its header could tell
    for name in names:
        kind = REGISTRY[name]
        if kind.advisory != advisory:
            continue
        if not kind.each_route:
            yield kind.stored_as or name, partial(kind.run, trial)
            continue
        for route in trial.engine.server.routes:
            yield f"{name} {route}", partial(kind.run, trial, ROUTES[route])


@dataclass
class ServerCheck:
    """Checks one started server. All that it finds goes into `outcome` at once, so that an error
    on the way loses none of it. The outcome then still needs `finish_judging`."""

    engine: RunningEngine
    outcome: Outcome
    _ready_at: int = 0  # where in the log the engine was ready

    def run(
        self,
        started: float,
        on_gpu: Callable[[], Seen] | None,
        replay: Sequence[SentRequest] = (),
    ) -> None:
        if not self._attempt("ready", partial(self._get_ready, started)):
            return
        self._ready_at = len(self.engine.log())
        trial = Trial.of(self.engine, self.outcome.speeds, self.outcome.sent)
        if replay:
            replayed = ((n, partial(check_replay, trial, own)) for n, own in by_check(replay))
            self._take(trial, [*replayed])
            return
        self._note_unsuited_checks()
        steps = list(_steps(trial, advisory=False))
        # The GPU is looked at before any check that may rightly end the engine.
        if on_gpu:
            steps.append(("gpu", on_gpu))
        if self.engine.cell.min_speed or any(name == "answer" for name, _ in steps):
            steps.append(("speed", partial(check_speed, trial)))
        if self._take(trial, steps):
            self._take(trial, list(_steps(trial, advisory=True)), advisory=True)

    def _get_ready(self, started: float) -> Seen:
        with counting_pauses() as paused:
            self.engine.get_ready()
        seconds = time.monotonic() - started - paused.seconds
        self.outcome.speeds.load_seconds = round(max(0, seconds), 2)
        return Seen(f"{self.engine.server.ready} answered")

    def _note_unsuited_checks(self) -> None:
        """Whoever names a check must learn that it did not run."""
        cell = self.engine.cell
        for name in cell.variant.checks or ():
            if cell.suited_checks and name not in cell.suited_checks:
                self.outcome.passed(name, Seen("it does not suit this model", skipped=True))

    def _take(self, trial: Trial, steps: Sequence[Step], advisory: bool = False) -> bool:
        """Take the steps until one fails."""
        for name, step in steps:
            trial.begin(name)
            try:
                passed = self._attempt(name, step, advisory)
            finally:
                self._judge_leftovers(name, trial)
            if not passed or self.outcome.has_failed_check:
                return False
        return True

    def _judge_leftovers(self, name: str, trial: Trial) -> None:
        if not trial.has_unjudged_replies:
            return
        try:
            verdict = trial.verdict(f"in {name}")
        except CheckFailed as failed:
            self.outcome.fail(name, failed, explain(failed, ""))
            return
        if not isinstance(verdict, Seen):
            self.outcome.judge_also(name, verdict)

    def _attempt(self, name: str, step: Callable[[], Seen | Later], advisory: bool = False) -> bool:
        try:
            self.outcome.passed(name, step())
        except CheckFailed as failed:
            # A crash closes the connection a moment before the process is seen to be gone.
            by_itself = failed.symptom is None and not isinstance(failed, Lingered)
            ended = wait_for_exit(self.engine.process, _DYING_SECONDS) if by_itself else None
            is_wrong_answer = failed.symptom in WRONG_ANSWERS
            log = "" if is_wrong_answer else self.engine.log()
            failure = explain(failed, log, ended, self._ready_at)
            self.outcome.fail(name, failed, failure, advisory and not is_wrong_answer)
            return False
        return True
