"""Bring up to date what stored matrix files say of the built-in references and templates."""

from dataclasses import replace

from kerngen.spec.document import Node, builtin_folder

MOVED_FUNCTIONS = {
    "kerngen.ops.gemm:reference": "gemm/reference.py:reference",
    "kerngen.ops.gemm:unread_as_nan": "gemm/reference.py:unread_as_nan",
    "kerngen.ops.gemm:with_outliers": "gemm/reference.py:with_outliers",
    "kerngen.ops.symm:reference": "gemm/reference.py:symm_reference",
    "kerngen.ops.symm:unread_as_nan": "gemm/reference.py:symm_unread_as_nan",
    "kerngen.ops.symm:with_outliers": "gemm/reference.py:symm_with_outliers",
    "kerngen.ops.dot:reference": "dot/reference.py:reference",
    "kerngen.ops.scan:reference": "scan/reference.py:reference",
    "kerngen.ops.scan:drifting": "scan/reference.py:drifting",
    "kerngen.ops.histogram:reference": "histogram/reference.py:reference",
    "kerngen.ops.histogram:around_edges": "histogram/reference.py:around_edges",
    "kerngen.ops.histogram:extremes": "histogram/reference.py:extremes",
    "kerngen.ops.edges:spaced": "histogram/reference.py:linspace",
    "kerngen.ops.sparse.checks:reference": "spmv/reference.py:reference",
    "kerngen.ops.sparse.checks:uneven": "spmv/reference.py:uneven",
    "kerngen.ops.conv.checks:reference": "conv2d/reference.py:reference",
    "kerngen.ops.conv.checks:unrolled": "conv2d/reference.py:unrolled",
    "kerngen.ops.conv.checks:with_outliers": "conv2d/reference.py:with_outliers",
}

# These templates have gained scratch and kernels, which a copy of the first variants.yaml lacks.
REWORKED_TEMPLATES = "gemm/split.cu.j2", "conv2d/implicit.cu.j2"


def current_function(node: Node | None) -> Node | None:
    """A moved function gets its whole path, so that no file of the user's can be taken for it."""
    if node is None or node.value not in MOVED_FUNCTIONS:
        return node
    return replace(node, value=f"{builtin_folder()}/templates/{MOVED_FUNCTIONS[node.value]}")


def current_declaration(algorithm: Node) -> Node | None:
    """The name of the built-in YAML file, if this declares a reworked template as it used to be."""
    template = algorithm.get("template")
    has_tiled_repair = "slab_a" in algorithm.get("kernels").get("repair").get("shared").entries()
    if template.value not in REWORKED_TEMPLATES or not has_tiled_repair:
        return None
    file = builtin_folder() / "templates" / template.value
    is_ours = template.place.find(template.value) == file
    return replace(template, value=str(file).replace(".cu.j2", ".yaml")) if is_ours else None


def migrated_algorithm(stored: Node, current: Node) -> Node:
    """It keeps its flags, limits, values and check. Its scratch and kernels are the current ones."""
    entries = stored.entries() | {key: current.get(key) for key in ("scratch", "kernels")}
    for key in "derived", "let", "accepts":
        own = stored.get(key).entries()
        added = {name: node for name, node in current.get(key).entries().items() if name not in own}
        entries[key] = replace(stored.get(key), value=own | added)
    return replace(stored, value=entries)
