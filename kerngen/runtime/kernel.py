"""A variant that can be called."""

from collections.abc import Callable
from typing import Any

from kerngen.arrays.libraries.torch import is_compiling
from kerngen.backends.protocol import Program
from kerngen.runtime.dispatch import Dispatcher
from kerngen.runtime.operation import Operation
from kerngen.runtime.replay import BoundCall
from kerngen.spec.family import Family
from kerngen.spec.variant import Variant


def family_operation(family: Family, function: Callable[..., Any]) -> Operation:
    """For a function that takes a family's own keywords."""
    return Operation(function, list(family.array_roles), family.scalars.keys() - family.planning_names)


class Kernel:
    """Compiled and loaded on first use, once for each context."""

    def __init__(self, variant: Variant, dispatcher: Dispatcher) -> None:
        self.variant, self._dispatcher = variant, dispatcher
        self._operation = family_operation(
            variant.definition, lambda recorder, /, **arguments: recorder.launch(variant, **arguments)
        )

    def __repr__(self) -> str:
        return f"<Kernel {self.variant.name}>"

    def _repr_html_(self) -> str:
        return self.variant._repr_html_()

    def __call__(self, /, *, stream: Any = None, **arguments: Any) -> Any:
        """Runs the kernels, and returns the one output, or several as a named tuple."""
        if is_compiling():
            from kerngen.graph_break import outside_graph

            return outside_graph(self, stream=stream, **arguments)
        return self._dispatcher.call(self._operation, (), arguments, stream)

    def bind(self, /, *, stream: Any = None, **arguments: Any) -> BoundCall:
        """Checks the arguments and allocates omitted outputs, once, for any number of launches."""
        if is_compiling():
            from kerngen.graph_break import outside_graph

            return outside_graph(self.bind, stream=stream, **arguments)  # type: ignore[no-any-return]
        return self._dispatcher.bind(self._operation, arguments, stream)

    @property
    def module(self) -> Any:
        """PyCUDA's module in the current context, or on the emulator its `ptx` and `variables`."""
        return self._program().module

    @property
    def functions(self) -> dict[str, Any]:
        """PyCUDA's functions in the current context, by their names under `kernels`."""
        functions = self._program().functions
        return {name: functions[entry.symbol] for name, entry in self.variant.interface.entries.items()}

    def _program(self) -> Program:
        target = self._dispatcher.target
        return self._dispatcher.selector.loader.program(self.variant, target.backend.context(target.ordinal))
