"""The operators that could eat the machine, bounded. Expressions and templates share them."""

from typing import Any

MAX_BITS = 256
MAX_LENGTH = 10_000

_SMALL = 2**62


def multiply(left: Any, right: Any) -> Any:
    if type(left) is int is type(right) and -_SMALL < (product := left * right) < _SMALL:  # most are
        return product
    for sequence, count in (left, right), (right, left):
        if isinstance(sequence, str | bytes | list | tuple) and isinstance(count, int):
            _limit_length(_items(sequence) * count)
    product = left * right
    if isinstance(product, int) and abs(product) > _SMALL:
        _limit_bits(product.bit_length())
    return product


def add(left: Any, right: Any) -> Any:
    return left + right if type(left) is int else bounded(left + right)


def bounded(value: Any) -> Any:
    if isinstance(value, str | bytes | list | tuple):
        _limit_length(_items(value))
    return value


def power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int):
        _limit_bits((abs(base).bit_length() - 1) * max(exponent, 0))
    result = base**exponent
    if isinstance(result, int):  # the estimate above is low, by less than half
        _limit_bits(result.bit_length())
    return result


def shift_left(value: int, places: int) -> int:
    _limit_bits(places)
    return int(multiply(value, 1 << places))


def remainder(left: Any, right: Any) -> Any:
    if type(left) is not int and isinstance(left, str | bytes):
        raise TypeError("% does not format text")
    return left % right


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def ceil_log2(value: int) -> int:
    """The least power, from 0 up, to which 2 must be raised to reach it."""
    return max(value - 1, 0).bit_length()


def _items(sequence: Any) -> int:
    """With those of the lists within, which comparing or printing it would visit."""
    if isinstance(sequence, str | bytes):
        return len(sequence)
    count, pending = 0, [sequence]
    while pending and count <= MAX_LENGTH:
        items = pending.pop()
        count += len(items)
        pending += (item for item in items if isinstance(item, list | tuple))
    return count


def _limit_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise OverflowError(f"the result is over the limit of {MAX_BITS} bits")


def _limit_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise OverflowError(f"the result is over the limit of {MAX_LENGTH:,} items")
