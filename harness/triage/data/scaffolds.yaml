# Failures that `predict` explains. The first row whose class and `line` fit a report applies.
# needs: what the report must give. reason: `predict` must give this one, or it is another bug.
rules:
  - {class: arch-mismatch, line: pytorch, declined: "the fault is in torch's own wheel, which no cell builds. `gguf-matrix predict --torch` judges it"}
  - {class: arch-mismatch, needs: [compute_capability, arch_list], reason: None of the build's targets|The GPU takes}
  - {class: ptx-too-new, needs: [driver], reason: needs the build's PTX}
  - {class: driver-too-old, line: unsatisfied condition, declined: "the container is refused before the engine starts. `gguf-matrix predict --base` judges it"}
  - {class: driver-too-old, line: kernel image is invalid, needs: [driver], reason: zstd}
  - {class: driver-too-old, line: insufficient for cuda runtime, needs: [driver], reason: too old for programs}
  - {class: unsupported-arch-flag, needs: [arch_list], reason: has no target}
facts:
  compute_capability: the GPU
  arch_list: the arch list of the build
  driver: the driver's version

# Classes that a CPU build cannot show.
gpu_only:
  [arch-mismatch, ptx-too-new, driver-too-old, driver-mismatch, gpu-unavailable, cpu-fallback, gpu-oom,
   unsupported-arch-flag, kernel-fault, gpu-feature, multi-gpu-comm]
# Classes that a small model in the recipe's own environment would not show for the reported reason.
declined:
  gpu-oom: &size it depends on the size of the model and the machine, and a cell's model is small
  host-oom: *size
  slow: a repro judges no speed. Use `gguf-matrix compare` on the two builds
  model-corrupt: it depends on the reporter's own file
  download-failed: it depends on the reporter's network
  cpu-isa: &machine it depends on the reporter's machine, which a cell does not copy
  numa: *machine
  driver-mismatch: *machine
  gpu-unavailable: *machine
  context-overflow: it needs a request that outgrows the context. Write `requests` by hand
# A hunt starts an engine soundly, in a sound environment, so it cannot find the other classes.
huntable: [wrong-output, degenerate-output, kernel-fault, native-crash, other-backend, hang, model-unsupported, unknown]
# These show only in the environment that was reported, so they need the reporter's image.
needs_the_image: [missing-library, abi-mismatch, python-dependency]

# A shell, the system or another build prints these, so an engine's log need not hold them.
not_in_the_log: 'segmentation|segfault|sig[a-z]{3,4}|core dumped|段错误|核心已转储|bus error|abort|access violation|0xc0|\d{3}|exitcode|code:? -11|^blas'
