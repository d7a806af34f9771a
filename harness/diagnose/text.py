"""Prepare logs for matching, and quote from them."""

import re

_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]{0,40}[ -/]{0,4}[@-~]|\x1b\][^\x07\n]{0,200}\x07")
# The same codes after a paste has lost or replaced the escape character.
_PASTED_CODE = re.compile(
    r"(?:[␛\ufffd]|\^\[|\\x1b|\\033|\\u001b)?\[(?:\d{1,3}(?:;\d{1,3}){0,5}m|[mK](?![a-z\]]))"
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_REACH = 160
_CHUNK = 1 << 20
_LETTERS_ONLY = bytes(byte if byte > 127 or chr(byte).isalpha() else 32 for byte in range(256))
_ERROR_LINE = re.compile(
    r"\w*(?:Error|Exception): |\berror\b[]: ]|\bfatal\b|assert|\bfailed\b|segmentation fault|abort",
    re.IGNORECASE,
)
_AFTERMATH = re.compile(
    r"^(?:ninja:|FAILED:|make\b|ERROR: (?:failed to|executor)|-+$)", re.IGNORECASE
)
_WARNING = re.compile(r"(?i:warning|\bwarn\b)|^(?:[\d.]+ )?W[ \d]")
_RAISED = re.compile(r"[\w.]*(?:Error|Exception): ")
_ABORT = re.compile(r"^\S+\.(?:c|cpp|cuh?|h):\d+: \S.{0,400}", re.MULTILINE)


def strip_terminal_codes(text: str) -> str:
    text = _TERMINAL_CODE.sub("", text) if "\x1b" in text else text
    return _PASTED_CODE.sub("", text) if "[0m" in text or "[m" in text else text


def strip_controls(text: str) -> str:
    """Drop every control character but tab and newline."""
    return _CONTROL.sub("", text)


def fold_case(text: str) -> str:
    """Lower the case and keep every position: one Turkish letter would grow in lower case."""
    return text.replace("\u0130", "I").lower()


class Wordlist:
    """A text's distinct words. A log repeats itself, so these rule most phrases out quickly."""

    def __init__(self, text: str) -> None:
        words: set[bytes] = set()
        for start in range(0, len(text), _CHUNK):
            words.update(self._split(text[start : start + _CHUNK + _REACH]))
        self._joined = b" ".join(words)

    @staticmethod
    def _split(text: str) -> list[bytes]:
        return text.encode(errors="replace").translate(_LETTERS_ONLY).split()

    def may_hold(self, phrase: str) -> bool:
        longest_first = sorted(self._split(phrase), key=len, reverse=True)
        return all(word in self._joined for word in longest_first)


def line_around(text: str, at: int, length: int) -> str:
    """Return the line of a match, or of a very long line the part near it."""
    earliest, latest = max(0, at - _REACH), at + length + _REACH
    start = max(text.rfind("\n", earliest, at) + 1, earliest)
    end = text.find("\n", at + length, latest)
    return text[start : end if end >= 0 else latest].strip()


def is_warning(line: str) -> bool:
    return bool(_WARNING.search(line))


def telling_line(log: str, among_last: int | None = None) -> str | None:
    """Return the line that most likely explains a failure that has no signature."""
    lines = [line.strip()[:400] for line in log[-100_000:].splitlines() if line.strip()]
    errors = [
        line
        for line in lines[-among_last if among_last else 0 :]
        if _ERROR_LINE.search(line) and not _AFTERMATH.search(line) and not is_warning(line)
    ]
    # Python puts the cause last; compilers and C programs put it first.
    raised = [line for line in errors if _RAISED.match(line)]
    return next(iter([*raised[-1:], *errors]), None)


def abort_line(log: str) -> str | None:
    """GGML_ABORT prints its place in the source, and then any words that its caller chose."""
    return next(reversed(_ABORT.findall(log[-100_000:])), None)


def excerpt(log: str, evidence: str | None, lines: int = 30) -> str:
    """Return the lines that lead up to the evidence and follow it, or else the last ones."""
    at = log.find(evidence) if evidence else -1
    after = log[at : at + 20_000].splitlines()[: lines // 3] if at >= 0 else []
    before = (log[max(0, at - 20_000) : at] if at >= 0 else log[-20_000:].rstrip()).split("\n")
    if after:
        after[0] = before.pop() + after[0]
    return "\n".join(line[:300].rstrip() for line in [*before[len(after) - lines :], *after])
