import pytest

from harness.compat.gpus import identify
from harness.diagnose.signatures import diagnose, signatures
from harness.recipes.catalog import Catalog
from harness.triage.analysis import analyse
from harness.triage.asking import gathering_command
from harness.triage.environment import read_environment
from harness.triage.reply import write_reply

IN_THE_LOADER = '  File "util/custom_gguf.py", line 9, in load_gguf\n'


RETRIED = """cudaMalloc failed: out of memory
failed to allocate CUDA0 buffer of size 9
compute buffer allocation failed, retrying without pipeline parallelism
"""


MESSAGES = {
    "arch-mismatch": [
        "CUDA GPU is too old. Falling back to CPU mode.",
        "ERROR: ggml-cuda was compiled without support for the current GPU architecture.",
        "ROCm error: invalid device function",
    ],
    "kernel-fault": [
        "CUDA error: invalid argument",
        "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm( handle)`",
        "CUDA error: the function failed to launch on the GPU",
        "RuntimeError: CUDA error: operation not permitted when stream is capturing",
        "ggml_cuda_compute_forward: SOFT_MAX failed",
        "ggml/src/ggml-cuda/fattn.cu:99: fatal error\nAborted",
    ],
    "native-crash": [
        "exit status 3221226505",
        "ggml_new_object: not enough space in the context's memory pool (needed 9, available 1)",
        "ggml.c:12: GGML_ASSERT(a->ne[0] == b->ne[0]) failed",
        "llama runner process has terminated: exit status 0xc0000005",
        "free(): invalid pointer",
        "never got ready; the engine was ended by SIGSEGV (exit 139)",
    ],
    "python-dependency": [
        "NameError: name 'flash_attn_func' is not defined",
        "Exception: data did not match any variant of untagged enum ModelWrapper",
        "ModuleNotFoundError: No module named 'flash_attn'",
        "ERROR: No matching distribution found for triton",
        "AttributeError: module 'torch' has no attribute 'float8_e8m0fnu'",
    ],
    "build-error": [
        "a.cpp:3:10: fatal error: numa.h: No such file or directory",
        'a.cu(7): error: identifier "my_kernel" is undefined',
        "CMake Error at a/CMakeLists.txt:8 (message):\n  Could NOT find CURL.",
        "ERROR: Failed building wheel for llama-cpp-python",
    ],
    "multi-gpu-comm": [
        "RuntimeError: NCCL error: unhandled system error",
        "Cuda failure 217 'peer access is not supported between these two devices'",
    ],
    "other-backend": [
        "ggml_metal_graph_compute: command buffer 0 failed with status 5",
        "vk::Queue::submit: ErrorDeviceLost",
        "rocBLAS error: Cannot read TensileLibrary.dat",
        "ggml_metal_synchronize: error: command buffer 0 failed with status 5",
    ],
    "gpu-feature": [
        "ValueError: FA2 is only supported on devices with compute capability >= 8",
        "RuntimeError: FlashAttention only supports Ampere GPUs or newer.",
        "ptxas /tmp/tmpa1b2c3d4.ptx, line 9; error : Feature '.bf16' requires .target sm_80",
        "LLVM ERROR: Cannot select: intrinsic %llvm.nvvm.shfl.sync.bfly.i32",
    ],
    "unsupported-arch-flag": [
        "ptxas /tmp/tmpxft_0001_00-6_a.ptx, line 9; error : Feature '.bf16' requires .target sm_80"
    ],
    "host-oom": ["failed to allocate CPU buffer of size 9", "scheduler is dead.\nExit code: -9"],
    "driver-too-old": ['msg="NVIDIA driver too old"'],
    "driver-mismatch": ["cuda driver library init failure: 803"],
    "gpu-unavailable": [
        "failed to initialize ROCm: no ROCm-capable device is detected",
        "cudart init failure: 999",
        "libcuda.so.1: 无法打开共享对象文件",
        "RuntimeError: Failed to infer device type",
        "CUDA error 3 at ggml-cuda.cu:10: initialization error",
    ],
    "missing-library": [
        "FileNotFoundError: Shared library with base name 'llama' not found",
        "libnuma.so.1: 无法打开共享对象文件",
        "Unable to load any of {libcudnn_ops.so.9}",
        "exit status 0xc0000135",
    ],
    "abi-mismatch": [
        "llama runner process no longer running: 3221225785",
        "RuntimeError: operator torchvision::nms does not exist",
        "DLL load failed while importing a: The specified procedure could not be found.",
        "DLL load failed while importing a: 找不到指定的程序。",
    ],
    "cpu-isa": ["kt_kernel_ext was not compiled with AMX support."],
    "gpu-oom": [
        "ggml_metal_buffer_init: error: failed to allocate buffer, size = 9000.00 MiB",
        "ValueError: Some modules are dispatched on the CPU or the disk.",
        "which is larger than the available KV cache memory (2 GiB)",
        "on startup is less than desired GPU memory utilization (0.9, 14 GiB)",
        "Model actor is out of memory.",
        "Not enough memory. Please try to increase --mem-fraction-static.",
        RETRIED + "cudaMalloc failed: out of memory",
    ],
    "context-overflow": [
        "input length exceeds maximum context length",
        "Input prompt (900 tokens) is too long and exceeds limit of 512",
        "RuntimeError: llama_decode returned 1",
        "request (900 tokens) exceeds context size (512 tokens)",
        "llama.py\nValueError: could not broadcast input array from shape (8,) into shape (0,)",
    ],
    "numa": [
        "numa_sched_setaffinity_v2_int() failed: Invalid argument",
        "numa_migrate_pages failed. errno: 1",
    ],
    "model-unsupported": [
        "error loading model: create_tensor: tensor 'output.weight' not found",
        "error loading model: llama.cpp: tensor 'norm.weight' is missing from model",
        "error loading model: unrecognized tensor type 14",
        "ValueError: GGUF model with architecture tiny is not supported yet.",
        "invalid magic number 67676a74",
        "invalid magic characters: 'tjgg'",
    ],
    "model-corrupt": [
        "invalid magic characters: '<!DO'",
        "error loading model: invalid split file: a.gguf",
        IN_THE_LOADER + "    assert f.read(4) == b'GGUF'\nAssertionError",
        "UserWarning: Version 1936876918 has never been tested, might not work",
        IN_THE_LOADER + "struct.error: unpack requires a buffer of 4 bytes",
        "Error: digest mismatch, file must be downloaded again",
    ],
    "toolchain-mismatch": [
        'Target "a" requires the language dialect "CUDA20"',
        "/usr/include/c++/15/type_traits(10): error: type name is not allowed",
        'a.cu(7): error: identifier "CUDA_R_16BF" is undefined',
        "nvcc fatal   : Unknown option '-mf16c'",
        "a.cpp:3:10: fatal error: filesystem: No such file or directory",
    ],
    "bad-argument": [
        "Total number of attention heads (28) must be divisible by tensor parallel size (3).",
    ],
}


