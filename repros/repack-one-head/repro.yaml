version: 1
title: On a CPU with AVX2, Q4_0 latent attention with one head gives wrong numbers
class: wrong-output
cause: >-
  Not traced. It needs the CPU's repacked Q4_0 weights, and two heads pass. It has been seen only
  with AVX2, and other CPUs repack in other ways.
fix: Pass `--no-repack`.
models:
  one-head: {reference: deepseek2, quant: Q4_0, shape: {heads: 1}}
levels:
  - level: upstream
    class: wrong-output
    build_minutes: 6
    trigger: &bad
      engine: llama.cpp
      version: 0.3.36
      model: one-head
      workload: 40>48
      about: llama-cpp-python 0.3.36's llama.cpp, with its default flags
    control: {<<: *bad, args: --no-repack, about: The same without repacking}
