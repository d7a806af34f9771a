# An engine comes before those that it wraps, whose names its logs also hold.
#
# names, signs: what shows the engine; only a name is followed by a version.
# rival: people name these beside each other, so the one with a version wins.
# itself: settles the engine alone.
# version_after: its own words before a version. builds: its versions are build numbers.
# comes_built: its users run the project's own binaries.
# version_command, packages: how to ask for what a report lacks.
# check: what `check` takes to test the reporter's own build. on_gpu: what it then needs to use a GPU.
# images, flags, env: all that is taken from a report. Each flag has its values' pattern, and its first
# name is the one that the recipe's `settings` spell. same_as: flags that stand for a setting's value.
# variables_for_flags: the start of a variable that stands for the flag of its name.
# tag: a version's git tag. buildable: the versions that the recipe can build.
# options: what makes the recipe start the engine as people do.
kt-kernel:
  names: kt[-_]kernel|sglang-kt
  signs: (?<!\S)--kt-[a-z]
  packages: [kt.kernel, sglang, torch]
  options: {depth: server}
xinference:
  names: xinference
  version_after: ['Version info / 版本信息\s{1,8}']
  packages: [xinference, llama, vllm, torch]
  check: --engine xinference --url http://127.0.0.1:9997
  images: xprobe/xinference
ktransformers:
  names: k-?trans?f(?:or|ro)mers?
  version_after: [-DEXAMPLE_VERSION_INFO=]
  packages: [transformers, flash, triton, torch]
  check: --engine ktransformers -- ktransformers --model_path {config} --gguf_path {model_folder} --port {port}
  images: approachingai/ktransformers
  flags:
    --use_cuda_graph|--no-use_cuda_graph: ""
    --chunk_size|--chunk_prefill_size: \d+
  tag: v{}
  buildable: 0\.2\.
  options: {depth: server}
llama-cpp-python:
  names: llama[-_]cpp[-_]python|(?:from|import) llama_cpp\b|llama_cpp[/\\.][a-z_]
  signs: tokens \(\d+\) exceed context window of
  packages: [llama]
  check: --engine llama-cpp-python -- python -m llama_cpp.server --model {model} --port {port} --n_ctx {context}
  flags:
    --flash_attn|--offload_kqv|--use_mmap|--logits_all|--cache: (?i:true|false)
    --n_batch|--n_ubatch|--type_k|--type_v|--n_gpu_layers: -?\d+
  env: GGML_[A-Z_]+
ollama:
  names: ollama
  rival: yes
  itself: '### Ollama version|Listening on \S{1,60} \(version \d'
  version_after: ['Listening on \S{1,60} \(version ']
  version_command: ollama --version
  comes_built: yes
  check: --engine ollama --url http://127.0.0.1:11434
  images: ollama/ollama
  env: GGML_[A-Z_]+|OLLAMA_(?:FLASH_ATTENTION|KV_CACHE_TYPE|NEW_ENGINE|SCHED_SPREAD)
vllm:
  names: vllm
  rival: yes
  version_after: ["vLLM API server version ", 'LLM engine \(']
  packages: [vllm, transformers, torch]
llama.cpp:
  names: 'llama\.cpp|llama-(?:server|cli|bench)|main: build = \d|### GGML backends|ggml-org/llama|version: \d{4,5} \([\da-f]{7,12}\)|\bbuild:? \d{3,5} \([\da-f]{7,12}\)'
  signs: (?<!\S)-DLLAMA_[A-Z]|(?<![\w.:-])b[1-9]\d{3,4}(?![\w-])
  rival: yes
  builds: yes
  version_command: llama-server --version
  check: -- llama-server -m {model} --port {port} -c {context}
  on_gpu: -ngl 99
  images: ghcr\.io/(?:ggml-org|ggerganov)/llama\.cpp(?=:server)
  flags:
    -fa|--flash-attn: (?:on|off|auto|[01]|true|false|enabled|disabled)?
    -ctk|--cache-type-k: b?f\d\d|i?q\d\w{2,3}
    -ctv|--cache-type-v: b?f\d\d|i?q\d\w{2,3}
    -ngl|--n-gpu-layers|--gpu-layers: \d+
    -b|--batch-size: \d+
    -ub|--ubatch-size: \d+
    -sm|--split-mode: none|layer|row|tensor
    -ts|--tensor-split: '\d+(?:\.\d+)?(?:[,/]\d+(?:\.\d+)?)+'
    -ot|--override-tensor: '[\w.\\*+|()\[\]-]{1,120}=CPU'
    -ncmoe|--n-cpu-moe: \d+
    -cmoe|--cpu-moe: ""
    -nkvo|--no-kv-offload: ""
    -kvu|--kv-unified: ""
    --cache-reuse: \d+
    --no-mmap: ""
    --no-repack: ""
    --no-op-offload: ""
    --no-warmup: ""
    --no-host: ""
    --backend-sampling: ""
    --cache-ram|-cram: \d+
    --swa-checkpoints|--ctx-checkpoints: \d+
    -nocb|--no-cont-batching: ""
    --swa-full: ""
    --context-shift|--no-context-shift: ""
  same_as:
    -cmoe: [cpu_experts, all]
    -ncmoe: [cpu_experts, second-layer]
    -ot: [cpu_experts, all]
  variables_for_flags: LLAMA_ARG_
  env: GGML_(?:CUDA|VK|HIP|CPU|OP)_(?:NO_PINNED|\w*(?:DISABLE|ENABLE|GRAPH_OPT|PDL|MIN_BATCH)\w*)|LLAMA_(?:SET_ROWS|GRAPH_REUSE_DISABLE)
  tag: b{}
