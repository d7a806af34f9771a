version: 1
title: A batch that is smaller than the number of slots ends in GGML_ASSERT(n_outputs_max <= cparams.n_outputs_max)
class: native-crash
recognise: ['GGML_ASSERT\(n_outputs_max <= cparams\.n_outputs_max\)']
cause: llama.cpp reserves an output for each slot, but allows no more outputs than a batch has tokens.
fix: Give `-b` at least the number of slots.
models:
  llama: {reference: llama, quant: Q8_0}
levels:
  - level: upstream
    build_minutes: 6
    signature: 'GGML_ASSERT\(n_outputs_max <= cparams\.n_outputs_max\)'
    trigger: &bad
      engine: llama.cpp
      version: 0.3.36
      model: llama
      workload: 2>2&2>2&2>2&2>2
      args: -b 3
      about: llama-cpp-python 0.3.36's llama.cpp, with four slots and a batch of three tokens
    control: {<<: *bad, args: -b 4, about: The same with a batch of four}
