"""What a problem's outputs should be, and which of a kernel's are not."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kerngen.arrays.narrow import NARROW, is_narrow, widened
from kerngen.checking.tolerance import Leeway, Measure, Tolerance, magnitude, sample, typical
from kerngen.checking.verdict import CheckError

Arguments = Mapping[str, Any]
Arrays = Mapping[str, NDArray[Any]]
Reference = Callable[[Arguments], Arrays]
Conversion = Callable[[Arguments], Arguments]  # to the same values in other types
Close = Callable[[Any, Any], NDArray[np.bool_]]
Compare = Callable[[Arrays, Arrays, Close], str | None]  # takes what a kernel gave, and what was expected

_NUDGES = 4
_ROUNDING_NUDGE = 2.0**-20
_FEW, _REDRAWS = 32, 15
_DOUBLES = "dD"


class _Complaint(NamedTuple):
    wrong: int  # elements
    text: str


class Expectation:
    def __init__(
        self,
        reference: Reference,
        arguments: Arguments,
        tolerance: Tolerance,
        redraw: Callable[[int], Arguments] | None = None,
        *,
        conversions: Sequence[Conversion] = (),
        compare: Compare | None = None,
        leeway: Leeway | None = None,
        outputs: Arrays | None = None,
        source: str | None = None,
    ) -> None:
        """`redraw` gives the same problem with other data. `outputs` is the answer, if that is known.

        The reference's answer after any one of the `conversions` will do as well as its first.
        If the reference is itself a kernel, `source` has the words that complaints end with.
        """
        self._given_reference, self._arguments = reference, arguments
        self._tolerance, self._redraw, self._leeway = tolerance, redraw, leeway
        self._narrow_inputs = {value.dtype.name for value in arguments.values() if is_narrow(value)}
        # In their own type, NumPy rounds narrow floats at every step of a sum.
        self._conversions = [*([_widened] if self._narrow_inputs else []), *conversions]
        self._converted: dict[Conversion, Expectation | None] = {}
        self._shifts: dict[float, dict[str, Any]] = {}
        self._compare, self._source = compare, source
        self.outputs = _widened(reference(arguments) if outputs is None else outputs)

    def complaint(self, got: Arrays, unwritten: Mapping[str, NDArray[np.bool_]]) -> str | None:
        """What is wrong with these outputs, if anything. A comparison function needs all of them."""
        if self._compare is None or not got:
            return next(filter(None, (self.mismatch(n, got[n], unwritten.get(n)) for n in got)), None)
        for name, places in unwritten.items():
            if complaint := self._unwritten(name, got[name], places):
                return complaint
        complaint = self._compare(got, self.outputs, self._close)
        is_wrong = complaint and all(self._compare(got, each.outputs, self._close) for each in self._others())
        return self._with_source(complaint) if complaint and is_wrong else None

    def mismatch(self, name: str, got: NDArray[Any], unwritten: NDArray[np.bool_] | None) -> str | None:
        """The worst element, in words, if any is wrong. A masked one may hold anything."""
        if unwritten is not None and (missed := self._unwritten(name, got, unwritten)):
            return missed
        with np.errstate(all="ignore"):
            measure = self._measure(got.dtype, name)
            if (complaint := self._complaint(name, got, measure)) is None:
                return None
            for each in self._others():
                if (other := each._complaint(name, got, measure)) is None:
                    return None
                complaint = other if other.wrong <= complaint.wrong else complaint
        return self._with_source(complaint.text)

    def _with_source(self, complaint: str) -> str:
        return f"{complaint}\n{self._source}" if self._source else complaint

    def _unwritten(self, name: str, got: NDArray[Any], unwritten: NDArray[np.bool_]) -> str | None:
        if not unwritten.any():
            return None
        expected, missed = np.ma.getdata(self.outputs[name]), unwritten & ~np.ma.getmask(self.outputs[name])
        if got.dtype.name == "float8_e4m3fn":  # its poison is the only NaN that it has
            missed &= ~np.isnan(expected)
        if not missed.any():
            return None
        at = np.unravel_index(missed.argmax(), got.shape)
        if self._source is not None:
            advice = "If that is meant, say: check: {allow: {unset_value: a reason}}"
            return f"{_element(name, at)} was never written. {_share(missed)} {advice}"
        return f"{_element(name, at)} was never written, and should be {expected[at]!s}. {_share(missed)}"

    def _reference(self, arguments: Arguments) -> Arrays:
        return _widened(self._given_reference(arguments))

    def _others(self) -> Iterator["Expectation"]:
        for convert in self._conversions:
            if convert not in self._converted:
                self._converted[convert] = self._after(convert)
            if other := self._converted[convert]:
                yield other

    def _after(self, convert: Conversion) -> "Expectation | None":
        def reference(arguments: Arguments) -> Arrays:
            return self._given_reference(convert(arguments))

        with suppress(CheckError):  # it may read their bits
            given = convert(self._arguments), self._tolerance, self._redraw
            return Expectation(reference, *given, leeway=self._leeway)
        return None

    def _measure(self, dtype: np.dtype[Any], name: str | None) -> Measure | None:
        """None for integers. A float64 output is held to float32's precision only if it rests on that."""
        if dtype.kind not in "fc" and dtype.name not in NARROW:
            return None
        tolerance = self._tolerance
        if dtype.char in _DOUBLES and (fine := tolerance.in_float64()) != tolerance:
            is_coarse = name in self._coarse_outputs if name else bool(self._coarse_outputs)
            tolerance = tolerance if is_coarse else fine
        return Measure(dtype, tolerance, self._narrow_inputs)

    @cached_property
    def _coarse_outputs(self) -> Container[str]:
        """Those that change with the input arrays of less than double precision, or all if none has more."""
        changed = {
            name: np.asarray(widened(value) * np.float32(0.75) + np.float32(0.125)).astype(value.dtype)
            for name, value in self._arguments.items()
            if is_narrow(value) or (isinstance(value, np.ndarray) and value.dtype.char in "fF")
        }
        arrays = (value for value in self._arguments.values() if isinstance(value, np.ndarray))
        if not changed or not any(value.dtype.char in _DOUBLES for value in arrays):
            return self.outputs if changed else ()
        try:
            moved = self._reference({**self._arguments, **changed})
        except CheckError:
            return self.outputs
        return {
            name
            for name, values in self.outputs.items()
            if not np.array_equal(moved[name], values, equal_nan=True)
        }

    def _close(self, got: Any, expected: Any) -> NDArray[np.bool_]:
        """For a comparison function, which may have moved the elements, so there are no sensitivities."""
        got, expected = np.broadcast_arrays(got, widened(np.asarray(expected)))
        with np.errstate(all="ignore"):
            if (measure := self._measure(got.dtype, None)) is None:
                return ~_differs(got, expected)
            scale = np.maximum(magnitude(expected), typical(sample(expected)))
            allowed = measure.allowance(expected, scale)
            if self._leeway:
                allowed = allowed + measure.margin(expected, self._leeway, None)
            return np.asarray(measure.error(got, expected) <= allowed)

    def _complaint(self, name: str, got: NDArray[Any], measure: Measure | None) -> _Complaint | None:
        expected, counts = np.ma.getdata(self.outputs[name]), ~np.ma.getmaskarray(self.outputs[name])
        allowed, advice, leeway = None, "", self._leeway
        if measure is None:
            if not (differs := _differs(got, expected) & counts).any():
                return None
            gaps = np.fmax(abs(got - expected.astype(float)), 0)
            if leeway and leeway.excuses(gaps[differs], expected[differs], got.size):
                return None
            excess = np.where(differs, 2 + gaps, 0)
        else:
            margin = measure.margin(expected, leeway, name) if leeway else 0
            if measure.is_close(got, expected, margin):
                return None
            error, got = measure.error(got, expected), widened(got)
            scale = np.maximum(magnitude(expected), self._usual_size(name))
            scale = np.maximum(scale, measure.sensitivity(self._shift(name, measure.nudge), expected))
            if margin and leeway and leeway.gain > 1:  # the sensitivity misses what large data makes chaotic
                margin = margin + 4 * self._shift(name, _ROUNDING_NUDGE)
            allowed = np.asarray(measure.allowance(expected, scale) + margin)
            excess = np.where(error == 0, 0, error / allowed)
            advice = measure.advice(error[counts], scale[counts])
        if not (wrong := (excess > 1) & counts).any():
            return None
        at = np.unravel_index(np.where(wrong, excess, 0).argmax(), got.shape)
        within = f" ± {allowed[at]:.2g}" if allowed is not None and np.isfinite(expected[at]) else ""
        found = f"{_element(name, at)} is {got[at]!s}, but should be {expected[at]!s}{within}."
        if name in self._arguments and (got == widened(self._arguments[name]))[wrong].all():
            advice = f" The kernel left {'it' if wrong.sum() == 1 else 'them'} unchanged."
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


def _differs(got: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.bool_]:
    """Integers wrap, as they do in the kernel."""
    return np.asarray(got != (expected if expected.dtype.kind == "f" else expected.astype(got.dtype)))


def _widened(arguments: Arguments) -> Arguments:
    return {name: widened(value) for name, value in arguments.items()}


def _element(name: str, at: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(map(str, at))}]" if at else name


def _share(wrong: NDArray[np.bool_]) -> str:
    count = int(wrong.sum())
    return f"{count:,} of {wrong.size:,} {'is' if count == 1 else 'are'} wrong."
