"""Call a family's own Python, its reference and its input makers, and hold their answers to the YAML."""

import importlib
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.errors import ArgumentError, suggest
from kerngen.runtime.views import Shape
from kerngen.spec.document import Node
from kerngen.spec.variant import Variant
from kerngen.sweep.data import rounded
from kerngen.sweep.layouts import shapes_of
from kerngen.sweep.verdict import CheckError

Arguments = Mapping[str, Any]

_files: dict[Path, dict[str, Any]] = {}


def load_function(node: Node) -> Callable[..., Any]:
    """A file is found beside the matrix file, and may import its neighbours."""
    home, _, name = node.value.rpartition(":")
    with _blamed(node, "cannot be loaded"):
        names = (
            _run_file(node.place.file.parent / home) if home.endswith(".py") else vars(_import(node, home))
        )
    if not callable(function := names.get(name)):
        functions = [key for key, value in names.items() if inspect.isfunction(value)]
        raise CheckError(f"{node.place}: {home} has no function '{name}'. {suggest(name, functions)}")
    return function  # type: ignore[no-any-return]


def named_parameters(node: Node) -> list[str]:
    function = load_function(node)
    with _blamed(node, "has no signature"):
        return list(inspect.signature(function).parameters)


def loaded_files() -> set[str]:
    """All the Python that this process has run."""
    modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return {file for file in modules if isinstance(file, str)} | set(map(str, _files))


def expected_outputs(variant: Variant, arguments: Arguments) -> dict[str, NDArray[Any]]:
    if (node := variant.algorithm.check.reference) is None:
        raise CheckError(f"{variant.family} has no reference.")
    roles, shapes = variant.definition.array_roles, shapes_of(variant, arguments)
    outputs = [name for name, role in roles.items() if role != "in"]
    answer = _call(node, variant, arguments)
    if len(outputs) == 1 and isinstance(answer, np.ndarray | np.generic | int | float | complex):
        answer = {outputs[0]: answer}
    if not isinstance(answer, Mapping) or set(answer) != set(outputs):
        given = f"the keys {list(answer)}" if isinstance(answer, Mapping) else type(answer).__name__
        raise CheckError(f"{node.place}: {node.value} returned {given}, not a dict of the outputs {outputs}.")
    return {name: _array(node, variant, name, answer[name], shapes[name]) for name in outputs}


def made_inputs(node: Node, variant: Variant, arguments: Arguments, rng: np.random.Generator) -> Arguments:
    """The arguments, with those that the maker returns in their place."""
    answer = _call(node, variant, {**arguments, "rng": rng})
    if not isinstance(answer, Mapping) or not answer.keys() <= arguments.keys():
        given = f"the keys {list(answer)}" if isinstance(answer, Mapping) else type(answer).__name__
        raise CheckError(
            f"{node.place}: {node.value} returned {given}, not a dict of some of {list(arguments)}."
        )

    made = {**arguments, **answer}
    try:
        for name, dtype in variant.interface.scalars.items():
            made[name] = rounded(name, made[name], dtype)
    except ArgumentError as error:
        raise CheckError(f"{node.place}: {node.value} returned a scalar that will not do: {error}") from None
    for name, shape in shapes_of(variant, made).items():
        if name in made:
            values = np.asarray(_array(node, variant, name, made[name], shape))
            made[name] = values.astype(variant.interface.arrays[name].dtype.name)
    return made


def _call(node: Node, variant: Variant, arguments: Arguments) -> Any:
    """With copies, which the function may change. One without `**` gets only the names that it takes."""
    function = load_function(node)
    given = {**variant.params, **arguments}
    with _blamed(node, f"cannot take its arguments by name from {', '.join(given)}"):
        signature = inspect.signature(function)
        if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
            given = {name: value for name, value in given.items() if name in signature.parameters}
        signature.bind(**given)
    with _blamed(node, "raised"), np.errstate(all="ignore"):
        return function(**{name: v.copy() if isinstance(v, np.ndarray) else v for name, v in given.items()})


def _array(node: Node, variant: Variant, name: str, value: Any, shape: Shape) -> NDArray[Any]:
    with _blamed(node, f"returned no array for {name}"):
        array = value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    dtype = variant.interface.arrays[name].dtype
    if array.dtype.kind not in ("biufc" if dtype.is_complex else "biuf"):
        raise CheckError(
            f"{node.place}: {node.value} returned {name} as {array.dtype}, but it is {dtype.name}."
        )
    if array.shape != shape:
        raise CheckError(
            f"{node.place}: {node.value} returned {name} with the shape {array.shape}, not {shape}."
        )
    return array


def _run_file(file: Path) -> dict[str, Any]:
    if file not in _files:
        sys.path.insert(0, str(file.parent))  # as for a script
        _files[file] = runpy.run_path(str(file))
    return _files[file]


def _import(node: Node, module: str) -> Any:
    if str(folder := node.place.file.parent) not in sys.path:
        sys.path.append(str(folder))
    return importlib.import_module(module)


@contextmanager
def _blamed(node: Node, complaint: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename not in (__file__, inspect.__file__) and not frame.filename.startswith("<frozen")
        ]
        ends = frames if len(frames) <= 3 else [*frames[:2], frames[-1]]
        trace = "".join([*traceback.format_list(ends), *traceback.format_exception_only(error)])
        raise CheckError(f"{node.place}: {node.value} {complaint}:\n{trace.rstrip()}") from None
