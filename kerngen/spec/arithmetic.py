"""The operators that could eat the machine, bounded. Expressions and templates share them."""

from typing import Any

MAX_BITS = 256
MAX_LENGTH = 10_000


def multiply(left: Any, right: Any) -> Any:
    for sequence, count in (left, right), (right, left):
        if isinstance(sequence, str | list | tuple) and isinstance(count, int):
            _limit_length(len(sequence) * count)
    product = left * right
    if isinstance(product, int):
        _limit_bits(product.bit_length())
    return product


def add(left: Any, right: Any) -> Any:
    total = left + right
    if isinstance(total, str | list | tuple):
        _limit_length(len(total))
    return total


def power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int):
        _limit_bits((abs(base).bit_length() - 1) * max(exponent, 0))
    return base**exponent


def shift_left(value: int, places: int) -> int:
    _limit_bits(places)
    return int(multiply(value, 1 << places))


def remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        raise TypeError("% does not format text")
    return left % right


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def _limit_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise OverflowError(f"the result is over the limit of {MAX_BITS} bits")


def _limit_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise OverflowError(f"the result is over the limit of {MAX_LENGTH:,} items")
