"""Install conda-forge packages into a prefix: install_conda.py PREFIX SPEC..."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import (
    Channel,
    ChannelConfig,
    Gateway,
    GenericVirtualPackage,
    Override,
    VirtualPackage,
    VirtualPackageOverrides,
    install,
    solve,
)


def virtual_packages() -> list[GenericVirtualPackage]:
    """Describe the machine so that its GPU, driver and CPU never change the solution."""
    overrides = VirtualPackageOverrides(cuda=Override.string("999"))
    kept = {"__unix", "__linux", "__glibc", "__cuda"}
    found = [package.into_generic() for package in VirtualPackage.detect(overrides)]
    return [package for package in found if package.name.normalized in kept]


async def main(prefix: str, specs: list[str]) -> None:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = Channel("conda-forge", ChannelConfig(mirror) if mirror else ChannelConfig())
    cache = Path(os.environ["PACKAGE_CACHE"])
    records = await solve(
        [channel], specs, Gateway(cache / "repodata"), virtual_packages=virtual_packages()
    )
    for record in sorted(records, key=lambda record: record.file_name):
        print(record.file_name, flush=True)
    await install(records, prefix, cache / "conda", execute_link_scripts=False, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(main(sys.argv[1], sys.argv[2:]))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(f"cannot install from conda-forge: {error}")
    # rattler's worker threads can crash the interpreter's shutdown after a finished install.
    os._exit(0)
