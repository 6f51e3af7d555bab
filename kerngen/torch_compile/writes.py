"""Keep PyTorch's compiler from writing through a view itself.

With dynamic shapes, Inductor gives an operator that writes a view the wrong part of its base, and it
mishandles a lazy conjugate. So such a call runs on copies, and PyTorch's own `copy_` stores those.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._higher_order_ops.auto_functionalize import get_base
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.utils._pytree import tree_leaves, tree_map_only

from kerngen.torch_compile.library import LIBRARY, define, packed, unpacked, written_positions


def copy_written_views(operator: Any, run: Callable[..., Any], fake: Callable[..., Any]) -> None:
    """For an operator that takes all of its tensors by position, and has these two kernels."""
    if not (positions := written_positions(operator)):
        return

    def written(arguments: Sequence[Any]) -> Any:
        return tree_leaves([arguments[at] for at in positions])

    def on_copies(kernel: Callable[..., Any]) -> Callable[..., Any]:
        """The copies are made within the kernel, since the compiler would optimise its own away."""

        def call(*arguments: Any, **keywords: Any) -> list[Any]:
            given = [*arguments]
            for at in positions:
                given[at] = tree_map_only(torch.Tensor, torch.clone, given[at])
            return [*unpacked(kernel(*given, **keywords)), *written(given)]

        return call

    parameters = str(operator._schema).removeprefix(operator.name()).partition("->")[0]
    parameters = re.sub(r"\(\w+!\)", "", parameters)
    name, schema = f"{operator._opname}_on_copies", f"{parameters}-> Tensor[]"
    copying = define(name, schema, on_copies(run), on_copies(fake), operator.tags)

    def functionalise(mode: Any, _: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        targets = written(arguments)
        if not any(get_base(each) is not None or each.is_conj() or each.is_neg() for each in targets):
            return mode.__torch_dispatch__(operator, types, arguments, keywords)
        with mode:
            results = copying(*arguments, **keywords)
            for target, new in zip(targets, results[-len(targets) :], strict=True):
                target.copy_(new)
        return packed(results[: -len(targets)])

    torch.library.register_torch_dispatch(operator, FunctionalTensorMode, functionalise, lib=LIBRARY)
