version: 1
title: the provided PTX was compiled with an unsupported toolchain
url: https://github.com/xorbitsai/inference/issues/3345
class: ptx-too-new
recognise: [compiled with an unsupported toolchain, "(?i)xinference|xllamacpp"]
reported: {engine: xinference, version: 1.5.0.post2, gpu: RTX 4090, model: QwQ-32B Q8_0}
cause: >-
  Xinference 1.5.0 made xllamacpp its default, whose build script dropped the arch list. With no
  machine code for the card, the driver has to compile PTX, and it refuses PTX from a toolkit newer
  than itself. That the reporter's driver was the older is inferred: the report does not name it.
fix: >-
  Update the driver, or use a build with machine code for the card. On Xinference 1.5,
  USE_XLLAMACPP=0 goes back to the earlier back end.
translations:
  zh:
    cause: 该构建没有这张显卡的机器码，驱动只能即时编译 PTX，而驱动不接受比自己更新的 CUDA 工具链生成的 PTX。Xinference 1.5.0 默认改用的 xllamacpp 正是这样构建的。
    fix: 请升级驱动，或改用包含该显卡机器码的构建。Xinference 1.5 可设置 USE_XLLAMACPP=0 换回之前的后端。

models:
  canary-q8: {canary: llama, quant: Q8_0}
values:
  newer: "{{ ['13.2', '12.4', '12.8', '12.9', '13.3', '13.4', '13.5'] | select('in', newer_toolkits) | first | default('') }}"
  own: "{{ toolkits | reject('in', ['11.8', '12.3', '12.5']) | first | default('') }}"
  torch: "{{ '2.11' if own == '13.0' else 'default' }}"
  # Machine code for 8.0 would itself run on any GPU of 8.x.
  ptx: "{{ '8.0+PTX' if capability >= 90 else 'compute_' ~ capability }}"
cannot_trigger: no toolkit is newer than this driver and yet of a major version that it runs.

levels:
  - level: upstream
    name: xinference
    needs: gpu
    when: &possible "{{ newer and own }}"
    build_minutes: 90
    signature: &error the provided PTX was compiled with an unsupported toolchain
    differs: >-
      Xinference 4.1.0 runs in place of 1.5.0, and its xllamacpp is compiled here, without flash attention.
    trigger: &xinference
      {engine: xinference, version: 4.1.0, cuda: "{{ newer }}", torch: "{{ torch }}",
       arch_list: "compute_{{ [capability, 80] | min }}", cmake_args: -DGGML_CUDA_FA=OFF, model: canary-q8,
       about: "xllamacpp as PTX alone, from a toolkit newer than the driver"}
    control: {<<: *xinference, cuda: "{{ own }}", about: The same from the driver's own toolkit}

  - level: upstream
    name: llama
    needs: gpu
    when: *possible
    build_minutes: 120
    signature: *error
    differs: llama-server runs in place of Xinference; llama.cpp is the code that failed inside xllamacpp.
    trigger: &llama
      {engine: llama.cpp, cuda: "{{ newer }}", arch_list: "{{ ptx }}", model: canary-q8,
       about: "Only PTX for this GPU, from a toolkit newer than the driver"}
    control: {<<: *llama, cuda: "{{ own }}", about: The same from the driver's own toolkit}

  - level: mechanism
    needs: gpu
    when: *possible
    signature: *error
    trigger: &smoke
      {engine: cuda-smoke, cuda: "{{ newer }}", arch_list: "{{ ptx }}",
       about: "One kernel as PTX, from a toolkit newer than the driver"}
    control: {<<: *smoke, arch_list: "{{ arch }}", about: The same toolkit with machine code for the GPU}

  - level: static
    inspect: {gpu: RTX 4090, driver: 535}
    differs: The binary is one small kernel of ours, and driver 535 is assumed.
    trigger: &static {engine: cuda-smoke, cuda: 12.4, arch_list: 7.5+PTX, about: Only PTX for the RTX 4090}
    control: {<<: *static, arch_list: "8.9", about: Machine code for the RTX 4090}
