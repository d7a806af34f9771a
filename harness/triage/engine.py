"""The engine that a report is about, the version that fails, and one that works."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from harness.compat.versions import numbers
from harness.triage.settling import LINKING_WORDS, settled
from harness.triage.tables import engine_row, table
from harness.triage.verdicts import Said, said_of

_VERSION = r"v?(\d{1,2}\.\d{1,2}\.\d{1,3}(?:[.-]?(?:post|rc)\d{1,2})?)"
_BUILDS = (
    r"(?:build|version)(?::| =) b?(\d{4,5}) \(",
    r"build(?::| =)? (\d{3,5}) \([\da-f]{7,12}\)",
    r"\(build (\d{4,5}), commit",
    r"(?<![a-z\d_.])b(\d{4,5})(?![a-z\d_])",
    r"\b(?:build|release|version):? (\d{4,5})\b",
)
# After any other word, a version is that thing's: "torch 2.4.0 works".
_UNOWNED = (
    r"(?:^|[\n,;。]|\. |\b(?:in|on|with|to|from|since|until|but|and|while|is|was|use|using|than)|"
    r"\b(?:the|in|with|to|on) (?:version|release)|[从到用在而但])[ \t]{0,3}"
)
_WORKS_IN_PART = r"\S* (?:only )?works (?:\w+ )?(?:with|without|on|for|when|if)\b"
_MOST_MENTIONS = 200


class Versions(NamedTuple):
    engine: str | None = None
    version: str | None = None
    good_version: str | None = None
    named: tuple[str, ...] = ()  # every release, whatever is said of it


def engine_in(text: str, engine: str | None = None) -> Versions:
    if engine:
        return _versions(text, engine)
    engines = table("engines")

    def showing(key: str) -> list[str]:
        rows = ((name, row[key]) for name, row in engines.items() if key in row)
        return [name for name, pattern in rows if re.search(f"(?i){pattern}", text)]

    shown = {*showing("names"), *showing("signs")}
    named = showing("itself") or [name for name in engines if name in shown]
    if not named:
        return Versions()
    found = [
        _versions(text, name) for name in (named if "rival" in engines[named[0]] else named[:1])
    ]
    return next((versions for versions in found if versions.version), found[0])


def _versions(text: str, engine: str) -> Versions:
    mentions = list(_judged_mentions(text, engine))
    named = tuple(sorted({version for version, _ in mentions}, key=numbers))
    bad = {version for version, said in mentions if said == "fails"}
    good = {version for version, said in mentions if said == "works"} - bad
    # "With -sm none, b8738 is fine" is about the reporter's own release, and not an earlier one.
    if named and named[-1] in good:
        is_in_part = re.search(re.escape(named[-1]) + _WORKS_IN_PART, text)
        if not bad and (is_in_part or len(named) > 1 or (named[-1], None) in mentions):
            good.remove(named[-1])
    for version in good:
        text = re.sub(rf"(?<![\d.]){re.escape(version)}(?!\.?\w)", "", text)
    stated = settled(text, *_patterns(engine)) or min(bad, key=numbers, default=None)
    if stated is None and good and len(named) == len(good) + 1:
        [stated] = set(named) - good
    return Versions(engine, stated, max(good, key=numbers, default=None), named)


def _judged_mentions(text: str, engine: str) -> Iterator[tuple[str, Said]]:
    patterns = _patterns(engine)
    if "builds" not in engine_row(engine):
        patterns.append(rf"{_UNOWNED}(?!\d\d\.){_VERSION}(?!\.?\d)")
    for pattern in patterns:
        for match in islice(re.finditer(pattern, text, re.IGNORECASE), _MOST_MENTIONS):
            yield match[1], said_of(text, *match.span(1))


def _patterns(engine: str) -> list[str]:
    row = engine_row(engine)
    if "builds" in row:
        return list(_BUILDS)
    name = f"(?:{row.get('names', re.escape(engine))})"
    return [
        *(words + _VERSION for words in row.get("version_after", ())),
        rf"{name}[,\s]{{0,3}}(?:version|版本)(?: is)?[\s:]{{1,40}}{_VERSION}",
        rf"{name}(?:,|-|-openai)?{LINKING_WORDS}{_VERSION}",
        r"(?:^|[^\w .]|[\u4e00-\u9fff]) ?v?(\d\.\d{1,2}(?:\.\d{1,3})?) ?版本"
        r"(?!的 ?(?!wheel|镜像)[a-z])",
    ]
