"""The ways in which a sweep lays a problem's arrays out, within what their declarations allow."""

from collections.abc import Container, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from kerngen.arrays.views import Layout, Shape, axes_in
from kerngen.device import TEXTURE_ALIGNMENT, Device
from kerngen.errors import NotAcceptedError
from kerngen.runtime.call import Problem
from kerngen.runtime.planning.placement import device_problem, temporary_for
from kerngen.runtime.planning.plan import Plan, make_plan
from kerngen.spec.arithmetic import round_up
from kerngen.spec.interface import MAX_ARRAY_ALIGNMENT, Array
from kerngen.spec.variant import Variant

Style = Literal["dense", "offset", "reversed", "broadcast", "in-place", "wide"]


class LaidOutProblem(NamedTuple):
    style: Style
    problem: Problem
    plan: Plan
    overwritten: Mapping[str, str]  # for some outputs, the input that they are


def shapes_of(variant: Variant, scalars: Mapping[str, Any]) -> dict[str, Shape]:
    scope = {**variant.scope, **variant.definition.completed(scalars, variant.scope)}
    arrays = variant.algorithm.arrays
    return {name: arrays[name].shape.integers(scope) for name in variant.definition.array_roles}


def repeated_axes(variant: Variant) -> dict[str, int]:
    """For each input that names a stride, the axis along which a broadcast view repeats it."""
    return {
        name: declared.strides.index(declared.stride_names[0])
        for name, declared in variant.algorithm.arrays.items()
        if declared.role == "in" and declared.strides and declared.stride_names
    }


def lay_out(
    variant: Variant,
    device: Device,
    scalars: Mapping[str, Any],
    styles: tuple[Style, ...],
    omitted: Container[str] = (),
) -> Iterator[LaidOutProblem]:
    """Those that the variant accepts. If there are none, raises its last reason."""
    bare = device_problem(variant.definition, (), scalars, device)
    shapes, tried, refusals = shapes_of(variant, scalars), set(), []
    for style in styles:
        repeated = repeated_axes(variant) if style == "broadcast" else {}
        laid: Style = "dense" if style == "in-place" else style
        layouts = tuple(
            (name, _layout(variant.interface.arrays[name], shape, laid, position, repeated.get(name), bare))
            for position, (name, shape) in enumerate(shapes.items())
            if name not in omitted
        )
        by_name, pairs = dict(layouts), variant.definition.in_place.items() if style == "in-place" else ()
        overwritten = {output: source for output, source in pairs if by_name[output].is_like(by_name[source])}
        if (layouts, *overwritten) not in tried:
            tried.add((layouts, *overwritten))
            problem = bare._replace(layouts=layouts)
            try:
                plan = make_plan(variant, problem)
            except NotAcceptedError as refusal:
                refusals.append(refusal)
            else:
                yield LaidOutProblem(style, problem, plan, overwritten)
    if len(refusals) == len(tried):
        raise refusals[-1]


def _layout(
    array: Array, shape: Shape, style: Style, position: int, repeated: int | None, problem: Problem
) -> Layout:
    """Unless it is dense, an array has the least alignment that it declares, and gaps of its own width."""
    item, named = array.dtype.size, array.declaration.strides
    alignment = MAX_ARRAY_ALIGNMENT if style == "dense" else array.align
    alignment = TEXTURE_ALIGNMENT if array.starts_texture else alignment
    strides = (item,) * len(shape)

    def is_usable(layout: Layout) -> bool:
        return temporary_for(array, layout, problem, aliased=False) is None

    # A temporary is dense, and has a layout that the kernel takes.
    layout = Layout(array.dtype.name, item, shape, strides, alignment, on_host=False)
    if dense := temporary_for(array, layout, problem, aliased=True):
        layout = layout._replace(strides=dense.strides)
    if style == "dense" or named is None or not layout.size:
        return layout

    steps, step = list(strides), item
    for axis in sorted(
        axes_in("F" if style == "offset" else "C", len(shape)), key=lambda at: bool(named[at])
    ):
        if named[axis] and (step > item or style == "offset" or None in named):
            step = round_up(step, array.align) + (position + 1) * array.align
        steps[axis] = -step if named[axis] and style == "reversed" else step
        step *= shape[axis]
    if repeated is not None:
        steps[repeated] = 0
    strided = layout._replace(strides=tuple(steps))
    return strided if is_usable(strided) else layout
