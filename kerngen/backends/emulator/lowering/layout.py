"""Where one kernel's constants, parameters and shared arrays lie, and what else of its module it uses."""

import re
from typing import NamedTuple

from kerngen.backends.emulator.image import FUNCTION_WINDOW, OFFSET_BITS, RESERVED_SHARED, SHARED_ARRAYS
from kerngen.backends.emulator.ptx.literals import PtxError
from kerngen.backends.emulator.ptx.module import Function, Module, Variable

Value = tuple[int, ...]  # planes, low word first

LANES = 32
ALL_ONES = 0xFFFF_FFFF


class Relocation(NamedTuple):
    """One word of the address of a module's variable, which is known only once that is loaded."""

    name: str
    displacement: int
    word: int


class SharedArray(NamedTuple):
    name: str
    number: int  # which its addresses carry above their offset, so that an overrun into the next one shows
    offset: int
    size: int


# The same in all lanes, a word for each lane, or a word of an address.
Constant = int | tuple[int, ...] | Relocation


class Layout:
    def __init__(self, module: Module, kernel: Function, numbers_arrays: bool) -> None:
        self.module, self._numbers_arrays = module, numbers_arrays
        self.constants: list[Constant | None] = []  # plane -1 first
        self.parameters: dict[str, int] = {}
        self.parameter_bytes = self.local_bytes = 0
        for parameter in kernel.parameters:
            self.parameters[parameter.name] = start = (
                self.parameter_bytes + -self.parameter_bytes % parameter.align
            )
            self.parameter_bytes = start + parameter.size
        self.cluster = (*kernel.directives.get("reqnctapercluster", ()), 1, 1, 1)[:3]
        self.functions = [kernel.name]  # it grows while they are lowered
        self.variables: dict[str, Variable] = {}  # in global and constant memory
        self.shared: dict[str, SharedArray] = {}
        self.static_end = RESERVED_SHARED
        self.uses_grid_workspace = False
        self.has_swaps = any(".cas" in each.body for each in module.functions.values())
        self._planes: dict[Constant, int] = {}
        self._dynamic: dict[int, int] = {}  # by constant plane, a displacement in dynamic shared memory
        self._dynamic_align = 16
        self._numbers = {name: number for number, name in enumerate(module.functions, 1)}

    @property
    def dynamic_start(self) -> int:
        return self.static_end + -self.static_end % self._dynamic_align

    @property
    def has_dynamic(self) -> bool:
        return bool(self._dynamic)

    def constant(self, value: int, words: int = 1) -> Value:
        if words == 1:
            return (self._planes.get(value & ALL_ONES) or self._plane(value & ALL_ONES),)
        return tuple([self._plane(value >> 32 * word & ALL_ONES) for word in range(words)])

    def per_lane(self, words: list[int]) -> Value:
        """Lanes past the end of the list get 0."""
        return (self._plane(tuple(word & ALL_ONES for word in [*words, *[0] * LANES][:LANES])),)

    def address(self, name: str, displacement: int) -> Value:
        """Of a function, or of a variable that is not in a frame."""
        name = self.module.aliases.get(name, name)
        if name in self._numbers:
            return self.constant(self.function_address(name), 2)
        if not (variable := self.module.variables.get(name)):
            raise PtxError(f"{name} is not defined")
        if variable.space != "shared":
            self._use(variable)
            return tuple(self._plane(Relocation(name, displacement, word)) for word in (0, 1))
        if variable.size:
            return self.constant(self.shared_address(variable) + displacement, 2)
        self._dynamic_align = max(self._dynamic_align, variable.align)
        self.constants.append(None)
        self._dynamic[len(self.constants) - 1] = displacement
        return (-len(self.constants), *self.constant(0))

    def shared_address(self, variable: Variable) -> int:
        if variable.name not in self.shared:
            # Kernels count on the luck of the assembler's order, and read a plain array as vectors.
            offset = self.static_end + -self.static_end % max(variable.align, 16)
            self.static_end = offset + variable.size
            self._add_shared(variable.name, offset, variable.size)
        array = self.shared[variable.name]
        return array.number << OFFSET_BITS | array.offset

    def reserved_address(self) -> int:
        if (name := "reserved shared memory") not in self.shared:
            self._add_shared(name, 0, RESERVED_SHARED)
        return self.shared[name].number << OFFSET_BITS

    def function_address(self, name: str) -> int:
        if name not in self.functions:
            self.functions.append(name)
        return FUNCTION_WINDOW << 32 | self._numbers[name]

    def include_pointer_targets(self) -> None:
        """Another kernel may have stored the pointer that this one calls."""
        names = {word for each in self.module.variables.values() for word in symbols_in(each)}
        for function in self.module.functions.values():
            names.update(re.findall(r"\bmov\.[ub]64\s+\S+\s+([\w$]+);", function.body))
        for name in sorted(names & self._numbers.keys()):
            self.function_address(name)

    def finished_constants(self) -> list[Constant]:
        """Dynamic shared memory comes after all static arrays, so its place is known last."""
        return [
            (self.dynamic_start + self._dynamic[at]) & ALL_ONES if each is None else each
            for at, each in enumerate(self.constants)
        ]

    def _use(self, variable: Variable) -> None:
        pending = [variable]
        while pending:
            if (each := pending.pop()).name not in self.variables:
                self.variables[each.name] = each
                pending += [self.module.variables[n] for n in symbols_in(each) if n in self.module.variables]

    def _add_shared(self, name: str, offset: int, size: int) -> None:
        number = min(len(self.shared) + 1, SHARED_ARRAYS - 1) if self._numbers_arrays else 0
        self.shared[name] = SharedArray(name, number, offset, size)

    def _plane(self, constant: Constant) -> int:
        if constant not in self._planes:
            self.constants.append(constant)
            self._planes[constant] = -len(self.constants)
        return self._planes[constant]


def symbols_in(variable: Variable) -> list[str]:
    """The names among its initial values."""
    return re.findall(r"(?<![\w$])(?!generic\()[A-Za-z_$][\w$]*", " ".join(variable.values))
