version: 1
title: kt-kernel's server runs Qwen's MoE models with the wrong RoPE base
class: wrong-output
cause: >-
  sglang-kt reads `rope_theta` from a Qwen2-MoE or Qwen3-MoE model's config, and takes 10,000 if it is
  not there. The transformers 5 that it installs has moved that key into `rope_parameters`.
fix: >-
  Pass `--json-model-override-args '{"rope_theta": BASE}'`, with the base from the model's config.json.
models:
  moe: {reference: qwen2moe, quant: Q8_0}
levels:
  - level: upstream
    needs: gpu
    when: "{{ capability >= 80 and '12.8' in toolkits }}"
    class: wrong-output
    trigger: &bad
      engine: kt-kernel
      depth: server
      cuda: 12.8
      model: moe
      workload: 95>32
      about: kt-kernel 0.7.2 with sglang-kt, and a model whose base is 100,000
    control:
      <<: *bad
      args: "--json-model-override-args '{\"rope_theta\": 100000}'"
      about: The same, with the base given again
cannot_trigger: its kernels need compute capability 8.0, and a driver for CUDA 12.8.
