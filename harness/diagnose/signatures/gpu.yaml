# The build, the GPU and the driver do not fit. docs/triage.md describes the keys.
- class: arch-mismatch
  find:
    - no kernel image is available
    - cudaerrornokernelimagefordevice
    - cuda_error_no_binary_for_gpu
    - invalid device function
    - cudaerrorinvaliddevicefunction
    - has no device code compatible with cuda arch
    - was not compiled with any cuda arch
    - compiled without support for the current gpu architecture
    - is not compatible with the current pytorch installation
    - cuda capability supported by this version of pytorch
    - pytorch no longer supports this gpu
    - hiperrornobinaryforgpu
    - hiperrorinvaliddevicefunction
- class: arch-mismatch
  find: [named symbol not found]
  line: cuda
  strength: 2
- class: arch-mismatch
  find: [cuda gpu is too old]
  strength: 2

- class: ptx-too-new
  find:
    - compiled with an unsupported toolchain
    - cuda_error_unsupported_ptx_version
    - cudaerrorunsupportedptxversion
    - unsupported .version
- class: ptx-too-new
  find: [error 222, "error: 222", code=222, code 222]
  line: cuda.{0,30}\b222\b
  strength: 2

- class: driver-too-old
  find:
    - cuda driver version is insufficient
    - cudaerrorinsufficientdriver
    - nvidia driver on your system is too old
    - "unsatisfied condition: cuda>="
    - please update your driver to a newer version
    - cudaerrorcallrequiresnewerdriver
    - api call is not supported in the installed cuda driver
- class: driver-too-old
  find: ["undefined symbol: cu"]
  # Names such as cuMemCreate belong to the driver; cudaMalloc and cublasGemm do not.
  line: "undefined symbol: (?-i:cu[A-Z])"
- class: driver-too-old
  find: [nvidia driver too old]
  strength: 2
- class: driver-too-old
  find: [device kernel image is invalid, cuda_error_invalid_image]
  strength: 2
  remedy: Compressed kernels need driver 550 or newer. Update the driver, or build without compression.
  zh: 压缩过的内核需要 550 或更新的驱动。请升级驱动，或编译时关闭压缩。

- class: driver-mismatch
  find:
    - unsupported display driver / cuda driver combination
    - driver/library version mismatch
    - forward compatibility was attempted on non supported hw
    - cuda_error_system_driver_mismatch
    - cudaerrorsystemdrivermismatch
    - cuda_error_compat_not_supported_on_device
    - cudaerrorcompatnotsupportedondevice
    - "nvrm: api mismatch"
    - does not match dso version
- class: driver-mismatch
  find: ["init failure: 80", "cuinit err: 80"]
  line: 'cu\w+ (?:driver library )?(?:init failure|err): 80[34]\b'
  strength: 2

# An old or mismatched driver leads to these too, and is then the better answer.
- class: gpu-unavailable
  find:
    - no cuda-capable device is detected
    - cuda_error_no_device
    - cudaerrornodevice
    - no cuda gpus are available
    - no rocm-capable device is detected
    - no hip gpus are available
  strength: 2.8
- class: gpu-unavailable
  find:
    - found no nvidia driver on your system
    - could not select device driver
    - unresolvable cdi devices
    - failed to discover gpu vendor from cdi
    - unknown or invalid runtime name
    - "failed to initialize nvml: unknown error"
    - gpu access blocked by the operating system
    - couldn't communicate with the nvidia driver
    - "nvml error: driver not loaded"
    - the nvidia driver was not detected
    - wsl environment detected but no adapters were found
    - cuda-capable device(s) is/are busy or unavailable
    - all cuda-capable devices are busy or unavailable
    - cuda driver is a stub library
    - has fallen off the bus
    - unable to determine the device handle for gpu
    - "error 802: system not yet initialized"
- class: gpu-unavailable
  find: [libcuda.so, libnvidia-ml.so, nvcuda.dll]
  line: (?:libcuda\.so|libnvidia-ml\.so|nvcuda\.dll)[.\d]*['":]* ?(?:cannot open|无法打开|=> not found|cannot (?:be )?found|not found)
- class: gpu-unavailable
  find: [failed to initialize cuda, cuda unknown error, cuda driver initialization failed, invalid device ordinal]
  strength: 2
- class: gpu-unavailable
  find: [failed to infer device type, vllm is running on unspecifiedplatform]
  strength: 1.5
# ollama gives only the CUDA error's number. 35 is left out: it means an old driver, or none.
- class: gpu-unavailable
  find: ["init failure: ", "cuinit err: "]
  line: 'cu\w+ (?:driver library )?(?:init failure|err): (?:3|46|100|500|802|999)\b'
  strength: 1.5
- class: gpu-unavailable
  find: [": initialization error"]
  line: "cuda error[^:]*(?::\\d+)?: initialization error"
  strength: 1.5

- class: cpu-fallback
  find:
    - no usable gpu found
    - not compiled with gpu offload support
    - compiled without gpu support
    - compiled without support for gpu offload
    - torch not compiled with cuda enabled
  strength: 1.5
  remedy: This build has no CUDA backend. Install or compile one that has.
  zh: 该构建没有 CUDA 后端。请安装或编译带 CUDA 的版本。
- class: cpu-fallback
  find: [offloaded 0/]
  strength: 1
