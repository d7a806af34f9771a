"""Fill any header with random weights, by rules on its tensors' names and sizes.

The rules keep activations near 1 at any width, make each head attend to few positions so that a
wrong one shows, and leave no router near a tie, where a sound engine might pick another expert.
"""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import gguf
import numpy as np

from harness.reference import chance
from harness.reference.header import Header, Sizes, block_of, role_of
from harness.reference.layers import SIGMOID_ROUTER, sigmoid, yarn_gain
from harness.reference.quant_types import FLOAT_TYPES
from harness.reference.random_weights import RMS, Bytes, Kind, decoded, random_matrix
from harness.reference.routing import pick_experts
from harness.reference.tokens import LETTERS
from harness.reference.writer import Tensor

# The RMS that the products after each kind of norm should have.
_QUERIES_AND_KEYS, _EXPERT_INPUTS, _OTHER_PRODUCTS = 1.39, 1.8, 1.13
_AFTER_A_PART = 0.6  # the RMS of what a part adds to the residual stream, where a norm sets it
# Routers read only these first numbers of the residual stream, which no block adds to.
_ROUTING_DIMENSIONS = 16
_ADDS_TO_RESIDUAL = re.compile(
    r"(attn_output|ffn_down\w*|ffn_latent_up|ssm_out|\w+\.out_proj|proj)\.(weight|bias)"
)
_NEVER_PICKED_EVERY = 8  # a router's bias rules out one expert in so many
_CANDIDATE_ROWS = 4096
_FAINT_POSITIONS_GAIN = 4
_QUIET_ROWS = 1 / 32  # in a tied table, the size of a row that is no letter's
# Trained models have a few weights and channels far above the rest, and values and hidden units
# in the hundreds, which the next matrix scales back.
_OUTLIER_EVERY, _OUTLIER_FACTOR, _LARGE_ACTIVATIONS, _FLAT_ATTENTION = 64, 4, 32, 1 / 8


def is_matrix(name: str, shape: Sizes) -> bool:
    """Say whether a tensor may be quantised. Engines want the others in F32."""
    plain = r"norm|bias$|gate_inp|conv1d|conv\.weight|ssm_[ad]$|position_embd|token_types"
    return len(shape) > 1 and not re.search(plain, name)


