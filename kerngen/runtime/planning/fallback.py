"""An algorithm's `fallback`: another of its family, which runs after it on the same arguments."""

from typing import NamedTuple

from kerngen.errors import suggest
from kerngen.spec.document import is_builtin
from kerngen.spec.flags import Value
from kerngen.spec.variant import Variant


class Fallback(NamedTuple):
    algorithm: str
    pins: dict[str, Value]  # the flags that the two have from their family
    handed: frozenset[str]  # the scratch that tells it what is left to do


def fallback_of(variant: Variant) -> Fallback | None:
    if (expression := variant.algorithm.fallback) is None:
        return None
    name, family = expression(variant.scope), variant.definition
    pins = {flag: variant.params[flag] for flag in (*family.axes, *family.tunables)}
    others = {each.name: each for each in family.algorithms if each.name and not each.fallback}
    if isinstance(name, str) and name in others:
        handed = others[name].optional_scratch & variant.algorithm.arrays.keys()
        return Fallback(name, pins, handed - variant.algorithm.optional_scratch)
    if is_builtin(expression.place.matrix_file):  # a family may take one built-in algorithm without the other
        return Fallback(name, pins, frozenset())
    advice = suggest(str(name), others)
    raise expression.place.error(f"{name!r} is not an algorithm with no fallback of its own. {advice}")
