"""A failure that has been shrunk, and which other cases it explains."""

import re
from dataclasses import dataclass, replace

from harness.diagnose.text import abort_line
from harness.recipes.settings import Settings
from harness.recipes.workload import longest_prompt
from harness.reference.quant_types import FLOAT_TYPES
from harness.search.case import Case, Tried
from harness.support.naming import digest, slug
from harness.vocabulary import WRONG_ANSWERS

# A logged prompt is one huge word. To try a match from each of its letters takes quadratic time.
_PLACE_IN_SOURCE = re.compile(r"(?<![\w.-])[\w.-]+\.(?:cuh?|cpp|cc|c|h|go|py)(?::|\", line )\d+")
_LAST_LINES = 60
_FAMILIES_OF_ONE_PART = ("llama", "qwen2moe", "deepseek2", "gemma3", "mamba2", "bert")


@dataclass(frozen=True)
class Finding:
    case: Case
    tried: Tried
    control: Case | None
    first_case: int  # the number of the case that led to it
    first_seconds: float
    reruns: int = 0  # alone on its device
    recurrences: int = 0
    is_shrunk: bool = True
    needs_short_start: bool = False  # the same request passes with a longer prompt
    workaround: tuple[str, str] | None = None  # a setting and its value, with which it passes
    # Wrong numbers that need the same kinds of thing, but another type, size or value, or that have
    # the same workaround. Whether they have the same cause cannot be told, so they are listed here.
    also: tuple["Finding", ...] = ()

    @property
    def id(self) -> str:
        """The same for one cause in every hunt, as far as a cause can be told."""
        cause = self.tried.cause
        if self.tried.is_wrong_answer:
            cause += f" {sorted(self.case.traits)} {sorted(self.case.settings)}"
            cause += "".join(f" {need}" for need in self._needs_of_requests)
        model = self.case.model.reference or "twin"
        return slug(f"{self.tried.failure_class}-{model}-{digest(cause, length=6)}")

    @property
    def _needs_of_requests(self) -> list[str]:
        needs = {
            "edits": _edits(self.case),
            "requests at once": _at_once(self.case) > 1,
            "a short start": self.needs_short_start,
        }
        return [need for need, is_needed in needs.items() if is_needed]

    @property
    def recurs(self) -> str:
        return f"{self.recurrences} of {self.reruns} runs alone"

    @property
    def worked_around(self) -> Case | None:
        return self.case.with_settings(dict([self.workaround])) if self.workaround else None

    def with_rerun(self, tried: Tried) -> "Finding":
        # Numbers that are wrong by chance make broken text in one run, and not in the next.
        is_wrong_again = tried.is_wrong_answer and self.tried.is_wrong_answer
        recurrences = self.recurrences + (is_wrong_again or tried.looks_like(self.tried))
        return replace(self, reruns=self.reruns + 1, recurrences=recurrences)

    def explains(self, other: Case, settings: Settings) -> bool:
        """Whether a case has all that this one, or one of `also`, needed to fail."""
        return any(each._has_its_needs(other, settings) for each in (self, *self.also))

    def stands_for(self, other: "Finding", settings: Settings) -> bool:
        """Whether the other's wrong numbers need no report beside this one."""
        # Most failures shrink to a short prompt, though they do not need one.
        if self.needs_short_start and not other.needs_short_start:
            return False
        # The settings that make a fault clear are what its reader needs to see it again.
        if self.tried.is_faint and not other.tried.is_faint:
            return False
        return self.explains(other.case, settings)

    def mend(self, other: Case, settings: Settings) -> Case | None:
        """Change a case's settings as this one's control does. Return None unless the case needs
        the same kinds of thing, in whatever type and sizes."""
        own, control = self.case, self.control
        if control is None or control.settings == own.settings:
            return None
        in_its_model = replace(self, case=replace(own, model=other.model))
        is_alike = (
            own.traits == other.traits
            and replace(self, case=other)._needs_of_requests == self._needs_of_requests
            and in_its_model._has_its_needs(other, settings)
        )
        kept = {name: value for name, value in other.settings.items() if name not in own.settings}
        return replace(other, settings={**kept, **control.settings}) if is_alike else None

    def joined_by(self, later: "Finding", settings: Settings) -> "Finding | None":
        """Return one finding that stands for both, or None if they are of different bugs."""
        first = replace(later, first_case=self.first_case, first_seconds=self.first_seconds)
        if not (self.tried.is_wrong_answer and later.tried.is_wrong_answer):
            if self.id != later.id and not self.tried.adds_nothing_to(later.tried):
                return None
            return first if later.is_shrunk else self
        # Two ways into one bug may shrink to a narrower and a wider case. The wider one stands.
        if later.stands_for(self, settings):
            rest = (each for each in self.also if not later.stands_for(each, settings))
            return replace(first, also=tuple(rest))
        if self.id == later.id or self._has_narrow_workaround_of(later, settings):
            return replace(self, also=(*self.also, later))
        return None

    def covers(self, other: "Finding", settings: Settings) -> bool:
        """Whether the other is a narrower way into the same wrong numbers."""
        both_wrong = self.tried.is_wrong_answer and other.tried.is_wrong_answer
        return both_wrong and all(self.stands_for(f, settings) for f in (other, *other.also))

    def _has_narrow_workaround_of(self, other: "Finding", settings: Settings) -> bool:
        """A large part of the engine, such as flash attention, has room for many bugs."""
        if self.workaround is None or self.workaround != other.workaround:
            return False
        return settings.offered[self.workaround[0]].is_minor

    def _has_its_needs(self, other: Case, settings: Settings) -> bool:
        own = self.case
        if self.needs_short_start:  # which is so particular that it tells the bug in any model
            has_trigger = other.workload[0][0].prompt <= longest_prompt(own.workload)
        else:
            has_trigger = _has_model_of(own, other)
        return (
            self.is_shrunk
            and has_trigger
            and all(_has_setting(other, n, v, settings) for n, v in own.settings.items())
            and 2 * longest_prompt(other.workload) > longest_prompt(own.workload)
            and _edits(other) >= min(1, _edits(own))
            and _at_once(other) >= min(2, _at_once(own))
        )


