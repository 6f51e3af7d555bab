"""Variants as one another's references."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache, partial

import numpy as np

from kerngen.backends.emulator.core import Order
from kerngen.backends.emulator.passes import Turn
from kerngen.checking.buffers import Buffer
from kerngen.checking.expectation import Arguments, Arrays
from kerngen.checking.growth import can_outgrow
from kerngen.checking.labels import in_layout
from kerngen.checking.layouts import lay_out
from kerngen.checking.runner import Harness, Runner, trespass
from kerngen.checking.verdict import CheckError, ProblemLabel
from kerngen.errors import BackendError
from kerngen.spec.variant import Variant

_KEPT_PROGRAMS = 32
_KEPT_BYTES, _ENTRY_BYTES = 32 << 20, 1024


class FaultError(CheckError):
    """The variant that was to give an answer failed a check."""

    def __init__(self, complaint: str, label: ProblemLabel, is_sibling: bool) -> None:
        super().__init__(complaint)
        self.label, self.is_sibling = label, is_sibling


class Answers:
    """It keeps the latest, since the variants with the same axes ask the same few about the same problems."""

    def __init__(self, harness: Harness) -> None:
        """A checking emulator must be its own, since an answer may be needed in the middle of a check."""
        self._harness = harness
        self._runner = lru_cache(_KEPT_PROGRAMS)(self._load)
        self._kept: dict[tuple[Variant, bool, bytes], Arrays] = {}
        self._kept_bytes = 0

    def of(self, variant: Variant, is_sibling: bool, label: ProblemLabel, arguments: Arguments) -> Arrays:
        """Its outputs, masked where it wrote nothing. Raises `FaultError`, and its refusals."""
        if (key := (variant, is_sibling, _digest(arguments))) in self._kept:
            return self._kept[key]
        self._kept[key] = outputs = self._run(variant, is_sibling, label, arguments)
        self._kept_bytes += _size(outputs)
        while self._kept_bytes > _KEPT_BYTES:
            self._kept_bytes -= _size(self._kept.pop(next(iter(self._kept))))
        return outputs

    def _load(self, variant: Variant, is_sibling: bool) -> Runner:
        culprit = variant.name if is_sibling else None
        self._harness.announce("set-up", None, culprit)
        return Runner(self._harness, variant, self._harness.load(variant), culprit)

    def _run(self, variant: Variant, is_sibling: bool, label: ProblemLabel, arguments: Arguments) -> Arrays:
        device, roles = self._harness.context.device, variant.definition.array_roles
        scalars = {name: arguments[name] for name in variant.interface.scalars}
        omitted = [name for name, value in arguments.items() if value is None]
        laid_out = next(lay_out(variant, device, scalars, ("dense", "offset"), omitted))
        label, outputs = in_layout(label, laid_out), {}

        def keep(buffers: Mapping[str, Buffer]) -> str | None:
            for name in (name for name, role in roles.items() if role != "in"):
                unwritten = roles[name] == "out" and buffers[name].unchanged()
                values = buffers[name].final.copy()
                outputs[name] = np.ma.masked_where(unwritten, values) if np.any(unwritten) else values
            return trespass(buffers)

        (runner := self._runner(variant, is_sibling)).start()
        number = len(Order)  # in the usual order, and with none of the runs that a first layout adds
        turn = Turn(number, number + 1, partial(can_outgrow, variant, device, scalars, label.sizes))
        if complaint := runner.examine(laid_out, arguments, {}, keep, label, turn):
            if is_sibling and self._harness.findings():  # which stay, so this process can check nothing more
                raise BackendError(complaint)
            raise FaultError(complaint, label, is_sibling)
        return outputs


def _digest(arguments: Arguments) -> bytes:
    digest = hashlib.sha256()
    for name, value in arguments.items():
        is_array = isinstance(value, np.ndarray)
        digest.update(repr((name, (value.shape, value.dtype) if is_array else value)).encode())
        digest.update(value.tobytes() if is_array else b"")
    return digest.digest()


def _size(outputs: Arrays) -> int:
    return _ENTRY_BYTES + sum(values.nbytes for values in outputs.values())
