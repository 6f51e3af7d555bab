"""Hold an existing file's kernels against the YAML: their types by the compiler, and their order by name."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kerngen.spec.declared import VECTORS
from kerngen.spec.diagnostics.signatures import Found, kind_of, mismatch, type_in
from kerngen.spec.document import Place
from kerngen.spec.dtypes import DTYPES, DType
from kerngen.spec.existing.prototypes import Prototype, prototypes
from kerngen.spec.existing.source import Existing, c_type
from kerngen.spec.expression import Scope
from kerngen.spec.interface import MAX_ARRAY_ALIGNMENT, Array, Entry, Interface
from kerngen.spec.parameters import Parameter, Struct

# A part of each name that CUDA has for the type and its vectors.
_NARROW_SIGNS = {"float16": "half", "bfloat16": "bfloat16", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}


class Requirement(NamedTuple):
    """One line to compile after the file, and what it means if the compiler refuses that line."""

    code: str
    place: Place
    complaint: str
    knowing: Callable[[Found], str] | None = None  # a better one, from the type that the file has there
    defines: str | None = None  # the __constant__ variable that it adds

    def explain(self, log: str) -> str:
        if self.knowing and (found := type_in(log)):
            return self.knowing(found)
        said = next(text for text in log.splitlines() if "error" in text)
        return f"{self.complaint}\nThe compiler says: {said}"


def default_symbol(entry: Entry, position: int) -> str:
    """Of the variable that holds a parameter's default argument."""
    return f"{entry.symbol}_default{position}"


@cache
def preamble() -> str:
    """To come before the file, whose macros could rewrite it."""
    return Path(__file__).with_name("signature.h").read_text(encoding="utf-8")


def kernel_tag(symbol: str, function: str) -> str:
    """This instantiates a template, and spells its mangled name out. Taking its address changes its code."""
    tag = f"__global__ void {symbol}"
    return f"template <auto> {tag}() {{}} template {tag}<&{function}>();"


def requirements(existing: Existing, interface: Interface, functions: Mapping[str, str]) -> list[Requirement]:
    """`functions` gives the C++ name behind each kernel's symbol."""
    found = list(_narrow_floats(existing, interface))
    for name, text in existing.macros.items():  # in a branch that only the compiler can decide
        wanted = f'"{name}"' if text is None else f"KERNGEN_EXPANDED({text})"
        test = f"static_assert(kerngen_check::kerngen_same(KERNGEN_EXPANDED({name}), {wanted}));"
        found.append(Requirement(test, existing.defines[name].place, f"the file redefines {name}."))
    for name, array in interface.arrays.items():
        found += _constant(name, array, existing.scope) if array.constant else []
    lines = [line for line in existing.lines if not line.directive]
    text, code = "".join(line.text for line in lines), "".join(line.code for line in lines)
    for entry in interface.entries.values():
        declared = list(prototypes(text, function := functions[entry.symbol]))
        _check_order(code, entry, function, declared)
        found += _Checks(entry, function, interface).all(declared)
    return found


def _narrow_floats(existing: Existing, interface: Interface) -> Iterator[Requirement]:
    """Tell signature.h of those that the YAML or the file names."""
    entries = interface.entries.values()
    given = {each.dtype for entry in entries for each in entry.given} | {
        array.dtype for array in interface.arrays.values()
    }
    words = " ".join(existing.usage.read)
    for name, sign in _NARROW_SIGNS.items():
        if (dtype := DTYPES[name]) in given or sign in words:
            trait, kind = "template <> struct kerngen_check::kerngen", f"kerngen_kind = '{kind_of(dtype)}'"
            code = f"{trait}_narrow<struct {dtype}> {{ static constexpr char {kind}; }};"
            for count in (2, 4) if dtype.size == 1 else ():
                packed = dtype.c_type.replace("fp8", f"fp8x{count}")
                code += f" {trait}_packed<struct {packed}> {{ using kerngen_part = {dtype}; }};"
            yield Requirement(
                code, Place(existing.file, 1), f"the file has its own {dtype}, which is not CUDA's."
            )


def _constant(name: str, array: Array, scope: Scope) -> Iterator[Requirement]:
    shape, item = array.declaration.shape, array.dtype.size
    fits = f"sizeof({name}) >= {array.constant * item}"
    typed = _pointer(f"decltype(&{name})", array.dtype, MAX_ARRAY_ALIGNMENT, written=True)
    wanted = f"__constant__ {c_type(array.dtype)} {name}[{array.constant}]"
    yield Requirement(f"static_assert({fits} && {typed});", shape.place, f"the file must declare {wanted}.")

    # The array is copied without gaps, so rows in the file must be the shape's.
    inner = (shape.items(scope) or [shape, shape])[1:]
    if inner:
        known = all(extent.names <= scope.keys() for extent in inner)
        row = item * math.prod(extent.integer(scope) for extent in inner) if known else item
        test = f"static_assert(sizeof({name}[0]) == {item} || sizeof({name}[0]) == {row});"
        yield Requirement(
            test, shape.place, f"the rows of {name} in the file are not those of its shape here."
        )


