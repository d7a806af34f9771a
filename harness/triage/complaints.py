"""Failures that have no signature: symptoms, and the plain words of the reporter."""

from collections.abc import Iterator
from typing import Any

from harness.diagnose.signatures import Finding, remedy_for
from harness.diagnose.text import line_around
from harness.triage.crashes import shows_a_crash
from harness.triage.environment import Environment
from harness.triage.prose import compiled, holds, said_at, title_of
from harness.triage.symptoms import loop_start, outgrown_mask
from harness.triage.tables import table
from harness.vocabulary import FailureClass

# A title outranks all other prose, and is outranked by any crash that a signature knows.
_IN_THE_TITLE = 1.12


def complaints(text: str, environment: Environment) -> Iterator[Finding]:
    """These rank below the signatures, because they may be only symptoms."""
    if (at := outgrown_mask(text, environment)) is not None:
        yield _finding(text, "context-overflow", at, 1.45)
    if (at := loop_start(text)) is not None:
        yield _finding(text, "degenerate-output", at, 1.4)
    title, crashed = title_of(text), shows_a_crash(text)
    if not (holds("<request>", title) or holds("<request_form>", text)):
        stated = (_stated(rule, title, text, crashed) for rule in table("complaints")["rules"])
        yield from sorted(filter(None, stated), key=lambda finding: -finding.strength)


def _stated(rule: dict[str, Any], title: str, text: str, crashed: bool) -> Finding | None:
    """Apply one rule of data/complaints.yaml, which explains its keys."""
    context = compiled(rule.get("report", "")).search(text)
    if context is None:
        return None
    rows, unless = rule.get("anywhere", []), rule.get("unless")
    at = said_at([*rule.get("title", []), *rows], title, unless, is_title=True)
    strength = float(rule.get("title_strength", _IN_THE_TITLE))
    is_aside = (crashed and "despite_errors" not in rule) or holds(rule.get("aside_if"), title)
    if at is None and not is_aside and not holds(rule.get("refuted_by"), text):
        at, strength = said_at(rows, text, unless), float(rule.get("strength", 1))
    if at is None or holds(rule.get("unless_report"), text):
        return None
    return _finding(text, rule["class"], context.start() if "quote" in rule else at, strength)


def _finding(text: str, failure_class: FailureClass, at: int, strength: float) -> Finding:
    evidence = line_around(text, at, 1)[:240]
    return Finding(failure_class, evidence, strength, at, remedy_for(failure_class))
