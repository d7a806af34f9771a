"""A hunt's schedule: drawn cases and investigations of their failures run side by side."""

import queue
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from harness.errors import HarnessError
from harness.matrix.cell import Hunt
from harness.search.case import Case, Tried
from harness.search.casebook import Casebook, Suspect
from harness.search.finding import Finding
from harness.search.guide import LAG, Guide
from harness.search.investigation import Investigation, with_reruns
from harness.search.nearby import NearGuide, is_answered, with_plainest
from harness.search.shrinking import Shrinker
from harness.search.space import Space
from harness.search.workloads import for_sanitizer, second_look
from harness.support import cancellation
from harness.support.cancellation import Cancellation, Cancelled

_STILL_TRIED = 0.25  # the share of the cases that a finding explains which run all the same
_MOST_ERRORS_IN_A_ROW = 10
_LOG_TIME = re.compile(r"^\d[\d.:]+ [A-Z] ")  # it would make one reason look like many
_LEAST_TIME_TO_SHRINK = 300  # seconds, once the time for new cases is over


class Bench(Protocol):
    """Runs cases, from many threads."""

    def try_case(
        self,
        case: Case,
        *,
        alone: bool = False,
        judged: bool = True,
        ahead: bool = False,
        on_answered: Callable[[], None] = ...,
    ) -> Tried: ...


@dataclass
class Progress:
    statuses: Counter[str] = field(default_factory=Counter)
    set_aside: Counter[str] = field(default_factory=Counter)  # why cases gave no verdict
    findings: list[Finding] = field(default_factory=list)
    families: set[str] = field(default_factory=set)
    pairs: tuple[int, int] = (0, 0)
    runs: int = 0  # starts of the engine, with those for shrinking
    shrinking: int = 0
    seconds: float = 0
    drawing_seconds: float = 0
    interrupted: bool = False

    @property
    def cases(self) -> int:
        return self.statuses.total()

    @property
    def cases_a_minute(self) -> float:
        return 60 * self.cases / max(self.drawing_seconds, 0.001)


