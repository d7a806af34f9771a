"""What a driver must be, whatever device code the build holds."""

from collections.abc import Iterator

from harness.compat import facts
from harness.compat.archlist import Arch
from harness.compat.device_code import DeviceCode
from harness.compat.gpus import Card
from harness.compat.profile import Answer, BuildProfile
from harness.compat.versions import branch, driver_reaches, numbers

# The oldest toolkit in the tables already had these, so it says nothing of when they came.
_FIRST_DATED_ARCH = 89


def driver_objections(profile: BuildProfile, card: Card, driver: str | None) -> Iterator[Answer]:
    if driver is None or card.capability is None:
        return
    gpu = card.capability
    if (last := facts.last_branch(gpu)) and branch(driver) > last:
        reason = f"Drivers after branch {last} do not support GPUs of {gpu}."
        yield Answer("fails", reason, "gpu-unavailable", f"Use a driver of branch {last} or older.")
    if (first := _first_branch(gpu)) and branch(driver) < first:
        reason = f"Driver {driver} is older than GPUs of {gpu}."
        yield Answer("fails", reason, "driver-too-old", f"Update the driver to {first} or newer.")
    floor = facts.major_floor(profile.cuda)
    if floor and not driver_reaches(driver, floor):
        usable = [
            kit.version
            for kit in facts.toolkits().values()
            if branch(kit.driver) <= branch(driver) and facts.driver_runs(driver, kit.version)
        ]
        other = f", or use CUDA {usable[-1]}" if usable else ""
        reason = f"Programs of CUDA {numbers(profile.cuda)[0]} need driver {floor} or newer."
        yield Answer(
            "fails", reason, "driver-too-old", f"Update the driver to {floor} or newer{other}."
        )
    if profile.base_cuda and (gate := _container_gate(profile.base_cuda, card, driver)):
        yield gate


def _first_branch(gpu: Arch) -> int | None:
    able = facts.toolkits_for(gpu)
    return branch(able[0].driver) if able and gpu.number >= _FIRST_DATED_ARCH else None


def _container_gate(cuda: str, card: Card, driver: str) -> Answer | None:
    """nvidia/cuda images refuse a driver of an older CUDA, bar a few branches and brands."""
    toolkit = facts.toolkits().get(cuda)
    if toolkit is None or branch(driver) >= branch(toolkit.driver):
        return None
    fix = (
        f"Update the driver to {branch(toolkit.driver)} or newer, or set NVIDIA_DISABLE_REQUIRE=1."
    )
    gate = facts.table("cuda")["container_gates"].get(cuda)
    listed = gate is not None and str(branch(driver)) in gate["branches"].split()
    if listed and gate["geforce"] == "true":
        return None
    if listed and card.name.startswith("sm_"):
        return Answer(
            "unknown",
            f"The nvidia/cuda {cuda} image admits driver {driver} on all but GeForce cards.",
            fix="Name the GPU.",
        )
    if listed and not card.consumer:
        return None
    if gate is None or (not listed and gate["complete"] != "true"):
        reason = (
            f"The tables do not say whether the nvidia/cuda {cuda} image admits driver {driver}."
        )
        return Answer("unknown", reason, fix=fix)
    reason = f"The nvidia/cuda image demands cuda>={cuda}, and does not start on driver {driver}."
    return Answer("fails", reason, "driver-too-old", fix)


def needed_driver(profile: BuildProfile, gpu: Arch, entry: DeviceCode) -> str:
    """Word the range of drivers that an answer assumes, for a question that named none."""
    kits = [facts.toolkit_of_ptx(entry.ptx_version) if entry.target.ptx else None]
    kits.append(facts.toolkits().get(profile.base_cuda or ""))
    floors = [facts.major_floor(profile.cuda), *(kit.driver for kit in kits if kit)]
    floors.append(facts.table("cuda")["zstd_floor"] if entry.compression == "zstd" else None)
    lowest = max([_first_branch(gpu) or 0, *(branch(floor) for floor in floors if floor)])
    if not lowest:
        return ""
    last = facts.last_branch(gpu)
    return f", given driver {lowest} to {last}" if last else f", given driver {lowest} or newer"
