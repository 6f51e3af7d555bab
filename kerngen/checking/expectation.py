"""What a problem's outputs should be, and which of a kernel's are not."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kerngen.arrays.narrow import is_narrow, widened
from kerngen.checking.tolerance import Measure, Tolerance, magnitude, sample, typical
from kerngen.checking.verdict import CheckError

Arguments = Mapping[str, Any]
Arrays = Mapping[str, NDArray[Any]]

_NUDGES = 4
_FEW, _REDRAWS = 32, 15


class _Complaint(NamedTuple):
    wrong: int  # elements
    text: str


class Expectation:
    def __init__(
        self,
        reference: Callable[[Arguments], Arrays],
        arguments: Arguments,
        tolerance: Tolerance,
        redraw: Callable[[int], Arguments] | None = None,
    ) -> None:
        """`redraw` gives the same problem with other data."""
        self._given_reference, self._arguments = reference, arguments
        self._tolerance, self._redraw = tolerance, redraw
        self._narrow_inputs = {value.dtype.name for value in arguments.values() if is_narrow(value)}
        self._shifts: dict[float, dict[str, Any]] = {}
        self.outputs = self._reference(arguments)

    def mismatch(self, name: str, got: NDArray[Any], unwritten: NDArray[np.bool_] | None) -> str | None:
        """The worst element, in words, if any is wrong. A masked one may hold anything."""
        expected, counts = np.ma.getdata(self.outputs[name]), ~np.ma.getmaskarray(self.outputs[name])
        if unwritten is not None and (missed := unwritten & counts).any():
            if got.dtype.name == "float8_e4m3fn":  # its poison is the only NaN that it has
                missed &= ~np.isnan(expected)
            if missed.any():
                at = np.unravel_index(missed.argmax(), got.shape)
                element = _element(name, at)
                return f"{element} was never written, and should be {expected[at]!s}. {_share(missed)}"

        with np.errstate(all="ignore"):
            complaint = self._complaint(name, got, self._narrow_inputs)
            if complaint and self._in_float32:
                other = self._in_float32._complaint(name, got, self._narrow_inputs)
                complaint = other if other is None or other.wrong <= complaint.wrong else complaint
        return complaint.text if complaint else None

    def _reference(self, arguments: Arguments) -> Arrays:
        return {name: widened(values) for name, values in self._given_reference(arguments).items()}

    @cached_property
    def _in_float32(self) -> "Expectation | None":
        """From the same narrow inputs, widened. In their own type, NumPy rounds at every step of a sum."""

        def reference(arguments: Arguments) -> Arrays:
            return self._given_reference(_widened(arguments))

        if self._narrow_inputs:
            with suppress(CheckError):  # it may read their bits
                return Expectation(reference, _widened(self._arguments), self._tolerance, self._redraw)
        return None

    def _complaint(self, name: str, got: NDArray[Any], narrow_inputs: set[str]) -> _Complaint | None:
        expected, counts = np.ma.getdata(self.outputs[name]), ~np.ma.getmaskarray(self.outputs[name])
        allowed, advice = None, ""
        if got.dtype.kind not in "fc" and not is_narrow(got):  # integers wrap, as they do in the kernel
            differs = got != (expected if expected.dtype.kind == "f" else expected.astype(got.dtype))
            excess = np.where(differs, 2 + np.fmax(abs(got - expected.astype(float)), 0), 0)
        else:
            measure = Measure(got.dtype, self._tolerance, narrow_inputs)
            if measure.is_close(got, expected):
                return None
            error, got = measure.error(got, expected), widened(got)
            scale = np.maximum(magnitude(expected), self._usual_size(name))
            scale = np.maximum(scale, measure.sensitivity(self._shift(name, measure.nudge), expected))
            allowed = np.asarray(measure.allowance(expected, scale))
            excess = np.where(error == 0, 0, error / allowed)
            advice = measure.advice(error[counts], scale[counts])
        if not (wrong := (excess > 1) & counts).any():
            return None
        at = np.unravel_index(np.where(wrong, excess, 0).argmax(), got.shape)
        margin = f" ± {allowed[at]:.2g}" if allowed is not None and np.isfinite(expected[at]) else ""
        found = f"{_element(name, at)} is {got[at]!s}, but should be {expected[at]!s}{margin}."
        return _Complaint(int(wrong.sum()), f"{found} {_share(wrong)}{advice}")

    def _usual_size(self, name: str) -> float:
        """These results may all be small by chance, or by their data's sign, so other data has a say."""
        samples = [sample(self.outputs[name])]
        if self._redraw:
            with suppress(CheckError):
                for draw in range(_REDRAWS if samples[0].size < _FEW else 1):
                    samples.append(sample(self._reference(self._redraw(draw + 1))[name]))
        return max(typical(samples[0]), typical(np.concatenate(samples)))

    def _shift(self, name: str, nudge: float) -> Any:
        """How far results move when the inputs are nudged at random: for a sum, by the norm of its terms."""
        if nudge in self._shifts:
            return self._shifts[nudge][name]
        rng, found = np.random.default_rng(0), dict.fromkeys(self.outputs, np.zeros(()))

        def nudged(value: Any) -> Any:
            if not (isinstance(value, np.ndarray) and value.dtype.kind in "fc") or is_narrow(value):
                return value
            return np.asarray(value * (1 + rng.normal(0, nudge, value.shape)), value.dtype)

        for _ in range(_NUDGES):
            try:
                moved = self._reference({name: nudged(value) for name, value in self._arguments.items()})
            except CheckError:  # it may insist on a structure that nudging breaks
                break
            for each, expected in self.outputs.items():
                shift = np.asarray(np.ma.getdata(moved[each]) * 1.0 - np.ma.getdata(expected))
                found[each] = np.maximum(found[each], magnitude(shift))
        return self._shifts.setdefault(nudge, found)[name]


def _widened(arguments: Arguments) -> Arguments:
    return {name: widened(value) for name, value in arguments.items()}


def _element(name: str, at: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(map(str, at))}]" if at else name


def _share(wrong: NDArray[np.bool_]) -> str:
    count = int(wrong.sum())
    return f"{count:,} of {wrong.size:,} {'is' if count == 1 else 'are'} wrong."
