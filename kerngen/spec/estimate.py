"""A family's cost estimate: one formula, to which each of several rules gives its own constants."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from kerngen.spec.expression import CONSTANTS, FUNCTIONS, Expression

RESULT = "cost"


class Estimate:
    """It is worked out for many rules on each new problem. So it is one function, and in floating point,
    which cannot grow without limit and needs no checks."""

    def __init__(self, values: Mapping[str, Expression], constants: Sequence[str]) -> None:
        self.constants, self._result = tuple(constants), values[RESULT]
        used = frozenset[str]().union(*(each.names for each in values.values()))
        self.inputs = tuple(sorted(used - {*values, *constants}))
        steps = [
            f"({name} := {ast.unparse(_InFloats().visit(deepcopy(value.tree)))})"
            for name, value in values.items()
        ]
        text = f"lambda {', '.join([*self.inputs, *constants])}: ({', '.join(steps)}, {RESULT} + 0.0)[-1]"
        self.cost: Callable[..., float] = eval(text, {"__builtins__": {}, **FUNCTIONS, **CONSTANTS})

    def cheapest(self, rows: Sequence[Sequence[float]], inputs: Sequence[Any]) -> int:
        """The position of the first row of constants with the least cost."""
        try:
            costs = [self.cost(*inputs, *row) for row in rows]
            if math.isnan(sum(costs)):
                raise ValueError("a cost is not a number")
            return costs.index(min(costs))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            given = (f"{name}={value!r}" for name, value in zip(self.inputs, inputs, strict=True))
            context = ", ".join(each for each in given if not each.startswith("device="))
            raise self._result.place.error(f"the estimate fails: {error}, with {context}.") from None


class _InFloats(ast.NodeTransformer):
    """Text and lists cannot be added to 0.0, so they fail here."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.left, ast.BinOp):
            node.left = ast.BinOp(ast.Constant(0.0), ast.Add(), node.left)
        return node
