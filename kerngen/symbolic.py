"""Symbolic sizes: run code on stand-ins for integers, and get a function that repeats its arithmetic.

Each comparison becomes a guard, so that function gives a result only where the code would have taken the same
branches. Any other use of a stand-in, such as hashing or printing it, abandons the trace.
"""

import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any, NoReturn, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# From the inputs to the result, or else to the number of the guard that failed.
Traced = Callable[[Sequence[int]], Any]

MAX_LINES = 2000

_ACTIVE: ContextVar["Trace | None"] = ContextVar("trace", default=None)
active_trace = _ACTIVE.get


class _Abandoned(BaseException):
    """Not an Exception, which the traced code might take for one of its own."""


class Symbol:
    """A value that depends on the inputs. It can only be passed on. After its trace it acts as that value."""

    __slots__ = "_name", "_trace", "_value"

    def __init__(self, trace: "Trace", name: str, value: Any) -> None:
        self._trace, self._name, self._value = trace, name, value

    def __getattr__(self, name: str) -> Any:
        return getattr(self._value, name) if self._trace.is_over else self._trace.abandon()


def _untraced(name: str) -> Any:
    return lambda own, *arguments: own.__getattr__(name)(*map(example, arguments))


for _name in {*vars(int), "__format__", "__str__"} - {"__doc__", "__new__", "__getattribute__"}:
    if _name.startswith("__"):
        setattr(Symbol, _name, _untraced(_name))


class _Float(Symbol):
    __slots__ = ()
    __class__ = float  # type: ignore[assignment]


class SymbolicInt(Symbol):
    __slots__ = ()
    __class__ = int  # type: ignore[assignment]  # for isinstance

    def __bool__(self) -> bool:
        return self._trace.guard(self._name, bool(self._value))

    def __neg__(self) -> Any:
        return self._trace.assign(f"-{self._name}", -self._value)

    def __abs__(self) -> Any:
        return self._trace.assign(f"abs({self._name})", abs(self._value))


def _binary(sign: str, function: Callable[[Any, Any], Any], is_reflected: bool = False) -> Any:
    def apply(own: SymbolicInt, other: Any) -> Any:
        trace, operands = own._trace, (other, own) if is_reflected else (own, other)
        if trace.is_over:
            return function(*(own._value if each is own else each for each in operands))
        if other is None or other is ... or type(other) is str:
            return NotImplemented
        if type(other) not in (int, bool, float, SymbolicInt):
            trace.abandon()
        if type(other) is int and (sign, other) in _IDENTITIES and (sign in "+*" or not is_reflected):
            return 0 if sign == "%" else own
        try:
            value = function(*map(example, operands))
        except (ArithmeticError, TypeError, ValueError):  # on which the traced code might branch
            trace.abandon()
        text = f" {sign} ".join(map(trace.spell, operands))
        return trace.guard(text, value) if type(value) is bool else trace.assign(text, value)

    return apply


_IDENTITIES = {("+", 0), ("-", 0), ("*", 1), ("//", 1), ("%", 1)}
_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "//": "floordiv", "%": "mod", ">>": "rshift"}
for _sign, _name in _ARITHMETIC.items():
    setattr(SymbolicInt, f"__{_name}__", _binary(_sign, getattr(operator, _name)))
    setattr(SymbolicInt, f"__r{_name}__", _binary(_sign, getattr(operator, _name), is_reflected=True))
for _sign, _name in {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}.items():
    setattr(SymbolicInt, f"__{_name}__", _binary(_sign, getattr(operator, _name)))

INTEGERS = frozenset([int, SymbolicInt])


