"""Lower a kernel with all that it calls."""

import re
from array import array

from kerngen.backends.emulator.image import FUNCTION_WINDOW, Chain, Image, Storage
from kerngen.backends.emulator.lowering.functions import lower_function
from kerngen.backends.emulator.lowering.layout import ALL_ONES, LANES, Layout, Relocation
from kerngen.backends.emulator.ptx.literals import BITS, PtxError, bits_of, integer
from kerngen.backends.emulator.ptx.module import Module, Variable

_NO_GUARD = -(1 << 31), False
_RECURSION_PLANES = 1 << 14  # 64 KiB for each thread

# An address, or with a mask in front one byte of it.
_POINTER = re.compile(r"(?:0x(FF0*)\()?(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d+))?\)?")


def lower_kernel(module: Module, name: str, checked: bool) -> Image:
    """Raises `PtxError`."""
    kernel = module.functions[name]
    # A matrix descriptor has no room for an array's number.
    numbers_arrays = checked and not any("wgmma" in each.body for each in module.functions.values())
    layout = Layout(module, kernel, numbers_arrays)

    names: dict[str, int] = {}
    code, starts = array("i"), {}
    chains: list[Chain] = []
    lacking: list[tuple[str, Chain]] = []
    calls = 0
    for function in layout.functions:
        lowered, start = lower_function(module.functions[function], layout), len(chains)
        starts[function] = start, lowered.planes
        lacking += [(what, chain) for what, chain in lowered.lacking]
        for each in lowered.operations:
            guard, is_inverted = each.guard or _NO_GUARD
            offset, results = each.offset + start * (each.name == "branch"), len(each.results)
            head = names.setdefault(each.name, len(names)), guard, -is_inverted, each.mode, offset
            operands = each.results + each.sources
            try:
                code.extend((*head, results, len(operands), *operands))
            except OverflowError:
                raise PtxError("a number is out of range") from None
            chains.append(each.chain)
            calls += each.name == "call"

    constants, relocations = array("I"), []
    for plane, constant in enumerate(reversed(layout.finished_constants())):
        if isinstance(constant, Relocation):
            relocations.append((plane, *constant))
            constant = 0
        constants.extend([constant] * LANES if isinstance(constant, int) else constant)

    table = [starts[name], *(starts.get(each, (-1, 0)) for each in module.functions)]
    return Image(
        list(names),
        code.tobytes(),
        array("i", [word for entry in table for word in entry]).tobytes(),
        sum(planes for _, planes in starts.values()) + _RECURSION_PLANES * bool(calls),
        constants.tobytes(),
        relocations,
        chains,
        layout.parameter_bytes,
        layout.local_bytes,
        [(*each,) for each in layout.shared.values()],
        layout.dynamic_start,
        layout.has_dynamic,
        {each.name: (*storage_of(each, module),) for each in layout.variables.values()},
        kernel.directives,
        layout.uses_grid_workspace,
        lacking,
    )


def storage_of(variable: Variable, module: Module) -> Storage:
    size, data, pointers = BITS[variable.kind] // 8, bytearray(), []
    for text in variable.values:
        if not (found := _POINTER.fullmatch(text.replace(" ", ""))):
            value = bits_of(text, variable.kind)
        else:
            mask, name, displacement = found.groups()
            name, skipped, value = module.aliases.get(name, name), len(mask or "FF") // 2 - 1, 0
            if name in module.functions:
                value = (FUNCTION_WINDOW << 32 | [*module.functions].index(name) + 1) >> 8 * skipped
            elif name in module.variables:
                pointers.append((len(data), skipped, size, name, integer(displacement or "0") & ALL_ONES))
        data += (value % (1 << 8 * size)).to_bytes(size, "little")
    return Storage(variable.space, variable.size, bytes(data), pointers)
