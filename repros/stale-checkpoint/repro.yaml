version: 1
title: After an edit, a sliding-window model sees the first token of an earlier conversation
class: wrong-output
cause: >-
  A prompt of five or six tokens leaves a checkpoint of its first token, at position 0. A new
  conversation erases the checkpoints that end after position 0, so that one stays, and the next
  edit restores it.
fix: Pass `--ctx-checkpoints 0`.
models:
  gemma3: {reference: gemma3, quant: Q8_0}
levels:
  - level: upstream
    class: wrong-output
    build_minutes: 6
    trigger: &bad
      engine: llama.cpp
      version: 0.3.36
      model: gemma3
      workload: 5>2 40>2 10+3>16
      about: llama-cpp-python 0.3.36's llama.cpp, with its default flags
    control: {<<: *bad, args: --ctx-checkpoints 0, about: The same without checkpoints}
