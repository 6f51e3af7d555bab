"""build: compile variants into a bundle."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kerngen import settings as environment
from kerngen.cli.options import (
    Compiler,
    Cover,
    File,
    Pattern,
    Set,
    Where,
    Winners,
    existing_winners,
    open_matrix,
    read_where,
)
from kerngen.cli.output import interrupt_on_sigterm, note, progress
from kerngen.cli.parallel import for_each
from kerngen.errors import VariantError
from kerngen.sweep.cover import covering


def build(
    output: Annotated[Path, typer.Option("--output", "-o", help="The bundle to make, or to add to.")],
    pattern: Pattern = None,
    where: Where = None,
    file: File = None,
    settings: Set = None,
    cover: Cover = "all",
    arch: Annotated[
        list[str] | None, typer.Option(help="Such as sm_80,sm_90, or emulator. Repeatable. Default: sm_90.")
    ] = None,
    winners: Winners = None,
    compiler: Compiler = None,
) -> None:
    """Compile variants into a bundle, on which a registry needs no compiler. Needs no GPU."""
    from kerngen.runtime.bundles.building import (
        Wanted,
        arch_obstacle,
        compile_item,
        idle_winners,
        missing_fallbacks,
        write_bundle,
    )
    from kerngen.runtime.bundles.bundle import Bundle, Item
    from kerngen.runtime.selection.winners import default_file

    matrix, compiler = open_matrix(file, settings), environment.compiler(compiler)
    archs = [name.strip() for text in arch or ["sm_90"] for name in text.split(",")]
    wanted, skipped = [], Counter[tuple[str, str]]()
    for variant in covering(matrix.subset(pattern, read_where(where)), cover):
        for name in archs:
            if obstacle := arch_obstacle(variant, name):
                skipped[name, obstacle] += 1
            else:
                wanted.append((variant, name))
    for (name, obstacle), count in skipped.items():
        note(f"Left out {count:,} for {name}: {obstacle}.")
    if not wanted:
        raise VariantError("No variant is left to build. Choose others, or another --arch.")

    def compile_all(jobs: Sequence[Wanted], compiler: str | None) -> Iterable[Item]:
        items = for_each(partial(compile_item, compiler=compiler), jobs, file, settings)
        return progress(items, len(jobs), "Compiling")

    interrupt_on_sigterm()
    write_bundle(
        output, matrix, wanted, existing_winners(winners) or default_file(matrix), compiler, compile_all
    )
    bundle = Bundle(output)
    for complaint in (*missing_fallbacks(bundle), *idle_winners(bundle)):
        note(complaint)
    counts = Counter(item.arch for item in bundle.items)
    listed = ", ".join(f"{count:,} for {name}" for name, count in counts.items())
    print(f"{output} holds these variants: {listed}.")
