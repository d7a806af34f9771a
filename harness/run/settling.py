"""Answer at once for a job that cannot run here, before anything is built for it."""

import shutil
from collections.abc import Mapping

from harness.compat.cpus import reaches
from harness.errors import HarnessError, InputError
from harness.matrix.cell import Cell
from harness.recipes.templates import fill
from harness.results.record import Result
from harness.run.images import Built
from harness.run.jobs import Job
from harness.run.ptx_builds import obstacle_before_build
from harness.run.recording import Recorder
from harness.runtimes.protocol import Runtime
from harness.support.secrets import require_variables


def lack_of_gpus(job: Job, why_none: str | None) -> str:
    if gpu := job.device.gpu:
        return f"needs {job.gpu_count} GPUs, and there are {len(job.device.gpus)} {gpu.name}"
    return f"needs a GPU ({why_none})"


def _lack_of_program(cell: Cell, runtime: Runtime) -> str | None:
    """A wrong path is not the engine's failure. In a container, an absolute one is the image's."""
    typed = cell.variant.own_program_path
    if typed is None or cell.own_program is None:
        return None
    if runtime.name == "host" and not shutil.which(cell.own_program):
        return f"'{typed}' is not a program here. Check its path, from the matrix's folder."
    if runtime.name != "host" and not typed.is_absolute():
        return f"a container cannot see '{typed}'. Use --runtime host."
    return None


def settled(
    job: Job, runtime: Runtime, recorder: Recorder, handed: Mapping[str, Built | None] | None
) -> Result | None:
    """The job has its GPUs. `handed` has the images of a fleet's worker, which builds none."""
    image = job.cell.image
    if unfaithful := obstacle_before_build(job, may_build=handed is None and not runtime.offline):
        return recorder.error(job, unfaithful)
    if platform := job.cell.variant.platform:
        return recorder.not_run(job, f"is for {platform}; `gguf-matrix build` inspects it")
    needed = fill(job.cell.launch.needs_cpu, job.cell.variant.template_values)
    if needed and not reaches(job.device.cpu.level, needed):
        return recorder.not_run(job, f"needs a CPU with {needed}")
    if refusal := runtime.refusal(image) or _lack_of_program(job.cell, runtime):
        return recorder.error(job, HarnessError(refusal))
    try:  # before a build that may take an hour
        require_variables(job.cell.texts_with_references)
    except InputError as error:
        return recorder.error(job, error)
    if handed is not None and not handed.get(image.name) and runtime.digest(image) is None:
        return recorder.not_run(job, "its image was not handed over")
    return None
