"""Lower one function's body."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kerngen.backends.emulator.image import Chain
from kerngen.backends.emulator.lowering.emitter import FIXED, Emitter, Operation
from kerngen.backends.emulator.lowering.intents import mark_guesses, mark_polls
from kerngen.backends.emulator.lowering.layout import Layout
from kerngen.backends.emulator.lowering.registers import allocate
from kerngen.backends.emulator.lowering.rules import rule_for
from kerngen.backends.emulator.lowering.unoptimised import closing_brace, local_extents, subscripts
from kerngen.backends.emulator.ptx.literals import BITS, PtxError, UndefinedFunction
from kerngen.backends.emulator.ptx.module import Function, parse_variable
from kerngen.backends.emulator.ptx.statements import Statement, statements

_FRAME_ALIGNMENT = 16  # in planes, so that local arrays keep theirs
_REGISTERS = re.compile(r"\.reg\s*\.(\w+)\s*([^.]*)")
_MAX_DEPTH = 200


class Lacking(NamedTuple):
    what: str
    chain: Chain


class Lowered(NamedTuple):
    operations: list[Operation]  # whose planes have their places, and whose branches count from the first
    planes: int
    lacking: list[Lacking]


def lower_function(function: Function, layout: Layout) -> Lowered:
    e, lacking = Emitter(layout), []
    if not function.is_kernel:
        for variable in *function.results, *function.parameters:
            e.declare_local(variable)

    body = list(statements(function.body, layout.module))
    is_unoptimised = layout.module.is_unoptimised
    indices = subscripts(body) if is_unoptimised else {}
    closing = closing_brace(body) if is_unoptimised and function.is_kernel else -1
    for at, (mnemonic, operands, guard, chain, _) in enumerate(body):
        e.chain, e.guard = chain, None
        if not mnemonic[0].isalpha():
            _declare(e, mnemonic, operands[0], body)
            continue
        if at == closing:
            e.do("reach_end")
        try:
            if guard:
                e.guard = e.read(guard.lstrip("! \t"), "pred")[0], guard[0] == "!"
            for distance, size, step in indices.get(at, ()):
                e.do("require_within_row", e.read(distance, "u64"), e.constant(size), e.constant(step))
            lower, form = rule_for(mnemonic)
            lower(e, form, *operands)
        except UndefinedFunction as error:
            lacking.append(Lacking(f"{error}()", chain))
        except PtxError as error:
            lacking.append(Lacking(f"{mnemonic} ({error})", chain))
        except (LookupError, TypeError, ValueError):  # no rule, or one for other operands
            lacking.append(Lacking(mnemonic, chain))
    if lacking:
        return Lowered([], 0, lacking)

    e.guard = None
    e.do("return")
    for operation, label, scope in e.jumps:
        targets = [each.labels[label] for each in scope.outwards() if label in each.labels]
        if not targets:
            raise PtxError(f"the label {label} is not defined")
        operation.offset = targets[0]
    mark_polls(e.operations, function.is_kernel and not is_unoptimised)
    mark_guesses(e.operations, is_unoptimised and layout.has_swaps)
    return _placed(e)


def _declare(e: Emitter, directive: str, text: str, body: Sequence[Statement]) -> None:
    if directive == "{":
        e.open_scope()
        if sum(1 for _ in e.scope.outwards()) > _MAX_DEPTH:
            raise PtxError("braces nest too deeply")
    elif directive == "}":
        e.close_scope()
    elif directive == ":":
        e.scope.labels[text], e.last_label = len(e.operations), text
    elif directive == ".branchtargets":
        e.scope.tables[e.last_label] = "".join(text.split()).split(",")
    elif directive.startswith(".reg"):
        if not ((found := _REGISTERS.fullmatch(directive + text)) and found[1] in BITS):
            raise PtxError(f"cannot read {(directive + text)[:60]!r}")
        for name in "".join(found[2].split()).split(","):
            e.declare_register(name, found[1])
    elif directive not in (".pragma", ".callprototype", ".calltargets"):
        variable = parse_variable(*(directive + text).split("=", 1))
        if variable.space not in ("local", "param"):
            e.layout.module.variables[variable.name] = variable
            return
        local = e.declare_local(variable)
        if variable.space == "local":
            e.do("poison", mode=len(local.planes), offset=local.offset // 4)
        if variable.name.startswith("__local_depot"):
            e.depot = local
            e.extents = local_extents(e.layout.module, variable.name, local.size, body)


def _placed(e: Emitter) -> Lowered:
    registers, count, unset = allocate(e.operations, e.named)
    fixed = e.most_frame_bytes // 4
    e.layout.local_bytes = max(e.layout.local_bytes, e.most_frame_bytes)
    places = {plane: fixed + place for plane, place in registers.items()}
    places.update(zip(range(FIXED, FIXED + fixed), range(fixed), strict=True))
    places.update((plane, plane) for plane in range(-len(e.layout.constants), 0))

    operations = [Operation("poison", tuple(unset), (), 0, 0, None, ()), *e.operations]
    place = places.__getitem__
    for each in operations:
        each.results, each.sources = tuple(map(place, each.results)), tuple(map(place, each.sources))
        each.guard = each.guard and (places[each.guard[0]], each.guard[1])
        each.offset += each.name == "branch"
    planes = fixed + count + 1
    return Lowered(operations, planes + -planes % _FRAME_ALIGNMENT, [])
