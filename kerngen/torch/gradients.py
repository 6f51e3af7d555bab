"""A user's `backward` for a family, which takes what it needs by name, as a reference does."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch

from kerngen.errors import ArgumentError, suggest
from kerngen.runtime.dry_run import DryRecorder
from kerngen.spec.family import Family
from kerngen.spec.matrix import Matrix
from kerngen.torch.autograd import Derivatives
from kerngen.torch_compile.fakes import dry_run

_NEEDED = "needs_grad"


def derivatives_of(
    matrix: Matrix, family: Family, tensors: Sequence[str], backward: Callable[..., Any] | None
) -> Derivatives:
    """`tensors` are the names of the operator's inputs, in order."""

    def refuse_tangents(*_: Any) -> NoReturn:
        raise ArgumentError(
            f"{family.name} has no forward-mode derivative. Differentiate it in reverse mode."
        )

    gradients = _Gradients(matrix, family, tensors, backward)
    saved = [at for at, name in enumerate(tensors) if name in gradients.taken and name in gradients.written]
    return Derivatives(gradients.save, gradients.backward, refuse_tangents, frozenset(saved))


class _Gradients:
    def __init__(
        self, matrix: Matrix, family: Family, tensors: Sequence[str], backward: Callable[..., Any] | None
    ) -> None:
        self._matrix, self._family, self._tensors, self._backward = matrix, family, tensors, backward
        outputs = [name for name, role in family.array_roles.items() if role == "out"]
        self.written = [name for name in tensors if family.array_roles[name] == "inout"]
        self._results = [*outputs, *(f"new_{name}" for name in self.written)]
        self._gradients = [f"grad_{name}" for name in (*outputs, *self.written)]
        numbers = [*family.scalars, *family.axes]
        self.taken = _taken(backward, [*tensors, *self._results, *self._gradients, *numbers, _NEEDED])
        self._numbers = [name for name in numbers if name in self.taken]
        self._saved = [name for name in (*tensors, *self._results) if name in self.taken]

    def save(
        self, ctx: Any, tensors: Sequence[Any], keywords: dict[str, Any], results: Sequence[Any]
    ) -> None:
        given = dict(zip(self._tensors, tensors, strict=False))
        arrays = given | dict(zip(self._results, results, strict=True))
        ctx.save_for_backward(*map(arrays.get, self._saved))
        if not keywords.keys() >= {*self._numbers}:
            scalars = {name: each for name, each in keywords.items() if name != "device"}
            keywords = dry_run(self._matrix, given | scalars, self._implied) | keywords
        ctx.numbers = {name: keywords.get(name) for name in self._numbers}

    def _implied(self, recorder: DryRecorder, given: dict[str, Any]) -> dict[str, Any]:
        """The sizes that the arrays show, the defaults and the axes."""
        query, flags = recorder.query(self._family.name, given), self._family.axes
        axes = {
            name: getattr(torch, str(each)) if flags[name].is_dtype else each
            for name, each in query.axes.items()
        }
        return {name: each for name, each in {**query.scalars, **axes}.items() if name in self._numbers}

    def backward(self, ctx: Any, needed: Sequence[bool], *gradients: Any) -> Sequence[Any]:
        family, wanted = (
            self._family.name,
            [name for name, is_needed in zip(self._tensors, needed, strict=False) if is_needed],
        )
        if self._backward is None:
            example = f"def backward({', '.join([*self._tensors, *self._gradients])})"
            raise ArgumentError(
                f"{family} cannot be differentiated, because it has no backward. Write {example}, which "
                f"returns a dict of gradients such as {{'{wanted[0]}': ...}}, and pass it as "
                f"kerngen.torch.op(registry, '{family}', backward=backward)."
            )
        known = dict(zip([*self._saved, *self._gradients], [*ctx.saved_tensors, *gradients], strict=True))
        known |= {**ctx.numbers, _NEEDED: frozenset(wanted)}
        result = self._backward(**{name: known[name] for name in self.taken})
        _check(result, family, self._tensors, wanted)
        return [result[name] if name in wanted else None for name in self._tensors[: len(needed)]]


def _taken(backward: Callable[..., Any] | None, offered: Sequence[str]) -> frozenset[str]:
    if backward is None:
        return frozenset()
    if not callable(backward):
        raise ArgumentError(f"backward must be a function, not {type(backward).__name__}.")
    parameters = inspect.signature(backward).parameters
    for name, each in parameters.items():
        if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL):
            raise ArgumentError(f"backward must take its arguments by name. {suggest('', offered)}")
        if name not in offered and each.default is each.empty and each.kind is not each.VAR_KEYWORD:
            raise ArgumentError(f"backward cannot take '{name}'. {suggest(name, offered)}")
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return frozenset(name for name in offered if takes_all or name in parameters)


def _check(result: Any, family: str, tensors: Sequence[str], wanted: Sequence[str]) -> None:
    """A gradient that is forgotten must not pass for zero."""
    if not isinstance(result, Mapping):
        example = ", ".join(f"'{name}': ..." for name in wanted)
        raise ArgumentError(
            f"{family}'s backward must return a dict, {{{example}}}, not {type(result).__name__}."
        )
    for name in result.keys() - tensors:
        raise ArgumentError(
            f"{family}'s backward gives a gradient for '{name}', which is no input. {suggest(name, tensors)}"
        )
    for name in wanted:
        if name not in result:
            raise ArgumentError(
                f"{family}'s backward gives no gradient for '{name}'. If that is zero, give None."
            )
