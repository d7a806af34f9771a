"""What an architecture's forward pass is written with: one block's weights, keys and memory."""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import gguf
import numpy as np

from harness.reference.header import read_header
from harness.reference.random_weights import Bytes, Kind, decoded
from harness.reference.rounding import Rounding, weighed_key_by_key
from harness.reference.writer import Tensor

Fault = Literal["a dead head", "a wrong position", "a swapped expert"]
ExpertRows = dict[int, slice]

CHUNK = 64  # a pass starts at a multiple of this, where recurrent layers have kept their state
_SCORES_AT_ONCE = 1 << 18  # few enough to stay in the processor's cache


class Weights:
    """A model's file. Tensors are decoded when first used, and experts one at a time."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            file.seek(8)
            self.header = read_header(file)
        self._data = np.memmap(path, np.uint8, "r", self.header.data_start)
        self._decoded: dict[tuple[str, int | None], Tensor] = {}
        self.used: set[str] = set()  # the tensors and keys that a pass has asked for

    def type_of(self, name: str) -> Kind:
        return Kind(self.header.tensors[name].type)

    def stored(self, name: str) -> Bytes:
        info = self.header.tensors[name]
        block_size, block_bytes = gguf.GGML_QUANT_SIZES[self.type_of(name)]
        end = info.offset + info.weights // block_size * block_bytes
        return np.asarray(self._data[info.offset : end]).reshape(*info.shape[:-1], -1)

    def tensor(self, name: str, expert: int | None = None) -> Tensor:
        if (name, expert) not in self._decoded:
            self.used.add(name)
            data = self.stored(name) if expert is None else self.stored(name)[expert]
            self._decoded[name, expert] = decoded(data, self.type_of(name))
        return self._decoded[name, expert]


@dataclass
class Block:
    """With no index, it stands for the tensors outside the blocks."""

    weights: Weights
    index: int | None = None
    rounding: Rounding | None = None
    fault: Fault | None = None
    start: int = 0  # the position of the first input
    end: int = 0  # the position after the last
    wanted: int = 0  # how many of the last inputs need an output
    replied: int = 0  # how many of those are the reply's
    _memory: dict[str, Tensor] = field(default_factory=dict)
    _states: dict[int, Tensor] = field(default_factory=dict)

    def _full_name(self, name: str) -> str:
        return name if self.index is None else f"blk.{self.index}.{name}"

    def __contains__(self, name: str) -> bool:
        return self._full_name(name) in self.weights.header.tensors

    def __getitem__(self, name: str) -> Tensor:
        return self.weights.tensor(self._full_name(name))

    def key(self, name: str, default: Any = 0) -> Any:
        self.weights.used.add(name)
        return self.weights.header.key(name, default, self.index)

    def linear(self, name: str, inputs: Tensor, experts: ExpertRows | None = None) -> Tensor:
        """A tensor with a matrix for each head takes inputs of (heads, tokens, size). One with a
        matrix for each expert takes `experts`, which says whose each row of the inputs is."""
        matrix, bias = self._full_name(f"{name}.weight"), f"{name}.bias"
        if self.rounding:
            inputs = self.rounding.inputs(inputs, self.weights.type_of(matrix).name)
        if experts is None:
            outputs = inputs @ self.weights.tensor(matrix).swapaxes(-1, -2)
        else:
            size = self.weights.header.tensors[matrix].shape[1]
            outputs = np.empty((len(inputs), size), np.float32)
            for expert, rows in experts.items():
                np.dot(inputs[rows], self.weights.tensor(matrix, expert).T, out=outputs[rows])
        if self.rounding:
            outputs = self.rounding.products(outputs, inputs.shape[-1])
        if bias in self and experts is None:
            outputs += self[bias]
        elif bias in self and experts:
            for expert, rows in experts.items():
                outputs[rows] += self[bias][expert]
        return outputs

    def norm(self, name: str | None, inputs: Tensor) -> Tensor:
        """RMS norm. With no name, it has no weight."""
        normed = _to_unit_rms(inputs, self.key("attention.layer_norm_rms_epsilon"))
        if name:
            normed *= self[f"{name}.weight"]
        return normed

    def layer_norm(self, name: str, inputs: Tensor) -> Tensor:
        centred = inputs - inputs.mean(axis=-1, keepdims=True)
        normed = _to_unit_rms(centred, self.key("attention.layer_norm_epsilon"))
        return normed * self[f"{name}.weight"] + self[f"{name}.bias"]

    def rotate(
        self, heads: Tensor, steps: np.ndarray, halves: bool, is_query: bool = False
    ) -> Tensor:
        """RoPE on the start of each head. It pairs neighbours, or else the two halves.

        `heads` are those of the last inputs, since only the wanted ones need a query.
        """
        positions = np.arange(self.end - heads.shape[1], self.end)
        if is_query and self.fault == "a wrong position":
            positions += 1
        angles = positions[:, None] * steps
        if self.rounding:
            angles = self.rounding.angles(angles)
        cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        pairs = len(steps)
        first = np.s_[..., :pairs] if halves else np.s_[..., 0 : 2 * pairs : 2]
        second = np.s_[..., pairs : 2 * pairs] if halves else np.s_[..., 1 : 2 * pairs : 2]
        turned = heads.copy()
        turned[first] = heads[first] * cos - heads[second] * sin
        turned[second] = heads[first] * sin + heads[second] * cos
        return turned

    def with_past(self, name: str, new: Tensor) -> Tensor:
        """Put what was kept of the earlier tokens in front. Tokens are the second last axis."""
        if self.start:
            new = np.concatenate([self._memory[name][..., : self.start, :], new], axis=-2)
        self._memory[name] = new
        return new

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        window: int = 0,
        causal: bool = True,
    ) -> Tensor:
        """Attention over (heads, tokens, size), for the wanted queries. It joins the heads."""
        query = query * np.float32(scale)
        if self.rounding:
            query, key, value = self.rounding.cached(query, key, value)
        key, value = self.with_past("keys", key), self.with_past("values", value)
        heads, total = len(query), key.shape[1]
        sinks = np.full(heads, -np.inf, np.float32)
        if "attn_sinks.weight" in self:
            sinks = self["attn_sinks.weight"]
        group, earlier = heads // len(key), total - self.wanted
        outputs = np.empty((heads, self.wanted, value.shape[-1]), np.float32)
        rows = max(CHUNK // 2, _SCORES_AT_ONCE // (total * group))
        if self.rounding:  # whose sums grow with the keys that are taken at once
            rows = max(CHUNK * 2, _SCORES_AT_ONCE // total) if total > 4 * CHUNK else total
        in_bulk = self.wanted - (self.replied if self.rounding and self.rounding.key_by_key else 0)
        starts = [*range(0, in_bulk, rows), *range(in_bulk, self.wanted, rows)]
        is_on_a_cpu = self.rounding and self.rounding.arithmetic == "cpu"
        for low, high in pairwise([*starts, self.wanted]):
            is_key_by_key = low >= in_bulk or (is_on_a_cpu and not causal)
            weigh = weighed_key_by_key if is_key_by_key else _weigh
            first = max(0, earlier + low - window + 1) if window else 0
            last = earlier + high if causal else total
            # Without a window, only the newest keys can be hidden from some of these queries.
            masked_from = first if window else earlier + low
            ages = np.arange(earlier + low, earlier + high)[:, None] - np.arange(masked_from, last)
            hidden = (ages < 0) | (ages >= (window or total))
            mask = np.where(hidden & causal, np.float32(-np.inf), np.float32(0))
            for shared in range(len(key)):  # the heads that share a key go into one product
                own = np.s_[shared * group : (shared + 1) * group]
                scores = _stacked_product(query[own, low:high], key[shared, first:last].T)
                scores[..., masked_from - first :] += mask
                outputs[own, low:high] = weigh(scores, value[shared, first:last], sinks[own])
            if self.rounding and low < in_bulk:
                outputs[:, low:high] = self.rounding.attended(outputs[:, low:high], last - first)
        return self.join_heads(outputs)

    def join_heads(self, heads: Tensor) -> Tensor:
        if self.fault == "a dead head":
            heads[-1] = 0
        return heads.transpose(1, 0, 2).reshape(heads.shape[1], -1)

    def convolve(self, name: str, inputs: Tensor) -> Tensor:
        """A short causal convolution, each channel on its own."""
        taps = self[f"{name}.weight"].T
        if self.fault == "a wrong position":
            taps = taps[[1, 0, *range(2, len(taps))]]
        padded = np.pad(
            self.with_past(name, inputs)[-len(inputs) - len(taps) :], ((len(taps), 0), (0, 0))
        )
        recent = padded[-len(inputs) - len(taps) + 1 :]
        outputs: Tensor = recent[: len(inputs)] * taps[0]
        for age in range(1, len(taps)):
            outputs += recent[age : age + len(inputs)] * taps[age]
        if f"{name}.bias" in self:
            outputs += self[f"{name}.bias"]
        return outputs

    def scan(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        log_decay: Tensor,
        strength: Tensor | None = None,
    ) -> Tensor:
        """A state that decays, takes in key times value at each token, and is read by the query.

        With `strength` it is the delta rule: a token writes only that share of what the state does
        not yet hold for its key. A chunk of tokens is worked out at once.
        """
        state = np.zeros((len(key), key.shape[-1], value.shape[-1]), np.float32)
        if self.start:
            state = self._states[self.start]
        outputs = np.empty(value.shape, np.float32)
        for low in range(0, key.shape[1], CHUNK):
            chunk = np.s_[:, low : low + CHUNK]
            keys, written = key[chunk], value[chunk]
            faded = np.cumsum(log_decay[chunk], axis=1)[..., None]
            between = np.tril(np.exp(np.clip(faded - faded.swapaxes(1, 2), -30, 0)))
            kept = np.exp(np.maximum(faded, -30))
            if strength is not None:
                share = strength[chunk][..., None]
                overlap = share * np.tril(keys @ keys.swapaxes(1, 2) * between, -1)
                overlap += np.eye(keys.shape[1], dtype=np.float32)
                written = np.linalg.inv(overlap) @ (share * (written - kept * (keys @ state)))
            within = query[chunk] @ keys.swapaxes(1, 2) * between
            outputs[chunk] = kept * (query[chunk] @ state) + within @ written
            state = kept[:, -1:] * state + (keys * between[:, -1, :, None]).swapaxes(1, 2) @ written
            self._states[self.start + low + CHUNK] = state
        return outputs[:, -self.wanted :]


def _to_unit_rms(inputs: Tensor, epsilon: float) -> Tensor:
    squares = np.einsum("...i,...i->...", inputs, inputs)[..., None] / inputs.shape[-1]
    normed: Tensor = inputs * (1 / np.sqrt(squares + np.float32(epsilon)))
    return normed


def _stacked_product(by_head: Tensor, matrix: Tensor) -> Tensor:
    product: Tensor = by_head.reshape(-1, by_head.shape[-1]) @ matrix
    return product.reshape(*by_head.shape[:-1], -1)


def _weigh(scores: Tensor, values: Tensor, sinks: Tensor) -> Tensor:
    """Softmax, in place, and the weighted sum. A sink takes a share and adds nothing."""
    top = scores.max(axis=-1, keepdims=True)
    scores -= top
    np.exp(scores, out=scores)
    total = scores.sum(axis=-1, keepdims=True) + np.exp(sinks[:, None, None] - top)
    weighted: Tensor = _stacked_product(scores, values) / total
    return weighted
