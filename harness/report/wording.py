"""The words for each state of a square, shared by every kind of report."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness.compat.gpus import model_name
from harness.matrix.cell import Cell
from harness.report.forecast import Forecast
from harness.report.table import Entry, Grid, Row, Square
from harness.results.hunt_record import HuntRecord
from harness.results.inspection import Inspection
from harness.results.record import Result
from harness.vocabulary import Basis

Kind = Literal[
    "pass", "flaky", "fail", "known", "surprise", "error",  # what a run gave
    "should-run", "should-fail", "unsure", "stale", "not-run",
]  # fmt: skip
MARKS: dict[Kind, str] = {
    "pass": "✅", "flaky": "🔁", "fail": "❌", "known": "⛔", "surprise": "❗", "error": "⚠️",
}  # fmt: skip
# Other shapes than a measurement's. The site colours its own, which markdown cannot do.
SITE_MARKS: dict[Kind, str] = MARKS | {"should-run": "✓", "should-fail": "✗", "unsure": "?"}
FORECAST_MARKS: dict[Kind, str] = {"should-run": "☑️", "should-fail": "🔻", "unsure": "❔"}
EMULATED_MARKS: dict[Kind, str] = {"pass": "🔷", "fail": "🔶", "known": "🔶"}
_FORECAST_KINDS: dict[str, Kind] = {
    "runs": "should-run",
    "runs-jit": "should-run",
    "unknown": "unsure",
}


@dataclass(frozen=True)
class Label:
    kind: Kind
    text: str
    detail: str = ""
    basis: Basis | None = None

    def mark(self, marks: Mapping[Kind, str] = SITE_MARKS) -> str:
        if self.basis == "emulated" and self.kind in EMULATED_MARKS:
            return EMULATED_MARKS[self.kind]
        return marks.get(self.kind, "")


def _joined(*details: str) -> str:
    return ", ".join(filter(None, details))


def emulation_words(results: Sequence[Result]) -> str:
    """Name the real GPUs that stood in, for those of the results that were emulated."""
    emulated = [result for result in results if result.emulated_name]
    if not emulated:
        return ""
    hosts = " and ".join(dict.fromkeys(model_name(result.gpu or "qemu") for result in emulated))
    rebuilt = any(result.emulated and result.emulated.ptx_build for result in emulated)
    partly = "partly " if len(emulated) < len(results) else ""
    return _joined(f"{partly}emulated on {hosts}", "as a PTX build" if rebuilt else "")


def entry_label(entry: Entry) -> Label:
    return _with_basis(_run_label(entry), [entry])


def _with_basis(label: Label, entries: Sequence[Entry]) -> Label:
    """A verdict on several runs is only as strong as the weakest of them."""
    words = emulation_words([entry.result for entry in entries if entry.result])
    if not words:
        return label
    return replace(label, detail=_joined(words, label.detail), basis="emulated")


def _run_label(entry: Entry, with_others: Sequence[Entry] = ()) -> Label:
    """The label also names what any of `with_others` left out."""
    result = entry.result
    if result is None:
        return Label("not-run", "not run")
    said = (
        str(result.failure_class)
        if result.status == "fail"
        else "pass (JIT)"
        if result.jit
        else result.status
    )
    if entry.stale:
        return Label("stale", "stale", f"was {said}")
    if result.status == "error":
        return Label("error", "error")
    if result.hunt:
        return _hunt_label(entry, result, result.hunt)
    if result.status == "pass":
        kind: Kind = "surprise" if not result.expected else "flaky" if entry.flaky else "pass"
        details = [
            "" if result.expected else "unexpected",
            _commit(entry.cell, result),
            _share(result),
            *_news(entry),
            *_left_out(with_others or [entry]),
        ]
        return Label(
            kind,
            "flaky" if kind == "flaky" else said,
            ", ".join(filter(None, details)),
            result.basis,
        )
    details = [
        _commit(entry.cell, result),
        "known" if result.expected else "",
        "inspected" if result.basis == "inspected" else "",
        "flaky" if entry.flaky else "",
        *_news(entry),
        *_left_out(with_others or [entry]),
    ]
    return Label(
        "known" if result.expected else "fail", said, ", ".join(filter(None, details)), result.basis
    )


def _hunt_label(entry: Entry, result: Result, hunt: HuntRecord) -> Label:
    detail = ", ".join([hunt.headline, *_left_out([entry])])
    if not hunt.findings:
        return Label("pass", "pass", detail, result.basis)
    new = [finding for finding in hunt.findings if not finding.expected]
    if new:
        return Label("fail", new[0].failure_class, detail, result.basis)
    return Label("known", hunt.findings[0].failure_class, f"{detail}, known", result.basis)


def _left_out(entries: Sequence[Entry]) -> list[str]:
    """Name the checks that a verdict does not rest on in full."""
    passes = (e.result for e in entries if e.result and e.result.status == "pass")
    checks = [check for result in passes for check in result.checks]
    kinds = {
        "not asked": [name for entry in entries for name in entry.not_asked],
        "skipped": [check.name for check in checks if check.status == "skipped"],
        "weakened": [check.name for check in checks if check.weakened],
    }
    said = []
    for kind, found in kinds.items():
        names = list(dict.fromkeys(found))
        if kind == "weakened" and len(names) > 2:  # one cause often weakens nearly all
            names = [f"{len(names)} checks"]
        if names:
            said.append(f"{kind}: {' · '.join(names)}")
    return said


def _news(entry: Entry) -> list[str]:
    steps = (
        (word, step)
        for timeline in entry.timelines
        for word, step in (("since", timeline.regressed), ("slower since", timeline.slowed))
    )
    return [f"{word} {step.event.date[:10]}" for word, step in steps if step][:1]


def forecast_label(forecast: Forecast, more: str = "") -> Label:
    kind = _FORECAST_KINDS.get(forecast.answer.verdict, "should-fail")
    return Label(kind, forecast.answer.headline, forecast.basis + more, forecast.basis)


def _share(result: Result) -> str:
    figures = {name: value for check in result.checks for name, value in check.metrics.items()}
    on_gpu, layers = figures.get("layers_on_gpu", 0), figures.get("layers", 0)
    holders, gpus = figures.get("gpus_with_weights"), figures.get("gpus", 0)
    return _joined(
        f"{on_gpu:g} of {layers:g} layers on the GPU" if on_gpu < layers else "",
        f"weights on {holders:g} of {gpus:g} GPUs" if holders and holders < gpus else "",
    )


def _commit(cell: Cell, result: Result) -> str:
    """A branch may have moved since, which a report cannot see, so it names what was measured."""
    found = re.search(r"\(([0-9a-f]{7})[0-9a-f]*\)$", result.provenance.get("source", ""))
    return f"at {found[1]}" if found and cell.image.floating else ""


def square_label(square: Square) -> Label:
    label = _label_with_hunts(square)
    details = [label.detail, *_emulations_beside(square)]
    return replace(label, detail="; ".join(filter(None, details)))


def _emulations_beside(square: Square) -> list[str]:
    """Name the emulated verdicts that are not the square's own, and that nothing measured hides."""
    open_cells = {entry.cell for entry in square.entries if not entry.has_verdict}
    beside: dict[str, list[Entry]] = {}
    for entry in square.emulations:
        if not (entry.has_verdict and entry.result and entry.result.emulated):
            continue
        if entry.has_more_gpus:
            beside.setdefault(f"emulated as {entry.result.emulated.name}", []).append(entry)
        elif entry.cell in open_cells:
            beside.setdefault("emulated, which cannot test that", []).append(entry)
    said = []
    for how, entries in beside.items():
        worst = next((entry for entry in entries if entry.status == "fail"), entries[0])
        said.append(f"{_run_label(worst).text} when {how}")
    return said


