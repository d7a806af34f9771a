#!/bin/bash
# Sourced by both builds.
export MAX_JOBS="$JOBS"
# torch's headers include those of cuBLAS and its kin, which come with torch's own wheels.
CPLUS_INCLUDE_PATH="$(python -c 'import glob, os, torch
print(":".join(glob.glob(os.path.dirname(torch.__path__[0]) + "/nvidia/*/include")))')"
export CPLUS_INCLUDE_PATH
if command -v ccache > /dev/null; then
    export PYTORCH_NVCC="ccache nvcc"
fi
