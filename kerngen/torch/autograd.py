"""Give an operator its derivatives in the way that PyTorch's own operators have them.

`torch.library.register_autograd` serves neither `torch.func`, forward mode nor an operator that writes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch._C import (
    _after_autograd_keyset,
    _any_requires_grad,
    _AutoDispatchBelowAutograd,
    _len_torch_dispatch_stack,
)
from torch._C import _are_functorch_transforms_active as _are_transforms_active
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

from kerngen.arrays.libraries.torch import has_tangent
from kerngen.torch_compile.library import LIBRARY, packed, unpacked, untraced, written_positions


class Derivatives(NamedTuple):
    """Each function takes autograd's `ctx` first.

    The results are the operator's own, and then the new values of the tensors that it writes.
    """

    save: Callable[..., None]  # takes the tensors, the keywords and the results
    backward: Callable[..., Sequence[Any]]  # takes which gradients are needed, and then those of the results
    jvp: Callable[..., Any]  # takes the tensors' tangents
    saved: frozenset[int] = frozenset()  # the positions of written tensors whose old values are saved


def register_derivatives(operator: Any, derivatives: Derivatives, target: Any = None) -> None:
    """`target` is another operator with the same schema and derivatives, to compute the results with."""
    written, redispatch = written_positions(operator), (target or operator).redispatch

    # `Function.apply` would hand the call to torch.func again, so this is the method of its base class.
    apply = super(torch.autograd.Function, _function(operator._opname, derivatives)).apply

    def compute(keys: Any, keywords: dict[str, Any], tensors: Sequence[Any]) -> tuple[Any, ...]:
        """It writes to copies, and returns those after the results."""
        with _AutoDispatchBelowAutograd():
            given = _with_copies(tensors, written)
            result = redispatch(keys & _after_autograd_keyset, *given, **keywords)
        return *unpacked(result), *[given[at] for at in written]

    def kernel(keys: Any, /, *tensors: Any, **keywords: Any) -> Any:
        if not (_any_requires_grad(*tensors) and torch.is_grad_enabled()) and not _has_tangents(tensors):
            with _AutoDispatchBelowAutograd():
                return redispatch(keys & _after_autograd_keyset, *tensors, **keywords)

        run, inputs = partial(compute, keys, keywords), _with_copies(tensors, derivatives.saved)
        if _are_transforms_active():
            with enable_single_level_autograd_function():
                results = apply(_in_present_modes(run), keywords, *inputs)
        else:
            results = apply(run, keywords, *inputs)
        own = len(results) - len(written)
        for at, new in enumerate(results[own:]):
            tensors[written[at]].copy_(new)
        return packed(results[:own])

    LIBRARY.impl(operator, untraced(kernel), "Autograd", with_keyset=True)


def _function(name: str, derivatives: Derivatives) -> Any:
    def forward(ctx: Any, run: Callable[..., Any], keywords: dict[str, Any], *tensors: Any) -> Any:
        derivatives.save(ctx, tensors, keywords, results := run(tensors))
        return results

    def backward(ctx: Any, *gradients: Any) -> Any:
        return None, None, *derivatives.backward(ctx, ctx.needs_input_grad[2:], *gradients)

    def jvp(ctx: Any, *tangents: Any) -> Any:
        with forward_ad._set_fwd_grad_enabled(True):  # or another level of torch.func would see constants
            return derivatives.jvp(ctx, *tangents[2:])

    methods = {each.__name__: staticmethod(each) for each in (forward, backward, jvp)}
    return type(name, (torch.autograd.Function,), methods)


def _has_tangents(tensors: Sequence[Any]) -> bool:
    """Asking a tensor is slow. A graph that is being traced enters forward mode without setting the level."""
    if forward_ad._current_level < 0 and not (_len_torch_dispatch_stack() or _are_transforms_active()):
        return False
    with disable_proxy_modes_tracing():  # or the question would become part of the graph
        return any(each is not None and has_tangent(each) for each in tensors)


def _in_present_modes(run: Callable[..., Any]) -> Callable[..., Any]:
    """Autograd turns both of its modes off for `forward`, but other levels of torch.func still need them."""
    is_reverse, is_forward = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def restored(tensors: Sequence[Any]) -> Any:
        with torch.set_grad_enabled(is_reverse), forward_ad._set_fwd_grad_enabled(is_forward):
            return run(tensors)

    return restored


def _with_copies(tensors: Sequence[Any], positions: Any) -> Sequence[Any]:
    if not positions:
        return tensors
    return [each.clone() if at in positions else each for at, each in enumerate(tensors)]
