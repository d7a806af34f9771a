"""Failures that have no signature: symptoms, and what the reporter says in words."""

import re
from collections.abc import Iterator

from harness.diagnose.signatures import Finding, remedy_for
from harness.diagnose.text import line_around
from harness.triage.crashes import shows_a_crash
from harness.triage.environment import Environment
from harness.triage.symptoms import loop_start, outgrown_mask
from harness.vocabulary import FailureClass

_GPU = r"(?:the |my |any |an? )?(?:nvidia |cuda )?(?:gpu|graphics card)s?\b"
_CPU = r"(?:the |my )?cpu\b"
_DEGENERATE = (
    r"gibberish|garbled|"
    r"(?:outputs?|responses?|answers?|prints?|generates?|produces?) "
    r"(?:(?:only|is|are|just|complete|pure) ){0,2}(?:garbage|nonsense|random characters)|"
    r"(?:garbage|nonsense|nonsensical|incoherent) (?:output|result|response)|keeps? repeating|"
    r"repeats? (?:itself|the same)|repeating the same (?:word|token|sentence|phrase)|"
    r"[全都]是感叹号|乱码|复读|胡言乱语|(?:一直|不断|无限)重复|重复输出"
)
_GPU_UNUSED = (
    rf"(?:not|n't|cannot|never|no longer|stop(?:s|ped)|fails to|unable to)(?: seem to| be| even)? "
    rf"(?:us(?:e|es|ing)|utili[sz](?:e|es|ing)|run(?:s|ning)? on) {_GPU}|"
    r"gpus? (?:is |are |was )?(?:not|never|isn't) (?:being |getting )?(?:used|utili[sz]ed)|"
    rf"f[ae]ll(?:s|ing)? back to {_CPU}|only (?:uses?|using|runs? on) {_CPU}|"
    rf"(?:does inference|inference (?:is |still |only ){{0,2}}(?:is|runs|running|happens|done)) "
    rf"on {_CPU}|(?:runs?|running|inference) on {_CPU},? (?:despite|instead|rather|even though)|"
    rf"(?:uses|(?:and|is|it's|still) using) {_CPU} only|"
    r"(?<![\d./])0 ?% (?:of )?gpu[ -](?:usage|util|load)|"
    r"gpu[ -](?:usage|utili[sz]ation|load) (?:(?:is|stays|remains|at|always|near) ){1,3}0 ?%|"
    r"(?:gpu|显卡) ?(?:利用|使用|占用)率(?:一直|始终)?[为是] ?0(?![\d.])|"
    r"(?:没有?|未|无法|不能|不)被?(?:使用|调用|用到|用上|加载到|挂载到) ?(?:gpu|显卡)|"
    r"(?:只|仅)(?:能|会)?(?:使?用了?|在|以) ?cpu|回退到? ?cpu"
)
# The likelier explanation first. A crash in the report outranks all of these.
_SAID: dict[FailureClass, str] = {
    "gpu-oom": r"(?:runs?|ran|running) out of (?:vram|gpu memory)|\b(?:gpu|cuda|vram) oom\b|"
    r"显存 ?(?:不足|溢出|oom)|爆显存",
    "host-oom": r"(?:runs?|ran|running) out of (?:system )?ram\b|"
    r"killed (?:while|during|when) load|\boom killed|内存(?:不足|耗尽|溢出)|爆内存",
    "hang": r"\bhangs\b|\b(?:to|will) hang\b|\bhanging\b|\bfreezes\b|stuck (?:at|on|forever)|"
    r"stop(?:s|ped) responding|becomes unresponsive|卡住|卡死|一直(?:无法返回|没有?|无)响应",
    "wrong-output": r"(?:wrong|incorrect) (?:output|answer)s?\b(?! (?:format|shape|size|dim))|"
    r"答非所问",
}
# Healthy logs hold these too, so they count only where the GPU went unused.
_WHY_UNUSED: dict[FailureClass, str] = {
    "arch-mismatch": r"compute capability not in compiled architectures",
    "gpu-unavailable": r"no compatible gpus were discovered",
}
_NO_BLAS = r"\bBLAS ?= ?0"
_GPU_ASKED_FOR = re.compile(
    r"(?:-ngl|gpu[-_]layers)[\s=:\"']{1,4}-?[1-9]|(?:CUBLAS|CUDA)=(?:on|1)", re.IGNORECASE
)
_GPU_WORKED = re.compile(r"offloaded [1-9]\d{0,3}/")
# Denied, supposed, asked about or wished for.
_NOT_MEANT = re.compile(
    r"\b(?:no|not|without|never|n't) $|(?:没有|不是|无|不会|未|不|日志\w{0,3})$|"
    r"\b(?:if|unless|whether|maybe|might|avoid|prevent|want|force|how (?:to|can|do)|should)\b"
    r"[^.,!?\n]{0,40}$|(?:是不是|是否|可能|如果|避免|防止|如何|怎么|想|希望)[^。,.!?\n]{0,12}$",
    re.IGNORECASE,
)
_IN_ORDER = re.compile(r" ?(?:works|is fine|is ok|just fine|fine\b|as (?:expected|intended)|正常)")
_QUESTION_END = re.compile(r"[^.,;!?？。\n]{0,60}[?？吗]")
_SENTENCE_END = re.compile(r"[.!?] |[。？\n]")
# To ask why it happens, or what to do, is to say that it does.
_TAKEN_AS_FACT = re.compile(
    r"\b(?:why|how|what|reason|anyone|ideas?|normal|expected|fix)\b|为什么|为何|怎么|如何|原因|正常吗",
    re.IGNORECASE,
)


def complaints(text: str, environment: Environment) -> Iterator[Finding]:
    """These rank below the signatures, because they may be only symptoms."""
    if (at := outgrown_mask(text, environment)) is not None:
        yield _finding(text, "context-overflow", at, 1.45)
    if (at := loop_start(text)) is not None:
        yield _finding(text, "degenerate-output", at, 1.4)
    elif (at := _meant(_DEGENERATE, text)) is not None:
        yield _finding(text, "degenerate-output", at, 1.1)
    if shows_a_crash(text):
        return
    for failure_class, pattern in _SAID.items():
        if (at := _meant(pattern, text)) is not None:
            yield _finding(text, failure_class, at, 1.05)
    if (at := _gpu_unused(text)) is not None:
        for failure_class, pattern in _WHY_UNUSED.items():
            if why := re.search(pattern, text, re.IGNORECASE):
                yield _finding(text, failure_class, why.start(), 0.9)
        yield _finding(text, "cpu-fallback", at, 0.8)


def _gpu_unused(text: str) -> int | None:
    if _GPU_WORKED.search(text):
        return None
    at = _meant(_GPU_UNUSED, text)
    return _meant(_NO_BLAS, text) if at is None and _GPU_ASKED_FOR.search(text) else at


def _meant(pattern: str, text: str) -> int | None:
    matches = re.finditer(pattern, text, re.IGNORECASE)
    return next((match.start() for match in matches if _is_a_claim(text, *match.span())), None)


def _is_a_claim(text: str, start: int, end: int) -> bool:
    before = text[max(0, start - 60) : start]
    if _NOT_MEANT.search(before) or _IN_ORDER.match(text, end):
        return False
    question = _QUESTION_END.match(text, end)
    return not question or bool(
        _TAKEN_AS_FACT.search(f"{_SENTENCE_END.split(before)[-1]} {question[0]}")
    )


def _finding(text: str, failure_class: FailureClass, at: int, strength: float) -> Finding:
    evidence = line_around(text, at, 1)[:240]
    return Finding(failure_class, evidence, strength, at, remedy_for(failure_class))
