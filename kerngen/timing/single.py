"""Check one variant on one problem, and time it, in this process."""

import statistics
from collections.abc import Mapping
from dataclasses import replace

from kerngen.checking.layouts import lay_out
from kerngen.checking.problems import CheckProblems
from kerngen.checking.trial import Trial, draw_arguments
from kerngen.checking.verdict import CheckError, Verdict
from kerngen.errors import CompileError, MatrixError, NeedsGpuError, NotAcceptedError
from kerngen.runtime.binaries.loader import Compiling
from kerngen.runtime.planning.limits import require_device
from kerngen.runtime.selection.selector import Selector
from kerngen.runtime.target import Target
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.timing.device_arrays import DeviceArrays
from kerngen.timing.measurement import Measurement
from kerngen.timing.stopwatch import Stopwatch


def measure(
    matrix: Matrix, variant: Variant, target: Target, seed: int, sizes: Mapping[str, int], repeats: int
) -> Measurement:
    """On its largest listed problem, at these sizes. A wrong variant is not timed."""
    context, loader = target.backend.context(target.ordinal), Compiling(target.compiler)
    device, selector = context.device, Selector(matrix, loader)
    try:
        require_device(variant, device)
        problem = CheckProblems(variant, device, seed, {}).largest(sizes)
        code = loader.code(variant, device)
        program = context.load(*code)
    except (NotAcceptedError, NeedsGpuError) as error:
        return Measurement("skipped", str(error).splitlines()[-1])
    except (CompileError, MatrixError) as error:
        return Measurement("compile_error", str(error))

    trial = Trial(variant, program, selector, context, seed, True, lambda *_: None, lambda: None, passes=None)
    try:
        verdict = trial.run([problem], []) if variant.algorithm.check.reference else None
    except CheckError as error:
        verdict = Verdict("failed", str(error), "reference")
    except MatrixError as error:
        verdict = Verdict("failed", str(error), "matrix")
    if verdict and verdict.status == "failed":
        return Measurement("failed", replace(verdict, label=None).text, problem.sizes)

    arguments = draw_arguments(variant, problem, seed)
    scalars = {name: arguments[name] for name in problem.scalars}
    _, runtime_problem, plan, _ = next(lay_out(variant, device, scalars, problem.styles))
    status = "passed" if verdict and verdict.status == "passed" else "unchecked"
    found = Measurement(status, sizes=problem.sizes).with_resources(code, plan, device)
    if not repeats:
        return found

    arrays = DeviceArrays(variant.definition, runtime_problem, arguments, context, selector)
    with context.queue([0]) as queue:
        arrays.upload(queue)
        work, stopwatch = arrays.work(variant, program, plan), Stopwatch(queue, context, loader)
        seconds = statistics.median(stopwatch.time(work, arrays.resets) for _ in range(repeats))
    return found.timed(seconds, variant, plan, scalars)
