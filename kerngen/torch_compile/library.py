"""Define operators in PyTorch's namespace `kerngen`."""

import threading
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import torch

LIBRARY = torch.library.Library("kerngen", "FRAGMENT")

_lock = threading.Lock()


def define(
    name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any], tags: Sequence[Any] = ()
) -> Any:
    """`run` serves every device. A name that is taken gets a number."""
    with _lock:
        names = (f"{name}_{number}" if number else name for number in count())
        name = next(each for each in names if not hasattr(torch.ops.kerngen, each))
        LIBRARY.define(name + schema, tags=[*{torch.Tag.pt2_compliant_tag, *tags}])
    LIBRARY.impl(name, untraced(run), "CompositeExplicitAutograd")
    for key in "Conjugate", "Negative":  # or PyTorch would copy a lazy view, which the kernels take as it is
        LIBRARY.impl(name, torch.library.fallthrough_kernel, key)
    torch.library.register_fake(f"kerngen::{name}", fake, lib=LIBRARY)
    return getattr(torch.ops.kerngen, name).default


def untraced(kernel: Callable[..., Any]) -> Any:
    """An operator may be called where a graph broke, and Dynamo would then compile its kernels' Python."""
    return torch.compiler.disable(kernel)


def written_positions(operator: Any) -> list[int]:
    arguments = operator._schema.arguments
    return [at for at, each in enumerate(arguments) if each.alias_info and each.alias_info.is_write]


def packed(results: Sequence[Any]) -> Any:
    """As an operator returns them: None, one tensor or a tuple."""
    return tuple(results) if len(results) > 1 else next(iter(results), None)


def unpacked(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple) else () if result is None else (result,)
