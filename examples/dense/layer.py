"""A dense layer, relu(x w^T + bias), as one product with an epilogue.

python examples/dense/layer.py
"""

from pathlib import Path

import numpy as np

import kerngen
from kerngen import ArgumentError, ArrayPart, Recorder


@kerngen.operation(arrays=["x", "w", "bias"], registry=kerngen.Registry(Path(__file__).parent))
def dense(recorder: Recorder, x: ArrayPart, w: ArrayPart, bias: ArrayPart) -> ArrayPart:
    """For x of [batch, inputs] and w of [outputs, inputs], as in PyTorch. Row-major ones are not copied."""
    if not (x.ndim == w.ndim == 2 and x.shape[1] == w.shape[1]):
        raise ArgumentError(
            f"x and w must be matrices of one width, but have shapes {x.shape} and {w.shape}."
        )
    y = recorder.empty((x.shape[0], w.shape[0]), x.dtype)
    # The family is column-major, so it computes y^T = w x^T, whose rows are the outputs.
    recorder.call("dense", trans_a=True, alpha=1, a=w.T, b=x.T, beta=0, c=y.T, bias=bias)
    return y


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, w, bias = (rng.standard_normal(shape, "float32") for shape in [(50, 70), (30, 70), 30])
    error = abs(dense(x, w, bias) - np.maximum(x @ w.T + bias, 0)).max()
    print(f"The largest difference from NumPy is {error:.1e}.")
