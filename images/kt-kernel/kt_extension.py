"""Load kt-kernel's compiled extension without its Python wrapper, which needs a GPU."""

import importlib.util
from pathlib import Path
from typing import Any


def load_extension(variant: str) -> Any:
    package = importlib.util.find_spec("kt_kernel")
    assert package is not None and package.origin is not None, "kt_kernel is not installed"
    folder = Path(package.origin).parent
    # A wheel holds one extension for each instruction set; a source build holds just one.
    files = [*folder.glob(f"_kt_kernel_ext_{variant}.*so"), *folder.glob("kt_kernel_ext.*so")]
    assert files, f"kt_kernel has no {variant} extension"
    spec = importlib.util.spec_from_file_location("kt_kernel_ext", files[0])
    assert spec is not None and spec.loader is not None
    extension = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(extension)
    return extension


def start_pool(extension: Any, threads: int = 2) -> Any:
    config = extension.WorkerPoolConfig()
    config.subpool_count, config.subpool_numa_map = 1, [0]
    config.subpool_thread_count = [threads]
    return extension.CPUInfer(config)
