"""A hash of all that a variant does, by which a stored winner is known to be stale."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from kerngen.compiler.fingerprint import included
from kerngen.errors import MatrixError
from kerngen.runtime.functions import file_of
from kerngen.spec.document import Node
from kerngen.spec.variant import Variant


def source_hash(variant: Variant) -> str:
    """Of the source, its headers and how it is launched. It is the same on every machine."""
    try:
        source = variant.source
    except MatrixError:  # compiling will report it, if it comes to that
        return ""
    algorithm, entries = variant.algorithm, variant.interface.entries.values()
    folders = [*variant.include_dirs, *map(Path, re.findall(r"(?:^| )-I ?(\S+)", " ".join(variant.options)))]
    headers = [(each.name, each.digest) for each in included(source, folders)[0]]
    expressions = [
        *algorithm.let.values(),
        *(array.shape for array in algorithm.arrays.values()),
        *(part for entry in entries for part in (entry.grid, entry.when, entry.extern_shared) if part),
        *(entry.declaration.block for entry in entries if not entry.block),
        *(each.value for entry in entries for each in entry.computed if each.value),
        *(array.fill for array in algorithm.arrays.values() if array.fill and not array.zero),
    ]
    fixed = {name for each in expressions for name in each.names} & variant.scope.keys()
    launches = [
        [" ".join(each.text.split()) for each in expressions],
        {name: repr(variant.scope[name]) for name in sorted(fixed)},
        [(entry.signature, entry.block) for entry in entries],
        [(array.align, array.declaration.zero) for array in variant.interface.arrays.values()],
        *_rare_facts(variant),
        *([_plan_facts(variant, algorithm.plan)] if algorithm.plan else []),
    ]
    everything = [source, variant.options, variant.functions, headers, launches]
    return hashlib.sha256(json.dumps(everything).encode()).hexdigest()[:16]


def _rare_facts(variant: Variant) -> Iterator[object]:
    """Nothing, for a variant that has none of these."""
    for entry in variant.interface.entries.values():
        if entry.is_cooperative or entry.variables:
            yield (
                entry.symbol,
                entry.is_cooperative,
                {key: each.declared for key, each in entry.variables.items()},
            )
    yield from (array.sampling for array in variant.interface.arrays.values() if array.sampling)


def _plan_facts(variant: Variant, plan: Node) -> list[str]:
    """Its function may read any of the variant's values."""
    text = file.read_bytes() if (file := file_of(plan)) and file.is_file() else b""
    return [plan.value, hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest(), repr(dict(variant.scope))]
