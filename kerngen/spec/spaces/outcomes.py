"""What an expression can come to while its flags still have several values each.

An answer may hold more than can happen, but never less. It is exact where each flag has one value.
"""

import ast
import copy
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise, product, starmap
from operator import itemgetter
from typing import Any, NamedTuple, cast

from kerngen.spec.expression import Expression, compile_tree
from kerngen.spec.spaces.solver import Domain

# So many combinations of operands are tried: few where bounds would serve, and more where nothing would.
_FEW, _MANY = 4, 1024
_KEPT = 1024  # answers, for each part of an expression

_NUMBERS = {bool, int, float}
_TRUTHS = frozenset([False, True])
_MONOTONE = ast.Add, ast.Sub, ast.Mult, ast.USub, ast.Lt, ast.LtE, ast.Gt, ast.GtE


class Bounds(NamedTuple):
    """Any number from one to the other."""

    low: Any
    high: Any


Outcomes = frozenset[Any] | Bounds | None  # None: anything, even a failure
Given = Mapping[int, Domain]
Operation = Callable[..., Any]
Bounding = Callable[[Operation, list[Bounds]], Outcomes]  # from the bounds of its operands


class _List(list[Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))


class Term:
    """A part of an expression. It remembers its answers, since most choices concern other parts."""

    def __init__(self, parts: Sequence["Term"] | int, work_out: Callable[[Given], Outcomes]) -> None:
        """It is made of `parts`, or is the variable of that number."""
        self._parts = () if isinstance(parts, int) else parts
        own = [parts] if isinstance(parts, int) else [at for part in parts for at in part.variables]
        self.variables: tuple[int, ...] = tuple(sorted(set(own)))
        self._work_out, self._key = work_out, itemgetter(*self.variables) if own else lambda _: ()
        self._known: dict[Hashable, Outcomes] = {}

    def __call__(self, given: Given) -> Outcomes:
        try:
            return self._known[key := self._key(given)]
        except KeyError:
            if len(self._known) >= _KEPT:
                self._known.clear()
        found = self._known[key] = self._work_out(given)
        return found

    def rest(self, given: Given) -> Hashable:
        """What is left to work out. In a long sum it is the same for all starts that add up alike."""
        if isinstance(found := self(given), frozenset) and len(found) == 1:
            return found
        return tuple([part.rest(given) for part in self._parts])


def constant(value: Any) -> Term:
    return Term((), lambda _: frozenset([value]))


def variable(at: int, meaning: Callable[[Any], Any] | None = None) -> Term:
    return Term(at, lambda given: frozenset(map(meaning, given[at])) if meaning else given[at])


def truths(outcomes: Outcomes) -> set[bool]:
    """What they can count as in a condition."""
    return set(map(bool, outcomes if isinstance(outcomes, frozenset) else _TRUTHS))


class Terms:
    """Makes the terms of one algorithm's expressions. A name that it is not given may be anything."""

    def __init__(self, known: Mapping[str, Term], derived: Mapping[str, Expression]) -> None:
        self._known, self._derived = known, derived
        self._named = cache(self._of_name)

    def of(self, tree: ast.expr, source: Expression, is_rough: bool = False) -> Term:
        """`tree` is a part of `source`. Of a rough one, such as a side of `<`, only the bounds matter."""
        if not any(isinstance(node, ast.Name) and node.id in source.names for node in ast.walk(tree)):
            return _applied(_function(tree, 0, source), [], None, 0)
        if isinstance(tree, ast.Name):
            return self._named(tree.id, is_rough)
        if isinstance(tree, ast.IfExp):
            branches = (self.of(part, source, is_rough) for part in (tree.body, tree.orelse))
            return _either(self.of(tree.test, source), *branches)
        if isinstance(tree, ast.Compare) and len(tree.ops) > 1:
            links = zip(pairwise([tree.left, *tree.comparators]), tree.ops, strict=True)
            tree = ast.BoolOp(ast.And(), [ast.Compare(left, [op], [right]) for (left, right), op in links])
        if isinstance(tree, ast.BoolOp):
            terms = [self.of(part, source) for part in tree.values]
            return _first_deciding(terms, isinstance(tree.op, ast.Or))

        (operation, operands), bounding = _taken_apart(tree), _bounding(tree)
        is_rough = bounding is not None and (
            bounding is not _equality if isinstance(tree, ast.Compare) else is_rough
        )
        terms = [self.of(operand, source, is_rough) for operand in operands]
        return _applied(
            _function(operation, len(terms), source), terms, bounding, _FEW if is_rough else _MANY
        )

    def _of_name(self, name: str, is_rough: bool) -> Term:
        if value := self._derived.get(name):
            return self.of(value.tree, value, is_rough)
        return self._known.get(name) or Term((), lambda _: None)


