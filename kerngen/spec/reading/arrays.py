"""Read the arrays under `args` and `scratch`."""

from collections.abc import Mapping
from dataclasses import replace

from kerngen.errors import suggest
from kerngen.spec.declared import ADDRESS_MODES, FILTERS, ArrayDeclaration, Role, SamplingDeclaration
from kerngen.spec.document import Node
from kerngen.spec.expression import Expression, Names, parse_expression, parse_optional

_ROLES: tuple[Role, ...] = ("in", "out", "inout")


def parse_array(node: Node, fixed: Names, sized: Names) -> ArrayDeclaration:
    roles = [role for role in _ROLES if role in node.value]
    if len(roles) != 1:
        raise node.place.error("an array needs exactly one of 'in', 'out' and 'inout', with its type.")
    role = roles[0]
    for key, only in (
        *((key, "in") for key in ("texture", "constant", "optional")),
        *((key, "out") for key in ("zero", "fill", "in_place")),
    ):
        if key in node.value and role != only:
            raise node.get(key).place.error(f"'{key}' applies only to an '{only}' array.")
    for key in "texture", "constant":
        if key in node.value and "optional" in node.value:
            raise node.place.error(
                f"give either '{key}' or 'optional', which needs a pointer that can be null."
            )
    for key in "order", "constant":
        if key in node.value and "strides" in node.value:
            raise node.place.error(f"give either '{key}' or 'strides', not both.")

    strides = tuple(None if item.value == 1 else item.value for item in node.get("strides").elements())
    if strides.count(None) > 1:
        raise node.get("strides").place.error("only one stride can be 1. Name the others.")
    texture = node.get("texture")
    is_sampled = isinstance(texture.value, dict)
    if is_sampled and (strides or node.get("order").value == "F"):
        raise texture.place.error(
            "a 2-D texture has the shape [height, width], with no 'strides' or 'order'."
        )
    return ArrayDeclaration(
        role=role,
        dtype=parse_expression(node.get(role), fixed),
        shape=parse_expression(node.get("shape"), sized),
        order=node.get("order", "C").value,
        strides=strides or None,
        texture=parse_optional(texture.get("when", True) if is_sampled else texture, fixed),
        sampling=_sampling(texture, fixed) if is_sampled else None,
        constant=parse_optional(node.get("constant"), fixed),
        align=parse_optional(node.get("align"), fixed),
        fill=_fill(node, sized),
        in_place=node.get("in_place").value,
        optional=node.get("optional", False).value,
    )


def parse_scratch(node: Node, fixed: Names, called: Names) -> ArrayDeclaration:
    dtype, shape = parse_expression(node.get("type"), fixed), parse_expression(node.get("shape"), called)
    fill, optional = _fill(node, called), bool(node.get("optional").value)
    if fill and optional:
        raise node.place.error(
            "optional scratch comes from another algorithm, so it takes no 'zero' or 'fill'."
        )
    return ArrayDeclaration("scratch", dtype, shape, fill=fill, optional=optional)


def check_in_place(args: Mapping[str, Node], arrays: Mapping[str, ArrayDeclaration]) -> None:
    free = [name for name, array in arrays.items() if array.role == "in" and not array.texture]
    for name, array in arrays.items():
        if array.in_place is not None:
            place = args[name].get("in_place").place
            if array.fill:
                key = "fill" if "fill" in args[name].value else "zero"
                raise place.error(f"give either 'in_place' or '{key}', which would overwrite the input.")
            if array.in_place not in free:
                advice = suggest(array.in_place, free)
                raise place.error(f"'in_place' must name an 'in' array of its own, with no texture. {advice}")
            free.remove(array.in_place)


def _fill(array: Node, names: Names) -> Expression | None:
    if "zero" in array.value and "fill" in array.value:
        raise array.place.error("give either 'zero' or 'fill', not both.")
    return parse_optional(array.get("fill", 0 if array.get("zero").value else None), names)


def _sampling(texture: Node, fixed: Names) -> SamplingDeclaration:
    def mode(key: str, modes: tuple[str, ...]) -> Expression:
        """A mode needs no quotes, and a word that names nothing else is taken for one."""
        node = texture.get(key, modes[0])
        is_word = str(node.value).isidentifier() and node.value not in fixed.attributes
        return parse_expression(replace(node, value=repr(node.value)) if is_word else node, fixed)

    switches = (parse_expression(texture.get(key, False), fixed) for key in ("normalized", "as_float"))
    return SamplingDeclaration(mode("filter", FILTERS), mode("address", ADDRESS_MODES), *switches)
