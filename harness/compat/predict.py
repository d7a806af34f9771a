"""Will a build run on a GPU and driver? Answered from the rules, or from what a binary holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from harness.compat import facts
from harness.compat.archlist import Arch
from harness.compat.buildable import toolkit_advice, unbuildable
from harness.compat.device_code import Coverage, DeviceCode, chosen_entry
from harness.compat.driver_rules import driver_objections, needed_driver
from harness.compat.gpus import Card, naming_hint
from harness.compat.profile import Answer, BuildProfile
from harness.compat.versions import branch, driver_reaches, minor_version, numbers
from harness.vocabulary import CPU


@lru_cache(maxsize=4096)
def predict(profile: BuildProfile, card: Card, driver: str | None) -> Answer:
    if answer := unbuildable(profile):
        return answer
    if profile.cuda == CPU:
        return Answer("runs", "A CPU build does not use the GPU.")
    toolkit = facts.toolkits().get(profile.cuda)
    if toolkit is None:
        newest = facts.newest_toolkit().version
        return Answer(
            "unknown", f"CUDA {profile.cuda} is not in the tables, which end at {newest}."
        )
    zstd_from = profile.engine.zstd_from
    compression = "zstd" if zstd_from and numbers(profile.cuda) >= numbers(zstd_from) else ""
    entries = frozenset(
        DeviceCode(t, toolkit.ptx if t.ptx else "", compression) for t in profile.targets
    )
    return judge({entries: 1} if entries else {}, profile, card, driver)


def judge(coverage: Coverage, profile: BuildProfile, card: Card, driver: str | None) -> Answer:
    """Judge each set of fat binaries apart. A sure failure outweighs a missing fact."""
    if card.capability is None:
        reason = f"The tables do not know the GPU '{card.name}'."
        return Answer("unknown", reason, fix=naming_hint(card.name))
    case = _Case(profile, card.capability, driver)
    if floor := case.floor_objection():
        return floor
    own = case.own_code(coverage)
    answers = [*driver_objections(profile, card, driver), own, *case.torch_objections()]
    if failures := [answer for answer in answers if answer.verdict == "fails"]:
        # Mending only the first would lead straight to the next.
        highest = max(failures, key=_driver_asked)
        fixes = dict.fromkeys(
            a.fix for a in failures if a.fix and (a is highest or not _driver_asked(a))
        )
        return replace(failures[0], fix=" Also: ".join(fixes))
    if unknown := next((answer for answer in answers if answer.verdict == "unknown"), None):
        return unknown
    newest = facts.newest_toolkit()
    if driver and branch(driver) > branch(newest.driver):
        reason = f"Driver {driver} is newer than the tables, which end at {branch(newest.driver)}"
        return Answer("unknown", f"{reason}; on that one the verdict is {own.verdict}.")
    jit = next((answer for answer in answers if answer.verdict == "runs-jit"), None)
    return jit or own


@dataclass(frozen=True)
class _Case:
    profile: BuildProfile
    gpu: Arch
    driver: str | None

    def floor_objection(self) -> Answer | None:
        engine = self.profile.engine
        if engine.floor is None or self.gpu.number >= engine.floor.number:
            return None
        reason = f"{engine.name} needs {engine.floor} or newer, and this GPU is {self.gpu}"
        fix = f"Use a GPU of {engine.floor} or newer; no arch list helps."
        return Answer("fails", f"{reason}: {engine.floor_reason}", "arch-mismatch", fix)

    def own_code(self, coverage: Coverage) -> Answer:
        if not coverage:
            return Answer(
                "unknown", "The build's device code is not known.", fix="Build and inspect it."
            )
        answers = [(self.one_fat_binary(entries), count) for entries, count in coverage.items()]
        total = sum(coverage.values())
        for verdict in ("fails", "unknown", "runs-jit"):
            alike = [(answer, count) for answer, count in answers if answer.verdict == verdict]
            if alike:
                affected = sum(count for _, count in alike)
                answer = max(alike, key=lambda pair: pair[1])[0]
                return answer if affected == total else _partial(answer, affected, total)
        return max(answers, key=lambda pair: pair[1])[0]

    def one_fat_binary(self, entries: frozenset[DeviceCode]) -> Answer:
        entry = chosen_entry(self.gpu, entries, self.profile.cuda)
        if entry is None:
            targets = ", ".join(map(str, sorted({entry.target for entry in entries})))
            reason = f"None of the build's targets ({targets}) runs on a GPU of {self.gpu}."
            return Answer("fails", reason, "arch-mismatch", self.add_arch())
        objections = (self.too_compressed(entry), self.ptx_too_new(entry), self.below_floor(entry))
        if objection := next(filter(None, objections), None):
            return objection
        needs = "" if self.driver else needed_driver(self.profile, self.gpu, entry)
        if entry.target.ptx:
            reason = (
                f"The driver compiles the {entry.target} PTX for {self.gpu} at first use{needs}."
            )
            return Answer("runs-jit", reason, fix=self.add_arch(" to spare that wait"))
        return Answer(
            "runs", f"The {entry.target} machine code runs on a GPU of {self.gpu}{needs}."
        )

    def add_arch(self, purpose: str = "") -> str | None:
        toolkit = facts.toolkits().get(self.profile.cuda)
        if toolkit is None or self.gpu in toolkit.archs:
            return f"Add {self.gpu} to the arch list{purpose}."
        if purpose:
            return None
        if advice := toolkit_advice(self.gpu, self.profile.cuda):
            return f"Use {advice}, and add {self.gpu} to the arch list."
        return f"No toolkit in the tables builds for {self.gpu}; add PTX for an older arch."

    def too_compressed(self, entry: DeviceCode) -> Answer | None:
        floor = facts.table("cuda")["zstd_floor"]
        if entry.compression != "zstd" or not self.driver or driver_reaches(self.driver, floor):
            return None
        reason = f"The kernels are compressed with zstd, which drivers read from {floor}."
        fix = f"Update the driver to {floor} or newer, or build with CUDA 12.6 or older."
        return Answer("fails", reason, "driver-too-old", fix)

    def ptx_too_new(self, entry: DeviceCode) -> Answer | None:
        if not entry.target.ptx or not self.driver:
            return None
        own = facts.toolkit_of_driver(self.driver)
        first = facts.toolkit_of_ptx(entry.ptx_version)
        if own and numbers(entry.ptx_version) <= numbers(own.ptx):
            return self.shared_ptx_version(own)
        if first is None and branch(self.driver) > branch(facts.newest_toolkit().driver):
            return Answer("unknown", f"PTX {entry.ptx_version} is newer than the tables.")
        if own is None and numbers(entry.ptx_version) < numbers(
            next(iter(facts.toolkits().values())).ptx
        ):
            return Answer("unknown", f"The tables do not say which PTX driver {self.driver} takes.")
        highest = facts.table("cuda")["lone_branches"].get(
            str(branch(self.driver)), own and own.ptx
        )
        limit = f"takes up to {highest}" if highest else "is older than that"
        reason = (
            f"The GPU needs the build's PTX {entry.ptx_version}, and driver {self.driver} {limit}."
        )
        update = (
            f"update the driver to {branch(first.driver)} or newer"
            if first
            else "update the driver"
        )
        add = self.add_arch(f", or {update}")
        return Answer("fails", reason, "ptx-too-new", add or f"{update.capitalize()}.")

    def shared_ptx_version(self, drivers_own: facts.Toolkit) -> Answer | None:
        built = facts.toolkits().get(self.profile.cuda)
        if (
            built is None
            or built.ptx != drivers_own.ptx
            or numbers(built.version) <= numbers(drivers_own.version)
        ):
            return None
        reason = (
            f"CUDA {drivers_own.version} and {built.version} share PTX {built.ptx}, and the tables "
            f"do not say whether driver {self.driver} takes the later one's."
        )
        update = f"update the driver to {branch(built.driver)} or newer"
        return Answer("unknown", reason, fix=self.add_arch(f", or {update}"))

    def below_floor(self, entry: DeviceCode) -> Answer | None:
        engine = self.profile.engine
        if engine.floor is None:
            return None
        if entry.target.arch.number < engine.floor.number:
            reason = f"The GPU takes the {entry.target} code, below {engine.name}'s {engine.floor}"
            fix = self.add_arch() or f"Build for {engine.floor}+PTX."
            return Answer("fails", f"{reason}: {engine.floor_reason}", "arch-mismatch", fix)
        if (last := self.compiled_last()) and last.number < engine.floor.number:
            reason = f"nvcc compiles {last} last, which can drop the {engine.floor} kernels."
            return Answer("unknown", reason, fix=f"Drop {last} from the arch list.")
        return None

    def compiled_last(self) -> Arch | None:
        archs = self.profile.arch_list.archs if self.profile.arch_list else ()
        if self.profile.engine.torch_reads_arch_list:  # torch sorts its flags as text
            return max(archs, key=lambda arch: arch.compact, default=None)
        return archs[-1] if archs else None

    def torch_objections(self) -> Iterator[Answer]:
        if not self.profile.torch:
            return
        release = facts.torch_release(self.profile.torch)
        variant = (
            release.variant_for(self.profile.torch_cuda or self.profile.cuda) if release else None
        )
        if release is None or variant is None or self.profile.torch_cuda not in (None, variant):
            yield Answer(
                "unknown", f"That wheel of torch {self.profile.torch} is not in the tables."
            )
            return
        name = f"torch {release.version} for CUDA {variant}"
        targets, complete = release.device_code(variant)
        ptx = facts.toolkits()[variant].ptx
        entry = chosen_entry(
            self.gpu, [DeviceCode(t, ptx if t.ptx else "") for t in targets], variant
        )
        if entry is None and not complete and (not targets or self.gpu > max(targets).arch):
            yield Answer("unknown", f"The tables lack the full arch list of {name}.")
        elif entry is None:
            reason = f"{name} has no kernels of its own for a GPU of {self.gpu}."
            yield Answer("fails", reason, "arch-mismatch", self.other_torch(release))
        elif entry.target.ptx:
            reason = f"The driver compiles the {entry.target} PTX of {name} at first use."
            yield self.ptx_too_new(entry) or Answer("runs-jit", reason)

    def other_torch(self, own: facts.TorchRelease) -> str:
        able = [
            (abs(numbers(release.version)[1] - numbers(own.version)[1]), release.version, variant)
            for release in facts.torch_releases()
            for variant in release.variants
            if chosen_entry(self.gpu, map(DeviceCode, release.device_code(variant)[0]), variant)
        ]
        if not able:
            return f"Build torch from source for {self.gpu}."
        _, version, variant = min(able)
        return f"Use torch {minor_version(version)} with CUDA {variant}."


def _driver_asked(answer: Answer) -> tuple[int, ...]:
    """Of several rules that want a newer driver, only the most demanding is worth saying."""
    return numbers(answer.fix or "")[:1] if answer.failure_class == "driver-too-old" else ()


def _partial(answer: Answer, affected: int, total: int) -> Answer:
    reason = answer.reason[0].lower() + answer.reason[1:]
    lead = "Partial coverage: for" if answer.verdict == "fails" else "For"
    return replace(answer, reason=f"{lead} {affected} of {total} fat binaries, {reason}")
