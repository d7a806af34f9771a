version: 1
title: Wrong numbers with concurrent CUDA streams
class: wrong-output
cause: >-
  `GGML_CUDA_GRAPH_OPT=1` runs attention's Q, K and V branches on streams of their own. The same requests pass
  on one stream, or without flash attention. A `llama` model goes wrong too, with `-ngl 2`, and
  `qwen35moe` now and then, even without flash attention. The faulty line is not known.
fix: Leave `GGML_CUDA_GRAPH_OPT` unset.
models:
  trigger: {reference: qwen3}
  control: {reference: qwen3}
values:
  cuda: "{{ ['13.0', '12.8', '12.4'] | select('in', toolkits) | first | default('') }}"
cannot_trigger: no toolkit that is known to build this release suits both.
levels:
  - level: upstream
    needs: gpu
    when: "{{ cuda }}"
    build_minutes: 60
    class: wrong-output
    settings: {cuda_streams: "on"}
    control: &sound
      engine: llama.cpp
      version: 0.3.36
      cuda: "{{ cuda }}"
      arch_list: "{{ arch }}"
      model: control
      workload: 2>24
      about: qwen3; 2>24
    trigger:
      <<: *sound
      model: trigger
      env: {GGML_CUDA_GRAPH_OPT: "1"}
      about: qwen3; cuda_streams=on; 2>24
