"""The tables in data/, from which triage takes its words and patterns."""

from functools import cache
from pathlib import Path
from typing import Any

from harness.diagnose.signatures import Signature, read_data, signatures_in

_FOLDER = Path(__file__).with_name("data")


@cache
def table(name: str) -> Any:
    return read_data(_FOLDER / f"{name}.yaml")


def report_signatures() -> list[Signature]:
    return signatures_in(_FOLDER / "printed.yaml")


def engine_row(engine: str | None) -> dict[str, Any]:
    return dict(table("engines").get(engine, {}))
