"""The table of instruction forms. A form with a type or modifier that no rule lists is not run at all."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

from kerngen.backends.emulator.ptx.literals import BITS

Lowering = TypeVar("Lowering", bound=Callable[..., None])

_SHAPE = re.compile(r"m(\d{1,3})n(\d{1,3})(?:k(\d{1,3}))?")


class Form(NamedTuple):
    """A mnemonic, taken apart."""

    opcode: str
    types: tuple[str, ...]
    modifiers: tuple[str, ...]
    shape: tuple[int, ...]  # of a matrix instruction

    @property
    def kind(self) -> str:
        return self.types[0]

    def has(self, modifier: str) -> bool:
        return modifier in self.modifiers

    def among(self, choices: str) -> str:
        """The first of its modifiers that is one of these words, or else nothing."""
        return next(filter(_words(choices).__contains__, self.modifiers), "") if self.modifiers else ""


class Rule(NamedTuple):
    required: frozenset[str]
    types: frozenset[str]
    modifiers: frozenset[str]
    lower: Callable[..., None]


RULES: dict[str, list[Rule]] = {}


def lowers(names: str, types: str = "", modifiers: str = "") -> Callable[[Lowering], Lowering]:
    """The function takes an emitter, the form, and the operands. Words after a name's opcode are required."""

    def register(lower: Lowering) -> Lowering:
        for opcode, *required in (name.split(".") for name in names.split()):
            rule = Rule(frozenset(required), _words(types), _words(modifiers).union(required), lower)
            RULES.setdefault(opcode, []).append(rule)
        return lower

    return register


@lru_cache(4096)
def rule_for(mnemonic: str) -> tuple[Callable[..., None], Form]:
    """Raises `LookupError`."""
    opcode, *words = mnemonic.split(".")
    shapes = [found for found in map(_SHAPE.fullmatch, words) if found]
    form = Form(
        opcode,
        tuple(word for word in words if word in BITS),
        tuple(word for word in words if word not in BITS and not _SHAPE.fullmatch(word)),
        tuple(int(extent) for extent in shapes[0].groups() if extent) if shapes else (),
    )
    # Hints to the caches change no result, and a rule takes them all or none.
    modifiers = {"hints" if word.startswith(("L1::", "L2::")) else word for word in form.modifiers}
    for rule in RULES[opcode]:
        if rule.required <= modifiers <= rule.modifiers and rule.types.issuperset(form.types):
            return rule.lower, form
    raise LookupError(mnemonic)


@lru_cache(256)
def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())
