# What stops an engine before it has a model: its arguments, and its downloads.
- class: bad-argument
  find:
    - error while handling argument
    - "error: invalid argument: -"
    - "error: unknown argument"
    - "error: invalid parameter for argument"
    - "error: unrecognized arguments"
    - "error: argument -"
    - "error: the following arguments are required"
    - "error: ambiguous option"
    - "error: missing option"
    - "error: invalid value for '-"
    - flag provided but not defined
    - unknown shorthand flag
    - --model is required
  strength: 2.1
- class: bad-argument
  find: [unknown, unrecognized, unrecognised, no such]
  line: \b(?:unknown|unrecogni[sz]ed|no such) (?:command|option|argument|flag)s?(?::| ['"`-])
  # A compiler's complaint is about the build.
  unless: nvcc|clang|gcc|[cg]\+\+|\bcc1|\bld\b|cmake|warn
  strength: 1.6
- class: bad-argument
  find:
    - v cache quantization requires flash_attn
    - quantized v cache was requested, but this requires flash attention
    - "unsupported cache type"
  unless: warn
  strength: 1.6
  remedy: Choose a cache type that `--help` lists, and turn flash attention on for a quantised V cache.
  zh: 请选择 `--help` 列出的缓存类型；量化的 V 缓存还需要开启 flash attention。
- class: bad-argument
  find: [must be divisible by tensor parallel size]
  strength: 1.6
  remedy: Use a number of GPUs that divides the model's number of attention heads.
  zh: 请让 GPU 的数量能整除模型的注意力头数。
- class: bad-argument
  find: [is greater than the derived max_model_len]
  unless: warn
  strength: 1.6
  remedy: Lower max_model_len to the length that the model's config gives.
  zh: 请把 max_model_len 降到模型配置中给出的长度以内。

- class: download-failed
  find:
    - "pull model manifest: "
    - "error: max retries exceeded"
    - failed to download model
    - download failed after
    - error from hf api
    - "error: failed to get manifest"
    - failed to download manifest
    - repositorynotfounderror
    - gatedrepoerror
    - localentrynotfounderror
    - hfhubhttperror
    - cannot access gated repo
    - we couldn't connect to 'http
    - filedownloaderror
    - error pulling image configuration
    - pull access denied
    - manifest unknown
  unless: requires a newer version|\b412\b
  strength: 2.1
# Any connection can fail so, and only a model host's name makes it a download.
- class: download-failed
  find:
    - max retries exceeded with url
    - i/o timeout
    - tls handshake timeout
    - connection reset by peer
    - no such host
    - "x509: "
    - certificate_verify_failed
    - read timed out
    - incompleteread
    - could not resolve host
    - "stalled; retrying"
  near: huggingface|hf\.co|hf-mirror|modelscope|registry\.ollama|cloudflarestorage|download\.go|pulling |ghcr\.io
  unless: localhost|127\.0\.0\.1
  strength: 1.35
