"""Compare a result with what the matrix expects of its cell."""

from collections.abc import Iterable

from harness.matrix.cell import Cell, KnownFailure
from harness.releases import is_of_class
from harness.results.hunt_record import FindingRecord
from harness.results.record import Result


def is_expected(cell: Cell, result: Result) -> bool:
    """True for a pass where no failure is known, and for a known failure of the right class."""
    if result.hunt:  # a search may miss a known bug, so finding none is no surprise
        device = *result.acting_gpu, result.cpu_level
        return all(is_known_finding(cell, finding, *device) for finding in result.hunt.findings)
    known = cell.known_failure(*result.acting_gpu, result.cpu_level)
    if result.status == "fail":
        return known is not None and is_of_class(result.failure_class, known.failure_class)
    return result.status == "pass" and known is None


def is_known_finding(
    cell: Cell, finding: FindingRecord, gpu: str | None, driver: str | None, cpu_level: str | None
) -> bool:
    return rule_for(cell, finding, gpu, driver, cpu_level) is not None


def rule_for(
    cell: Cell, finding: FindingRecord, gpu: str | None, driver: str | None, cpu_level: str | None
) -> KnownFailure | None:
    """Return the `expect` entry that covers a finding, if its other cases are covered too."""
    rules = [
        rule
        for rule in cell.known_failures
        if is_of_class(finding.failure_class, rule.failure_class)
        and rule.applies_on(gpu, driver, cpu_level)
    ]

    def naming(case: str) -> KnownFailure | None:
        names = f"{finding.id} {case} {finding.evidence}"
        return next((rule for rule in rules if (rule.finding or "") in names), None)

    return naming(finding.case) if all(map(naming, finding.also)) else None


def judged(cell: Cell, result: Result) -> Result:
    """The matrix may have changed its mind since the result was stored."""
    if result.hunt:
        device = *result.acting_gpu, result.cpu_level
        findings = [
            finding.model_copy(update={"expected": is_known_finding(cell, finding, *device)})
            for finding in result.hunt.findings
        ]
        hunt = result.hunt.model_copy(update={"findings": findings})
        result = result.model_copy(update={"hunt": hunt})
    expected = is_expected(cell, result)
    if expected == result.expected:
        return result
    return result.model_copy(update={"expected": expected})


def exit_code(results: Iterable[Result]) -> int:
    results = list(results)
    if any(result.measured and not result.expected for result in results):
        return 1
    nothing_ran = not any(result.measured for result in results)
    return 3 if nothing_ran or any(result.status == "error" for result in results) else 0
