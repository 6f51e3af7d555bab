"""The registry: a matrix's variants as kernels, compiled on demand."""

import os
import warnings
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from kerngen.device import Device
from kerngen.errors import DeviceMemoryError, KerngenWarning
from kerngen.runtime.call import Call, Problem, read_call
from kerngen.runtime.kernel import Kernel, Target
from kerngen.runtime.selection import accepting
from kerngen.spec.family import Family, Value
from kerngen.spec.matrix import Matrix, load
from kerngen.spec.variant import Variant
from kerngen.sweep.options import DEFAULT_TIMEOUT, Options

if TYPE_CHECKING:
    from kerngen.sweep.results import Report

_KEPT_SELECTIONS = 1024

Pins = tuple[tuple[str, Value], ...]


class Registry:
    """Safe to share between threads. With no path it holds the built-in families."""

    def __init__(
        self,
        path: str | os.PathLike[str] | Matrix | None = None,
        *,
        backend: str | None = None,
        device: int | None = None,
        compiler: str | None = None,
    ) -> None:
        self.target = Target.of(backend, device, compiler)
        self.matrix = path if isinstance(path, Matrix) else load(path)
        self._kernels: dict[Variant, Kernel] = {}
        self._best = lru_cache(_KEPT_SELECTIONS)(self._find_best)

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
        return self._kernel(self.matrix.get(family, **flags))

    def __getitem__(self, name: str) -> Kernel:
        return self._kernel(self.matrix[name])

    def __contains__(self, name: str) -> bool:
        return name in self.matrix

    def __iter__(self) -> Iterator[str]:
        return (variant.name for variant in self.matrix)

    def select(self, family: str, /, *, stream: Any = None, **keywords: Any) -> Kernel:
        """The best kernel that accepts these arguments. Other keywords give axes and pin tunables."""
        definition, pins, call = self._read(family, keywords, stream)
        return self._best(definition, pins, call.problem)

    def call(self, family: str, /, *, stream: Any = None, **keywords: Any) -> Any:
        """Selects and runs. If scratch cannot be had, warns and runs the best variant that needs none."""
        definition, pins, call = self._read(family, keywords, stream)
        kernel = self._best(definition, pins, call.problem)
        try:
            return kernel.prepare(call)()
        except DeviceMemoryError:
            others = accepting(self.matrix, definition, dict(pins), call.problem)
            frugal = next((variant for variant, plan in others if not plan.scratch_bytes), kernel.variant)
            if frugal == kernel.variant:
                raise
        message = (
            f"There is no memory for the scratch of {kernel.variant.name}, so {frugal.name} runs instead."
        )
        warnings.warn(f"{message} Its results may differ in rounding.", KerngenWarning, stacklevel=2)
        return self._kernel(frugal).prepare(call)()

    def reload(self) -> None:
        """Reads the files again. Kernels that were looked up before stay as they were."""
        self.matrix, self._kernels = self.matrix.reloaded(), {}
        self._best.cache_clear()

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
    ) -> "Report":
        """Checks variants against their reference. Worker processes read the files as they are now."""
        from kerngen.sweep.cover import covering
        from kerngen.sweep.sweeper import Sweeper, in_order

        matrix = self.matrix.reloaded()
        options = Options(timeout, seed, jobs, sanitize, dict(sizes or {}), matrix.overrides)
        variants = covering(matrix.require(pattern, where or {}), cover)
        with Sweeper(matrix.file, self.target, options) as sweeper:
            return in_order(list(sweeper.results(variants, resume)), variants)

    def _read(self, family: str, keywords: Mapping[str, Any], stream: Any) -> tuple[Family, Pins, Call]:
        definition = self.matrix.family(family)
        arguments = {name: value for name, value in keywords.items() if name not in definition.flags}
        pins = definition.read_flags(
            {name: value for name, value in keywords.items() if name not in arguments}
        )
        call = read_call(definition, arguments, self.target.backend, self.target.ordinal, stream)
        return definition, tuple(pins.items()), call

    def _find_best(self, family: Family, pins: Pins, problem: Problem) -> Kernel:
        variant, _ = next(accepting(self.matrix, family, dict(pins), problem))
        return self._kernel(variant)

    def _kernel(self, variant: Variant) -> Kernel:
        # Under a race, setdefault gives every thread the same kernel, and so one compile.
        return self._kernels.get(variant) or self._kernels.setdefault(variant, Kernel(variant, self.target))
