"""Address operands, and the instructions that move an address between state spaces."""

from typing import NamedTuple

from kerngen.backends.emulator.image import (
    FUNCTION_WINDOW,
    LOCAL_WINDOW,
    RANK_BIT,
    SHARED_WINDOW,
    WINDOWED,
)
from kerngen.backends.emulator.lowering.emitter import Emitter, Local, split_address
from kerngen.backends.emulator.lowering.integers import EQUAL, GREATER, LESS
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.lowering.specials import special
from kerngen.backends.emulator.ptx.literals import PtxError

SHARED = "shared shared::cta shared::cluster"
SPACES = f"global const local param param::entry param::func {SHARED}"


class Address(NamedTuple):
    base: Value  # generic
    offset: int
    manner: int


def base_of(operand: str) -> tuple[str, int]:
    if operand[0] != "[" or operand[-1] != "]":
        raise PtxError(f"{operand} is not an address")
    return split_address(operand[1:-1])


def place_in_frame(e: Emitter, operand: str, size: int) -> int | None:
    """Its offset, if it is known to lie within a variable there, and within whole words or one."""
    name, offset = base_of(operand)
    local = e.depot if name in ("%SP", "%SPL") else e.find(name)
    is_inside = isinstance(local, Local) and 0 <= offset <= local.size + -local.size % 4 - size
    return (
        local.offset + offset
        if isinstance(local, Local) and is_inside and offset % min(size, 4) == 0
        else None
    )


def address_of(e: Emitter, operand: str, space: str) -> Address:
    name, offset = base_of(operand)
    variable = e.layout.module.variables.get(name)
    if space.startswith("shared") or (variable and variable.space == "shared"):
        address = Address(e.read(name or "0", "u32") + e.constant(SHARED_WINDOW), offset, WINDOWED)
    elif space == "local":
        address = Address(e.read(name or "0", "u32") + e.constant(LOCAL_WINDOW), offset, WINDOWED)
    else:
        address = Address(e.read(name or "0", "u64"), offset, 0)
    return address if abs(offset) < 1 << 31 else Address(summed(e, address), 0, address.manner)


def summed(e: Emitter, address: Address) -> Value:
    """As one generic address."""
    base, offset, manner = address
    if offset and manner & WINDOWED:
        return e.emit("add32", base[:1], e.constant(offset)) + base[1:]
    return e.emit("add64", base, e.constant(offset, 2), words=2) if offset else base


def whole_address(e: Emitter, operand: str, space: str) -> Value:
    return summed(e, address_of(e, operand, space))


@lowers("cvta", "u32 u64", f"to {SPACES}")
def _convert_address(e: Emitter, form: Form, d: str, a: str) -> None:
    """A local or global address is generic already."""
    value = e.read(a, form.kind)
    if form.among(SHARED):
        value = (value[:1] + e.constant(0 if form.has("to") else SHARED_WINDOW))[: len(value)]
    e.write(d, value)


@lowers("isspacep", "", f"global local {SHARED}")
def _is_in_space(e: Emitter, form: Form, d: str, a: str) -> None:
    space = form.modifiers[0]
    window, outcomes = {"global": (FUNCTION_WINDOW, LESS), "local": (LOCAL_WINDOW, EQUAL | GREATER)}.get(
        space, (SHARED_WINDOW, EQUAL)
    )
    e.write(d, e.emit("compare_u32", e.read(a, "u64")[1:], e.constant(window), mode=outcomes))


def in_block(e: Emitter, address: Value, rank: Value) -> Value:
    """The same place in the shared memory of the cluster's block of this rank."""
    number = e.emit("add32", rank, e.constant(1))
    return e.emit("insert", address[:1], number, mode=RANK_BIT + 32 * (32 - RANK_BIT)) + address[1:]


@lowers("mapa", "u32 u64", "shared::cluster")
def _map_address(e: Emitter, form: Form, d: str, a: str, rank: str) -> None:
    e.write(d, in_block(e, e.read(a, form.kind), e.read(rank, "u32")))


@lowers("getctarank", "u32 u64", "shared::cluster")
def _rank_of(e: Emitter, form: Form, d: str, a: str) -> None:
    number = e.field(e.read(a, "u32"), RANK_BIT, 32 - RANK_BIT)
    e.write(d, e.choose(number, e.emit("sub32", number, e.constant(1)), special(e, "%cluster_ctarank")))
