"""`torch.matmul` on kerngen's gemm, with its derivatives and its rule for `vmap`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false

from kerngen.arrays.views import Allocation
from kerngen.errors import ArgumentError
from kerngen.ops.gemm import gemm
from kerngen.spec.dtypes import dtype_name
from kerngen.torch.autograd import Derivatives, register_derivatives
from kerngen.torch_compile.fakes import allocate
from kerngen.torch_compile.library import LIBRARY, define


def matmul(a: Any, b: Any) -> Any:
    """As `torch.matmul`, for float32, float64, complex64 and complex128. Under autocast it takes float32."""
    if not (isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor)):
        raise ArgumentError(f"matmul takes two tensors, not {type(a).__name__} and {type(b).__name__}.")
    if a.ndim > 1 and b.ndim > 1:
        return _multiply(a, b)
    if a.ndim == 0 or b.ndim == 0:
        raise ArgumentError(
            f"matmul needs an axis or more, but has the shapes {(*a.shape,)} and {(*b.shape,)}."
        )
    if b.ndim == 1:
        return matmul(a, b.unsqueeze(-1)).squeeze(-1)
    return _multiply(a.unsqueeze(0), b).squeeze(-2)


def _run(a: Any, b: Any) -> Any:
    if a.device != b.device:
        raise ArgumentError(f"a is on {a.device}, but b is on {b.device}. Move one of them first.")
    return gemm(a, b)


def _fake(a: Any, b: Any) -> Any:
    torch._check(
        a.shape[-1] == b.shape[-2],
        lambda: f"a has shape {(*a.shape,)} and b has {(*b.shape,)}, so they cannot be multiplied.",
    )
    shape = *torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]
    return allocate(Allocation(shape, dtype_name(a.dtype), "C"), a.device)


def _save(ctx: Any, tensors: Sequence[Any], keywords: dict[str, Any], results: Sequence[Any]) -> None:
    """An operand is needed only for the other's gradient."""
    a, b = tensors
    ctx.shapes = a.shape, b.shape
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)
    ctx.save_for_forward(a, b)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, needed: Sequence[bool], gradient: Any) -> Sequence[Any]:
    if gradient is None:
        return None, None
    (a, b), (a_shape, b_shape) = ctx.saved_tensors, ctx.shapes
    return (
        _summed_product(gradient, b.mH, a_shape) if needed[0] else None,
        _summed_product(a.mH, gradient, b_shape) if needed[1] else None,
    )


def _summed_product(left: Any, right: Any, shape: Sequence[int]) -> Any:
    """left @ right, summed over the batch axes that `shape` lacks.

    Those axes join the inner one, so the products are never stored one by one.
    """
    count = max(left.ndim, right.ndim)
    left, right = _with_axes(left, count), _with_axes(right, count)
    padded = [*[1] * (count - len(shape)), *shape]
    summed = [at for at in range(count - 2) if guard_or_false(padded[at] == 1)]
    if summed:
        product = _multiply(_folded(left.mT, summed).mT, _folded(right, summed))
    else:
        product = _multiply(left, right)
    return product.reshape(shape)


def _folded(matrices: Any, axes: Sequence[int]) -> Any:
    """With these batch axes as more rows."""
    kept = [at for at in range(matrices.ndim - 2) if at not in axes]
    rows = math.prod(matrices.shape[at] for at in (*axes, -2))
    shape = *(matrices.shape[at] for at in kept), rows, matrices.shape[-1]
    return matrices.permute(*kept, *axes, -2, -1).reshape(shape)


def _jvp(ctx: Any, a_tangent: Any, b_tangent: Any) -> Any:
    a, b = (torch._unpack_dual(each, 0).primal for each in ctx.saved_tensors)
    if a_tangent is None or b_tangent is None:
        return _multiply(a, b_tangent) if a_tangent is None else _multiply(a_tangent, b)
    return _multiply(a_tangent, b) + _multiply(a, b_tangent)


def _vmap(info: Any, axes: Sequence[int | None], a: Any, b: Any) -> tuple[Any, int]:
    """The mapped axis becomes the first of the batch."""
    count = max(each.ndim - (axis is not None) for each, axis in zip((a, b), axes, strict=True))
    a, b = (
        each if axis is None else _with_axes(each.movedim(axis, 0), count + 1, after=1)
        for each, axis in zip((a, b), axes, strict=True)
    )
    return _multiply(a, b), 0


def _with_axes(tensor: Any, count: int, after: int = 0) -> Any:
    """With new axes of one element, after the first few, up to this many in all."""
    while tensor.ndim < count:
        tensor = tensor.unsqueeze(after)
    return tensor


_multiply = define("matmul", "(Tensor a, Tensor b) -> Tensor", _run, _fake)
register_derivatives(_multiply, Derivatives(_save, _backward, _jvp))
torch.library.register_vmap(_multiply, _vmap, lib=LIBRARY)
for _device in "cpu", "cuda":
    torch.library.register_autocast(_multiply, _device, torch.float32, lib=LIBRARY)
