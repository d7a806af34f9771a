# After one of these lines, a server that neither exits nor answers has failed; it is not waited for.
# Each pattern is matched at the start of a line.
- '(?:[\d.]+ E )?CUDA error: '
- '\S+:\d+: (?:GGML_ASSERT\(|CUDA error|fatal error)'
- 'terminate called '
- 'Fatal Python error: '
- 'Segmentation fault'
- '(?:RuntimeError|torch\.[\w.]*Error): CUDA (?:error|out of memory)'
- 'Process \S+:\nTraceback '
- '.*exiting due to model loading error'
- 'request to allocate mask for invalid number'
