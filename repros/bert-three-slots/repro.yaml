version: 1
title: An embedding server with three slots ends in GGML_ASSERT(ggml_can_mul_mat(a, b))
class: native-crash
recognise: ['GGML_ASSERT\(ggml_can_mul_mat\(a, b\)\)', '(?i)embedding']
cause: >-
  To reserve its graph, llama.cpp rounds the batch up to a multiple of the slots, but not the number
  of outputs. With mean pooling, the two then disagree.
fix: Take a number of slots that divides the batch, such as 2 or 4.
models:
  bert: {reference: bert, quant: Q8_0}
levels:
  - level: upstream
    build_minutes: 6
    signature: 'GGML_ASSERT\(ggml_can_mul_mat\(a, b\)\)'
    trigger: &bad
      engine: llama.cpp
      version: 0.3.36
      model: bert
      workload: 2>1&2>1&2>1
      about: llama-cpp-python 0.3.36's llama.cpp, with three slots
    control: {<<: *bad, workload: 2>1&2>1&2>1&2>1, about: The same with four}
