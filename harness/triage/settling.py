"""Take one value from a report that may name several."""

import re
from collections.abc import Callable

# What may stand between a thing's name and its version.
LINKING_WORDS = (
    r"(?:[ _]?\(?(?:version|版本|is|was|nightly|用的|升级到了?|更新到了?|是|为)){0,3}"
    r"(?: -)?[ \t:=|'\"(]{0,40}v?"
)
# Advice and requirements name versions too, but not the reporter's.
_ADVICE = re.compile(
    r"(?:(?:requires?\b|needs?\b|at least|minimum|(?:update|upgrade|downgrade)(?: \w+){0,2} to|"
    r"需要|至少)\W{0,3}(?:\w+ ){0,2}|(?:supports? |支持 ?))$",
    re.IGNORECASE,
)
_OR_NEWER = re.compile(r"\+(?!\w)| or (?:newer|later|higher|above)|以上")


def settled(text: str, *tiers: str, clean: Callable[[str], str] = str) -> str | None:
    """Return the value from the first pattern that finds any, unless it finds two that conflict."""
    for pattern in tiers:
        values = {
            clean(match[1])
            for match in re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE)
            if not _ADVICE.search(text[max(0, match.start() - 40) : match.start()])
            and not _OR_NEWER.match(text, match.end())
        }
        if values:
            fullest = max(values, key=len)
            agree = all(f"{fullest}.".startswith(f"{value}.") for value in values)
            return fullest if agree else None
    return None
