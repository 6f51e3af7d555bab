"""From the types of a kernel's parameters to the YAML's arguments, and to the list that passes them."""

import keyword
import re
from dataclasses import dataclass, field

from kerngen.drafting.kernel import Kernel
from kerngen.drafting.signature import Typed
from kerngen.spec.declared import VECTORS
from kerngen.spec.diagnostics.marks import MARK
from kerngen.spec.dtypes import DTYPES
from kerngen.spec.reading.parse import RESERVED

# YAML, a kernel's `args` or a problem gives these another meaning.
_SPECIAL = {
    *("true", "false", "yes", "no", "on", "off", "null", "none", "nullptr", MARK.lower()),
    *("auto", "struct", "constant", "pointers", "when", "inputs", "rng"),
}
_COMPLEX = re.compile(r"(?i)complex")
_MOST_LANES = 16  # of an array within a struct that is passed by value


@dataclass
class Argument:
    name: str
    dtype: str
    role: str = ""  # of an array
    keys: dict[str, str] = field(default_factory=dict)  # its others
    note: str = ""


class Names:
    """Gives each name once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_]", "_", wanted.rpartition("::")[2]).lstrip("_")
        name = name if name[:1].isalpha() else f"value{name}"
        while name in self._taken | RESERVED or keyword.iskeyword(name) or name.lower() in _SPECIAL:
            name += "_"
        self._taken.add(name)
        return name


class Arguments:
    def __init__(self, kernel: Kernel, parameters: list[Typed], constants: list[Typed]) -> None:
        self._kernel, self.names = kernel, Names()
        self.declared: list[Argument] = []
        self.items = [self._item(each) for each in parameters]

        variables = []
        for each in constants:
            if each.count > 1 and not each.pointers and "::" not in each.name:
                self._array(each, "in").keys["constant"] = str(each.count * self._contents(each)[1])
            else:
                variables.append(f'"{each.name}": {self._item(each)}')
        self.items += [f"{{constant: {{{', '.join(variables)}}}}}"] * bool(variables)

    def _item(self, typed: Typed) -> str:
        dtype, lanes = typed.numbers
        if typed.pointers:
            name = self._array(typed, self._role(typed)).name
            return name if typed.pointers == 1 else f"{{pointers: {name}}}"
        if "cudaTextureObject_t" in typed.spelling:
            return self._texture(typed).name
        if typed.count > 1:
            if typed.count > _MOST_LANES:
                return self._scalar(typed.name, MARK, f"an array of {typed.count}, which is too long to list")
            parts = [
                Typed(**{**vars(typed), "name": f"{typed.name}{at}", "count": 1}) for at in range(typed.count)
            ]
            return f"{{struct: [{', '.join(map(self._item, parts))}]}}"
        if complex_type := _complex_type(typed):
            return self._scalar(typed.name, complex_type)
        if dtype and typed.element in VECTORS:
            members = [self._scalar(f"{typed.name}_{lane}", dtype) for lane in "xyzw"[:lanes]]
            return f"{{{typed.element}: [{', '.join(members)}]}}"
        if typed.members:
            return f"{{struct: [{', '.join(map(self._item, typed.members))}]}}"
        return self._scalar(typed.name, dtype or MARK, typed.element * (typed.is_enum or not dtype))

    def _scalar(self, name: str, dtype: str, note: str = "") -> str:
        self.declared.append(Argument(self.names.new(name), dtype, note=note))
        return self.declared[-1].name

    def _array(self, typed: Typed, role: str) -> Argument:
        dtype, each = self._contents(typed)
        array = Argument(self.names.new(typed.name), dtype, role, {"shape": MARK})
        if typed.pointers and dtype != MARK and typed.align > DTYPES[dtype].size:
            array.keys["align"] = str(typed.align)
        if each > 1 or dtype == MARK:
            array.note = typed.element + f", of which each is {each} elements here" * (each > 1)
        elif typed.pointers > 1:
            array.note = "passed as pointers to its rows, or whatever its first axis counts"
        self.declared.append(array)
        return array

    def _contents(self, typed: Typed) -> tuple[str, int]:
        """The dtype of an array of these, and how many of that make one. A mixed struct is bytes."""
        if complex_type := _complex_type(typed):
            return complex_type, 1
        if typed.numbers[0]:
            return str(typed.numbers[0]), typed.numbers[1]
        if typed.element == "void":
            return MARK, 1
        kinds = {MARK if each.pointers else self._contents(each)[0] for each in typed.members}
        dtype = kinds.pop() if len(kinds) == 1 and MARK not in kinds else "uint8"
        return dtype, typed.size // DTYPES[dtype].size

    def _texture(self, typed: Typed) -> Argument:
        fetch = re.search(rf"\btex(\w+)\s*<([^<>]*)>\s*\([\w.\s]*\b{typed.name}\b", self._kernel.code)
        texel = Typed(typed.name, "", element=fetch[2].strip() if fetch else "void")
        array = (
            self._array(texel, "in")
            if texel.numbers[0]
            else self._array(Typed(typed.name, "", element="void"), "in")
        )
        array.keys["texture"] = "{filter: point}" if fetch and fetch[1] == "2D" else "true"
        return array

    def _role(self, typed: Typed) -> str:
        """From its uses in the kernel's own body. If any is not plain indexing, it may do both."""
        if typed.is_const:
            return "in"
        body, roles = self._kernel.body, set()
        index = r"(?:\s*\[(?:[^][]|\[(?:[^][]|\[[^][]*\])*\])*\])+(?:\s*\.\s*\w+)*"
        for use in re.finditer(
            rf"(&|\+\+|--)?\s*(?:\w+\s*\.\s*)?\b{typed.name}\b({index})?\s*(=(?!=)|[-+*/%|&^]=|<<=|>>=|\+\+|--)?",
            body,
        ):
            is_plain = use[2] and (not use[1] or body[use.start() - 1] == "&")
            roles.add("inout" if not is_plain else {None: "in", "=": "out"}.get(use[3], "inout"))
        return roles.pop() if len(roles) == 1 else "inout"


def _complex_type(typed: Typed) -> str:
    """`cuComplex` is a `float2` to the compiler, so only its spelling tells."""
    if typed.element in ("float2", "double2") and _COMPLEX.search(typed.spelling):
        return "complex64" if typed.element == "float2" else "complex128"
    return ""
