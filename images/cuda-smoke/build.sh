#!/bin/bash
read -ra targets <<< "$NVCC_ARCH_FLAGS"
nvcc "${targets[@]}" -o "$APP_DIR/bin/cuda-smoke" "$RECIPE_DIR/main.cu" "$RECIPE_DIR/kernel.cu"
