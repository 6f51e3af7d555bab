"""Expressions that are compiled as one, since to start an expression costs more than to work it out."""

import ast
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from kerngen.errors import MatrixError
from kerngen.spec.expression import Expression, Scope, compile_tree
from kerngen.symbolic import INTEGERS

_TRUTHS = {int, bool}
_SEQUENCES = list, tuple


class Batch:
    """Gives what its expressions would give one by one. After a mistake they do run so, each on demand."""

    def __init__(self, expressions: Iterable[Expression]) -> None:
        self.expressions = tuple(expressions)
        self.names = frozenset[str]().union(*(each.names for each in self.expressions))
        self._joined: Expression | None = None
        if self.expressions:
            self._joined = compile_tree("", self.expressions[0].place, ast.List(self._trees(), ast.Load()))

    def __call__(self, scope: Scope) -> Iterable[Any]:
        return self._at_once(scope) or (each(scope) for each in self.expressions)

    def holds(self, scope: Scope) -> Iterable[int]:
        if (values := self._at_once(scope)) and {*map(type, values)} <= _TRUTHS:
            return values
        return (each.holds(scope) for each in self.expressions)

    def integers(self, scope: Scope) -> Iterable[tuple[int, ...]]:
        values = [tuple(value) if type(value) in _SEQUENCES else (value,) for value in self._at_once(scope)]
        if values and {*map(type, chain(*values))} <= INTEGERS:
            return values
        return (each.integers(scope) for each in self.expressions)

    def _at_once(self, scope: Scope) -> list[Any]:
        """None of them, if one fails."""
        try:
            return self._joined(scope) if self._joined else []
        except MatrixError:
            return []

    def _trees(self) -> list[ast.expr]:
        return [each.tree for each in self.expressions]


class NamedBatch(Batch):
    """Each value may use those before it."""

    def __init__(self, named: Mapping[str, Expression]) -> None:
        self._named = named
        super().__init__(named.values())

    def _trees(self) -> list[ast.expr]:
        return [ast.NamedExpr(ast.Name(name, ast.Store()), each.tree) for name, each in self._named.items()]

    def add_to(self, scope: dict[str, Any]) -> None:
        if not self._at_once(scope):
            for name, expression in self._named.items():
                scope[name] = expression(scope)
