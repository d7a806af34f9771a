"""The rounding of a sound engine, which the forward pass plays to find a model's limits."""

import math
from dataclasses import dataclass
from typing import Literal

import gguf
import numpy as np

from harness.reference.quant_types import FLOAT_TYPES
from harness.reference.writer import Tensor

Arithmetic = Literal["cpu", "gpu", "bfloat16"]

_BITS = {"F32": 24, "F16": 11, "BF16": 8}
_ANGLE_BITS = 21  # a position times a frequency in F32, and then a GPU's fast sine
_TENSOR_CORE_TERMS = 16  # a tensor core adds this many products before it rounds
_CACHE_BLOCK = 32
# These types store weights as an offset plus unsigned numbers. ggml's GPU kernels take the offset's
# part from the unrounded activations, so rounding errors meet numbers that are not centred on
# zero. Uniform numbers from 0 to n have twice the RMS of those from -n/2 to n/2.
_OFFSET_TYPES = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q4_K", "Q5_K", "IQ1_S")
_UNCENTRED = 2


@dataclass(frozen=True)
class Rounding:
    """`cpu` and `gpu` are ggml's ways to compute; `bfloat16` is that of most torch engines."""

    arithmetic: Arithmetic
    key_cache: str = "F16"
    value_cache: str = "F16"
    shift: float = 0  # of the grid, in steps: errors of the same size then fall elsewhere
    key_by_key: bool = False  # sum a reply's attention in a CPU's own order, which is slow

    def inputs(self, values: Tensor, weight_type: str) -> Tensor:
        """Return the activations as a product with weights of this type sees them."""
        if self.arithmetic == "bfloat16" or weight_type == "BF16":
            return self._to_bits(values, _BITS["BF16"])
        if weight_type in FLOAT_TYPES:  # a GPU multiplies even F32 as TF32, with F16's precision
            return self._to_bits(values, _BITS["F16"])
        block_size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[weight_type]][0]
        if self.arithmetic == "cpu":
            return self._to_levels(values, max(block_size, _CACHE_BLOCK), 127)
        rounded = self._to_levels(values, _CACHE_BLOCK, 127)
        if weight_type in _OFFSET_TYPES:
            return values + (rounded - values) * np.float32(_UNCENTRED)
        return rounded

    def products(self, values: Tensor, terms: int) -> Tensor:
        """Return the outputs of a matrix product, each the sum of so many terms."""
        if self.arithmetic == "bfloat16":
            return self._to_bits(values, _BITS["BF16"])
        if self.arithmetic == "gpu":
            return self._summed_in_half(values, terms / _TENSOR_CORE_TERMS)
        return values

    def attended(self, values: Tensor, keys: int) -> Tensor:
        """Flash attention adds up the weighted values in F16, on a CPU one key at a time."""
        if self.arithmetic == "cpu":
            return self._summed_in_half(values, keys)
        return self.products(values, keys)

    def cached(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A query is rounded to meet the cache, as any activation is to meet its weights."""
        return (
            self.inputs(query, self.key_cache),
            self._stored_as(key, self.key_cache),
            self._stored_as(value, self.value_cache),
        )

    def angles(self, angles: np.ndarray) -> np.ndarray:
        return self._to_bits(angles.astype(np.float32), _ANGLE_BITS)

    def _to_bits(self, values: Tensor, bits: float) -> Tensor:
        if not self.shift:
            return _to_bits(values, bits)
        scale = np.float32(2**self.shift)
        return _to_bits(values * scale, bits) / scale

    def _summed_in_half(self, values: Tensor, roundings: float) -> Tensor:
        """The errors of n roundings add up to √n times one of them, and the sum is half grown."""
        return self._to_bits(values, _BITS["F16"] - math.log2(max(1, roundings / 2)) / 2)

    def _to_levels(self, values: Tensor, block_size: int, levels: int) -> Tensor:
        """Round each block of a row to whole multiples of its largest value over `levels`."""
        size = block_size if values.shape[-1] % block_size == 0 else values.shape[-1]
        blocks = values.reshape(-1, size)
        steps = np.abs(blocks).max(axis=1, keepdims=True) / np.float32(levels) + np.float32(1e-30)
        multiples, shift = blocks / steps, np.float32(self.shift)
        multiples = np.rint(multiples + shift) - shift if shift else np.rint(multiples)
        rounded: Tensor = (multiples * steps).reshape(values.shape)
        return rounded

    def _stored_as(self, values: Tensor, cache_type: str) -> Tensor:
        if cache_type in _BITS:
            return self._to_bits(values, _BITS[cache_type])
        bits = int(cache_type.lstrip("IQ")[0])
        return self._to_levels(values, _CACHE_BLOCK, 2 ** (bits - 1) - 1)


def weighed_key_by_key(scores: Tensor, values: Tensor, sinks: Tensor) -> Tensor:
    """Sum as a CPU's flash attention does, rounding to F16 after every key.

    These errors are not random, as those of `attended` are. A long sum swallows its small terms
    whole, and without a causal mask all queries add up much the same terms, and so err alike.
    """
    top = scores.max(axis=-1, keepdims=True)
    weights = np.exp(scores - top)
    total = np.zeros((*scores.shape[:-1], values.shape[-1]), np.float32)
    for key, value in enumerate(values):
        total = _to_bits(total + weights[..., key, None] * value, _BITS["F16"])
    shares = weights.sum(axis=-1, keepdims=True) + np.exp(sinks[:, None, None] - top)
    weighed: Tensor = total / shares
    return weighed


def _to_bits(values: Tensor, bits: float) -> Tensor:
    """Keep so many significant bits, by Veltkamp's splitting of a float."""
    spread = values * np.float32(2 ** (_BITS["F32"] - bits) + 1)
    kept: Tensor = spread - (spread - values)
    return kept
