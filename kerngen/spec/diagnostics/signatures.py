"""Say how a kernel's parameter differs from what the YAML gives it, and what to write."""

import re
from typing import NamedTuple

from kerngen.spec.declared import VECTORS
from kerngen.spec.dtypes import DTYPES, DType
from kerngen.spec.interface import Interface
from kerngen.spec.parameters import Parameter, Struct

# The compiler names a type only in an error, so signature.h makes one of this form.
_REPORT = re.compile(r'Report<[^,]*, ((?:\d+, ){6})(.*?) ?>" has no member')

# As in signature.h. Any other dtype's is the first letter of its name.
_NARROW_KINDS = {"float16": "H", "bfloat16": "B", "float8_e4m3fn": "4", "float8_e5m2": "5"}


class Found(NamedTuple):
    """A type in an existing file. All but its spelling and levels are about what lies behind the pointers."""

    spelling: str
    levels: int  # of pointers
    element: DType | None  # of a number or a vector
    elements: int
    align: int
    is_const: bool


def kind_of(dtype: DType) -> str:
    return _NARROW_KINDS.get(dtype.name, dtype.name[0])


def type_in(log: str) -> Found | None:
    """The one that the first failed test of signature.h was about."""
    if not (report := _REPORT.search(log)):
        return None
    levels, kind, size, elements, align, is_const = map(int, report[1].split(",")[:-1])
    letter = {"e": "i", "c": ""}.get(chr(kind), chr(kind))
    element = next((each for each in DTYPES.values() if (kind_of(each), each.size) == (letter, size)), None)
    spelling = re.sub(r" (?=\*|\[)", "", report[2].replace("__restrict__", "")).strip()
    return Found(spelling, levels, element, elements, align, bool(is_const))


def mismatch(given: Parameter | Struct, interface: Interface, found: Found) -> str:
    """To follow "parameter 1 is `TYPE`, but"."""
    if "CUtensorMap" in found.spelling:
        return "kerngen cannot make a tensor map. It can only pass null for a pointer to one."
    if isinstance(given, Struct):
        return f"'args' gives {given.name}.{_as_vector(found)}"
    name = given.name
    if given.kind == "null":
        return "'args' gives a null pointer."
    if given.kind == "object":
        return f"`{name}` is a texture, which needs a cudaTextureObject_t."
    if given.kind != "scalar":
        return _pointer_mismatch(given, interface, found)
    if found.levels or "[" in found.spelling:
        return f"`{name}` is a number."
    is_declared = name in interface.scalars and not given.value
    complaint = f"`{name}` is {'declared' if is_declared else 'passed'} as {given.dtype.name}."
    if found.element is None:
        return f"{complaint} For a struct, list its members as 'struct: [...]'."
    wanted = found.element.name
    if found.elements == 2 and given.dtype.is_complex and found.element.blas:
        wanted = f"complex{16 * found.element.size}"
    elif found.elements > 1:
        return f"{complaint}{_as_vector(found)}"
    advice = f"Declare it as {wanted}." if is_declared else f"List it as '{name}: {wanted}'."
    return f"{complaint} {advice}"


def _pointer_mismatch(given: Parameter, interface: Interface, found: Found) -> str:
    name, dtype, element = given.name, given.dtype, found.element
    if not found.levels:
        complaint = f"`{name}` is an array, which is passed as a pointer."
        if "[" in found.spelling:
            return f"{complaint} To copy it there, give it 'constant'."
        is_texture = element == DTYPES["uint64"]
        return f"{complaint} If that is a texture object, give it 'texture'." if is_texture else complaint
    if found.levels != 1 + given.is_table:
        if given.is_table:
            return f"'args' gives an array of pointers. List it as '{name}'."
        return f"'args' gives one pointer. List it as 'pointers: {name}'."
    if given.kind == "output" and found.is_const:
        return f"`{name}` is an output, which needs a writable pointer. Declare it as 'in'."

    complaint, align = f"`{name}` is declared as {dtype.name}", interface.arrays[name].align
    if element is None:
        return (
            f"{complaint}, at an alignment of {align}. For this struct, declare the type of its members, "
            f"or uint8 if they differ, with 'align: {found.align}'."
        )
    is_raw = dtype.is_narrow and element.size == 4 and found.elements > 1
    if found.align > align and (element == dtype.real or is_raw):
        return f"{complaint}, at an alignment of {align}. Give it 'align: {found.align}'."
    aligned = f", with 'align: {found.align}'" if found.align > max(align, element.size) else ""
    return f"{complaint}. Declare it as {element.name}{aligned}."


def _as_vector(found: Found) -> str:
    shape = found.element and found.element.name, found.elements
    vector = next((name for name, each in VECTORS.items() if each == shape), None)
    if found.levels or not vector:
        return ""
    return f" List it as '{vector}: [{', '.join('xyzw'[: found.elements])}]', with a value for each."
