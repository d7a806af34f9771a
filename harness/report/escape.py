"""Write any text into markdown so that it stays text."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from harness.diagnose.text import strip_controls

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_ACTIVE = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=\bwww)\.")


def text(value: object) -> str:
    return _escaped(str(value))


@lru_cache(maxsize=4096)  # a table repeats few texts many times
def _escaped(value: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", _flat(value).translate(_ENTITIES))


def _flat(value: str) -> str:
    return strip_controls(" ".join(value.split()))


def _fence(value: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", value))])


def code(value: str) -> str:
    """A code span. One that holds markup is escaped text instead, which no renderer misreads."""
    flat = _flat(value)
    if re.search(r"[<>|`]", flat):
        return f"<code>{text(flat)}</code>"
    return f"`{flat}`" if flat else ""


def block(value: str, language: str = "text") -> str:
    value = strip_controls(re.sub("\r\n?", "\n", value))
    fence = _fence(value, 3)
    return f"{fence}{language}\n{value.rstrip()}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], centred_from: int = 99) -> str:
    """Lay out cells that are already markdown."""
    rule = [":-:" if index >= centred_from else "---" for index in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
