"""What is known to be wrong with a build: failed runs, hunts' findings, repros and `expect`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from harness.compat.gpus import model_name
from harness.matrix.cell import Cell, KnownFailure
from harness.recipes.variant import OWN_VERSION, Variant
from harness.report.table import PREDICTABLE, Entry, Grid, Row
from harness.results.expectation import rule_for
from harness.results.hunt_record import FindingRecord
from harness.results.record import Result
from harness.results.repro_record import ReproResult
from harness.vocabulary import WRONG_ANSWERS

# These say what a device or a machine lacks. The table has them, and they are no fault of the code.
_OF_ONE_DEVICE = (*PREDICTABLE, "cpu-isa", "gpu-oom", "host-oom", "gpu-unavailable", "gpu-feature")
_OF_ONE_BUILD = (*_OF_ONE_DEVICE, "build-error", "missing-library", "abi-mismatch", "cpu-fallback")
# Builds that differ only in these compile the same source, and start it in the same way.
_TOOLCHAIN = ("cuda", "arch_list", "torch", "python", "gcc", "toolkit", "cpu_isa", "base")
# These are added when a build starts. What is wrong without them is taken to be wrong with them.
_ADDED_AT_START = ("args", "env", "gpu_count", "workload", "vulkan_path")


@dataclass(frozen=True)
class Bug:
    origin: str  # run, hunt, repro or expect
    failure_class: str | None
    text: str
    passes_on: tuple[str, ...] = ()  # devices on which the same cell was seen to pass
    only_on: tuple[str, ...] = ()  # the GPUs to which the matrix limits it

    @property
    def is_wrong_output(self) -> bool:
        return self.failure_class in WRONG_ANSWERS

    def as_json(self) -> dict[str, object]:
        return {
            "origin": self.origin,
            "class": self.failure_class,
            "text": self.text,
            "wrong_output": self.is_wrong_output,
            "passes_on": self.passes_on,
            "only_on": self.only_on,
        }


def known_bugs(grid: Grid) -> dict[str, list[Bug]]:
    """Return each build's bugs by its id, with wrong output first."""
    failing: dict[object, list[Row]] = {}
    for row in grid.rows:
        if not row.experiment and any(entry.status == "fail" for entry in row.verdicts):
            failing.setdefault(_code_of(row.variant), []).append(row)
    found = {}
    for row in grid.rows:
        bugs = [*_failures(row, row), *_expectations(row), *_repros(row, grid.repros)]
        codes = dict.fromkeys([_code_of(row.variant), _code_of(row.variant, _ADDED_AT_START)])
        for other in chain.from_iterable(failing.get(code, ()) for code in codes):
            if other is not row:
                bugs += _failures(other, row)
        unique = dict.fromkeys(bugs)
        found[row.variant.id] = sorted(unique, key=lambda bug: not bug.is_wrong_output)
    return found


def bug_count(bugs: Sequence[Bug]) -> str:
    if not bugs:
        return ""
    wrong = ", with wrong output" if any(bug.is_wrong_output for bug in bugs) else ""
    return f"Known bugs: {len(bugs)}{wrong}."


def _code_of(variant: Variant, without: Sequence[str] = ()) -> object:
    left_out = (*_TOOLCHAIN, "checks", *without)
    rest = [item for item in variant.axes.items() if item[0] not in left_out]
    return variant.backend_name, tuple(rest)


def _failures(seen_in: Row, row: Row) -> Iterator[Bug]:
    """Yield the failures of `seen_in` that bear on `row`: itself, or a build of the same code."""
    is_own = seen_in is row
    build = "" if is_own else f", in another build of this code ({seen_in.title})"
    ignored = _OF_ONE_DEVICE if is_own else _OF_ONE_BUILD
    for entry in seen_in.verdicts:
        result, model = entry.result, entry.cell.model
        if result is None or result.hunt or entry.status != "fail":
            continue
        where = f"on {_device(result)}{build}"
        passes_on = _passes(row, entry.cell)
        if result.failure_class in ignored or (passes_on and not is_own):
            continue
        what = "A failure" if result.failure_class == "unknown" else str(result.failure_class)
        what += f" with {model.name}" if model else ""
        rule = _rule_of(entry)
        reason = f" {rule.reason}" if rule and rule.reason else ""
        others = tuple(device for device in passes_on if device != _card(result))
        yield Bug("run", result.failure_class, f"{what} {where}.{reason}", others)
    yield from _findings(seen_in, build, ignored)


