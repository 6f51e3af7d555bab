"""Branches and calls."""

from collections import ChainMap

from kerngen.backends.emulator.lowering.emitter import Emitter, Local
from kerngen.backends.emulator.lowering.integers import EQUAL
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.ptx.literals import PtxError, UndefinedFunction
from kerngen.backends.emulator.ptx.statements import items


@lowers("bra", "", "uni")
def _branch(e: Emitter, form: Form, label: str) -> None:
    e.jump(label)


@lowers("brx.idx", "", "uni")
def _branch_by_table(e: Emitter, form: Form, index: str, table: str) -> None:
    if e.guard:
        raise PtxError("under a predicate")
    value, tables = e.read(index, "u32"), ChainMap(*(each.tables for each in e.scope.outwards()))
    for number, label in enumerate(tables[table]):
        e.guard = None
        e.guard = e.emit("compare_u32", value, e.constant(number), mode=EQUAL)[0], False
        e.jump(label)


@lowers("ret exit trap brkpt", "", "uni")
def _leave(e: Emitter, form: Form) -> None:
    e.do({"ret": "return", "brkpt": "trap"}.get(form.opcode, form.opcode))


@lowers("nanosleep", "u32")
def _sleep(e: Emitter, form: Form, time: str) -> None:
    e.do("sleep")


@lowers("setmaxnreg", "u32", "inc dec sync aligned")
@lowers("griddepcontrol", "", "wait launch_dependents")
def _without_effect(e: Emitter, form: Form, *operands: str) -> None:
    pass


@lowers("call", "", "uni")
def _call(e: Emitter, form: Form, *operands: str) -> None:
    returned, target, given = (*(("()",) if operands[0][0] != "(" else ()), *operands, "()")[:3]
    results, parameters = (
        [_parameter(e, name) for name in items(each)]
        for each in (returned, given if given[0] == "(" else "()")
    )
    result = sum([each.planes for each in results], ())
    module = e.layout.module

    if target == "vprintf" and target not in module.functions:
        text, arguments = parameters
        return e.move(result[:1] or e.carry, e.emit("print", text.planes[:2], arguments.planes[:2]))
    if target == "__assertfail":
        return e.do("fail_assertion", e.extend(parameters[0].planes[:2], False))
    if e.find(target):
        e.layout.include_pointer_targets()
    elif module.aliases.get(target, target) not in module.functions:
        raise UndefinedFunction(target)

    # As the callee declares them, one after another.
    planes: Value = ()
    for each in parameters:
        planes += e.zero * (-(len(result) + len(planes)) % max(each.align // 4, 1)) + each.planes
    e.do("call", e.read(target, "u64"), planes)
    e.operations[-1].results = result
    return None


def _parameter(e: Emitter, name: str) -> Local:
    if not isinstance(found := e.find(name), Local):
        raise PtxError(f"with {name}, which is not a .param")
    return found
