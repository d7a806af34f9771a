"""Run the kernel on torch's tensors, and a kernel of torch's own beside it."""

import ctypes
import json
import os
import subprocess
import sys

import torch

COUNT = 4096


def compare(name: str, found: torch.Tensor, expected: torch.Tensor) -> dict[str, object]:
    right = int((found.cpu() == expected).sum())
    return {"name": name, "passed": right == COUNT, "detail": f"{right} of {COUNT} values exact"}


def run_checks() -> list[dict[str, object]]:
    index = torch.arange(COUNT, dtype=torch.int32)
    values = index % 1000 - 499
    on_gpu, output = values.cuda(), torch.empty(COUNT, dtype=torch.int32, device="cuda")
    launch = ctypes.CDLL(f"{os.environ['APP_DIR']}/lib/smoke.so").smoke_launch
    launch.argtypes, launch.restype = [ctypes.c_void_p] * 2 + [ctypes.c_int], ctypes.c_char_p
    if error := launch(on_gpu.data_ptr(), output.data_ptr(), COUNT):
        sys.exit(f"CUDA error: {error.decode()}")
    return [
        compare("kernel", output, values * values + index),
        compare("torch", on_gpu * on_gpu, values * values),
    ]


def needs_jit() -> bool:
    without_jit = {**os.environ, "CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}
    again = subprocess.run(
        [sys.executable, __file__, "--once"], env=without_jit, capture_output=True
    )
    return again.returncode != 0


if __name__ == "__main__":
    checks = run_checks()
    if "--once" not in sys.argv:
        gpu = str(torch.cuda.get_device_properties(0).uuid)
        print("GGUF_MATRIX", json.dumps({"checks": checks, "jit": needs_jit(), "gpu": gpu}))
