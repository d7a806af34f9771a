"""Take a repro from its plan to its outcome on this machine."""

from dataclasses import replace

from harness.compat.archlist import parse_target
from harness.compat.versions import branch
from harness.errors import HarnessError, InputError
from harness.repro.catalog import Repro
from harness.repro.execution import ReproRun, blank_record
from harness.repro.planning import Hardware, ReproPlan
from harness.results.repro_record import ReproResult
from harness.run.session import Session


def hardware_of(session: Session) -> list[Hardware]:
    return [
        Hardware(gpu.name, parse_target(gpu.capability).arch, gpu.driver)
        for gpu in session.gpu_survey[0]
    ]


def execute(
    chosen: Repro, plan: ReproPlan, session: Session, trigger_only: bool = False
) -> ReproResult:
    level, minutes = plan.attempt.level, plan.attempt.build_minutes
    session.observer.say(
        f"{chosen.id}: level {level}."
        + (f" No GPU is used: {plan.fallback}" if plan.fallback else "")
    )
    try:
        runtime = session.runtime_for(plan.cells, to_run=level != "static")
        if minutes and any(runtime.identity(cell.image) is None for cell in plan.cells):
            quicker = [other.level for other in chosen.spec.levels if not other.build_minutes]
            hint = f" `--level {quicker[0]}` takes less." if quicker else ""
            session.observer.say(f"This first compiles for about {minutes} CPU-minutes.{hint}")
        return ReproRun(chosen, plan, session, trigger_only).execute()
    except InputError:
        raise
    except HarnessError as error:
        return blank_record(chosen, "could-not-run", level, str(error))


def repro_exit_code(record: ReproResult, expect_fixed: bool = False) -> int:
    if record.verdict == "could-not-run":
        return 3
    return int(record.verdict != "not-reproduced" if expect_fixed else not record.confirmed)


def run_carried_repro(repro: Repro, plan: ReproPlan, session: Session) -> ReproResult:
    """Its trigger was fitted to a GPU and driver when it was packed, so those must be here."""
    if packed := plan.hardware:
        wanted = packed.capability, branch(packed.driver)
        fitting = [
            gpu for gpu in hardware_of(session) if (gpu.capability, branch(gpu.driver)) == wanted
        ]
        if not fitting:
            why = f"It was packed for a {packed.name} with driver {packed.driver}, not found here."
            return blank_record(repro, "could-not-run", plan.attempt.level, why)
        plan = replace(plan, hardware=fitting[0])
    record = execute(repro, plan, session)
    if record.verdict != "could-not-run":
        session.store.save(record)
    return record
