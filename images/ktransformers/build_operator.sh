#!/bin/bash
# Compile KTransformersOps alone. Upstream's setup.py would also build the CPU extension.
# shellcheck disable=SC1091
. "$RECIPE_DIR/toolchain.sh"
rm -f pyproject.toml  # setuptools would read it, and demand the rest of the project
python - build_ext --build-lib "$APP_DIR/python" <<'PYTHON'
import os
import subprocess
from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

folder = next(Path().glob("*/ktransformers_ext/cuda"))
sources = ["binding.cpp", "custom_gguf/dequant.cu", "gptq_marlin/gptq_marlin.cu"]
flags = ["-O3", "-DKTRANSFORMERS_USE_CUDA"]
# Nearly all the time goes to one file, which only this option spreads over the cores.
can_split = b"--split-compile" in subprocess.check_output(["nvcc", "--help"])
split = [f"--split-compile={os.environ['JOBS']}"] if can_split else []
extension = CUDAExtension(
    "KTransformersOps",
    [str(folder / name) for name in sources],
    extra_compile_args={"cxx": flags, "nvcc": [*flags, "--use_fast_math", *split]},
)
setup(name="ktransformers", version="0", packages=[], ext_modules=[extension],
      cmdclass={"build_ext": BuildExtension})
PYTHON
cp -r ktransformers "$APP_DIR/python/"
