"""Every answer that the site's GPU and driver picker can give. Its script only looks them up."""

from dataclasses import dataclass, field

from harness.compat import facts
from harness.compat.gpus import Card, known_cards
from harness.compat.versions import branch
from harness.recipes.profile import profile_of
from harness.report.grid import Column, Grid, Row, Square, forecast
from harness.report.wording import MARKS, square_advice, square_label

_OLDER_BRANCHES = (470, 565)  # drivers that came with no toolkit in the tables


@dataclass
class _Answers:
    """Many GPUs and drivers share an answer, so each is stored once and named by its index."""

    indexes: dict[tuple[str, ...], int] = field(default_factory=dict)

    def index(self, square: Square) -> int:
        label = square_label(square)
        works = label.kind in ("pass", "surprise") or label.text in ("runs", "runs-jit")
        fails = label.kind in ("fail", "known") or (
            label.kind == "forecast" and label.text != "unknown"
        )
        group = "works" if works else "fails" if fails else "unknown"
        basis = label.basis or "not run"
        answer = (
            group,
            label.kind,
            MARKS.get(label.kind, ""),
            label.text,
            basis,
            *square_advice(square),
        )
        return self.indexes.setdefault(answer, len(self.indexes))


def picker_data(grid: Grid) -> dict[str, object]:
    rows = [row for row in grid.rows if row.variant.uses_gpu]
    listed = [column for column in grid.columns if column.card and column.card.capability]
    cards = {card.name: card for card in (*known_cards(), *(c.card for c in listed if c.card))}
    branches = {branch(kit.driver) for kit in facts.toolkits().values()} | set(_OLDER_BRANCHES)
    drivers = sorted(branches | {branch(column.driver) for column in listed if column.driver})
    # The rules see only a card's capability, and for some base images whether it is a GeForce.
    gated = any(profile_of(row.variant).base_cuda for row in rows)
    kind_of = {
        name: f"{card.capability}{'g' * (gated and card.consumer)}" for name, card in cards.items()
    }
    kinds = {kind_of[name]: card for name, card in cards.items()}
    answers = _Answers()
    tables: dict[object, tuple[int, dict[str, list[int]]]] = {}
    builds = []
    for row in rows:
        same = (
            profile_of(row.variant),
            row.inspection and row.inspection.model_dump_json(exclude={"image", "date"}),
        )
        if same not in tables:
            tables[same] = (
                len(tables),
                {kind: _forecasts(row, card, drivers, answers) for kind, card in kinds.items()},
            )
        measured = {
            f"{square.column.title}|{branch(square.column.driver)}": [key, answers.index(square)]
            for key, square in row.squares.items()
            if square.column.driver and any(entry.result for entry in square.entries)
        }
        builds.append({"id": row.variant.id, "table": tables[same][0], "measured": measured})
    return {
        "cards": kind_of,
        "drivers": drivers,
        "answers": list(answers.indexes),
        "tables": [table for _, table in tables.values()],
        "builds": builds,
    }


def _forecasts(row: Row, card: Card, drivers: list[int], answers: _Answers) -> list[int]:
    columns = (Column(card, str(driver)) for driver in drivers)
    return [answers.index(Square(c, (), forecast(row.variant, row.inspection, c))) for c in columns]
