"""Random dense matrices of any quantisation type, made with no quantiser.

Random bytes decode as a block of every type. Those that give weights of a usual size are kept.
"""

import itertools
import math
from functools import cache

import gguf
import numpy as np
from numpy.typing import NDArray

from harness.models import chance
from harness.models.errors import ModelError
from harness.models.quant_types import FLOAT_TYPES

Bytes = NDArray[np.uint8]

RMS = 0.05
_RMS_RANGE = (0.022, 0.088)
_MAX_MEAN = 0.35  # of the block's RMS
_POOL_BLOCKS = 1024
_WEIGHTS_A_DRAW = 1 << 19
_MAX_DRAWS = 2000


def random_matrix(seed: str, shape: tuple[int, ...], kind: gguf.GGMLQuantizationType) -> Bytes:
    """Return the matrix as stored: its last axis is the bytes of one row."""
    if kind.name in FLOAT_TYPES:
        return gguf.quantize(chance.bell(seed, shape, RMS), kind).view(np.uint8)
    pool, (block_size, _) = _pool(kind), gguf.GGML_QUANT_SIZES[kind]
    picks = chance.integers(seed, math.prod(shape) // block_size, len(pool))
    return pool[picks].reshape(*shape[:-1], -1)


@cache
def _pool(kind: gguf.GGMLQuantizationType) -> Bytes:
    block_size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count, kept = _WEIGHTS_A_DRAW // block_size, []
    for draw in itertools.islice(itertools.count(), _MAX_DRAWS):
        blocks = chance.random_bytes(f"{kind.name} {draw}", count * block_bytes).reshape(count, -1)
        kept.append(blocks[_is_usual(blocks, kind)])
        if sum(map(len, kept)) >= _POOL_BLOCKS:
            return _well_formed(np.concatenate(kept)[:_POOL_BLOCKS], kind)
    raise ModelError(f"random {kind.name} blocks give no usable weights.", "model-unsupported")


def _well_formed(blocks: Bytes, kind: gguf.GGMLQuantizationType) -> Bytes:
    if kind.name == "NVFP4":
        # Its scales have 7 bits: a CPU ignores the eighth, and CUDA takes it for a sign.
        scales = blocks[:, :4] & 0x7F
        blocks[:, :4] = np.where(scales == 0x7F, 0, scales)  # NaN, which decodes as 0
    return blocks


def _is_usual(blocks: Bytes, kind: gguf.GGMLQuantizationType) -> NDArray[np.bool_]:
    with np.errstate(all="ignore"):  # random scales are often infinite, or no number
        weights = gguf.dequantize(blocks, kind).astype(np.float64)
        rms = np.sqrt(np.mean(weights * weights, axis=1))
        centred = np.abs(weights.mean(axis=1)) < _MAX_MEAN * rms
        usual: NDArray[np.bool_] = (rms > _RMS_RANGE[0]) & (rms < _RMS_RANGE[1]) & centred
    return usual