COMPLAINTS = {
    "cpu-fallback": [
        "It answers, with no error, but isn't using my GPU.",
        "模型能回答，但是没有用到显卡。",
        "Why is the GPU not being used?",
        "推理时只使用了cpu",
        "Replies are slow, with 0% GPU usage.",
        "The server does inference on CPU.",
        "生成时 GPU 利用率一直为 0",
        "-ngl 99\nAVX2 = 1 | BLAS = 0 |",
        "AssertionError: Torch not compiled with CUDA enabled",
    ],
    "gpu-unavailable": ['It only uses the CPU.\nmsg="no compatible GPUs were discovered"'],
    "gpu-oom": ["加载到一半就显存不足了"],
    "host-oom": ["The machine ran out of RAM.", "The pod is OOM killed.", "加载时爆内存了"],
    "degenerate-output": ["Its answers are pure garbage.", "回答全是感叹号"],
    "hang": [
        "After an hour the server stops responding, and the GPU is not used.",
        "发出请求后一直没有响应",
    ],
    "native-crash": ["warning: no usable GPU found\nSegmentation fault"],
    "wrong-output": ["With two slots I get wrong answers."],
    "unknown": [
        "AVX2 = 1 | BLAS = 0 |",
        "How do I make it only use the CPU?",
        "是不是显存不足？",
        "It is slow. Is the GPU not being used?",
        "这是显存不足吗",
        "I see 90% GPU usage.",
        "Inference on CPU is slow on my laptop.",
        "Inference runs on the CPU as expected.",
        "The GPU is not used much.\noffloaded 33/33 layers to GPU",
        "It does not use the GPU.\nKeyError: 'name'",
        'msg="no compatible GPUs were discovered"',
        "pulling manifest\n" * 9,
    ],
}


def cases(table):
    return [(text, failure_class) for failure_class, texts in table.items() for text in texts]


@pytest.mark.parametrize(("text", "failure_class"), cases(MESSAGES))
def test_a_tools_message_names_its_class(text, failure_class):
    assert diagnose(text)[0].failure_class == failure_class


