"""The run stage: start one cell's engine and check it."""

import re
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.checks.engine import RunningEngine
from harness.checks.gpu import check_gpu, loaded_libcuda
from harness.checks.outcome import CheckFailed, Outcome, Seen, explain
from harness.checks.probe import check_probe
from harness.checks.registry import check_server
from harness.errors import EngineFailed, HarnessError, TransientError
from harness.machine.gpus import Gpu, GpuUsage, usage
from harness.machine.load import counting_pauses
from harness.machine.processes import wait_for_exit
from harness.matrix.cell import Cell
from harness.matrix.launch_values import ModelPlace, launch_values
from harness.models.store import ModelFiles, with_checkpoint
from harness.recipes.image import RecipeImage
from harness.recipes.templates import Values, fill, fill_words
from harness.run.interference import (
    may_have_been_asked_to_end,
    raise_if_ended_from_outside,
    raise_if_paused,
)
from harness.runtimes.protocol import Places, Process, Runtime, StartRefused, StartRequest
from harness.runtimes.unmanaged import ServerRuntime
from harness.support.cancellation import Cancelled

_PORT_TAKEN = re.compile(r"address already in use|couldn't bind HTTP server socket", re.IGNORECASE)
_DISK_FULL = re.compile(r"no space left on device|disk quota exceeded", re.IGNORECASE)
_BUSY_SHARE = 0.5
_ENDING_SECONDS = 0.2
_GPU_SHARED = "other programs used the GPU"
# torch asks for a user name, which an arbitrary uid does not have.
_FOR_OUR_IMAGES = {"PYTHONDONTWRITEBYTECODE": "1", "USER": "engine", "LANG": "C.UTF-8"}


