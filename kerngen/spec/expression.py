"""A small subset of Python, checked and compiled once."""

import ast
import math
import numbers
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any

from kerngen.errors import MatrixError, suggest
from kerngen.spec import arithmetic
from kerngen.spec.diagnostics.slips import FlagValues, expression_slips, syntax_advice
from kerngen.spec.document import MAX_CHARACTERS, Node, Place, read_scalar
from kerngen.spec.dtypes import DTYPE_ATTRIBUTES, DTYPES, DType, dtype_name, suggest_name
from kerngen.symbolic import INTEGERS, active_trace, as_index, opaque

Scope = Mapping[str, Any]

FUNCTIONS: dict[str, Any] = {
    "ceil_div": arithmetic.ceil_div,
    "round_up": arithmetic.round_up,
    "ceil_log2": arithmetic.ceil_log2,
    "min": min,
    "max": max,
    "abs": abs,
    "int": int,
}
CONSTANTS: dict[str, Any] = {"true": True, "false": False, **DTYPES}

# A family may take these names for itself.
_NOT_FINITE = {"inf": math.inf, "INFINITY": math.inf, "nan": math.nan, "NAN": math.nan}
_YAML_NOT_FINITE = {".inf": "inf", "+.inf": "inf", "-.inf": "-inf", ".nan": "nan"}

_SEQUENCES = list, tuple
_KEPT_TEXTS = 1024
_SHALLOW = 100  # parts of an expression
_TOO_DEEP = "the expression is nested past the limit. Split it."
_START: dict[str, Any] = {"lineno": 1, "col_offset": 0}
_BOUNDED: dict[type, Any] = {
    ast.Add: arithmetic.add,
    ast.Mult: arithmetic.multiply,
    ast.Pow: arithmetic.power,
    ast.LShift: arithmetic.shift_left,
    ast.Mod: arithmetic.remainder,
}
_GLOBALS = {"__builtins__": {}, **FUNCTIONS, **CONSTANTS, **{f"_{f.__name__}": f for f in _BOUNDED.values()}}
_GLOBALS["_bounded"] = arithmetic.bounded
# These would branch, or need real numbers.
_TRACED_GLOBALS = _GLOBALS | {
    name: opaque(_GLOBALS[name]) for name in ("ceil_log2", "min", "max", "int", "_power", "_shift_left")
}
# A constant factor cannot make a size grow past all bounds, so that needs no guard.
_TRACED_GLOBALS["_multiply"] = lambda left, right: (
    left * right if {type(left), type(right)} == INTEGERS else arithmetic.multiply(left, right)
)
_SYNTAX = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call, ast.Subscript),
    *(ast.Constant, ast.Name, ast.Attribute, ast.List, ast.Tuple),
)


@dataclass(frozen=True)
class Names:
    """The names that an expression may use, each with its attributes, and those that it cannot yet."""

    attributes: Mapping[str, Collection[str]]
    later: Collection[str] = ()
    flags: FlagValues = field(default_factory=dict)

    def plus(self, names: Collection[str], attributes: Collection[str] = DTYPE_ATTRIBUTES) -> "Names":
        return replace(self, attributes={**self.attributes, **dict.fromkeys(names, attributes)})


