"""Find the GPUs that a report says it ran on."""

import re
from collections.abc import Iterator

from harness.compat.gpus import candidates

# A processor and a card, as in "13900k+4090".
_AFTER_A_CPU = r"(?<=\d{4}[A-Za-z]\+)"
_NAME = re.compile(
    r"(?:(?<![A-Za-z0-9_./=@+-])|(?<=gpu=)|(?<=gpu==)|(?=NVIDIA |GeForce )|"
    r"(?<=[a-z\d][+/])(?=(?:\d[x*])?[RG]TX|[AHV]100)|(?<=GPU)(?=[RG]TX)|"
    rf"(?P<paired>{_AFTER_A_CPU})(?=\d0[5-9]0))"
    r"(?P<count>\d{1,2} ?[x*×] ?)?"
    r"(?P<name>(?P<vendor>NVIDIA[ -]|NVID[AE]{1,2} |(?:NV|NVIDIA|GPU)(?=\d{4}))?"
    r"(?P<line>(?:(?:GeForce|Tesla|Quadro|RTX|GTX|GT(?= ?\d{3})|PRO|"
    r"Jetson(?: AGX)?|CMP)[ -]?){0,3})"
    r"(?P<model>[A-Z]{0,2}\d{1,4}(?:HX|[SGD])?|TITAN(?: (?:RTX|Xp|X|V)\b)?|Orin(?: Nano)?)"
    r"(?P<edition>(?:[ -]?(?:Ti|SUPER|Ada|SFF|(?:Workstation )?PRO|Blackwell|D)(?![a-z])){0,3})"
    r"(?-i:(?: Generation)?(?: Laptop GPU)?(?:(?: \d\dGB)? (?:PCIe|HBM3e?|NVL))?)"
    r"(?:-(?:SXM\d?|PCIE|\d{2}GB?|3e|100)){0,2})(?![A-WYZa-wyz0-9_]|\.\d|[-/]\w)",
    re.IGNORECASE,
)
_BY_A_TOOL = re.compile(
    r"(?:Device \d+:|vulkan: \d+ =|GPU \d+:|CUDA\d+ ?[(:]|\|\s+\d+\s|Warning:)\s*$"
)
_GPU_WORD = re.compile(
    r"gpu|card|vram|显卡|显存|[张块]|\d\d ?GB?(?![a-z])|^\s?[x*×] ?\d", re.IGNORECASE
)
_POSSESSED = re.compile(
    r"(?:\b(?:my|our|an?|one|two|four|dual|single|on|on the|with|using|and|\dx)\s|"
    r"[\u4e00-\u9fff,] ?)$",
    re.IGNORECASE,
)
_A_QUANTITY = re.compile(
    r"\s?(?:[kmg]i?b\b|tokens?|ms\b|bytes|cache|layers|steps|rows|lines|个|x ?\d{3})", re.IGNORECASE
)
_A_LABEL = re.compile(r"(?:port|line|pid|process|端口|rank)\W{0,2}$|\S:$", re.IGNORECASE)
_ELSEWHERE = re.compile(
    r"(?<!not )(?<!n't )(?<!longer )(?<!never )\bwork(?:s|ed)?\b|"
    r"\bfine\b|\bfrom (?:an? |my )?$|"
    r"instead of|colleague|friend|(?<!无法)(?<!不能)(?<!不)正常|没问题|同事|朋友",
    re.IGNORECASE,
)
_ANOTHER_MACHINE = re.compile(r"(?i)\b(?:old|other|another|previous) (?:machine|pc|box)[^.\n]*$")
_ANOTHER_PRODUCT = re.compile(
    r"(?:optiplex|precision|latitude|inspiron|thinkstation|thinkpad|"
    r"xeon|gold|silver|epyc|ryzen|core|radeon|rx|apple) $",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[\n;,。；]|\. |，|\bbut\b|\band (?=\w*(?:fail|crash|work))")
_A_FAMILY = re.compile(r"(?:(?<=\D[1-5]0)|(?<=[1-5]000)) ?(?:series|系列?(?!统))", re.IGNORECASE)
_COMMON_WORDS = re.compile(r"\d{3}|10\d0|20\d0|[ALPT][24]", re.IGNORECASE)


def gpus_in(text: str) -> list[str]:
    """Return the names as written, from the most reliable kind of mention that the text has."""
    mentions = list(_mentions(text))
    best = max((weight for weight, _ in mentions), default=0)
    by_card: dict[object, str] = {}
    for weight, name in mentions:
        if weight == best:
            by_card.setdefault(candidates(name) or name.lower(), name)
    return list(by_card.values())


def _mentions(text: str) -> Iterator[tuple[int, str]]:
    for match in _NAME.finditer(text):
        name, model = match["name"], match["model"]
        if _A_FAMILY.match(text, match.end()):
            continue
        if name.endswith("s") and not _is_known(model):  # a plural, as in "eight H100s"
            name, model = name[:-1], model.removesuffix("s")
        branded = match["line"].strip().lower() not in ("", "pro")
        is_distinctive = model[0].isalpha() or len(model) > 3
        if not (branded or (is_distinctive and _is_known(model + match["edition"]))):
            continue
        before = text[max(0, match.start() - 60) : match.start()]
        after = text[match.end() : match.end() + 60]
        if not (branded or match["vendor"] or _reads_as_a_gpu(match, before, after)):
            continue
        clause = _CLAUSE_END.split(before)[-1], _CLAUSE_END.split(after)[0]
        weight = 1 if _ANOTHER_MACHINE.search(before) or any(map(_ELSEWHERE.search, clause)) else 2
        if _BY_A_TOOL.search(before):
            weight = 3
        # A vendor's name in prose is a word of the sentence; tools print it in capitals.
        yield weight, name if match["vendor"] in (None, "NVIDIA ") else name[len(match["vendor"]) :]


def _is_known(model: str) -> bool:
    # A bare 4000 or 6000 is far likelier a count than a workstation card.
    return not re.fullmatch(r"\d[05]00", model) and any(
        not card.name.startswith("sm_") for card in candidates(model)
    )


def _reads_as_a_gpu(match: re.Match[str], before: str, after: str) -> bool:
    line_before, line_after = before.rpartition("\n")[2], after.partition("\n")[0]
    named = _GPU_WORD.search(line_before[-30:]) or _GPU_WORD.search(line_after[:20])
    if (
        _ANOTHER_PRODUCT.search(before)
        or _A_QUANTITY.match(after)
        or (_A_LABEL.search(before) and not re.search("(?i)gpus?:$|显卡:$", before))
    ):
        return False
    if match["count"] or match["edition"] or match["paired"] is not None or named:
        return True
    model = match["model"]
    if model[0].isalpha() and not _COMMON_WORDS.fullmatch(model):
        return model[0].isupper() or bool(_POSSESSED.search(line_before))
    spoken = _POSSESSED.search(line_before) and not line_before.rstrip().endswith(",")
    return bool(spoken or re.match(r" ?[\u4e00-\u9fff]", after))
