"""Measure each figure beside its peer, and print the table: run.py [NAME...]."""

import itertools
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TypeVar
from unittest.mock import patch
from zipfile import ZipFile

from hunting import hunt
from measure import HARNESS, Row, timed
from noise import noise
from soundness import CPU_ONLY_TYPES

from harness.checks.outcome import Outcome
from harness.machine.gpus import find_gpus
from harness.matrix.expand import load_matrix
from harness.models.spec import ModelSpec
from harness.models.store import ModelStore
from harness.recipes.dockerfile import reference
from harness.recipes.image import RecipeImage
from harness.reference.families import FAMILIES
from harness.reference.quant_types import MIXED_TYPES, decodable_types
from harness.results.record import Result
from harness.run.quantize import quantize
from harness.run.session import Session
from harness.runtimes.docker.build import ensure_buildx
from harness.runtimes.steps import conda_prefix, fetch_sdist
from harness.support.locations import cache_dir

CUDAS = ["12.1", "12.2", "12.4", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2", "13.3"]
TORCHES = [f"2.{minor}" for minor in range(4, 14)]
ARCHS = ["7.5", "8.0", "8.6", "8.9", "9.0", "12.0"]
ARCH_LISTS = [";".join(three) + "+PTX" for three in itertools.combinations(ARCHS, 3)]
MODELS = {f"m{number}": {"canary": "qwen2moe"} for number in range(5)}
LOADS_EVERY_FAMILY = "8646"
_T = TypeVar("_T")
_R = TypeVar("_R")


def write_matrix(folder: Path, block: Mapping[str, object], **more: object) -> Path:
    (path := folder / "matrix.yaml").write_text(json.dumps({"matrix": block, **more}))
    return path


def plan(folder: Path) -> Iterator[Row]:
    """10 toolkits, 10 torches, 20 arch lists and 5 models; bake expands the same product."""

    def ours(cudas: list[str]) -> tuple[float, float]:
        axes = {"engine": "ktransformers", "cuda": cudas, "torch": TORCHES, "arch_list": ARCH_LISTS}
        write_matrix(folder, axes, models=MODELS)
        timing = timed([*HARNESS, "plan", "--json"], folder)
        return timing.seconds, timing.megabytes

    (small, _), (large, megabytes) = ours(CUDAS[:1]), ours(CUDAS)
    sizes = {"c": len(CUDAS), "t": len(TORCHES), "a": len(ARCH_LISTS), "m": len(MODELS)}
    axes = "\n".join(f"{name} = {list(range(size))}" for name, size in sizes.items())
    name = "-".join(f"${{{axis}}}" for axis in sizes)
    (folder / "docker-bake.hcl").write_text(
        f'target "default" {{\nname = "i{name}"\nmatrix = {{\n{axes}\n}}\ntags = ["i:{name}"]\n}}\n'
    )
    peer = timed([*ensure_buildx(folder / "log", print), "bake", "--print"], folder, 1).seconds
    said = f"{large:.2f} s, {megabytes:.0f} MB; 1,000 take {small:.2f} s"
    met = peer / large >= 25 and megabytes < 300 and large < 10 * small
    yield Row(
        "Plan 10,000 cells",
        said,
        f"`bake --print`: {peer:.1f} s",
        "25 times faster, under 300 MB, linear",
        met,
    )


def run(folder: Path) -> Iterator[Row]:
    models = {f"m{number}": {"canary": "llama"} for number in range(20)}
    [image] = load_matrix(write_matrix(folder, {"engine": "llama.cpp"}, models=models)).images
    command = [*HARNESS, "run", "--runtime", "docker"]
    timed(command, folder, 1)
    model = ModelStore(quantize, print).obtain(ModelSpec(canary="llama"), folder).shards[0]
    loop = [
        "bash",
        Path(__file__).resolve().with_name("peer_loop.sh"),
        reference(image.name),
        model,
        20,
    ]
    peer = timed(loop, folder, 1).seconds
    one, two = (timed([*command, "--force", "--jobs", jobs], folder, 1).seconds for jobs in (1, 2))
    said, met = f"{one:.1f} s; {two:.1f} s with two jobs", one <= 1.15 * peer and two < peer
    yield Row(
        "Run 20 warm cells in Docker",
        said,
        f"shell loop: {peer:.1f} s",
        "1.15 times at most; ahead with two",
        met,
    )
    again = timed(command, folder).seconds
    skipped = (folder / "output.log").read_text().count("(unchanged)") == len(models)
    yield Row(
        "Rerun them, unchanged",
        f"{again:.2f} s",
        f"first run: {one:.1f} s",
        "under 2 s, nothing started",
        again < 2 and skipped,
    )


def _reference_seconds(folder: Path, block: Mapping[str, object], quants: list[str]) -> float:
    models = {f"m{n}": {"reference": "llama", "quant": q} for n, q in enumerate(quants)}
    write_matrix(folder, {"engine": "llama.cpp", **block}, models=models)
    command = [*HARNESS, "run", "--runtime", "host", "--force"]
    timed(command, folder, 1)
    return timed(command, folder).seconds


def reference_cells(folder: Path) -> Iterator[Row]:
    took = _reference_seconds(folder, {}, ["Q8_0"])
    yield Row("The default reference cell", f"{took:.1f} s", "", "under 10 s", took < 10)


def _family_seconds(name: str, folder: Path) -> float:
    """Return the CPU time of the threads that write the model and judge its replies."""
    spent: list[float] = []

    def counted(work: Callable[[_T], _R]) -> Callable[[_T], _R]:
        def timed_work(argument: _T) -> _R:
            began = time.thread_time()
            done = work(argument)
            spent.append(time.thread_time() - began)
            return done

        return timed_work

    block = {"engine": "llama.cpp", "version": LOADS_EVERY_FAMILY}
    matrix = write_matrix(folder, block, models={"m": {"reference": name}})
    session = Session(load_matrix(matrix), "host")
    session.build()
    empty_store = ModelStore(quantize, print, folder / "models")
    session.obtain_model = counted(lambda model: empty_store.obtain(model.spec, folder))
    with patch.object(Outcome, "finish_judging", counted(Outcome.finish_judging)):
        [result] = session.run(report=False)
    if result.status != "pass":
        sys.exit(f"{name} did not pass: {result.summary}")
    return sum(spent)


def family(folder: Path) -> Iterator[Row]:
    # A command's peak memory starts at its parent's, so this process must stay small.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        took = {name: pool.submit(_family_seconds, name, folder).result() for name in FAMILIES}
    over = ", ".join(f"`{name}` {seconds:.1f} s" for name, seconds in took.items() if seconds >= 5)
    said = f"median {median(took.values()):.1f} s of CPU, of {len(took)} families"
    if over:
        said += f"; {over}"
    yield Row("Write and judge a family's model", said, "", "each under 5 s", not over)


def gpu(folder: Path) -> Iterator[Row]:
    """Has no rows on a machine without a GPU."""
    for card in find_gpus()[:1]:
        build = {"cuda": "13.0", "arch_list": card.capability}
        others = [name for name in decodable_types() if name not in (*MIXED_TYPES, *CPU_ONLY_TYPES)]
        took = _reference_seconds(folder, build, ["mixed", "+".join(others)])
        yield Row("Every type and workload on a GPU", f"{took:.1f} s", "", "under 60 s", took < 60)
        yield from hunt(folder, build)
        for row in noise(folder, build):
            yield replace(row, work=f"{row.work}, on a GPU")


def rebuild(folder: Path) -> Iterator[Row]:
    """On the host, with packages already fetched and an empty compiler cache."""
    [image] = load_matrix(write_matrix(folder, {"engine": "llama.cpp", "cpu_isa": "avx2"})).images
    assert isinstance(image, RecipeImage)
    shutil.copytree(fetch_sdist(image.downloads[0].arguments, folder / "log"), folder / "checkout")
    write_matrix(folder, {"engine": "llama.cpp", "source": "checkout"})
    (folder / "cache").mkdir()
    (folder / "cache/packages").symlink_to(cache_dir("packages"))
    build, cache = [*HARNESS, "build", "--runtime", "host"], str(folder / "cache")
    cold = timed(build, folder, 1, GGUF_MATRIX_CACHE=cache).seconds
    with (folder / "checkout/src/llama-batch.cpp").open("a") as source:
        source.write("int edited_by_the_benchmark;\n")
    warm = timed(build, folder, 1, GGUF_MATRIX_CACHE=cache).seconds
    yield Row(
        "Rebuild llama.cpp after a one-file edit",
        f"{warm:.1f} s",
        f"cold: {cold:.0f} s",
        "10 times faster",
        cold >= 10 * warm,
    )


def start(folder: Path) -> Iterator[Row]:
    bare = timed([sys.executable, "-c", "pass"], folder, 9).seconds
    question = ["predict", "--cuda", "12.8", "--arch-list", "8.0+PTX", "--torch", "2.8"]
    commands = {
        "`--help`": (["--help"], 0.3),
        "`predict`": (question, 0.3),
        "`predict --engine`": ([*question, "--engine", "ktransformers"], 0.5),
    }
    for name, (arguments, allowed) in commands.items():
        seconds = timed([*HARNESS, *arguments], folder, 9).seconds
        yield Row(
            name,
            f"{seconds:.2f} s",
            f"`python -c pass`: {bare:.2f} s",
            f"under {allowed} s more",
            seconds - bare < allowed,
        )


def report(folder: Path) -> Iterator[Row]:
    """Made-up results, one in ten a failure, for builds of 5 models on 2 GPUs."""

    def seconds(count: int) -> float:
        shutil.rmtree(folder / "reports", ignore_errors=True)
        block = {
            "engine": "llama.cpp",
            "cuda": "12.8",
            "arch_list": ARCH_LISTS,
            "version": [f"0.3.{n}" for n in range(count // 200)],
        }
        cells = load_matrix(write_matrix(folder, block, models=MODELS)).cells
        for number, (cell, gpu) in enumerate(itertools.product(cells, ("H100", "L4"))):
            outcome = (
                {"status": "pass"}
                if number % 10
                else {"status": "fail", "class": "hang", "log_excerpt": "a line of the log\n" * 30}
            )
            where = {
                "gpu": gpu,
                "compute_capability": "9.0" if gpu == "H100" else "8.9",
                "driver": "580.95.05",
                "runtime": "docker",
            }
            result = Result.model_validate(
                {
                    "cell": cell.id,
                    "image": cell.image.name,
                    "basis": "measured",
                    "axes": cell.axes,
                    "setup": cell.setup,
                    **outcome,
                    **where,
                }
            )
            (path := folder / "reports" / result.path).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(result.as_json(), indent=2))
        return timed([*HARNESS, "report"], folder).seconds

    small, large = seconds(1_000), seconds(10_000)
    page = max(file.stat().st_size for file in folder.glob("reports/*.md")) // 1000
    met = large < min(5, 10 * small) and page < 500
    yield Row(
        "Report on 10,000 results",
        f"{large:.1f} s; largest page {page} kB",
        f"1,000: {small:.2f} s",
        "linear, under 5 s, pages under 500 kB",
        met,
    )


def site(folder: Path) -> Iterator[Row]:
    block = {
        "engine": "llama.cpp",
        "cuda": CUDAS[4:9],
        "arch_list": ARCH_LISTS,
        "version": [f"0.3.{n}" for n in range(5)],
    }
    write_matrix(folder, block, gpus=["T4", "A100", "RTX 4090", "H200", "RTX 5090"])
    markdown = timed([*HARNESS, "report"], folder).seconds
    html = timed([*HARNESS, "report", "--html", "site"], folder).seconds
    peer = f"markdown alone: {markdown:.1f} s"
    yield Row(
        "The site for 500 builds", f"{html:.1f} s", peer, "4 times at most", html <= 4 * markdown
    )


def triage(folder: Path) -> Iterator[Row]:
    lines = (
        f"INFO loading blk.{n % 61}.attn_q.weight to cuda:0 in {n % 977} ms"
        for n in itertools.count()
    )
    log = "\n".join(itertools.islice(lines, 200_000))[: 10 << 20]
    figures = []
    for text in (log[: 1 << 20], log, log.replace("\n", " ")):
        (folder / "report.txt").write_text(f"{text} CUDA error: invalid device function")
        figures.append(timed([*HARNESS, "triage", "report.txt"], folder).seconds)
    small, large, flat = figures
    said = f"{large:.2f} s; {flat:.2f} s as one line"
    yield Row(
        "Triage a 10 MB log",
        said,
        f"1 MB: {small:.2f} s",
        "linear, under 3 s",
        max(large, flat) < min(3, 10 * small),
    )


def inspect(folder: Path) -> Iterator[Row]:
    wheel = [
        "--no-deps",
        "--only-binary=:all:",
        "--python-version=3.12",
        "--platform=manylinux_2_28_x86_64",
    ]
    timed([sys.executable, "-m", "pip", "download", *wheel, "torch==2.11.0"], folder, 1)
    with ZipFile(next(folder.glob("*.whl"))) as archive:
        library = archive.extract("torch/lib/libtorch_cuda.so", folder)
    cuobjdump = conda_prefix(("cuda-cuobjdump=13.2",), folder / "log") / "bin/cuobjdump"
    ours, peer = (
        timed([*HARNESS, "inspect", library], folder),
        timed([cuobjdump, "-lelf", library], folder, 1),
    )
    figures = (f"{timing.seconds:.2f} s, {timing.megabytes:,.0f} MB" for timing in (ours, peer))
    met = peer.seconds >= 20 * ours.seconds and ours.megabytes < 250
    yield Row(
        "Inspect torch 2.11's `libtorch_cuda.so`",
        next(figures),
        f"`cuobjdump -lelf`: {next(figures)}",
        "20 times faster, under 250 MB",
        met,
    )


def main(names: list[str]) -> None:
    with_engines = (run, reference_cells, family, gpu, rebuild, noise, hunt)
    benchmarks = {
        f.__name__: f for f in (plan, *with_engines, start, report, site, triage, inspect)
    }
    if unknown := set(names) - benchmarks.keys():
        sys.exit(f"unknown: {', '.join(unknown)}. Choose from: {', '.join(benchmarks)}.")
    print("| Work | Ours | Peer | Target | Met |\n| --- | --- | --- | --- | --- |")
    for name in names or benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            for row in benchmarks[name](Path(folder)):
                print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
