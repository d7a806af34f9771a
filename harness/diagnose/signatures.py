"""Match failure signatures against a log or a report, in time linear in its size."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from harness.diagnose.text import Wordlist, fold_case, line_around, strip_terminal_codes
from harness.vocabulary import FailureClass

# Beyond this, more occurrences of one phrase that all fail their conditions are noise.
_MAX_TRIES = 2000
_NEAR = 600
_FOLDER = Path(__file__).parent
_NEXT_LINE = re.compile(r"\n\s{0,40}(?=\S)")


@dataclass(frozen=True)
class Signature:
    failure_class: FailureClass
    phrases: tuple[str, ...]
    line: re.Pattern[str] | None
    unless: re.Pattern[str] | None
    near: re.Pattern[str] | None
    undone: re.Pattern[str] | None
    strength: float
    remedy: str | None
    remedy_zh: str | None
    asked: re.Pattern[str] | None = None
    limit: re.Pattern[str] | None = None
    quotes_next: bool = False

    def accepts(self, line: str, text: str, at: int) -> bool:
        return bool(
            (self.line is None or self.line.search(line))
            and not (self.unless and self.unless.search(line))
            and (self.near is None or self.near.search(text, max(0, at - _NEAR), at + _NEAR))
            and not (self.undone and self.undone.search(text, at, at + _NEAR))
            and not self.is_denied(line)
        )

    def is_denied(self, line: str) -> bool:
        """True where the line's own numbers are within the limit that it says they exceed."""
        asked, limit = (p and p.search(line) for p in (self.asked, self.limit))
        return bool(asked and limit and int(asked[1]) < int(limit[1]))

    def quoted(self, line: str, text: str, at: int) -> str:
        following = self.quotes_next and line.endswith(":") and _NEXT_LINE.search(text, at)
        return line_around(text, following.end(), 1) if following else line


@dataclass(frozen=True)
class Finding:
    failure_class: FailureClass
    evidence: str
    strength: float
    position: int
    remedy: str
    remedy_zh: str | None = None  # only where the remedy is the signature's own
    phrase: str | None = None  # the signature's text; None where no tool printed the evidence


def read_data(path: Path) -> Any:
    return yaml.load(path.read_text("utf-8"), getattr(yaml, "CBaseLoader", yaml.BaseLoader))


def pattern(text: str | None) -> re.Pattern[str] | None:
    return re.compile(text, re.IGNORECASE) if text else None


@cache
def data_file(name: str) -> Any:
    return read_data(_FOLDER / f"{name}.yaml")


@cache
def signatures() -> list[Signature]:
    paths = sorted(_FOLDER.glob("signatures/*.yaml"))
    return [signature for path in paths for signature in signatures_in(path)]


@cache
def signatures_in(path: Path) -> list[Signature]:
    return [
        Signature(
            row["class"],
            tuple(row["find"]),
            pattern(row.get("line")),
            pattern(row.get("unless")),
            pattern(row.get("near")),
            pattern(row.get("undone")),
            float(row.get("strength", 3)),
            row.get("remedy"),
            row.get("zh"),
            pattern(row.get("asked")),
            pattern(row.get("limit")),
            row.get("quote") == "next",
        )
        for row in read_data(path)
    ]


@cache
def _fatal() -> re.Pattern[str]:
    return re.compile(f"^(?:{'|'.join(data_file('fatal'))})", re.MULTILINE)


def fatal_lines(log: str, own_pattern: str | None = None) -> list[str]:
    """Return the lines after which an engine does no more work, even if its process lives on."""
    text = strip_terminal_codes(log)
    own = re.finditer(own_pattern, text, re.MULTILINE) if own_pattern else ()
    return [line_around(text, m.start(), len(m[0])) for m in (*_fatal().finditer(text), *own)]


def remedy_for(failure_class: FailureClass) -> str:
    return str(data_file("classes")["classes"][failure_class]["remedy"])


def remedy_on_cpu(failure_class: FailureClass, remedy: str) -> str:
    """Some classes' own remedies only make sense to someone who ran on a GPU."""
    if remedy != remedy_for(failure_class):
        return remedy
    return str(data_file("classes")["classes"][failure_class].get("remedy_on_cpu", remedy))


def diagnose(text: str, extra: Sequence[Signature] = ()) -> list[Finding]:
    """Return one finding for each class that shows: the strongest first, then the earliest."""
    text = strip_terminal_codes(text)
    folded = fold_case(text)
    words = Wordlist(folded)
    known = [*signatures(), *extra]
    found = [hit for signature in known for hit in _matches(signature, text, folded, words)]
    best: dict[FailureClass, Finding] = {}
    for finding in sorted(found, key=lambda finding: (-finding.strength, finding.position)):
        best.setdefault(finding.failure_class, finding)
    return list(best.values())


def _matches(signature: Signature, text: str, folded: str, words: Wordlist) -> Iterator[Finding]:
    remedy = signature.remedy or remedy_for(signature.failure_class)
    for phrase in filter(words.may_hold, signature.phrases):
        at = folded.find(phrase)
        for _ in range(_MAX_TRIES):
            if at < 0:
                break
            if signature.accepts(line := line_around(text, at, len(phrase)), text, at):
                yield Finding(
                    signature.failure_class,
                    signature.quoted(line, text, at),
                    signature.strength,
                    at,
                    remedy,
                    signature.remedy_zh,
                    phrase,
                )
                break
            at = folded.find(phrase, at + len(phrase))