@pytest.mark.parametrize(
    "line",
    [
        "CUDA graphs can take additional 1~3 GiB memory per GPU. If you are running out of memory,",
        "ERROR FA2 is only supported on devices with compute capability >= 8",
        "skipping CUDA device: compute capability not in compiled architectures",
        "cudart init failure: 35",
        RETRIED,
        "RuntimeError: llama_decode returned -1",
        "-- Could NOT find OpenMP_C (missing: OpenMP_C_FLAGS)",
        "WARNING: No module named 'vllm._version'",
        "Requested tokens (100) exceed context window of 4096",
        "request (900 tokens) exceeds the available context size (4096 tokens)",
        "This model's maximum context length is 4096 tokens. However, you requested 300 tokens",
        "Ignore import error when loading a.b: c.so: undefined symbol: _Z1a",
        "UserWarning: Version 2 has never been tested, might not work",
        "struct.error: unpack requires a buffer of 4 bytes",
        "AVX2 = 1 | BLAS = 0 |",
    ],
)
def test_a_harmless_or_ambiguous_line_is_no_signature(line):
    assert diagnose(line) == []


@pytest.mark.parametrize(("text", "failure_class"), cases(COMPLAINTS))
def test_words_count_where_they_are_meant_and_nothing_crashed(text, failure_class):
    assert analyse(text, Catalog(), []).failure_class == failure_class


@pytest.mark.parametrize(
    ("text", "engine", "version"),
    [
        ("docker run xprobe/xinference:v1.5.0.post2", "xinference", "1.5.0.post2"),
        ("xinference\n### Version info / 版本信息\n\nv1.4.0", "xinference", "1.4.0"),
        ("ktransformers版本:\n0.2.2", "ktransformers", "0.2.2"),
        ("I saw ollama 0.5.1 in a post.\n### Ollama version\n\n0.5.4", "ollama", "0.5.4"),
        ("It worked with ollama 0.5.1", "ollama", None),
        ("It is not working with ollama 0.5.1", "ollama", "0.5.1"),
        ("vllm 0.8.0 worked, and vllm 0.9.0 dies", "vllm", "0.9.0"),
        ("vllm/vllm-openai:v0.8.4", "vllm", "0.8.4"),
        ("Name: vllm\nVersion: 0.8.4", "vllm", "0.8.4"),
        ("llama-cli -m /.ollama/a\nversion: 5649 (abc)", "llama.cpp", "5649"),
        ("main: build = 1330 (abc)", "llama.cpp", "1330"),
        ("build: 4508 (a1649cc1) with cc", "llama.cpp", "4508"),
        ("print_info: build 9570 (3ac3c20c9) with GNU", "llama.cpp", "9570"),
        ("main: build = 583 (7e4ea5b)", "llama.cpp", "583"),
        ("xinference sees the card.\n### Ollama version\n\n0.5.4", "ollama", "0.5.4"),
        ("cmake ktransformers -DEXAMPLE_VERSION_INFO=0.2.4+cu124", "ktransformers", "0.2.4"),
        ("from llama_cpp import Llama", "llama-cpp-python", None),
    ],
)
def test_the_engine_and_the_version_that_failed(text, engine, version):
    found = read_environment(text)
    assert (found.engine, found.version) == (engine, version)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("apt install nvidia-drivers-570", {"driver": "570"}),
        ("/usr/lib/libcuda.so.570.169", {"driver": "570.169"}),
        ("== CUDA ==\nCUDA Version 12.1.1", {"driver_cuda": None, "cuda": "12.1"}),
        ("Does it support torch 2.3.0?", {"torch": None}),
        ("the --n-gpu-layers option; -ngl -1", {"launch_flags": {"-ngl": "-1"}}),
        ("a node of NVIDIA H100s", {"gpu": "NVIDIA H100"}),
        ("the driver (version 582.66)", {"driver": "582.66"}),
        ("FROM pytorch/pytorch:2.6.0-cuda12.6-cudnn9-devel", {"torch": None}),
        ("Device 0: AMD Radeon RX 6800, compute capability 10.3", {"compute_capability": None}),
        ("13900k+4090", {"gpu": "4090"}),
        ("- PyTorch version (GPU?): 2.1.2+cu121 (True)", {"torch": "2.1.2"}),
        ("GPU3090", {"gpu": "3090"}),
        (
            "GPU 0: NVIDIA GeForce RTX 4060 Laptop GPU",
            {"gpu": "NVIDIA GeForce RTX 4060 Laptop GPU"},
        ),
        ("|   0  NVIDIA H100 80GB HBM3    On |", {"gpu": "NVIDIA H100 80GB HBM3"}),
        ("GPU 0: NVIDIA A100 80GB PCIe", {"gpu": "NVIDIA A100 80GB PCIe"}),
        ("NVIDIA RTX 6000 Ada Generation", {"gpu": "NVIDIA RTX 6000 Ada Generation"}),
        ("driver==530, gpu==V100", {"gpu": "V100"}),
        ("True\n2.5.1+cu121\n12.1", {"torch": "2.5.1"}),
        ("flash-attn 2.5.1+cu121", {"torch": None}),
        ("nvida 4090", {"gpu": "4090"}),
        ("RTX 6000 PRO Blackwell", {"compute_capability": "12.0"}),
        ("an RTX 3000 series card", {"gpu": None}),
        ("a ThinkStation P620 and a GeForce GT 1030", {"gpu": "GeForce GT 1030"}),
    ],
)
def test_a_field_as_people_write_it(text, fields):
    found = read_environment(text)
    assert {name: getattr(found, name) for name in fields} == fields


