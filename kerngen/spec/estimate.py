"""A family's cost estimate: one formula, to which each of several rules gives its own constants."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from itertools import takewhile
from typing import Any

from kerngen.spec.arithmetic import ceil_log2
from kerngen.spec.expression import CONSTANTS, FUNCTIONS, Expression

Values = Sequence[tuple[str, Expression]]
Rows = tuple[tuple[float, ...], ...]

RESULT = "cost"

_KEPT_ORDERS = 1024

_GLOBALS = {"__builtins__": {}, **FUNCTIONS, **CONSTANTS, "ceil_log2": lambda x: ceil_log2(math.ceil(x))}


class Estimate:
    """`cost` takes the values of `inputs` and then of `constants`. Its own names hide the family's.

    The values before the first that uses a constant are common to all rules. Problems that agree in those,
    and in the inputs that the rest use, share one comparison of the rules.
    """

    def __init__(self, values: Mapping[str, Expression], constants: Sequence[str]) -> None:
        self.constants, self._result = tuple(constants), values[RESULT]
        common = [*takewhile(lambda item: item[1].names.isdisjoint(constants), values.items())]
        rest = [*values.items()][len(common) :]
        passed = sorted(_needed(rest, {RESULT}) - {*constants})
        self.inputs = tuple(sorted(_needed(common, {*passed})))
        self._common = _function(self.inputs, common, f"({''.join(f'{name}, ' for name in passed)})")
        self._rest = _function([*passed, *constants], rest, f"{RESULT} + 0.0")
        self._order = lru_cache(_KEPT_ORDERS)(self._compare)

    def cost(self, *values: Any) -> float:
        count = len(self.inputs)
        return float(self._rest(*self._common(*values[:count]), *values[count:]))

    def order(self, rows: Rows, inputs: Sequence[Any]) -> list[int]:
        """The positions of these rows of constants, cheapest first. Equal ones keep their order."""
        try:
            return self._order(rows, self._common(*inputs))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            given = (f"{name}={value!r}" for name, value in zip(self.inputs, inputs, strict=True))
            context = ", ".join(each for each in given if not each.startswith("device="))
            raise self._result.place.error(f"the estimate fails: {error}, with {context}.") from None

    def _compare(self, rows: Rows, common: tuple[Any, ...]) -> list[int]:
        costs = [self._rest(*common, *row) for row in rows]
        if math.isnan(sum(costs)):
            raise ValueError("a cost is not a number")
        return sorted(range(len(costs)), key=costs.__getitem__)


def _needed(values: Values, wanted: set[str]) -> set[str]:
    """The names that must be known before these values, for them and for the `wanted` ones after them."""
    for name, value in reversed(values):
        wanted = wanted - {name} | value.names
    return wanted


def _function(parameters: Sequence[str], values: Values, result: str) -> Callable[..., Any]:
    """It runs often, so it is in floating point, which cannot grow without limit and needs no checks."""
    steps = [
        f"({name} := {ast.unparse(_InFloats().visit(deepcopy(value.tree)))}), " for name, value in values
    ]
    return eval(f"lambda {', '.join(parameters)}: ({''.join(steps)}{result},)[-1]", _GLOBALS)  # type: ignore[no-any-return]


class _InFloats(ast.NodeTransformer):
    """Text and lists cannot be added to 0.0, so they fail here."""

    def visit_List(self, node: ast.List) -> ast.expr:
        """Common values are hashed."""
        self.generic_visit(node)
        return ast.Tuple(node.elts, ast.Load())

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.left, ast.BinOp):
            node.left = ast.BinOp(ast.Constant(0.0), ast.Add(), node.left)
        return node
