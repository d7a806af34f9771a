# What each class of failure means, and its general remedy.
version: 1
classes:
  arch-mismatch:
    cause: The build holds no device code that this GPU can run.
    remedy: Rebuild with the GPU's arch in the arch list, or use a GPU that the engine supports.
  ptx-too-new:
    cause: The build has only PTX for this GPU, from a toolkit newer than the driver.
    remedy: Add the GPU's arch to the arch list, use an older toolkit, or update the driver.
  driver-too-old:
    cause: The NVIDIA driver is older than this CUDA build needs.
    remedy: Update the driver, or use a build made with an older CUDA.
  driver-mismatch:
    cause: The libcuda that was loaded does not belong to the running kernel driver.
    remedy: Take cuda-compat off the library path; after a driver update, reboot.
  gpu-unavailable:
    cause: The process cannot reach the GPU or its driver.
    remedy: Check that nvidia-smi works where the engine runs. In Docker, pass --gpus and install the NVIDIA Container Toolkit.
  cpu-fallback:
    cause: The engine ran on the CPU although a GPU was asked for.
    remedy: Check that the build has CUDA, that the engine can see the GPU, and that layers are offloaded.
  missing-library:
    cause: A shared library that the build needs is not installed, or not on the library path.
    remedy: Install the library that the message names, or add its folder to LD_LIBRARY_PATH.
  abi-mismatch:
    cause: A binary was built against other library versions than those that were loaded.
    remedy: Rebuild in this environment, or update the library that the message names.
  cpu-isa:
    cause: The build uses CPU instructions that this machine lacks or has not enabled.
    remedy: Use a build for an older instruction set, such as AVX2, or compile on this machine.
  gpu-oom:
    cause: The GPU ran out of memory.
    remedy: Offload fewer layers, shorten the context, use a smaller quantisation, or free the GPU.
  host-oom:
    cause: The machine or its container ran out of memory.
    remedy: Use a smaller model or quantisation, or raise the memory limit. NUMA builds may hold a copy for each socket.
  context-overflow:
    cause: The prompt and the answer together outgrew the context or its cache.
    remedy: Raise the context length above the prompt plus the new tokens, or shorten them.
  numa:
    cause: The build expects NUMA nodes that this kernel or container does not show.
    remedy: Rebuild clean without NUMA (unset USE_NUMA), or use a kernel that has it.
  model-unsupported:
    cause: This version of the engine does not know the model's architecture or quantisation.
    remedy: Use a newer engine, or another quantisation of the model.
  model-corrupt:
    cause: The model file is incomplete or is not a GGUF.
    remedy: Download it again, and compare its size and sha256 with the publisher's.
  unsupported-arch-flag:
    cause: The toolkit or torch does not know an arch that the build asked for.
    remedy: Use a toolkit that has the arch, or drop it from the arch list.
  toolchain-mismatch:
    cause: The compiler, toolkit and torch do not go together.
    remedy: Use a compiler that the toolkit supports, and a toolkit of torch's CUDA major version.
  degenerate-output:
    cause: The model's numbers broke down, so its output loops or is noise.
    remedy: Try another quantisation, switch the attention backend, and compare with a CPU run.
  wrong-output:
    cause: The engine answered, but not with the right answer.
    remedy: Run the same model on a CPU build to tell a kernel fault from a model fault.
  hang:
    cause: The engine stopped responding without exiting.
    remedy: Look for a worker that died in the log. If the engine is only slow, raise `timeout`.
  unknown:
    cause: No known signature matches.
    remedy: Read the log around the first error.
