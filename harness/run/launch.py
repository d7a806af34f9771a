"""The run stage: start one cell's engine and check it."""

import re
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from harness.checks.engine import RunningEngine
from harness.checks.gpu import check_gpu
from harness.checks.outcome import CheckFailed, Outcome, Seen, explain
from harness.checks.probe import check_probe
from harness.checks.registry import ServerCheck
from harness.compat.cpus import OldCpu
from harness.compat.emulation import EmulatedCard
from harness.errors import EngineFailed, HarnessError, TransientError
from harness.machine.gpus import GpuUsage, usage
from harness.machine.processes import wait_for_exit
from harness.results.record import SentRequest
from harness.run.emulation import Emulator, Unfaithful, compile_once, emulator_for
from harness.run.instruments import (
    Instrument,
    KernelWatch,
    file_for_engine,
)
from harness.run.interference import may_have_been_asked_to_end, raise_if_ended_from_outside
from harness.run.old_cpu import SLOWDOWN, CpuEmulator
from harness.run.sanitizer import Sanitizer, SanitizerTool
from harness.run.starting import CellStart
from harness.runtimes.protocol import Process, StartRefused
from harness.runtimes.unmanaged import ServerRuntime
from harness.support.cancellation import Cancelled
from harness.support.secrets import without_secrets

_PORT_TAKEN = re.compile(r"address already in use|couldn't bind HTTP server socket", re.IGNORECASE)
_DISK_FULL = re.compile(r"no space left on device|disk quota exceeded", re.IGNORECASE)
_BUSY_SHARE = 0.5
_ENDING_SECONDS = 0.2
_STARTS_AFTER_A_DOUBT = 2
_SECONDS_TO_COMPILE_PTX = 1800
_GPU_SHARED = "other programs used the GPU"


