"""An algorithm's `fallback`: another of its family, which runs after it on the same arguments."""

from typing import NamedTuple

from kerngen.errors import suggest
from kerngen.spec.variant import Variant


class Fallback(NamedTuple):
    algorithm: str
    handed: frozenset[str]  # the scratch that tells it what is left to do


def fallback_of(variant: Variant) -> Fallback | None:
    if (expression := variant.algorithm.fallback) is None:
        return None
    name = expression(variant.scope)
    others = {each.name: each for each in variant.definition.algorithms if each.name and not each.fallback}
    if not isinstance(name, str) or name not in others:
        advice = suggest(str(name), others)
        raise expression.place.error(f"{name!r} is not an algorithm with no fallback of its own. {advice}")
    handed = others[name].optional_scratch & variant.algorithm.arrays.keys()
    return Fallback(name, handed - variant.algorithm.optional_scratch)
