"""Read one entry under `kernels`."""

from kerngen.spec.declared import KernelDeclaration, SharedDeclaration, flattened
from kerngen.spec.document import Node
from kerngen.spec.expression import parse_expression, parse_optional
from kerngen.spec.reading.kernel_args import KernelArgs, Surroundings

GEOMETRY = "block", "grid"

_ONLY_IN_A_TEMPLATE = {
    "shared": "An existing file declares its own, and 'dynamic_shared' sizes an extern array.",
    "min_blocks": "An existing file has its own launch bounds.",
    "dependent_launch": "kerngen cannot add the wait to an existing file's kernel.",
    "cluster": "An existing file has its own __cluster_dims__.",
}


def require_geometry(name: str, node: Node, advice: str = "") -> None:
    if missing := [key for key in GEOMETRY if key not in node.value]:
        raise node.place.error(f"'{name}' needs the key '{missing[0]}'.{advice}")


def parse_kernel(name: str, node: Node, around: Surroundings) -> KernelDeclaration:
    require_geometry(name, node)
    for key, advice in _ONLY_IN_A_TEMPLATE.items():
        if around.is_existing and key in node.value:
            raise node.get(key).place.error(f"'{key}' applies only to a template. {advice}")
    if "entry" in node.value and not around.is_existing:
        raise node.get("entry").place.error(
            "'entry' names a function in an existing file, so it needs 'source'."
        )
    if "shared" in node.value and "dynamic_shared" in node.value:
        raise node.place.error("give either 'shared' or 'dynamic_shared', not both.")

    args = KernelArgs(node.get("args"), around, node.get("shared").entries())
    shared, taken = {}, {*args.constants, *(each.name for each in flattened(args.parameters))}
    for key, array in node.get("shared").entries().items():
        if key in taken - around.hidden:
            raise array.place.error(f"'{key}' is also an argument of this kernel. Rename one.")
        parts = array.get("type"), array.get("shape"), array.get("align", 16)
        shared[key] = SharedDeclaration(*(parse_expression(part, around.fixed) for part in parts))
    # Launch bounds with `min_blocks` need the block when compiling.
    block_names = around.fixed if "min_blocks" in node.value else around.called
    return KernelDeclaration(
        place=node.get("args").place,
        args=args.parameters,
        inferred=args.inferred,
        constants=args.constants,
        entry=node.get("entry", name),
        block=parse_expression(node.get("block"), block_names),
        grid=parse_expression(node.get("grid"), around.called),
        when=parse_expression(node.get("when", True), around.called),
        min_blocks=parse_optional(node.get("min_blocks"), around.fixed),
        cluster=parse_optional(node.get("cluster"), around.fixed),
        cooperative=parse_optional(node.get("cooperative"), around.fixed),
        dependent_launch=parse_optional(node.get("dependent_launch"), around.fixed),
        shared=shared,
        dynamic_shared=parse_optional(node.get("dynamic_shared"), around.called),
    )
