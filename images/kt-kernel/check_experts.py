"""Run a GGUF's first layer of experts through kt-kernel, and compare with NumPy."""

import json
import sys
from typing import Any

import gguf
import numpy as np
from kt_extension import load_extension, start_pool
from numpy.typing import NDArray

Array = NDArray[np.float32]
PARTS = ("gate", "up", "down")
EXPERTS_USED, TOLERANCE = 2, 0.05
# kt-kernel has one code path for fewer than ten tokens, and another for more.
BATCHES = {"decode": 1, "prefill": 32}


def first_experts(path: str) -> dict[str, gguf.ReaderTensor]:
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    gate = next(name for name in tensors if name.endswith("ffn_gate_exps.weight"))
    return {part: tensors[gate.replace("gate", part)] for part in PARTS}


def to_bfloat16(values: Array) -> NDArray[np.uint16]:
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def from_bfloat16(values: NDArray[np.uint16]) -> Array:
    return (values.astype(np.uint32) << 16).view(np.float32)


def reference(
    weights: dict[str, gguf.ReaderTensor], row: Array, experts: Any, shares: Any
) -> Array:
    total = np.zeros_like(row)
    for expert, share in zip(experts, shares, strict=True):
        gate, up, down = (
            gguf.dequantize(weights[p].data[expert], weights[p].tensor_type) for p in PARTS
        )
        opened = gate @ row
        total += share * (down @ (opened * (1 + np.tanh(opened / 2)) / 2 * (up @ row)))
    return total


def load_experts(extension: Any, pool: Any, weights: dict[str, gguf.ReaderTensor]) -> Any:
    hidden, width, count = map(int, weights["gate"].shape)
    config = extension.moe.MOEConfig(count, EXPERTS_USED, hidden, width)
    config.layer_idx, config.pool, config.m_block, config.group_min_len = 0, pool.backend_, 32, 10
    config.max_len = config.group_max_len = max(BATCHES.values())
    kind = extension.kvcache.ggml_type
    config.hidden_type = kind.BF16
    for part, tensor in weights.items():
        setattr(config, f"{part}_proj", tensor.data.ctypes.data)
        setattr(config, f"{part}_type", kind(int(tensor.tensor_type)))
    experts, placement = extension.moe.MOE(config), np.arange(count, dtype=np.int64)
    pool.submit(experts.load_weights_task(placement.ctypes.data))
    pool.sync()
    return experts


def relative_error(
    pool: Any, experts: Any, weights: dict[str, gguf.ReaderTensor], tokens: int
) -> float:
    hidden, _, count = map(int, weights["gate"].shape)
    random = np.random.default_rng(tokens)
    inputs = to_bfloat16(random.normal(size=(tokens, hidden)).astype(np.float32))
    chosen = np.stack([random.permutation(count)[:EXPERTS_USED] for _ in range(tokens)])
    shares = random.uniform(0.2, 1, chosen.shape).astype(np.float32)
    output, length = np.zeros_like(inputs), np.array([tokens], np.int32)
    pointers = [array.ctypes.data for array in (chosen, shares, inputs, output)]
    pool.submit(experts.forward_task(length.ctypes.data, EXPERTS_USED, *pointers, False))
    pool.sync()
    rows = zip(from_bfloat16(inputs), chosen, shares, strict=True)
    expected = np.stack([reference(weights, *row) for row in rows])
    return float(np.linalg.norm(from_bfloat16(output) - expected) / np.linalg.norm(expected))


def main(model: str, variant: str) -> None:
    weights, extension = first_experts(model), load_extension(variant)
    pool = start_pool(extension)
    experts = load_experts(extension, pool, weights)
    errors = {name: relative_error(pool, experts, weights, size) for name, size in BATCHES.items()}
    checks = [
        {"name": name, "passed": error < TOLERANCE, "detail": f"relative error {error:.2g}"}
        for name, error in errors.items()
    ]
    print("\nGGUF_MATRIX", json.dumps({"checks": checks}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
