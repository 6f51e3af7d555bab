"""Compile a source for the emulator, and lower its kernels. A checked binary holds unoptimised PTX too."""

import hashlib
import re
from collections.abc import Mapping
from concurrent import futures
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from kerngen.backends.emulator.image import Image, Storage
from kerngen.cache_folder import parsed_once
from kerngen.compiler.ptx import compile_ptx
from kerngen.compiler.symbols import binary_symbols
from kerngen.compiler.unit import Binary, Diagnostics, Exports, Unit
from kerngen.compiler.variables import variable_symbol
from kerngen.errors import CompileError, NeedsGpuError

_FOLDER = Path(__file__).parent
_MAKERS = sorted(
    [_FOLDER / "image.py", Path(__file__), *_FOLDER.glob("ptx/*.py"), *_FOLDER.glob("lowering/*.py")]
)
_SYSTEM_CALL = re.compile(r"malloc\b|free\b|cuda|cnp|__")  # which the driver supplies
_MAX_CONSTANT_BYTES = 64 * 1024


class Images(NamedTuple):
    """One module's."""

    kernels: Mapping[str, Image]  # by symbol
    constants: Mapping[str, Storage]  # those that the host fills, by their symbols
    symbols: Mapping[str, str]  # of those, by their C++ names


def build_ptx(unit: Unit, exports: Exports, arch: str, compiler: str | None, checked: bool) -> Binary:
    """Raises `Diagnostics`, also if a kernel has instructions that the emulator lacks."""
    if not checked:
        binary = compile_ptx(unit, arch, compiler)
    else:
        with futures.ThreadPoolExecutor(1) as thread:
            second = thread.submit(compile_ptx, unit, arch, compiler, optimised=False)
            binary = compile_ptx(unit, arch, compiler)
        with suppress(Diagnostics):  # some sources compile only when their constants are folded
            binary = Binary(binary.code + b"\0" + second.result().code, binary.log, binary.key)
    images_of(binary, exports, checked)
    return binary


def images_of(binary: Binary, exports: Exports, checked: bool) -> list[Images]:
    """The optimised ones, and then the unoptimised ones if there are any that can run."""
    optimised, *others = binary.code.split(b"\0")
    symbols = binary_symbols(binary, exports)
    found = [_lowered(optimised, symbols, exports, checked)]
    _require_runnable(found[0])
    for text in others if checked else ():
        with suppress(CompileError):
            images = _lowered(text, symbols, exports, checked)
            found += [] if any(image.lacking for image in images.kernels.values()) else [images]
    return found


def _lowered(code: bytes, symbols: Mapping[str, str], exports: Exports, checked: bool) -> Images:
    def lower() -> Any:
        from kerngen.backends.emulator.lowering.kernels import lower_kernel, storage_of
        from kerngen.backends.emulator.ptx.literals import PtxError
        from kerngen.backends.emulator.ptx.module import parse_module

        try:
            module = parse_module(code.decode(errors="surrogateescape"))
            if absent := [
                *({*symbols.values()} - module.functions.keys()),
                *({*names} - module.variables.keys()),
            ]:
                raise Diagnostics(f"error: the compiled code has no {absent[0]}.")
            if (
                sum(each.size for each in module.variables.values() if each.space == "const")
                > _MAX_CONSTANT_BYTES
            ):
                raise Diagnostics(f"error: it has over {_MAX_CONSTANT_BYTES:,} bytes of __constant__ data.")
            kernels = {symbol: (*lower_kernel(module, name, checked),) for symbol, name in symbols.items()}
            return kernels, {name: (*storage_of(module.variables[name], module),) for name in names}
        except PtxError as error:
            raise _needs_gpu("", f"The emulator cannot read its PTX: {error}.") from None

    variables = {name: variable_symbol(code, name) for name in exports.constants}
    names = [*variables.values()]
    kernels, constants = parsed_once(
        [hashlib.sha256(code).hexdigest(), symbols, names, checked], _MAKERS, lower
    )
    return Images(
        {symbol: Image(*each) for symbol, each in kernels.items()},
        {name: Storage(*each) for name, each in constants.items()},
        variables,
    )


def _require_runnable(images: Images) -> None:
    lacking = [each for image in images.kernels.values() for each in image.lacking]
    for what, chain in lacking:
        if what.endswith("()") and not _SYSTEM_CALL.match(what):
            place = "".join(f"{file}({line}): " for file, line in chain[:1])
            raise Diagnostics(f"{place}error: the function {what[:-2]} is called, but not defined.")
    if lacking:
        places = (f"{file}:{line}: {what}" for what, chain in lacking for file, line in chain[:1])
        names = ", ".join(dict.fromkeys(what for what, _ in lacking))
        raise _needs_gpu("\n".join(dict.fromkeys(places)), f"The emulator cannot run {names}.")


def _needs_gpu(log: str, reason: str) -> Diagnostics:
    error = Diagnostics(log)
    error.kind, error.advice = NeedsGpuError, f"{reason} Use a GPU."
    return error
