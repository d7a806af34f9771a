#!/bin/sh
# Run a command with the builder's proxy, mirror and CA settings. In Docker they arrive as
# BuildKit secrets, so that no layer and no image history holds them.
set -eu
if [ -z "${PACKAGE_CACHE:-}" ]; then
    export PACKAGE_CACHE=/var/cache/packages
    if [ -s /run/secrets/network ]; then
        # shellcheck disable=SC1091
        . /run/secrets/network
    fi
    if [ -s /run/secrets/ca ]; then
        export SSL_CERT_FILE=/run/secrets/ca REQUESTS_CA_BUNDLE=/run/secrets/ca PIP_CERT=/run/secrets/ca
    fi
fi
if [ -n "${TORCH_VARIANT:-}" ]; then
    export PIP_INDEX_URL="${GGUF_MATRIX_TORCH_INDEX:-$TORCH_INDEX}/$TORCH_VARIANT"
fi
export PIP_CACHE_DIR="$PACKAGE_CACHE/pip" PIP_ROOT_USER_ACTION=ignore PIP_PROGRESS_BAR=off
export PIP_DISABLE_PIP_VERSION_CHECK=1
# pip takes hashes only from a requirements file.
if [ -n "${PINNED:-}" ]; then
    echo "$PINNED" | "$@" --require-hashes --requirement /dev/stdin
else
    exec "$@"
fi