@dataclass(frozen=True)
class CellLaunch(CellStart):
    on_interrupt: Callable[[str], object] = lambda log: None
    replay: tuple[SentRequest, ...] = ()  # sent in place of the checks
    sanitizer: SanitizerTool | None = None  # run it under this tool of compute-sanitizer
    card: EmulatedCard | None = None  # what its one GPU stands in for; see `as_card`
    old_cpu: OldCpu | None = None  # see `on_old_cpu`

    @property
    def is_on_a_card(self) -> bool:
        return any(not gpu.is_software for gpu in self.gpus)

    def opened(self) -> "CellLaunch":
        """Return the launch with its GPUs as the engine will see them."""
        if not self.gpus:
            return self
        request = replace(self, hide_gpu=False).request()
        return replace(self, gpus=self.backend.open(self.gpus, self.runtime, self.cell, request))

    def as_card(self, card: EmulatedCard | None) -> "CellLaunch":
        """The engine then has that card's number of devices, and is held to no speed."""
        if card is None:
            return self
        variant = replace(self.cell.variant, gpu_count=card.count if card.count > 1 else None)
        return replace(self, card=card, cell=replace(self.cell, variant=variant, min_speed=()))

    def on_old_cpu(self, cpu: OldCpu | None) -> "CellLaunch":
        if cpu is None:
            return self
        patient = replace(self.cell, timeout=self.cell.timeout * SLOWDOWN, min_speed=())
        return replace(self, old_cpu=cpu, cell=patient)

    def run(self) -> Outcome:
        """Return the engine's outcome, still to be judged; raise if the fault was the machine's."""
        if self.card:
            with self._emulator(self.card) as emulator:
                compile_once(emulator, self.runtime.digest(self.cell.image), self._get_ready)
        outcome, in_doubt = self._once()
        if not in_doubt:
            return outcome
        # It exited 0 in mid-check, by itself or because someone asked. Twice is no coincidence.
        for _ in range(_STARTS_AFTER_A_DOUBT):
            again, in_doubt = self._once()
            again.finish_judging()
            if in_doubt or again.failure:
                return again
        raise HarnessError(
            "the engine exited with status 0 while it was checked, and not when it was started "
            "again. Either someone ended it, or it is flaky: run it with --repeat to find out."
        )

    def _once(self) -> tuple[Outcome, bool]:
        """Start it once. The flag says that someone else may have caused its only failure."""
        outcome, before = Outcome(), [usage(gpu) for gpu in self.gpus]
        try:
            with self._instrument() as instrument:
                in_doubt = self._start_and_check(outcome, before, instrument)
            self._raise_for_machine_faults(outcome, before)
        except (Exception, Cancelled) as error:
            if isinstance(error, Unfaithful) or (self.card and not outcome.kernels.code):
                raise  # without proof that it ran as that card, no answer is a verdict on it
            # No trouble of the machine's explains a wrong answer, so those are still looked for.
            why = "interrupted." if isinstance(error, Cancelled) else str(error)
            outcome.withdraw_breakdown(why)
            outcome.finish_judging()
            if not outcome.has_wrong_answer:
                raise
            outcome.remark(f"the checks were then cut short: {why.rstrip('.')}")
            return outcome, False
        if in_doubt:
            outcome.finish_judging()
        return outcome, in_doubt and not outcome.has_wrong_answer

    @contextmanager
    def _instrument(self) -> Iterator[Instrument]:
        with ExitStack() as files:
            sanitizer = None
            if self.sanitizer:
                log = files.enter_context(file_for_engine("sanitizer.log"))
                sanitizer = Sanitizer(self.sanitizer, log)
            if self.card:
                yield replace(files.enter_context(self._emulator(self.card)), beside=sanitizer)
            elif self.old_cpu:
                yield CpuEmulator(self.old_cpu)
            elif sanitizer:
                yield sanitizer
            elif self._runs_cuda_server:
                listing = files.enter_context(file_for_engine("kernels.txt"))
                yield KernelWatch(listing, self.runtime.offline)
            else:
                yield Instrument()

    @property
    def _runs_cuda_server(self) -> bool:
        has_card = self.cell.variant.uses_cuda and self.gpus and not self.hide_gpu
        return bool(has_card and self.cell.launch.server)

    def _emulator(self, card: EmulatedCard) -> AbstractContextManager[Emulator]:
        return emulator_for(card, self.gpus[0], self.runtime, self.cell.image)

    def _get_ready(self, emulator: Emulator) -> None:
        """Start it with time to spare. If it fails, the run that follows will say how."""
        patient = replace(self, cell=replace(self.cell, timeout=_SECONDS_TO_COMPILE_PTX))
        request = emulator.added_to(self.request())
        with (
            suppress(CheckFailed, StartRefused),
            self.runtime.start(self.cell.image, request) as process,
        ):
            if self.cell.launch.server:
                patient._engine(process).get_ready()
            else:
                wait_for_exit(process, _SECONDS_TO_COMPILE_PTX)

    def _start_and_check(
        self, outcome: Outcome, before: list[GpuUsage], instrument: Instrument
    ) -> bool:
        request = instrument.added_to(self.request())
        started, in_doubt = time.monotonic(), None
        try:
            with self.runtime.start(self.cell.image, request) as process:
                outcome.command = shlex.join(process.command)
                try:
                    self._check(process, outcome, before, started)
                except Cancelled:
                    self.on_interrupt(f"$ {outcome.command}\n{process.log()}")
                    raise
                instrument.look_at(process)
                instrument.report(outcome)
                in_doubt = self._look_for_interference(outcome, process)
        except StartRefused as refusal:
            if self.card:
                why = f"the container did not start on the real GPU: {refusal}"
                raise Unfaithful(self.card, why) from None
            outcome.log, failed = str(refusal), CheckFailed("the container did not start")
            outcome.fail("start", failed, explain(failed, outcome.log))
        except (HarnessError, OSError):
            # Trouble in clearing up comes too late to have caused a failure.
            if in_doubt is None or outcome.failure is None:
                raise
        return bool(in_doubt)

    def _look_for_interference(self, outcome: Outcome, process: Process) -> bool:
        """Raise if someone else broke the engine, and return whether they may have."""
        breakdown = outcome.breakdown
        if breakdown is None:
            return False
        ended = wait_for_exit(process, _ENDING_SECONDS)
        raise_if_ended_from_outside(breakdown, ended, process.interference())
        serves = self.cell.launch.server is not None
        return serves and may_have_been_asked_to_end(breakdown, ended)

    @contextmanager
    def serving(self) -> Iterator[RunningEngine]:
        with self.runtime.start(self.cell.image, self.request()) as process:
            engine = self._engine(process)
            try:
                engine.get_ready()
            except CheckFailed as failed:
                failure = explain(failed, engine.log(), process.exit(), 0)
                said = dict.fromkeys([failure.summary, failure.evidence])
                message = f"{self.cell.id}: {without_secrets(': '.join(said))}"
                raise EngineFailed(message, without_secrets(engine.log())) from None
            yield engine

    def _engine(self, process: Process) -> RunningEngine:
        server = self.server
        if server is None or self.model is None:
            raise HarnessError("a server is checked with a model, and this recipe takes none.")
        return RunningEngine(self.cell, server, process, self.model, self.values(process.places))

    def _check(
        self, process: Process, outcome: Outcome, before: list[GpuUsage], started: float
    ) -> None:
        if probe := self.cell.launch.probe:
            check_probe(process, probe, self.cell.timeout, self.gpus, outcome)
            return
        engine = self._engine(process)

        def on_gpu() -> Seen:
            outcome.provenance |= self.backend.provenance(self.gpus, process)
            uses = [
                self.backend.use(gpu, earlier, usage(gpu), process.pids())
                for gpu, earlier in zip(self.gpus, before, strict=True)
            ]
            return check_gpu(self.cell, uses, process.log())

        try:
            ServerCheck(engine, outcome).run(started, on_gpu if self.gpus else None, self.replay)
        finally:
            outcome.log = engine.log()
            if isinstance(self.runtime, ServerRuntime):
                for step in engine.server.teardown:
                    with suppress(CheckFailed):  # its set-up may not have got that far
                        engine.take_steps([step])
        if (timing := outcome.speeds.timing) and any(used.pids for used in before):
            outcome.speeds.take(timing.model_copy(update={"disturbed": _GPU_SHARED}))

    def _raise_for_machine_faults(self, outcome: Outcome, before: list[GpuUsage]) -> None:
        failure = outcome.failure
        if failure is None or outcome.breakdown is None:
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
        if not (no_gpu and self.gpus):
            return
        if fault := self.backend.machine_fault(self.runtime, self.cell, self.gpus):
            raise HarnessError(fault)
