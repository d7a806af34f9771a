# The machine's libraries, CPU and memory.
- class: missing-library
  find:
    - cannot open shared object file
    - 无法打开共享对象文件
    - "=> not found"
    - dll load failed
    - could not find module
    - unable to load any of {lib
    - not found in the system path
    - failed to open libnvrtc
    - winerror 126
  line: \.so\b|dll
  unless: (?:libcuda\.so|libnvidia-ml\.so|nvcuda\.dll)[.\d]*['":]* ?(?:cannot open|无法打开|=> not)|\bwarn|could not load dynamic library|libnccl-net|ignore import error|specified procedure|指定的程序
  strength: 2.5
- class: missing-library
  find: [was not found, 找不到, is not found or cannot be loaded, cannot find -l]
  line: \.dll|\.so\b|cannot find -l
  unless: 指定的程序
  strength: 2
# Windows' STATUS_DLL_NOT_FOUND.
- class: missing-library
  find: ["0xc0000135", "-1073741515"]
  strength: 2
- class: missing-library
  find: [shared library with base name]
  line: base name .\w+. not found
  strength: 2
  remedy: The package lacks its compiled library. Reinstall it, and import it from outside its source folder.
  zh: 该包缺少编译好的库。请重新安装，并在其源码目录之外导入。

- class: abi-mismatch
  find: [glibcxx_, glibc_, cxxabi_, gcc_, gomp_]
  line: version .?(?:GLIBCXX|GLIBC|CXXABI|GCC|GOMP)_[\d.]+.? not found
- class: abi-mismatch
  # The rest are Windows' words for it: the library is there, and lacks a function.
  find:
    - undefined symbol
    - specified procedure could not be found
    - 找不到指定的程序
    - "0xc0000139"
    - "-1073741511"
    - "3221225785"
  # SGLang, which serves kt-kernel, skips the model classes that it cannot import.
  unless: "undefined symbol: (?-i:cu[A-Z])|ignore import error"
  strength: 2.5
  remedy: Rebuild the extension against the torch and libraries that are installed.
  zh: 请用当前安装的 torch 和库重新编译该扩展。
- class: abi-mismatch
  find:
    - with link time reference
    - cudnn version incompatibility
    - numpy.dtype size changed
    - compiled using numpy 1.x cannot be run
    - module compiled against api version
    - "python version mismatch: module was compiled"
  strength: 2.5
- class: abi-mismatch
  find: ["operator torchvision::nms does not exist", were compiled with different cuda]
  unless: ignore import error
  strength: 2.5
  remedy: Install the torchvision and torchaudio that were built for this torch.
  zh: 请安装与当前 torch 配套的 torchvision 和 torchaudio。

- class: cpu-isa
  find: [illegal instruction, sigill, 非法指令, "0xc000001d", "-1073741795", "3221225501", trap invalid opcode]
  # CUDA has an error of the same name, about a kernel.
  unless: an illegal instruction was encountered|cuda_?error_?illegal|warp illegal
- class: cpu-isa
  find: [code 132, status 132, exit 132, exited (132), "code: 132", code -4, "code: -4", exitcode=-4]
  line: exit\w*.{0,12}(?:132|-4)\b
  strength: 2
- class: cpu-isa
  find: [cpu does not support, isa level is lower than required]
  line: avx|amx|x86-64|isa level
- class: cpu-isa
  find: [not available. required isa, please recompile kt_kernel_ext with]
  remedy: >-
    This method needs CPU instructions that the loaded extension lacks. If the CPU has them,
    compile kt-kernel on this machine; if not, choose another `--kt-method`, such as LLAMAFILE.
  zh: 该方法需要的 CPU 指令在已加载的扩展中不存在。如果 CPU 支持，请在本机编译 kt-kernel；否则请换用其他 `--kt-method`，如 LLAMAFILE。
- class: cpu-isa
  find: [kt_kernel_ext was not compiled with amx]
  strength: 2.5
  remedy: This method needs an AMX build and CPU. Choose another method, such as LLAMAFILE.
  zh: 该方法需要支持 AMX 的构建和 CPU。请换用其他方法，如 LLAMAFILE。

- class: gpu-oom
  find:
    - cuda out of memory
    - "cuda error: out of memory"
    - "cudamalloc failed: out of memory"
    - cuda_error_out_of_memory
    - cudaerrormemoryallocation
    - cublas_status_alloc_failed
    - torch.outofmemoryerror
    - torch.cuda.outofmemoryerror
    - the resource allocation failed
    - no available memory for the cache blocks
    - model actor is out of memory
    - erroroutofdevicememory
    - "rocm error: out of memory"
    - hip out of memory
    - mps backend out of memory
    - callbackerroroutofmemory
    - some modules are dispatched on the cpu or the disk
  unless: pinned memory
  undone: &retried retrying without pipeline parallelism
- class: gpu-oom
  find: [failed to allocate, unable to allocate, out of memory]
  line: allocate (?:cuda|rocm|vulkan|sycl)\d|(?:cuda|triton error).{0,120}out of memory
  unless: pinned memory|if you (?:are running|run) out of memory
  undone: *retried
  strength: 2.5
- class: gpu-oom
  find: ["error: failed to allocate buffer, size"]
  line: metal
  strength: 2.5
- class: gpu-oom
  find: [larger than the available kv cache memory, tokens that can be stored in kv cache]
  remedy: Lower --max-model-len, or raise --gpu-memory-utilization.
  zh: 请调低 --max-model-len，或调高 --gpu-memory-utilization。
- class: gpu-oom
  find: [is less than desired gpu memory utilization]
  remedy: Free the GPU, or lower --gpu-memory-utilization.
  zh: 请释放显存，或调低 --gpu-memory-utilization。
- class: gpu-oom
  find: [try to increase --mem-fraction-static]
  remedy: Raise --mem-fraction-static, or put less of the model on the GPU.
  zh: 请调高 --mem-fraction-static，或减少放到 GPU 上的权重。

- class: host-oom
  find:
    - "out of memory: killed process"
    - "out of memory: kill process"
    - oom-kill
    - oom_kill
    - std::bad_alloc
    - "defaultcpuallocator: can't allocate memory"
    - "defaultcpuallocator: not enough memory"
    - ggml_backend_cpu_buffer_type_alloc_buffer
    - to allocate cpu buffer
    - to allocate cpu_repack buffer
    - "insufficient memory (attempted to allocate"
    - requires more system memory
    - the paging file is too small
    - 页面文件太小
    - killed signal terminated program
- class: host-oom
  find: [oomkilled]
  unless: oomkilled\W+false
- class: host-oom
  find: [cannot allocate memory, 无法分配内存, memoryerror]
  unless: mlock|outofmemoryerror|static tls|shared memory|shm|rlimit_memlock
  strength: 2
- class: host-oom
  find: [killed, 已杀死]
  line: (?:^\W*|\d+ )(?:(?-i:Killed)|已杀死)(?:\W*$| {2,}| python|\s+\S*/)|signal:? killed
  strength: 2
- class: host-oom
  find: [sigkill, code 137, status 137, exited (137), "code: 137"]
  strength: 1.5
- class: host-oom
  find: ["code: -9", code -9]
  line: exit\w* ?code:? -9\b
  strength: 1.5

- class: numa
  find:
    - request to allocate mask for invalid number
    - numa is not available
    - numa not available
  strength: 2.5
# Often only a warning, with the real failure after it.
- class: numa
  find:
    - "libnuma: warning: node argument"
    - "set_mempolicy: invalid argument"
    - "set_mempolicy: operation not permitted"
    - "set_mempolicy: function not implemented"
    - "mbind: invalid argument"
    - "mbind: operation not permitted"
    - does not support numa policy
    - numa_sched_setaffinity_v2_int() failed
    - numa_migrate_pages failed
  strength: 1.5