def _findings(row: Row, build: str, ignored: Sequence[str]) -> Iterator[Bug]:
    """One finding is one bug, on however many cards the row's hunts met it."""
    sightings: dict[str, list[tuple[Cell, Result, FindingRecord]]] = {}
    for entry in row.verdicts:
        if entry.result and entry.result.hunt and entry.status == "fail":
            for finding in entry.result.hunt.findings:
                sightings.setdefault(finding.id, []).append((entry.cell, entry.result, finding))
    for seen in sightings.values():
        cell, result, finding = seen[0]
        if finding.failure_class in ignored:
            continue
        devices = ", ".join(dict.fromkeys(_device(each) for _, each, _ in seen))
        case = f"{finding.model} with {finding.spelt_settings}"
        rule = rule_for(cell, finding, *result.acting_gpu, result.cpu_level)
        reason = f" {rule.reason}" if rule and rule.reason else ""
        text = f"A hunt found {finding.failure_class} on {devices}{build}: {case}.{reason}"
        yield Bug("hunt", finding.failure_class, text)


def _rule_of(entry: Entry) -> KnownFailure | None:
    result = entry.result
    if result is None or not result.expected:
        return None
    return entry.cell.known_failure(*result.acting_gpu, result.cpu_level)


def _passes(row: Row, cell: Cell) -> tuple[str, ...]:
    """Name the devices on which the build passed with that cell's model."""
    model = cell.axes["model"]
    alike = (entry for entry in row.verdicts if entry.cell.axes["model"] == model)
    passed = (e.result for e in alike if e.result and e.status == "pass" and not e.flaky)
    return tuple(dict.fromkeys(map(_card, passed)))


def _card(result: Result) -> str:
    if result.emulated:
        return result.emulated.card
    return result.emulated_cpu or _real_device(result)


def _device(result: Result) -> str:
    return f"an emulated {result.emulated_name}" if result.emulated_name else _real_device(result)


def _real_device(result: Result) -> str:
    return model_name(result.gpu) if result.gpu else "CPU"


def _expectations(row: Row) -> Iterator[Bug]:
    """A rule that a run has put to the test is left to that run."""
    tested = {
        (entry.cell, rule)
        for entry in row.verdicts
        for rule in entry.cell.known_failures
        if entry.result and rule.applies_on(*entry.result.acting_gpu, entry.result.cpu_level)
    }
    models: dict[KnownFailure, list[str]] = {}
    for cell in row.cells:
        for rule in cell.known_failures:
            # A rule that names a finding says nothing of the cells that are not hunts.
            if (cell, rule) in tested or (rule.finding and not cell.hunt):
                continue
            names = models.setdefault(rule, [])
            if cell.model and not cell.hunt:
                names.append(cell.model.name)
    for rule, names in models.items():
        drivers = [f"driver {branch}" for branch in rule.branches]
        places = ", ".join([*rule.gpus, *drivers, *rule.cpu_levels])
        words = ["The matrix expects", rule.failure_class or "a failure"]
        words += [f"with {', '.join(names)}"] if names else []
        words += [f"on {places}"] if places else []
        text = f"{' '.join(words)}. {rule.reason or ''}".strip()
        yield Bug("expect", rule.failure_class, text, only_on=rule.gpus)


def _repros(row: Row, repros: Sequence[ReproResult]) -> Iterator[Bug]:
    for repro in repros:
        ran = (part for part in repro.parts if part.level == "upstream")
        triggers = [part.trigger.result for part in ran if part.verdict == "reproduced"]
        if any(_bears_on(row, trigger) for trigger in triggers):
            yield Bug("repro", repro.failure_class, f"Reproduced, as {repro.repro}: {repro.title}")


def _bears_on(row: Row, trigger: Result) -> bool:
    """A repro ran on this very image, or found a fault in the code of this release."""
    variant = row.variant
    if variant.runs_own_program:
        return False
    if row.cells[0].image.stands_for(trigger.image):
        return True
    if trigger.failure_class in _OF_ONE_BUILD or (trigger.gpu and not variant.uses_gpu):
        return False
    if trigger.gpu and (trigger.backend, trigger.software) != (
        variant.backend,
        variant.on_software,
    ):
        return False
    same = all(trigger.axes.get(a) == variant.axes[a] for a in ("engine", "version", "source"))
    return same and variant.version != OWN_VERSION
