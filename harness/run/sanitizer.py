"""Run an engine under NVIDIA's compute-sanitizer, and turn its reports into a failure."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from harness.checks.outcome import Failure, Outcome, Seen
from harness.errors import HarnessError
from harness.run.instruments import Instrument
from harness.runtimes.protocol import Places, StartRequest
from harness.support import cancellation

SanitizerTool = Literal["memcheck", "racecheck"]

_PROGRAM = "compute-sanitizer"
_PREFIX = "========="
_FLAGS = (
    "--target-processes=all",
    "--report-api-errors=no",  # llama.cpp provokes errors on purpose, and handles them
    "--launch-timeout=0",  # some engines first use CUDA when a model is sent to them
    "--max-connections=64",  # several engines may be sanitized at once
    "--show-backtrace=device",
    "--print-limit=20",
)
_LAST_REPORT_SECONDS = 0.3  # the reports come from another process than the replies
_REMEDY = "Report it to the engine's authors with the kernel's name, and try a newer release."
# It goes on after these, but then a run with no report proves nothing.
_BLIND = re.compile(
    r"Internal Sanitizer|Device not supported|will be disabled|Failed to|Unable to|"
    r"terminated before first instrumented API call|No attachable process"
)
_RACE = re.compile(r"Race reported between \w+ access at (.+)")
_PLACE = re.compile(r"^ +at (.+)", re.MULTILINE)
_CALLER = re.compile(r"^ +Device Frame: ?(.+)", re.MULTILINE)
# A place is `void name<8>(int)+0x90 in a.cu:4`, or in older releases `0x90 in a.cu:4:name(int)`.
_FUNCTION = re.compile(r"\b(\w+)(?:[<(]|\+0x)")


@dataclass(frozen=True)
class SanitizerReport:
    fault: str  # such as "Invalid __global__ write of size 4 bytes"
    kernel: str  # its bare name, as `family_of` gives it
    place: str


def find_sanitizer() -> Path:
    """Return the program itself, which has its libraries beside it, and not a toolkit's script."""
    homes = [os.environ.get("CUDA_HOME"), "/usr/local/cuda"]
    folders = [os.environ.get("PATH", os.defpath), *(f"{home}/bin" for home in homes if home)]
    found = shutil.which(_PROGRAM, path=os.pathsep.join(folders))
    if found is None:
        raise HarnessError(
            f"{_PROGRAM} is not installed. It comes with the CUDA toolkit. "
            "Put it on PATH, or set CUDA_HOME."
        )
    program = Path(found).resolve()
    behind_script = program.parent.parent / _PROGRAM / _PROGRAM
    return behind_script if behind_script.is_file() else program


class Sanitizer(Instrument):
    def __init__(self, tool: SanitizerTool, log: Path) -> None:
        self._tool, self._log, self._program = tool, log, find_sanitizer()

    def added_to(self, request: StartRequest) -> StartRequest:
        def wrapper(places: Places) -> list[str]:
            program = f"{places.mounts['sanitizer']}/{self._program.name}"
            log = f"{places.mounts['sanitizer-log']}/{self._log.name}"
            return [program, f"--tool={self._tool}", *_FLAGS, f"--log-file={log}"]

        folders = {"sanitizer": self._program.parent, "sanitizer-log": self._log.parent}
        return replace(
            request,
            mounts={**request.mounts, **folders},
            writable=(*request.writable, "sanitizer-log"),
            wrapper=wrapper,
        )

    def report(self, outcome: Outcome) -> None:
        """A report outranks the crash or the wrong reply that it explains."""
        cancellation.pause(_LAST_REPORT_SECONDS)
        said = self._log.read_text("utf-8", errors="replace")
        outcome.log += f"\n{said}"
        reports = read_reports(said)
        if reports:
            first = reports[0]
            summary = f"{self._tool} reports a fault in the kernel {first.kernel}: {first.fault}"
            evidence = f"{first.kernel}: {first.fault}, at {first.place}"
            outcome.fail_first(self._tool, Failure("kernel-fault", summary, evidence, _REMEDY))
            return
        if _PREFIX not in said:
            raise HarnessError(f"{_PROGRAM} did not start: {outcome.log.strip()[-300:]}")
        for line in said.splitlines():
            if _BLIND.search(line):
                raise HarnessError(f"{_PROGRAM} could not watch the engine: {line.strip('= ')}")
        outcome.passed(self._tool, Seen(f"{_PROGRAM} reported no fault"))


def read_reports(log: str) -> list[SanitizerReport]:
    """Warnings are left out: racecheck gives them for code that relies on a warp's lockstep."""
    text = "\n".join(line.removeprefix(_PREFIX)[1:] for line in log.splitlines())
    reports = []
    for paragraph in re.split(r"\n(?=\S)", text):  # a report's further lines are indented
        headline = paragraph.partition("\n")[0]
        if headline.lower().startswith("warning"):
            continue
        race, fault = _RACE.search(headline), _PLACE.search(paragraph)
        if race:
            reports.append(_report("a race on shared memory", race[1], paragraph))
        elif fault:
            reports.append(_report(headline, fault[1], paragraph))
    return reports


def _report(fault: str, place: str, paragraph: str) -> SanitizerReport:
    # Where the fault is in a function that the kernel calls, the kernel is the outermost frame.
    outermost = [place, *_CALLER.findall(paragraph)][-1]
    function = _FUNCTION.search(outermost)
    return SanitizerReport(fault, function[1] if function else outermost, place)