class _Checks:
    """The lines for one kernel."""

    def __init__(self, entry: Entry, function: str, interface: Interface) -> None:
        self._entry, self._function, self._interface = entry, function, interface
        self._kernel = f"kerngen_check::kerngen_kernel<decltype(&{function})>"
        self._structs = 0

    def all(self, declared: Sequence[Prototype]) -> Iterator[Requirement]:
        entry, function, kernel = self._entry, self._function, self._kernel
        absent = f"the file has no single kernel {function}. Name it, with any <>, under 'entry'."
        yield self._need(f"static_assert({kernel}::kerngen_count >= 0);", absent)

        count, listed = len(entry.arguments), ", ".join(each.name for each in entry.arguments)
        defaults = next(filter(None, (list(self._defaults(each)) for each in declared)), [])
        complaint = f"{function} does not take {count} parameter(s): {listed}."
        yield self._need(
            _test(f"{kernel}::kerngen_count == {count + len(defaults)}", f"{kernel}::kerngen_type"),
            complaint,
            lambda found: f"{complaint} It takes {found.spelling.removeprefix('void ')}.",
        )
        for index, argument in enumerate(entry.arguments):
            yield from self._item(
                f"{kernel}::kerngen_at<{index}>", argument, f"parameter {index + 1} of {function}"
            )
        yield from defaults
        for symbol, variable in entry.variables.items():
            undeclared = f"the file declares no __constant__ variable {symbol}."
            yield self._need(f"static_assert(sizeof({symbol}) > 0);", undeclared)
            yield from self._item(f"decltype({symbol})", variable, f"the __constant__ variable {symbol}")

        yield self._need(kernel_tag(entry.symbol, function), absent)

    def _item(
        self, found: str, given: Parameter | Struct, subject: str, depth: int = 0
    ) -> Iterator[Requirement]:
        """`found` is the C++ for the type that the file has there."""
        if isinstance(given, Struct) and not given.vector:
            yield from self._struct(found, given, subject, depth)
            return
        yield self._need(
            _test(_condition(found, given, self._interface), found),
            f"{subject} does not match {given.declared}.",
            lambda actual: (
                f"{subject} is `{actual.spelling}`, but {mismatch(given, self._interface, actual)}"
            ),
        )

    def _struct(self, found: str, given: Struct, subject: str, depth: int) -> Iterator[Requirement]:
        """Only a function can take a struct apart."""
        self._structs += 1
        members = [f"kerngen_member{self._structs}_{number}" for number in range(len(given.members))]
        shape = f"{subject} is not a struct of {', '.join(each.name for each in given.members)}"
        opening = "{" if depth else f"inline __device__ void {self._entry.symbol}_struct{self._structs}() {{"
        whole = f"kerngen_check::kerngen_any<{found}>()"
        yield self._need(f"{opening} auto& [{', '.join(members)}] = {whole};", f"{shape}.")
        for number, (member, each) in enumerate(zip(members, given.members, strict=True), 1):
            within = f"member {number} of the struct that is {subject}"
            yield from self._item(f"decltype({member})", each, within, depth + 1)
        layout = f"sizeof({found}) == {given.size} && alignof({found}) == {given.align}"
        yield self._need(
            f"static_assert({layout}); }}", f"{shape} with the usual padding, which has {given.size} bytes."
        )

    def _defaults(self, declared: Prototype) -> Iterator[Requirement]:
        """The compiler works out each default that 'args' leaves out, under the kernel's own template."""
        omitted = list(enumerate(declared.parameters))[len(self._entry.arguments) :]
        if not all(each.default for _, each in omitted):
            return
        name, bracket, rest = self._function.partition("<")
        spaces = name.split("::")[:-1]
        using = "".join(
            f"using namespace {'::'.join(spaces[:n])}; " for n, each in enumerate(spaces, 1) if each
        )
        for at, each in omitted:
            symbol, kind = default_symbol(self._entry, at), f"{self._kernel}::kerngen_at<{at}>"
            body = f"{using}return {_as_constant(each.default)};"
            value = f"constexpr __host__ __device__ {kind} {symbol}_value() {{ {body} }}"
            variable = f"__constant__ kerngen_check::kerngen_default<{kind}> {symbol}"
            yield Requirement(
                f"{declared.template} {value} {variable}({symbol}_value{bracket}{rest}());",
                self._entry.declaration.place,
                f"the default of parameter {at + 1} of {self._function}, {each.default}, is not known when "
                "compiling. List its value in 'args'.",
                defines=symbol,
            )

    def _need(self, code: str, complaint: str, knowing: Callable[[Found], str] | None = None) -> Requirement:
        return Requirement(code, self._entry.declaration.place, complaint, knowing)


