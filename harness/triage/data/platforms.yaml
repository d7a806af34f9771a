# What shows each system and back end: a program's output, an issue form's field, or a mention.
systems:
  linux:
    printed: '(?<![a-z])wsl2?(?![a-z])|x86_64-(?:pc-)?linux-gnu|/lib/python3\.\d+/|\.so(?:\.\d+)*: |for Linux \w'
    form: '### (?:OS|Operating systems?)\s+Linux'
  windows:
    form: '### (?:OS|Operating systems?)\s+Windows'
    named: '(?<!sliding )(?<!context )(?<![a-z_])windows(?![a-z])|\bwin ?1[01]\b|WinError|\b[A-Z]:\\+\w|\w\.(?:exe|dll)\b|\bMSVC\b'
  macos:
    printed: 'ggml_(?:backend_)?metal_'
    form: '### (?:OS|Operating systems?)\s+Mac'
    named: '\bmac ?os\b|\bmacbook|\bmac (?:studio|mini)|apple-darwin|\.dylib\b|\bApple M\d'
back_ends:
  cuda:
    # ggml's ROCm build prints "CUDA error" too, and once called its devices CUDA's.
    printed: '^(?![\s\S]*(?:ROCm|Device 0: (?:AMD|Radeon)))[\s\S]*CUDA error|\bCUDA\d+ +(?:model |KV |compute )?buffer|found \d+ CUDA devices?[^:\n]*(?:: \d+ MiB\))?:\s+Device 0: (?!AMD|Radeon)'
    form: '### (?:GGML back ?ends?|Back end)\s+CUDA'
  vulkan:
    printed: 'ggml_vulkan|vk::|\bVulkan\d|library=vulkan'
    form: '### (?:GGML back ?ends?|Back end)\s+Vulkan'
    named: '\bvulkan (?:back ?end|build)|GGML_VULKAN=(?:on|1)|backends?:?\s+vulkan|(?:with|on|using) vulkan|vulkan ?后端|server-vulkan|[\[(]vulkan[\])]|vulkan: '
  rocm:
    printed: 'ROCm error|HIP error|\bROCm\d|found \d+ ROCm|library=rocm|Device 0: (?:AMD|Radeon)'
    form: '### (?:GGML back ?ends?|Back end)\s+(?:HIP|ROCm)|### GPU\s+AMD(?!, Nvidia)'
    named: '\bgfx\d{3,4}|\+rocm\d|GGML_HIP\w*=(?:on|1)|(?<!w/ )\bradeon\b(?! (?:\w+ )?graphics)|\bRX ?\d{4}|\bMI\d{2,3}X?\b|\brocm\b'
  sycl:
    printed: 'ggml_sycl|\bSYCL\d|SYCL error'
    form: '### GGML backends\s+SYCL'
    named: 'GGML_SYCL=(?:on|1)|\bArc [AB]\d{3}'
  metal:
    printed: 'ggml_(?:backend_)?metal_'
    form: '### (?:GGML backends|Back end)\s+Metal|### GPU\s+Apple'
    named: '\bApple M\d|\bmetal back ?end'
  cpu:
    form: '### (?:GGML back ?ends?|Back end)\s+CPU(?!,)'
    named: '\bcpu[- ]only (?:build|machine|server|box)|\bcpu build\b|\bno gpu(?: here|,|\.|\))'

# The first of `SYSTEM BACK_END`, `BACK_END`, `SYSTEM` and `any` that a fact has.
commands:
  gpu:
    cuda: nvidia-smi --query-gpu=name,compute_cap,driver_version,memory.total --format=csv
    linux rocm: rocminfo | grep -E 'Marketing Name|gfx'
    linux sycl: sycl-ls
    vulkan: vulkaninfo --summary
    linux: lspci | grep -iE 'vga|3d|display'
    macos: system_profiler SPDisplaysDataType
    windows: Get-CimInstance Win32_VideoController | Select-Object Name,DriverVersion
  driver:
    cuda: nvidia-smi --query-gpu=driver_version --format=csv
  toolkit:
    cuda: nvcc --version
    linux rocm: hipconfig --version
  packages:
    windows: python -m pip list | findstr /i "{spaced}"
    any: python3 -m pip list | grep -iE '{piped}'
  cpu:
    linux: lscpu
    macos: sysctl -n machdep.cpu.brand_string
    windows: Get-CimInstance Win32_Processor | Select-Object Name
  memory:
    linux: free -h
    macos: sysctl -n hw.memsize
    windows: Get-CimInstance Win32_ComputerSystem | Select-Object TotalPhysicalMemory

# The classes that a fact bears on.
asked_for:
  gpu: &about_the_gpu
    [arch-mismatch, ptx-too-new, driver-too-old, driver-mismatch, gpu-unavailable, cpu-fallback, gpu-oom,
     unsupported-arch-flag, degenerate-output, wrong-output, kernel-fault, native-crash, gpu-feature,
     multi-gpu-comm, unused-gpu, other-backend, slow, hang, unknown]
  driver: *about_the_gpu
  toolkit:
    [arch-mismatch, ptx-too-new, driver-too-old, driver-mismatch, cpu-fallback, unsupported-arch-flag,
     toolchain-mismatch, build-error, kernel-fault, degenerate-output, wrong-output, other-backend, unknown]
  cpu: [cpu-isa, numa, slow]
  memory: [host-oom, slow]
