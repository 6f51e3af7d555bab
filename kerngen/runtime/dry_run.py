"""Find what an operation allocates, overwrites and returns, without selecting or planning any kernel."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kerngen.arrays.parts import ArrayPart
from kerngen.arrays.views import Allocation, describe_dtype, strided_view
from kerngen.device import nominal_device
from kerngen.errors import ArgumentError
from kerngen.runtime.call import Problem, require_part, split_pins
from kerngen.runtime.planning.placement import order_of
from kerngen.runtime.records.recorder import result_of
from kerngen.runtime.scalars import Scalar
from kerngen.runtime.selection.candidates import Query, read_query
from kerngen.spec.family import Family
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.symbolic import as_index

_ANY_DEVICE = nominal_device("sm_90")  # no argument's shape can depend on it


class Outcome(NamedTuple):
    """An extent that depends on the data is None."""

    returned: list[str | Allocation]  # an argument by its name, or a new array
    result_type: Any  # NoneType, ArrayPart or a kind of tuple
    written: list[str]  # among the arguments
    waits: bool  # whether data passes between the host and the device


class DryRecorder:
    """Stands in for a `Recorder`. It checks little, since the real call will."""

    def __init__(self, matrix: Matrix, arguments: Mapping[str, ArrayPart], on_host: bool) -> None:
        self.matrix, self.on_host, self._arguments = matrix, on_host, arguments
        self._new: dict[str, Allocation] = {}
        self._numpy: set[str] = set()
        self._written: set[str] = set()
        self._waits = False

    def call(self, family: str, /, **keywords: Any) -> Any:
        definition = self.matrix.family(family)
        outputs = {name: keywords.get(name) for name, role in definition.array_roles.items() if role != "in"}
        outputs |= {name: self.empty(*each) for name, each in self.omitted(family, keywords).items()}
        self._written.update(require_part(name, part).name for name, part in outputs.items())
        return result_of(family, outputs)

    def launch(self, variant: Variant, /, **arguments: Any) -> Any:
        return self.call(variant.family, **{**variant.params, **arguments})

    def omitted(self, family: str, keywords: Mapping[str, Any]) -> dict[str, Allocation]:
        """The outputs that a call with these keywords would allocate."""
        definition = self.matrix.family(family)
        names = [
            name for name, role in definition.array_roles.items() if role == "out" and not keywords.get(name)
        ]
        if not names:
            return {}
        require_settled_outputs(definition, keywords, names)
        query = self.query(family, keywords)
        scope, arrays = {**query.sample.scope, **query.scalars}, query.sample.interface.arrays
        return {
            name: Allocation(array.declaration.shape.integers(scope), array.dtype.name, order_of(array))
            for name, array in arrays.items()
            if name in names
        }

    def query(self, family: str, keywords: Mapping[str, Any]) -> Query:
        """It has the axes and the sizes that a call with these keywords would have."""
        definition = self.matrix.family(family)
        pins, given = split_pins(
            definition, {name: each for name, each in keywords.items() if each is not None}
        )
        layouts = [
            (name, require_part(name, given[name]).layout) for name in definition.arrays if name in given
        ]
        scalars = {name: each._value if type(each) is Scalar else each for name, each in given.items()}
        deciding = definition.deciding(
            {name: scalars[name] for name in definition.scalars if name in scalars}
        )
        problem = Problem(tuple(layouts), deciding, (), _ANY_DEVICE, False, self.on_host)
        return read_query(self.matrix, definition, pins, problem)

    def empty(self, shape: Sequence[Any], dtype: Any, order: str = "C", *, numpy: bool = False) -> ArrayPart:
        extents: Any = tuple(None if each is None else as_index(each) for each in shape)
        if any(each is not None and each < 0 for each in extents):
            raise ArgumentError(f"There can be no array of shape {extents}. Check the sizes that were given.")
        name = f"new array {len(self._new) + 1}"
        self._new[name] = allocation = Allocation(extents, describe_dtype(dtype)[0], order)
        if numpy:
            self._numpy.add(name)
        known = allocation._replace(shape=tuple(0 if each is None else each for each in extents))
        return ArrayPart(name, known.layout(numpy or self.on_host))

    def constant(self, array: Any) -> ArrayPart:
        self._waits = True
        return ArrayPart("constant", strided_view(0, np.asarray(array), on_host=True).layout, writable=False)

    def copy(self, source: ArrayPart, out: ArrayPart | None = None, *, numpy: bool = False) -> ArrayPart:
        out = out or self.empty(source.shape, source.dtype, numpy=numpy)
        self._written.add(out.name)
        return out

    def finish(self, result: Any) -> Outcome:
        """With what the operation has returned."""
        names = [part.name for part in (result if isinstance(result, tuple) else [result] if result else [])]
        if self._numpy.intersection(names):
            raise ArgumentError("This operation returns a NumPy array, which a PyTorch graph cannot hold.")
        written = [name for name in self._arguments if name in self._written]
        returned = [self._new.get(name, name) for name in names]
        return Outcome(returned, type(result), written, self._waits or bool(self._numpy))


def require_settled_outputs(family: Family, pinned: Mapping[str, Any], outputs: Sequence[str]) -> None:
    """Selection sees the device, the addresses and the stored winners, none of which a graph knows."""
    chosen = {name for name, flag in family.flags.items() if len(flag.values) > 1} | family.fitted.keys()
    chosen -= {*family.axes, *(name for name, value in pinned.items() if value is not None)}
    for name in outputs:
        declared = family.arrays[name]
        if causes := sorted(chosen & _flags_behind(family, declared.shape.names | declared.dtype.names)):
            raise ArgumentError(
                f"The shape or type of {family.name}'s output '{name}' depends on '{causes[0]}', which is "
                "chosen only when the call runs. PyTorch needs it sooner. Make it an axis or an argument."
            )


def _flags_behind(family: Family, names: frozenset[str]) -> set[str]:
    """With `algorithm`, if the algorithms derive one of the values in different ways."""
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            values = [each.derived[name] for each in family.algorithms if name in each.derived]
            pending += [used for value in values for used in value.names]
            pending += ["algorithm"] * (len({value.text for value in values}) > 1)
    return found