def _label_with_hunts(square: Square) -> Label:
    """A hunt's figures stand beside the models' verdict, which only a new finding overturns."""
    label = _label_of_models(square.without_hunts)
    for entry in square.hunts:
        if entry in square.without_hunts.entries:
            continue
        hunt = entry_label(entry)
        if hunt.kind == "fail" and label.kind != "fail":
            label = replace(hunt, detail=_models_beside_a_finding(square))
        elif entry.result is None and label.basis not in ("measured", "emulated"):
            continue  # nothing of this build was run here
        figures = hunt.detail if entry.result and entry.result.hunt and not entry.stale else ""
        details = [label.detail, f"hunt: {figures or hunt.text}"]
        label = replace(label, detail="; ".join(filter(None, details)))
    return label


def _models_beside_a_finding(square: Square) -> str:
    models = square.without_hunts
    passed = len(models.having("pass"))
    return f"{passed} of {len(models.entries)} models passed" if passed else ""


def _label_of_models(square: Square) -> Label:
    """The worst news among the models. It is a pass only if every one of them passed."""
    entries = sorted(square.entries, key=lambda entry: entry.is_emulated)  # the measured first
    labels = [_run_label(entry) for entry in entries]
    of_kind: dict[Kind, list[Entry]] = {}
    for entry, label in zip(entries, labels, strict=True):
        of_kind.setdefault(label.kind, []).append(entry)
    order: tuple[Kind, ...] = ("fail", "surprise", "known", "flaky", "error")
    worst = next((of_kind[kind] for kind in order if kind in of_kind), None)
    passed = of_kind.get("pass", [])
    if worst or 0 < len(passed) == len(labels):
        label = entry_label(worst[0]) if worst else _with_basis(_label_of_passes(square), passed)
        count = f"{len(worst or passed)} of {len(labels)} models" if len(labels) > 1 else ""
        if count and label.kind in ("fail", "known"):
            count += " failed"
        return replace(label, detail=_joined(label.detail, count))
    if passed:
        share = f"{len(passed)} of {len(labels)} models passed"
        return _with_basis(Label("not-run", "partly run", share), passed)
    stale = next((label for label in labels if label.kind == "stale"), None)
    if square.forecast:
        return forecast_label(square.forecast, f"; stale, {stale.detail}" if stale else "")
    return stale or Label("not-run", "not run")