def cause_of(failure_class: str, evidence: str, log: str) -> str:
    """Tell crashes apart by their words and by the places in the source that they name."""
    if failure_class in WRONG_ANSWERS:
        return "wrong numbers" if ", limit " in evidence else "broken text"
    words = re.sub(r"\S*/|0x[0-9a-f]+|\d+(?:\.\d+)*", "", evidence)
    return " ".join([failure_class, *words.split(), *sorted(places_in(log, evidence))])


def places_in(log: str, evidence: str = "") -> frozenset[str]:
    """A logging thread that lags may write pages after the abort's own line."""
    last_words = [evidence, abort_line(log) or "", *log.split("\n")[-_LAST_LINES:]]
    return frozenset(_PLACE_IN_SOURCE.findall("\n".join(last_words)))


def _has_model_of(own: Case, other: Case) -> bool:
    mine, theirs = own.model, other.model
    if not (mine.reference and theirs.reference):
        return mine.twin == theirs.twin
    # Shrinking ends at the plainest family that fails, so any that has its parts may fail too.
    stands_for_a_part = mine.reference in _FAMILIES_OF_ONE_PART and own.traits <= other.traits
    # Every family multiplies its weights with the same kernels, whatever its parts.
    stands_for_a_type = mine.reference == "llama" and mine.quant and not mine.shape
    if not (stands_for_a_part or stands_for_a_type) and mine.reference != theirs.reference:
        return False
    if mine.quant:
        has_type = bool(set(mine.types) & set(theirs.types))
    else:  # floats take other kernels than any quantised type
        has_type = not set(theirs.types) <= set(FLOAT_TYPES)
    has_sizes = all(getattr(other.shape, name) == size for name, size in mine.shape.items())
    return has_type and has_sizes and theirs.outliers >= mine.outliers


def _has_setting(case: Case, name: str, value: str, settings: Settings) -> bool:
    given = case.settings.get(name)
    if given is None or not settings.offered[name].spec.tokens:
        return given == value
    return int(value) / 2 < int(given) < 2 * int(value) or int(given) > int(value) > 512


def _edits(case: Case) -> int:
    return sum(bool(ask.kept) for step in case.workload for ask in step)


def _at_once(case: Case) -> int:
    return max(map(len, case.workload))
