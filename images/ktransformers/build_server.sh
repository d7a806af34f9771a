#!/bin/bash
# Install the whole of ktransformers, and flash-attn, with upstream's own setup scripts.
# shellcheck disable=SC1091
. "$RECIPE_DIR/toolchain.sh"

# Without these, either setup script may download a wheel and ignore the arch list.
export KTRANSFORMERS_FORCE_BUILD=TRUE FLASH_ATTENTION_FORCE_BUILD=TRUE
case "$CPU_ISA" in
    avx2) export CPU_INSTRUCT=AVX2 ;;
    avx512) export CPU_INSTRUCT=AVX512 ;;
    *) echo "ktransformers has no build for the instruction set $CPU_ISA" >&2; exit 1 ;;
esac
export CMAKE_POLICY_VERSION_MINIMUM=3.5 CMAKE_GENERATOR=Ninja CUDA_PATH="$CUDA_HOME"
# setup.py imports cpufeature, a C extension that it uses on Windows alone.
mkdir -p ../windows-only/cpufeature
echo "CPUFeature = {}" > ../windows-only/cpufeature/extension.py

# By default it logs and keeps its database in its own package, which is read-only when it runs.
sed -i 's|dir: "logs"|dir: "/proc/self/cwd"|; s|host: "./"|host: "/proc/self/cwd"|' ktransformers/configs/config.yaml

# Its CMake files look for the CUDA runtime in lib64, which conda-forge's toolkit calls lib.
if [ ! -d "$CUDA_HOME/lib64" ]; then
    find . -name CMakeLists.txt -exec sed -i 's|/lib64/libcudart|/lib/libcudart|' {} +
fi

install=(python -m pip install --no-index --no-deps --no-build-isolation --target "$APP_DIR/python")
PYTHONPATH="$WORK_DIR/windows-only" "${install[@]}" --verbose .

# flash-attn takes whole major versions, and none below 8.
FLASH_ATTN_CUDA_ARCHS="$(tr ';' '\n' <<< "$TORCH_CUDA_ARCH_LIST" |
    sed 's/\..*/0/; s/^[1-7]0$/80/' | sort -u | paste -sd ';')"
export FLASH_ATTN_CUDA_ARCHS
"${install[@]}" --verbose ../flash-attn
