"""A reply to paste into the thread, in the reporter's language."""

from collections.abc import Iterator

from harness.diagnose.signatures import data_file
from harness.report.escape import block
from harness.triage.analysis import Analysis

_WORDS = {
    "en": {
        "cause": "**Likely cause.**",
        "unknown": "The report does not show the cause yet.",
        "line": "This line shows it:",
        "fix": "**Fix.**",
        "sums": "{prompt:,} prompt and {new_tokens:,} new tokens exceed the cache of {cache:,}.",
        "doubt": "These versions should not fail this way, so another build may be loaded.",
        "repro": "This matches a known bug, which `gguf-matrix repro {id}` reproduces.",
        "ask": "Please post the full log, and the output of:",
    },
    "zh": {
        "cause": "**可能的原因：**",
        "unknown": "目前的信息还不足以判断原因。",
        "line": "依据是这一行：",
        "fix": "**解决办法：**",
        "sums": "提示词（{prompt} 个 token）加上 {new_tokens} 个新 token，超过了缓存长度 {cache}。",
        "doubt": "按您列出的版本不应出现这个错误，实际加载的可能是另一个构建。",
        "repro": "这与一个已知问题相符，可用 `gguf-matrix repro {id}` 复现。",
        "ask": "请贴出完整日志，以及下面这条命令的输出：",
    },
}
_PIP_NAMES = "torch|ktransformers|kt.kernel|xinference|llama|vllm"


def gathering_command(analysis: Analysis) -> str | None:
    """Return one read-only command that prints what the report leaves open."""
    found = analysis.environment
    wanted = {
        "nvidia-smi --query-gpu=name,compute_cap,driver_version,memory.total --format=csv": not (
            found.gpus and found.driver
        ),
        "nvcc --version": not found.cuda and found.engine != "ollama",  # it brings its own CUDA
        "ollama --version": found.engine == "ollama" and not found.version,
        "llama-server --version": found.engine == "llama.cpp" and not found.version,
        f"python3 -m pip list | grep -iE '{_PIP_NAMES}'": found.engine
        not in ("llama.cpp", "ollama")
        and not (found.torch and found.version),
        "lscpu": found.cpu_flags is None
        and analysis.failure_class in ("cpu-isa", "numa", "unknown"),
        "free -h": analysis.failure_class == "host-oom",
    }
    return "; ".join(command for command, missing in wanted.items() if missing) or None


def write_reply(analysis: Analysis) -> str:
    return "\n\n".join(_paragraphs(analysis, _WORDS[analysis.language]))


def _paragraphs(analysis: Analysis, words: dict[str, str]) -> Iterator[str]:
    if analysis.causes:
        cause, fix = _explanation(analysis)
        yield f"{words['cause']} {cause}"
        yield f"{words['line']}\n\n{block(analysis.causes[0].evidence)}"
        yield from _checks(analysis, words)
        yield f"{words['fix']} {fix}"
    else:
        yield words["unknown"]
    if analysis.repro:
        yield words["repro"].format(id=analysis.repro.id)
    if command := gathering_command(analysis):
        yield f"{words['ask']}\n\n{block(command, 'sh')}"


def _explanation(analysis: Analysis) -> tuple[str, str]:
    general = data_file("classes")["classes"][analysis.failure_class]
    english = analysis.language == "en"
    cause = general["cause"] if english else general[analysis.language]["cause"]
    best = analysis.causes[0]
    fix = best.remedy if english else best.remedy_zh or general[analysis.language]["remedy"]
    if repro := analysis.repro:
        own = (
            {"cause": repro.spec.cause, "fix": repro.spec.fix}
            if english
            else repro.spec.translations.get(analysis.language, {})
        )
        return own.get("cause", cause), own.get("fix", fix)
    agreed = analysis.prediction and analysis.prediction.failure_class == analysis.failure_class
    return cause, (agreed and english and analysis.prediction and analysis.prediction.fix) or fix


def _checks(analysis: Analysis, words: dict[str, str]) -> Iterator[str]:
    if analysis.failure_class == "context-overflow" and analysis.sums and analysis.sums.overflow:
        yield words["sums"].format(**vars(analysis.sums))
    if answer := analysis.prediction:
        if answer.failure_class == analysis.failure_class and analysis.language == "en":
            yield answer.reason
        elif answer.verdict in ("runs", "runs-jit"):
            yield words["doubt"]
