"""Say how a kernel's parameter differs from what the YAML gives it, and what to write."""

import re

from kerngen.spec.declared import VECTORS
from kerngen.spec.dtypes import DTYPES, dtype_name
from kerngen.spec.interface import Interface
from kerngen.spec.parameters import Parameter, Struct

# The compiler names a type only in an error, so signature.h makes one of this form.
_FOUND = re.compile(r'kerngen_found<(?:false|0|\(bool\)0), (.*?) ?>" has no member')
_QUALIFIERS = re.compile(r"\b(const|volatile|__restrict__)\b|\[\d*\]|[*()]")
_PACKED_FP8 = re.compile(r"(__nv_fp8)x([24])(_e\dm\d)")


def type_in(log: str) -> str | None:
    """The type that the first failed test of signature.h was about."""
    found = _FOUND.search(log)
    return re.sub(r" (?=\*|\[)", "", found[1].replace("__restrict__", "")).strip() if found else None


def mismatch(given: Parameter | Struct, interface: Interface, found: str) -> str:
    """To follow "parameter 1 is `TYPE`, but"."""
    if isinstance(given, Struct):
        return f"'args' gives {given.name}.{_as_vector(found)}"
    name, dtype = given.name, given.dtype.name
    if given.kind == "null":
        return "'args' gives a null pointer."
    if given.kind == "object":
        return f"`{name}` is a texture, which needs a cudaTextureObject_t."
    if given.kind != "scalar":
        return _pointer_mismatch(given, interface, found)
    if "*" in found or "[" in found:
        return f"`{name}` is a number."
    is_declared = name in interface.scalars and not given.value
    complaint = f"`{name}` is {'declared' if is_declared else 'passed'} as {dtype}."
    element, count = _element(found)
    if count > 1 and found in ("float2", "double2"):
        element = "complex64" if element == "float32" else "complex128"
    elif count > 1 or not element:
        return f"{complaint}{_as_vector(found)}"
    return (
        f"{complaint} Declare it as {element}."
        if is_declared
        else f"{complaint} List it as '{name}: {element}'."
    )


def _pointer_mismatch(given: Parameter, interface: Interface, found: str) -> str:
    name, dtype, levels = given.name, given.dtype, found.count("*")
    if not levels:
        advice = " To copy it there, give it 'constant'." if "[" in found else ""
        advice = (
            " If that is a texture object, give it 'texture'." if found == "unsigned long long" else advice
        )
        return f"`{name}` is an array, which is passed as a pointer.{advice}"
    if levels != 1 + given.is_table:
        if given.is_table:
            return f"'args' gives an array of pointers. List it as '{name}'."
        return f"'args' gives one pointer. List it as 'pointers: {name}'."
    if given.kind == "output" and re.match(r"[^*]*\bconst\b", found):
        return f"`{name}` is an output, which needs a writable pointer. Declare it as 'in'."

    element, count = _element(found)
    complaint, align = f"`{name}` is declared as {dtype.name}", interface.arrays[name].align
    if element is None:
        return (
            f"{complaint}, at an alignment of {align}. For a struct, declare the type of its members, "
            "or uint8 if they differ, and give its alignment under 'align'."
        )
    needed = min(DTYPES[element].size * (1 if count == 3 else count), 16)
    if needed > align and (element == dtype.real.name or (dtype.is_narrow and needed >= 8)):
        return f"{complaint}, at an alignment of {align}. Give it 'align: {needed}'."
    aligned = f", with 'align: {needed}'" if count > 1 and needed > align else ""
    return f"{complaint}. Declare it as {element}{aligned}."


def _element(found: str) -> tuple[str | None, int]:
    """The dtype of a number or of a vector's members, and how many there are."""
    bare, count = " ".join(_QUALIFIERS.sub(" ", found).split()), 1
    if bare in VECTORS:
        return VECTORS[bare]
    if packed := _PACKED_FP8.fullmatch(bare):
        bare, count = packed[1] + packed[3], int(packed[2])
    name = dtype_name(bare, c_names=True)
    return name if name in DTYPES else None, count


def _as_vector(found: str) -> str:
    if found not in VECTORS:
        return ""
    return f" List it as '{found}: [{', '.join('xyzw'[: VECTORS[found][1]])}]', with a value for each."
