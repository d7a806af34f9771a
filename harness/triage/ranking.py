"""Hold each finding against the rest of the report."""

import re
from dataclasses import replace
from typing import Any

from harness.compat.archlist import ArchList, parse_target
from harness.compat.device_code import can_take
from harness.compat.versions import numbers
from harness.diagnose.signatures import Finding, diagnose, remedy_for
from harness.triage.crashes import first_error
from harness.triage.environment import Environment
from harness.triage.prose import compiled, holds
from harness.triage.tables import report_signatures, table

_GOT_PAST = 0.5
_SURE = 2.5
_END = 100_000
# An engine that cannot use the GPU logs these and goes on with the CPU.
_SURVIVED = re.compile(r"warning|ggml_cuda_init|pinned memory|init failure", re.IGNORECASE)
_ABOUT_THE_GPU = ("arch-mismatch", "driver-too-old", "driver-mismatch", "gpu-unavailable")
_FATAL_ON_ANY_DEVICE = ("model-unsupported", "model-corrupt", "context-overflow", "cpu-isa")


def remaining_part(report: str) -> str:
    """Return what follows the last place where the reporter says that an error is behind them."""
    starts = {max(0, len(report) - _END), 0}
    said = (m for at in starts for m in compiled("<moved_on>").finditer(report, at, at + _END))
    meant = (
        m.end() for m in said if not holds("<not_yet>", report[max(0, m.start() - 40) : m.start()])
    )
    return report[max(meant, default=0) :]


def findings_that_remain(report: str, rest: str) -> list[Finding]:
    """Errors that the reporter got past rank last, or are dropped beside an unknown one."""
    later = diagnose(rest, report_signatures())
    if len(rest) == len(report):
        return later
    earlier = diagnose(report[: len(report) - len(rest)], report_signatures())
    if not later:
        return [] if first_error(rest[:_END]) else earlier
    remaining = {finding.failure_class for finding in later}
    past = (finding for finding in earlier if finding.failure_class not in remaining)
    return [*later, *(replace(finding, strength=_GOT_PAST) for finding in past)]


def below_the_fatal(causes: list[Finding]) -> list[Finding]:
    """Rank a GPU fault that the engine survived below a failure that it cannot have caused."""
    if not any(c.failure_class in _FATAL_ON_ANY_DEVICE and c.strength >= _SURE for c in causes):
        return causes
    return [
        replace(c, strength=min(c.strength, _SURE - 0.1))
        if c.failure_class in _ABOUT_THE_GPU and _SURVIVED.search(c.evidence)
        else c
        for c in causes
    ]


def revised(finding: Finding, text: str, found: Environment) -> Finding | None:
    row = next((row for row in table("revisions") if _fits(row, finding, text, found)), None)
    if row is None:
        return finding
    if "to" not in row:
        return None
    remedy = row.get("remedy") or remedy_for(row["to"])
    return replace(finding, failure_class=row["to"], remedy=remedy, remedy_zh=row.get("zh"))


def _fits(row: dict[str, Any], finding: Finding, text: str, found: Environment) -> bool:
    gpu = found.compute_capability
    return bool(
        finding.failure_class in row["from"]
        and ("said" not in row or finding.phrase is None)
        and found.back_end in row.get("back_end", [found.back_end])
        and ("below" not in row or (gpu and numbers(gpu) < numbers(row["below"])))
        and ("covered" not in row or _is_covered(found))
        and re.search(row.get("line", ""), finding.evidence, re.IGNORECASE)
        and re.search(row.get("report", ""), text, re.IGNORECASE)
    )


def _is_covered(found: Environment) -> bool:
    if not (found.arch_list and found.compute_capability):
        return False
    gpu = parse_target(found.compute_capability).arch
    return any(can_take(gpu, t) for t in ArchList.parse(found.arch_list).targets if not t.ptx)
