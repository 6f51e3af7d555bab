"""Make a problem to time from sizes, or from copies of a call's arguments."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from kerngen.arrays.views import Layout
from kerngen.checking.data import draw_scalars, rounded
from kerngen.checking.problem import MAX_ELEMENTS, size_names
from kerngen.checking.problems import CheckProblems
from kerngen.device import TEXTURE_ALIGNMENT, Device
from kerngen.errors import ArgumentError, NotAcceptedError
from kerngen.runtime.call import Call
from kerngen.runtime.planning.placement import measure, temporary_for
from kerngen.runtime.selection.candidates import Query, dense_problem
from kerngen.spec.variant import Variant, describe
from kerngen.timing.timed_problem import TimedProblem

Reader = Callable[[str], NDArray[Any]]  # gives a copy of one of a call's arrays

_TRIED_VARIANTS = 50


def usual_scalars(variants: Sequence[Variant], device: Device, seed: int) -> Mapping[str, Any]:
    """Those of the largest listed problem, of the first variant that accepts one."""
    for variant in variants[:_TRIED_VARIANTS]:
        with suppress(NotAcceptedError):
            return _without_defaults(variant, CheckProblems(variant, device, seed, {}).largest({}).given)
    return _without_defaults(variants[0], draw_scalars(variants[0], seed))


def _without_defaults(variant: Variant, scalars: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in scalars.items() if name not in variant.definition.defaults}


def seeded_problem(sample: Variant, scalars: Mapping[str, Any], device: Device, seed: int) -> TimedProblem:
    scalars = sample.definition.completed(scalars, sample.scope)
    layouts = dict(dense_problem(sample, scalars, device).layouts)
    _check_size(sample, scalars, layouts)
    return _timed_problem(sample, scalars, layouts, None, seed)


def copied_problem(sample: Variant, query: Query, call: Call, read: Reader) -> TimedProblem:
    """Device arrays keep their layouts, and host arrays get those in which they would be uploaded."""
    given, types = {**call.scalars, **query.scalars}, sample.interface.scalars
    if missing := [name for name in types if name not in given and name not in sample.unused_scalars]:
        raise ArgumentError(f"{sample.family} needs the argument '{missing[0]}'.")
    scalars = {name: rounded(name, given.get(name, 0), dtype) for name, dtype in types.items()}
    layouts = measure(sample, call.problem, {**sample.scope, **query.scalars})
    for name, layout in layouts.items():
        if layout.on_host and (
            dense := temporary_for(sample.interface.arrays[name], layout, call.problem, True)
        ):
            layout = dense._replace(alignment=TEXTURE_ALIGNMENT)
        layouts[name] = layout._replace(on_host=False, swapped=False, conjugated=False, negated=False)
    roles, omitted = query.family.array_roles, query.family.optional - call.parts.keys()
    layouts = {name: layouts[name] for name in roles if name not in omitted}
    _check_size(sample, scalars, layouts)
    inputs = {name: read(name) for name in layouts if roles[name] != "out"}
    return _timed_problem(sample, scalars, layouts, inputs, 0)


def _check_size(sample: Variant, scalars: Mapping[str, Any], layouts: Mapping[str, Layout]) -> None:
    if (elements := sum(max(each.size, each.facts.span) for each in layouts.values())) > MAX_ELEMENTS:
        sizes = describe({name: scalars[name] for name in size_names(sample)})
        limit = f"over the limit of {MAX_ELEMENTS:,}"
        raise ArgumentError(
            f"At {sizes} the arrays span {elements:,} elements, {limit}. Tune a smaller problem."
        )


def _timed_problem(
    sample: Variant,
    scalars: Mapping[str, Any],
    layouts: Mapping[str, Layout],
    inputs: Mapping[str, NDArray[Any]] | None,
    seed: int,
) -> TimedProblem:
    # The key leaves the data out, so that a program which draws new data can go on from its last run.
    identity = [sample.family, sample.axes, dict(scalars), layouts, seed, inputs is None]
    sizes = {name: scalars[name] for name in size_names(sample)}
    key, data = hashlib.sha256(repr(identity).encode()), hashlib.sha256()
    for values in (inputs or {}).values():
        data.update(values.ravel("K").view("uint8").data)
    return TimedProblem(
        key.hexdigest()[:32], scalars, sizes, tuple(layouts.items()), inputs, data.hexdigest()[:16]
    )
