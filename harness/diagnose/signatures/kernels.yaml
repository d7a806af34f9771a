# GPU code that cannot run on this card, or that fails as it runs.
- class: gpu-feature
  find: [is only supported on gpus with compute capability]
  line: bfloat16|bf16
  strength: 3.1
  remedy: bfloat16 needs compute capability 8.0. Use float16, for example with `--dtype half`. Rebuilding does not help.
  zh: bfloat16 需要计算能力 8.0。请改用 float16，例如加上 `--dtype half`。重新编译没有用。
- class: gpu-feature
  find: [only supports ampere gpus or newer, only support ampere gpus or newer]
  remedy: FlashAttention needs compute capability 8.0. Use another attention back end. Rebuilding does not help.
  zh: FlashAttention 需要计算能力 8.0。请改用其他注意力后端。重新编译没有用。
- class: gpu-feature
  find:
    - is only supported on gpus with compute capability
    - cublas_status_arch_mismatch
    - requires an architectural feature absent from the device
    - requires cuda_arch >=
    - requires gpus with sm75 or higher
    - is too old to be supported by the triton gpu compiler
    - device does not support bfloat16
    - is only supported on cuda devices with compute capability
- class: gpu-feature
  find: [not supported for the current gpu]
  line: capability
  strength: 2.5
# Triton compiles at run time for the GPU that it finds, so these are about the card.
- class: gpu-feature
  find:
    - "cannot select: intrinsic %llvm.nvvm"
    - unsupported conversion from bf16 to f16
    - not supported in this architecture
    - data type is not supported on cuda arch
  line: nvvm|bf16|fp8
  strength: 2.5
- class: gpu-feature
  find: [requires .target, not supported on .target]
  line: compile-ptx-src|/tmp\w{8}\.ptx
  strength: 2.5
# vLLM also logs this, harmlessly, before it picks another back end.
- class: gpu-feature
  find: [is only supported on devices with compute capability]
  line: '(?-i:\wError): '
- class: gpu-feature
  find: ["out of resource: shared memory"]
  remedy: >-
    The kernel asks for more shared memory than this GPU has for a block; free VRAM does not help.
    Use another back end for it, or smaller block sizes or `num_stages`.
  zh: 该内核要求的共享内存超过了这张 GPU 每个线程块的上限，与剩余显存无关。请换用其他后端，或调小分块大小或 `num_stages`。
- class: gpu-feature
  find: [does not support 16-bit storage, cumemaddressreserve]
  line: 16-bit storage|not supported
  strength: 2.2

# Triton's planner finds no room in shared memory for even one stage.
- class: kernel-fault
  find: [assert num_stages >= 1]
  strength: 2
  remedy: The kernel's tiles do not fit this GPU's shared memory; free VRAM does not help. Use another back end for it, or a newer release.
  zh: 该内核的分块放不进这张 GPU 的共享内存，与剩余显存无关。请换用其他后端，或升级到较新的版本。
- class: kernel-fault
  find:
    - an illegal memory access was encountered
    - an illegal instruction was encountered
    - "cuda error: misaligned address"
    - unspecified launch failure
    - too many resources requested for launch
    - the launch timed out and was terminated
    - invalid configuration argument
    - operation not supported on global/shared address space
    - cuda_error_illegal_address
    - cudaerrorillegaladdress
    - cuda_error_launch_failed
    - cudaerrorlaunchfailure
    - warp illegal
  strength: 2
- class: kernel-fault
  find:
    - cublas_status_execution_failed
    - cublas_status_internal_error
    - cublas_status_not_supported
    - cublas_status_invalid_value
    - cublas_status_mapping_error
    - cudnn_status_execution_failed
    - the function failed to launch on the gpu
    - an unsupported value or parameter was passed to the function
    - the requested functionality is not supported
    - an internal operation failed
  strength: 2
- class: kernel-fault
  find: [cublas_status_not_initialized, the library was not initialized]
  strength: 2
  remedy: cuBLAS could not start, most often for lack of free VRAM. Leave more of it free, and check that only one cuBLAS is on the library path.
  zh: cuBLAS 初始化失败，最常见的原因是剩余显存不足。请多留一些显存，并确认库路径中只有一份 cuBLAS。
