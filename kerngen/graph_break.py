"""Leave a call to Python while torch.compile is at work. Import this only then, since it imports PyTorch."""

from collections.abc import Callable
from typing import Any

import torch

_REASON = (
    "kerngen's operations are traced only on tensors and Python's numbers, and without stream=. "
    "To trace a family, make it an operator with kerngen.torch.op."
)


@torch.compiler.disable(reason=_REASON)  # type: ignore[untyped-decorator]
def outside_graph(function: Callable[..., Any], /, *positional: Any, **keywords: Any) -> Any:
    return function(*positional, **keywords)
