# llama.cpp as Debian ships it. Its CUDA back end is built with upstream's own arch list.
FROM debian:sid-slim
# The back end also depends on the driver's package. A container gets the host's driver instead.
RUN sed -i 's/^Components: .*/Components: main contrib non-free/' /etc/apt/sources.list.d/debian.sources \
 && apt-get update \
 && apt-get install --yes --no-install-recommends llama.cpp-tools libcublas12 libcudart12 \
 && apt-get download libggml0-backend-cuda \
 && dpkg --force-depends --install libggml0-backend-cuda_*.deb \
 && rm -r libggml0-backend-cuda_*.deb /var/lib/apt/lists/*
