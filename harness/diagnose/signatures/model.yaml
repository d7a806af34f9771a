# The model, its context and its numbers.
- class: context-overflow
  find:
    - exceed context window
    - exceeds the available context size
    - exceed_context_size_error
    - context size has been exceeded
    - exceeds the context length
    - exceeds maximum context length
    - exceeds context size
    - maximum context length is
    - longer than the maximum model length
    - longer than the model's context length
    - prompt exceeds n_ctx
    - context_length_exceeded
    - prompt is too long
    - failed to find free space in the kv cache
    - could not find a kv slot
    - failed to find a memory slot for batch
    - exceeds cache_lens
    - is too long and exceeds limit of
    - is too long to fit into the model
  asked: &asked >-
    (?:requested tokens \(|(?:request|prompt|input) \((?:length )?|n_prompt_tokens\W{1,4}|you requested (?:a total of )?|\bprompt=|too long \(|too long: )(\d+)\b(?! output)
  limit: &limit >-
    (?:context window of |context (?:size|length) \(|context length (?:is|of) |model length of |limit of |n_ctx\W{1,4}|\blimit=|, max |tokens > )(\d+)
# llama-cpp-python has run out of KV slots, or of rows for its tokens and their scores.
- class: context-overflow
  find: [llama_decode returned 1, "into shape (0,)"]
  line: returned 1\b|could not broadcast
  near: llama
  strength: 2
- class: context-overflow
  find: [truncating input prompt]
  asked: *asked
  limit: *limit
  strength: 1
- class: context-overflow
  find: [index out of bounds]
  line: Assertion|IndexKernel
  strength: 2
  remedy: Raise the cache (ktransformers' --cache_lens) above the prompt plus the new tokens.
  zh: 请把缓存长度（ktransformers 的 --cache_lens）调到大于提示词与新 token 之和。

- class: model-unsupported
  find:
    - unknown model architecture
    - unknown pre-tokenizer type
    - unknown tokenizer
    - unsupported model architecture
    - does not recognize this architecture
    - has invalid ggml type
    - ggufv1 is no longer supported
    - "error loading model: this format is no longer supported"
    - unrecognized tensor type
    - but this software only supports up to version
    - unknown (magic, version) combination
    - is not a valid ggmlquantizationtype
    - unknown projector type
    - requires a newer version of ollama
    - not supported by your version of ollama
- class: model-unsupported
  find: [not implemented, not supported, unsupported]
  line: (?:ggml.?type|quant\w* type|model.type|architectures? \[|with architecture )[^;.]{0,60}not (?:impl|supp)|unsupported (?:ggml.?|quant\w* |model.)type
  unless: gpu arch|cuda arch
  strength: 2.5
- class: model-unsupported
  find: [cannot be run on engine]
  strength: 1.5
  remedy: Choose an engine that Xinference lists for this model and format, and check that its package imports.
  zh: 请选择 Xinference 为该模型和格式列出的引擎，并确认对应的包可以导入。
- class: model-unsupported
  find: [wrong number of tensors, has wrong shape; expected, key not found in model, missing tensor]
  strength: 1.5

# The loader says why it stops, and a crash often follows.
- class: model-unsupported
  find:
    - error loading model vocabulary
    - error loading model hyperparameters
    - error loading model architecture
    - invalid gguf type for
    - but expected type
    - "check_tensor_dims: tensor"
    - "create_tensor: tensor '"
    - "' is missing from model"
    - has wrong array length
  near: error|fail
  strength: 1.45
- class: model-unsupported
  find: ["config' object has no attribute"]
  line: (?:deepseek|qwen|llama|glm|kimi|mixtral|mistral|gemma|minimax)\w*config
  strength: 1.2
  remedy: The model's `config.json` lacks a key that this release reads. Use the revision of it that the release was written for.
  zh: 模型的 `config.json` 缺少该版本要读取的键。请改用与该版本对应的那一版配置。

- class: model-corrupt
  find:
    - model is corrupted or incomplete
    - is not within the file bounds
    - invalid magic
    - bad magic
    - gguf magic invalid
    - failed to read magic
    - failed to read key-value pairs
    - failed to read tensor info
    - failed to read tensor data
    - unexpectedly reached end of file
    - failed to load gguf split
    - invalid split count
    - invalid split file
    - headertoolarge
    - metadataincompletebuffer
    - not a valid gguf file
  unless: bad magic number in|magic.{0,20}(?:6767(?:6a74|6d6c|6d66)|tjgg|lmgg|fmgg)
# A sound file of the formats before GGUF.
- class: model-unsupported
  find: [invalid magic, bad magic]
  line: magic.{0,20}(?:6767(?:6a74|6d6c|6d66)|tjgg|lmgg|fmgg)
  remedy: The file is in the older GGML format. Use a GGUF of the model.
  zh: 该文件是旧的 GGML 格式。请改用这个模型的 GGUF 文件。
# ktransformers checks the magic with a bare assert, so only the traceback's source line shows it.
- class: model-corrupt
  find: [assert f.read(4) == b]
  line: == b.GGUF
- class: model-corrupt
  find: [has never been tested]
  line: version \d{4,} has never
- class: model-corrupt
  find: [digest mismatch]
  near: sha256|downloaded again
  strength: 2.5
# What Python's readers raise when a file ends early.
- class: model-corrupt
  find: [unpack requires a buffer of, is invalid for input of size 0]
  near: gguf
  strength: 2

- class: degenerate-output
  find: [probability tensor contains either]
- class: degenerate-output
  find: [isnan(, nan in logits, logits contain nan, contains nan]
  line: assert|logits
  strength: 2
