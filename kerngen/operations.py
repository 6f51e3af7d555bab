"""Wrap families in a function of one's own, whose calls are recorded once and then replayed."""

import functools
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kerngen import settings
from kerngen.api import Registry
from kerngen.arrays.libraries.torch import is_compiling
from kerngen.errors import ArgumentError, suggest
from kerngen.handles import new_handle
from kerngen.runtime.operation import Operation

Function = Callable[..., Any]

_SHARED = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in ("stream", "registry")
]

_lock = threading.Lock()
_registries: dict[tuple[bytes | None, bytes | None], Registry] = {}


def operation(
    *, arrays: Sequence[str], scalars: Sequence[str] = (), registry: Registry | None = None
) -> Callable[[Function], Function]:
    """Decorates a function that takes a `Recorder` first. Callers leave that out, and may give `stream=`.

    The function runs once for each new kind of call. It gets an `ArrayPart` for each of `arrays`, and a
    stand-in for each of `scalars`. It calls the families of `registry`, unless its caller gives another.
    """
    own = registry

    def decorate(function: Function) -> Function:
        recorded = Operation(function, arrays, scalars)
        parameters = _checked_parameters(function.__name__, recorded.signature, arrays, scalars)

        @functools.wraps(function)
        def run(
            *positional: Any, stream: Any = None, registry: Registry | None = own, **keywords: Any
        ) -> Any:
            if is_compiling():
                return step.compiled(positional, keywords, stream, registry)
            if registry is None:
                registry = own or _registries.get(settings.choices()) or default_registry()
            elif not isinstance(registry, Registry):
                raise ArgumentError(f"registry must be a kerngen.Registry, not {type(registry).__name__}.")
            return registry.dispatcher.call(recorded, positional, keywords, stream)

        run.__signature__ = inspect.Signature(sorted([*parameters, *_SHARED], key=lambda each: each.kind))  # type: ignore[attr-defined]
        step = _Traceable(run, recorded, own)
        return run

    return decorate


def traceable(shapes: Function) -> Callable[[Function], Function]:
    """Lets torch.compile take a function as one step, although it runs Python on data between its calls.

    The function takes `stream=` and `registry=`. `shapes` takes a recorder and the other arguments, and
    returns new arrays like the function's results. It gives None for an extent that depends on the data.
    """

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def run(*positional: Any, stream: Any = None, registry: Any = None, **keywords: Any) -> Any:
            if is_compiling():
                return step.compiled(positional, keywords, stream, registry)
            return function(*positional, stream=stream, registry=registry, **keywords)

        step = _Traceable(run, Operation(shapes, (), ()), None)
        return run

    return decorate


class _Traceable:
    """A function as torch.compile sees it."""

    def __init__(self, run: Function, operation: Operation, own: Registry | None) -> None:
        self.run, self.operation, self._own, self.handle = run, operation, own, new_handle(self)

    def registry(self, given: Registry | None) -> Registry:
        return given or self._own or default_registry()

    def compiled(
        self, positional: Sequence[Any], keywords: Mapping[str, Any], stream: Any, registry: Registry | None
    ) -> Any:
        """A graph holds no stream, and no arrays but tensors."""
        from kerngen.graph_break import outside_graph
        from kerngen.torch_compile.calls import add_call, fits_graph

        if stream is None and fits_graph([*positional, *keywords.values()]):
            return add_call(self.handle, positional, {**keywords, "registry": registry})
        return outside_graph(self.run, *positional, stream=stream, registry=registry, **keywords)


def _checked_parameters(
    name: str, signature: inspect.Signature, arrays: Sequence[str], scalars: Sequence[str]
) -> list[inspect.Parameter]:
    parameters = signature.parameters
    kinds = {each.kind for each in parameters.values()}
    if isinstance(arrays, str) or isinstance(scalars, str):
        raise TypeError(f"The arrays and scalars of {name} must be lists of names.")
    if kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.POSITIONAL_ONLY}:
        raise TypeError(f"{name} must take all of its arguments by name too.")
    if taken := [each.name for each in _SHARED if each.name in parameters]:
        raise TypeError(f"{name} cannot take '{taken[0]}', which kerngen adds to every operation.")
    for listed in () if inspect.Parameter.VAR_KEYWORD in kinds else (*arrays, *scalars):
        if listed not in parameters:
            raise TypeError(f"{name} has no argument '{listed}'. {suggest(listed, parameters)}")
    return [each.replace(annotation=Any) if each.name in arrays else each for each in parameters.values()]


def default_registry() -> Registry:
    with _lock:
        return _registries.get(key := settings.choices()) or _registries.setdefault(key, Registry())
