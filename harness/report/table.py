"""The support table as data: builds by devices, with every verdict and its basis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from harness.compat.profile import Answer
from harness.matrix.cell import Cell
from harness.recipes.templates import fill
from harness.recipes.variant import OWN_VERSION, Variant
from harness.report.columns import Column
from harness.report.forecast import Forecast
from harness.results.identity import not_asked
from harness.results.inspection import Inspection
from harness.results.record import Result
from harness.results.repro_record import ReproResult
from harness.results.timeline import Timeline
from harness.support.secrets import masked_text
from harness.vocabulary import Status

PREDICTABLE = (
    "arch-mismatch", "ptx-too-new", "driver-too-old", "unsupported-arch-flag", "toolchain-mismatch",
)  # fmt: skip


@dataclass(frozen=True)
class Entry:
    """One cell on one device."""

    cell: Cell
    result: Result | None = None
    stale: bool = False  # the result is for an older image, model or launch
    prediction: Answer | None = None  # by the rules alone, for the measured driver
    timelines: tuple[Timeline, ...] = ()  # by runtime; none for a cell that ran only once

    @property
    def is_emulated(self) -> bool:
        return bool(self.result and self.result.emulated_name)

    @property
    def has_more_gpus(self) -> bool:
        """Whether it was emulated on more devices than its cell asks for."""
        emulated = self.result and self.result.emulated
        return bool(emulated and emulated.count != (self.cell.variant.gpu_count or 1))

    @property
    def has_verdict(self) -> bool:
        return self.status in ("pass", "fail")

    @property
    def flaky(self) -> bool:
        return not self.stale and any(timeline.flaky for timeline in self.timelines)

    @property
    def not_asked(self) -> list[str]:
        return not_asked(self.cell, self.result) if self.result and not self.stale else []

    @property
    def status(self) -> Status:
        return self.result.status if self.result and not self.stale else "not-run"

    @property
    def bears_out(self) -> bool | None:
        """Whether the measurement agrees with the prediction; None where either is missing."""
        result, answer = self.result, self.prediction
        if result is None or result.hunt or answer is None or answer.verdict == "unknown":
            return None
        if result.status == "pass":
            jit = answer.verdict == "runs-jit"
            return answer.verdict in ("runs", "runs-jit") and result.jit in (None, jit)
        if result.failure_class not in PREDICTABLE and answer.verdict in ("runs", "runs-jit"):
            return None  # the rules say nothing of a model's types, or of a kernel's numbers
        return answer.failure_class is not None and answer.failure_class in (
            result.failure_class,
            result.cause,
        )


@dataclass(frozen=True)
class Square:
    """One build on one device, over all its models."""

    column: Column
    entries: tuple[Entry, ...]
    forecast: Forecast | None
    emulations: tuple[Entry, ...] = ()  # all of this card, whether or not `entries` has them

    @property
    def runs(self) -> list[Entry]:
        """Every entry that has a result, the real ones first."""
        real = [entry for entry in self.entries if entry.result and not entry.is_emulated]
        return [*real, *self.emulations]

    @property
    def measured(self) -> "Square":
        """The square as it would be if nothing had been emulated."""
        entries = (Entry(entry.cell) if entry.is_emulated else entry for entry in self.entries)
        return Square(self.column, tuple(entries), self.forecast)

    @property
    def emulated(self) -> "Square":
        """The square by emulation alone, whatever the rules say of its driver."""
        own = {entry.cell: entry for entry in self.emulations if not entry.has_more_gpus}
        entries = (own.get(entry.cell, Entry(entry.cell)) for entry in self.entries)
        return Square(self.column, tuple(entries), self.forecast)

    def having(self, status: Status) -> list[Entry]:
        return [entry for entry in self.entries if entry.status == status]

    @property
    def hunts(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.cell.hunt]

    @property
    def without_hunts(self) -> "Square":
        """The square of its models. If they were all excluded, its hunts stand for them."""
        models = tuple(entry for entry in self.entries if not entry.cell.hunt)
        return replace(self, entries=models or self.entries)


@dataclass(frozen=True)
class Row:
    variant: Variant
    cells: tuple[Cell, ...]
    squares: dict[str, Square]  # by column key, for the columns that apply
    inspection: Inspection | None

    @property
    def experiment(self) -> bool:
        return all(cell.experiment for cell in self.cells)

    @cached_property
    def verdicts(self) -> list[Entry]:
        """Its current passes and failures on every device, real or emulated."""
        runs = (entry for square in self.squares.values() for entry in square.runs)
        return [entry for entry in runs if entry.has_verdict]

    @property
    def families(self) -> dict[str, bool]:
        """The families of reference models that it was measured with, and whether each passed
        wherever it ran."""
        passed: dict[str, bool] = {}
        for square in self.squares.values():
            for entry in square.entries:
                model, result = entry.cell.model, entry.result
                if not (model and model.spec.reference) or entry.cell.hunt:
                    continue
                if result and result.basis == "measured" and entry.status in ("pass", "fail"):
                    family = model.spec.reference
                    passed[family] = passed.get(family, True) and entry.status == "pass"
        return dict(sorted(passed.items()))

    @cached_property
    def title(self) -> str:
        variant = self.variant
        if self.cells[0].title:
            return masked_text(self.cells[0].title)
        parts = [variant.source.label if variant.source else _version_label(variant)]
        parts.append(variant.backend_title)
        parts += [variant.platform] if variant.platform else []
        parts += [f"torch {variant.torch}"] if variant.torch else []
        parts += [f"arch {variant.arch_list}"] if variant.arch_list else []
        return ", ".join([*parts, *(f"{axis} {value}" for axis, value in variant.extras)])


def _version_label(variant: Variant) -> str:
    label = variant.method.version_label
    if label is None or variant.shown_version == OWN_VERSION or variant.is_users_image:
        return variant.shown_version
    return fill(label, variant.template_values)


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    rows: list[Row]


@dataclass(frozen=True)
class Grid:
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    pruned: tuple[Cell, ...]
    unplanned: int  # stored results whose cells the matrix does not have
    title: str = "Support matrix"
    repros: tuple[ReproResult, ...] = ()

    @property
    def entries(self) -> list[Entry]:
        return [
            entry
            for row in self.rows
            for square in row.squares.values()
            for entry in square.entries
        ]

    def tables(self, experiments: bool) -> dict[str, list[Table]]:
        """For each engine, a table for each back end: CUDA first, and the CPU last."""
        found: dict[str, list[Table]] = {}
        for engine, rows in self.engines.items():
            by_kind: dict[tuple[bool, str, bool], list[Row]] = {}
            for row in (row for row in rows if row.experiment == experiments):
                variant = row.variant
                kind = not variant.uses_gpu, variant.backend or "", variant.on_software
                by_kind.setdefault(kind, []).append(row)
            for _, own in sorted(by_kind.items()):
                found.setdefault(engine, []).append(Table(self._columns_of(own), own))
        return found

    def _columns_of(self, rows: Sequence[Row]) -> list[Column]:
        """Nothing is forecast for a CPU, so a kind that these builds never ran on is left out."""
        columns = [column for column in self.columns if column.key in rows[0].squares]
        telling = [c for c in columns if c.card or any(row.squares[c.key].runs for row in rows)]
        return telling or columns[-1:]

    @property
    def engines(self) -> dict[str, list[Row]]:
        rows: dict[str, list[Row]] = {}
        for row in self.rows:
            rows.setdefault(row.variant.recipe.name, []).append(row)
        return rows
