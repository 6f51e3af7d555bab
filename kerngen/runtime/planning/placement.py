"""Hold arrays against their declarations: infer the sizes, and find the layouts that kernels will see."""

from collections.abc import Iterable, Mapping
from typing import Any

from kerngen.arrays.views import Allocation, Layout, Shape, axes_in, dense_strides, gcd
from kerngen.device import TEXTURE_ALIGNMENT, Device
from kerngen.errors import ArgumentError
from kerngen.runtime.call import Problem
from kerngen.runtime.planning.images import pitched_strides
from kerngen.runtime.planning.outline import formulas_of
from kerngen.spec.declared import ArrayDeclaration
from kerngen.spec.expression import Scope
from kerngen.spec.family import Family
from kerngen.spec.interface import MAX_ARRAY_ALIGNMENT, Array
from kerngen.spec.variant import Variant


def device_problem(
    family: Family, layouts: Iterable[tuple[str, Layout]], scalars: Mapping[str, Any], device: Device
) -> Problem:
    """On arrays that kerngen allocates for itself: on the device, and no two in the same memory."""
    deciding = family.deciding(scalars)
    return Problem(tuple(layouts), deciding, (), device, reads_host_memory=False, results_on_host=False)


def infer_scalars(variant: Variant, problem: Problem, own: Mapping[str, int]) -> dict[str, Any]:
    """Those given, then the sizes that the arrays show, then the variant's `own`, then the defaults."""
    arrays, layouts = variant.interface.arrays, dict(problem.layouts)
    scalars = dict(problem.scalars)
    for name in filter(layouts.__contains__, arrays):
        array, layout = arrays[name], layouts[name]
        if array.dtype.name != layout.dtype:
            others = [other for other, seen in layouts.items() if array.dtype.name == seen.dtype]
            need = f"{others[0]} is" if others else f"{variant.name} takes"
            advice = "Nothing is cast silently: convert it first."
            raise ArgumentError(f"{name} is {layout.dtype}, but {need} {array.dtype.name}. {advice}")
        if array.sizes and len(array.sizes) != len(layout.shape):
            raise ArgumentError(
                f"{name} must have {len(array.sizes)} dimension(s), but has shape {layout.shape}."
            )
        for size, extent in zip(array.sizes, layout.shape, strict=False):
            if size:
                scalars.setdefault(size, extent)

    family, scalars = variant.definition, {**own, **scalars}
    for name in family.optional - layouts.keys():
        sizes = arrays[name].sizes if family.arrays[name].optional else ()
        scalars |= {size: 0 for size in sizes if size and size not in (*scalars, *family.defaults)}
    for name, dtype in variant.interface.scalars.items():
        if name in family.planning_names:
            if name not in scalars and name not in family.defaults:
                raise ArgumentError(f"{variant.family} needs the argument '{name}'.")
            if dtype.is_integer and not isinstance(scalars.get(name, 0), int):
                raise ArgumentError(f"{name}={scalars[name]!r} must be a whole number.")
    return family.completed(scalars, variant.scope)


def measure(variant: Variant, problem: Problem, scope: Scope) -> dict[str, Layout]:
    """Each array's layout, or what it will be if it is omitted. The scope has the flags and the sizes."""
    arrays, layouts = variant.interface.arrays, dict(problem.layouts)
    shapes = formulas_of(variant.algorithm).shapes.integers(scope)
    for name, shape in zip(variant.definition.array_roles, shapes, strict=True):
        if name not in layouts:
            shape = (0,) * max(len(shape), 1) if arrays[name].declaration.optional else shape
            layouts[name] = new_layout(name, arrays[name], shape, problem.results_on_host)
        elif layouts[name].shape != shape:
            sizes = sorted(arrays[name].declaration.shape.names & variant.interface.scalars.keys())
            why = ", ".join(f"{size}={scope[size]} ({_source(variant, problem, size)})" for size in sizes)
            raise ArgumentError(
                f"{name} has shape {layouts[name].shape}, but must have {shape}. Sizes: {why or 'fixed'}."
            )
    return layouts


def _source(variant: Variant, problem: Problem, size: str) -> str:
    if size in dict(problem.scalars):
        return "given"
    arrays = (name for name, array in variant.interface.arrays.items() if size in array.sizes)
    return next((name for name in arrays if name in dict(problem.layouts)), "by default")


def see(
    scope: dict[str, Any], name: str, declared: ArrayDeclaration, layout: Layout, facts: bool = True
) -> None:
    """Adds what expressions see of an array: its named strides in elements, and its facts."""
    if declared.strides:
        for stride, step in zip(declared.strides, layout.strides, strict=False):
            if stride:
                scope[stride] = step // layout.item_size
    if facts:
        scope[name] = layout.facts


def order_of(array: Array) -> str:
    """The order in which to allocate an omitted output."""
    strides = array.declaration.strides
    return "F" if strides and strides[0] is None else array.declaration.order


def temporary_for(array: Array, layout: Layout, problem: Problem, aliased: bool) -> Layout | None:
    """The layout of a temporary to stand in for this array, or None if kernels can use it as it is."""
    declared = array.declaration
    if declared.strides is not None and len(declared.strides) != len(layout.shape):
        mistake = f"the shape has {len(layout.shape)} dimension(s), so 'strides' needs as many."
        raise declared.shape.place.error(mistake)
    is_out_of_reach = layout.on_host and not problem.reads_host_memory
    if 0 in layout.shape or not (aliased or is_out_of_reach or not _fits(array, layout)):
        return None
    return _temporary(array, layout)


def _fits(array: Array, layout: Layout) -> bool:
    named = array.declaration.strides
    if array.starts_texture and (layout.alignment < TEXTURE_ALIGNMENT or layout.reach[0] < 0):
        return False
    if named is None or array.declaration.fill:
        return layout.alignment >= array.align and layout.is_laid_out_as(_temporary(array, layout))
    is_aligned = gcd(layout.alignment, *layout.strides) >= array.align  # as most are, in every step
    if not layout.is_plain or not (is_aligned or layout.facts.alignment >= array.align):
        return False
    for name, extent, stride in (
        zip(named, layout.shape, layout.strides, strict=True) if None in named else ()
    ):
        if extent > 1 and (stride % array.align if name else stride != layout.item_size):
            return False
    return True


def _temporary(array: Array, layout: Layout) -> Layout:
    axes, pitch = axes_in(array.declaration.order, len(layout.shape)), 1
    if (named := array.declaration.strides) is not None:
        axes.sort(key=lambda axis: (bool(named[axis]), abs(layout.strides[axis])))
        pitch = array.align
        if array.declaration.role == "in":  # an axis that is broadcast stays so
            axes = [at for at in axes if not named[at] or layout.strides[at] or layout.shape[at] == 1]
    strides = dense_strides(layout.shape, layout.item_size, axes, pitch)
    strides = pitched_strides(array, layout) if array.sampling else strides
    return Layout(layout.dtype, layout.item_size, layout.shape, strides, MAX_ARRAY_ALIGNMENT, on_host=False)


def new_layout(name: str, array: Array, shape: Shape, on_host: bool) -> Layout:
    if any(extent < 0 for extent in shape):
        raise ArgumentError(f"{name} would have the shape {shape}. Check the sizes that were given.")
    return Allocation(shape, array.dtype.name, order_of(array)).layout(on_host)
