"""How the results of cells and repros are shown."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli.output import count, show, show_json, show_table

if TYPE_CHECKING:
    from harness.results.record import Result
    from harness.results.repro_record import ReproResult
    from harness.run.runner import Finished


def describe(result: "Result") -> str:
    if result.status == "fail":
        return f"fail: {result.failure_class}{' (known)' * result.expected}"
    if result.status == "pass":
        return "pass" + " (JIT)" * bool(result.jit) + " (unexpected)" * (not result.expected)
    return result.status.replace("-", " ")


def show_finished(
    finished: Sequence["Finished"],
    as_json: bool,
    more: dict[str, object] | None = None,
    project: Path = Path(),
) -> int:
    """Print the results of a run, and return its exit code."""
    from harness.results.expectation import exit_code

    results = [item.result for item in finished]
    if as_json:
        listed = [item.result.as_json() | {"unchanged": item.reused} for item in finished]
        show_json({"results": listed, **(more or {})})
        return exit_code(results)
    header = ["CELL", "DEVICE", "RESULT", "LOAD S", "TOKENS/S"]
    rows = [
        [
            r.cell,
            r.gpu or ("CPU" if r.runtime else "-"),
            describe(r),
            r.load_seconds,
            r.tokens_per_second,
        ]
        for r in results
    ]
    show_table(header, rows)
    for item in finished:
        if lines := _trouble(item, project):
            show("\n" + "\n  ".join(lines))
    statuses = [result.status for result in results]
    tally = [
        f"{statuses.count(s)} {s.replace('-', ' ')}"
        for s in ("pass", "fail", "error", "not-run")
        if s in statuses
    ]
    show(f"\n{count(len(results), 'result')}{': ' if tally else ''}{', '.join(tally)}.")
    for why in dict.fromkeys(result.summary for result in results if result.status == "not-run"):
        show(f"Not run: {why}")
    return exit_code(results)


def _trouble(item: "Finished", project: Path) -> list[str]:
    result = item.result
    if result.status == "not-run" or (result.expected and not result.overflow_fault):
        return []
    if result.status == "pass" and result.expected:
        return [f"{result.cell}: no clean stop at the end of the context: {result.overflow_fault}"]
    if result.status == "pass":
        return [f"{result.cell} passed, but the matrix expects it to fail. Remove that `expect`."]
    elsewhere = "" if project.samefile(Path()) else f"cd {shlex.quote(str(project))} && "
    details = {
        "log": result.evidence != result.summary and result.evidence,
        "remedy": result.remedy,
        "rerun": result.rerun and elsewhere + result.rerun,
    }
    return [
        f"{result.cell}: {result.summary}",
        *(f"{name}: {text}" for name, text in details.items() if text),
    ]


def show_repro(record: "ReproResult", as_json: bool) -> None:
    if as_json:
        show_json(record.as_json())
        return
    show(
        f"{record.repro}: {record.verdict}" + (f", at level {record.level}" if record.level else "")
    )
    show(f"  {record.evidence}")
    for part in record.parts:
        show(f"\n{part.title or record.title} ({part.level})")
        for role, side in (("trigger", part.trigger), ("control", part.control)):
            if side:
                cause = f", caused by: {side.result.evidence}" if side.result.cause else ""
                show(
                    f"  {role}: {side.about or side.result.cell} -> {describe(side.result)}{cause}"
                )
    if record.differences:
        show(
            "\nHow this differs from the report:\n"
            + "\n".join(f"  {d}" for d in record.differences)
        )
    if record.confirmed:
        show(f"\nCause: {record.cause}\nFix: {record.fix}")
