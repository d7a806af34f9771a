"""How plans, results and repros are shown."""

import json
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli.output import count, note, show, show_json, show_prose, show_table, warn, wrapped
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.matrix.plan import Plan
    from harness.results.collect import Collected
    from harness.results.hunt_record import FindingRecord, HuntRecord
    from harness.results.record import Result
    from harness.results.repro_record import ReproResult
    from harness.results.store import Store
    from harness.run.reporting import Report

_LAST_LINES = 10
_MOST_NOT_RUN_ROWS = 4
_LONGEST_REQUEST = 240
_PROSE = ("evidence", "remedy")  # a log's lines, a path and a command stay whole


def describe(result: "Result") -> str:
    notes = {
        "emulated": result.basis == "emulated",
        "PTX build": result.measured and result.emulated and result.emulated.ptx_build,
        "JIT": result.status == "pass" and result.jit,
        "known": result.status == "fail" and result.expected,
        "unexpected": result.status == "pass" and not result.expected,
        "flaky": result.flaky,
        "weakened": result.status == "pass" and any(check.weakened for check in result.checks),
    }
    status = result.status.replace("-", " ")
    failure = f": {result.failure_class}" if result.status == "fail" else ""
    return status + failure + "".join(f" ({word})" for word, holds in notes.items() if holds)


def show_results(
    results: Sequence["Result"],
    as_json: bool,
    more: dict[str, object] | None = None,
    project: Path = Path(),
    with_checks: bool = False,
    stored_in: Path | None = None,
) -> None:
    """`stored_in` is the reports folder, if the results went there."""
    if as_json:
        listed = [
            r.as_json()
            | {"unchanged": r.unchanged, "flaky": bool(r.flaky)}
            | {"log": r.log_path and str(r.log_path), "replay": _replay(r, stored_in)}
            for r in results
        ]
        show_json({"results": listed, **(more or {})})
        return
    for result in results if with_checks else ():
        show(result.cell)
        show_prose("".join(f"  {c.status:8}{c.name}: {c.detail}\n" for c in result.checks))
    _show_rows(results)
    for result in results:
        if result.hunt:
            _show_hunt(result.cell, result.hunt, project)
        elif lines := _trouble(result, project, _replay(result, stored_in)):
            show("\n" + "\n".join(lines))
        if result.status == "pass" and result.caveats:
            show_prose(f"\n{result.cell}: {'. '.join(result.caveats)}.")
        if result.kernels:
            show_prose(f"\n{result.cell}: {result.kernels.describe()}")
        if result.flaky:
            show_prose(f"\n{result.cell} is flaky: it {result.flaky}.")
    statuses = Counter(result.status.replace("-", " ") for result in results)
    tally = [f"{statuses[s]} {s}" for s in ("pass", "fail", "error", "not run") if statuses[s]]
    show(f"\n{count(len(results), 'result')}{': ' if tally else ''}{', '.join(tally)}.")
    waiting = [result for result in results if result.status == "not-run"]
    for why in dict.fromkeys(result.summary for result in waiting):
        show_prose(f"Not run: {why}")
    if not with_checks and any(result.runtime is None and not result.gpu for result in waiting):
        show_prose("`gguf-matrix build` needs no GPU, and fills in the GPU columns by inspection.")


def _show_rows(results: Sequence["Result"]) -> None:
    """A long list of cells that could not run would bury the others, so it is only counted."""
    ran = [result for result in results if result.status != "not-run"]
    if ran and len(results) - len(ran) > _MOST_NOT_RUN_ROWS:
        results = ran
    rows = [[r.cell, _device(r), describe(r), r.load_seconds, r.tokens_per_second] for r in results]
    show_table(["CELL", "DEVICE", "RESULT", "LOAD S", "TOKENS/S"], rows)


def _show_hunt(cell: str, hunt: "HuntRecord", project: Path) -> None:
    show_prose(f"\n{cell}: {hunt.headline}.")
    for finding in hunt.findings:
        show_finding(finding, _change_of_folder(project))


def show_finding(finding: "FindingRecord", before_command: str = "") -> None:
    show(f"\n{finding.id}{' (expected)' * finding.expected}")
    facts = {
        "seen": finding.evidence,
        **({"emulated": finding.emulate} if finding.emulate else {}),
        **({"GPUs": ", ".join(finding.gpus)} if finding.gpus else {}),
        "model": finding.model,
        "settings": finding.spelt_settings,
        "requests": finding.workload,
        "recurs": finding.recurs,
        **({"also wrong": " | ".join(finding.also)} if finding.also else {}),
        "passes": finding.control or "no passing case near it is known",
        **({"workaround": finding.workaround} if finding.workaround else {}),
    }
    for name, fact in facts.items():
        show_prose(f"{name}: {fact}", "  ")
    if finding.repro:
        show(f"  repro: {finding.repro}")
    show(f"  rerun: {before_command}{finding.rerun}")


