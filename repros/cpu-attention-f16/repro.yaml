version: 1
title: On one CPU thread, a model with outliers gives broken text after a prompt of 8,192 tokens
class: wrong-output
cause: >-
  The CPU's flash attention adds up the weighted values in F16, and divides by the sum of the weights
  only at the end, so that sum probably overflows. This case passes with two threads.
fix: Pass `-fa off`.
models:
  uneven: {reference: llama, quant: Q8_0, outliers: true, context: 8448}
levels:
  - level: upstream
    class: wrong-output
    build_minutes: 6
    trigger: &bad
      engine: llama.cpp
      version: 0.3.36
      model: uneven
      workload: 8192>24
      args: -t 1
      about: llama-cpp-python 0.3.36's llama.cpp, with one thread
    control: {<<: *bad, args: -t 1 -fa off, about: The same without flash attention}
