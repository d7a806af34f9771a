"""How many cases a hunt tries in its first minute, and where an engine's start spends its time."""

import json
import signal
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import mean

from measure import HARNESS, Row, timed

SECONDS, CASES_A_GPU_MINUTE = 60, 120
STAGES = {"model": "writing", "wait": "waiting", "engine": "running", "judge": "judging"}


def hunt(folder: Path, gpu_build: Mapping[str, object] | None = None) -> Iterator[Row]:
    block = {"engine": "llama.cpp", **(gpu_build or {})}
    matrix = {"models": {"m": {"reference": "llama"}}, "matrix": block}
    (folder / "matrix.yaml").write_text(json.dumps(matrix))
    timed([*HARNESS, "build", "--runtime", "host"], folder, 1)
    log = folder / "starts.jsonl"
    command = [*HARNESS, "hunt", "llama.cpp", "--runtime", "host", "--json", "--log", str(log)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            printed, _ = process.communicate(timeout=SECONDS)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
            printed, _ = process.communicate()
    rate = json.loads(printed)["cases_a_minute"]
    starts = [json.loads(line)["seconds"] for line in log.read_text().splitlines()]
    spent = ", ".join(
        f"{mean(start.get(stage, 0) for start in starts):.1f} s {doing}"
        for stage, doing in STAGES.items()
    )
    yield Row(
        f"A hunt's first minute, on {'a GPU' if gpu_build else 'a CPU'}",
        f"{rate:.0f} cases a minute; a start takes {spent}",
        "",
        f"{CASES_A_GPU_MINUTE} cases" if gpu_build else "none",
        not gpu_build or rate >= CASES_A_GPU_MINUTE,
    )
