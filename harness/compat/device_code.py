"""Which entry of a fat binary a GPU takes, if any."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from harness.compat import facts
from harness.compat.archlist import Arch, Target, parse_target
from harness.compat.versions import numbers

_CODE = re.compile(r"((?:sm|compute)_\d{2,3}[af]?)(?: ptx(\d+\.\d+))?(?: (lz4|zstd))?")


class DeviceCode(NamedTuple):
    target: Target
    ptx_version: str = ""
    compression: str = ""

    def __str__(self) -> str:
        version = self.ptx_version and f"ptx{self.ptx_version}"
        return " ".join(filter(None, (str(self.target), version, self.compression)))


# How many fat binaries hold each set of entries.
Coverage = Mapping[frozenset[DeviceCode], int]


def parse_code(text: str) -> DeviceCode:
    match = _CODE.fullmatch(text)
    if match is None:
        raise ValueError(f"'{text}' is not a device code entry")
    return DeviceCode(parse_target(match[1]), match[2] or "", match[3] or "")


def can_take(gpu: Arch, target: Target, cuda: str | None = None) -> bool:
    arch = target.arch
    if arch.suffix == "a":
        return _renumbered(arch) == _renumbered(gpu)
    if arch.suffix == "f":
        built, found = _renumbered(arch), _renumbered(gpu)
        return built // 10 == found // 10 and built <= found
    if target.ptx:
        return arch.number <= gpu.number
    if facts.is_integrated(arch) or facts.is_integrated(gpu):
        since = facts.table("cuda")["orin_takes_desktop_code_from"]
        shared = (
            gpu.number == 87 and arch.number in (80, 86) and numbers(cuda or "") >= numbers(since)
        )
        return shared or arch.number == gpu.number
    return arch.major == gpu.major and arch.number <= gpu.number


def _renumbered(arch: Arch) -> int:
    return 110 if arch.number == 101 else arch.number  # CUDA 13 renamed that chip


def chosen_entry(
    gpu: Arch, entries: Iterable[DeviceCode], cuda: str | None = None
) -> DeviceCode | None:
    """Machine code wins over any PTX, then the nearest arch. There is no second try."""
    usable = [entry for entry in entries if can_take(gpu, entry.target, cuda)]
    return max(
        usable, key=lambda entry: (not entry.target.ptx, entry.target.arch, entry), default=None
    )
