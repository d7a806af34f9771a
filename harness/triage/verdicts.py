"""Does the reporter plainly say that a version, flag or file works, or that it fails?

A clause that says neither, or both, settles nothing. `hunt --like` finds that out by experiment.
"""

import re
from typing import Literal

from harness.triage.prose import holds

Said = Literal["works", "works-without", "fails", None]

_REACH = 160
_CLAUSE_END = re.compile(r"(?i)[\n;。；!?]|,(?! commit)|\.(?= |$)|\b(?:but|while|and)\b|但|而| - ")


def said_of(text: str, start: int, end: int) -> Said:
    """Read the clause around a mention, or the line that introduces it with a colon."""
    leading = text[max(0, start - _REACH) : start]
    before = _CLAUSE_END.split(leading)[-1]
    after, *later = _CLAUSE_END.split(text[end : end + _REACH])
    if holds("<came_from>", before):
        return "works"
    verdict = _verdict(f"{before} {after}")
    is_left_out = holds("<without>", before)
    if verdict is None and is_left_out and later:  # "Without it, all is fine."
        verdict = _verdict(later[0])
    introduction = leading.rpartition("\n")[0].rstrip()
    if verdict is None and introduction.endswith(":"):
        verdict = _verdict(_CLAUSE_END.split(introduction)[-1])
    if is_left_out:
        return "works-without" if verdict == "works" else "works"
    return verdict


def _verdict(clause: str) -> Literal["works", "fails", None]:
    works, fails = holds("<is_good>", clause), holds("<is_bad>", clause)
    if works == fails:
        return None
    if holds("<negation>", clause):  # "It does not crash" leaves room for a wrong answer.
        return "fails" if works else None
    return "works" if works else "fails"
