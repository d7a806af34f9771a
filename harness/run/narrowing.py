"""Find which types of a mixed reference model are at fault."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from harness.checks.outcome import Failure, Outcome
from harness.checks.registry import kind_of
from harness.matrix.cell import Cell
from harness.support.cancellation import Cancelled
from harness.vocabulary import WRONG_ANSWERS

_CONTROL = "F32"
# Each start would take a whole timeout, or would show nothing of a type's numbers.
_NOT_NARROWED = ("hang", "cpu-fallback", "slow")


def narrow(cell: Cell, outcome: Outcome, measure: Callable[[Cell], Outcome]) -> None:
    """Run the failed check on halves of the types, and put what is found into the outcome."""
    failure = outcome.failure
    if cell.model is None or len(cell.model.spec.types) < 2:
        return
    if failure is None or failure.failure_class in _NOT_NARROWED:
        return
    search = _Search(cell, failure, kind_of(outcome.failed_check) or "answer", measure)
    try:
        if search.fails_alike([_CONTROL]):
            outcome.remark(f"{_CONTROL} fails too, so the fault is not in one type")
            return
        outcome.faulty_types = search.at_fault(cell.model.spec.types)
    except (Exception, Cancelled) as error:  # the failure stands, whatever becomes of the search
        why = str(error).rstrip(".") or "interrupted"
        outcome.remark(f"the types could not be narrowed down: {why}")
        return
    if outcome.faulty_types:
        outcome.remark(f"the types at fault: {', '.join(outcome.faulty_types)}")
    elif not search.failed_otherwise:
        outcome.remark("no type fails on its own")
    for types, failure_class in search.failed_otherwise.items():
        outcome.remark(f"{types} could not be compared, as it fails with {failure_class}")


@dataclass
class _Search:
    cell: Cell
    failure: Failure
    check: str
    measure: Callable[[Cell], Outcome]
    failed_otherwise: dict[str, str] = field(default_factory=dict)

    def _is_alike(self, other: Failure) -> bool:
        classes = {self.failure.failure_class, other.failure_class}
        return len(classes) == 1 or classes <= set(WRONG_ANSWERS)

    def _failure_with(self, types: Sequence[str]) -> Failure | None:
        cell, model = self.cell, self.cell.model
        assert model is not None
        checks = [self.check]
        # A server with fewer slots than the cell's might not show the fault.
        if cell.slots > 1 and self.check != "parallel":
            checks.append("parallel")
        spec = model.spec.model_copy(update={"quant": "+".join(types)})
        variant = replace(cell.variant, checks=tuple(checks))
        part = replace(cell, variant=variant, model=replace(model, spec=spec), min_speed=())
        return self.measure(part).failure

    def fails_alike(self, types: Sequence[str]) -> bool:
        found = self._failure_with(types)
        if found and not self._is_alike(found):
            self.failed_otherwise["+".join(types)] = found.failure_class
            return False
        return found is not None

    def at_fault(self, types: Sequence[str]) -> list[str]:
        if len(types) == 1:
            return list(types)
        middle = len(types) // 2
        halves = types[:middle], types[middle:]
        return [name for half in halves if self.fails_alike(half) for name in self.at_fault(half)]