def _taken_apart(tree: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """Its outermost operation, on the names x0, x1 and so on, and what those stand for."""
    operands: list[ast.expr] = []

    def named(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(named, part))
        if isinstance(part, ast.keyword):
            return ast.keyword(part.arg, named(part.value))
        if not isinstance(part, ast.expr):
            return part
        operands.append(part)
        return ast.Name(f"x{len(operands) - 1}", ast.Load())

    operation = copy.copy(tree)
    for field, part in ast.iter_fields(tree):
        if field != "func":
            setattr(operation, field, named(part))
    return operation, operands


def _function(tree: ast.expr, operands: int, source: Expression) -> Operation:
    names = [ast.arg(f"x{at}", lineno=1, col_offset=0) for at in range(operands)]
    function = ast.Lambda(ast.arguments([], names, None, [], [], None, []), tree)
    return cast(Operation, compile_tree("", source.place, function)({}))


def _applied(operation: Operation, terms: list[Term], bounding: Bounding | None, most: int) -> Term:
    """It tries up to `most` combinations of its operands, and takes their bounds where there are more."""

    def work_out(given: Given) -> Outcomes:
        operands = [term(given) for term in terms]
        sets = [each for each in operands if isinstance(each, frozenset)]
        count = math.prod(map(len, sets)) if len(sets) == len(operands) else math.inf
        if bounding and count > most and len(bounds := [*filter(None, map(_bounds, operands))]) == len(terms):
            return bounding(operation, bounds)
        return _results(operation, sets) if count <= _MANY else None

    return Term(terms, work_out)


def _results(operation: Operation, operands: Iterable[Iterable[Any]]) -> frozenset[Any] | None:
    try:
        results = list(starmap(operation, product(*operands)))
        return frozenset(map(_List, results) if type(results[0]) is list else results)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None


def _bounding(tree: ast.expr) -> Bounding | None:
    if isinstance(tree, ast.Call):
        name = ast.unparse(tree.func)
        is_few = 0 < len(tree.args) <= 6 and not tree.keywords
        known = {"min": _at_corners, "max": _at_corners, "ceil_div": _quotient, "round_up": _rounded}
        return known.get(name) if is_few else None
    if isinstance(tree, ast.Compare):
        operator: ast.AST = tree.ops[0]
    elif isinstance(tree, ast.BinOp | ast.UnaryOp):
        operator = tree.op
    else:
        return None
    if isinstance(operator, ast.Eq | ast.NotEq):
        return _equality
    if isinstance(operator, ast.FloorDiv | ast.Div):
        return _quotient
    return _at_corners if isinstance(operator, _MONOTONE) else None


def _at_corners(operation: Operation, operands: list[Bounds]) -> Outcomes:
    """For an operation that only rises or only falls with each operand, whatever the others are."""
    corners = _results(operation, operands)
    if corners and (len(corners) == 1 or {*map(type, corners)} == {bool}):
        return corners
    return _bounds(corners)


def _quotient(operation: Operation, operands: list[Bounds]) -> Outcomes:
    return None if operands[-1].low <= 0 <= operands[-1].high else _at_corners(operation, operands)


def _rounded(_: Operation, operands: list[Bounds]) -> Outcomes:
    value, multiple = operands[0], operands[-1]
    return Bounds(value.low, value.high + multiple.high) if multiple.low > 0 else None


def _equality(operation: Operation, operands: list[Bounds]) -> Outcomes:
    left, right = operands
    return _results(operation, operands) if left.high < right.low or right.high < left.low else _TRUTHS


def _bounds(outcomes: Outcomes) -> Bounds | None:
    if not isinstance(outcomes, frozenset):
        return outcomes
    return Bounds(min(outcomes), max(outcomes)) if {*map(type, outcomes)} <= _NUMBERS else None


def _united(parts: list[Outcomes]) -> Outcomes:
    if len(sets := [part for part in parts if isinstance(part, frozenset)]) == len(parts):
        return frozenset().union(*sets)
    if len(bounds := [*filter(None, map(_bounds, parts))]) < len(parts):
        return None
    return Bounds(min(each.low for each in bounds), max(each.high for each in bounds))


def _either(test: Term, body: Term, orelse: Term) -> Term:
    def work_out(given: Given) -> Outcomes:
        if (tested := test(given)) is None:
            return None
        return _united([(body if truth else orelse)(given) for truth in truths(tested)])

    return Term([test, body, orelse], work_out)


def _first_deciding(terms: list[Term], deciding: bool) -> Term:
    """`or` gives the first operand that is true, and `and` the first that is false. Or else the last."""

    def work_out(given: Given) -> Outcomes:
        parts: list[Outcomes] = []
        for term in terms[:-1]:
            if not isinstance(found := term(given), frozenset):
                parts.append(found)
                continue
            if decided := frozenset(value for value in found if bool(value) == deciding):
                parts.append(decided)
            if len(decided) == len(found):
                return _united(parts)
        return _united([*parts, terms[-1](given)])

    return Term(terms, work_out)
