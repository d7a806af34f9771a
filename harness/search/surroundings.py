"""Try the cases around a failing one, for its control, a workaround, and the bugs that it hides."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.errors import InputError
from harness.recipes.workload import Ask
from harness.reference.quant_types import FLOAT_TYPES
from harness.search.case import Case
from harness.search.shrinking import SHORT_REPLY, Shrinker
from harness.search.smaller import asked_alone, halved, joined, without_settings, without_sizes

_TINY_PROMPT = 16
_SWITCHED_OFF = ("off", "0")
_SIZES_THAT_PICK_CODE = ("state_groups", "kv_heads", "experts_used")


@dataclass(frozen=True)
class Surroundings:
    shrinker: Shrinker  # it has the case in hand, and remembers what was tried

    def passes(self, case: Case) -> bool:
        return self.shrinker.is_valid(case) and self.shrinker.outcome(case).status == "pass"

    def control(self) -> Case | None:
        """Return a passing case that differs in as little as possible."""
        return next(filter(self.passes, self._neighbours()), None) or self.shrinker.last_passed

    def workaround(self) -> tuple[str, str] | None:
        """Return a setting that switches off the part of the engine that makes the numbers wrong.

        A crash names its place in the source. Wrong numbers have only this to tell their cause.
        """
        shrinker, case = self.shrinker, self.shrinker.case
        if not shrinker.tried.is_wrong_answer:
            return None
        switches = [
            (name, value)
            for name, setting in shrinker.settings.offered.items()
            for value in _SWITCHED_OFF
            if value in setting.values
            and name not in case.settings
            and not setting.spec.on_cpu  # which would avoid any bug of a GPU's
            and shrinker.is_valid(case.with_settings({name: value}))
        ]

        def first_that_helps(among: list[tuple[str, str]]) -> tuple[str, str] | None:
            if not among or shrinker.outcome(case.with_settings(dict(among))).status != "pass":
                return None
            if len(among) == 1:
                return among[0]
            middle = len(among) // 2
            return first_that_helps(among[:middle]) or first_that_helps(among[middle:])

        return first_that_helps(switches)

    def try_other_types(self) -> None:
        """Floats and quantised types take different kernels, which often share a mistake. One that
        fails in other words is then among the `other_crashes`."""
        model = self.shrinker.case.model
        if not model.reference or self.shrinker.tried.is_wrong_answer:
            return
        is_float = set(model.types) <= set(FLOAT_TYPES)
        self.shrinker.outcome(
            self.shrinker.case.with_model(quant=None if is_float else "F16"), judged=False
        )

    def needs_short_start(self) -> bool:
        """Most failures that a tiny prompt shows, any prompt shows. This tells the others apart."""
        longer = self._with_longer_start()
        return longer is not None and self.shrinker.outcome(longer).status == "pass"

    def _with_longer_start(self) -> Case | None:
        [first, *_], *later = self.shrinker.case.workload
        if later or not self.shrinker.tried.is_wrong_answer or first.prompt >= _TINY_PROMPT:
            return None
        return replace(
            self.shrinker.case, workload=asked_alone(replace(first, new=3 * _TINY_PROMPT))
        )

    def try_the_rest(self, original: Case) -> None:
        """A failure in a case's first request hides whatever the others would have shown."""
        rest = replace(original, workload=joined(original.workload[1:]))
        if rest.workload and (tried := self.shrinker.outcome(rest)).status == "fail":
            self.shrinker.keep_for_later(rest, tried)

    def _neighbours(self) -> Iterator[Case]:
        case = self.shrinker.case
        for name in reversed(list(case.settings)):
            yield without_settings(case, [name])
        for name, value in case.settings.items():
            if self.shrinker.settings.offered[name].spec.tokens:
                yield replace(case, settings={**case.settings, name: str(int(value) // 2)})
        if case.model.outliers:
            yield case.with_model(outliers=False)
        if case.model.reference and case.model.quant:
            yield case.with_model(quant=None)
        with suppress(InputError):
            yield without_sizes(case, list(case.model.shape))
        yield replace(case, workload=asked_alone(case.workload[-1][0]))
        yield replace(case, workload=halved(case.workload))
        if longer := self._with_longer_start():
            yield longer
        yield from self.shrinker.in_simpler_models()
        # It fails as the model comes, so one of the family's own sizes may be what matters.
        for name in _SIZES_THAT_PICK_CODE:
            if name in case.model.sizes:
                with suppress(InputError):
                    yield case.with_model(shape={**case.model.shape, name: 1})
        plainest = self.shrinker.simpler_models[0]
        yield replace(case, model=plainest).in_least_context()
        yield Case(plainest, asked_alone(Ask(2, SHORT_REPLY)))
