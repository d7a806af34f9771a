# Signatures that only triage reads, with the keys of harness/diagnose/signatures. They come from
# tools that `run` never starts, or are too loose to judge an engine's log by.
- class: model-unsupported
  find: [unsupported architecture, unknown architecture]
  unless: '#error|\.h:\d|gpu|cuda|gfx|arm|aarch|x86|amd64|i[36]86|riscv|ppc|s390|loong'
  strength: 2
- class: model-unsupported
  find: [unsupported tensor type, unknown model type, unrecognized configuration class, pre-tokenizer was not recognized, can not map tensor]
  strength: 1.45
- class: model-unsupported
  find: [not supported, not yet supported]
  line: '(?:model|architecture|based on) .?\w+(?:ForCausalLM|ForConditionalGeneration|Model).? (?:is |are )?not'
  strength: 2
- class: model-unsupported  # Ollama says these of any failure to load, so all else outranks them
  find: [may be incompatible with your version of ollama, "unable to load model: ", "server error: unable to load model"]
  line: ollama|blobs|server error
  strength: 1.05
- class: model-corrupt
  find: [invalid file magic, error while deserializing header, failed finding central directory]
  strength: 2
- class: model-corrupt
  find: [in gguf file!]
  line: can't f[ia]nd \S+ in  # early releases misspell it
  strength: 1.45
  remedy: Point --gguf_path at a folder that holds every part of this model's GGUF, and no other model.
  zh: 请让 --gguf_path 指向一个目录，其中有该模型 GGUF 的全部分片，且没有其他模型。
- class: gpu-unavailable
  find: [no available slot found for the]
  strength: 1.45
  remedy: Xinference sees no GPU that is free of other models. Stop one of them, or name a GPU with --gpu-idx.
  zh: Xinference 没有找到未被其他模型占用的 GPU。请停止其中一个模型，或用 --gpu-idx 指定 GPU。
- class: cpu-isa
  find: [illegal hardware instruction, status_illegal_instruction]
- class: missing-library
  find: ["library not loaded: ", error loading shared library, error while loading shared libraries, "3221225781"]
  unless: libcuda\.so|libnvidia-ml
  strength: 2
- class: missing-library  # the dynamic loader's status, whose message is only in the server's log
  find: ["terminated: exit status 127", "terminated: exit status127"]
  strength: 0.6
- class: abi-mismatch
  find: ["symbol not found", symbol lookup error, procedure entry point, "incompatible architecture (have", "winerror 127", "winerror 193", wrong elf class]
  unless: 'named symbol|undefined symbol: (?-i:cu[A-Z])'
  strength: 2
- class: gpu-oom
  find: [failed to allocate buffer for kv cache, failed to allocate compute, "device memory allocation of size"]
  near: cuda\d|rocm\d|vulkan|sycl\d
  undone: retrying without pipeline parallelism
  unless: pinned
  strength: 1.6
- class: host-oom
  find: ["runtime: out of memory", "failed to allocate cpu", "model request too large for system"]
  strength: 2
- class: other-backend
  find: [level_zero backend failed, no kernel named _z, pi_error_, "vk::commandbuffer::", "amdgpu: gpu reset"]
  unless: out_of_\w*memory
  strength: 2.1
- class: build-error
  find: ["cmake: command not found", "makefile build is deprecated", "'nmake' '-?'", "undefined symbols for architecture", "build constraints exclude all go files"]
  strength: 1.6
- class: bad-argument
  find: ["error: invalid argument: ", "main: invalid nthread", "main: invalid ftype", "error: unknown parameter '", "error: command must be one of"]
  unless: cuda|hip|rocm
  strength: 1.6
- class: download-failed
  find: [max retries exceeded]
  near: pull|download
  unless: localhost|127\.0\.0\.1|with url
  strength: 1.35
- class: native-crash
  find: [signal arrived during cgo execution, signal arrived during external code, "panic: ", stack-buffer-overflow, heap-buffer-overflow, heap-use-after-free]
  line: 'signal arrived|(?:^|: )(?-i:panic): \S|overflow|after-free'
  strength: 1.14
- class: native-crash  # Ollama passes on how its runner ended
  find: ["runner process has terminated: ", "llama-server process has terminated: ", "runner process no longer running: "]
  line: 'error:fault|signal: (?!killed)|running: -1|%!w\(<nil>\)|exit status (?:-1|0xc\w{7})\b'
  strength: 0.6
- class: native-crash  # Ollama's connection to its runner, or to its server, broke in mid-request
  find: ['": eof', unexpected eof, forcibly closed]
  line: '(?:127\.0\.0\.1|localhost):\d+/(?:load|completion|embedding|api/(?:generate|chat))\W|while running the model'
  strength: 0.6
- class: kernel-fault
  find: [".cu:"]
  line: '\.cu:\d+: (?:invalid (?:argument|resource|value)|unknown error)|cuBLAS error \d+ at'
  strength: 1.45
- class: native-crash  # a failed assert on macOS or Windows
  find: ["assertion failed: "]
  line: 'file \S+\.(?:c|cpp|h|m), line \d'
  strength: 1.41
- class: gpu-oom
  find: [memory layout cannot be allocated with num_gpu]
  strength: 2
- class: cpu-fallback  # see revisions.yaml
  find: [blas = 0, blas=0]
  line: \bBLAS ?= ?0
  strength: 0.78
- class: build-error  # pip's words for any failure of a package's own build
  find: [subprocess-exited-with-error]
  strength: 1.2
- class: native-crash  # Windows' crash reports give the status with no 0x
  find: [c0000005, c0000409, c0000374, status_access_violation, status_stack_buffer_overrun]
  line: '(?<![\da-f])c0000(?:005|409|374)(?![\da-f])|status_'
  strength: 1.39
- class: toolchain-mismatch  # the half of nvcc's refusal that reporters quote
  find: [gcc versions later than, only the versions between 20]
  line: not supported|are supported
  strength: 2
- class: model-unsupported  # a table of architectures has no row for the model
  find: ["keyerror: "]
  line: 'KeyError: .\w+(?:ForCausalLM|ForConditionalGeneration)\b'
  strength: 1.45
- class: download-failed
  find: [download incomplete, contenttooshorterror, "consistency check failed: file should be of size"]
  line: 'Error\b'
  strength: 1.35
- class: python-dependency  # model code calls a member that this release of transformers lacks
  find: [object has no attribute]
  line: 'attribute .(?:_get_logits_warper|_extract_past_from_model_output|get_max_length|get_usable_length|seen_tokens)\b'
  strength: 1.5