class Search:
    def __init__(
        self,
        space: Space,
        bench: Bench,
        budget: Hunt,
        jobs: int,
        on_progress: Callable[[Progress], None],
    ) -> None:
        self.progress = Progress()
        self._space, self._bench, self._budget, self._jobs = space, bench, budget, jobs
        self._on_progress = on_progress
        self._began, self._started, self._errors_in_a_row = time.monotonic(), 0, 0
        self._switch = Cancellation(cancellation.current())
        self._pool = self._switch.pool(jobs)
        self._ended: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._running, self._lock = 0, threading.Lock()
        self._is_out_of_time, self._dealt = False, 0
        self._waiting: list[Suspect] = []
        self._hangs: set[str] = set()  # the causes of those that recurred alone
        self._in_hand: dict[object, Investigation] = {}
        self._casebook = Casebook(self.progress.findings, space.settings)

    def run(self, only: Case | None = None) -> Progress:
        """Ctrl-C ends the hunt early, and what was found by then is kept."""
        try:
            if only:
                self._start(only, lambda tried: None)
            else:
                self._try_models_as_they_come()
                self._try_drawn_cases()
            self._finish_shrinking()
            self._run_findings_alone()
        except (KeyboardInterrupt, Cancelled):
            self.progress.interrupted = True
        finally:
            self._switch.request()
            self._pool.shutdown(cancel_futures=True)
        self._report_what_is_left()
        self.progress.shrinking, self.progress.seconds = 0, self._elapsed
        return self.progress

    def _report_what_is_left(self) -> None:
        """A failure that was seen is reported, even if no time was left to look into it."""
        for investigation in list(self._in_hand.values()):
            self._put_down(investigation)
            self._waiting.insert(0, investigation.so_far)
        self._set_aside_late_cases()
        for suspect in {s.kind: s for s in reversed(self._waiting)}.values():
            failed_at_once = suspect.tried.failed_step == 0
            if not self._casebook.explains(replace(suspect, needs_short_start=failed_at_once)):
                self._casebook.add(suspect.as_finding())

    def _set_aside_late_cases(self) -> None:
        """Among other engines, a missed deadline is no hang until it has recurred alone."""
        if self._jobs == 1:
            return
        for suspect in list(self._waiting):
            if suspect.tried.failure_class == "hang" and suspect.tried.cause not in self._hangs:
                self._waiting.remove(suspect)
                self._recount(suspect, Tried("too-slow", "it was late, and was not tried alone"))

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def _may_draw(self) -> bool:
        if is_answered(self._budget.near, self.progress.findings):
            return False
        cases, seconds = self._budget.cases, self._budget.seconds
        return self._started < (cases or 1e18) and self._elapsed < (seconds or 1e18)

    def _try_models_as_they_come(self) -> None:
        """This also shows which of them the engine cannot load, so that none is drawn in vain."""
        chance, outcomes = random.Random(self._budget.seed), dict[int, Tried]()
        models = self._space.models
        for number, model in enumerate(models):
            self._wait_until(lambda: self._running < self._jobs)
            if not self._may_draw:
                break
            case, keep = (
                self._space.plain_case(model, chance),
                partial(outcomes.__setitem__, number),
            )
            self._dealt += 1
            if self._is_ours:
                # That it loads is all that the drawn cases need to know, so they wait for no judge.
                has_loaded = partial(self._ended.put, partial(keep, Tried("known")))
                self._start(case, keep, on_answered=has_loaded)
            else:
                self._submit(partial(self._see_if_it_loads, case, keep))
        self._wait_until(lambda: len(outcomes) == self._dealt)
        refused = {n for n, tried in outcomes.items() if tried.status in ("unsupported", "refused")}
        if len(refused) == len(models):
            raise HarnessError(f"the engine takes none of the models: {outcomes[0].summary}")
        loaded = [model for number, model in enumerate(models) if number not in refused]
        self._space = replace(self._space, models=loaded)

    def _see_if_it_loads(self, case: Case, keep: Callable[[Tried], None]) -> Callable[[], None]:
        """Another machine judges and counts this case, but all must draw from the same models."""
        return partial(keep, self._try(case, judged=False))

    @property
    def _is_ours(self) -> bool:
        """Machines that share a hunt take turns at the cases that one machine would draw."""
        index, count = self._budget.part
        return (self._dealt - 1) % count == index

    def _try_drawn_cases(self) -> None:
        guide, outcomes = Guide(self._space, self._budget.seed), dict[int, Tried]()
        if self._budget.near:
            guide = NearGuide(self._space, self._budget)
        steering, number = random.Random(self._budget.seed), 0
        while self._may_draw:
            if number == LAG and self._budget.part[0]:
                guide.branch_off(self._budget.part[0])
            if number >= LAG:
                self._wait_until(partial(outcomes.__contains__, number - LAG))
                guide.learn(number - LAG, outcomes.pop(number - LAG))
            case, is_tried_anyway = guide.next_case(), steering.random() < _STILL_TRIED
            if self._budget.sanitize:
                case = for_sanitizer(case, number)
            self.progress.pairs = guide.pairs_drawn, guide.pairs_in_all
            self._wait_until(lambda: self._running < self._jobs)
            known = self._casebook.met_by(case)
            self._dealt += 1
            # From LAG on, each machine steers by what it has seen, and so has cases of its own.
            is_anothers = number < LAG and not self._is_ours
            would_crash = not all(finding.tried.is_wrong_answer for finding in known)
            if is_anothers or (would_crash and not is_tried_anyway):
                outcomes[number] = Tried("known")
            elif self._may_draw:
                # Wrong numbers hide no crash, so such a case runs, but need not be judged again.
                self._start(case, partial(outcomes.__setitem__, number), judged=not known)
            number += 1
        self._wait_until(lambda: self.progress.cases == self._started)

    def _finish_shrinking(self) -> None:
        seconds = self._budget.seconds
        end = self._elapsed + max(_LEAST_TIME_TO_SHRINK, seconds) if seconds else float("inf")
        self._wait_until(lambda: not (self._waiting or self._running) or self._elapsed > end)
        self._is_out_of_time = True

    def _run_findings_alone(self) -> None:
        """This comes last, since the device stands still for everything else meanwhile."""

        def run_again(finding: Finding) -> Callable[[], None]:
            after = with_reruns(finding, self._try, self._space)
            return partial(self._casebook.revise, finding, after)

        # A shrinker that ran out of time may still end meanwhile, and change the list.
        while untried := [finding for finding in self.progress.findings if not finding.reruns]:
            for finding in untried:
                self._submit(partial(run_again, finding))
            self._wait_until(lambda: self._running == len(self._in_hand))

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        """Only this thread changes the hunt's state. Others hand it what they have finished."""
        while True:
            cancellation.pause()
            while not self._ended.empty():
                self._ended.get()()
            self._look_into_suspects()
            self.progress.seconds, self.progress.shrinking = self._elapsed, len(self._in_hand)
            self._on_progress(self.progress)
            if is_done():
                return
            try:
                self._ended.get(timeout=0.2)()
            except queue.Empty:
                continue

    def _submit(self, work: Callable[[], Callable[[], None]]) -> None:
        def conclude(done: Future[Callable[[], None]]) -> None:
            self._running -= 1
            done.result()()

        self._running += 1
        self._pool.submit(work).add_done_callback(
            lambda done: self._ended.put(partial(conclude, done))
        )

    def _try(self, case: Case, **how: Any) -> Tried:
        tried = self._bench.try_case(case, **how)
        with self._lock:
            self.progress.runs += 1
        return tried

    def _start(self, case: Case, keep: Callable[[Tried], None], **how: Any) -> None:
        self._started += 1
        number = self._started

        def run() -> Callable[[], None]:
            tried = self._try(case, **how)
            if longer := second_look(case, tried):
                again = self._try(longer)
                if again.is_wrong_answer:
                    return partial(take_in, longer, replace(again, kernels=tried.kernels))
            return partial(take_in, case, tried)

        def take_in(case: Case, tried: Tried) -> None:
            keep(tried)
            self._count(case, tried)
            self.progress.drawing_seconds = self._elapsed
            if tried.status == "fail":
                self._waiting.append(Suspect(case, tried, number, self._elapsed, is_counted=True))

        self._submit(run)

    def _count(self, case: Case, tried: Tried) -> None:
        self.progress.statuses[tried.status] += 1
        if tried.status in ("pass", "fail"):
            self.progress.families.add(case.model.reference or case.model.twin_name)
        elif tried.status != "known":
            reason = _LOG_TIME.sub("", tried.summary)
            self.progress.set_aside[f"{tried.status}: {reason}"] += 1
        self._errors_in_a_row = self._errors_in_a_row + 1 if tried.status == "error" else 0
        if self._errors_in_a_row == _MOST_ERRORS_IN_A_ROW and not self.progress.findings:
            raise HarnessError(f"{_MOST_ERRORS_IN_A_ROW} cases could not run: {tried.summary}")

    def _look_into_suspects(self) -> None:
        for investigation in self._in_hand.values():
            self._take_over(investigation.shrinker.other_crashes, investigation.suspect)
        self._waiting = [each for each in self._waiting if not self._casebook.explains(each)]
        if self._is_out_of_time:
            return
        # A crash in new words is surely another bug. Wrong numbers are often one that is in hand.
        for suspect in sorted(self._waiting, key=lambda each: each.tried.is_wrong_answer):
            if not self._is_in_hand(suspect) and self._has_room_for(suspect):
                self._waiting.remove(suspect)
                self._investigate(suspect)

    def _is_in_hand(self, suspect: Suspect) -> bool:
        if suspect.kind in self._in_hand:
            return True
        return not suspect.tried.is_wrong_answer and any(
            suspect.tried.adds_nothing_to(each.shrinker.tried) for each in self._in_hand.values()
        )

    def _has_room_for(self, suspect: Suspect) -> bool:
        """While there are cases to draw, shrinking takes no more than half of the machine."""
        room = max(1, self._jobs // 2) if self._may_draw else self._jobs
        if len(self._in_hand) >= room:
            return False
        wrong_answers = sum(each.suspect.tried.is_wrong_answer for each in self._in_hand.values())
        return not suspect.tried.is_wrong_answer or wrong_answers < max(2, room // 3)

    def _investigate(self, suspect: Suspect) -> None:
        settings, models = self._space.settings, self._space.models
        models = with_plainest(models) if self._budget.near else models
        # Each of its tries waits for the last, so a place in the line would be paid many times.
        try_ahead = partial(self._try, ahead=True)
        shrinker = Shrinker(try_ahead, settings, models, suspect.case, suspect.tried)
        investigation = self._in_hand[suspect.kind] = Investigation(suspect, shrinker)

        def run() -> Callable[[], None]:
            investigation.run(self._casebook)
            return partial(self._conclude, investigation)

        self._submit(run)

    def _conclude(self, investigation: Investigation) -> None:
        suspect = investigation.suspect
        self._put_down(investigation)
        if alone := investigation.other_outcome:
            self._recount(suspect, alone)
            if alone.status == "fail":
                self._waiting.append(replace(suspect, tried=alone))
        self._take_over(investigation.shrinker.other_wrong_answers, suspect)
        if investigation.finding and not self._casebook.explains(investigation.so_far):
            self._casebook.add(investigation.finding)

    def _take_over(self, failures: list[tuple[Case, Tried]], met_beside: Suspect) -> None:
        while failures:  # a shrinker may still be adding to them
            self._waiting.append(Suspect(*failures.pop(0), met_beside.number, self._elapsed))

    def _put_down(self, investigation: Investigation) -> None:
        del self._in_hand[investigation.suspect.kind]
        self._take_over(investigation.shrinker.other_crashes, investigation.suspect)
        if investigation.hung_alone:
            self._hangs.add(investigation.suspect.tried.cause)

    def _recount(self, suspect: Suspect, tried: Tried) -> None:
        if suspect.is_counted:
            self.progress.statuses -= Counter(fail=1)
            self._count(suspect.case, tried)
