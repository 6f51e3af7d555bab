"""Call the function that a check names under `compare`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.checking.expectation import Arguments, Arrays
from kerngen.checking.reference import call_function, returned
from kerngen.spec.document import Node
from kerngen.spec.variant import Variant

_SHOWN = 8  # elements


def compared(
    node: Node,
    variant: Variant,
    arguments: Arguments,
    got: Arrays,
    expected: Arrays,
    close: Callable[[Any, Any], NDArray[np.bool_]],
) -> str | None:
    """What it finds wrong, if anything."""

    def given(outputs: Arrays) -> Any:
        copies = {name: values.copy() for name, values in outputs.items()}
        return copies if len(copies) > 1 else next(iter(copies.values()))

    keywords = {**arguments, "got": given(got), "expected": given(expected), "close": close}
    answer = call_function(node, variant, keywords, answers=AssertionError)
    rejects = f"{node.value} rejects the result"
    if isinstance(answer, str | AssertionError):
        return f"{rejects}: {str(answer).strip() or 'an assertion failed.'}"
    if not (isinstance(answer, bool | np.bool_ | np.ndarray) and np.result_type(answer).kind == "b"):
        advice = "It must return True or False, an array of those, or a complaint in words."
        raise returned(node, f"{getattr(answer, 'dtype', type(answer).__name__)}. {advice}")
    is_right = np.ma.filled(answer, True)
    if is_right.all():
        return None
    if is_right.ndim:
        first = ", ".join(map(str, np.argwhere(~is_right)[0]))
        rejects += f" at {np.sum(~is_right):,} of {is_right.size:,} places, the first at [{first}]"
    lines = (f"{name} is {_shown(got[name])}, against {_shown(expected[name])}." for name in got)
    return "\n".join([f"{rejects}.", *lines])


def _shown(values: NDArray[Any]) -> str:
    return f"[{' '.join(map(str, values.ravel()[:_SHOWN]))}{' ...' if values.size > _SHOWN else ''}]"
