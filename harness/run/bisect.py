"""Find which axes turn a passing cell into a failing one, and where on each that happens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from packaging.version import InvalidVersion, Version

from harness.compat import facts
from harness.errors import HarnessError, InputError
from harness.matrix.axes import comparable
from harness.matrix.cell import Cell, Model
from harness.matrix.pruning import model_obstacle, variant_obstacle
from harness.recipes.image import image_for
from harness.recipes.variant import resolve_variant
from harness.results.record import Result

ORDERED_AXES = ("version", "cuda", "torch")
State = Literal["good", "bad", "skipped"]
Point = dict[str, Any]


@dataclass(frozen=True)
class Step:
    cell: str
    state: State
    why: str | None
    reused: bool


@dataclass(frozen=True)
class Boundary:
    axis: str
    last_good: str
    first_bad: str
    skipped: list[str]  # values between the two that could not be tested


@dataclass
class Bisection:
    good: Cell
    bad: Cell
    measure: Callable[[Cell], tuple[Result, bool]]  # a cell's result, and whether it was stored
    extra_values: Sequence[str] = ()
    steps: dict[str, Step] = field(default_factory=dict)
    failure_class: str | None = None

    def run(self) -> tuple[list[str], list[Boundary]]:
        if self.good.variant.recipe.name != self.bad.variant.recipe.name:
            raise InputError("the two cells are of different engines. Give two of one engine.")
        self._confirm(self.good, "pass")
        self.failure_class = self._confirm(self.bad, "fail").failure_class
        good, bad = _point(self.good), _point(self.bad)
        # Give each axis its passing value in turn; whatever still fails did not need that axis.
        for axis in _differing(good, bad):
            if self._test(bad | {axis: good.get(axis)}) == "bad":
                bad[axis] = good.get(axis)
        axes = _differing(good, bad)
        found = (self._boundary(axis, good.get(axis), bad) for axis in axes if axis in ORDERED_AXES)
        return axes, list(filter(None, found))

    def _confirm(self, cell: Cell, wanted: str) -> Result:
        result, reused = self.measure(cell)
        if not result.measured:
            raise HarnessError(f"{cell.id} could not be run: {result.summary}")
        if result.status != wanted:
            raise InputError(
                f"{cell.id} does not {wanted} here. Give the passing cell, then the failing one."
            )
        self.steps[cell.id] = Step(
            cell.id, "good" if wanted == "pass" else "bad", result.failure_class, reused
        )
        return result

    def _test(self, point: Point) -> State:
        recipe, model = self.bad.variant.recipe, point["model"]
        variant = resolve_variant(
            recipe, {axis: value for axis, value in point.items() if axis != "model"}
        )
        cell = Cell(
            variant, image_for(variant), model, timeout=max(self.good.timeout, self.bad.timeout)
        )
        if cell.id not in self.steps:
            obstacle = variant_obstacle(variant) or model_obstacle(recipe, model)
            self.steps[cell.id] = (
                Step(cell.id, "skipped", obstacle.reason, False)
                if obstacle
                else self._measured(cell)
            )
        return self.steps[cell.id].state

    def _measured(self, cell: Cell) -> Step:
        result, reused = self.measure(cell)
        # A failure of another class is another bug, and says nothing about this one.
        same = result.status == "fail" and result.failure_class == self.failure_class
        state: State = "good" if result.status == "pass" else "bad" if same else "skipped"
        return Step(cell.id, state, result.failure_class or result.summary, reused)

    def _boundary(self, axis: str, good_value: str | None, bad: Point) -> Boundary | None:
        values = self._values_from(axis, good_value, bad[axis])
        if values is None:
            return None
        low, high, skipped = 0, len(values) - 1, set[int]()
        while untried := [index for index in range(low + 1, high) if index not in skipped]:
            middle = untried[len(untried) // 2]
            match self._test(bad | {axis: values[middle]}):
                case "good":
                    low = middle
                case "bad":
                    high = middle
                case "skipped":
                    skipped.add(middle)
        # The passing value may not build with the rest, and then was never seen to pass there.
        if low == 0 and self._test(bad | {axis: values[0]}) != "good":
            return None
        return Boundary(axis, values[low], values[high], values[low + 1 : high])

    def _values_from(self, axis: str, good: str | None, bad: str | None) -> list[str] | None:
        """Return the known values from the passing one to the failing one, in either direction."""
        variant = self.bad.variant
        known = {
            "version": [
                r.version for r in variant.method.releases if r.cuda in (None, variant.cuda)
            ],
            "cuda": list(facts.toolkits()),
            "torch": [release.version for release in facts.torch_releases()],
        }[axis]
        start, end = (_ordinal(str(comparable(axis, value))) for value in (good, bad))
        if start is None or end is None or good is None or bad is None:
            return None
        ordered = {
            rank: value for value in (*self.extra_values, *known) if (rank := _ordinal(value))
        }
        between = sorted(
            (rank for rank in ordered if min(start, end) < rank < max(start, end)),
            reverse=end < start,
        )
        return [good, *(ordered[rank] for rank in between), bad]


def _ordinal(value: str) -> Version | None:
    try:
        return Version(value)
    except InvalidVersion:
        return None


def _point(cell: Cell) -> Point:
    """A cell's axes, leaving out defaults so that they can follow the others."""
    variant = cell.variant
    named = {axis: getattr(variant, axis) for axis in (*ORDERED_AXES, "arch_list", "source")}
    return {"model": cell.model, **dict(variant.extras), **named}


def _differing(good: Point, bad: Point) -> list[str]:
    def key(axis: str, value: object) -> object:
        return value.name if isinstance(value, Model) else comparable(axis, value)

    axes = dict.fromkeys([*good, *bad])
    return [axis for axis in axes if key(axis, good.get(axis)) != key(axis, bad.get(axis))]
