"""Build, run and serve the cells of a plan on this machine."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from harness.backends import backend_of, needs_nvidia_tools
from harness.backends.protocol import Survey
from harness.checks.engine import RunningEngine
from harness.compat.emulation import read_emulated
from harness.errors import EngineFailed, HarnessError, InputError, NoGpu
from harness.machine.cores import thread_limit
from harness.machine.gpus import Gpu, survey
from harness.machine.leases import lease
from harness.matrix.cell import Cell, Model
from harness.matrix.plan import Plan
from harness.models.store import ModelFiles
from harness.results.lock import Lock
from harness.results.record import Result
from harness.results.scrub import Scrubber
from harness.results.store import Store
from harness.run import fleet
from harness.run.baselines import Baselines
from harness.run.build_result import BuildResult
from harness.run.images import Built, ImageBuilder, as_after_build
from harness.run.jobs import Finished, Job, emulated_jobs, jobs_for, old_cpu_jobs
from harness.run.launch import CellLaunch
from harness.run.measuring import Measurer, RunOptions, without_blas_threads
from harness.run.models import model_store
from harness.run.observer import Observer
from harness.run.pinning import fetched_images, locked_images, with_images
from harness.run.ptx_builds import obstacle_before_build, with_ptx_build
from harness.run.recording import Recorder
from harness.run.replaying import read_failure, refuse_other_cells
from harness.run.reporting import write_reports
from harness.run.scheduling import Stages, schedule
from harness.run.settling import lack_of_gpus, settled
from harness.runtimes.choose import choose_runtime
from harness.runtimes.protocol import NO_HANDOVER, Runtime
from harness.support.cancellation import Cancellation

StrPath = str | os.PathLike[str]


def _starts_a_program_of_this_machine(cells: Sequence[Cell]) -> bool:
    """No container could see it. But if other cells need containers, the user must choose."""
    if any(cell.variant.is_users_image or cell.variant.base for cell in cells):
        return False
    return any(cell.own_program and cell.own_program.is_file() for cell in cells)


class Session:
    """Does the work for a plan. Sessions are independent, also within one process.

    `runtime` is `auto`, `docker`, `apptainer` or `host`. Results go to `reports`, by default the
    folder of that name beside the matrix. `use_system` lets the host runtime take its own CUDA
    toolkit and torch where they match. `locked` builds from the package lists in `reports/locks`.
    """

    def __init__(
        self,
        plan: Plan,
        runtime: str | Runtime = "auto",
        *,
        reports: StrPath | None = None,
        use_system: bool = False,
        locked: bool = False,
        observer: Observer | None = None,
    ) -> None:
        self.plan, self.observer = plan, observer or Observer()
        self.store = Store(Path(reports) if reports else plan.path.parent / "reports")
        self.lock_folders = [self.store.folder / "locks"] if locked else []
        self.locks_written: list[Lock] = []
        self.rerun_flags: tuple[str, ...] = ("--use-system",) * use_system + ("--locked",) * locked
        self.rerun_command: Callable[[Cell], str] | None = None  # for cells of no matrix file
        self.obtain_model: Callable[[Model], ModelFiles] = self._model_from_cache
        self._runtime, self._use_system = runtime, use_system
        self._cancellation = Cancellation()
        self._baselines = Baselines(partial(self.launch, needs_gpu=True))
        self._handed_over: dict[str, Built | None] | None = None
        self._devices: dict[tuple[str, bool], Survey] = {}

    def run(
        self,
        *,
        force: bool = False,
        failed: bool = False,
        jobs: int = 1,
        hide_gpu: bool = False,
        repeat: int = 1,
        replay: StrPath | None = None,
        emulate: str | Sequence[str] | None = None,
        ptx_build: bool = False,
        report: bool = True,
    ) -> list[Result]:
        """Build what is missing, run every cell, and store the results.

        There is one result for each cell and GPU model. A stored one that still holds comes back
        with `unchanged` set, unless `force` is given, or `failed` and it was no pass. `jobs` CPU
        cells run at a time. Nothing is raised for a cell's failure: see its `status`. With
        `repeat`, each cell is started that many times, and one failure fails it. `replay` is a
        failed result's file, whose requests take the place of the checks; nothing is then stored.
        `emulate` names cards, such as `2xT4`, for the GPU to stand in for; only CUDA cells then
        run, and with `ptx_build` one that lacks a card's PTX is built as that. It may also name
        old CPUs, such as `Nehalem`, on which the CPU cells then run.
        With `report=False`, the tables are not rewritten.
        """
        cards, old_cpus = read_emulated(emulate)
        options = RunOptions(
            force,
            failed,
            jobs,
            hide_gpu,
            repeat=repeat,
            cards=cards,
            ptx_build=ptx_build,
            old_cpus=old_cpus,
        )
        if replay:
            failure = read_failure(Path(replay))
            refuse_other_cells(failure, self.plan.cells)
            options = replace(options, replay=tuple(failure.requests))
        try:
            finished = self.measure(self.plan.cells, options)
        except BaseException:
            # A failure may be stored by now, and the table must not stay green.
            with suppress(OSError, HarnessError):
                if self.store.has_written:
                    write_reports(self.plan.whole, self.store)
            raise
        if report:
            write_reports(self.plan.whole, self.store)
        return [item.result for item in finished]

    def build(
        self,
        *,
        export: StrPath | None = None,
        registry: str | None = None,
        rebuild: bool = False,
        report: bool = True,
    ) -> list[BuildResult]:
        """Build and inspect each image, which needs no GPU.

        With `export`, the images are left in that folder for `import_images` on another machine;
        with `registry` too, they are pushed, and the folder gets only their digests. One that the
        registry already has is not built again, unless `rebuild` is given.
        """
        results = []
        with self._cancellation.watched():
            cells = self.pinned(self.plan.cells)
            runtime = self.runtime_for(cells, to_run=False)
            if export and runtime.name != "docker":
                raise HarnessError(NO_HANDOVER)
            for cell in {cell.image.name: cell for cell in cells}.values():
                built: Built | Exception
                try:
                    built = (
                        self._exported(cell, Path(export), registry, rebuild)
                        if export
                        else self.prepare(cell)
                    )
                except (HarnessError, OSError) as error:
                    built = error
                results.append(BuildResult.of(cell, runtime.name, built))
        if report:
            write_reports(self.plan.whole, self.store)
        return results

    @contextmanager
    def serve(self, cell: Cell) -> Iterator[RunningEngine]:
        """Build and start one cell's engine, and yield it once it is ready. Leaving ends it.

        A GPU cell holds its GPUs meanwhile, and raises `NoGpu` where there are too few. An engine
        that does not build or start raises `EngineFailed`. No check runs, and no result is stored.
        """
        if cell.launch.server is None or cell.model is None:
            raise InputError(f"{cell.id} is a library with a probe, not a server.")
        with self.launch(cell, needs_gpu=True) as launch, ExitStack() as running:
            with self._cancellation.watched():  # not while the caller's code runs
                engine = running.enter_context(launch.serving())
            yield engine

    def cancel(self) -> None:
        """End this session's work, from any thread. Its methods then raise `Cancelled`."""
        self._cancellation.request()

    def require_gpu(self, name: str | None = None, driver: str | None = None) -> None:
        """Use only GPUs of this model and driver branch; raise `HarnessError` if there is none."""
        if name or driver:
            self.gpu_survey = fleet.promised_gpus(*self.gpu_survey, name, driver), None
            self._devices.clear()

    def import_images(self, folder: StrPath) -> None:
        """Take the images that `build(export=...)` left. From then on, nothing is built.

        Images that were imported for this matrix earlier, and that it no longer has, are removed.
        """
        with self._cancellation.watched():
            if (runtime := self.runtime_for([], to_run=False)).name == "host":
                raise HarnessError(NO_HANDOVER)
            names = {i.name: fleet.handed_over_name(i, Path(folder)) for i in self.plan.images}
            images = {i.name: replace(i, fixed_name=names[i.name]) for i in self.plan.images}
            cells = tuple(with_images(self.plan.cells, images))
            wanted = [images.get(image.name, image) for image in self.plan.whole.images]
            self.plan = replace(self.plan, cells=cells, parent=self.plan.whole)
            self._handed_over = {
                name: fleet.take_over(runtime, name, Path(folder), self.plan.path, self.observer)
                for name in names.values()
            }
            runtime.drop_imports(
                self.plan.path, lambda name: any(i.stands_for(name) for i in wanted)
            )

    # What follows serves the harness's other drivers, and may change.

    @cached_property
    def gpu_survey(self) -> tuple[list[Gpu], str | None]:
        return survey()

    def devices_for(self, cell: Cell) -> Survey:
        if not cell.variant.uses_gpu:
            return [], None
        kind = cell.variant.backend_name, cell.variant.on_software
        if kind not in self._devices:
            self._devices[kind] = backend_of(cell.variant).find(cell.variant, self.gpu_survey)
        return self._devices[kind]

    @cached_property
    def scrubber(self) -> Scrubber:
        return Scrubber([self.plan.path.parent, self.store.folder])

    def _model_from_cache(self, model: Model) -> ModelFiles:
        return model_store(self.observer.say).obtain(model.spec, model.folder)

    def runtime_for(self, cells: Sequence[Cell], to_run: bool) -> Runtime:
        if isinstance(self._runtime, str):
            images = list({cell.image.name: cell.image for cell in cells}.values())
            needs_gpu = to_run and any(map(needs_nvidia_tools, cells))
            wanted, say = self._runtime, self.observer.say
            if wanted == "auto" and _starts_a_program_of_this_machine(cells):
                wanted = "host"
            self._runtime = choose_runtime(wanted, images, say, needs_gpu, self._use_system)
        return self._runtime

    def use_runtime(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def recorder(self) -> Recorder:
        runtime = self.runtime_for([], to_run=False)
        return Recorder(
            runtime.name, self.scrubber, self.plan.path.name, self.rerun_flags, self.rerun_command
        )

    @property
    def _may_build(self) -> bool:
        """A bundle and a fleet's worker have only the images that they were given."""
        offline = isinstance(self._runtime, Runtime) and self._runtime.offline
        return not offline and self._handed_over is None

    def pinned(self, cells: Sequence[Cell]) -> list[Cell]:
        if not self._may_build:
            return list(cells)
        cells = with_images(cells, fetched_images(cells, self.observer))
        return with_images(cells, locked_images(cells, self.lock_folders, bool(self.lock_folders)))

    def prepare(self, cell: Cell) -> Built:
        """Build a pinned cell's image if need be, and retire results of what it was before."""
        runtime, handed = self.runtime_for([cell], to_run=False), self._handed_over
        if refusal := runtime.refusal(cell.image):
            raise HarnessError(refusal)
        if handed and (failed := handed.get(cell.image.name)):
            return failed
        builder = ImageBuilder(runtime, self.store, self.observer, self.scrubber)
        try:
            built = builder.prepare(cell, handed is not None)
        except HarnessError:
            with suppress(HarnessError):
                if runtime.digest(cell.image) and runtime.is_outdated(cell.image):
                    self._supersede(cell, None)
            raise
        self._supersede(cell, built.digest)
        self.locks_written += filter(None, [built.lock])
        return built

    def _exported(self, cell: Cell, folder: Path, registry: str | None, rebuild: bool) -> Built:
        runtime, image = self.runtime_for([], to_run=False), cell.image
        if (
            registry
            and not rebuild
            and fleet.hand_over_unchanged(runtime, image, folder, registry, self.observer)
        ):
            return Built()
        built = self.prepare(cell)
        fleet.hand_over(runtime, image, built, folder, registry, self.observer)
        return built

    def _supersede(self, built: Cell, digest: str | None) -> None:
        recorder = self.recorder()
        for cell in (c for c in self.plan.whole.cells if c.image.stands_for(built.image.name)):
            for result in self.store.results_of(cell.id):
                ours = (result.machine, result.runtime) == (recorder.machine, recorder.runtime)
                if (revised := as_after_build(result, built.image, digest, ours)) != result:
                    self.store.replace(result, revised)

    def _jobs(
        self, cells: Sequence[Cell], options: RunOptions, only_gpu: str | None = None
    ) -> list[Job]:
        def wanted(gpus: list[Gpu]) -> list[Gpu]:
            return [gpu for gpu in gpus if only_gpu in (None, gpu.hardware.card.name)]

        jobs = old_cpu_jobs(cells, options.old_cpus)
        if options.cards:
            jobs += emulated_jobs(cells, wanted(self.gpu_survey[0]), options.cards)
        elif not options.old_cpus:
            jobs = [job for c in cells for job in jobs_for(c, wanted(self.devices_for(c)[0]))]
        if options.ptx_build and self._may_build:
            jobs = [with_ptx_build(job, self.plan.path.parent) for job in jobs]
        runnable = list({job.cell: None for job in jobs if job.runnable})
        pinned = dict(zip(runnable, self.pinned(runnable), strict=True))
        self.runtime_for(list(pinned.values()), to_run=True)
        return [replace(job, cell=pinned.get(job.cell, job.cell)) for job in jobs]

    def _settled(self, job: Job, runtime: Runtime, recorder: Recorder) -> Result | None:
        if not job.runnable:
            return recorder.not_run(job, lack_of_gpus(job, self.devices_for(job.cell)[1]))
        return settled(job, runtime, recorder, self._handed_over)

    def measure(
        self, cells: Sequence[Cell], options: RunOptions, only_gpu: str | None = None
    ) -> list[Finished]:
        with self._cancellation.watched():
            jobs = self._jobs(cells, options, only_gpu)
            runtime, recorder = self.runtime_for([], to_run=True), self.recorder()
            self.observer.planned(len(jobs))
            done = {}
            for job in jobs:
                if result := self._settled(job, runtime, recorder):
                    self.observer.finished(result)
                    done[job] = Finished(result)

            def is_built(cell: Cell) -> bool:
                with suppress(HarnessError):  # the build stage will meet it again, and record it
                    return bool(runtime.digest(cell.image)) and not runtime.is_outdated(cell.image)
                return False

            observer, baselines = self.observer, self._baselines
            measurer = Measurer(
                runtime, self.store, recorder, self.obtain_model, observer, options, baselines
            )
            stages = Stages(is_built, self.prepare, self.obtain_model, measurer.run)
            pending = [job for job in jobs if job not in done]
            with without_blas_threads(job.cell for job in pending):
                done |= zip(pending, schedule(pending, stages, options.cpu_jobs), strict=True)
        return [done[job] for job in jobs]

    @contextmanager
    def launch(
        self, cell: Cell, needs_gpu: bool, options: RunOptions | None = None
    ) -> Iterator[CellLaunch]:
        """Get a cell ready to be started, and hold its GPUs meanwhile.

        Of the cards in `options`, it is the first that the cell's arch list allows.
        """
        with ExitStack() as held:
            with self._cancellation.watched():
                jobs = self._jobs([cell], options or RunOptions())
                job = max(jobs, key=lambda job: (job.runnable, not obstacle_before_build(job)))
                if unfaithful := obstacle_before_build(job, self._may_build):
                    raise unfaithful
                if needs_gpu and not job.runnable:
                    raise NoGpu(f"{cell.id} {lack_of_gpus(job, self.devices_for(cell)[1])}.")
                cell = job.cell if job.runnable else self.pinned([cell])[0]
                if (built := self.prepare(cell)).digest is None and built.failure:
                    raise EngineFailed(
                        f"{cell.id} did not build: {built.failure.evidence}", built.log
                    )
                model = self.obtain_model(cell.model) if cell.model else None
                offered = job.device.gpus if job.runnable else ()
                gpus = held.enter_context(lease(offered, job.gpu_count)) if offered else ()
                runtime = self.runtime_for([], to_run=True)
                launch = CellLaunch(runtime, cell, model, gpus, cores=thread_limit()).opened()
            yield launch.as_card(job.card)
