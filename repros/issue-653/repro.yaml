version: 1
title: "CUDA error: invalid device function"
url: https://github.com/kvcache-ai/ktransformers/issues/914
aliases: [914]
class: arch-mismatch
recognise: [invalid device function, "(?i)ktransformers|marlin"]
reported:
  {engine: ktransformers, version: 0.2.3.post2, cuda: 12.4, torch: 2.6.0, gpu: GTX 1080,
   driver: 550.144.03, model: DeepSeek-V2-Lite-Chat}
cause: >-
  gptq_marlin.cu hides the Marlin kernel from device passes below compute capability 8.0. The host
  code still launches it and does not check, so the next torch operation gets the blame.
fix: >-
  On a GPU of 8.0 or newer, build for its own arch. On an older one no arch list helps: put
  KLinearTorch in place of KLinearMarlin in the optimise rules.
translations:
  zh:
    cause: gptq_marlin.cu 在计算能力低于 8.0 时不编译 Marlin 内核，但主机代码仍会启动它且不检查结果，于是错误被算到了下一个 torch 操作上。
    fix: 8.0 及以上的 GPU 请按其自身架构重新编译；更老的 GPU 改架构列表没有用，请在优化规则中用 KLinearTorch 替换 KLinearMarlin。

models:
  canary-moe: {canary: qwen2moe, quant: Q8_0}
  canary-deepseek: {canary: deepseek2, quant: Q8_0}
values:
  cuda: "{{ ['13.0', '12.4', '12.8', '12.1'] | select('in', toolkits) | first | default('') }}"
  torch: "{{ '2.11' if cuda == '13.0' else 'default' }}"
cannot_trigger: no toolkit that is known to build ktransformers suits both.

levels:
  - level: upstream
    name: server
    needs: gpu
    when: "{{ cuda and capability >= 80 }}"
    build_minutes: 45
    signature: &error "CUDA error: invalid device function"
    differs:
      - Release 0.2.1.post1 has the same faulty file.
      - &newer This GPU is newer than the reporter's, so the trigger gives it the code that an old one gets.
    trigger: &server
      engine: ktransformers
      depth: server
      cuda: "{{ cuda }}"
      torch: "{{ torch }}"
      arch_list: 7.5+PTX
      flash_attn_archs: "{{ arch }}"
      model: canary-deepseek
      requests: {route: ollama-generate}
      about: POST /api/generate, to a server built for 7.5+PTX
    control: {<<: *server, arch_list: "{{ arch }}", flash_attn_archs: auto, about: The same for the GPU's own arch}
    also:
      - level: upstream
        title: The workaround
        signature: *error
        trigger: *server
        control: {<<: *server, linear: torch, about: "The same build, with KLinearTorch in the optimise rules"}

  - level: upstream
    name: operator
    needs: gpu
    when: "{{ cuda and capability >= 80 }}"
    build_minutes: 20
    signature: *error
    differs:
      - &operator The CUDA extension runs alone, without the server. Release 0.2.1.post1 has the same faulty file.
      - *newer
    trigger: &upstream
      {engine: ktransformers, cuda: "{{ cuda }}", torch: "{{ torch }}", model: canary-moe,
       arch_list: 7.5+PTX, about: KTransformersOps built for 7.5+PTX}
    control: {<<: *upstream, arch_list: "{{ arch }}", about: The same for the GPU's own arch}

  - level: upstream
    name: operator
    needs: gpu
    when: "{{ cuda and capability < 80 }}"
    build_minutes: 5
    signature: *error
    differs: *operator
    trigger: &old_card {<<: *upstream, arch_list: "{{ arch }}", about: Built for the GPU's own arch}
    control:
      <<: *old_card
      about: The same build, multiplying through torch in place of Marlin
      linear: torch

  - level: mechanism
    needs: gpu
    when: "{{ cuda }}"
    # CUDA 13.0 has the second wording for this small program.
    signature: &either_error "CUDA error: (invalid device function|named symbol not found)"
    trigger: &guarded
      {engine: guarded-kernel, cuda: "{{ cuda }}", about: A kernel behind the same guard,
       arch_list: "{{ '7.5+PTX' if capability >= 80 else arch }}"}
    control: {<<: *guarded, guard: "off", about: The same without the guard}

  - level: static
    inspect: {kernel: guarded_kernel}
    differs: The binary is our own small program, with a kernel behind the same guard.
    trigger: &static {engine: guarded-kernel, cuda: 12.4, arch_list: "6.1", about: Built for the GTX 1080}
    control: {<<: *static, arch_list: "8.0", about: Built for 8.0}

  # As it reached its user: one build, which works for its authors and fails on an older card.
  - level: upstream
    name: emulated
    needs: gpu
    emulate: T4
    control_on: real
    when: "{{ cuda and capability < 80 and real_capability >= 80 }}"
    build_minutes: 25
    signature: *either_error
    differs:
      - *operator
      - >-
        The build also has code for the real GPU, so the kernel is registered and only the old card's
        code lacks it. CUDA 13.0 then says "named symbol not found".
    trigger: &one_build
      <<: *upstream
      arch_list: "{{ arch }}+PTX;{{ real_arch }}"
      about: KTransformersOps built for an old card and a new one, as the old one
    control: {<<: *one_build, about: "The same build, on the real GPU"}
