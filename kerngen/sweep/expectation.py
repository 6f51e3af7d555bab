"""What a problem's outputs should be, and how far rounding may move them."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.device import Device
from kerngen.spec.variant import Variant
from kerngen.sweep.verdict import CheckError

Arrays = Mapping[str, NDArray[Any]]

# Longer sums are taken in pieces, which stops their errors growing. So one term shows among millions.
_MAX_TERMS = 2**14

_NUDGE, _NUDGES = 2.0**-10, 4
_SAMPLE = 4096  # elements, for a median


def relative_tolerance(variant: Variant, device: Device, arguments: Mapping[str, Any]) -> float:
    """Rounding errors add up as a random walk, from 16 eps for a few operations."""
    check, scope = variant.algorithm.check, {**variant.scope, **arguments, "device": device}
    if check.tolerance:
        tolerance = check.tolerance(scope)
        if not (isinstance(tolerance, int | float) and 0 <= tolerance < 1):
            raise check.tolerance.place.error(f"the tolerance must be from 0 to below 1, not {tolerance!r}.")
        return tolerance
    sizes = [value.size for value in arguments.values() if isinstance(value, np.ndarray)]
    terms = check.terms.integer(scope) if check.terms else max(sizes, default=0)
    dtypes = [np.dtype(variant.interface.arrays[name].dtype.name) for name in variant.definition.array_roles]
    eps = max((float(np.finfo(dtype).eps) for dtype in dtypes if dtype.kind in "fc"), default=0)
    return eps * (16 + 4 * math.sqrt(min(max(terms, 0), _MAX_TERMS)))


class Expectation:
    def __init__(
        self, reference: Callable[[Mapping[str, Any]], Arrays], arguments: Mapping[str, Any], tolerance: float
    ) -> None:
        self._reference, self._arguments, self._tolerance = reference, arguments, tolerance
        self.outputs = reference(arguments)

    def mismatch(self, name: str, got: NDArray[Any], unwritten: NDArray[np.bool_] | None) -> str | None:
        """The worst element, in words, if any is wrong. A masked one may hold anything."""
        expected, counts = np.ma.getdata(self.outputs[name]), ~np.ma.getmaskarray(self.outputs[name])
        if unwritten is not None and (missed := unwritten & counts).any():
            at = np.unravel_index(missed.argmax(), got.shape)
            return f"{_element(name, at)} was never written, and should be {expected[at]!s}. {_share(missed)}"

        with np.errstate(all="ignore"):
            if got.dtype.kind in "fc":
                excess, allowed = self._excess(name, got, expected)
            else:  # integers wrap, as they do in the kernel
                exact = expected.astype(got.dtype) if expected.dtype.kind != "f" else expected
                excess, allowed = (
                    np.where(got == exact, 0, 1 + np.fmax(abs(got - expected.astype(float)), 1)),
                    None,
                )
        if not (wrong := (excess > 1) & counts).any():
            return None
        at = np.unravel_index(np.where(wrong, excess, 0).argmax(), got.shape)
        margin = f" ± {allowed[at]:.2g}" if allowed is not None and np.isfinite(expected[at]) else ""
        return f"{_element(name, at)} is {got[at]!s}, but should be {expected[at]!s}{margin}. {_share(wrong)}"

    def _excess(
        self, name: str, got: NDArray[Any], expected: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each error over what is allowed, and that allowance."""
        wide = expected.astype(np.result_type(got, np.float64), copy=False)
        error, scale = np.asarray(abs(got - wide)), np.asarray(abs(wide))
        if not np.isfinite(error).all():
            rounded = wide.astype(got.dtype)
            # Libraries differ on which parts of a complex number an Inf turns into NaN.
            is_odd = (lambda x: ~np.isfinite(x)) if got.dtype.kind == "c" else np.isnan
            agree = (got == rounded) | (is_odd(got) & is_odd(rounded))
            error = np.where(agree, 0, np.where(np.isnan(error), np.inf, error))
            scale = np.where(np.isfinite(scale), scale, 0)

        # Terms that cancel leave a result much smaller than their rounding errors warrant.
        if scale.size:
            scale = np.maximum(scale, np.median(scale.flat[:: scale.size // _SAMPLE | 1]))
        floor = np.finfo(got.dtype).smallest_subnormal * 16.0 if self._tolerance else 0
        if (error > self._tolerance * scale + floor).any():
            scale = np.maximum(scale, self._sensitivities[name])
        allowed = np.asarray(self._tolerance * scale + floor)
        return np.where(error == 0, 0, error / allowed), allowed

    @cached_property
    def _sensitivities(self) -> dict[str, Any]:
        """How far results move when the inputs are nudged at random: for a sum, the norm of its terms."""
        rng, found = np.random.default_rng(0), dict.fromkeys(self.outputs, np.zeros(()))

        def nudged(value: Any) -> Any:
            if not (isinstance(value, np.ndarray) and value.dtype.kind in "fc"):
                return value
            return np.asarray(value * (1 + rng.normal(0, _NUDGE, value.shape)), value.dtype)

        for _ in range(_NUDGES):
            try:
                moved = self._reference({name: nudged(value) for name, value in self._arguments.items()})
            except CheckError:  # it may insist on a structure that nudging breaks
                break
            for name, expected in self.outputs.items():
                shift = abs(np.ma.getdata(moved[name]) * 1.0 - np.ma.getdata(expected)) / _NUDGE
                found[name] = np.maximum(found[name], np.where(np.isfinite(shift), shift, 0))
        return found


def _element(name: str, at: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(map(str, at))}]" if at else name


def _share(wrong: NDArray[np.bool_]) -> str:
    count = int(wrong.sum())
    return f"{count:,} of {wrong.size:,} {'is' if count == 1 else 'are'} wrong."
