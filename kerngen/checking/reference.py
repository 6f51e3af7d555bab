"""Call a family's own Python, its reference and its input makers, and hold their answers to the YAML."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.arrays.libraries import host_values
from kerngen.arrays.narrow import is_narrow
from kerngen.arrays.views import Shape, numpy_dtype
from kerngen.checking.data import rounded
from kerngen.checking.expectation import Arguments
from kerngen.checking.layouts import shapes_of
from kerngen.checking.verdict import CheckError
from kerngen.errors import ArgumentError
from kerngen.runtime.functions import Functions
from kerngen.spec.document import Node
from kerngen.spec.variant import Variant

_functions = Functions(CheckError)
load_function = _functions.load


def named_parameters(node: Node) -> list[str]:
    function = load_function(node)
    with _functions.blamed(node, "has no signature"):
        return list(inspect.signature(function).parameters)


def expected_outputs(variant: Variant, arguments: Arguments) -> dict[str, NDArray[Any]]:
    if (node := variant.algorithm.check.reference) is None:
        raise CheckError(f"{variant.family} has no reference.")
    roles, shapes = variant.definition.array_roles, shapes_of(variant, arguments)
    outputs = [name for name, role in roles.items() if role != "in"]
    answer = _call(node, variant, arguments)
    is_array = isinstance(answer, np.generic | int | float | complex) or hasattr(answer, "__dlpack__")
    if len(outputs) == 1 and is_array:
        answer = {outputs[0]: answer}
    if not isinstance(answer, Mapping) or set(answer) != set(outputs):
        raise _returned(node, f"{_shown(answer)}, not a dict of the outputs {outputs}.")
    return {name: _array(node, variant, name, answer[name], shapes[name]) for name in outputs}


def made_inputs(node: Node, variant: Variant, arguments: Arguments, rng: np.random.Generator) -> Arguments:
    """The arguments, with those that the maker returns in their place."""
    answer = _call(node, variant, {**arguments, "rng": rng})
    if not isinstance(answer, Mapping) or not answer.keys() <= arguments.keys():
        raise _returned(node, f"{_shown(answer)}, not a dict of some of {list(arguments)}.")

    made = {**arguments, **answer}
    try:
        for name, dtype in variant.interface.scalars.items():
            made[name] = rounded(name, made[name], dtype)
    except ArgumentError as error:
        raise _returned(node, f"a scalar that will not do: {error}") from None
    for name, shape in shapes_of(variant, made).items():
        if name in made:
            values = np.asarray(_array(node, variant, name, made[name], shape))
            made[name] = values.astype(numpy_dtype(variant.interface.arrays[name].dtype.name))
    return made


def _call(node: Node, variant: Variant, arguments: Arguments) -> Any:
    """With copies, which the function may change."""
    function, given = load_function(node), _functions.taken(node, {**variant.params, **arguments})
    with _functions.blamed(node, "raised"), np.errstate(all="ignore"):
        return function(**{name: v.copy() if isinstance(v, np.ndarray) else v for name, v in given.items()})


def _array(node: Node, variant: Variant, name: str, value: Any, shape: Shape) -> NDArray[Any]:
    with _functions.blamed(node, f"returned no array for {name}"):
        array = value if isinstance(value, np.ma.MaskedArray) else np.asarray(host_values(name, value))
    dtype = variant.interface.arrays[name].dtype
    if array.dtype.kind not in ("biufc" if dtype.is_complex else "biuf") and not is_narrow(array):
        raise _returned(node, f"{name} as {array.dtype}, but it is {dtype.name}.")
    if array.shape != shape:
        raise _returned(node, f"{name} with the shape {array.shape}, not {shape}.")
    return array


def _returned(node: Node, what: str) -> CheckError:
    return CheckError(f"{node.place}: {node.value} returned {what}")


def _shown(answer: object) -> str:
    return f"the keys {list(answer)}" if isinstance(answer, Mapping) else type(answer).__name__