@dataclass(frozen=True)
class Filler:
    header: Header
    seed: str
    outliers: bool = False

    def stored(self, name: str) -> Bytes:
        """Return a tensor as the file holds it."""
        info = self.header.tensors[name]
        kind = Kind(info.type)
        if name == "token_embd.weight":
            return self._token_table(info.shape, kind)
        if kind == Kind.I32:  # a table that gives each token its experts
            starts = self._integers(name, math.prod(info.shape[:-1]), self._experts or 1)
            picks = (starts[:, None] + np.arange(info.shape[-1])) % (self._experts or 1)
            return np.asarray(picks, np.int32).reshape(info.shape).view(np.uint8)
        if is_matrix(name, info.shape):
            data = self._matrix(name, info.shape, kind)
            if role_of(name) == "attn_kv_a_mqa.weight" and self._positions_are_faint:
                rotated = (self.header.key("rope.dimension_count"), info.shape[-1])
                rms = _FAINT_POSITIONS_GAIN * _matrix_rms(info.shape[-1])
                data[-rotated[0] :] = random_matrix(f"{self.seed} {name} rope", rotated, kind, rms)
        else:
            values = np.ascontiguousarray(self._plain(name, info.shape), np.float32)
            data = gguf.quantize(values, kind).view(np.uint8)
        if self._routing_dimensions and _ADDS_TO_RESIDUAL.fullmatch(role_of(name)):
            rows = data.reshape(*info.shape, -1) if name.endswith("bias") else data
            rows[..., : self._routing_dimensions, :] = 0  # zero bytes are zero in every type
        if name == "output.weight":
            data[: -len(LETTERS)] = 0
        return data

    def _bell(self, name: str, shape: Sizes, rms: float) -> Tensor:
        return chance.bell(f"{self.seed} {name}", shape, rms)

    def _integers(self, name: str, count: int, below: int) -> np.ndarray:
        return chance.integers(f"{self.seed} {name}", count, below)

    def _has(self, beside: str, role: str) -> bool:
        return f"blk.{block_of(beside)}.{role}" in self.header.tensors

    @cached_property
    def _experts(self) -> int:
        return int(self.header.key("expert_count"))

    @cached_property
    def _routing_dimensions(self) -> int:
        return _ROUTING_DIMENSIONS if self._experts > 1 else 0

    @property
    def _positions_are_faint(self) -> bool:
        """Where RoPE turns only a quarter of a latent head, a wrong position is lost in the noise
        of the rest, unless that part of the key is made larger."""
        head_size = self.header.key("attention.key_length_mla")
        return bool(0 < 4 * self.header.key("rope.dimension_count") <= head_size)

    def _matrix(self, name: str, shape: Sizes, kind: Kind) -> Bytes:
        rms, role = _matrix_rms(shape[-1]), role_of(name)
        averaged = self.header.key("expert_weights_scale") <= 1
        if role == "ffn_down_exps.weight" and self.header.key("expert_used_count") > 2 and averaged:
            rms *= 2  # the mean of many experts is smaller than any one of them
        if not self.outliers:
            return random_matrix(f"{self.seed} {name}", shape, kind, rms)
        rms *= self._uneven_scale(name)
        data = random_matrix(f"{self.seed} {name}", shape, kind, rms)
        if shape[-2] >= _OUTLIER_EVERY and name != "output.weight":
            rows = data[..., self._outlier_places(name), :]
            sizes = (*rows.shape[:-1], shape[-1])
            rows[...] = random_matrix(f"{name} outliers", sizes, kind, rms * _OUTLIER_FACTOR)
        return data

    def _outlier_places(self, name: str) -> slice:
        """Each tensor has them elsewhere. Outliers that met would multiply, until a few channels
        were all of the model and its rounding noise was as large as any fault."""
        choices = _OUTLIER_EVERY - _ROUTING_DIMENSIONS
        first = _ROUTING_DIMENSIONS + int(self._integers(f"{name} outliers", 1, choices)[0])
        return slice(first, None, _OUTLIER_EVERY)

    def _uneven_scale(self, name: str) -> float:
        part = role_of(name).removesuffix(".weight")
        if part == "attn_q" and block_of(name) == 0:
            return _FLAT_ATTENTION
        if self._has(name, "attn_v.weight") or self._has(name, "attn_v_b.weight"):
            if part in ("attn_v", "attn_v_b"):
                return _LARGE_ACTIVATIONS
            if part == "attn_output":
                return 1 / _LARGE_ACTIVATIONS
        direction, suffix = _up_or_down(part)
        # Only a plain gated unit gives the same output when its up and down matrices trade size.
        if self._has(name, f"ffn_gate{suffix}.weight") and not self._has(
            name, f"ffn_up{suffix}.bias"
        ):
            return {"up": _LARGE_ACTIVATIONS, "down": 1 / _LARGE_ACTIVATIONS}.get(direction, 1)
        return 1

    def _plain(self, name: str, shape: Sizes) -> np.ndarray:
        role, count = role_of(name), math.prod(shape)
        if role == "ffn_gate_inp.weight":
            return self._rolled(name, self._router)
        if role in ("ffn_gate_inp.bias", "exp_probs_b.bias"):
            # Any finer bias would compete with scores whose size varies, and so make near ties.
            return self._rolled(name, np.where(self._never_picked, -30.0, 0))
        if role == "ffn_gate_inp.scale":
            return np.full(shape, math.sqrt(count))
        if "norm" in role and not role.endswith("bias"):
            return self._norm(name, count).reshape(shape)
        if role.startswith("rope_"):  # divisors of RoPE's frequencies
            return np.where(np.arange(count) < count // 4, 1.0, 8.0).reshape(shape)
        if role == "ssm_a":  # memories from a few tokens to a few hundred
            return -(2.0 ** -(2 + np.arange(count) * 7 // count)).reshape(shape)
        if role == "ssm_dt.bias":
            return self._bell(name, shape, 0.3) - 1
        if role == "ssm_d" or re.search(r"scale(\.weight)?$", role):
            return 1 + self._bell(name, shape, 0.1)
        if "sinks" in role:  # about as strong as the best of a window's keys
            return 4 + self._bell(name, shape, 1)
        if name == "output.bias" or (name == "output_norm.bias" and self.header.is_tied):
            return np.zeros(shape)
        if role.endswith("bias"):
            values = self._bell(name, shape, 0.1 if "attn_v" in role else 0.2)
            if "norm" in role:
                values[..., : self._routing_dimensions] = 0
            return values
        if "conv" in role or name in ("position_embd.weight", "token_types.weight"):
            return self._bell(name, shape, 0.6)
        return self._bell(name, shape, 0.5 / math.sqrt(shape[-1]))

    def _norm(self, name: str, size: int) -> np.ndarray:
        sizes = 0.7 + self._integers(name, size, 601) / 1000
        scales = sizes * (2 * self._integers(f"{name} signs", size, 2) - 1)
        if size == self.header.width:
            if self.outliers:
                scales[self._outlier_places(name)] *= 2 * _OUTLIER_FACTOR
                scales /= np.sqrt(np.mean(scales**2))
            scales[: self._routing_dimensions] = 1
        return np.asarray(scales * self._norm_gain(name, size))

    def _norm_gain(self, name: str, size: int) -> float:
        role = role_of(name).removesuffix(".weight")
        queries = _QUERIES_AND_KEYS / yarn_gain(self.header.keys)
        if role in ("attn_q_norm", "attn_k_norm"):
            if self.header.architecture in ("gemma4", "gemma3n"):  # they do not scale their scores
                queries *= size**-0.25
            is_flat = self.outliers and role == "attn_q_norm" and block_of(name) == 0
            return queries * _FLAT_ATTENTION if is_flat else queries
        feeds_experts = role in ("ffn_norm", "pre_ffw_norm_2") or (
            role == "post_attention_norm" and not self._has(name, "ffn_norm.weight")
        )
        if role.startswith("post_") and not feeds_experts:
            return _AFTER_A_PART
        if self.header.is_tied and name == self._last_norm:
            return _OTHER_PRODUCTS / (self._table_rms * math.sqrt(size))
        matrix_gain = _matrix_rms(size) * math.sqrt(size)
        if role == "attn_norm" and self._has(name, "ssm_a"):
            return _OTHER_PRODUCTS / matrix_gain
        if role == "attn_q_a_norm" and self._positions_are_faint:
            queries /= math.sqrt(_FAINT_POSITIONS_GAIN)  # or attention would be sharper than usual
        if role in ("attn_norm", "attn_q_a_norm", "token_embd_norm", "layer_output_norm"):
            return queries / matrix_gain
        if feeds_experts and self._has(name, "ffn_gate_inp.weight"):
            return _EXPERT_INPUTS / matrix_gain
        return _OTHER_PRODUCTS / matrix_gain

    @cached_property
    def _router(self) -> Tensor:
        router = np.zeros((self._experts, self.header.width), np.float32)
        size = _ROUTING_DIMENSIONS
        router[:, :size] = self._bell("router", (self._experts, size), 1 / math.sqrt(size))
        return router

    @cached_property
    def _never_picked(self) -> np.ndarray:
        roles = {role_of(name) for name in self.header.tensors}
        biased = bool(roles & {"ffn_gate_inp.bias", "exp_probs_b.bias"})
        spare = self._experts >= 4 * self.header.key("expert_used_count")
        ruled_out = np.arange(1, self._experts + 1) % _NEVER_PICKED_EVERY == 0
        return np.asarray(ruled_out & (biased and spare))

    def _rolled(self, name: str, by_expert: np.ndarray) -> np.ndarray:
        """All blocks share one router, each with its experts or their groups in another order."""
        groups = self.header.key("expert_group_count")
        step = self._experts // groups if groups > 1 else 1
        return np.roll(by_expert, (block_of(name) or 0) * step, axis=0)

    @property
    def _last_norm(self) -> str:
        is_lfm2 = self.header.architecture.startswith("lfm2")
        return "token_embd_norm.weight" if is_lfm2 else "output_norm.weight"

    @property
    def _table_rms(self) -> float:
        if self.header.architecture.startswith("gemma"):  # it multiplies by the root of the width
            return float(2.0 ** -round(math.log2(self.header.width) / 2))
        return 1.0

    def _token_table(self, shape: Sizes, kind: Kind) -> Bytes:
        """Choose each token's row from many random ones."""
        stored = self._candidate_rows(shape, kind, self._table_rms)
        table = stored[: shape[0]].copy()
        if self.header.is_tied:
            # Only letters may be said. Rows of zeros would do that, but leave routers at a tie.
            table = self._candidate_rows(shape, kind, self._table_rms * _QUIET_ROWS)[: shape[0]]
        if not self.header.embeds:
            table[-len(LETTERS) :] = stored[self._rows_that_never_repeat(decoded(stored, kind))]
        return table

    def _candidate_rows(self, shape: Sizes, kind: Kind, rms: float) -> Bytes:
        """With a router, only those that are furthest from a tie."""
        sizes = (max(_CANDIDATE_ROWS, 4 * shape[0]), shape[-1])
        stored = random_matrix(f"{self.seed} tokens", sizes, kind, rms)
        if kind.name in FLOAT_TYPES:  # rows made of a pool's blocks would share their starts
            starts = gguf.quantize(self._bell("starts", (sizes[0], 32), rms), kind).view(np.uint8)
            stored[:, : starts.shape[1]] = starts
        if not self._routing_dimensions:
            return stored
        leads = self._routing_lead(decoded(stored, kind) / rms)
        return stored[np.argsort(-leads, kind="stable")[: len(stored) // 4]]

    def _routing_lead(self, rows: Tensor) -> np.ndarray:
        """Return how far each row is from a tie, at any size that a norm may give it."""
        key, size = self.header.key, _ROUTING_DIMENSIONS
        scores = _exact_product(rows[:, :size], self._router[:, :size])
        ruled_out = np.where(self._never_picked, -30, 0)
        choice = key("expert_used_count"), key("expert_group_count"), key("expert_group_used_count")
        if key("expert_gating_func") != SIGMOID_ROUTER or choice[1] < 2:
            return pick_experts(scores + ruled_out, *choice)[1]
        tried = [
            pick_experts(np.round(sigmoid(scores * scale), 6) + ruled_out, *choice)
            for scale in (0.25, 0.5, 1, 1.5, 2.5)
        ]
        picks = np.array([np.sort(chosen, axis=1) for chosen, _ in tried])
        steady = (picks == picks[0]).all(axis=(0, 2))
        return np.asarray(steady * np.min([lead for _, lead in tried], axis=0))

    def _rows_that_never_repeat(self, rows: Tensor) -> list[int]:
        """Give each letter the row that speaks most against saying that letter next.

        Otherwise a long reply may settle on one letter, whose lead then hides any fault.
        """
        norm, tensors = self._last_norm, self.header.tensors
        scales = self._norm(norm, self.header.width) if norm in tensors else np.ones(1)
        if self.header.is_tied:
            # A pool of long blocks gives the same row many times, and letters must differ.
            distinct = np.unique(rows, axis=0, return_index=True)[1]
            squares = np.square(rows[distinct] / self._table_rms)
            own_logits = _exact_product(squares, np.resize(scales, (1, rows.shape[1]))).ravel()
            return list(distinct[np.argsort(own_logits, kind="stable")[: len(LETTERS)]])
        output = decoded(self.stored("output.weight"), Kind(tensors["output.weight"].type))
        self_logits = _exact_product(output[-len(LETTERS) :] * scales, rows)
        chosen = []
        for of_letter in self_logits:
            chosen.append(int(of_letter.argmin()))
            self_logits[:, chosen[-1]] = np.inf
        return chosen


def _up_or_down(part: str) -> tuple[str, str]:
    """Return `down` and `_exps` for `ffn_down_exps`."""
    match = re.fullmatch(r"ffn_(up|down)(\w*)", part)
    return (match[1], match[2]) if match else ("", "")


def _matrix_rms(inputs: int) -> float:
    """Halve the weights for four times the inputs. Each size of weights takes a pool of its own."""
    return float(RMS * 2.0 ** -((inputs.bit_length() - 9) // 2))


def _exact_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Sums of whole numbers come out alike in any order, so the file is the same everywhere."""
    grid = 4096
    whole_left, whole_right = (np.rint(side.astype(np.float64) * grid) for side in (left, right))
    return np.asarray(whole_left @ whole_right.T / grid**2)
