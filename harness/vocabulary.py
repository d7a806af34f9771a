"""The words that run, predict, repro and triage share."""

from typing import Literal, NamedTuple, get_args

FailureClass = Literal[
    "arch-mismatch",
    "ptx-too-new",
    "driver-too-old",
    "driver-mismatch",
    "gpu-unavailable",
    "cpu-fallback",
    "missing-library",
    "abi-mismatch",
    "cpu-isa",
    "gpu-oom",
    "host-oom",
    "context-overflow",
    "numa",
    "model-unsupported",
    "model-corrupt",
    "unsupported-arch-flag",
    "toolchain-mismatch",
    "degenerate-output",
    "wrong-output",
    "kernel-fault",
    "native-crash",
    "python-dependency",
    "build-error",
    "gpu-feature",
    "multi-gpu-comm",
    "unused-gpu",
    "other-backend",
    "bad-argument",
    "download-failed",
    "slow",
    "hang",
    "unknown",
]
FAILURE_CLASSES: tuple[FailureClass, ...] = get_args(FailureClass)
WRONG_ANSWERS: tuple[FailureClass, ...] = ("wrong-output", "degenerate-output")
Status = Literal["pass", "fail", "error", "not-run"]
Basis = Literal["measured", "emulated", "inspected", "predicted"]
Verdict = Literal["runs", "runs-jit", "fails", "unbuildable", "unknown"]
Level = Literal["upstream", "mechanism", "static"]
LEVELS: tuple[Level, ...] = get_args(Level)
ReproVerdict = Literal[
    "reproduced",
    "confirmed-statically",
    "not-reproduced",
    "failed-differently",
    "control-failed",
    "could-not-run",
]

CPU = "cpu"  # the `cuda` value of a cell that uses no GPU
# The `image` of a cell that is a command of this machine's, and of one that is a running server.
LOCAL_COMMAND, RUNNING_SERVER = "command", "running-server"
CPU_ISAS = ("generic", "avx2", "avx512")  # every build that takes `cpu_isa` knows these

ANY_MODEL = ("canary", "reference", "real")


class Demand(NamedTuple):
    """Raise a revision when passing starts to mean more. Stored results then stay standing, marked
    as not asked this, until a machine that can measure them runs them again."""

    revision: int
    models: tuple[str, ...] = ("reference",)  # the kinds that it suits; see `Model.kind`


# What `checks:` chooses from, in the order that they run. harness/checks/registry.py has the code.
CHECK_DEMANDS = {
    "stream": Demand(2, ANY_MODEL),
    "answer": Demand(1, ANY_MODEL),
    "short-prompts": Demand(1),
    "medium-prompts": Demand(1),
    "second-turn": Demand(1),
    "repeat": Demand(1),
    "parallel": Demand(1),
    "edits": Demand(1),
    "long-reply": Demand(1),
    "json": Demand(1),
    "embeddings": Demand(1, ("embedding",)),
    "long-prompts": Demand(1, ("canary", "reference")),
    "longest-prompts": Demand(1),
    "overflow": Demand(1, ANY_MODEL),
}
CHECKS = tuple(CHECK_DEMANDS)
# What a server is held to whatever `checks:` says. A judge's revision stands for all its checks.
OTHER_DEMANDS = {
    "canary-judge": Demand(1, ("canary",)),
    "reference-judge": Demand(2, ("reference", "embedding")),
    "real-judge": Demand(1, ("real",)),
    "speed": Demand(2, ANY_MODEL),
    "gpu": Demand(1, ANY_MODEL),
}
HUNT_REVISION = 1  # raise it when a seed draws other cases, or more of them count as findings
BASELINE_CHECK, BASELINE_REVISION = "baseline", 1
SPREAD_REVISION = 1  # of the check that each of several GPUs holds weights
# Engines deal out layers by free memory, so with one block each, a GPU may well get none.
BLOCKS_PER_GPU = 2
PARALLEL_REQUESTS = 4
WORKLOAD_CHECK = "request"  # a step of a cell's own workload is named so, with its number