@dataclass(frozen=True, eq=False)
class Expression:
    text: str
    place: Place
    names: frozenset[str]
    tree: ast.expr
    parts: Sequence[ast.expr]  # the tree, and all that it holds

    @cached_property
    def code(self) -> CodeType:
        """Compiled at its first use, since a call needs few of a family's expressions."""
        try:
            return compile(ast.Expression(_with_bounds(self.tree)), str(self.place), "eval")
        except RecursionError:
            raise self.place.error(_TOO_DEEP) from None

    def __call__(self, scope: Scope) -> Any:
        try:
            return eval(self.code, _GLOBALS if active_trace() is None else _TRACED_GLOBALS, scope)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise self._error(f"fails: {str(error).rstrip('.')}", scope) from None
        except RecursionError:
            raise self.place.error("the values behind this are nested past the limit. Use fewer.") from None

    def holds(self, scope: Scope) -> bool:
        value = self(scope)
        if not isinstance(value, int):
            raise self._error(f"must be true or false, not {value!r}", scope)
        return bool(value)

    def number(self, scope: Scope) -> Any:
        value = self(scope)
        if not isinstance(value, numbers.Number):
            raise self._error(f"must be one number, not {value!r}", scope)
        return value

    def integer(self, scope: Scope) -> int:
        return self.whole(self(scope), scope)

    def integers(self, scope: Scope) -> tuple[int, ...]:
        """A list of whole numbers. One number is a list of one."""
        value = self(scope)
        if type(value) is int:
            return (value,)
        items = value if isinstance(value, _SEQUENCES) else [value]
        return tuple([item if type(item) is int else self.whole(item, scope) for item in items])

    def dtype(self, scope: Scope) -> DType:
        value = self(scope)
        if not isinstance(value, str | DType) or value not in DTYPES:
            raise self._error(f"must be a type such as float32, not {value!r}", scope)
        return DTYPES[value] if isinstance(value, str) else value

    def items(self, scope: Scope) -> list["Expression"] | None:
        """The items of the list that this is in `scope`, or None if that takes more than `scope`."""
        tree = self.tree
        while isinstance(tree, ast.IfExp):
            test = compile_tree(ast.unparse(tree.test), self.place, tree.test)
            if not all(name in scope for name in test.names):
                return None
            tree = tree.body if test.holds(scope) else tree.orelse
        trees = tree.elts if isinstance(tree, ast.List | ast.Tuple) else [tree]
        return [compile_tree(ast.unparse(item), self.place, item) for item in trees]

    def divisors(self) -> list["Expression"]:
        """All that this divides by, rounds up to or takes a remainder of."""
        trees = []
        for node in self.parts:
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
                trees.append(node.right)
            elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("ceil_div", "round_up"):
                trees += node.args[1:]
        return [compile_tree(ast.unparse(tree), self.place, tree) for tree in trees]

    def caps(self) -> list["Expression"]:
        """All that this takes the least or the greatest of."""
        calls = (node for node in self.parts if isinstance(node, ast.Call))
        trees = [tree for call in calls if ast.unparse(call.func) in ("min", "max") for tree in call.args]
        return [compile_tree(ast.unparse(tree), self.place, tree) for tree in trees]

    def whole(self, value: Any, scope: Scope) -> int:
        if not isinstance(value, int):
            advice = (
                " (divide with // or ceil_div)"
                if "/" in self.text
                else " (use int(), or no point or exponent)"
            )
            advice = advice if isinstance(value, float) else ""
            raise self._error(f"must be a whole number, not {value!r}{advice}", scope)
        return as_index(value)

    def _error(self, complaint: str, scope: Scope) -> MatrixError:
        values = [f"{name}={scope[name]!r}" for name in sorted(self.names - {"device"}) if name in scope]
        context = f", with {', '.join(values)}" if values else ""
        complaint, asks, question = complaint.partition(". Did you mean")
        return self.place.error(f"'{self.text}' {complaint}{context}{asks or '.'}{question}")


def parse_expression(node: Node, names: Names) -> Expression:
    """The expression that a YAML scalar or list spells."""
    if isinstance(node.value, list):
        items = [parse_expression(item, names) for item in node.value]
        tree = ast.List([item.tree for item in items], ast.Load())
        return compile_tree(f"[{', '.join(item.text for item in items)}]", node.place, tree)

    text = str(node.value).strip().replace("\n", " ")
    if len(text) > MAX_CHARACTERS:
        raise node.place.error(f"the expression is over the limit of {MAX_CHARACTERS} characters.")
    try:
        body, parts = _syntax(text := _YAML_NOT_FINITE.get(text.lower(), text))
        if any(type(part) is ast.Name and part.id in _NOT_FINITE for part in parts):
            parts = _parts(body := _NotFinite(names).visit(deepcopy(body)))
        _check(parts, names, node.place)
        for slip in expression_slips(text, parts, names.flags):
            node.place.warn(f"in '{text}', {slip}")
        expression = compile_tree(text, node.place, body, parts)
        if len(parts) > _SHALLOW:
            _ = expression.code  # which refuses it now, if it is nested too deeply
        return expression
    except (SyntaxError, ValueError):
        raise node.place.error(f"'{text}' is not an expression. {syntax_advice(text)}") from None
    except (RecursionError, MemoryError):
        raise node.place.error(_TOO_DEEP) from None