def _as_constant(default: str | None) -> str:
    """CUDA's makers of vectors, such as make_uint3, are not constexpr."""
    return re.sub(rf"(?:::)?\bmake_({'|'.join(VECTORS)})\b", r"kerngen_check::kerngen_make<\1>", str(default))


def _test(condition: str, found: str) -> str:
    return f"static_assert(kerngen_check::kerngen_found<({condition}), {found}>::kerngen_fits);"


def _condition(found: str, given: Parameter | Struct, interface: Interface) -> str:
    """In C++, on the type that was found."""
    if isinstance(given, Struct):
        dtype = next(member.dtype for member in given.members if isinstance(member, Parameter))
        facts = f"'{kind_of(dtype)}', {dtype.size}, {given.size}, {given.align}"
        return f"kerngen_check::kerngen_vector<{found}, {facts}>"
    if given.kind == "scalar":
        return f"kerngen_check::kerngen_scalar<{found}, '{kind_of(given.dtype)}', {given.dtype.size}>"
    if given.kind == "object":
        return f"kerngen_check::kerngen_scalar<{found}, 'u', 8>"
    if given.kind == "null":
        return f"kerngen_check::kerngen_nullable<{found}>"
    array = interface.arrays[given.name]
    is_scratch = array.declaration.role == "scratch"  # which one kernel may write, and the next only read
    align = MAX_ARRAY_ALIGNMENT if is_scratch else array.align
    pointer = f"kerngen_check::kerngen_pointee<{found}>" if given.is_table else found
    return _pointer(pointer, given.dtype, align, written=given.kind == "output" and not is_scratch)


def _pointer(found: str, dtype: DType, align: int, written: bool) -> str:
    return (
        f"kerngen_check::kerngen_pointer<{found}, '{kind_of(dtype)}', {dtype.size}, {align}, {int(written)}>"
    )


def _check_order(code: str, entry: Entry, function: str, declared: Sequence[Prototype]) -> None:
    """Types cannot tell m from n. Names can, where the file uses the YAML's and the text is plain enough."""
    definitions = [each.parameters for each in declared if each.is_definition]
    if len(definitions) != 1 or len(definitions[0]) < len(entry.arguments):
        return
    has_defaults = any(each.default for prototype in declared for each in prototype.parameters)
    if len(definitions[0]) > len(entry.arguments) and not has_defaults:
        return
    texts = [_plain(each.code) for each in definitions[0][: len(entry.arguments)]]
    _compare(entry, function, texts, entry.arguments)
    for text, argument in zip(texts, entry.arguments, strict=True):
        if isinstance(argument, Struct) and not argument.vector:
            words = "|".join(re.findall(r"\w+", text))
            bodies = re.findall(
                rf"struct\s+(?:{words})\s*\{{([^{{}}()]*)\}}|\{{([^{{}}()]*)\}}\s*(?:{words})\s*;", code
            )
            if len(set(bodies)) == 1 and len(members := _split("".join(bodies[0]))) == len(argument.members):
                _compare(entry, f"the struct of {function}", members, argument.members)


def _plain(declarations: str) -> str:
    return re.sub(r"<[^<>]*>|\[[^\]]*\]|=[^,;]*", " ", declarations)


def _split(declarations: str) -> list[str]:
    return [part for part in re.split(r"[,;]", _plain(declarations)) if re.search(r"\w", part)]


def _compare(
    entry: Entry, subject: str, declared: list[str], arguments: tuple[Parameter | Struct, ...]
) -> None:
    theirs = ["".join(re.findall(r"\w+", text)[-1:]) for text in declared]
    ours = [each.name for each in arguments]
    fold = str.lower if all(len({*map(str.lower, each)}) == len({*each}) for each in (theirs, ours)) else str
    pairs = [(fold(their), fold(our)) for their, our in zip(theirs, ours, strict=True)]
    placed = {our for their, our in pairs if their == our}  # a name that comes twice may stand in for another
    if any(their in map(fold, ours) and their not in placed for their, _ in pairs):
        raise entry.declaration.place.error(
            f"{subject} takes ({', '.join(theirs)}), but 'args' gives ({', '.join(ours)}). "
            "Reorder or rename them."
        )
