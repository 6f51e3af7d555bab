"""The value of a C preprocessor's `#if`, where the macros that are known decide it."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping

# A macro's text, or None if it is known not to be defined. Nothing is known of one that is left out.
Macros = Mapping[str, str | None]

_TOKEN = re.compile(r"defined\s*\(\s*\w+\s*\)|defined\s+\w+|\w+|&&|\|\||<<|>>|[<>=!]=|\S")
_MAX_TOKENS = 500

_BINARY: list[dict[str, Callable[[int, int], int]]] = [  # loosest first, after || and &&
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << min(b, 64), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": lambda a, b: int(a / b), "%": lambda a, b: a - b * int(a / b)},
]
_LEVELS = {"||": 0, "&&": 1} | {sign: level + 2 for level, signs in enumerate(_BINARY) for sign in signs}
_UNARY: dict[str, Callable[[int], int]] = {"!": operator.not_, "-": operator.neg, "+": int, "~": operator.inv}


def holds(condition: str, macros: Macros) -> bool | None:
    """None if it takes more to tell, such as a function-like macro or the compiler's own."""
    value = integer_value(condition, macros)
    return None if value is None else bool(value)


def integer_value(condition: str, macros: Macros) -> int | None:
    try:
        tokens = [
            token for token, _ in zip(_expanded(condition, macros, ()), range(_MAX_TOKENS), strict=False)
        ]
        tokens.reverse()
        value = _binary(tokens, 0) if len(tokens) < _MAX_TOKENS else None
    except (ArithmeticError, IndexError, RecursionError, ValueError):
        return None
    return None if tokens or value is None else int(value)


def _expanded(text: str, macros: Macros, within: tuple[str, ...]) -> Iterator[str]:
    for token in _TOKEN.findall(text):
        if test := re.fullmatch(r"defined\W+(\w+)\W*", token):
            yield str(int(macros[test[1]] is not None)) if test[1] in macros else "unknown"
        elif token in macros and token not in within:
            yield from _expanded(macros[token] or "0", macros, (*within, token))
        else:
            yield {"true": "1", "false": "0"}.get(token, token)


def _binary(tokens: list[str], least: int) -> int | None:
    left = _primary(tokens)
    while tokens and (level := _LEVELS.get(tokens[-1], -1)) >= least:
        sign, right = tokens.pop(), _binary(tokens, level + 1)
        if level < 2:  # one side may settle it
            decisive = sign == "||"
            sides = [None if side is None else bool(side) for side in (left, right)]
            left = decisive if decisive in sides else None if None in sides else not decisive
        else:
            left = None if left is None or right is None else _BINARY[level - 2][sign](left, right)
    return left


def _primary(tokens: list[str]) -> int | None:
    token = tokens.pop()
    if token in _UNARY:
        return None if (value := _primary(tokens)) is None else _UNARY[token](value)
    if token == "(":
        value = _binary(tokens, 0)
        if tokens.pop() != ")":
            raise ValueError(token)
        return value
    if token.isidentifier():
        return None
    digits = token.rstrip("uUlL")
    return int(digits, 8) if re.fullmatch(r"0\d+", digits) else int(digits, 0)