- class: kernel-fault
  find:
    - operation not permitted when stream is capturing
    - due to a previous error during capture
    - capturing stream has unjoined work
    - legacy stream depend on a capturing blocking stream
    - the graph update was not performed
    - capture cuda graph failed
  strength: 1.98
  remedy: >-
    Turn CUDA graphs off: `GGML_CUDA_DISABLE_GRAPHS=1` in llama.cpp and Ollama, `--no-use_cuda_graph`
    in ktransformers, `--disable-cuda-graph` in SGLang, `--enforce-eager` in vLLM.
  zh: >-
    请关闭 CUDA graph：llama.cpp 和 Ollama 用 `GGML_CUDA_DISABLE_GRAPHS=1`，ktransformers 用
    `--no-use_cuda_graph`，SGLang 用 `--disable-cuda-graph`，vLLM 用 `--enforce-eager`。
- class: kernel-fault
  find: [uncorrectable ecc error]
  strength: 2.5
  remedy: The GPU's memory is faulty. Look at `nvidia-smi -q -d ECC`, and try another card.
  zh: GPU 的显存有故障。请查看 `nvidia-smi -q -d ECC`，并换一张卡试试。
# Any other error of a CUDA call. The errors that name a cause have signatures that outrank it.
- class: kernel-fault
  find: ["cuda error: ", "triton error [cuda]: ", "cuda error "]
  line: '(?-i:CUDA error|Error \[CUDA\])(?: \d+ at \S+)?: (?-i:[a-z]|CU)'
  unless: initialization error|out of memory|resource allocation|driver|no cuda|no kernel|device function|ordinal|image is invalid|symbol|ptx|unavailable
  strength: 1.95
- class: kernel-fault
  find: ["ggml_cuda_compute_forward: ", ": ggml_assert(", ": fatal error", ": cuda error"]
  line: 'compute_forward: \w+ failed|\.cuh?:\d+: (?:ggml_assert|fatal error(?!:)|cuda error)'
  strength: 1.45

- class: multi-gpu-comm
  find: [error while creating shared memory segment, failed to extend /dev/shm/nccl]
  remedy: NCCL has too little shared memory. Start the container with `--shm-size 8g` or `--ipc=host`.
  zh: NCCL 的共享内存不足。请在启动容器时加上 `--shm-size 8g` 或 `--ipc=host`。
- class: multi-gpu-comm
  find:
    - peer access is not supported between these two devices
    - peer mapping resources exhausted
    - peer access has not been enabled
    - uncorrectable nvlink error
    - invalid access of peer gpu memory
  strength: 2.5
# When one rank dies, the others print these, so they rank below a fault of its own.
- class: multi-gpu-comm
  find:
    - nccl error
    - ncclsystemerror
    - ncclinternalerror
    - ncclunhandledcudaerror
    - ncclinvalidusage
    - ncclremoteerror
    - nccl communicator was aborted
    - watchdog caught collective operation timeout
    - torch.distributed.distbackenderror
    - torch.distributed.diststoreerror
    - torch.distributed.distnetworkerror
    - gloo connectfullmesh failed
  strength: 1.99
- class: multi-gpu-comm
  find: [custom_all_reduce.cuh, gloo/transport/tcp]
  line: failed|error|timed out|connection (?:closed|reset)
  strength: 1.7

- class: other-backend
  find:
    - vk::devicelosterror
    - errordevicelost
    - vk_error_device_lost
    - compute pipeline creation failed
    - "vk::device::"
    - "vk::queue::"
    - "vk::createinstance"
    - "vk::physicaldevice::"
    - "rocm error: "
    - "hip error: "
    - "rocblas error: "
    - hipblas_status_
    - hsa_status_error
    - memory access fault by gpu node
    - hw exception by gpu node
    - "sycl error"
    - native api failed
    - no device of requested type available
    - ur_result_error_
    - "cann error"
    - "musa error"
    - kiogpucommandbuffercallbackerror
  unless: out ?of ?(?:device ?)?memory|invalid device function|no kernel image|status_success
  strength: 2.2
- class: other-backend
  find: [ggml_metal_, ggml_opencl]
  line: "(?:metal|opencl)\\w*: (?:error: |.* error -\\d|command buffer \\d+ failed)"
  strength: 2.2
- class: other-backend
  find: [amdgpu is not supported]
  strength: 1