def _change_of_folder(project: Path) -> str:
    return "" if project.samefile(Path()) else f"cd {shlex.quote(str(project))} && "


def _device(result: "Result") -> str:
    if result.emulated_cpu:
        return f"{result.emulated_cpu} in qemu"
    if result.emulated:
        return f"{result.emulated.name} on {result.gpu or 'no GPU'}"
    return result.gpu or {None: "-", "url": "not seen"}.get(result.runtime, "CPU")


def _replay(result: "Result", stored_in: Path | None) -> str | None:
    if not (result.requests and result.rerun and stored_in):
        return None
    # The option goes first, because `check` may end with a command of the user's.
    program, command, rest = result.rerun.split(" ", 2)
    file = shlex.quote(str((stored_in / result.path).absolute()))
    return f"{program} {command} --replay {file} {rest}"


def _request_to_blame(result: "Result") -> str | None:
    for number, request in enumerate(result.requests, 1):
        if request.failed:
            body = json.dumps(request.body, ensure_ascii=False)
            if len(body) > _LONGEST_REQUEST:
                body = f"{body[:_LONGEST_REQUEST]}..."
            return f"POST {request.path} {body} (number {number} since the start)"
    return None


def _trouble(result: "Result", project: Path, replay: str | None) -> list[str]:
    if result.status == "not-run" or (result.expected and not result.overflow_fault):
        return []
    if result.status == "pass" and result.expected:
        said = f"{result.cell}: no clean stop at the end of the context: {result.overflow_fault}"
        return [wrapped(said)]
    if result.status == "pass":
        said = f"{result.cell} passed, but the matrix expects it to fail. Remove that `expect`."
        return [wrapped(said)]
    elsewhere = _change_of_folder(project)
    unexplained = result.failure_class in ("unknown", "hang") and not result.cause
    last_lines = (result.log_excerpt or "").splitlines()[-_LAST_LINES:] if unexplained else []
    details = {
        "evidence": result.evidence != result.summary and result.evidence,
        "last lines": "".join(f"\n    {line}" for line in last_lines),
        "remedy": result.remedy,
        "log": result.log_path,
        "rerun": result.rerun and elsewhere + result.rerun,
        "request": _request_to_blame(result),
        "replay": replay and elsewhere + replay,
    }
    return [
        wrapped(f"{result.cell}: {result.summary}"),
        *(
            wrapped(f"{name}: {text}", "  ") if name in _PROSE else f"  {name}: {text}"
            for name, text in details.items()
            if text
        ),
    ]


def show_repro(record: "ReproResult", as_json: bool) -> None:
    from harness.results.repro_record import NO_CONTROL

    if as_json:
        show_json(record.as_json())
        return
    show_prose(
        f"{record.repro}: {record.verdict}" + (f", at level {record.level}" if record.level else "")
    )
    show_prose(f"  {record.evidence}")
    for part in record.parts:
        show_prose(f"\n{part.title or record.title} ({part.level})")
        for role, side in (("trigger", part.trigger), ("control", part.control)):
            if side:
                cause = f", caused by: {side.result.evidence}" if side.result.cause else ""
                show_prose(
                    f"  {role}: {side.about or side.result.cell} -> {describe(side.result)}{cause}"
                )
        if part.lacks_control:
            show_prose(NO_CONTROL, "  ")
    if record.differences:
        show_prose(
            "\nHow this differs from the report:\n"
            + "\n".join(f"  {d}" for d in record.differences)
        )
    if record.confirmed:
        show_prose(f"\nCause: {record.cause}\nFix: {record.fix}")


def show_pruned(chosen: "Plan") -> None:
    lines = [
        f"  {c.id}: {c.obstacle.failure_class}. {c.obstacle.reason}"
        for c in chosen.pruned
        if c.obstacle
    ]
    if lines:
        show_prose("\nSkipped (--no-prune or `force: true` keeps them):\n" + "\n".join(lines))


def rewrite_reports(plan: "Plan | None", store: "Store") -> "Report":
    from harness.run.reporting import write_reports

    written = write_reports(plan, store)
    for problem in (*written.problems, *written.later):
        warn(problem)
    if written.exposed:
        warn(
            f"an earlier release stored a secret in {count(written.exposed, 'result')} under "
            f"{store.folder}. Revoke it, and delete the files there that hold it."
        )
    if plan:
        note(f"Report: {store.folder / 'README.md'}")
    return written


def collected(sources: Sequence[Path], allow_missing: bool) -> "Collected":
    from harness.results.collect import collect

    found = collect(source for source in sources if source.exists() or not allow_missing)
    if found.problems and not found.items and not allow_missing:
        raise InputError(found.problems[0])
    for problem in (*found.problems, *found.later, *found.misdated):
        warn(problem)
    for source in found.empty:
        warn(f"{source} holds no result.")
    return found
