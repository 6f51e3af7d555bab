"""The fragments of `nvcuda::wmma`. PTX leaves their layout open, so they get that of `mma.sync`."""

from collections.abc import Iterator

from kerngen.backends.emulator.lowering.addresses import SHARED, whole_address
from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.layout import LANES, Value
from kerngen.backends.emulator.lowering.products import TYPES, Product, multiply, register_type
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.lowering.warps import synchronise
from kerngen.backends.emulator.ptx.literals import BITS
from kerngen.backends.emulator.ptx.statements import items

_MODIFIERS = f"sync aligned row col global {SHARED}"
_ALIGNMENT = 16  # of each row, in bytes


def _elements(operand: str, shape: tuple[int, ...], bits: int) -> Iterator[list[tuple[int, int]]]:
    """For each element of a fragment, its row and column in every lane. Rows come in tiles of up to 16."""
    (m, n, k), packed = shape, max(32 // bits, 1)
    lanes, tile = [divmod(lane, 4) for lane in range(LANES)], min(m, 16)
    depths = [(start, i) for start in range(0, k, 4 * packed) for i in range(packed)]
    if operand == "b":
        for column in range(0, n, 8):
            yield from ([(start + packed * t + i, column + g) for g, t in lanes] for start, i in depths)
        return
    for top in range(0, m, tile):
        width, group = (k, packed) if operand == "a" else (n, 2)
        for start in range(0, width, 4 * group):
            for row in range(top, top + tile, 8):
                yield from ([(row + g, start + group * t + i) for g, t in lanes] for i in range(group))


def _places(e: Emitter, form: Form, address: str, stride: str) -> list[Value]:
    """The address of each element. Those narrower than a byte go a word at a time."""
    (m, n, k), operand, bits = form.shape, form.among("a b c d"), BITS[form.kind]
    if m * n > 256 or k > 128:
        raise LookupError
    extents = {"a": (m, k), "b": (k, n)}.get(operand, (m, n))
    step = e.emit(
        "shr_u64",
        e.emit(
            "mul_wide_u32", e.read(stride or str(extents[form.has("row")]), "u32"), e.constant(bits), words=2
        ),
        e.constant(3),
        words=2,
    )[:1]
    synchronise(e)
    base, places = whole_address(e, address, form.among(f"global {SHARED}")), []
    for start in base, e.emit("add64", base, step + e.zero, words=2):
        e.do(
            "require_alignment",
            start,
            mode=min(_ALIGNMENT, extents[form.has("row")] * bits // 8),
            offset=LANES,
        )
    for element in list(_elements(operand, form.shape, bits))[:: 1 if bits >= 8 else 32 // bits]:
        lines, along = zip(*(each if form.has("row") else each[::-1] for each in element), strict=True)
        offset = e.emit(
            "mad32",
            e.layout.per_lane([*lines]),
            step,
            e.layout.per_lane([each * bits // 8 for each in along]),
        )
        places.append(e.emit("add64", base, offset + e.zero, words=2))
    return places


def _access_bits(form: Form) -> int:
    return BITS[form.kind] if BITS[form.kind] >= 8 else 32


@lowers("wmma.load.a wmma.load.b wmma.load.c", TYPES, _MODIFIERS)
def _load(e: Emitter, form: Form, d: str, address: str, stride: str = "") -> None:
    """A fragment of float16 has eight registers whatever its shape, and repeats its elements."""
    bits, words = _access_bits(form), max(BITS[form.kind] // 32, 1)
    parts = [
        e.emit("load", place, words=words, mode=bits // 8) for place in _places(e, form, address, stride)
    ]
    value = e.pack(parts, bits)
    e.write_all(items(d), value * (len(items(d)) * words // len(value)), words)


@lowers("wmma.store.d", TYPES, _MODIFIERS)
def _store(e: Emitter, form: Form, address: str, b: str, stride: str = "") -> None:
    places, bits = _places(e, form, address, stride), _access_bits(form)
    for place, part in zip(
        places, e.unpack(e.read_all(b, register_type(form.kind)), bits, len(places)), strict=True
    ):
        e.do("store", place, part, mode=bits // 8)
    synchronise(e)


@lowers("wmma.mma", TYPES, "sync aligned row col satfinite popc xor and rn rz rm rp")
def _multiply(e: Emitter, form: Form, d: str, a: str, b: str, c: str) -> None:
    types = (form.types[0], "f16", "f16", form.types[1]) if len(form.types) == 2 else form.types
    (m, n, k), tile = form.shape, min(form.shape[0], 16)
    rows, columns, sums = (
        e.read_all(text, register_type(kind)) for text, kind in zip((a, b, c), types[1:], strict=True)
    )
    per_line, per_tile = k * BITS[types[1]], len(sums) * tile // m
    size = tile * per_line // 32 // LANES
    synchronise(e)
    tiles = [
        multiply(
            e,
            form,
            Product((tile, n, k), types),
            rows[at * size :][:size],
            columns[: n * per_line // 32 // LANES],
            sums[at * per_tile :][:per_tile],
        )
        for at in range(m // tile)
    ]
    e.write_all(items(d), sum(tiles, ()), max(BITS[types[0]] // 32, 1))
