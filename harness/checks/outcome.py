"""What the checks found. A failure that was seen is final: `Outcome` keeps every one, and only a
failure that the machine may have caused can be withdrawn."""

import math
import signal
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from harness.checks.kernels import Kernels
from harness.diagnose.signatures import diagnose, remedy_for
from harness.diagnose.text import (
    abort_line,
    is_warning,
    strip_terminal_codes,
    telling_line,
)
from harness.machine.processes import Exit
from harness.results.hunt_record import HuntRecord
from harness.results.record import Check, SentRequest, Timing
from harness.support.cancellation import Cancelled
from harness.vocabulary import WRONG_ANSWERS, FailureClass

# An engine that got ready has survived the optional imports and compiles that failed before.
_OFTEN_SURVIVED = ("python-dependency", "build-error")
_ABORTED = Exit(128 + signal.SIGABRT)
_LAST_WORDS = 25  # an engine has survived any error that is further up than this many lines
_COMMAND_LINE_REMEDY = (
    "The program refused its command line, which is the log's first line. Check `args`, `command` "
    "and `entrypoint`. llama.cpp's `full` image needs `entrypoint: [/app/tools.sh, --server]`."
)


@dataclass(frozen=True)
class Seen:
    """What a check saw, whether or not it passed."""

    detail: str
    metrics: dict[str, float] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)
    skipped: bool = False
    weakened: tuple[str, ...] = ()  # each way in which it asked less than it should

    @property
    def shares_of_limits(self) -> dict[str, float]:
        held = (name for name, limit in self.limits.items() if limit and name in self.metrics)
        return {name: self.metrics[name] / self.limits[name] for name in held}

    @property
    def excess(self) -> float:
        """Its worst figure, as a multiple of that figure's limit; 0 if it has none."""
        return max(self.shares_of_limits.values(), default=0)


# Slow judging is put off until the GPU has been given back.
Later = Callable[[], Seen]


def amended(verdict: Seen | Later, change: Callable[[Seen], Seen]) -> Seen | Later:
    """Change what a passing verdict says, whether it is given now or later."""
    if isinstance(verdict, Seen):
        return change(verdict)
    return lambda: change(verdict())


def restated(verdict: Seen | Later, detail: str, skipped: bool = False) -> Seen | Later:
    return amended(verdict, lambda seen: replace(seen, detail=detail, skipped=skipped))


class CheckFailed(Exception):
    """A check failed. `symptom` is None where only the log can tell the class."""

    def __init__(
        self, summary: str, symptom: FailureClass | None = None, seen: Seen | None = None
    ) -> None:
        super().__init__(summary)
        self.symptom, self.seen = symptom, seen or Seen(summary)
        self.request: SentRequest | None = None  # the one to blame
        self.remedy: str | None = None  # where it knows better than the class does


@dataclass(frozen=True)
class Failure:
    failure_class: FailureClass
    summary: str
    evidence: str
    remedy: str
    cause: FailureClass | None = None  # what the log shows behind a hang or a fall-back


@dataclass
class Speeds:
    load_seconds: float | None = None
    tokens_per_second: float | None = None
    first_token_seconds: float | None = None
    prompt_tokens_per_second: float | None = None
    generation_tokens_per_second: float | None = None
    timing: Timing | None = None

    def take(self, timing: Timing) -> None:
        self.timing = timing
        self.prompt_tokens_per_second, self.generation_tokens_per_second = (
            round(statistics.median(samples), 1) if samples else None
            for samples in (timing.prompt, timing.generation)
        )


@dataclass
class _Entry:
    """One check. It has passed, failed, or still waits for its judge."""

    name: str
    seen: Seen
    later: Later | None = None
    failure: Failure | None = None
    request: SentRequest | None = None
    advisory: bool = False
    shown_if_sound: bool = True

    @property
    def is_wrong_answer(self) -> bool:
        return self.failure is not None and self.failure.failure_class in WRONG_ANSWERS

    def gravity(self) -> tuple[int, float]:
        """A crash leads, since it has the log to explain it; then the wrongest answer."""
        if self.is_wrong_answer:
            return 1, self.seen.excess or math.inf
        if self.failure and self.failure.failure_class == "slow":
            return 0, 0
        return 2, 0

    def as_check(self) -> Check:
        seen, failure = self.seen, self.failure
        check = Check(
            name=self.name,
            status="skipped" if seen.skipped else "pass",
            detail=seen.detail,
            metrics=seen.metrics,
            limits=seen.limits,
            weakened=list(dict.fromkeys(seen.weakened)),
        )
        if failure is None:
            return check
        detail = failure.summary
        if self.advisory and failure.evidence not in detail:
            detail += f" ({failure.evidence})"
        changes = {"status": "fail", "detail": detail, "advisory": self.advisory}
        return check.model_copy(update=changes)


