"""Time commands, and word a figure beside its peer."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HARNESS = [sys.executable, "-m", "harness"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer: str
    target: str
    met: bool

    def __str__(self) -> str:
        met = "yes" if self.met else "**no**"
        return f"| {self.work} | {self.ours} | {self.peer} | {self.target} | {met} |"


def timed(command: Sequence[object], folder: Path, repeats: int = 3, **env: str) -> Timing:
    """Return the median wall time, and the highest peak of memory."""
    runs = [_once(list(map(str, command)), folder, env) for _ in range(repeats)]
    return Timing(median(run.seconds for run in runs), max(run.megabytes for run in runs))


def _once(command: list[str], folder: Path, extra: dict[str, str]) -> Timing:
    # An installed package has its byte code cached, and so must a checkout.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with (folder / "output.log").open("wb") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=env | extra, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if status != 0:
        sys.exit(f"{' '.join(command)} failed:\n{(folder / 'output.log').read_text()[-2000:]}")
    return Timing(seconds, usage.ru_maxrss / 1024)
