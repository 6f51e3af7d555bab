"""A family's cost estimate: one formula, to which each of several rules gives its own constants."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from kerngen.spec.arithmetic import ceil_log2
from kerngen.spec.expression import CONSTANTS, FUNCTIONS, Expression

RESULT = "cost"

_GLOBALS = {"__builtins__": {}, **FUNCTIONS, **CONSTANTS, "ceil_log2": lambda x: ceil_log2(math.ceil(x))}


class Estimate:
    """`cost` takes the values of `inputs` and then of `constants`. Its own names hide the family's."""

    def __init__(self, values: Mapping[str, Expression], constants: Sequence[str]) -> None:
        self.constants, self._result = tuple(constants), values[RESULT]
        inputs: set[str] = set()
        for name, value in reversed([*values.items()]):
            inputs = inputs - {name} | value.names
        self.inputs = tuple(sorted(inputs - {*constants}))

        # It runs for many rules on each new problem. So it is one function, and in floating point,
        # which cannot grow without limit and needs no checks.
        steps = [
            f"({name} := {ast.unparse(_InFloats().visit(deepcopy(value.tree)))})"
            for name, value in values.items()
        ]
        text = f"lambda {', '.join([*self.inputs, *constants])}: ({', '.join(steps)}, {RESULT} + 0.0)[-1]"
        self.cost: Callable[..., float] = eval(text, _GLOBALS)

    def order(self, rows: Sequence[Sequence[float]], inputs: Sequence[Any]) -> list[int]:
        """The positions of these rows of constants, cheapest first. Equal ones keep their order."""
        try:
            costs = [self.cost(*inputs, *row) for row in rows]
            if math.isnan(sum(costs)):
                raise ValueError("a cost is not a number")
            return sorted(range(len(costs)), key=costs.__getitem__)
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