@pytest.mark.parametrize(
    ("typed", "capability"),
    {
        "Quadro K2200": "5.0", "Quadro M4000": "5.2", "gt1030": "6.1", "GTX 1030": "6.1",
        "MX 250": "6.1", "NVIDIA T1200 Laptop GPU": "7.5", "RTX 2050": "8.6", "RTX A1000": "8.6",
        "NVIDIA RTX 3000 Ada Generation Laptop GPU": "8.9", "Quadro RTX 3000": "7.5",
    }.items(),
)  # fmt: skip
def test_laptop_and_workstation_cards(typed, capability):
    assert str(identify(typed).capability) == capability


def test_an_ollama_user_is_not_asked_for_pip_or_nvcc():
    command = gathering_command(analyse("ollama: CUDA out of memory", Catalog(), []))
    assert command.split("; ")[1:] == ["ollama --version"]


def test_a_signatures_own_remedy_is_given_in_chinese_too():
    assert [s.phrases for s in signatures() if bool(s.remedy) != bool(s.remedy_zh)] == []
    report = "服务一启动就退出了。\nRuntimeError: operator torchvision::nms does not exist"
    assert "配套的 torchvision" in write_reply(analyse(report, Catalog(), []))


@pytest.mark.parametrize(
    "line", ["", "main: failed to bind the port", "a.cu(3): error: bad", "[ERROR] no such model"]
)
def test_the_first_error_is_a_tools_line_and_never_prose(line):
    report = f"An error appears each time, and the build failed too.\nThe error:\n{line}"
    assert analyse(report, Catalog(), []).first_error == (line or None)


NO_GPU = "WARNING: The NVIDIA Driver was not detected.\n"


SHAPES = "tensor a ({}) must match the size of tensor b (5000) at non-singleton dimension 3"


@pytest.mark.parametrize(
    ("text", "failure_class"),
    [
        (NO_GPU + "unknown model architecture: 'a'", "model-unsupported"),
        (NO_GPU + "CUDA driver version is insufficient", "gpu-unavailable"),
        (NO_GPU + "std::bad_alloc", "gpu-unavailable"),
        ("No CUDA GPUs are available\nDriver/library version mismatch", "driver-mismatch"),
        (RETRIED + "the request exceeds the available context size", "context-overflow"),
        ("ktransformers --cache_lens 1536\n" + SHAPES.format(1536), "context-overflow"),
        ("ktransformers\n" + SHAPES.format(4096), "context-overflow"),
        ("ktransformers --cache_lens 32768\n" + SHAPES.format(4096), "unknown"),
        (SHAPES.format(4096), "unknown"),
    ],
)
def test_the_rest_of_the_report_decides_what_a_message_means(text, failure_class):
    assert analyse(text, Catalog(), []).failure_class == failure_class


@pytest.mark.parametrize(
    ("line", "failure_class", "advice"),
    [
        ("heads (28) must be divisible by tensor parallel size (3)", "bad-argument", "divides"),
        ("(9000) is greater than the derived max_model_len (4096)", "bad-argument", "Lower"),
        ("Exception: can't find output.weight in GGUF file!", "model-corrupt", "--gguf_path"),
        ("Exception: can't fand output.weight in GGUF file!", "model-corrupt", "--gguf_path"),
        ("RuntimeError: No available slot found for the model", "gpu-unavailable", "--gpu-idx"),
    ],
)
def test_a_line_gets_the_remedy_that_fits_it(line, failure_class, advice):
    [cause, *_] = analyse(line, Catalog(), []).causes
    assert cause.failure_class == failure_class and advice in cause.remedy


def test_metals_log_lines_show_a_mac():
    found = read_environment("ggml_backend_metal_buffer_type_alloc_buffer: error: failed")
    assert (found.system, found.back_end) == ("macos", "metal")