@dataclass
class Outcome:
    command: str = ""
    log: str = ""
    jit: bool | None = None
    speeds: Speeds = field(default_factory=Speeds)
    provenance: dict[str, str] = field(default_factory=dict)
    hunt: HuntRecord | None = None
    faulty_types: list[str] = field(default_factory=list)
    kernels: Kernels = field(default_factory=Kernels)  # empty, except for a server on a GPU
    sent: list[SentRequest] = field(default_factory=list)
    _entries: list[_Entry] = field(default_factory=list)
    _remarks: list[str] = field(default_factory=list)

    def passed(self, name: str, seen: Seen | Later) -> None:
        if isinstance(seen, Seen):
            self._entries.append(_Entry(name, seen))
        else:
            self._entries.append(_Entry(name, Seen("not judged", skipped=True), later=seen))

    def judge_also(self, name: str, later: Later) -> None:
        """Take the replies of a check that then broke off. They are listed only if wrong."""
        self._entries.append(_Entry(name, Seen(""), later=later, shown_if_sound=False))

    def fail(
        self, name: str, failed: CheckFailed, failure: Failure, advisory: bool = False
    ) -> None:
        self._entries.append(_Entry(name, failed.seen, None, failure, failed.request, advisory))

    def fail_first(self, name: str, failure: Failure) -> None:
        """Add a failure that explains whatever the checks saw, and so leads them."""
        self._entries.insert(0, _Entry(name, Seen(failure.summary), failure=failure))

    def remark(self, words: str) -> None:
        """Add to the failure's summary."""
        self._remarks.append(words)

    @property
    def checks(self) -> list[Check]:
        return [each.as_check() for each in self._entries if each.shown_if_sound or each.failure]

    @property
    def has_failed_check(self) -> bool:
        return any(entry.failure for entry in self._entries)

    @property
    def has_wrong_answer(self) -> bool:
        return any(entry.is_wrong_answer for entry in self._entries)

    @property
    def breakdown(self) -> Failure | None:
        """The failure that is no wrong answer, advisory or not. Only this may be the machine's."""
        return next((e.failure for e in self._entries if e.failure and not e.is_wrong_answer), None)

    def _failed(self) -> list[_Entry]:
        """Return the checks that fail the cell, the gravest first."""
        binding = (entry for entry in self._entries if entry.failure and not entry.advisory)
        return sorted(binding, key=_Entry.gravity, reverse=True)

    @property
    def failed_check(self) -> str | None:
        return next((entry.name for entry in self._failed()), None)

    @property
    def failure(self) -> Failure | None:
        failures = [entry.failure for entry in self._failed() if entry.failure]
        if not failures:
            return None
        leading, *others = failures
        parts = [leading.summary]
        other = next((f for f in others if f.failure_class != leading.failure_class), None)
        if other:
            parts.append(f"also {other.failure_class}: {other.summary}")
        summary = "; ".join([*parts, *self._remarks])
        evidence = summary if leading.evidence == leading.summary else leading.evidence
        return replace(leading, summary=summary, evidence=evidence)

    @property
    def requests(self) -> list[SentRequest]:
        """Return what replays the failure. An engine has state, so any request before the one to
        blame may be needed; and a check's replies are judged together, so the rest of its own."""
        leading = next(iter(self._failed()), None)
        if leading is None or leading.request is None:
            return []
        last = max(n for n, sent in enumerate(self.sent) if sent.check == leading.request.check)
        return [
            sent.model_copy(update={"failed": sent is leading.request})
            for sent in self.sent[: last + 1]
        ]

    def withdraw_breakdown(self, why: str) -> None:
        """The machine cut the checks short. Wrong answers stand, since it cannot cause those."""
        for entry in self._entries:
            if entry.failure and not entry.is_wrong_answer:
                entry.failure, entry.seen = None, Seen(f"cut short: {why}", skipped=True)

    def finish_judging(self) -> None:
        """An error of the judge's own is raised only if no reply has failed the cell."""
        trouble: BaseException | None = None
        for entry in self._entries:
            later, entry.later = entry.later, None
            try:
                if later:
                    entry.seen = later()
            except CheckFailed as failed:
                entry.seen, entry.request = failed.seen, failed.request
                entry.failure = explain(failed, "")
            except (Exception, Cancelled) as error:
                trouble = trouble or error
        if trouble and self.failure is None:
            raise trouble


def explain(
    failed: CheckFailed,
    log: str,
    ended: Exit | None = None,
    since: int | None = None,
    otherwise: FailureClass = "unknown",
) -> Failure:
    """`since` is where in an engine's log the failed step began; a build's log has none."""
    summary = str(failed) if ended is None else f"{failed}; the engine {ended}"
    if failed.symptom and failed.symptom in (*WRONG_ANSWERS, "slow"):
        return Failure(
            failed.symptom, summary, summary, failed.remedy or remedy_for(failed.symptom)
        )
    # Warnings, and a CPU build's remark that it has no GPU, explain nothing but a fall-back.
    fell_back = failed.symptom == "cpu-fallback"
    errors = [line for line in log.split("\n") if fell_back or not is_warning(line)]
    findings = diagnose("\n".join([*errors, summary]))
    recent = strip_terminal_codes(log[since:])
    # Only an engine that never got ready can have been stopped by its arguments.
    never_ready = ended is not None and since == 0
    relevant = (
        f
        for f in findings
        if (fell_back or f.failure_class != "cpu-fallback")
        and (f.failure_class not in _OFTEN_SURVIVED or f.evidence in recent)
        and (never_ready or f.failure_class != "bad-argument")
    )
    if finding := next(relevant, None):
        cause = finding.failure_class if failed.symptom else None
        shown = failed.symptom or finding.failure_class
        remedy = finding.remedy
        if remedy == remedy_for("bad-argument"):
            remedy = _COMMAND_LINE_REMEDY
        evidence = finding.evidence
        if ended == _ABORTED and evidence in summary:  # only the signal was recognised
            evidence = abort_line(recent) or evidence
        return Failure(shown, summary, evidence, remedy, cause)
    shown = failed.symptom or otherwise
    line = None if fell_back else telling_line(recent, None if since is None else _LAST_WORDS)
    return Failure(shown, summary, line or summary, remedy_for(shown))
