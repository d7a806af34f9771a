"""The engine that a report is about, and its version."""

import re

from harness.triage.settling import LINKING_WORDS, settled

# An engine comes before those that it wraps, whose names its logs also hold.
_NAMES = {
    "kt-kernel": r"kt[-_]kernel",
    "xinference": r"xinference",
    "ktransformers": r"ktransformers",
    "llama-cpp-python": r"llama[-_]cpp[-_]python|(?:from|import) llama_cpp\b|llama_cpp[/\\.][a-z_]",
    "ollama": r"ollama",
    "vllm": r"vllm",
    "llama.cpp": r"llama\.cpp|llama-(?:server|cli|bench)|main: build = \d|"
    r"\bbuild:? \d{3,5} \([\da-f]{7,12}\)",
}
# People name these beside each other, to compare them or in a model's path.
_RIVALS = ("ollama", "vllm", "llama.cpp")
# No other engine wraps ollama, so its own issue template or log settles the matter.
_OLLAMA_ITSELF = re.compile(r"### Ollama version|Listening on \S{1,60} \(version \d")
_VERSION = r"v?(\d{1,2}\.\d{1,2}\.\d{1,3}(?:\.?(?:post|rc)\d{1,2})?)"
_OWN_WORDS = {
    "ollama": (r"Listening on \S{1,60} \(version ",),
    "vllm": (r"vLLM API server version ", r"LLM engine \("),
    "ktransformers": (r"-DEXAMPLE_VERSION_INFO=",),
    "xinference": (r"Version info / 版本信息\s{1,8}",),
}
# The release that worked is not the one that is reported.
_WORKED = re.compile(
    r"(?<!not )(?<!n't )(?<!stopped )(?<!longer )\b(?:used to work|worked|working|works)"
    r"(?: \w{1,12}){0,3} \S{0,30} ?v?\d{1,2}\.\d{1,2}\.\d\S{0,12}|"
    r"\d\.\d{1,2}\.\d\S{0,12}(?: and earlier)? (?:worked|works|is fine|was fine|正常)",
    re.IGNORECASE,
)


def engine_in(text: str) -> tuple[str | None, str | None]:
    if _OLLAMA_ITSELF.search(text):
        return "ollama", _version(text, "ollama")
    named = [name for name, pattern in _NAMES.items() if re.search(pattern, text, re.IGNORECASE)]
    if not named:
        return None, None
    found = [(name, _version(text, name)) for name in (named if named[0] in _RIVALS else named[:1])]
    return next((pair for pair in found if pair[1]), found[0])


def _version(text: str, engine: str) -> str | None:
    if engine == "llama.cpp":
        return settled(
            text,
            r"(?:build|version)(?::| =) b?(\d{4,5}) \(",
            r"build(?::| =)? (\d{3,5}) \([\da-f]{7,12}\)",
            r"\(build (\d{4,5}), commit",
            r"(?<![\w.])b(\d{4,5})\b",
        )
    name = f"(?:{_NAMES[engine]})"
    return settled(
        _WORKED.sub(" ", text),
        *(words + _VERSION for words in _OWN_WORDS.get(engine, ())),
        rf"{name}[,\s]{{0,3}}(?:version|版本)(?: is)?[\s:]{{1,40}}{_VERSION}",
        rf"{name}(?:,|-|-openai)?{LINKING_WORDS}{_VERSION}",
    )
