"""The set-up that a report describes. Whatever it does not settle is None."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from harness.compat.archlist import ArchList
from harness.compat.gpus import candidates
from harness.errors import InputError
from harness.triage.engine import engine_in
from harness.triage.gpu_mentions import gpus_in
from harness.triage.models import read_model
from harness.triage.settling import LINKING_WORDS, settled
from harness.triage.setups import BEFORE_VALUE
from harness.triage.tables import table

_DRIVER = r"([3-7]\d\d(?:\.\d{1,3}){1,2})(?!\.?\d)"
_CUDA = r"(1[0-4]\.\d)(?:\.\d{1,3})?(?!\d)"
_TORCH = r"([12]\.\d{1,2}(?:\.\d)?)(?!\d)"
_GAP = r"[ \t:=|'\"(]{1,40}"
# The engine's own wheel; that of flash-attn or flashinfer need not match the rest.
_WHEEL_TAG = r"ktransformers[^\n+]{1,30}\+cu"
_COUNTS = dict(
    zip(["two", "dual", "three", "four", "eight", *"两双三四八"], "2234822348", strict=True)
)
_GPU_COUNT = (
    r"found (\d{1,2}) (?:CUDA devices|ROCm devices|GPU\(s\))",
    r"\b([2-8](?= ?[x*×])|two|dual|three|four|eight) ?[x*×]? ?"
    r"(?:NVIDIA|AMD|[RG]T?X|Tesla|[AHVP]\d\d|[2-5]0[6-9]0\b|GPUs|cards)",
    r"([两双三四八2-8])张",
)
_OTHER_MAKERS_GPU = (
    r"(?:vulkan: 0 =|Device 0:) ((?:AMD|Radeon|Intel)[^|,\n]{1,60}?)(?: \([A-Za-z]{4}|,| \|)",
    r"\b(RX ?\d{3,4}(?: ?XTX?)?|Radeon (?:VII|\d{3,4}[MS])|MI\d{2,3}X?|Arc [AB]\d{3}|Apple M\d)\b",
)
_DOCKER = re.compile(r"(?i)(?<!not )(?<!without )(?<!no )docker(?!\?| ?吗)|容器")
_CPU_FLAGS = ("avx", "avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile")
_LAUNCH_FLAG = re.compile(
    r"(?<![\w-])(--?(?:cache_lens|max_new_tokens|cpu_infer|chunk_size|backend_type|ctx[-_]size|n[-_]ctx|c|ngl|"
    r"n[-_]gpu[-_]layers|gpu-layers|max[-_]model[-_]len|max_batch_size|tensor-parallel-size|parallel|np|fa|flash-attn))"
    rf"{BEFORE_VALUE}"
    r"(-?\d\w{0,19}|on|off|auto|all|balance_serve|k?transformers|exllamav2)(?![\w./])"
)


@dataclass(frozen=True)
class Environment:
    gpus: list[str]
    gpu: str | None
    compute_capability: str | None
    driver: str | None
    driver_cuda: str | None  # nvidia-smi's "CUDA Version": the most that the driver supports
    cuda: str | None  # the toolkit
    torch: str | None
    torch_cuda: str | None
    python: str | None
    arch_list: str | None
    engine: str | None
    version: str | None
    cpu_flags: list[str] | None
    wsl: bool | None
    docker: bool | None
    model: str | None
    launch_flags: dict[str, str]
    good_version: str | None = None  # one that the reporter says works
    wheel_torch: str | None = None  # what the engine's wheel was built for, by its tag
    system: str | None = None
    back_end: str | None = None
    several_gpus: bool | None = None
    gpu_count: int | None = None
    other_gpu: str | None = None  # one that is not NVIDIA's
    versions: list[str] = field(default_factory=list)  # all that it names, the oldest first
    hub_model: str | None = None
    architecture: str | None = None
    sizes: dict[str, int] = field(default_factory=dict)  # of the model, by the names of `shape`


def read_environment(text: str, engine: str | None = None) -> Environment:
    gpus, model = gpus_in(text), read_model(text)
    engine, version, good_version, versions = engine_in(text, engine)
    count = int(settled(text, *_GPU_COUNT, clean=lambda n: _COUNTS.get(n.lower(), n)) or len(gpus))
    return Environment(
        gpus=gpus,
        gpu=gpus[0] if len(gpus) == 1 else None,
        compute_capability=_capability(text, gpus),
        driver=settled(
            text,
            rf"Driver[ _]Version{_GAP}{_DRIVER}",
            rf"(?:drivers?(?: installed)?(?: at)?|驱动(?:程序)?){LINKING_WORDS}{_DRIVER}",
            rf"(?:NVIDIA-SMI|Kernel Module) {{1,3}}{_DRIVER}",
            rf"(?<![\d.]){_DRIVER} (?:driver|驱动)",
            rf"driver_version[^\n]{{0,60}}\s[^\n]{{0,80}}?, {_DRIVER}",
            rf"(?:I|I've|have|After) (?:updat|upgrad)\w+ (?:\w+ ){{0,2}}driver to {_DRIVER}",
            rf"NVIDIA[ -]{_DRIVER}",
            rf"libcuda\.so\.{_DRIVER}",
            r"nvidia-drivers?-([3-7]\d[05])(?!\.?\d)",
            rf"(?:drivers?-?|驱动){LINKING_WORDS}r?([3-7]\d[05])(?![\d]|\.\d)",
        ),
        # nvidia-smi gives two numbers. With three, it is a container's banner, about the toolkit.
        driver_cuda=settled(text, rf"CUDA Version{_GAP}(1[0-4]\.\d)(?!\.?\d)"),
        cuda=settled(
            text,
            rf"(?:compilation tools, release|CUDA runtime version:|detected CUDA version \()"
            rf" ?{_CUDA}",
            rf"(?:toolkit|nvcc)-?{LINKING_WORDS}{_CUDA}",
            rf"{_WHEEL_TAG}(1\d\d)torch",
            rf"CUDA availability\W+OK\W+{_CUDA}",
            rf"cuda ?版本{LINKING_WORDS}{_CUDA}",
            rf"(?<!compat-)(?:nvidia/cuda:|cuda[ :=-]{{0,3}}){_CUDA}",
            rf"CUDA Version{_GAP}(1[0-4]\.\d)\.\d",
            clean=_dotted,
        ),
        torch=settled(
            text,
            rf"(?:PyTorch version(?: \(GPU\?\))?: |Name: torch\s{{1,3}}Version: |"
            rf"torch\.__version__\)?\s{{1,3}}'?){_TORCH}",
            rf"Successfully installed [^\n]{{0,2000}}?(?<![\w-])torch-{_TORCH}",
            rf"already satisfied: torch(?![\w-])[^\n]{{0,300}}?\({_TORCH}",
            rf"(?<![a-z\d_/.-])(?:py)?torch(?:\.__version__)?{LINKING_WORDS}{_TORCH}",
            rf"(?<![\w.-])torch-{_TORCH}",
            # Printed on its own, only torch's version looks like this.
            r"(?:^|torch\.version: )\W{0,3}(2\.\d{1,2}\.\d)(?=\+cu\d{3}\W{0,3}$)",
        ),
        torch_cuda=settled(text, r"torch\D{1,40}\d\.\d{1,2}\.\d\+cu(\d{3})", clean=_dotted),
        python=settled(
            text, rf"(?<![\w/-])python{LINKING_WORDS}(3\.\d{{1,2}})(?!\d)", r"/python(3\.\d{1,2})/"
        ),
        arch_list=_arch_list(text),
        engine=engine,
        version=version,
        cpu_flags=_cpu_flags(text),
        wsl=True if re.search(r"(?i)(?<![a-z])wsl2?(?![a-z])", text) else None,
        docker=True if _DOCKER.search(_without_questions(text)) else None,
        model=model.name,
        launch_flags={match[1]: match[2] for match in _LAUNCH_FLAG.finditer(text)},
        good_version=good_version,
        wheel_torch=settled(
            text, rf"{_WHEEL_TAG}\d{{3}}torch2\.?(\d{{1,2}})", clean=lambda minor: f"2.{minor}"
        ),
        system=_platform(text, "systems"),
        back_end=_platform(text, "back_ends"),
        several_gpus=True if count > 1 else None,
        gpu_count=count or None,
        other_gpu=settled(text, *_OTHER_MAKERS_GPU),
        versions=list(versions),
        hub_model=model.repository,
        architecture=model.architecture,
        sizes=model.sizes,
    )


def _dotted(cuda: str) -> str:
    return cuda if "." in cuda else f"{cuda[:2]}.{cuda[2:]}"


def _platform(text: str, kind: str) -> str | None:
    """What a program printed outranks an issue form's field, which outranks any other mention."""
    tiers = ("printed", text), ("form", text), ("named", _without_questions(text))
    for tier, searched in tiers:
        for name, signs in table("platforms")[kind].items():
            if tier in signs and re.search(signs[tier], searched, re.IGNORECASE):
                return str(name)
    return None


