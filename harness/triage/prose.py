"""Find what the reporter states, as against what they deny, suppose or ask for."""

import re
from functools import cache
from itertools import chain, islice

from harness.triage.tables import table

_REACH, _MOST_MENTIONS = 100, 200
_END = 25_000  # People write before a long log, and after it.
# Chinese has no spaces, so only a Latin letter makes a match the middle of a word.
_WORD_START = r"(?:(?<![a-z_/-])|(?=[^\x00-\x7f]))"
_CLAUSE_END = re.compile(r"(?<=[?？])|[\n;,。；！]|[.!](?= |$)|\bbut\b|但是?")
_FIRST_LINE = re.compile(r"\s{0,40}[^\n]{1,250}(?=\n|\Z)")
# A line that is marked as a heading is one, however it ends.
_SENTENCE = re.compile(r"^(?!\s*(?:# |Title:)).*(?:\. [A-Z]|\.\s*$|。)", re.DOTALL)
_BLANK_LINE = re.compile(r"\n\r?\n")


def title_of(text: str) -> str:
    """Return the first line, unless it is long or reads as the start of a paragraph."""
    line = _FIRST_LINE.match(text)
    if line is None or (_SENTENCE.search(line[0]) and not _BLANK_LINE.match(text, line.end())):
        return ""
    return line[0]


def holds(pattern: str | None, text: str) -> bool:
    return pattern is not None and bool(compiled(pattern).search(text))


def said_at(
    rows: list[list[str]], text: str, unless: str | None = None, is_title: bool = False
) -> int | None:
    """Return where the reporter first states, in one clause, all the stems of a row."""
    places, last_part = [], max(_END, len(text) - _END)
    for first, *others in rows:
        pattern = compiled(f"{_WORD_START}(?:{first})")
        mentions = chain(pattern.finditer(text, 0, _END), pattern.finditer(text, last_part))
        for match in islice(mentions, _MOST_MENTIONS):
            before = _CLAUSE_END.split(text[max(0, match.start() - _REACH) : match.start()])[-1]
            after = _CLAUSE_END.split(text[match.end() : match.end() + _REACH])[0]
            clause = before + match[0] + after
            if holds("<denied>", before) or holds("<supposed>", clause) or holds(unless, clause):
                continue
            # A title may name a function or a setting, which elsewhere marks a line of a log.
            if holds("<logged>", before) or (not is_title and holds("<code>", before)):
                continue
            if all(holds(f"{_WORD_START}(?:{stem})", clause) for stem in others):
                places.append(match.start())
    return min(places, default=None)


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Each <name> stands for an entry of data/words.yaml."""
    spelled_out = re.sub(r"<(\w+)>", lambda name: f"(?:{table('words')[name[1]]})", pattern)
    return re.compile(spelled_out, re.IGNORECASE)
