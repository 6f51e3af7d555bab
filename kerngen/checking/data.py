"""Seeded arguments. Magnitudes lie from 1/2 to 2, so that no term is small enough to go missing unseen."""

import cmath
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.arrays.views import Shape, numpy_dtype
from kerngen.runtime.scalars import pack_scalar
from kerngen.spec.dtypes import DTYPES, DType
from kerngen.spec.variant import Variant

_LEAST_SHOWING = 2.0**-10


def generator(seed: int, purpose: str, sizes: Mapping[str, int]) -> np.random.Generator:
    """Depends on nothing else, so a problem has the same data whatever ran before it."""
    return np.random.default_rng([seed, *purpose.encode(), *map(abs, sizes.values())])


def draw_array(rng: np.random.Generator, dtype: DType, shape: Shape, sign: int = 0) -> NDArray[Any]:
    """With both signs, unless one is given and the type has it."""
    if dtype.name == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.is_integer:  # small enough that sums of products seldom overflow
        limits = np.iinfo(dtype.name)
        low, high = max(limits.min, -255), min(limits.max, 255)
        low, high = (1, high) if sign > 0 else (low, -1) if sign < 0 and low else (low, high)
        return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype.name)
    if dtype.is_narrow:
        return draw_array(rng, DTYPES["float32"], shape, sign).astype(numpy_dtype(dtype.name))
    real: Any = dtype.real.name
    parts: NDArray[Any] = rng.random((*shape, 2 if dtype.is_complex else 1), real) - 0.5
    parts *= 3
    parts += np.copysign(0.5, parts)
    return (np.copysign(parts, sign, out=parts) if sign else parts).view(dtype.name).reshape(shape)


def rounded(name: str, value: Any, dtype: DType) -> Any:
    """The scalar as a kernel will get it. Raises `ArgumentError` if it does not fit."""
    parts = pack_scalar(name, value, dtype)
    if dtype.is_narrow:
        return np.array(parts[0], dtype.code).view(numpy_dtype(dtype.name)).item()
    return np.array(complex(*parts) if dtype.is_complex else parts[0], dtype.name).item()


def draw_scalars(variant: Variant, seed: int) -> dict[str, Any]:
    """For each scalar that a problem leaves out, unless a default serves. Integers are 3, 5, 7 and so on."""
    scalars: dict[str, Any] = {}
    whole = 3
    for name, dtype in variant.interface.scalars.items():
        if (default := variant.definition.defaults.get(name)) and (dtype.is_integer or default.names):
            continue
        if dtype.is_integer:
            scalars[name], whole = whole, whole + 2
        else:
            scalars[name] = draw_array(generator(seed, name, {}), dtype, ()).item()
    return scalars | variant.specialised


def hides_terms(value: Any) -> bool:
    """Whether a kernel could misuse this scalar, or what it multiplies, and still be right."""
    return bool(abs(value) < _LEAST_SHOWING or value in (1, -1) or not cmath.isfinite(value))


def showing(name: str, value: Any, dtype: DType, seed: int) -> Any:
    """In place of a float that hides terms. Signs and order stay, and so does lying from 0 to 1."""
    share = generator(seed, name, {}).random()
    size = 0.25 + share / 8 if abs(value) < 1 else 0.75 + share / 8 if abs(value) == 1 else 1.25 + share / 4
    size = -size if value.real < 0 else size
    return rounded(name, complex(size, 0.625) if dtype.is_complex else size, dtype)