class Trace:
    """The lines of one function. No text but numbers goes into them: other values go in by name."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {"new": tuple.__new__}
        self._results: dict[str, Any] = {}  # by the text that gives them, so that none is worked out twice
        self.is_abandoned = self.is_over = False

    def abandon(self) -> NoReturn:
        self.is_abandoned = True  # in case the error is swallowed
        raise _Abandoned("a symbolic size was used in a way that cannot be traced")

    def end(self) -> None:
        """Its symbols refer to it, and would keep all that it has until Python's collector came."""
        self.is_over, self._lines, self._constants, self._results = True, [], {}, {}

    def assign(self, text: str, value: Any) -> Any:
        if self.is_over:
            return value
        if text not in self._results:
            kind = SymbolicInt if type(value) is int else _Float if type(value) is float else Symbol
            self._results[text] = kind(self, name := f"v{len(self._lines)}", value)
            self._add(f"{name} = {text}")
        return self._results[text]

    def guard(self, text: str, outcome: bool) -> bool:
        if not self.is_over and (condition := f"if {'not ' * outcome}({text})") not in self._results:
            self._results[condition] = outcome
            self._add(f"{condition}: return {len(self._lines)}")
        return outcome

    def call(self, function: Callable[..., Any], arguments: Sequence[Any], is_read: bool = True) -> Any:
        """The function gets plain values, now and on every later run. Its result is guarded if it is read."""
        text, plain = self._read(tuple(arguments))
        if not text:
            return function(*plain)
        if (text := f"{self._constant(function)}{text}") not in self._results:
            try:
                result = self.assign(text, function(*plain))
            except Exception:  # on which the traced code might branch
                self.abandon()
            self._results[text] = self._unpack(result._name, result._value) if is_read else result
        return self._results[text]

    def validate(self, function: Callable[..., bool], arguments: Sequence[Any]) -> bool:
        return bool(self.call(function, arguments))

    def spell(self, value: Any) -> str:
        return self._read(value)[0] or self._constant(value)

    def _read(self, value: Any) -> tuple[str, Any]:
        """The text that gives a value, or none if it holds no symbol, and the value with plain numbers."""
        kind: Any = type(value)
        if issubclass(kind, Symbol):
            return (value._name, value._value) if value._trace is self else self.abandon()
        if not (kind is dict or kind is list or issubclass(kind, tuple)):
            return "", value
        pairs = list(map(self._read, value.values() if kind is dict else value))
        if not any(text for text, _ in pairs):
            return "", value
        texts, items = [text or self._constant(item) for text, item in pairs], [item for _, item in pairs]
        if kind is dict:
            entries = [f"{self._constant(key)}: {text}" for key, text in zip(value, texts, strict=True)]
            return f"{{{', '.join(entries)}}}", dict(zip(value, items, strict=True))
        listed = ", ".join(texts)
        if kind is list:
            return f"[{listed}]", items
        text = f"({listed},)" if kind is tuple else f"new({self._constant(kind)}, ({listed},))"
        return text, tuple.__new__(kind, items)

    def compile(self, result: Any) -> Traced:
        lines = [*self._lines, f"return {self.spell(result)}"]
        exec("\n ".join(["def traced(inputs):", *lines]), self._constants)
        return self._constants.pop("traced")  # type: ignore[no-any-return]

    def _unpack(self, name: str, value: Any) -> Any:
        """Its numbers become symbols, and all else about it is guarded."""
        kind: Any = type(value)
        if value is None or kind is bool:
            self.guard(f"{name} is {value}", True)
            return value
        self.guard(f"type({name}) is {self._constant(kind)}", True)
        if kind is int or kind is float:
            return (SymbolicInt if kind is int else _Float)(self, name, value)
        if not (kind is list or issubclass(kind, tuple)):
            self.guard(f"{name} is {(known := self._constant(value))} or {name} == {known}", True)
            return value
        self.guard(f"len({name}) == {len(value)}", True)
        names = [f"{name}_{at}" for at in range(len(value))]
        self._add(f"[{', '.join(names)}] = {name}")
        items = list(map(self._unpack, names, value))
        return items if kind is list else tuple.__new__(kind, items)

    def _constant(self, value: Any) -> str:
        if type(value) is int:
            return str(value)
        self._constants[name := f"c{id(value)}"] = value
        return name

    def _add(self, line: str) -> None:
        if len(self._lines) >= MAX_LINES or active_trace() is not self:
            self.abandon()
        self._lines.append(line)


class ArithmeticTrace(Trace):
    """Its function uses nothing but operators, so it also runs on another library's symbols.

    It is for code that will run again on real sizes, so it leaves validation to that run.
    """

    def __init__(self, decide: Callable[[Any, bool], bool]) -> None:
        """`decide` gives the truth of each guard's condition. It is also told the outcome in this run."""
        super().__init__()
        self._decide = self._constant(decide)

    def guard(self, text: str, outcome: bool) -> bool:
        return super().guard(f"{self._decide}({text}, {outcome})", outcome)

    def call(self, function: Callable[..., Any], arguments: Sequence[Any], is_read: bool = True) -> Any:
        if function is min or function is max:
            return function(*arguments)
        text, plain = self._read(tuple(arguments))
        if text:
            self.guard(f"{text} == {self._constant(plain)}", True)
        return function(*plain)

    def validate(self, function: Callable[..., bool], arguments: Sequence[Any]) -> bool:
        return True


def trace(
    code: Callable[[list[Any]], Any],
    inputs: Sequence[int],
    varying: Sequence[bool],
    start: Callable[[], Trace] = Trace,
) -> Traced | None:
    """Runs code on the inputs, with symbols for those that vary. None if it fails or cannot be traced.

    Symbols are found in its result only within tuples, lists and dicts.
    """
    token = _ACTIVE.set(found := start())
    try:
        if fixed := [f"inputs[{at}] == {each}" for at, each in enumerate(inputs) if not varying[at]]:
            found.guard(" and ".join(fixed), True)
        given = [
            found.assign(f"inputs[{at}]", each) if varying[at] else each for at, each in enumerate(inputs)
        ]
        traced = found.compile(code(given))
    except (_Abandoned, Exception):
        return None
    finally:
        _ACTIVE.reset(token)
        found.end()
    return None if found.is_abandoned else traced


def opaque(function: Function, is_read: bool = True) -> Function:
    """For a function of its arguments alone. A trace calls it again, and does not follow its branches."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if (active := active_trace()) is None:
            return function(*arguments, **keywords)
        return active.abandon() if keywords else active.call(function, arguments, is_read)

    return cast(Function, call)


def deferred(function: Function) -> Function:
    """As `opaque`, for a result that is only passed on."""
    return opaque(function, is_read=False)


def is_valid(test: Callable[..., bool], *arguments: Any) -> bool:
    """As an `opaque` call, for a test whose failure is an error."""
    return test(*arguments) if (active := active_trace()) is None else active.validate(test, arguments)


def as_index(value: Any) -> int:
    """As `operator.index`, but a symbol stays one."""
    return cast(int, value) if type(value) in INTEGERS else operator.index(value)


def pinned(value: Any) -> Any:
    """A plain value, to which the trace is then held."""
    return value._value if type(value) is SymbolicInt and value == value._value else value


def example(value: Any) -> Any:
    """A symbol's value in this run, for a message that nothing depends on."""
    return value._value if isinstance(value, Symbol) else value
