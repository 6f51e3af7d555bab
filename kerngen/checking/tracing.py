"""Show the emitted lines, and the template lines behind them, at which a checker saw a fault."""

import re
from contextlib import suppress
from pathlib import Path

from kerngen.backends.protocol import KernelFault
from kerngen.compiler.unit import SOURCE_NAME
from kerngen.spec.variant import Variant

_MAX_LINES = 3


def trace_fault(variant: Variant, fault: KernelFault) -> str:
    """The emulator's, with each thread's line and those that called it."""
    report = [str(fault)]
    for thread, lines in fault.sites.items():
        shown = [(file, line) for file, line in lines if not _is_arithmetic(variant, file, line)] or lines
        for depth, (file, line) in enumerate(shown[:_MAX_LINES]):
            place = f"line {_quote(variant, line)}" if file == SOURCE_NAME else _quote_header(file, line)
            report.append(f"Called from {place}" if depth else f"{thread.capitalize()} is at {place}")
    if fault.allowance:
        report.append(f"If that is meant, say why under 'check': allow: {{{fault.allowance}: REASON}}")
    return "\n".join(report)


def trace_findings(variant: Variant, findings: str) -> str:
    """compute-sanitizer's, with the lines that they mention."""
    lines = list(dict.fromkeys(re.findall(rf"\b{re.escape(SOURCE_NAME)}:(\d+)", findings)))
    return "\n".join([findings, *(f"Line {_quote(variant, int(line))}" for line in lines[:_MAX_LINES])])


def _quote(variant: Variant, line: int) -> str:
    origin, text = variant.origin(line), "".join(variant.source.split("\n")[line - 1 : line])
    return f"{line} of its source{f', from {origin}' if origin else ''}:\n    {text.strip()}"


def _quote_header(file: str, line: int) -> str:
    with suppress(OSError, IndexError):
        return (
            f"{file}:{line}:\n    {Path(file).read_text('utf-8', 'replace').split(chr(10))[line - 1].strip()}"
        )
    return f"{file}:{line}."


def _is_arithmetic(variant: Variant, file: str, line: int) -> bool:
    """That of complex numbers and textures is kerngen's own, and never the culprit."""
    origin = variant.origin(line) if file == SOURCE_NAME else None
    return origin is not None and origin.file.name == "types.cu.j2"
