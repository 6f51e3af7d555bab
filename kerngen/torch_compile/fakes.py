"""Run code that takes parts of arrays on fake tensors, whose sizes may be PyTorch's symbols."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, guard_or_false, guard_or_true

from kerngen.arrays.parts import ArrayPart
from kerngen.arrays.resident import Resident
from kerngen.arrays.views import Allocation, Layout, axes_in
from kerngen.runtime.dry_run import DryRecorder
from kerngen.spec.dtypes import dtype_name
from kerngen.spec.matrix import Matrix
from kerngen.symbolic import ArithmeticTrace, trace

T = TypeVar("T")

_EXAMPLE_SIZE = 1024  # for one that depends on data, and so has no value yet


def dry_run(
    matrix: Matrix,
    arguments: Mapping[str, Any],
    code: Callable[[DryRecorder, dict[str, Any]], T],
    may_assume: bool = False,
) -> T:
    """The code gets an `ArrayPart` for each array. Where it only computes with a size, its result follows
    that size, and PyTorch is told of each comparison. Any other use holds the graph to the present sizes.

    With `may_assume`, a comparison with a size that depends on data goes as it would for a large one.
    The result must then be checked when the graph runs.
    """
    sizes = [size for value in arguments.values() for size in _sizes_of(value)]
    on_host = result_device(arguments.values()).type == "cpu"

    def run(values: Sequence[int]) -> T:
        rest = iter(values)
        given = {name: _seen(name, value, rest) for name, value in arguments.items()}
        parts = {name: each for name, each in given.items() if type(each) is ArrayPart}
        return code(DryRecorder(matrix, parts, on_host), given)

    examples, varying = list(map(_example, sizes)), [isinstance(size, torch.SymInt) for size in sizes]
    result = run(examples)
    if not any(varying):
        return result
    traced = trace(run, examples, varying, partial(ArithmeticTrace, _assumed if may_assume else _decided))
    if traced and traced(examples) == result and type(symbolic := traced(sizes)) is type(result):
        return symbolic
    return run(list(map(int, sizes)))


def fixed_floats(values: Mapping[str, Any]) -> dict[str, Any]:
    """Holds the graph to these values. PyTorch would do so too late for its cache's key."""
    return {name: float(each) if isinstance(each, torch.SymFloat) else each for name, each in values.items()}


def has_unknown_sizes(tensors: Iterable[Any]) -> bool:
    """Whether any depends on data."""
    return bool(free_unbacked_symbols(list(tensors)))


def result_device(values: Iterable[Any]) -> Any:
    """That of the first tensor that is not on the host, or else the host."""
    devices = (each.device for each in values if isinstance(each, torch.Tensor) and each.device.type != "cpu")
    return next(devices, torch.device("cpu"))


def allocate(allocation: Allocation, device: Any) -> Any:
    """With the strides that a call gives a new result."""
    shape, dtype, order = allocation
    strides, step = [0] * len(shape), 1
    for axis in axes_in(order, len(shape)):
        strides[axis], step = step, step * torch.sym_max(shape[axis], 1)
    return torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device=device)


def _decided(condition: Any, expected: bool) -> bool:
    return bool(condition)


def _assumed(condition: Any, expected: bool) -> bool:
    condition = condition if isinstance(condition, bool | torch.SymBool) else condition != 0
    return bool((guard_or_true if expected else guard_or_false)(condition))


def _sizes_of(value: Any) -> Sequence[Any]:
    if isinstance(value, torch.Tensor):
        return [*value.shape, *(stride * value.element_size() for stride in value.stride())]
    return [value] if isinstance(value, torch.SymInt) else []


def _seen(name: str, value: Any, sizes: Iterable[int]) -> Any:
    """Takes what `_sizes_of` gave for it from the sizes."""
    if isinstance(value, torch.Tensor):
        shape, strides, size = (
            tuple(islice(sizes, value.ndim)),
            tuple(islice(sizes, value.ndim)),
            value.itemsize,
        )
        state = value.device.type == "cpu", False, value.is_conj(), value.is_neg()
        return ArrayPart(name, Layout(dtype_name(value.dtype), size, shape, strides, size, *state))
    if isinstance(value, Resident):
        return ArrayPart(name, value.layout, writable=False)
    return next(iter(sizes)) if isinstance(value, torch.SymInt) else value


def _example(size: Any) -> int:
    """Its present value, which tells PyTorch nothing."""
    if not isinstance(size, torch.SymInt):
        return int(size)
    if (hint := size.node.hint) is not None:
        return int(hint)
    expression = size.node.expr
    return int(expression.subs(dict.fromkeys(expression.free_symbols, _EXAMPLE_SIZE)))
