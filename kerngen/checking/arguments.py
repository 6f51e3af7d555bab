"""A problem's arguments, and the same values in other types."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from kerngen.arrays.narrow import widened
from kerngen.checking.data import draw_array, generator
from kerngen.checking.expectation import Arguments, Conversion
from kerngen.checking.layouts import repeated_axes, shapes_of
from kerngen.checking.problem import CheckProblem
from kerngen.checking.reference import made_inputs
from kerngen.checking.special import Special, changed
from kerngen.spec.variant import Variant


def draw_arguments(
    variant: Variant,
    problem: CheckProblem,
    seed: int,
    special: Special | None = None,
    names: Collection[str] = (),
) -> Arguments:
    """The named arrays are made special before an input maker sees them, since it may derive others."""
    arguments = _drawn(variant, problem, seed)
    if special:
        for name in names:
            rng = generator(seed, f"special {name}", problem.sizes)
            arguments[name] = changed(special, rng, arguments[name])
    if problem.inputs:
        arguments = dict(made_inputs(problem.inputs, variant, arguments, generator(seed, "", problem.sizes)))
    return {**arguments, **dict.fromkeys(problem.omitted)}


def free_arrays(variant: Variant, problem: CheckProblem, seed: int, arguments: Arguments) -> list[str]:
    """The inputs that any maker has at most reordered. It has chosen the values of the others."""
    names = [name for name, values in arguments.items() if isinstance(values, np.ndarray) and values.size]
    if not problem.inputs:
        return names
    drawn = _drawn(variant, problem, seed)
    return [
        name
        for name in names
        if np.array_equal(np.sort(widened(drawn[name]), None), np.sort(widened(arguments[name]), None))
    ]


def conversions_of(variant: Variant) -> list[Conversion]:
    """A kernel works out `dt * dt` in the scalars' own type, where Python would use double precision."""
    scalars = variant.interface.scalars.items()
    singles = {name: np.dtype(dtype.name).type for name, dtype in scalars if dtype.real.name == "float32"}

    def typed(arguments: Arguments) -> Arguments:
        return {**arguments, **{name: kind(arguments[name]) for name, kind in singles.items()}}

    has_doubles = any(array.dtype.real.name == "float64" for array in variant.interface.arrays.values())
    return [typed] if singles and has_doubles else []


def in_64_bits(arguments: Arguments) -> Arguments:
    """On special data, NumPy may overflow in the arrays' own types where a kernel does not."""
    types: Mapping[str, Any] = {"f": np.float64, "c": np.complex128, "i": np.int64, "u": np.int64}
    wide = {name: widened(value) for name, value in arguments.items()}
    return wide | {
        name: value.astype(types[value.dtype.kind])
        for name, value in wide.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in types and value.dtype != np.uint64
    }


def _drawn(variant: Variant, problem: CheckProblem, seed: int) -> dict[str, Any]:
    arguments = dict(problem.scalars)
    repeated = repeated_axes(variant) if "broadcast" in problem.styles else {}
    for name, shape in shapes_of(variant, problem.scalars).items():
        array = variant.interface.arrays[name]
        if array.declaration.role != "out":
            rng = generator(seed, name, problem.sizes)
            arguments[name] = draw_array(rng, array.dtype, shape, problem.sign)
        if name in repeated and arguments[name].size:
            arguments[name] = np.broadcast_to(arguments[name].take([0], repeated[name]), shape)
    return arguments
