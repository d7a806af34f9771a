version: 1
title: "With -b 1, the server aborts as it starts, in get_sub_batch: failed to add token"
class: native-crash
recognise: ['get_sub_batch: failed to add token 0 at index 1 \(error -1, n = 2\)']
cause: To learn whether the cache can be edited, the server decodes two tokens at once, whatever the batch has room for.
fix: Give `-b` at least 2.
models:
  llama: {reference: llama, quant: Q8_0}
levels:
  - level: upstream
    build_minutes: 6
    signature: "get_sub_batch: failed to add token"
    trigger: &bad
      engine: llama.cpp
      version: 0.3.36
      model: llama
      workload: 2>2
      args: -b 1
      about: llama-cpp-python 0.3.36's llama.cpp, with a batch of one token
    control: {<<: *bad, args: -b 2, about: The same with a batch of two}
