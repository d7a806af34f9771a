# Python's packages, and native code that ends the process.
- class: python-dependency
  find: [no module named]
  line: named .(?:sched_ext|KTransformersOps|cpuinfer_ext|vLLMMarlin|kt_kernel\.?\w*_ext)
  strength: 2.3
  remedy: >-
    This module is compiled by the engine's own install, not fetched by pip. Install again and read
    the build's log; `sched_ext` is built only with `USE_BALANCE_SERVE=1`.
  zh: 该模块由引擎安装时自行编译，不能用 pip 下载。请重新安装并查看编译日志；`sched_ext` 只有在设置 `USE_BALANCE_SERVE=1` 时才会编译。
- class: python-dependency
  find: [no module named, no package metadata was found for, "requires the following packages that were not found"]
  unless: &survived ignore import error|\bwarn|falling back|not installed, |skipping
  strength: 2.2
  remedy: Install it in the environment that runs the engine, with `python -m pip install`.
  zh: 请在运行引擎的环境中用 `python -m pip install` 安装它。
- class: python-dependency
  find: [cannot import name]
  unless: *survived
  strength: 2.2
- class: python-dependency
  find:
    - resolutionimpossible
    - package versions have conflicting dependencies
    - resolution-too-deep
    - resolutiontoodeep
    - no solution found when resolving
  strength: 2.2
  remedy: The packages' requirements conflict. Use a fresh environment, install only the extras that you need, and drop your own pins.
  zh: 这些包的依赖要求互相冲突。请使用全新的环境，只安装需要的 extra，并去掉自己固定的版本。
- class: python-dependency
  find:
    - could not find a version that satisfies the requirement
    - no matching distribution found for
    - requires a different python
    - is not a supported wheel on this platform
  strength: 2.1
  remedy: No release of it fits this Python and platform. Use a Python version that the package supports, and check the package index.
  zh: 没有适合当前 Python 和平台的发行版。请改用该包支持的 Python 版本，并检查所用的软件源。
# Xinference words any failed import so, and the real error comes before it.
- class: python-dependency
  find: [failed to import module, "importerror: "]
  unless: *survived
  line: failed to import module|install|requires?\b|version
  strength: 1.7
# pip prints these and goes on, so a later crash outranks them.
- class: python-dependency
  find: [which is incompatible, ", but you have ", "is required for a normal functioning of this module"]
  line: requires? \S|is required
  strength: 1.35
- class: python-dependency
  find: [pip is still looking at multiple versions, this is taking longer than usual. you might need]
  strength: 1.1
  remedy: pip is trying old releases to settle a conflict. Use a fresh environment, and install only the extras that you need.
  zh: pip 正在逐个尝试旧版本以解决依赖冲突。请使用全新的环境，并只安装需要的 extra。
# One package calls another in a way that the installed release does not offer.
- class: python-dependency
  find: [has no attribute]
  line: module .[\w.]+. has no attribute|.(?:Dynamic|Static)Cache. object
  unless: *survived
  strength: 1.5
- class: python-dependency  # tokenizers is older than the model's tokenizer.json
  find: [did not match any variant of untagged enum]
  line: enum (?:Model|PyPreTokenizerType)Wrapper
  strength: 1.5
- class: python-dependency  # ktransformers goes on without these packages, until it calls one
  find: ["nameerror: name 'flash"]
  strength: 1.5
- class: python-dependency
  find: [follows default argument, is already used by a transformers config]
  near: site-packages|dist-packages
  strength: 1.2
- class: python-dependency
  find: [got an unexpected keyword argument]
  near: site-packages|dist-packages
  unless: *survived
  strength: 1.2

- class: native-crash
  find: ["ggml_assert(", "ggml_assert: ", ": fatal error", ": not implemented"]
  line: 'ggml_assert(?:\(.*\) failed|: )|\.(?:c|cpp|h):\d+: (?:fatal error(?!:)|not implemented)'
  unless: \.cuh?:\d
  strength: 1.42
  remedy: The engine stopped at one of its own checks. Try its newest release; if that fails too, the line and the command identify the bug.
  zh: 引擎在自身的一项检查处中止。请试试最新版本；如果仍然失败，这一行加上启动命令就能定位问题。
- class: native-crash
  find:
    - double free or corruption
    - "free(): invalid"
    - "free(): double free"
    - "munmap_chunk(): invalid pointer"
    - "malloc(): "
    - corrupted size vs. prev_size
    - corrupted double-linked list
    - stack smashing detected
    - buffer overflow detected
    - "error: addresssanitizer"
    - not enough space in the context's memory pool  # ggml's own arena, however much RAM is free
  strength: 1.42
- class: native-crash
  find: ["what():  ", "terminating due to uncaught exception", "' failed."]
  line: what\(\)|uncaught exception|\.(?:c|cc|cpp|h|hpp):\d+:.*Assertion
  strength: 1.41
- class: native-crash
  find:
    - segmentation fault
    - segmentation violation
    - segfault
    - sigsegv
    - exc_bad_access
    - access violation
    - 段错误
    - bus error
    - sigbus
    - floating point exception
    - sigfpe
    - "0xc0000005"
    - "0xc0000409"
    - "0xc0000374"
    - "-1073741819"
    - "3221225477"
    - "-1073740791"
    - "3221226505"
  unless: \b(?:no|not|without) (?:a |any |longer |more )?seg
  strength: 1.4
- class: native-crash
  find: [sigabrt, "signal: aborted", aborted (core dumped), abort trap, terminate called, "fatal python error: aborted", 核心已转储, "panic: runtime error"]
  strength: 1.15
- class: native-crash
  find: [code 139, "code: 139", status 139, exited (139), code 134, "code: 134", status 134, exited (134), code -11, "code: -11", exitcode=-11]
  line: exit\w*.{0,12}(?:13[49]|-11)\b
  strength: 1.15
- class: native-crash  # Ollama says so when its runner dies, whatever the cause
  find: ["llama runner process has terminated: exit status 2", model runner has unexpectedly stopped]
  strength: 0.6

- class: hang
  find: [timed out waiting for llama runner to start, watchdog timeout]
  unless: context canceled
  strength: 1.1