def parse_named(node: Node, names: Names) -> Expression:
    """For a value that others use. A list of such values could multiply in length at each step."""
    expression = parse_expression(node, names)
    if not any(isinstance(part, ast.List | ast.Tuple) for part in expression.parts):
        return expression
    checked = ast.Call(ast.Name("_bounded", ast.Load()), [expression.tree], [])
    return compile_tree(expression.text, node.place, checked)


def parse_optional(node: Node, names: Names) -> Expression | None:
    return None if node.value is None else parse_expression(node, names)


def name_alone(name: str, place: Place) -> Expression:
    return compile_tree(name, place, ast.Name(name, ast.Load()))


def is_constant(name: str) -> bool:
    return name in CONSTANTS or name in _NOT_FINITE


class _NotFinite(ast.NodeTransformer):
    def __init__(self, names: Names) -> None:
        self._free = _NOT_FINITE.keys() - {*names.attributes, *names.later}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.copy_location(ast.Constant(_NOT_FINITE[node.id]), node) if node.id in self._free else node


@lru_cache(_KEPT_TEXTS)
def _syntax(text: str) -> tuple[ast.expr, list[ast.expr]]:
    """Each algorithm reads its family's expressions again."""
    body = ast.parse(text, mode="eval").body
    return body, _parts(body)


def _parts(tree: ast.expr) -> list[ast.expr]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.expr)]


def _check(parts: Sequence[ast.expr], names: Names, place: Place) -> None:
    called = {id(node.func) for node in parts if isinstance(node, ast.Call)}
    for node in parts:
        if not isinstance(node, _SYNTAX):
            raise place.error(f"'{ast.unparse(node)}' is not allowed in an expression.")
        if isinstance(node, ast.Compare) and any(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
            raise place.error("compare with == or !=, not with 'is'.")
        if isinstance(node, ast.Call) and (function := ast.unparse(node.func)) not in FUNCTIONS:
            raise place.error(f"unknown function '{function}'. {suggest(function, FUNCTIONS)}")
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            if isinstance(node.value, ast.Name):
                if owner not in names.attributes and dtype_name(whole := ast.unparse(node)) != whole:
                    raise place.error(f"a type takes no '{owner}.' here. {suggest_name(whole, DTYPES)}")
                _check_name(owner, names, place)
            known = names.attributes.get(owner, DTYPE_ATTRIBUTES)
            if node.attr not in known:
                raise place.error(f"'{owner}' has no '{node.attr}'. {suggest(node.attr, known)}")
        if isinstance(node, ast.Name) and id(node) not in called:
            _check_name(node.id, names, place)


def _check_name(name: str, names: Names, place: Place) -> None:
    if name in names.attributes or name in CONSTANTS:
        return
    if name in names.later:
        known = ", ".join(names.attributes) or "none"
        raise place.error(f"'{name}' is not yet known where this key is evaluated. Known here: {known}.")
    if isinstance(truth := read_scalar(name), bool):
        advice = f"Write {str(truth).lower()}."
    elif any(name in values for values in names.flags.values()):
        advice = f"To mean a flag's value, quote it: '{name}'."
    else:
        advice = suggest_name(name, [*names.attributes, *CONSTANTS])
    raise place.error(f"unknown name '{name}'. {advice}")


def _with_bounds(node: Any) -> Any:
    """A copy to compile, in which the operators that could grow without limit are calls."""
    if isinstance(node, list):
        return list(map(_with_bounds, node))
    if not isinstance(node, ast.expr | ast.keyword):
        return node
    parts = [_with_bounds(getattr(node, name)) for name in node._fields]
    if not (isinstance(node, ast.BinOp) and (function := _BOUNDED.get(type(node.op)))):
        return type(node)(*parts, **_START)
    left, _, right = parts
    if isinstance(left, ast.Constant) and isinstance(right, ast.Constant):
        with suppress(ArithmeticError, TypeError, ValueError):  # which its use will then report
            return ast.Constant(function(left.value, right.value), **_START)
    return ast.Call(ast.Name(f"_{function.__name__}", ast.Load(), **_START), [left, right], [], **_START)


def compile_tree(text: str, place: Place, tree: ast.expr, parts: Sequence[ast.expr] = ()) -> Expression:
    parts = parts or _parts(tree)
    used = {node.id for node in parts if isinstance(node, ast.Name)} - _GLOBALS.keys()
    return Expression(text, place, frozenset(used), tree, parts)
