"""Figures, units and orders, as the page writes them."""

import math
import re

_PREFIXES = ["", "k", "M", "G", "T", "P"]


def figure(value: float) -> str:
    """Three significant digits, or all before the point."""
    if 0 < value < 1e-4:
        return f"{value:.1e}"
    rounded = float(f"{value:.3g}")
    return f"{value:,.{max(0, 2 - math.floor(math.log10(rounded))) if rounded else 0}f}"


def prefix(value: float) -> tuple[float, str]:
    """The power of 1,000 in which to write a value, and its letter."""
    power = min(int(math.log10(max(value, 1))) // 3, len(_PREFIXES) - 1)
    return 1000.0**power, _PREFIXES[power]


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{figure(seconds / scale)} {unit}"


def times(ratio: float) -> str:
    return f"{f'{ratio:.2f}' if 0.01 <= ratio < 1 else figure(ratio)}\N{MULTIPLICATION SIGN}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def value_order(value: str) -> tuple[float, str]:
    """A sort key for flag values: numbers by size, and then words, so that false comes before true."""
    return float(value) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?", value) else math.inf, value
