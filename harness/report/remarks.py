"""What a reader should know about one run, beyond its verdict."""

from harness.report.table import Entry
from harness.results.expectation import rule_for
from harness.results.hunt_record import FindingRecord


def contradiction(entry: Entry) -> str | None:
    if entry.bears_out is not False or entry.prediction is None:
        return None
    predicted = entry.prediction.failure_class or entry.prediction.verdict
    return f"This contradicts the prediction ({predicted}); the measurement stands."


def remarks(entry: Entry) -> list[tuple[str, str | None]]:
    """Return what a reader should know about an entry, as (sentence, quoted log line or None)."""
    result = entry.result
    if result is None or entry.stale:
        return []
    if result.hunt:
        return [remark for each in result.hunt.findings for remark in _finding_remarks(entry, each)]
    found: list[tuple[str, str | None]] = []
    known = entry.cell.known_failure(*result.acting_gpu, result.cpu_level)
    if result.status == "error":
        found.append((f"The harness could not run it: {result.summary}", None))
    if result.status == "fail":
        quoted = result.evidence if result.evidence != result.summary else None
        found += [
            (f"{result.failure_class}: {result.summary}.", quoted),
            (result.remedy or "", None),
        ]
    if known and result.measured:
        wanted = known.failure_class or "a failure"
        lead = "A known failure." if result.expected else f"The matrix expects {wanted}."
        found.append((f"{lead} {known.reason or ''}".strip(), None))
    if result.overflow_fault:
        found.append(
            (
                f"No clean stop at the end of the context: {result.overflow_fault}.",
                None,
            )
        )
    if result.status == "pass":
        found += [(f"{sentence}.", None) for sentence in result.caveats]
    found += [(finding, None) for timeline in entry.timelines for finding in timeline.findings]
    return [*found, *([(text, None)] if (text := contradiction(entry)) else [])]


def _finding_remarks(entry: Entry, finding: FindingRecord) -> list[tuple[str, str | None]]:
    result = entry.result
    assert result is not None
    rule = rule_for(entry.cell, finding, *result.acting_gpu, result.cpu_level)
    what = f"{'Known finding' if rule else 'Finding'} {finding.id}: {finding.model}"
    how = f"with {finding.spelt_settings}, asked {finding.workload}"
    reason = f" {rule.reason.rstrip('.')}." if rule and rule.reason else ""
    also = "".join(f" Also wrong: {case}." for case in dict.fromkeys(finding.also))
    return [
        (f"{what} {how}. Recurs: {finding.recurs}.{also}{reason}", finding.evidence),
        ("To see it again, and get its repro:", finding.rerun),
    ]
