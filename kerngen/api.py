"""The registry: a matrix's variants as kernels, compiled on demand."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from kerngen.arrays.libraries.torch import is_compiling
from kerngen.device import Device
from kerngen.errors import ArgumentError, VariantError
from kerngen.handles import new_handle
from kerngen.runtime.binaries.loader import Compiling, Loader
from kerngen.runtime.bundles.bundle import Bundle, is_bundle
from kerngen.runtime.dispatch import Dispatcher
from kerngen.runtime.kernel import Kernel, family_operation
from kerngen.runtime.operation import Operation
from kerngen.runtime.records.recorder import Recorder
from kerngen.runtime.selection.explanation import Explanation, explain
from kerngen.runtime.selection.selector import Selector
from kerngen.runtime.selection.winners import default_file, read_winners, shipped_records
from kerngen.runtime.target import Target
from kerngen.spec.matrix import Matrix, load
from kerngen.spec.variant import Variant
from kerngen.workers.options import DEFAULT_TIMEOUT, Options

if TYPE_CHECKING:
    from kerngen.sweep.results import Report
    from kerngen.tuning.outcome import Tuning

File = str | os.PathLike[str]

_lock = threading.Lock()
_registries: "WeakSet[Registry]" = WeakSet()


class Registry:
    """Safe to share between threads. It opens a matrix file or a bundle, and by default the built-ins."""

    def __init__(
        self,
        path: File | Matrix | None = None,
        *,
        backend: str | None = None,
        device: int | None = None,
        compiler: str | None = None,
        winners: File | None = None,
    ) -> None:
        self.target, self.handle = Target.of(backend, device, compiler), new_handle(self)
        self.winners = None if winners is None else Path(winners).absolute()
        if not isinstance(path, Matrix | None) and is_bundle(Path(path)):
            self._open(Bundle(Path(path)))
        else:
            matrix = path if isinstance(path, Matrix) else load(path)
            self.winners = self.winners or default_file(matrix).absolute()
            self._open(matrix)
        with _lock:
            _registries.add(self)

    def __repr__(self) -> str:
        return f"<Registry {self.matrix.file}>"

    @property
    def backend(self) -> str:
        """'cuda' or 'emulator'."""
        return self.target.backend.name

    @property
    def device(self) -> Device:
        """The device on which a call with NumPy arrays would run now."""
        return self.target.backend.context(self.target.ordinal).device

    def get(self, family: str, /, **flags: Any) -> Kernel:
        """The kernel with these axes. Tunables that are left out take their first allowed values."""
        definition = self.matrix.family(family)
        held = self.matrix.walk(definition, definition.read_flags(flags)).in_order(
            self._loader.held(None) or ()
        )
        usual = self.matrix.get(family, **flags)
        open_to_all = (each for each in held if not each.algorithm.is_reserved or "algorithm" in flags)
        return self._kernel(next(open_to_all, usual))

    def __getitem__(self, name: str) -> Kernel:
        return self._kernel(self.matrix[name])

    def __contains__(self, name: str) -> bool:
        return name in self.matrix and not self._loader.lacks(self.matrix[name], None)

    def __iter__(self) -> Iterator[str]:
        return (variant.name for variant in self._loader.held(None) or self.matrix)

    def select(self, family: str, /, *, stream: Any = None, **keywords: Any) -> Kernel:
        """The best kernel that accepts these arguments. Other keywords give axes and pin tunables."""
        return self._kernel(self.dispatcher.select(self.matrix.family(family), keywords))

    def explain(self, family: str, /, *, stream: Any = None, **keywords: Any) -> Explanation:
        """Which variant `select` gives, by which rule, and why each rival loses."""
        query, _ = self.dispatcher.query(self.matrix.family(family), keywords)
        return explain(self.dispatcher.selector, query)

    def call(self, family: str, /, *, stream: Any = None, **keywords: Any) -> Any:
        """Selects and runs. If scratch cannot be had, warns and runs the best variant that needs none."""
        if is_compiling():
            from kerngen.graph_break import outside_graph

            return outside_graph(self.call, family, stream=stream, **keywords)
        return self.dispatcher.call(
            self._operations.get(family) or self._operation(family), (), keywords, stream
        )

    def reload(self) -> None:
        """Reads the files again. Kernels that were looked up before stay as they were."""
        self._open(Bundle(self.matrix.path) if isinstance(self._loader, Bundle) else self.matrix.reloaded())

    def sweep(
        self,
        pattern: str | None = None,
        /,
        *,
        where: Mapping[str, Any] | None = None,
        cover: str = "all",
        sizes: Mapping[str, int] | None = None,
        seed: int = 0,
        timeout: float = DEFAULT_TIMEOUT,
        jobs: int | None = None,
        sanitize: bool | None = None,
        resume: bool = True,
        scheduler: str | None = None,
        send: Iterable[File] = (),
    ) -> "Report":
        """Checks variants against their reference, or else one another. Workers read the files afresh."""
        from kerngen.sweep.cover import covering
        from kerngen.sweep.sweeper import Sweeper, in_order

        matrix = self._matrix_now("swept")
        options = Options(
            timeout, seed, jobs, sanitize, dict(sizes or {}), matrix.overrides, scheduler, _paths(send)
        )
        variants = covering(matrix.subset(pattern, where or {}, options.sizes), cover)
        with Sweeper(matrix, self.target, options) as sweeper:
            return in_order(list(sweeper.results(variants, resume)), variants)

    def tune(
        self,
        family: str,
        arguments: Mapping[str, Any] | None = None,
        /,
        *,
        stream: Any = None,
        budget: float | None = None,
        fresh: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        jobs: int | None = None,
        scheduler: str | None = None,
        send: Iterable[File] = (),
        **keywords: Any,
    ) -> "Tuning":
        """Times the right variants on copies of the arguments, stores the winner, and selects it from now on.

        It takes what `select` takes. An argument that is named like an option goes in `arguments`.
        """
        from kerngen.tuning.spaces import call_spaces
        from kerngen.tuning.tuner import TuningOptions, tune

        self._open(matrix := self._matrix_now("tuned"))
        assert self.winners
        options = Options(
            timeout, jobs=jobs, overrides=matrix.overrides, scheduler=scheduler, send=_paths(send)
        )
        keywords = {**(arguments or {}), **keywords}
        query, call = self.dispatcher.query(matrix.family(family), keywords)
        target = self.target if scheduler else self.target.on(call.context.ordinal)
        spaces = partial(
            call_spaces, matrix, query, call, lambda name: self.dispatcher.to_numpy(keywords[name], stream)
        )
        try:
            return tune(matrix, spaces, target, options, TuningOptions(self.winners, budget, fresh))
        finally:
            with _lock:
                for registry in _registries:
                    if registry.winners == self.winners:
                        registry._read_winners()

    def _open(self, source: Matrix | Bundle) -> None:
        self._loader: Loader = (
            source if isinstance(source, Bundle) else Compiling(self.target.compiler, separates=True)
        )
        self.matrix = source.matrix if isinstance(source, Bundle) else source
        self._kernels: dict[Variant, Kernel] = {}
        self._operations: dict[str, Operation] = {}
        self._read_winners()

    def _read_winners(self) -> None:
        bundle = self._loader if isinstance(self._loader, Bundle) else None
        own = (
            partial(read_winners, self.winners)
            if self.winners
            else partial(list, bundle.own if bundle else ())
        )
        shipped = bundle.shipped if bundle else partial(shipped_records, self.matrix)
        self.dispatcher = Dispatcher(Selector(self.matrix, self._loader, own, shipped), self.target)

    def _matrix_now(self, verb: str) -> Matrix:
        if isinstance(self._loader, Bundle):
            raise ArgumentError(f"A bundle cannot be {verb}. Open its matrix file, and then build it again.")
        return self.matrix.reloaded()

    def _kernel(self, variant: Variant) -> Kernel:
        if lack := self._loader.lacks(variant, None):
            raise VariantError(lack)
        return self._kernels.get(variant) or self._kernels.setdefault(
            variant, Kernel(variant, self.dispatcher)
        )

    def _operation(self, family: str) -> Operation:
        def call(recorder: Recorder, /, **keywords: Any) -> Any:
            return recorder.call(family, **keywords)

        return self._operations.setdefault(family, family_operation(self.matrix.family(family), call))


def _paths(files: Iterable[File]) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
