"""From a failure to a finding: see that it is the engine's own, shrink it, and run it again."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from harness.search.case import Tried
from harness.search.casebook import Casebook, Suspect
from harness.search.finding import Finding
from harness.search.shrinking import Shrinker
from harness.search.space import Space
from harness.search.surroundings import Surroundings

_RERUNS = 2


@dataclass
class Investigation:
    suspect: Suspect
    shrinker: Shrinker
    hung_alone: bool = False
    # If it failed in that way only among other engines, what it did alone is its outcome.
    other_outcome: Tried | None = None
    finding: Finding | None = None  # stays None if an earlier one explains it
    _unlike: set[str] = field(default_factory=set)  # the findings whose mend did not mend it

    @property
    def so_far(self) -> Suspect:
        needs_it = self.finding is not None and self.finding.needs_short_start
        case, tried = self.shrinker.case, self.shrinker.tried
        return replace(self.suspect, case=case, tried=tried, needs_short_start=needs_it)

    @property
    def _around(self) -> Surroundings:
        return Surroundings(self.shrinker)

    def run(self, casebook: Casebook) -> None:
        self.other_outcome = self._other_outcome_alone()
        if self.other_outcome:
            return
        if not self.shrinker.shrink(lambda: self._is_known(casebook)):
            return
        shrunk = replace(self.so_far, needs_short_start=self._around.needs_short_start())
        if shrunk.needs_short_start:
            self._around.try_the_rest(self.suspect.case)
        if not casebook.explains(shrunk):
            self._around.try_other_types()
            self.finding = self._finding(shrunk)

    def _is_known(self, casebook: Casebook) -> bool:
        """One bug shows in many types and sizes. To shrink each would take dozens of tries, where
        one tells whether it passes with the settings that mend an earlier finding."""
        if casebook.explains(self.so_far):
            return True
        if not self.shrinker.tried.is_wrong_answer:
            return False
        for finding in casebook.wrong_answers:
            mended = finding.mend(self.shrinker.case, casebook.settings)
            if mended and finding.id not in self._unlike and self.shrinker.is_valid(mended):
                if self._around.passes(mended):
                    return True
                self._unlike.add(finding.id)
        return False

    def _finding(self, shrunk: Suspect) -> Finding:
        workaround = self._around.workaround()
        finding = replace(shrunk.as_finding(), workaround=workaround, is_shrunk=True)
        if finding.worked_around and not finding.case.settings:  # nothing else comes as near
            return replace(finding, control=finding.worked_around)
        return replace(finding, control=self._around.control())

    def _other_outcome_alone(self) -> Tried | None:
        case, tried = self.suspect.case, self.suspect.tried
        # A deadline may pass only because the machine is shared, and each try of a hang is slow.
        if tried.failure_class == "hang":
            alone = self.shrinker.try_case(case, alone=True)
            self.hung_alone = alone.cause == tried.cause
            return None if self.hung_alone else alone
        # An engine may crash as it leaves after a refusal. On a busy machine, it can then be gone
        # before its log has the refusal.
        if tried.is_silent_crash_at_start:
            alone = self.shrinker.try_case(case, alone=True)
            return alone if alone.status in ("refused", "unsupported", "too-large") else None
        return None


def with_reruns(finding: Finding, try_case: Callable[..., Tried], space: Space) -> Finding:
    """Alone, an engine has every core. A failure that needs fewer threads must say so."""

    def run_alone(finding: Finding) -> Finding:
        for _ in range(_RERUNS):
            finding = finding.with_rerun(try_case(finding.case, alone=True))
        # What fails only now and then passes with any switch, by chance.
        return finding if finding.recurrences == _RERUNS else replace(finding, workaround=None)

    as_it_is = run_alone(finding)
    limited = space.with_its_threads(finding.case)
    if as_it_is.recurrences or limited.settings == finding.case.settings:
        return as_it_is
    control = finding.control and space.with_its_threads(finding.control)
    with_threads = run_alone(replace(finding, case=limited, control=control))
    return with_threads if with_threads.recurrences else as_it_is