def _without_questions(text: str) -> str:
    """Issue templates ask about Docker in headings and unticked boxes."""
    return re.sub(r"#{2,4} [^\n#]{0,200}|- \[ \][^\n]{0,100}", "", text)


def _capability(text: str, gpus: list[str]) -> str | None:
    found = {card.capability for name in gpus for card in candidates(name)}
    if len(found) == 1:
        return str(found.pop())
    # ggml's ROCm build prints the same line, with AMD's own numbers.
    return settled(text, r"Device \d+:(?! AMD| Radeon)[^\n]{0,80}?compute capability (\d{1,2}\.\d)")


def _arch_list(text: str) -> str | None:
    by_ggml = settled(text, r"(?:ARCHS = |compiled for: )(\d{3,4}(?:,\d{3,4}){0,20})")
    by_torch = settled(text, r"supports CUDA capabilities ((?:(?:sm|compute)_\w{2,4} ?){1,20})")
    typed = settled(
        text,
        r"""(?:TORCH_CUDA_ARCH_LIST|CMAKE_CUDA_ARCHITECTURES)=["']([^"'\n]{1,120})["']""",
        r"(?:TORCH_CUDA_ARCH_LIST|CMAKE_CUDA_ARCHITECTURES)=([\w.;+-]{0,120}\w)",
        r"Unsupported gpu architecture .compute_(\d{2,3}[af]?)",
    )
    # What the running build prints outranks what the reporter meant to build.
    # ggml prints 860 for 8.6, and does not say which entries are PTX.
    with suppress(InputError):
        return str(
            ArchList.parse(by_torch or re.sub(r"0\b", "-real", by_ggml or "") or typed or "")
        )
    return None


def _cpu_flags(text: str) -> list[str] | None:
    """Only a full list settles which are absent, so a mention in prose does not count."""
    match = re.search(r"flags\s{0,40}:\s{0,40}(fpu [\w ]{0,5000})", text, re.IGNORECASE)
    return [flag for flag in _CPU_FLAGS if flag in match[1].split()] if match else None
