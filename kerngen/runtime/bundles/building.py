"""Compile variants for a bundle, with no GPU, and write it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from kerngen.backends import compile_unit, compiler_release
from kerngen.compiler.cache import build
from kerngen.compiler.cuda import cuda_toolchain
from kerngen.compiler.unit import Binary, Exports, Unit
from kerngen.device import EMULATOR, EMULATOR_DEVICE, Device, emulated_device, nominal_device
from kerngen.errors import ArgumentError, VariantError
from kerngen.files import locked, write_whole
from kerngen.runtime.binaries.compilation import exports_of, traced_errors, unit_of
from kerngen.runtime.binaries.loader import Provenance, helper_exports
from kerngen.runtime.binaries.source_hash import source_hash
from kerngen.runtime.bundles.architectures import arch_of, compatible_archs
from kerngen.runtime.bundles.bundle import Bundle, Contents, Item, pack_bundle
from kerngen.runtime.functions import file_of
from kerngen.runtime.planning.fallback import fallback_of
from kerngen.runtime.planning.limits import device_obstacle
from kerngen.runtime.records.transfer import RELAYOUT
from kerngen.runtime.selection.winner_index import WinnerIndex
from kerngen.runtime.selection.winners import parse_winners, shipped_records, winners_text
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant, describe

Wanted = tuple[Variant, str]  # with an architecture

_OF_ONE_CARD = re.compile(r"device\.(name|multiprocessors|texture_elements)")


def device_for(arch: str) -> Device:
    return emulated_device(arch) if arch == EMULATOR else nominal_device(arch)


def arch_obstacle(variant: Variant, arch: str) -> str | None:
    """Why no device of this architecture could run it."""
    obstacle = device_obstacle(variant, device_for(arch))
    condition = variant.algorithm.requires.get(obstacle or "")
    return None if condition and _OF_ONE_CARD.search(condition.text) else obstacle


def compile_item(variant: Variant, arch: str, compiler: str | None) -> Item:
    with traced_errors(variant):
        exports = exports_of(variant)
        binary, release = _compile(unit_of(variant), exports, arch, compiler)
    provenance = Provenance(release, source_hash(variant))
    return Item(
        variant.name, variant.family, variant.params, arch, provenance, exports, binary, variant.source
    )


def write_bundle(
    file: Path,
    matrix: Matrix,
    wanted: Iterable[Wanted],
    winners: Path,
    compiler: str | None,
    compile_all: Callable[[Sequence[Wanted], str | None], Iterable[Item]],
) -> None:
    """What the file held is compiled again, from the matrix as it is now. Its winners and compiler stay."""
    own = parse_winners(text := winners_text(winners), winners)
    with locked(file):
        if old := Bundle(file) if file.exists() and file.stat().st_size else None:
            wanted, compiler = [*_held(old, matrix), *wanted], compiler or old.compiler
            own = parse_winners("".join(record.line for record in old.own) + text, file)
        unique = {(arch_of(device_for(arch)), variant.name): variant for variant, arch in wanted}
        for plan in (variant.algorithm.plan for variant in unique.values()):
            if plan and file_of(plan):
                advice = "Name it as package.module:name, and install that where the bundle is opened."
                raise plan.place.error(f"a bundle holds no Python, so it cannot have {plan.value}. {advice}")
        items = list(compile_all([(unique[key], key[0]) for key in sorted(unique)], compiler))
        unit = Unit(RELAYOUT.read_text(encoding="utf-8"))
        helpers = {
            (arch, RELAYOUT.stem): _compile(unit, helper_exports(RELAYOUT), arch, compiler)[0]
            for arch in dict.fromkeys(item.arch for item in items)
        }
        families = sorted({item.family for item in items})
        shipped = [record for family in families for record in shipped_records(matrix, family)]
        contents = Contents(items, helpers, own, shipped, compiler)
        write_whole({file: pack_bundle(file, matrix, contents)})


def idle_winners(bundle: Bundle) -> Iterator[str]:
    """Why each of the user's records will not serve in the bundle as it did when it was made."""
    winners, archs = WinnerIndex(bundle.matrix, bundle, bundle.own), {item.arch for item in bundle.items}
    for record in winners.records:
        card = Device(record.card, record.capability, 0, 0, 0, record.card.startswith(EMULATOR_DEVICE))
        if not archs.isdisjoint(compatible_archs(card)):
            winner = winners.variant(record, record.ranking[0])
            subject = f"Your winner for {record.family} at {describe(record.sizes)} on {record.card}"
            if why := winners.staleness(record, card):
                yield f"{subject} is stale: {why}."
            elif winner and bundle.lacks(winner, card):
                yield f"{subject}, {winner.name}, is not in the bundle."


def missing_fallbacks(bundle: Bundle) -> Iterator[str]:
    """For each variant that can serve no call, since the bundle has none of its fallback's."""
    held = bundle.held(None)
    for variant in held:
        if fallback := fallback_of(variant):
            wanted = fallback.pins | {"algorithm": fallback.algorithm}
            if not any(
                each.family == variant.family and wanted.items() <= each.params.items() for each in held
            ):
                yield f"{variant.name} cannot run without its fallback. Add one with {describe(wanted)}."


def _held(bundle: Bundle, matrix: Matrix) -> list[Wanted]:
    """The bundle's variants as the matrix has them. Raises unless it is the bundle's own matrix."""
    held, advice = [], "Delete the bundle to start afresh, or name another file."
    for item in bundle.items:
        try:
            held.append((matrix.get(item.family, **item.params), item.arch))
        except VariantError:
            raise ArgumentError(
                f"{bundle.file} holds {item.name}, which {matrix.file} lacks. {advice}"
            ) from None

    if bundle.origin is None:
        is_own = matrix.is_builtin
    elif bundle.origin.exists():
        is_own = bundle.origin.samefile(matrix.path)
    else:  # the bundle or its matrix has moved, so only the kernels can tell
        pairs = zip(held, bundle.items, strict=True)
        is_own = all(source_hash(variant) == item.provenance.source for (variant, _), item in pairs)
    if not is_own:
        origin = bundle.origin or "the built-in matrix"
        raise ArgumentError(
            f"{bundle.file} was built from {origin}, and {matrix.file} would replace its kernels. {advice}"
        )
    return held


def _compile(unit: Unit, exports: Exports, arch: str, compiler: str | None) -> tuple[Binary, str]:
    if (device := device_for(arch)).emulated:
        return compile_unit(unit, exports, device, compiler), compiler_release(device, compiler)
    # nvcc is what compiled the winners, by way of PyCUDA.
    toolchain = cuda_toolchain(device.arch, compiler, "cubin", prefers_nvcc=True)
    return build(unit, toolchain), toolchain.release
