"""How far rounding may move a result."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kerngen.arrays.narrow import NARROW, float_info, spacing, widened
from kerngen.device import Device
from kerngen.spec.variant import Variant

# Longer sums are taken in pieces, which stops their errors growing. So one term shows among millions.
_MAX_TERMS = 2**14

_NUDGE, _NARROW_NUDGE = 2.0**-10, 2.0**-6  # the second outweighs a reference's own rounding to 16 bits
_SAMPLE, _PIECE = 2**12, 2**14  # elements
_16_BITS = "float16", "bfloat16"
_LEEWAY, _MAX_LEEWAY = 4, 1 / 16


class Tolerance(NamedTuple):
    relative: float
    is_usual: bool = False  # so that it also allows for a few roundings to 16 bits
    eps: float = 0  # of the coarsest array, if `relative` is a multiple of that

    def in_float64(self) -> "Tolerance":
        """For an output that owes nothing to a coarser array."""
        eps = _eps("float64")
        return self._replace(relative=self.relative / self.eps * eps, eps=eps) if self.eps else self


class Leeway(NamedTuple):
    """For special data, which is to find gross errors. Right kernels may lose digits on it."""

    sizes: Mapping[str, float]  # of each output on ordinary data, whose errors it may still have
    gain: float = 1  # by which the inputs have grown

    def excuses(self, gaps: NDArray[Any], expected: NDArray[Any], size: int) -> bool:
        """Whether these of an integer output's elements may differ by the rounding of large floats."""
        is_slight = gaps <= 1 + _LEEWAY * _eps("float32") * magnitude(expected)
        is_rare = (magnitude(expected) < self.gain).sum() <= size // 20
        return bool(self.gain > 1 and is_slight.all() and is_rare)


def relative_tolerance(variant: Variant, device: Device, arguments: Mapping[str, Any]) -> Tolerance:
    """Rounding errors add up as a random walk, from 16 eps for a few operations.

    Narrow floats are taken to be summed in float32.
    """
    check, scope = variant.algorithm.check, {**variant.scope, **arguments, "device": device}
    if check.tolerance:
        tolerance = check.tolerance(scope)
        if not (isinstance(tolerance, int | float) and 0 <= tolerance < 1):
            raise check.tolerance.place.error(f"the tolerance must be from 0 to below 1, not {tolerance!r}.")
        return Tolerance(tolerance)
    sizes = [value.size for value in arguments.values() if isinstance(value, np.ndarray)]
    terms = check.terms.integer(scope) if check.terms else max(sizes, default=0)
    arrays = [variant.interface.arrays[name].dtype for name in variant.definition.array_roles]
    reals = {dtype.real.name for dtype in arrays}
    eps = max((_eps("float32" if name in NARROW else name) for name in reals if "float" in name), default=0)
    return Tolerance(eps * (16 + 4 * math.sqrt(min(max(terms, 0), _MAX_TERMS))), is_usual=True, eps=eps)


