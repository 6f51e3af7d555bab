"""Hand a variant to a compiler, and trace its errors back to the template."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from kerngen.compiler.cache import build
from kerngen.compiler.cuda import cuda_toolchain
from kerngen.compiler.unit import SOURCE_NAME, Binary, Diagnostics, Exports, Output, Unit
from kerngen.device import MULTIPROCESSORS
from kerngen.errors import NeedsGpuError
from kerngen.spec.existing.signature import preamble
from kerngen.spec.variant import Variant

_SOURCE_LINE = re.compile(rf"^{re.escape(SOURCE_NAME)}:(\d+)", re.M)
_LOG_LINES = 30
_MOST_SHARED = max(limits.shared for limits in MULTIPROCESSORS.values())


def unit_of(variant: Variant) -> Unit:
    source, checks_from = variant.source, 0
    if variant.requirements:
        checks = "".join(f"{requirement.code}\n" for requirement in variant.requirements)
        checks_from = source.count("\n") + 1
        source = f'#line 1 "signature.h"\n{preamble()}#line 1 "{SOURCE_NAME}"\n{source}{checks}'
    return Unit(source, variant.options, variant.include_dirs, bool(variant.functions), checks_from)


def exports_of(variant: Variant) -> Exports:
    entries, arrays = variant.interface.entries.values(), variant.interface.arrays.values()
    constants = [array.symbol for array in arrays if array.constant]
    constants += [symbol for entry in entries for symbol in entry.variables]
    constants += [requirement.defines for requirement in variant.requirements if requirement.defines]
    return Exports(
        {
            entry.symbol: _MOST_SHARED if entry.extern_shared else entry.dynamic_shared_bytes
            for entry in entries
        },
        variant.functions,
        tuple(dict.fromkeys(constants)),
        tuple(entry.symbol for entry in entries if entry.is_cooperative),
        tuple(entry.symbol for entry in entries if entry.is_dependent),
    )


def compile_for(variant: Variant, arch: str, compiler: str | None = None, output: Output = "cubin") -> Binary:
    """Needs no GPU."""
    with traced_errors(variant):
        unit = unit_of(variant)
        return build(unit, cuda_toolchain(arch, compiler, output, prefers_nvcc=unit.has_host_code))


@contextmanager
def traced_errors(variant: Variant) -> Iterator[None]:
    try:
        yield
    except Diagnostics as diagnostics:
        if diagnostics.kind is NeedsGpuError:
            places = _SOURCE_LINE.sub(lambda at: str(variant.origin(int(at[1])) or at[0]), str(diagnostics))
            raise NeedsGpuError(f"{diagnostics.advice}\n{places}".rstrip()) from None
        variant.refuse_textures_in(str(diagnostics))
        source, line = variant.source.split("\n"), diagnostics.line
        if line and 0 <= line - len(source) < len(variant.requirements):
            requirement = variant.requirements[line - len(source)]
            message = f"in {variant.name}, {requirement.explain(str(diagnostics))}\n{diagnostics.advice}"
            raise requirement.place.error(message.rstrip()) from None

        report = [f"{variant.name} does not compile."]
        if line and line <= len(source):
            report += [f"Line {line} of its source, from {variant.origin(line) or variant.file}:"]
            report += [f"    {source[line - 1].strip()}"]
        else:
            report += [f"It comes from {variant.file}."]
        log = str(diagnostics).splitlines()
        report += ["The compiler says:", *log[:_LOG_LINES]]
        report += [f"... and {len(log) - _LOG_LINES} more lines."] if len(log) > _LOG_LINES else []
        raise diagnostics.kind("\n".join([*report, diagnostics.advice]).rstrip()) from None
