"""What a hunt tried and found, as `hunt --json` prints it and a result stores it."""

from pydantic import Field

from harness.results.base import Record, StoredClass
from harness.vocabulary import Basis


class KernelCoverage(Record):
    """How many of its CUDA kernels an engine launched. A family is a function's instances."""

    registered: int = 0
    launched: int = 0
    families: int = 0
    unreached_families: list[str] = []
    unknown_because: str | None = None

    def describe(self) -> str:
        if self.unknown_because:
            return f"kernel coverage is unknown: {self.unknown_because}"
        reached = self.families - len(self.unreached_families)
        return (
            f"launched {self.launched:,} of {self.registered:,} CUDA kernels, "
            f"in {reached} of {self.families} families."
        )


class FindingRecord(Record):
    """One cause of failure, shrunk to the least that shows it."""

    id: str
    failure_class: StoredClass = Field(alias="class")
    case: str  # as `hunt --case` takes it
    model: str  # as `--model` takes it
    args: str = ""
    env: str = ""
    settings: dict[str, str] = {}
    emulate: str | None = None  # the card that the GPU stood in for
    gpus: list[str] = []  # those of a cluster's that showed it
    workload: str
    summary: str
    evidence: str
    control: str | None = None  # the nearest case that passes
    workaround: str | None = None  # as NAME=VALUE, a switch with which the case passes
    also: list[str] = []  # cases that are wrong in a like way, or have the same workaround
    shrunk: bool = True
    reruns: int = 0  # alone on its device
    recurrences: int = 0
    first_case: int
    first_seconds: float
    expected: bool = False
    rerun: str
    repro: str | None = None  # its folder

    @property
    def spelt_settings(self) -> str:
        """In the engine's words, unless they go into a request that sets it up."""
        named = ", ".join(f"{name}={value}" for name, value in self.settings.items())
        return " ".join(filter(None, [self.env, self.args])) or named or "the defaults"

    @property
    def recurs(self) -> str:
        if not self.shrunk:
            return "not tried, as the hunt ended before it was shrunk"
        return f"{self.recurrences} of {self.reruns} runs alone"


class HuntCoverage(Record):
    pairs: int = 0
    pairs_in_all: int = 0
    models: list[str] = []
    kernels: KernelCoverage | None = None


class HuntRecord(Record):
    """What `hunt` returns. docs/hunt.md describes each field."""

    seed: int
    basis: Basis = "measured"
    gpu: str | None = None  # the real one
    emulated: list[str] = []  # the cards that it stood in for
    cases: int
    outcomes: dict[str, int] = {}
    set_aside: dict[str, int] = {}  # the commonest reasons why a case gave no verdict
    runs: int = 0  # starts of the engine, with those for shrinking
    seconds: float = 0
    cases_a_minute: float = 0
    interrupted: bool = False
    coverage: HuntCoverage
    findings: list[FindingRecord] = []

    @property
    def headline(self) -> str:
        found = len(self.findings)
        words = f"{self.cases} case{'s' * (self.cases != 1)}, {found} finding{'s' * (found != 1)}"
        kernels = self.coverage.kernels
        if kernels and kernels.registered:
            words += f", {kernels.launched / kernels.registered:.0%} of kernels"
        return f"{words}, interrupted" if self.interrupted else words
