"""Hand a variant to a compiler, and trace its errors back to the template."""

from collections.abc import Iterator
from contextlib import contextmanager

from kerngen.compiler.cache import build
from kerngen.compiler.cuda import Output, cuda_toolchain
from kerngen.compiler.unit import Binary, Diagnostics, Unit
from kerngen.spec.variant import Variant

_LOG_LINES = 30


def unit_of(variant: Variant) -> Unit:
    return Unit(variant.source, variant.options, variant.include_dirs)


def compile_for(variant: Variant, arch: str, compiler: str | None = None, output: Output = "cubin") -> Binary:
    """Needs no GPU."""
    with traced_errors(variant):
        return build(unit_of(variant), cuda_toolchain(arch, compiler, output))


@contextmanager
def traced_errors(variant: Variant) -> Iterator[None]:
    try:
        yield
    except Diagnostics as diagnostics:
        source, line = variant.source.split("\n"), diagnostics.line
        template = variant.renderer.locate(variant.algorithm.template)
        report = [f"{variant.name} does not compile."]
        if line and line <= len(source):
            report += [f"Line {line} of its source, from {variant.origin(line) or template}:"]
            report += [f"    {source[line - 1].strip()}"]
        else:
            report += [f"Its template is {template}."]
        log = str(diagnostics).splitlines()
        report += ["The compiler says:", *log[:_LOG_LINES]]
        report += [f"... and {len(log) - _LOG_LINES} more lines."] if len(log) > _LOG_LINES else []
        raise diagnostics.kind("\n".join([*report, diagnostics.advice]).rstrip()) from None
