"""One call of a family, sorted out before any variant is considered."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from kerngen.arrays.arguments import Arguments
from kerngen.arrays.parts import ArrayPart
from kerngen.arrays.views import Layout
from kerngen.backends.protocol import Context
from kerngen.device import Device
from kerngen.errors import ArgumentError, suggest
from kerngen.runtime.scalars import Scalar, read_number
from kerngen.spec.family import Family
from kerngen.spec.flags import Value


class Problem(NamedTuple):
    """What planning and selection may depend on. It holds no address."""

    layouts: tuple[tuple[str, Layout], ...]
    scalars: tuple[tuple[str, Any], ...]
    aliased: tuple[str, ...]  # outputs that share memory with another argument
    device: Device
    reads_host_memory: bool
    results_on_host: bool


# Parts of two arrays, which are given by position, overlap if the first array's address less the second's
# lies between the next two numbers. At the last, if it is not None, they coincide and are allowed to.
Clearance = tuple[int, int, int, int, int | None]


class Memory(NamedTuple):
    """Where the arrays of some parts are. One that has no position shares memory with no other."""

    context: Context
    results_on_host: bool = False
    positions: Mapping[str, int] = {}
    addresses: Sequence[int] = ()

    @classmethod
    def of(cls, arguments: Arguments) -> "Memory":
        return cls(arguments.context, arguments.on_host, arguments.positions, arguments.addresses)


class Call(NamedTuple):
    parts: Mapping[str, ArrayPart]
    scalars: Mapping[str, Any]
    problem: Problem
    context: Context
    clearances: Sequence[Clearance] = ()  # that other addresses must keep, if the problem is to hold for them
    changing: Mapping[str, str] = {}  # for each scalar that is an operation's own, the operation's name


def split_pins(family: Family, keywords: Mapping[str, Any]) -> tuple[dict[str, Value], dict[str, Any]]:
    """The flags among a call's keywords, and the arguments."""
    flags = family.flags.keys() | family.fitted.keys()
    pins = family.read_flags({name: value for name, value in keywords.items() if name in flags})
    return pins, {name: value for name, value in keywords.items() if name not in flags}


def read_call(family: Family, arguments: Mapping[str, Any], memory: Memory) -> Call:
    roles = family.array_roles
    parts, scalars, changing = {}, {}, {}
    for name, value in arguments.items():
        if name not in family.args:
            raise ArgumentError(f"{family.name} has no argument '{name}'. {suggest(name, family.args)}")
        if value is None:
            continue
        if name in roles:
            parts[name] = require_part(name, value)
        elif type(value) is Scalar:
            scalars[name], changing[name] = value._value, value.name
        else:
            scalars[name] = read_number(name, value)

    aliased, clearances = [], list[Clearance]()
    for name, role in roles.items():
        if name not in parts:
            if role != "out" and name not in family.optional:
                raise ArgumentError(f"{family.name} needs the array '{name}'.")
        elif role != "in":
            require_writable(parts[name])
            if is_aliased(name, parts, family.in_place.get(name), memory, clearances):
                aliased.append(name)

    layouts, context = tuple([(name, part.layout) for name, part in parts.items()]), memory.context
    place = context.device, context.reads_host_memory, memory.results_on_host
    problem = Problem(layouts, family.deciding(scalars), tuple(aliased), *place)
    return Call(parts, scalars, problem, context, clearances, changing)


def require_part(name: str, value: Any) -> ArrayPart:
    if type(value) is not ArrayPart:
        advice = "An operation lists its arrays under arrays=, and gives others to recorder.constant."
        raise ArgumentError(f"{name} must be a part of an array, not {type(value).__name__}. {advice}")
    return value


def require_writable(part: ArrayPart) -> None:
    if not part.writable:
        raise ArgumentError(
            f"{part.name} is read-only, but is an output. Leave it out, or pass a writable copy."
        )
    if part.layout.may_repeat:
        raise ArgumentError(f"{part.name} is an output, but its elements may share memory. Pass a copy.")


def overlap(clearances: Iterable[Clearance], addresses: Sequence[int]) -> bool:
    for output, other, low, high, allowed in clearances:  # a generator would cost as much again
        if low < (gap := addresses[output] - addresses[other]) < high and gap != allowed:
            return True
    return False


def is_aliased(
    name: str, parts: Mapping[str, ArrayPart], in_place: str | None, memory: Memory, found: list[Clearance]
) -> bool:
    """Adds the clearances on which the answer rests."""
    output, positions, overlaps = parts[name], memory.positions, False
    for other_name, other in parts.items():
        is_within = other.name == output.name
        may_meet = is_within or (output.name in positions and other.name in positions)
        if other_name == name or not (may_meet and output.size and other.size):
            continue
        (low, high), (other_low, other_high) = output.layout.reach, other.layout.reach
        shift = other.offset - output.offset
        allowed = shift if other_name == in_place and other.layout.is_like(output.layout) else None
        bounds = shift + other_low - high, shift + other_high - low, allowed
        if is_within:
            overlaps |= overlap([(0, 0, *bounds)], [0])
        else:
            found.append((positions[output.name], positions[other.name], *bounds))
            overlaps |= overlap(found[-1:], memory.addresses)
    return overlaps
