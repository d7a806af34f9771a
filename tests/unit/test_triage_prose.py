"""What a title and plain words settle. The texts are model-written, and model-labelled."""

import time

import pytest

from harness.diagnose.signatures import diagnose
from harness.recipes.catalog import Catalog
from harness.triage.analysis import analyse
from harness.triage.prose import title_of
from harness.triage.tables import report_signatures, table
from harness.vocabulary import FAILURE_CLASSES

TITLES = {
    "degenerate-output": [
        "The reply ends up in an endless loop",
        "It emits only repeated brackets",
        "phi4 repeats a single word",
        "Perplexity is NaN with Q2_K",
        "It only prints exclamation marks",
        "The reply makes no sense",
        "模型回答陷入死循环",
    ],
    "wrong-output": [
        "Poor answers since the last release",
        "Its answers are chaotic, a real performance regression",
        "Different embeddings with two slots",
        "The logits differ between two runs",
        "The output is weird with two slots",
        "升级后回答质量明显下降",
    ],
    "gpu-oom": ["OOM on an RTX 3060 with a small model", "加载第二个模型时显存直接爆了"],
    "host-oom": [
        "Out of memory on a board with 4 GB of RAM",
        "The server gets killed at night",
        "RAM runs out half way",
    ],
    "context-overflow": ["Nothing comes back once the chat exceeds n_ctx"],
    "cpu-isa": ["The wheel fails on a CPU without AVX2"],
    "driver-too-old": ["It says that my driver is too old"],
    "model-corrupt": ["Corrupted GGUF after a merge"],
    "model-unsupported": ["Unsupported model: tiny-moe"],
    "missing-library": [
        "cudart64_12.dll is missing from the zip",
        "The wheel fails as it depends on libgomp.so",
    ],
    "abi-mismatch": ["The binary needs a newer glibc"],
    "toolchain-mismatch": ["clang 19 is incompatible with this toolkit"],
    "python-dependency": [
        "Dependency conflict with numpy 2",
        "The newest pydantic is incompatible",
        "ImportError with transformers 5.0",
        "升级时依赖冲突",
        "模型的虚拟环境不兼容",
    ],
    "download-failed": [
        "Can't pull anything behind a proxy",
        "Download of a large model times out",
        "The wheel link gives 404",
        "Pulling the largest of the models ends in an error",
        "下载模型总是失败",
    ],
    "build-error": [
        "Doesn't compile on FreeBSD",
        "A compiling bug on arm64",
        "Build is broken with clang 19",
        "It cannot be compiled on RISC-V",
        "make error on Alpine",
        "Trouble installing on a Raspberry Pi",
        "pip install of the CUDA version on Debian 12 ends in an error",
        "执行 install.sh 时报错",
        "pip install 过程中报错",
    ],
    "hang": [
        "The server stops accepting requests",
        "No response from the second chat",
        "The big model never loads",
        "并发一高服务就假死",
    ],
    "unused-gpu": [
        "The model runs on only one of my GPUs",
        "It does not use both GPUs",
        "The weights are not spread over the GPUs",
        "四张卡只用了一张卡",
    ],
    "gpu-unavailable": [
        "My GPU isn't detected in a container",
        "RTX 4060 not detected (VRAM: 0 B)",
        "It loses the GPU after sleep",
        "容器里无法初始化CUDA",
        "容器里识别不到显卡",
    ],
    "cpu-fallback": [
        "Why can't it run on the GPU?",
        "It still runs on the CPU",
        "No layers get offloaded",
        "--n-gpu-layers has no effect",
        "It switches to the CPU after a day",
        "phi4 won't load onto my Nvidia card",
        "CUDA support is gone in the new wheel",
    ],
    "multi-gpu-comm": ["NCCL times out with four cards"],
    "bad-argument": ["--draft is not recognized", "Unsupported option --mlock"],
    "kernel-fault": ["CUDA errors with four clients"],
    "native-crash": [
        "Crash on the second request",
        "Use after free in the sampler",
        "加载到一半就闪退",
    ],
    "other-backend": [
        "Vulkan backend crashes at start",
        "Gemma is broken on SYCL",
        "It fails when run with ROCm",
        "[Vulkan] Failed on a laptop",
        "OpenCL does not work",
        "ROCm on gfx90c is still broken",
    ],
    "slow": [
        "Slow prefill",
        "首字延迟太高",
        "Loading takes ten minutes",
        "Just 2 tokens/s on a 4090",
        "解码仅 3 tokens/s",
        "性能问题",
    ],
    "unknown": [
        "Feature Request: warn when the GPU is not used",
        "Add a flag to stop slow requests",
        "How to avoid running out of VRAM?",
        "Is it slow because of the disk?",
        "Out of memory",
        "The tray app crashes",
        "Shape mismatch when loading with transformers",
        "pip install it then launch error",
        "Half of the GPU memory is not detected",
        "With little VRAM left, the larger model crashes",
        "pip install works but it fails to load a model",
        "It crashes my terminal",
        "Error after installing the new release",
        "The latest build fails to load a model",
        "Downloaded model gives an error",
        "git pull fails",
        "The response drops all newlines",
        "Download a model then get an error",
        "Error: model not found, try pulling it first",
        "升级后不再出乱码",
        "The context is larger than I asked for",
        "Garbled text in the terminal",
        "Wrong response format for tool calls",
        "安装完成后启动报错",
        "输出异常中断",
    ],
}

