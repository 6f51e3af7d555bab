"""Where a registry's machine code comes from: a compiler, or else a bundle."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kerngen.backends import compile_unit, compiler_release, toolchain_for
from kerngen.backends.protocol import Context, Program
from kerngen.compiler.unit import Binary, Exports, Unit
from kerngen.device import Device
from kerngen.runtime.binaries.compilation import exports_of, traced_errors, unit_of
from kerngen.runtime.binaries.source_hash import source_hash
from kerngen.spec.variant import Variant


class Provenance(NamedTuple):
    """What a variant's speed rests on, besides the card."""

    compiler: str
    source: str


class Loader(ABC):
    def __init__(self) -> None:
        self._helpers: dict[tuple[Path, Context], Any] = {}
        self.programs: dict[tuple[Variant, Context], Program] = {}
        self._locks: dict[Variant, threading.Lock] = {}

    @abstractmethod
    def code(self, variant: Variant, device: Device) -> tuple[Binary, Exports]: ...

    @abstractmethod
    def helper_code(self, file: Path, device: Device) -> Binary: ...

    @abstractmethod
    def provenance(self, variant: Variant, device: Device) -> Provenance | None:
        """None if its code cannot be had."""

    def held(self, device: Device | None) -> list[Variant] | None:
        """The variants whose code can be had for this device, or for any. None stands for all."""
        return None

    def lacks(self, variant: Variant, device: Device | None) -> str | None:
        """Why its code cannot be had for this device, or for any, and what to do about that."""
        return None

    def separate_code(self, variant: Variant, symbols: Sequence[str], device: Device) -> dict[str, Binary]:
        """A binary for each of these kernels, or none if `code` would be the better way to them."""
        return {}

    def program(self, variant: Variant, context: Context, symbols: Collection[str] | None = None) -> Program:
        """Compiled and loaded once, whichever threads ask. Given symbols, it may have only those kernels."""
        key = variant, context
        if not _serves(self.programs.get(key), symbols):
            with self._locks.setdefault(variant, threading.Lock()):
                if not _serves(program := self.programs.get(key), symbols):
                    self.programs[key] = self._load(variant, context, symbols or (), program)
        return self.programs[key]

    def helper(self, file: Path, context: Context) -> Any:
        """The one kernel in a file of kerngen's own."""
        if (file, context) not in self._helpers:
            program = context.load(self.helper_code(file, context.device), helper_exports(file))
            (self._helpers[file, context],) = program.functions.values()
        return self._helpers[file, context]

    def _load(
        self, variant: Variant, context: Context, symbols: Collection[str], so_far: Program | None
    ) -> Program:
        functions = dict(so_far.functions) if so_far else {}
        lacking = sorted({*symbols} - functions.keys())
        if not (lacking and (binaries := self.separate_code(variant, lacking, context.device))):
            return context.load(*self.code(variant, context.device))
        exports = exports_of(variant)
        for symbol, binary in binaries.items():
            own = Exports({symbol: exports.dynamic_shared[symbol]}, dependent=exports.dependent)
            functions |= context.load(binary, own).functions
        return Program(None, functions, {})


def _serves(program: Program | None, symbols: Collection[str] | None) -> bool:
    if program is None:
        return False
    return program.module is not None or (symbols is not None and program.functions.keys() >= {*symbols})


class Compiling(Loader):
    def __init__(
        self, compiler: str | None, release: str | None = None, checked: bool = False, separates: bool = False
    ) -> None:
        """`release` is that of a compiler elsewhere. `checked` code is for a sanitizer.

        One that `separates` kernels has a call's code sooner, but takes more work to compile a whole variant.
        """
        super().__init__()
        self._compiler, self._release, self._checked, self._separates = compiler, release, checked, separates

    def separate_code(self, variant: Variant, symbols: Sequence[str], device: Device) -> dict[str, Binary]:
        if not self._separates or device.emulated:
            return {}
        from kerngen.runtime.binaries.separate import separate_binaries

        return separate_binaries(variant, symbols, toolchain_for(device, self._compiler))

    def code(self, variant: Variant, device: Device) -> tuple[Binary, Exports]:
        with traced_errors(variant):
            unit, exports = unit_of(variant), exports_of(variant)
            if self._checked and not device.emulated:
                unit = replace(unit, options=(*unit.options, "-lineinfo"))
            return compile_unit(unit, exports, device, self._compiler, self._checked), exports

    def helper_code(self, file: Path, device: Device) -> Binary:
        unit = Unit(file.read_text(encoding="utf-8"))
        return compile_unit(unit, helper_exports(file), device, self._compiler, self._checked)

    def provenance(self, variant: Variant, device: Device) -> Provenance:
        return Provenance(self._release or compiler_release(device, self._compiler), source_hash(variant))


def helper_exports(file: Path) -> Exports:
    return Exports({f"kerngen_{file.stem}": 0})
