# What each class of failure means, and its general remedy.
version: 1
classes:
  arch-mismatch:
    cause: The build holds no device code that this GPU can run.
    remedy: Rebuild with the GPU's arch in the arch list, or use a GPU that the engine supports.
    zh:
      cause: 该构建中没有这张 GPU 能运行的设备代码。
      remedy: 请把该 GPU 的架构加入架构列表后重新编译，或换用引擎支持的 GPU。
  ptx-too-new:
    cause: The build has only PTX for this GPU, from a toolkit newer than the driver.
    remedy: Add the GPU's arch to the arch list, use an older toolkit, or update the driver.
    zh:
      cause: 该构建只为这张 GPU 提供了 PTX，而生成它的 CUDA 比驱动更新。
      remedy: 请把该 GPU 的架构加入架构列表，改用较旧的 CUDA，或升级驱动。
  driver-too-old:
    cause: The NVIDIA driver is older than this CUDA build needs.
    remedy: Update the driver, or use a build made with an older CUDA.
    zh:
      cause: NVIDIA 驱动低于该 CUDA 构建的要求。
      remedy: 请升级驱动，或改用由较旧 CUDA 编译的构建。
  driver-mismatch:
    cause: The libcuda that was loaded does not belong to the running kernel driver.
    remedy: Take cuda-compat off the library path; after a driver update, reboot.
    zh:
      cause: 加载的 libcuda 与正在运行的内核驱动不匹配。
      remedy: 请把 cuda-compat 从库路径中移除；如果刚升级过驱动，请重启。
  gpu-unavailable:
    cause: The process cannot reach the GPU or its driver.
    remedy: Check that nvidia-smi works where the engine runs. In Docker, pass --gpus and install the NVIDIA Container Toolkit.
    zh:
      cause: 进程无法访问 GPU 或其驱动。
      remedy: 请确认在引擎运行的环境中 nvidia-smi 可用。在 Docker 中需要加 --gpus 并安装 NVIDIA Container Toolkit。
  cpu-fallback:
    cause: The engine ran on the CPU although a GPU was asked for.
    remedy: Check that the build has the GPU's back end, that the engine can see the GPU, and that layers are offloaded.
    zh:
      cause: 虽然指定了 GPU，引擎实际是在 CPU 上运行的。
      remedy: 请确认构建包含该 GPU 的后端、引擎能看到 GPU，并且已设置卸载到 GPU 的层数。
  missing-library:
    cause: A shared library that the build needs is not installed, or not on the library path.
    remedy: Install the library that the message names, or add its folder to LD_LIBRARY_PATH.
    zh:
      cause: 构建所需的共享库没有安装，或不在库路径中。
      remedy: 请安装报错中提到的库，或把它所在的目录加入 LD_LIBRARY_PATH。
  abi-mismatch:
    cause: A binary was built against other library versions than those that were loaded.
    remedy: Rebuild in this environment, or update the library that the message names.
    zh:
      cause: 二进制文件编译时所用的库版本与实际加载的不一致。
      remedy: 请在当前环境中重新编译，或更新报错中提到的库。
  cpu-isa:
    cause: The build uses CPU instructions that this machine lacks or has not enabled.
    remedy: Use a build for an older instruction set, such as AVX2, or compile on this machine.
    zh:
      cause: 该构建使用了本机 CPU 不支持或未启用的指令。
      remedy: 请改用面向较旧指令集（如 AVX2）的构建，或在本机重新编译。
  gpu-oom:
    cause: The GPU ran out of memory.
    remedy: Offload fewer layers, shorten the context, use a smaller quantisation, or free the GPU.
    zh:
      cause: 显存不足。
      remedy: 请减少放到 GPU 的层数、缩短上下文、换用更小的量化，或释放显存。
  host-oom:
    cause: The machine or its container ran out of memory.
    remedy: Use a smaller model or quantisation, or raise the memory limit. NUMA builds may hold a copy for each socket.
    zh:
      cause: 机器或容器的内存不足。
      remedy: 请换用更小的模型或量化，或提高内存上限。NUMA 构建可能为每个 CPU 插槽各保存一份模型。
  context-overflow:
    cause: The prompt and the answer together outgrew the context or its cache.
    remedy: Raise the context length (in ktransformers, --cache_lens) above the prompt plus the new tokens, or shorten them.
    zh:
      cause: 提示词与回答的总长度超过了上下文或其缓存。
      remedy: 请把上下文长度（ktransformers 为 --cache_lens）调到大于提示词与新 token 之和，或缩短它们。
  numa:
    cause: The build expects NUMA nodes that this kernel or container does not show.
    remedy: Rebuild clean without NUMA (unset USE_NUMA), or use a kernel that has it.
    zh:
      cause: 该构建需要 NUMA 节点，而当前内核或容器没有提供。
      remedy: 请 unset USE_NUMA 后清理并重新编译，或换用支持 NUMA 的内核。
  model-unsupported:
    cause: This version of the engine does not know the model's architecture or quantisation.
    remedy: Use a newer engine, or another quantisation of the model.
    zh:
      cause: 该版本的引擎不支持这个模型的架构或量化类型。
      remedy: 请升级引擎，或换用该模型的其他量化。
  model-corrupt:
    cause: The model file is incomplete or is not a GGUF.
    remedy: Download it again, and compare its size and sha256 with the publisher's.
    zh:
      cause: 模型文件不完整，或不是 GGUF 文件。
      remedy: 请重新下载，并与发布方给出的大小和 sha256 核对。
  unsupported-arch-flag:
    cause: The toolkit or torch does not know an arch that the build asked for.
    remedy: Use a toolkit that has the arch, or drop it from the arch list.
    zh:
      cause: CUDA 工具链或 torch 不认识构建所要求的某个架构。
      remedy: 请换用支持该架构的 CUDA，或把它从架构列表中去掉。
  toolchain-mismatch:
    cause: The compiler, toolkit and torch do not go together.
    remedy: Use a compiler that the toolkit supports, and a toolkit of torch's CUDA major version.
    zh:
      cause: 编译器、CUDA 工具链与 torch 的版本不配套。
      remedy: 请使用该 CUDA 支持的编译器，并让 CUDA 的主版本与 torch 一致。
  degenerate-output:
    cause: The model's numbers broke down, so its output loops or is noise.
    remedy: Try another quantisation, switch the attention backend, and compare with a CPU run.
    remedy_on_cpu: Try another quantisation, switch flash attention, and compare with another release of the engine.
    zh:
      cause: 模型的数值计算出了问题，输出因此陷入循环或变成乱码。
      remedy: 请尝试其他量化、切换注意力后端，并与 CPU 上的结果对比。
  wrong-output:
    cause: The engine answered, but not with the right answer.
    remedy: Run the same model on a CPU build to tell a kernel fault from a model fault.
    remedy_on_cpu: Compare with another release of the engine, or with a build for a plainer instruction set.
    zh:
      cause: 引擎给出了回答，但结果不正确。
      remedy: 请用 CPU 构建运行同一模型，以区分内核问题和模型问题。
  kernel-fault:
    cause: A GPU kernel or a CUDA library call failed while it ran.
    remedy: Run it again with CUDA_LAUNCH_BLOCKING=1 to find the kernel, and try another release of the engine.
    zh:
      cause: GPU 内核或 CUDA 库调用在运行时出错。
      remedy: 请设置 CUDA_LAUNCH_BLOCKING=1 重新运行以找到出错的内核，并试试该引擎的其他版本。
  native-crash:
    cause: The engine's native code crashed, or stopped at an assertion.
    remedy: Try the engine's newest release. If it still crashes, a backtrace from a debugger shows where.
    zh:
      cause: 引擎的原生代码崩溃，或因断言失败而中止。
      remedy: 请试试引擎的最新版本。如果仍然崩溃，调试器的调用栈可以指出位置。
  python-dependency:
    cause: A Python package is missing, or its version does not fit the others.
    remedy: In a fresh environment, install the versions that this release of the engine asks for.
    zh:
      cause: 缺少某个 Python 包，或它的版本与其他包不匹配。
      remedy: 请在全新的环境中，安装该版本引擎所要求的各个包版本。
  build-error:
    cause: The engine did not compile or install.
    remedy: Fix the first error in the build's log, and build again in a clean folder.
    zh:
      cause: 引擎没有编译或安装成功。
      remedy: 请先解决编译日志中的第一个错误，再在干净的目录中重新编译。
  gpu-feature:
    cause: The GPU lacks a hardware feature that this kernel or data type needs.
    remedy: Use a data type, quantisation or back end that the GPU supports. Rebuilding does not help.
    zh:
      cause: 这张 GPU 缺少该内核或数据类型所需的硬件特性。
      remedy: 请改用这张 GPU 支持的数据类型、量化或后端。重新编译没有用。
  multi-gpu-comm:
    cause: The GPUs, or their processes, could not exchange data.
    remedy: Check that one GPU alone works. Then run with NCCL_DEBUG=INFO, and try NCCL_P2P_DISABLE=1.
    zh:
      cause: 多张 GPU 或它们的进程之间无法交换数据。
      remedy: 请先确认单卡可以运行，再设置 NCCL_DEBUG=INFO 运行，并试试 NCCL_P2P_DISABLE=1。
  unused-gpu:
    cause: The engine was given several GPUs, and left some of them without weights.
    remedy: Check that it sees every GPU, and that no setting limits it to some, such as a split mode or a tensor split.
    zh:
      cause: 引擎分配到了多张 GPU，但其中一些没有加载任何权重。
      remedy: 请确认引擎能看到每张 GPU，并且没有设置（如切分模式或张量切分比例）把它限制在部分 GPU 上。
  other-backend:
    cause: The failure is in a back end other than CUDA, such as Vulkan, ROCm, Metal or SYCL.
    remedy: Update that back end's driver, and run the same model on the CPU or another back end to confirm it.
    zh:
      cause: 故障发生在 CUDA 以外的后端，如 Vulkan、ROCm、Metal 或 SYCL。
      remedy: 请升级该后端的驱动，并用 CPU 或其他后端运行同一模型加以确认。
  bad-argument:
    cause: The engine refused its command line or a setting.
    remedy: Compare the flag with this release's `--help`, since flags change between releases. If another program writes the command line, update that program.
    zh:
      cause: 引擎拒绝了它的命令行或某项设置。
      remedy: 请对照该版本的 `--help` 检查这个参数，参数会随版本变化。如果命令行由其他程序生成，请升级那个程序。
  download-failed:
    cause: A download failed, before the engine could use what it was fetching.
    remedy: Check the name, the access token, the proxy and the free disk space. If the server gave an error of its own, try again later.
    zh:
      cause: 下载失败，引擎还没有用到要下载的内容。
      remedy: 请检查名称、访问令牌、代理和剩余磁盘空间。如果是服务器自身报错，请稍后重试。
  slow:
    cause: The engine works, but more slowly than it should.
    remedy: Check that the model fits in memory and is on the GPU, and compare tokens per second with another release.
    remedy_on_cpu: Check that the engine has no more threads than cores, and compare tokens per second with another release.
    zh:
      cause: 引擎可以工作，但速度低于应有的水平。
      remedy: 请确认内存放得下模型、模型确实在 GPU 上，并与其他版本对比每秒 token 数。
  hang:
    cause: The engine stopped responding without exiting.
    remedy: Look for a worker that died in the log. If the engine is only slow, raise `timeout`.
    zh:
      cause: 引擎不再响应，但没有退出。
      remedy: 请在日志中查找是否有工作进程已经退出。如果引擎只是慢，请调大 `timeout`。
  unknown:
    cause: No known signature matches.
    remedy: Read the log around the first error.
    zh:
      cause: 没有匹配到已知的特征。
      remedy: 请查看日志中第一个错误附近的内容。