REPORTS = {
    "slow": [
        "Decoding is slow\n\nOnce it froze for a second.",
        "Poor performance\n\nAnother board even gave garbled text.",
        "性能不如预期",
    ],
    "hang": [
        "It hangs at start\n\nTraceback (most recent call last):\nKeyboardInterrupt",
        "Title: No response at all.\nThe log is empty.",
        "It hangs, and does not crash",
    ],
    "degenerate-output": ["Bad output\n\nEvery reply is gibberish."],
    "cpu-fallback": [
        "GPU not used\n\nLast week's log had: offloaded 33/33 layers to GPU",
        "New board\n\nI see no GPU activity.",
    ],
    "native-crash": [
        'Odd start-up\n\nggml_vulkan: Found 1 Vulkan devices:\nPost "http://127.0.0.1:4/load": EOF',
        "Regression in b7000\n\nSend any prompt, and llama-server will crash.",
        "Crash on long prompts\n\nggml_cuda_init: found 1 ROCm devices:",
        "Odd start-up\n\nggml_vulkan: Found 1 Vulkan devices:\nllama runner process has terminated: exit status 2",
    ],
    "other-backend": ["Crash on a Radeon\n\nggml_cuda_init: found 1 ROCm devices:"],
    "gpu-oom": ["Crash at start\n\ncudaMalloc failed: out of memory"],
    "toolchain-mismatch": ["Build fails\n\nerror: unsupported GNU version!"],
    "build-error": ["A problem with the update\n\nThis time the build failed."],
    "unknown": [
        "Crash at start\n\nKeyError: 'rope'",
        "Odd start-up\n\nIt doesn't hang, and there is no crash or freeze.",
        "Odd start-up\n\nI ruled out insufficient VRAM.",
        "Odd start-up\n\nI'm stuck.",
        "Odd start-up\n\nI tried to run on only one GPU.",
        "Odd start-up\n\nThat could lead to slower replies.",
        "Odd start-up\n\n- [ ] The server hangs",
        "Odd start-up\n\nI do not use the GPU.",
        "启动问题\n\n已经排除了显存不足。",
        "Flash attention does not work\n\nWith it off, replies are too slow.",
        "Old cards\n\nMine cannot run on CUDA 13.",
        "xinference crashes at night",
        "A faster back end\n\n### Feature request\n\nToday's is very slow.",
        "[Feature] A watchdog\n\nSometimes the server hangs.",
    ],
}

