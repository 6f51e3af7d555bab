"""Put a call of an operation into the graph that torch.compile is making, as one operator.

Dynamo follows `add_call`, but not `_in_graph`, which runs as plain Python on fake tensors.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map_only

from kerngen.api import Registry
from kerngen.arrays.libraries.torch import refuse_derivatives
from kerngen.arrays.resident import Resident
from kerngen.arrays.views import Allocation
from kerngen.errors import ArgumentError
from kerngen.handles import object_of
from kerngen.runtime.dry_run import DryRecorder, Outcome
from kerngen.runtime.scalars import Scalar, read_number
from kerngen.torch_compile.fakes import allocate, dry_run, fixed_floats, has_unknown_sizes, result_device
from kerngen.torch_compile.library import define, packed, unpacked
from kerngen.torch_compile.writes import copy_written_views

_IN_GRAPH = torch.Tensor, Resident, type(None), int, float, complex, str, tuple, list, dict, torch.dtype
_UNKNOWN = -1  # for an extent that depends on the data


class Call(NamedTuple):
    """All of a call but its tensors and scalars. Objects are given by handle, so that none is kept alive."""

    function: str
    tensors: list[str]  # the names of those that are read, and then of those that are written
    scalars: list[str]
    options: Mapping[str, Any]
    objects: Mapping[str, str]
    new: list[tuple[int, str, str]]  # each new result's number of axes, dtype and order
    is_assumed: bool  # the results were found without knowing all sizes


_calls: dict[str, Call] = {}  # by the text that stands for each in a graph


def fits_graph(values: Sequence[Any]) -> bool:
    """Dynamo would turn a NumPy array into a tensor, and so change the kind of the results."""
    has_tensor = any(isinstance(each, torch.Tensor) for each in values)
    is_traced = torch.compiler.is_dynamo_compiling()
    return is_traced and has_tensor and all(isinstance(each, _IN_GRAPH) for each in values)


def add_call(handle: str, positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """`handle` stands for the function. Other objects also go by handle, since a graph cannot hold them."""
    values = [*positional, *keywords.values()]
    handles = [each.handle if isinstance(each, (Registry, Resident)) else None for each in values]
    plain = [None if isinstance(each, (Registry, Resident)) else each for each in values]
    return _in_graph(handle, [*keywords], plain, handles)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_graph(handle: str, keywords: Sequence[str], values: Sequence[Any], handles: Sequence[Any]) -> Any:
    """The keywords name the last of the values."""
    traceable, positional = object_of(handle), len(values) - len(keywords)
    signature = traceable.operation.signature
    signature.bind(*range(positional), **{name: None for name in keywords if name != "registry"})
    names = [*[*signature.parameters][:positional], *keywords]
    given = dict(zip(names, values, strict=True))
    objects = {name: each for name, each in zip(names, handles, strict=True) if each}

    tensors = {name: each for name, each in given.items() if isinstance(each, torch.Tensor)}
    rest = {name: each for name, each in given.items() if name not in tensors and name not in objects}
    scalars = {
        name: each for name, each in rest.items() if name in traceable.operation.scalars and each is not None
    }
    scalars = fixed_floats(scalars)
    options = {name: _plain(each) for name, each in rest.items() if name not in scalars}
    for name, tensor in tensors.items():
        refuse_derivatives(name, tensor, may_be_dual=True)

    outcome = _outcome(traceable, {**tensors, **scalars, **options, **_resolved(objects)}, [*scalars])
    read = [name for name in tensors if name not in outcome.written]
    new = [each for each in outcome.returned if isinstance(each, Allocation)]
    kinds = [(len(shape), dtype, order) for shape, dtype, order in new]
    call = Call(
        handle,
        [*read, *outcome.written],
        [*scalars],
        options,
        objects,
        kinds,
        has_unknown_sizes(tensors.values()),
    )
    _calls[repr(call)] = call

    # The extents are arguments, so that a graph from PyTorch's cache cannot have those of other code.
    extents = [_UNKNOWN if extent is None else extent for each in new for extent in each.shape]
    operator = _operator(len(new), bool(outcome.written), outcome.waits)
    lists = [[tensors[name] for name in names] for names in (read, outcome.written)]
    results = operator(repr(call), *lists, [*scalars.values()], extents)
    made = iter(unpacked(results))
    values = [tensors[each] if isinstance(each, str) else next(made) for each in outcome.returned]
    if issubclass(outcome.result_type, tuple):
        return tuple.__new__(outcome.result_type, values)
    return values[0] if values else None


def _outcome(traceable: Any, arguments: dict[str, Any], scalars: Sequence[str]) -> Outcome:
    def run(recorder: DryRecorder, given: dict[str, Any]) -> Outcome:
        for name in scalars:
            given[name] = Scalar(name, read_number(name, given[name]))
        return recorder.finish(traceable.operation.function(recorder, **given))

    return dry_run(
        traceable.registry(arguments.pop("registry", None)).matrix, arguments, run, may_assume=True
    )


def _plain(option: Any) -> Any:
    """The graph is then held to these values."""
    for symbol, kind in (torch.SymInt, int), (torch.SymFloat, float), (torch.SymBool, bool):
        option = tree_map_only(symbol, kind, option)
    return option


def _resolved(objects: Mapping[str, str]) -> dict[str, Any]:
    return {name: object_of(handle) for name, handle in objects.items()}


@cache
def _operator(results: int, writes: bool, waits: bool) -> Callable[..., Any]:
    """PyTorch takes an operator that writes only if it returns a fixed number of tensors."""
    name = f"call_{results}{'_writing' * writes}{'_waiting' * waits}"
    parameters = (
        f"str call, Tensor[] read, Tensor{'(a!)' * writes}[] written, Scalar[] scalars, SymInt[] extents"
    )
    tags = [torch.Tag.cudagraph_unsafe] * waits
    operator = define(name, f"({parameters}) -> ({', '.join(['Tensor'] * results)})", _run, _fake, tags)
    copy_written_views(operator, _run, _fake)
    return operator  # type: ignore[no-any-return]


def _run(text: str, read: list[Any], written: list[Any], scalars: list[Any], extents: list[int]) -> Any:
    call, tensors = _calls[text], [*read, *written]
    given = dict(zip([*call.tensors, *call.scalars], [*tensors, *scalars], strict=True))
    result = object_of(call.function).run(**given, **call.options, **_resolved(call.objects))
    results = [each for each in unpacked(result) if not any(each is old for old in tensors)]
    return packed([*map(_as_promised, results, _promised(call, extents))] if call.is_assumed else results)


def _as_promised(result: Any, promised: Allocation) -> Any:
    pairs = zip(promised.shape, result.shape, strict=True)
    if any(extent not in (_UNKNOWN, real) for extent, real in pairs):
        raise ArgumentError(
            f"The graph was compiled for a result of shape {promised.shape}, not {(*result.shape,)}, because "
            "a size depends on data. Tell PyTorch more about that size with torch._check."
        )
    if (result if promised.order == "C" else result.permute(*range(result.ndim)[::-1])).is_contiguous():
        return result
    return allocate(promised._replace(shape=result.shape), result.device).copy_(result)


def _promised(call: Call, extents: Iterable[Any]) -> list[Allocation]:
    rest = iter(extents)
    return [Allocation(tuple(islice(rest, axes)), dtype, order) for axes, dtype, order in call.new]


def _fake(text: str, read: list[Any], written: list[Any], scalars: list[Any], extents: list[Any]) -> Any:
    device, context = result_device([*read, *written]), torch.library.get_ctx()
    rest = (
        context.new_dynamic_size() if type(each) is int and each == _UNKNOWN else each for each in extents
    )
    return packed([allocate(each, device) for each in _promised(_calls[text], rest)])
