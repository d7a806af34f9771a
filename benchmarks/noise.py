"""How often `diff` cries wolf, and how often it sees an engine that runs at half its speed."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from measure import HARNESS, Row, timed

PAIRS, SLOWED_RUNS = 20, 5
SLICE_SECONDS = 0.002


def noise(folder: Path, build: Mapping[str, object] | None = None) -> Iterator[Row]:
    def measured(name: str, **more: object) -> str:
        block = {"engine": "llama.cpp", "checks": "answer", **(build or {}), **more}
        matrix = {"models": {"m": {"reference": "llama"}}, "matrix": block}
        (folder / "matrix.yaml").write_text(json.dumps(matrix))
        timed([*HARNESS, "run", "--runtime", "host", "--reports", name], folder, 1)
        return name

    def alarm(old: str, new: str) -> bool:
        printed = subprocess.check_output([*HARNESS, "diff", old, new, "--json"], cwd=folder)
        return bool(json.loads(printed)["slower"])

    def generation(name: str) -> float:
        [file] = (folder / name).glob("results/*/*.json")
        result = json.loads(file.read_text())
        if busy := result["timing"].get("disturbed"):
            sys.exit(f"{busy}, and such runs are never compared. Try again on a quiet machine.")
        return float(result["generation_tokens_per_second"])

    plain = [measured(f"plain{n}") for n in range(PAIRS + 1)]
    speeds = sorted(map(generation, plain))
    alarms = sum(alarm(*pair) for pair in pairwise(plain))
    spread = f"{speeds[0]:,.0f} to {speeds[-1]:,.0f} tokens/s"
    yield Row(f"`diff` of {PAIRS} unchanged pairs", f"{alarms} alarms", spread, "none", not alarms)

    throttle = [sys.executable, str(Path(__file__).resolve()), "llama-server"]
    slowed = [measured(f"slowed{n}", entrypoint=throttle) for n in range(SLOWED_RUNS)]
    pairs = list(zip(plain, slowed, strict=False))
    factors = sorted(generation(old) / generation(new) for old, new in pairs)
    caught = sum(alarm(*pair) for pair in pairs)
    yield Row(
        "`diff` of an engine that is stopped half of the time",
        f"{caught} of {SLOWED_RUNS} caught",
        f"{factors[0]:.1f} to {factors[-1]:.1f} times slower",
        "all",
        caught == SLOWED_RUNS,
    )


def run_at_half_speed(command: list[str]) -> int:
    engine = subprocess.Popen(command)
    while engine.poll() is None:
        for order in (signal.SIGSTOP, signal.SIGCONT):
            engine.send_signal(order)
            time.sleep(SLICE_SECONDS)
    return engine.returncode


if __name__ == "__main__":
    sys.exit(run_at_half_speed(sys.argv[1:]))
