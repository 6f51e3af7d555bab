"""Collects one function's operations, over as many planes as it likes.

A plane is one 32-bit word for each lane, and a value is a tuple of planes, low word first.
The bits of a plane above a narrow type's are garbage, until `number` extends it.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kerngen.backends.emulator.image import Chain
from kerngen.backends.emulator.lowering.layout import ALL_ONES, Layout, Value
from kerngen.backends.emulator.lowering.specials import special
from kerngen.backends.emulator.ptx.literals import BITS, PtxError, bits_of, integer, words_of
from kerngen.backends.emulator.ptx.module import Variable
from kerngen.backends.emulator.ptx.statements import items

# A plane is a constant if it is negative, a register below this, and from this on a fixed place in the frame.
FIXED = 1 << 28

_MAX_LOCAL_BYTES = 2 << 20  # CUDA allows a quarter of this
_NUMBERED = re.compile(r"(.*?)(\d{1,9})")
_DISPLACED = re.compile(r"([A-Za-z_$%][\w$]*)([+-].*)?")


@dataclass(slots=True)
class Operation:
    name: str
    results: Value
    sources: Value
    mode: int
    offset: int
    guard: tuple[int, bool] | None  # a plane, and whether it is inverted
    chain: Chain


class Local(NamedTuple):
    """A variable in the frame: local memory, or a parameter of a call."""

    offset: int
    size: int
    align: int

    @property
    def planes(self) -> Value:
        return tuple(range(FIXED + self.offset // 4, FIXED + (self.offset + self.size + 3) // 4))


class Scope(NamedTuple):
    """What a pair of braces declares."""

    outer: "Scope | None"
    names: dict[str, Value | Local]
    ranges: dict[str, tuple[str, int]]  # by their prefix, the type and count of numbered registers
    labels: dict[str, int]
    tables: dict[str, list[str]]  # of branch targets
    frame_start: int

    def outwards(self) -> Iterable["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer


class Emitter:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.constant = layout, layout.constant
        self.zero, self.ones = layout.constant(0), layout.constant(ALL_ONES)
        self.operations: list[Operation] = []
        self.jumps: list[tuple[Operation, str, Scope]] = []
        self.scope = Scope(None, {}, {}, {}, {}, 0)
        self.guard: tuple[int, bool] | None = None
        self.chain: Chain = ()
        self.frame_bytes = self.most_frame_bytes = self.plane_count = 0
        self.named: set[int] = set()  # the planes of PTX's registers. The others last for one instruction
        self.carry = self._register(1)
        self.depot: Local | None = None  # where the compiler keeps all local variables
        self.extents: dict[int, int] = {}  # by their offsets in the depot, their sizes
        self.last_label = ""
        self._predicates: set[Value] = set()
        self._known: dict[str, Value] = {}  # the registers in sight that have been looked up

    # Declarations

    def open_scope(self) -> None:
        self.scope = Scope(self.scope, {}, {}, {}, {}, self.frame_bytes)

    def close_scope(self) -> None:
        if self.scope.outer is None:
            raise PtxError("a brace closes nothing")
        for name in self.scope.names:
            self._known.pop(name, None)
        self.frame_bytes, self.scope = self.scope.frame_start, self.scope.outer

    def declare_register(self, name: str, kind: str) -> None:
        prefix, is_range, count = name.partition("<")
        if is_range:
            self.scope.ranges[prefix] = kind, integer(count.rstrip(">"))
            self._known.clear()
        else:
            self.scope.names[name] = self._known[name] = self._declared(kind)

    def declare_local(self, variable: Variable) -> Local:
        start = self.frame_bytes + -self.frame_bytes % max(variable.align, 4)
        self.frame_bytes = start + variable.size + -variable.size % 4
        self.most_frame_bytes = max(self.most_frame_bytes, self.frame_bytes)
        if self.frame_bytes > _MAX_LOCAL_BYTES:
            raise PtxError(f"over {_MAX_LOCAL_BYTES >> 20} MiB of local memory")
        self.scope.names[variable.name] = local = Local(start, variable.size, variable.align)
        self._known.pop(variable.name, None)
        return local

    def find(self, name: str) -> Value | Local | None:
        if name in self._known:
            return self._known[name]
        numbered = _NUMBERED.fullmatch(name)
        for scope in self.scope.outwards():
            if numbered and name not in scope.names:
                kind, count = scope.ranges.get(numbered[1], ("", 0))
                if int(numbered[2]) < count:
                    scope.names[name] = self._declared(kind)
            if found := scope.names.get(name):
                return found if isinstance(found, Local) else self._known.setdefault(name, found)
        return None

    def is_predicate(self, name: str) -> bool:
        return self.find(name) in self._predicates

    # Operations

    def emit(self, name: str, *sources: Value, words: int = 1, mode: int = 0, offset: int = 0) -> Value:
        """Returns its result, which has this many words."""
        start = self.plane_count
        self.plane_count = end = start + words
        results = (start,) if words == 1 else tuple(range(start, end))
        self.operations.append(
            Operation(name, results, sum(sources, ()), mode, offset, self.guard, self.chain)
        )
        return results

    def do(self, name: str, *sources: Value, mode: int = 0, offset: int = 0) -> None:
        self.emit(name, *sources, words=0, mode=mode, offset=offset)

    def jump(self, label: str) -> None:
        self.do("branch")
        self.jumps.append((self.operations[-1], label, self.scope))

    def each(self, name: str, *sources: Value) -> Value:
        """Word by word."""
        return tuple([self.emit(name, words)[0] for words in zip(*sources, strict=True)])

    def choose(self, condition: Value, a: Value, b: Value) -> Value:
        return self.each("choose", a, b, condition * len(a))

    def invert(self, a: Value) -> Value:
        return self.each("bit_xor", a, self.ones * len(a))

    def field(self, word: Value, start: int, bits: int, is_signed: bool = False) -> Value:
        if bits == 32:
            return word
        return self.emit("extract_s" if is_signed else "extract_u", word, mode=start + 32 * bits)

    def pack(self, parts: Sequence[Value], bits: int) -> Value:
        """Side by side, the first in the lowest bits."""
        if bits >= 32:
            return sum(parts, ())
        words: list[Value] = []
        for at, part in enumerate(parts):
            start = at * bits % 32
            words.append(self.emit("insert", words.pop(), part, mode=start + 32 * bits) if start else part)
        return sum(words, ())

    def unpack(self, value: Value, bits: int, count: int, is_signed: bool = False) -> list[Value]:
        if bits >= 32:
            return [value[at * bits // 32 : (at + 1) * bits // 32] for at in range(count)]
        return [self.field((value[at * bits // 32],), at * bits % 32, bits, is_signed) for at in range(count)]

    def extend(self, value: Value, is_signed: bool) -> Value:
        """From 32 bits to 64."""
        if len(value) > 1:
            return value
        return value + (self.emit("shr_s32", value, self.constant(31)) if is_signed else self.zero)

    # Operands

    def read(self, operand: str, kind: str) -> Value:
        words = (BITS[kind] + 31) // 32
        value = self._known.get(operand) or self._operand(operand, kind)
        if len(value) < words:
            raise PtxError(f"{operand} is too narrow")
        return value[:words]

    def number(self, operand: str, kind: str) -> Value:
        """An integer of at least 32 bits."""
        value = self.read(operand, kind)
        return value if BITS[kind] >= 32 else self.field(value, 0, BITS[kind], kind[0] == "s")

    def write(self, operand: str, value: Value) -> None:
        """This must be the last use of a value that was just computed, which may then never be moved."""
        if operand == "_":
            return
        target = self._known.get(operand) or self.find(operand)
        if not target or isinstance(target, Local) or len(target) < len(value):
            raise PtxError(f"{operand} is not a register of that size")
        self.move(target[: len(value)], value)

    def move(self, target: Value, value: Value) -> None:
        latest = self.operations[-1] if self.operations else None
        if latest and latest.results == value and value[0] < FIXED and value[0] not in self.named:
            latest.results = target
        else:
            self.operations.append(Operation("move", target, value, 0, 0, self.guard, self.chain))

    def write_extended(self, operand: str, value: Value, kind: str) -> None:
        """A number of 32 bits or more, into a register that may be wider than its type."""
        target = self._known.get(operand) or self.find(operand)
        self.write(operand, self.extend(value, kind[0] == "s") if target and len(target) == 2 else value)

    def write_all(self, operands: Sequence[str], value: Value, words: int = 1) -> None:
        """A vector, whose items have this many words each."""
        targets = [self.find(each) or self._register(words) for each in operands]
        if len(value) != words * len(operands) or any(
            type(each) is not tuple or len(each) != words for each in targets
        ):
            raise PtxError("a vector has the wrong size")
        self.move(sum(targets, ()), value)

    def read_all(self, operand: str, kind: str) -> Value:
        return sum([self.read(each, kind) for each in items(operand)], ())

    def _operand(self, operand: str, kind: str) -> Value:
        if operand[0] == "!":
            return self.invert(self.read(operand[1:], "pred"))
        if operand[0] == "{":
            bits = BITS[kind] // len(parts := items(operand))
            return self.pack([self.read(each, f"b{bits}") for each in parts], bits)
        if operand.startswith("WARP_SZ") or not (operand[0].isalpha() or operand[0] in "_$%"):
            return self.constant(bits_of(operand, kind), words_of(kind))
        if (found := self.find(operand)) and not isinstance(found, Local):
            return found
        if value := special(self, operand):
            return value + self.zero
        return self._address(operand)

    def _address(self, operand: str) -> Value:
        """That of a variable or a function."""
        name, displacement = split_address(operand)
        if isinstance(found := self.find(name), Local):
            return self.emit("local_address", words=2, offset=found.offset + displacement)
        if name in self.layout.parameters:
            offset = self.constant(self.layout.parameters[name] + displacement, 2)
            return self.emit("add64", special(self, "%arguments"), offset, words=2)
        return self.layout.address(name, displacement)

    def _declared(self, kind: str) -> Value:
        planes = self._register(words_of(kind))
        if kind == "pred":
            self._predicates.add(planes)
        return planes

    def _register(self, words: int) -> Value:
        planes = tuple(range(self.plane_count, self.plane_count + words))
        self.plane_count += words
        self.named.update(planes)
        return planes


def split_address(text: str) -> tuple[str, int]:
    """A name, if it has one, and a displacement."""
    if found := _DISPLACED.fullmatch(text):
        return found[1], integer(found[2].lstrip("+")) if found[2] else 0
    return "", integer(text)