def _label_of_passes(square: Square) -> Label:
    """The pass with most to say speaks for all, and names what any of them left out."""
    labels = (_run_label(entry, square.entries) for entry in square.entries)
    return max(labels, key=lambda label: len(label.detail))


def unmeasured(row: Row) -> dict[Forecast | None, list[Square]]:
    """Devices that share a forecast are listed together, so that its advice is given once."""
    alike: dict[Forecast | None, list[Square]] = {}
    for square in row.squares.values():
        if square.having("not-run"):
            alike.setdefault(square.forecast, []).append(square)
    return alike


def measured_families(row: Row) -> str:
    names = (name if passed else f"{name} (failed)" for name, passed in row.families.items())
    return f"Families measured: {', '.join(names)}." if row.families else ""


def prediction_score(grid: Grid) -> str | None:
    """The count alone would flatter: many cells share an image, and most may be of one probe."""
    compared = [entry for entry in grid.entries if entry.bears_out is not None]
    if not compared:
        return None
    confirmed = sum(bool(entry.bears_out) for entry in compared)
    images = {entry.cell.image.name: entry.cell.variant.recipe.name for entry in compared}
    gpus = dict.fromkeys(model_name(e.result.gpu) for e in compared if e.result and e.result.gpu)
    scope = f"{len(images)} image{'s' * (len(images) != 1)} on {', '.join(gpus)}"
    by_engine = Counter(images.values())
    if len(by_engine) > 1:
        scope += ": " + ", ".join(f"{count} of {name}" for name, count in by_engine.most_common())
    return (
        f"Measurements on GPUs confirm {confirmed} of {len(compared)} predictions. "
        f"They cover {scope}."
    )


def unresolved_libraries(inspection: Inspection | None) -> str:
    lacking = (
        [f"{name} (for {file})" for name, file in inspection.unresolved.items()]
        if inspection
        else []
    )
    more = f" and {len(lacking) - 10} more" if lacking[10:] else ""
    return f"Libraries that cannot be resolved: {', '.join(lacking[:10])}{more}." if lacking else ""
