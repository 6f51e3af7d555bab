"""What the shape of unoptimised code tells of its source."""

import re
from collections.abc import Iterator, Sequence

from kerngen.backends.emulator.ptx.literals import integer
from kerngen.backends.emulator.ptx.module import Module
from kerngen.backends.emulator.ptx.statements import Statement

Subscript = tuple[str, int, int]  # the register with a distance into a row, the row's bytes, and one step's

_MAX_DIMENSIONS = 8


def local_extents(module: Module, depot: str, size: int, body: Sequence[Statement]) -> dict[int, int]:
    """Only in unoptimised code does each variable have a part of the depot to itself, up to the next one."""
    if not module.is_unoptimised:
        return {}
    taken = (each.operands[2] for each in body if len(each.operands) == 3 and each.operands[1] == "%SP")
    starts = sorted({*module.local_places.get(depot, ()), *map(integer, taken)})
    return {start: end - start for start, end in zip(starts, [*starts[1:], size], strict=False)}


def closing_brace(body: Sequence[Statement]) -> int:
    """The first instruction of the last line. A `return` statement jumps past it."""
    instructions = [at for at, each in enumerate(body) if each.mnemonic[0].isalpha()][-2:]
    ending = [(body[at].mnemonic, body[at].chain) for at in instructions]
    if not ending or ending[-1][0] != "ret":
        return -1
    return instructions[0 if ending[0] == ("bra.uni", ending[-1][1]) else -1]


def subscripts(body: Sequence[Statement]) -> dict[int, list[Subscript]]:
    """For each access that may be `a[i][j]`, the indices that must stay within their rows.

    Its address is a base, plus i times a row's bytes, plus j times fewer. So is that of `(&a[i][0])[j]`,
    which only the source's text can tell from it.
    """
    sums: dict[str, tuple[str, str]] = {}
    steps: dict[str, int] = {}

    def indices(address: str) -> Iterator[Subscript]:
        for _ in range(_MAX_DIMENSIONS):
            row, distance = sums.get(address, ("", ""))
            if row not in sums or distance not in steps:
                return
            size, step, address = steps.get(sums[row][1], 0), steps[distance], row
            if step < size < 1 << 31 and size % step == 0:
                yield distance, size, step

    found, latest = {}, ""
    for at, (mnemonic, operands, _, _, place) in enumerate(body):
        if place != latest:  # a row from an earlier statement is a pointer, which may go on
            sums.clear()
            latest = place
        match mnemonic, operands:
            case "add.s64", [result, base, distance]:
                sums[result] = base, distance
            case "shl.b64" | "mul.lo.s64", [result, _, factor] if re.fullmatch(r"[1-9][0-9]{0,8}", factor):
                steps[result] = 1 << int(factor) % 64 if mnemonic == "shl.b64" else int(factor)
            case "cvt.s64.s32" | "cvt.u64.u32", [result, _]:
                steps[result] = 1
            case _ if mnemonic.startswith(("ld.", "st.")) and len(operands) == 2:
                found[at] = [*indices(re.split(r"[+\]]", operands[mnemonic[0] == "l"][1:])[0])]
    return found
