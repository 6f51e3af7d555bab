"""Check one variant on one problem, and time it, in this process."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from kerngen.backends import compile_ahead
from kerngen.compiler.reports import resources
from kerngen.compiler.symbols import binary_symbols
from kerngen.errors import CompileError, MatrixError, NeedsGpuError, NotAcceptedError
from kerngen.runtime.call import Site
from kerngen.runtime.compilation import exports_of, traced_errors, unit_of
from kerngen.runtime.kernel import Target
from kerngen.runtime.plan import require_device
from kerngen.spec.variant import Variant
from kerngen.sweep.layouts import arrangements
from kerngen.sweep.options import Options
from kerngen.sweep.problems import Case, Cases
from kerngen.sweep.results import word_detail
from kerngen.sweep.trial import Trial
from kerngen.sweep.verdict import CheckError, Verdict

# Clearing this evicts the operands from L2, and keeps the GPU busy while the host queues the call.
_BALLAST_BYTES = 1 << 29


@dataclass(frozen=True)
class Measurement:
    status: str  # as in a sweep, or "unchecked" if the family has no reference
    detail: str = ""
    sizes: Mapping[str, int] | None = None
    seconds: float | None = None
    bytes_per_second: float | None = None
    flops_per_second: float | None = None
    registers: int | None = None  # of the kernel that has most


def measure(variant: Variant, target: Target, options: Options, repeats: int) -> Measurement:
    """On its largest listed problem, with the options' sizes. A wrong variant is not timed."""
    site = Site([], target.backend, target.ordinal, None)
    device = site.context.device
    try:
        require_device(variant, device)
        case = Cases(variant, device, options.seed, {}).largest(options.sizes)
        with traced_errors(variant):
            unit, exports = unit_of(variant), exports_of(variant)
            binary = compile_ahead(unit, exports, device, target.compiler, checked=False)
            program = site.context.load(unit, exports, target.compiler)
    except (NotAcceptedError, NeedsGpuError) as error:
        return Measurement("skipped", str(error).splitlines()[-1])
    except (CompileError, MatrixError) as error:
        return Measurement("compile_error", str(error))

    trial = Trial(variant, program, site, replace(options, sanitize=False), lambda *_: None, lambda: None)
    try:
        verdict = trial.run([case], []) if variant.algorithm.check.reference else None
    except CheckError as error:
        verdict = Verdict("failed", str(error), "reference")
    if verdict and verdict.status == "failed":
        return Measurement("failed", word_detail(verdict.blame, None, verdict.detail), case.sizes)

    found = Measurement("passed" if verdict and verdict.status == "passed" else "unchecked", sizes=case.sizes)
    if not device.emulated:
        used = resources(binary)
        registers = [used[symbol].registers for symbol in binary_symbols(binary, exports).values()]
        found = replace(found, registers=max(registers, default=None))
    return _timed(found, trial, case, repeats) if repeats else found


def _timed(found: Measurement, trial: Trial, case: Case, repeats: int) -> Measurement:
    variant, context, arguments = trial.variant, trial.site.context, trial.arguments(case)
    scalars: dict[str, Any] = {name: arguments[name] for name in case.scalars}
    arrangement = next(arrangements(variant, context.device, scalars, case.styles))
    roles = variant.definition.array_roles
    buffers = {name: each for name, each in trial.buffers(arrangement, arguments).items() if name in roles}

    times = []
    with context.queue(trial.site.streams()) as queue:
        for buffer in buffers.values():
            buffer.upload(queue)
        launch = trial.launch(arrangement, arguments, buffers)
        ballast = 0 if context.device.emulated else queue.allocate(_BALLAST_BYTES)
        for _ in range(repeats):
            for name in roles:
                if roles[name] == "inout":
                    buffers[name].upload(queue)
            if ballast:
                queue.clear(ballast, _BALLAST_BYTES)
            times.append(queue.time(launch))

    seconds = statistics.median(times)
    moved = sum(
        buffers[name].layout.size * buffers[name].layout.item_size * (1 + (role == "inout"))
        for name, role in roles.items()
    )
    flops = variant.algorithm.flops.integer({**variant.scope, **scalars}) if variant.algorithm.flops else None
    rates = (moved / seconds, flops and flops / seconds) if seconds else (None, None)
    return replace(found, seconds=seconds, bytes_per_second=rates[0], flops_per_second=rates[1])
