"""Dequantise a GGUF's tensors and multiply through Marlin, on the GPU, against NumPy."""

import argparse
import json
from pathlib import Path

import gguf
import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[np.float32]
BITS, GROUP = 4, 64
MAX_TENSORS, MAX_ELEMENTS = 24, 1 << 26
DEQUANTISE_TOLERANCE, MULTIPLY_TOLERANCE = 2e-3, 2e-2


def relative_error(found: torch.Tensor, expected: Array) -> float:
    difference = found.float().cpu().numpy().reshape(expected.shape) - expected
    return float(np.linalg.norm(difference) / (np.linalg.norm(expected) or 1))


def verdict(name: str, errors: dict[str, float], tolerance: float) -> dict[str, object]:
    if not errors:
        return {"name": name, "passed": False, "detail": "the model has no tensor to try"}
    worst = max(errors, key=lambda tensor: np.nan_to_num(errors[tensor], nan=np.inf))
    detail = f"{len(errors)} tensors; largest relative error {errors[worst]:.2g}, in {worst}"
    return {"name": name, "passed": bool(errors[worst] < tolerance), "detail": detail}


def multiply_by_marlin(inputs: torch.Tensor, weight: torch.Tensor) -> tuple[torch.Tensor, Array]:
    """Return the product, and the weights after Marlin's own rounding to 4 bits."""
    import KTransformersOps
    from ktransformers.ktransformers_ext.operators.custom_marlin.quantize.utils import marlin_utils

    rounded, packed, scales, groups, order, _ = marlin_utils.marlin_quantize(
        weight, BITS, GROUP, False
    )
    rows, columns = weight.shape
    workspace = torch.zeros(columns // 64 * 16, dtype=torch.int, device="cuda")
    reference = rounded.float().cpu().numpy()
    product = KTransformersOps.gptq_marlin_gemm(
        inputs, packed, scales, groups, order, workspace, BITS, len(inputs), columns, rows, True
    )
    return product, reference


def multiply_error(matrix: torch.Tensor, linear: str, random: np.random.Generator) -> float:
    # Noise fills the canary's sparse matrices, so that every part of the kernel counts.
    noise = torch.from_numpy(random.normal(0, 0.1, matrix.shape).astype(np.float32)).cuda()
    weight = (matrix / matrix.abs().max().clamp(min=1) + noise).T.contiguous().half()
    inputs = torch.from_numpy(random.normal(size=(17, len(weight))).astype(np.float16)).cuda()
    result = torch.zeros(len(inputs) + 1, weight.shape[1], dtype=torch.half, device="cuda")
    if linear == "marlin":
        product, reference = multiply_by_marlin(inputs, weight)
    else:
        product, reference = inputs @ weight, weight.float().cpu().numpy()
    # The engine assigns slices too. Marlin's launch is unchecked, so its error shows here.
    result[1:, :] = product.float()
    return relative_error(result[1:], inputs.float().cpu().numpy() @ reference)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--linear", choices=["marlin", "torch"], default="marlin")
    args = parser.parse_args()
    from ktransformers.util.custom_gguf import GGUFLoader

    loader, random = GGUFLoader(str(args.model.parent)), np.random.default_rng(0)
    tensors = [t for t in gguf.GGUFReader(args.model).tensors if t.n_elements <= MAX_ELEMENTS]
    dequantised, multiplied = {}, {}
    for tensor in [t for t in tensors if len(t.shape) > 1][:MAX_TENSORS]:
        expected = gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float32)
        found = loader.load_gguf_tensor(tensor.name, device="cuda")
        dequantised[tensor.name] = relative_error(found, expected)
        matrix = (found[0] if found.ndim == 3 else found).float()
        if all(size % 128 == 0 for size in matrix.shape):
            multiplied[tensor.name] = multiply_error(matrix, args.linear, random)
    checks = [
        verdict("dequantise", dequantised, DEQUANTISE_TOLERANCE),
        verdict(args.linear, multiplied, MULTIPLY_TOLERANCE),
    ]
    gpu = str(torch.cuda.get_device_properties(found.device).uuid)
    print("GGUF_MATRIX", json.dumps({"checks": checks, "gpu": gpu}))


if __name__ == "__main__":
    main()