@dataclass(frozen=True)
class CellLaunch:
    runtime: Runtime
    cell: Cell
    model: ModelFiles | None
    gpus: tuple[Gpu, ...] = ()
    hide_gpu: bool = False
    cores: int | None = None  # its share of the CPU, where other cells run beside it
    on_interrupt: Callable[[str], object] = lambda log: None

    def run(self) -> Outcome:
        """Return the engine's outcome, still to be judged; raise if the fault was the machine's."""
        outcome, in_doubt = self._once()
        return self._once()[0] if in_doubt else outcome

    def _once(self) -> tuple[Outcome, bool]:
        before, started, in_doubt = [usage(gpu) for gpu in self.gpus], time.monotonic(), False
        try:
            with self.runtime.start(self.cell.image, self.request()) as process:
                try:
                    with counting_pauses() as paused:
                        outcome = self._check(process, before, started)
                except Cancelled:
                    self.on_interrupt(f"$ {shlex.join(process.command)}\n{process.log()}")
                    raise
                outcome.command = shlex.join(process.command)
                if outcome.has_failed_check:
                    ended = wait_for_exit(process, _ENDING_SECONDS)
                    raise_if_ended_from_outside(outcome, ended, process.interference())
                    raise_if_paused(outcome, paused.seconds, self.cell.timeout)
                    serves = self.cell.launch.server is not None
                    in_doubt = serves and may_have_been_asked_to_end(outcome, ended)
        except StartRefused as refusal:
            outcome, failed = Outcome(log=str(refusal)), CheckFailed("the container did not start")
            outcome.fail("start", failed, explain(failed, outcome.log))
        self._raise_for_machine_faults(outcome, before)
        return outcome, in_doubt

    @contextmanager
    def serving(self) -> Iterator[RunningEngine]:
        with self.runtime.start(self.cell.image, self.request()) as process:
            engine = self._engine(process)
            try:
                engine.get_ready()
            except CheckFailed as failed:
                failure = explain(failed, engine.log(), process.exit(), 0)
                said = dict.fromkeys([failure.summary, failure.evidence])
                raise EngineFailed(f"{self.cell.id}: {': '.join(said)}", engine.log()) from None
            yield engine

    def request(self) -> StartRequest:
        launch, variant = self.cell.launch, self.cell.variant
        mounts: dict[str, Path | tuple[Path, ...]] = dict(self.cell.folders)
        if self.model:
            mounts["model"] = self.model.shards
            twinned = launch.checkpoint and self.cell.model and self.cell.model.spec.constructed
            config = (with_checkpoint(self.model) if twinned else self.model).config
            mounts |= {"config": config} if config else {}
        whole = variant.command and not variant.command[0].startswith("-")
        return StartRequest(
            command=self._command,
            env=self._environment,
            mounts=mounts,
            serves=launch.server is not None,
            port=variant.port,
            gpus=self.gpus,
            hide_gpu=self.hide_gpu,
            hidden_folders=tuple(launch.hide_folders),
            numbered_gpus=launch.numbered_gpus,
            shm_size=variant.shm_size,
            bypass_entrypoint=bool(whole) or variant.entrypoint is not None,
        )

    def _command(self, places: Places) -> list[str]:
        variant, values = self.cell.variant, self._values(places)
        program = self.cell.launch.server or self.cell.launch.probe
        assert program is not None
        usual = fill_words(program.command, values)
        # `python -m package` is one program.
        split = 3 if usual[1:2] == ("-m",) and usual[0].startswith("python") else 1
        start, rest = fill_words(variant.entrypoint or (), values), usual[split:]
        if variant.command:
            rest = fill_words(variant.command, values)
        if not start and (not variant.command or variant.command[0].startswith("-")):
            start = usual[:split]
        elif (
            len(start) == 1
            and split == 3
            and not variant.command
            and Path(start[0]).name.startswith("python")
        ):
            rest = usual[1:]
        return [*start, *rest, *(variant.args or ())]

    def _environment(self, places: Places) -> dict[str, str]:
        values = self._values(places)
        filled = {name: fill(value, values) for name, value in self.cell.launch.env.items()}
        return {
            "PYTHONUNBUFFERED": "1",
            **(_FOR_OUR_IMAGES if isinstance(self.cell.image, RecipeImage) else {}),
            **{name: text for name, text in filled.items() if text},
            **dict(self.cell.variant.env or ()),
        }

    def _values(self, places: Places) -> Values:
        model, mounts = self.model, places.mounts
        place = None
        if model:
            file, config = model.shards[0].name, mounts.get("config", "")
            place = ModelPlace(mounts["model"], file, model.sha256, config, model.chat_template)
        return launch_values(self.cell, mounts, places.host, places.port, place, self.cores)

    def _engine(self, process: Process) -> RunningEngine:
        server = self.cell.launch.server
        if server is None or self.model is None:
            raise HarnessError("a server is checked with a model, and this recipe takes none.")
        return RunningEngine(self.cell, server, process, self.model, self._values(process.places))

    def _check(self, process: Process, before: list[GpuUsage], started: float) -> Outcome:
        if probe := self.cell.launch.probe:
            return check_probe(process, probe, self.cell.timeout, self.gpus)
        engine, provenance = self._engine(process), {}

        def on_gpu() -> Seen:
            if libcuda := loaded_libcuda(process):
                provenance["libcuda"] = libcuda
            usages = list(zip(before, map(usage, self.gpus), strict=True))
            return check_gpu(self.cell, usages, process.pids(), process.log())

        try:
            outcome = check_server(engine, started, on_gpu if self.gpus else None)
        finally:
            if isinstance(self.runtime, ServerRuntime):
                for step in engine.server.teardown:
                    with suppress(CheckFailed):  # its set-up may not have got that far
                        engine.take_steps([step])
        outcome.provenance = provenance
        if (timing := outcome.speeds.timing) and any(used.pids for used in before):
            outcome.speeds.take(timing.model_copy(update={"disturbed": _GPU_SHARED}))
        return outcome

    def _raise_for_machine_faults(self, outcome: Outcome, before: list[GpuUsage]) -> None:
        failure = outcome.failure
        if failure is None:
            return
        if _PORT_TAKEN.search(outcome.log) and outcome.speeds.load_seconds is None:
            raise TransientError("another program took the engine's port.")
        if _DISK_FULL.search(outcome.log):
            raise HarnessError("the disk filled up while the engine ran.")
        if fault := self.runtime.own_fault(self.cell.image, outcome.log):
            raise HarnessError(f"{fault} It said: {failure.evidence or failure.summary}")
        if failure.failure_class in self.runtime.own_faults:
            raise HarnessError(f"this machine lacks what the bundle left out: {failure.evidence}")
        for gpu, used in zip(self.gpus, before, strict=True):
            if failure.failure_class == "gpu-oom" and used.memory > _BUSY_SHARE * gpu.memory:
                raise HarnessError(
                    f"other programs held {used.memory >> 20} MiB of the GPU's memory."
                )
        shown = {failure.failure_class, failure.cause}
        no_gpu = (
            shown & {"gpu-unavailable", "cpu-fallback", "driver-mismatch"}
            or "libcuda" in failure.evidence
        )
        if no_gpu and self.gpus and (fault := self.runtime.cuda_fault(self.cell.image, self.gpus)):
            raise HarnessError(fault)