class Measure:
    """For one floating-point output.

    A narrow one is the rounding of a value that was worked out more exactly, and is held to that.
    """

    def __init__(self, dtype: np.dtype[Any], tolerance: Tolerance, narrow_inputs: Iterable[str]) -> None:
        self._dtype, self._relative = dtype, tolerance.relative
        self._is_narrow, self._info = dtype.name in NARROW, float_info(dtype.name)
        coarse = [name for name in (dtype.name, *narrow_inputs) if name in _16_BITS and tolerance.is_usual]
        self._eps_16 = max(map(_eps, coarse), default=0)
        self.nudge = _NARROW_NUDGE if self._is_narrow else _NUDGE

    def is_close(self, got: NDArray[Any], expected: NDArray[Any], margin: float) -> bool:
        """Even without the sensitivities, which are costly. In pieces, so that it takes no memory."""
        usual = typical(sample(expected))
        pieces: Any = np.nditer(
            [got, expected], ["buffered", "external_loop", "zerosize_ok"], buffersize=_PIECE
        )
        least = (self.allowance(np.zeros(()), np.asarray(usual)) + margin) / 2  # for each part, if complex
        for ours, theirs in pieces:
            if self._is_narrow:  # most are the nearest number
                others = widened(ours) != self._rounded(theirs)
                ours, theirs = ours[others], theirs[others]
            elif _widest_gap(ours, theirs) <= least:
                continue
            allowed = self.allowance(theirs, np.maximum(magnitude(theirs), usual)) + margin
            if not (self.error(ours, theirs) <= allowed).all():
                return False
        return True

    def error(self, got: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
        """Zero where the result is the nearest of its type, and infinite where only one side is finite."""
        got, rounded = widened(got), self._rounded(expected)
        exact = expected.astype(np.result_type(got, np.float64))
        error = abs(got - exact)
        if self._dtype.itemsize == 1:  # CUDA's conversions stop at the largest number, and NumPy's do not
            largest = float(self._info.max)
            error = np.fmin(error, abs(got - exact.clip(-largest, largest)))
        if not np.isfinite(error).all():
            # Libraries differ on which parts of a complex number an Inf turns into NaN.
            both = (
                ~(np.isfinite(got) | np.isfinite(rounded))
                if got.dtype.kind == "c"
                else np.isnan(got) & np.isnan(rounded)
            )
            error = np.where(both, 0, np.where(np.isnan(error), np.inf, error))
        return np.where(got == rounded, 0, error)

    def allowance(self, expected: NDArray[Any], scale: NDArray[Any]) -> Any:
        """Subnormal numbers are rounded as coarsely as the smallest normal one."""
        allowed = self._relative * np.maximum(scale, float(self._info.smallest_normal))
        if not (self._is_narrow and self._relative):
            return allowed
        # A reference that has rounded its answer may have rounded it the other way.
        size, steps = magnitude(expected), np.where(self._rounded(expected) == expected, 1, 0.5)
        on_the_way = self._eps_16 * np.maximum(scale, 2 * size)
        return allowed + on_the_way + steps * spacing(size, self._dtype.name)

    def margin(self, expected: NDArray[Any], leeway: Leeway, name: str | None) -> float:
        """On top of the allowance. It also lets subnormal numbers be flushed to zero."""
        if not (relative := _LEEWAY * self._relative + self._eps_16):
            return 0
        usual = leeway.sizes[name] if name else max(leeway.sizes.values())
        flushed = min(float(self._info.smallest_normal), float(float_info("float16").smallest_normal))
        largest = float(magnitude(expected).max(initial=0))
        return (
            min(relative, _MAX_LEEWAY) * largest + min(relative * leeway.gain, _MAX_LEEWAY) * usual + flushed
        )

    def sensitivity(self, shift: NDArray[Any], expected: NDArray[Any]) -> Any:
        """From how far a nudge moved the reference's answers, which it may have rounded."""
        rounding = spacing(magnitude(expected), self._dtype.name) if self._is_narrow else 0
        return (shift - rounding) / self.nudge

    def advice(self, error: NDArray[Any], scale: NDArray[Any]) -> str:
        """Where coarser arithmetic could explain all of these errors."""
        if self._dtype.char in "dD" and (error <= 16 * _eps("float32") * scale).all():
            cause = "Errors of this size come from a step in float32, such as a float variable or expf."
            return f" {cause} If that is meant, give the check a tolerance."
        if self._eps_16 and (error <= 8 * self._eps_16 * scale).all():
            return " If the kernel is meant to round or sum in 16 bits, give its check a tolerance."
        return ""

    def _rounded(self, values: NDArray[Any]) -> Any:
        return widened(values.astype(self._dtype))


def magnitude(values: NDArray[Any]) -> NDArray[Any]:
    """In float64, and 0 where it is not finite."""
    size = abs(values.astype(np.result_type(values, np.float64), copy=False))
    return np.where(np.isfinite(size), size, 0)


def sample(values: NDArray[Any]) -> NDArray[Any]:
    """Some of their magnitudes."""
    return magnitude(np.ma.getdata(values).flat[:: values.size // _SAMPLE | 1])


def typical(sizes: NDArray[Any]) -> float:
    """Terms that cancel leave some results much smaller than their rounding errors warrant."""
    if not sizes.size:
        return 0
    at, part = divmod(0.75 * (sizes.size - 1), 1)  # the upper quartile, in a tenth of np.quantile's time
    below, *above = np.sort(sizes, axis=None)[int(at) : int(at) + 2].tolist()
    return float(below + part * (above[0] - below) if part else below)


def _eps(dtype: str) -> float:
    return float(float_info(dtype).eps)


def _widest_gap(got: NDArray[Any], expected: NDArray[Any]) -> Any:
    """Of any part, and NaN if one side is not finite. It settles most pieces at a tenth of the cost."""
    gaps = np.subtract(got, expected, dtype=np.result_type(got, expected, np.float64))
    return abs(gaps.view(gaps.real.dtype)).max(initial=0)
