"""Call a family's own Python, such as its reference and input makers, and hold the answers to the YAML."""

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
from kerngen.runtime.functions import Function, Functions
from kerngen.spec.document import Node
from kerngen.spec.family import Check
from kerngen.spec.variant import Variant

_functions = Functions(CheckError)
load_function = _functions.load
_calls: dict[object, tuple[Function, list[str]]] = {}  # with the names that each takes of those offered


def named_parameters(node: Node) -> list[str]:
    return list(_parameters(node))


def references_of(check: Check) -> list[Node]:
    """The reference, if there is one, and then the base family's, if it takes that one's `result`."""
    if check.reference and check.base_reference and "result" in _parameters(check.reference):
        return [check.reference, check.base_reference]
    return [check.reference] if check.reference else []


def is_heeded(check: Check, name: str) -> bool:
    """Whether the expected outputs may depend on this argument."""
    return not check.reference or any(_takes(node, name) for node in references_of(check))


def _takes(node: Node, name: str) -> bool:
    """Other than to ignore it as `**_`."""
    parameters = _parameters(node)
    rests = (each.name for each in parameters.values() if each.kind is each.VAR_KEYWORD)
    return name in parameters or any(not rest.startswith("_") for rest in rests)


def expected_outputs(
    variant: Variant, arguments: Arguments, is_strict: bool = False
) -> dict[str, NDArray[Any]]:
    """An integer cannot show a division by zero or a NaN, so a strict call raises at those."""
    if (node := variant.algorithm.check.reference) is None:
        raise CheckError(f"{variant.family} has no reference.")
    roles, shapes = variant.definition.array_roles, shapes_of(variant, arguments)
    outputs = [name for name, role in roles.items() if role != "in"]
    is_strict &= any(variant.interface.arrays[name].dtype.is_integer for name in outputs)
    for base in references_of(variant.algorithm.check)[1:]:
        result = call_function(base, variant, arguments)
        is_one = isinstance(result, Mapping) and len(result) == 1
        arguments = {**arguments, "result": next(iter(result.values())) if is_one else result}
    answer = call_function(node, variant, arguments, is_strict=is_strict)
    is_array = isinstance(answer, np.generic | int | float | complex) or hasattr(answer, "__dlpack__")
    if len(outputs) == 1 and is_array:
        answer = {outputs[0]: answer}
    if not isinstance(answer, Mapping) or set(answer) != set(outputs):
        raise returned(node, f"{_shown(answer)}, not a dict of the outputs {outputs}.")
    return {name: _array(node, variant, name, answer[name], shapes[name]) for name in outputs}


def made_inputs(node: Node, variant: Variant, arguments: Arguments, rng: np.random.Generator) -> Arguments:
    """The arguments, with those that the maker returns in their place."""
    answer = call_function(node, variant, {**arguments, "rng": rng})
    if not isinstance(answer, Mapping) or not answer.keys() <= arguments.keys():
        raise returned(node, f"{_shown(answer)}, not a dict of some of {list(arguments)}.")

    made = {**arguments, **answer}
    try:
        for name, dtype in variant.interface.scalars.items():
            made[name] = rounded(name, made[name], dtype)
    except ArgumentError as error:
        raise returned(node, f"a scalar that will not do: {error}") from None
    for name, shape in shapes_of(variant, made).items():
        if name in made:
            values = np.asarray(_array(node, variant, name, made[name], shape))
            made[name] = values.astype(numpy_dtype(variant.interface.arrays[name].dtype.name))
    return made


def call_function(
    node: Node,
    variant: Variant,
    arguments: Arguments,
    answers: type[Exception] | tuple[()] = (),
    is_strict: bool = False,
) -> Any:
    """With copies, which the function may change. An exception among `answers` is returned."""
    offered = {**variant.params, **arguments}
    if (key := (node.place, node.value, *offered)) not in _calls:
        _calls[key] = load_function(node), list(_functions.taken(node, offered))
    function, names = _calls[key]
    given = {name: v.copy() if isinstance(v := offered[name], np.ndarray) else v for name in names}
    undefined: Any = "raise" if is_strict else "ignore"
    with _functions.blamed(node, "raised"), np.errstate(all="ignore", divide=undefined, invalid=undefined):
        try:
            return function(**given)
        except answers as error:
            return error


def _parameters(node: Node) -> Mapping[str, inspect.Parameter]:
    function = load_function(node)
    with _functions.blamed(node, "has no signature"):
        return inspect.signature(function).parameters


def _array(node: Node, variant: Variant, name: str, value: Any, shape: Shape) -> NDArray[Any]:
    with _functions.blamed(node, f"returned no array for {name}"):
        array = value if isinstance(value, np.ma.MaskedArray) else np.asarray(host_values(name, value))
    dtype = variant.interface.arrays[name].dtype
    if array.dtype.kind not in ("biufc" if dtype.is_complex else "biuf") and not is_narrow(array):
        raise returned(node, f"{name} as {array.dtype}, but it is {dtype.name}.")
    if array.shape != shape:
        raise returned(node, f"{name} with the shape {array.shape}, not {shape}.")
    return array


def returned(node: Node, what: str) -> CheckError:
    return CheckError(f"{node.place}: {node.value} returned {what}")


def _shown(answer: object) -> str:
    return f"the keys {list(answer)}" if isinstance(answer, Mapping) else type(answer).__name__
