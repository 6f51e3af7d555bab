"""Compile a large variant's kernels side by side, so that a first call waits only for the slowest."""

import os
from collections.abc import Sequence
from concurrent import futures
from dataclasses import replace
from functools import partial

from kerngen.compiler.cache import build, is_built
from kerngen.compiler.nvcc import Nvcc
from kerngen.compiler.symbols import holds_only
from kerngen.compiler.unit import Binary, Diagnostics, Toolchain
from kerngen.runtime.binaries.compilation import unit_of
from kerngen.spec.rendering.declarations import without_kernels
from kerngen.spec.variant import Variant

# In characters. With a shorter source, the compiler takes about as long to start as to compile.
_LEAST_SOURCE = 20_000


def separate_binaries(variant: Variant, symbols: Sequence[str], toolchain: Toolchain) -> dict[str, Binary]:
    """One for each of these kernels, or none if the whole variant should be built instead."""
    # NVRTC makes variables of constants, so its kernels would nearly always seem to share some.
    if not (isinstance(toolchain, Nvcc) and _is_worth_it(variant)):
        return {}
    if is_built(unit := unit_of(variant), toolchain):
        return {}
    everyone = {entry.symbol for entry in variant.interface.entries.values()}
    units = [replace(unit, source=without_kernels(unit.source, everyone - {each})) for each in symbols]
    try:
        with futures.ThreadPoolExecutor(os.cpu_count()) as threads:
            binaries = list(threads.map(partial(build, toolchain=toolchain), units))
    except Diagnostics:  # which the whole will give too, in terms of the source that users can see
        return {}
    except RuntimeError:  # Python starts no pool once the main thread has ended
        return {}
    # Each binary has its own copy of a variable, so kernels could no longer share it.
    return dict(zip(symbols, binaries, strict=True)) if all(map(holds_only, binaries, symbols)) else {}


def _is_worth_it(variant: Variant) -> bool:
    is_template, interface = variant.algorithm.defines is None, variant.interface
    has_constants = any(array.constant for array in interface.arrays.values())
    is_plain = not any(entry.variables or entry.is_cooperative for entry in interface.entries.values())
    is_large = is_template and len(interface.entries) > 1 and len(variant.source) >= _LEAST_SOURCE
    return is_large and is_plain and not has_constants and (os.cpu_count() or 1) > 1
