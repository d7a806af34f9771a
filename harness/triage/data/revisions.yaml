# The rest of a report can change what a finding means. The first row that fits a finding applies.
#
# from: its class. to: the class that it becomes; with none, the finding is dropped.
# line: a pattern in its line. said: only if the reporter said it, and no tool printed it.
# report: a pattern anywhere. back_end: one of these. below: the GPU's compute capability is lower.
# covered: the arch list holds machine code for the GPU.
# A finding that `predict` confirms is never revised.
- {from: [hang, slow], said: yes, line: 'building wheels?|\bcompil|\bcmake\b|\bninja\b|编译', to: build-error}
- from: [hang, slow]
  said: yes
  line: \bpip3?\b|\buv\b|\bconda (?:install|create)|\binstall(?:ing|ation)?\b(?! it| of)|装不上|安装
  to: python-dependency
  remedy: The installer is most likely trying old releases to settle a conflict. Use a fresh environment, and install only the extras that you need.
  zh: 安装程序很可能正在逐个尝试旧版本以解决依赖冲突。请使用全新的环境，并只安装需要的 extra。
- {from: [hang, slow], said: yes, line: '\bdownload|\bpull(?:s|ing)?\b|下载|拉取', to: download-failed}
- from: [arch-mismatch, kernel-fault, build-error]
  below: 8.0
  line: \bbf16\b|bfloat16
  to: gpu-feature
  remedy: &bf16 bfloat16 needs compute capability 8.0. Use float16, for example with `--dtype half`. Rebuilding does not help.
  zh: &bf16_zh bfloat16 需要计算能力 8.0。请改用 float16，例如加上 `--dtype half`。重新编译没有用。
- from: [arch-mismatch, kernel-fault]
  below: 8.0
  line: no kernel image|not.supported|invalid device function
  report: dtype[ =:'"]{1,4}(?:torch\.)?(?:bfloat16|bf16)|CUDA_R_16BF|\b(?:in|with|as) (?:bfloat16|bf16)\b
  to: gpu-feature
  remedy: *bf16
  zh: *bf16_zh
- from: [arch-mismatch]
  covered: yes
  to: kernel-fault
  remedy: >-
    The arch list already covers this GPU, so changing it does not help. Check that this is the
    build that gets loaded, and try the release before.
  zh: 架构列表已经包含这张 GPU，修改它没有用。请确认实际加载的就是这个构建，并试试上一个版本。
# A crash that is only spoken of stays what it is, unless its line names the back end or its cards.
- from: [native-crash]
  said: yes
  line: '^(?!.*(?:vulkan|rocm|\bhip|sycl|metal|amd|radeon|\brx ?\d|gfx|\barc\b|gpu))'
  to: native-crash
# Ollama's notice that its runner is gone does not say where it died.
- {from: [native-crash], line: 'process has terminated: (?:%!w|exit status)|\bEOF\b|forcibly closed', to: native-crash}
- {from: [native-crash, kernel-fault], back_end: [vulkan, rocm, sycl, metal], to: other-backend}
# A build without BLAS is a fault only if a GPU was asked for, and got no layers.
- from: [cpu-fallback]
  line: '^(?!.*gpu).*\bBLAS ?= ?0'
  report: '\A(?![\s\S]*(?:gpu|-ngl|cublas|cuda=))|offloaded [1-9]\d{0,3}/'
