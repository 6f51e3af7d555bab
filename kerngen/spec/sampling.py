"""How a 2-D texture is sampled, at one value of each flag."""

from typing import NamedTuple

from kerngen.errors import suggest
from kerngen.spec.declared import ADDRESS_MODES, FILTERS, SamplingDeclaration
from kerngen.spec.dtypes import DType
from kerngen.spec.expression import Expression, Scope


class Sampling(NamedTuple):
    filter: str
    address: str
    normalized: bool
    as_float: bool


def resolve_sampling(declared: SamplingDeclaration, dtype: DType, scope: Scope) -> Sampling:
    """Refuses what CUDA would refuse, or would quietly do otherwise."""
    sampling = Sampling(
        _one_of(declared.filter, FILTERS, scope),
        _one_of(declared.address, ADDRESS_MODES, scope),
        declared.normalized.holds(scope),
        declared.as_float.holds(scope),
    )
    is_float = dtype.name in ("float16", "float32")
    if not (is_float or (dtype.is_integer and dtype.size <= 4)):
        raise declared.filter.place.error(
            f"a 2-D texture holds float32, float16 or integers of up to 32 bits, not {dtype.name}."
        )
    if sampling.as_float and (is_float or dtype.size > 2):
        raise declared.as_float.place.error(f"'as_float' is for integers of 8 or 16 bits, not {dtype.name}.")
    if sampling.filter == "linear" and not (is_float or sampling.as_float):
        raise declared.filter.place.error(
            "linear filtering gives floats, so it needs an array of floats, or 'as_float: true'."
        )
    if sampling.address in ("wrap", "mirror") and not sampling.normalized:
        raise declared.address.place.error(
            f"CUDA can {sampling.address} only coordinates from 0 to 1. Add 'normalized: true'."
        )
    return sampling


def _one_of(expression: Expression, choices: tuple[str, ...], scope: Scope) -> str:
    if (value := str(expression(scope))) not in choices:
        raise expression.place.error(f"a texture has no mode {value!r}. {suggest(value, choices)}")
    return value