LINES = {
    'Error: unsupported architecture "TinyForCausalLM"': "model-unsupported",
    "ERROR:hf-to-gguf:Model TinyForCausalLM is not supported": "model-unsupported",
    "Error: invalid file magic": "model-corrupt",
    "zsh: illegal hardware instruction  ollama run a": "cpu-isa",
    "dyld[7]: Library not loaded: @rpath/libllama.dylib": "missing-library",
    "dyld[7]: Symbol not found: _cblas_sgemm": "abi-mismatch",
    "memory layout cannot be allocated with num_gpu = 9": "gpu-oom",
    "fatal error: runtime: out of memory": "host-oom",
    "level_zero backend failed with error: 39": "other-backend",
    "error: subprocess-exited-with-error": "build-error",
    "ggml-cuda.cu:7036: invalid argument": "kernel-fault",
    "llama runner process has terminated: error:fault": "native-crash",
    "llama runner process has terminated: %!w(<nil>)": "native-crash",
    "Exception code: c0000005": "native-crash",
    "blob sha256-1c0000005e is here": "unknown",
    "gcc versions later than 12 are not supported!": "toolchain-mismatch",
    "KeyError: 'TinyForCausalLM'": "model-unsupported",
    "AttributeError: 'Tiny' object has no attribute '_get_logits_warper'": "python-dependency",
    "ValueError: Download incomplete": "download-failed",
    "error: invalid argument: serve": "bad-argument",
    "Error: Models based on 'TinyForCausalLM' are not yet supported": "model-unsupported",
    "Error: unable to load model: /models/blobs/sha256-1a2b": "model-unsupported",
    "main: error: unable to load model": "unknown",
    "llama runner process has terminated: exit status 127": "missing-library",
    "OSError: libllama.so: wrong ELF class: ELFCLASS32": "abi-mismatch",
    "main: invalid ftype 'Q9'": "bad-argument",
    'Error: do load request: Post "http://127.0.0.1:4000/load": EOF': "native-crash",
    "an error was encountered while running the model: unexpected EOF": "native-crash",
    'Error: Post "http://127.0.0.1:11434/api/push": EOF': "unknown",
    "Assertion failed: (false), function f, file ggml.c, line 12.": "native-crash",
    "cuBLAS error 15 at ggml-cuda.cu:7594": "kernel-fault",
    "cdefs.h:807:2: #error Unsupported architecture": "unknown",
}


def class_of(report):
    return analyse(report, Catalog(), []).failure_class


def cases(by_class):
    return [(text, failure_class) for failure_class, texts in by_class.items() for text in texts]


@pytest.mark.parametrize(("title", "failure_class"), cases(TITLES))
def test_a_title_names_the_class(title, failure_class):
    assert class_of(f"{title}\n\nThe details are in the screenshot.") == failure_class


@pytest.mark.parametrize(("report", "failure_class"), cases(REPORTS))
def test_a_title_is_weighed_against_the_rest(report, failure_class):
    assert class_of(report) == failure_class


@pytest.mark.parametrize(("line", "failure_class"), LINES.items())
def test_some_lines_count_in_a_report_and_never_in_a_run(line, failure_class):
    assert class_of(f"Please look at this.\n{line}") == failure_class
    assert diagnose(line) == []


def test_ollamas_guess_at_a_failed_load_yields_to_any_other_cause():
    guess = "Error: this model may be incompatible with your version of Ollama"
    assert class_of(guess) == "model-unsupported"
    assert class_of(f"{guess}\nsignal: aborted") == "native-crash"


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("Misc. bug: it is slow\nMore.", "Misc. bug: it is slow"),
        ("It is slow.\n\nMore.", "It is slow."),
        ("# It is slow.\nMore.", "# It is slow."),
        ("It is slow.\nMore.", ""),
        ("word " * 60, ""),
    ],
)
def test_the_start_of_a_paragraph_is_no_title(text, title):
    assert title_of(text) == title


def test_the_tables_name_real_classes_and_can_match():
    named = {rule["class"] for rule in table("complaints")["rules"]}
    named |= {signature.failure_class for signature in report_signatures()}
    assert named <= set(FAILURE_CLASSES)
    assert all(phrase == phrase.lower() for s in report_signatures() for phrase in s.phrases)


def test_ten_megabytes_with_no_error_take_under_three_seconds():
    """Only with no error in the report does every rule read it."""
    line = "slot update_slots: the GPU output is not in the cache, only one token to process\n"
    text, began = "Odd start-up\n\n" + line * 130_000, time.process_time()
    assert class_of(text) == "unknown"
    assert time.process_time() - began < 3
