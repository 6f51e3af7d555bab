"""Tensor-core products, and the instructions that load their operands.

interpreter/tensor_cores.h has the layouts.
"""

from typing import NamedTuple

from kerngen.backends.emulator.image import PRODUCT_GROUP, SHARED_WINDOW
from kerngen.backends.emulator.lowering.addresses import SHARED, whole_address
from kerngen.backends.emulator.lowering.barriers import WAITS
from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.formats import ONE, format_mode, narrowed, rounded
from kerngen.backends.emulator.lowering.layout import LANES, Value
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.lowering.warps import synchronise
from kerngen.backends.emulator.ptx.literals import BITS, PtxError, integer
from kerngen.backends.emulator.ptx.statements import items

TYPES = "f16 bf16 tf32 f32 f64 e4m3 e5m2 s8 u8 s4 u4 b1 s32"
_MAX_BITS = 256  # of a row of A
_NAMED_BARRIERS = 16  # after which each warpgroup has one


class Summation(NamedTuple):
    """How a card's tensor cores add."""

    group: int  # the products that are added in one step
    fraction_bits: int  # that each keeps, below the largest exponent
    result_bits: int = 23


class Product(NamedTuple):
    shape: tuple[int, ...]
    types: tuple[str, ...]  # of D, A, B and C
    in_shared: tuple[bool, bool] = (False, False)
    is_transposed: tuple[int, int] = (0, 0)
    is_negated: tuple[bool, bool] = (False, False)


def _summation(capability: int, form: Form, kind: str, k: int) -> Summation:
    is_recent = capability >= 90
    if BITS[kind] == 8 and form.opcode == "wgmma":
        return Summation(32, 13, 13)
    if BITS[kind] == 8 and capability == 89:
        return Summation(16, 13, 13)
    if kind == "tf32" and form.opcode == "wmma":
        k = 4
    group = (256 if is_recent else 128) // max(BITS[kind], 16)
    return Summation(min(group, k), 25 if is_recent else 24)


def multiply(
    e: Emitter, form: Form, product: Product, a: Value, b: Value, c: Value, adds: Value = ()
) -> Value:
    """The registers of D. The warp must have been synchronised."""
    (m, n, k), (wanted, first, second, given) = product.shape, product.types
    bits, sums = BITS[first], m * n // LANES
    sizes = [
        2 if shared else lines * k * bits // 32 // LANES
        for lines, shared in zip((m, n), product.in_shared, strict=True)
    ]
    is_possible = m in (8, 16) and 0 < n <= 256 and n % 8 == 0 and bits == BITS[second]
    if not (is_possible and (k * bits in (_MAX_BITS // 2, _MAX_BITS) or bits == 64)):
        raise LookupError
    if [len(a), len(b), len(c)] != [*sizes, sums * BITS[given] // 32] or (n > 32 and bits < 8):
        raise PtxError("a vector has the wrong size")
    if bits == 64:
        return _multiply_doubles(e, form, product.shape, a, b, c)

    if first[0] == "e" and form.opcode == "mma" and e.layout.module.capability // 10 in (9, 10):
        return _multiply_as_halves(e, form, product, a, b, c)

    if is_float := wanted != "s32":
        formats = [format_mode(first), format_mode(second)]
        summation = _summation(e.layout.module.capability, form, first, k)
    else:
        formats, summation = [int(first[0] == "s"), int(second[0] == "s")], Summation(0, 0)
    if given == "f16":
        c = _from_halves(e, c)
    settings = [
        m,
        n,
        k,
        bits,
        is_float,
        *formats,
        *summation,
        wanted == "f16",
        form.has("satfinite"),
        form.has("xor"),
    ]
    settings += [*product.in_shared, *product.is_transposed, *product.is_negated]
    d = e.emit("multiply", e.layout.per_lane(settings), adds or e.ones, a, b, c, words=sums)
    return e.pack([narrowed(e, (each,), "f16") for each in d], 16) if wanted == "f16" else d


def _multiply_as_halves(e: Emitter, form: Form, product: Product, a: Value, b: Value, c: Value) -> Value:
    """A card whose mma.sync has no 8-bit floats makes two products of float16, and then adds C."""

    def widened(value: Value, kind: str, start: int) -> Value:
        parts = [e.field((word,), start + at, 8) for word in value for at in (0, 8)]
        return e.pack(
            [narrowed(e, e.emit("widen", each, mode=format_mode(kind)), "f16") for each in parts], 16
        )

    (m, n, k), (wanted, first, second, _) = product.shape, product.types
    halves, d = Product((m, n, k // 2), (wanted, "f16", "f16", wanted)), e.zero * len(c)
    for start in 0, 16:
        d = multiply(e, form, halves, widened(a, first, start), widened(b, second, start), d)
    if wanted == "f32":
        return e.each("add_f32", c, d)
    pairs = zip(_from_halves(e, c), _from_halves(e, d), strict=True)
    return e.pack(
        [narrowed(e, e.emit("odd_fma", (x,), e.constant(ONE["f32"]), (y,)), "f16") for x, y in pairs], 16
    )


def _from_halves(e: Emitter, value: Value) -> Value:
    halves = e.unpack(value, 16, 2 * len(value))
    return sum([e.emit("widen", half, mode=format_mode("f16")) for half in halves], ())


def _from_lanes(e: Emitter, value: Value, lanes: list[int]) -> Value:
    return e.each("gather", value, e.layout.per_lane(lanes) * len(value))


def _multiply_doubles(e: Emitter, form: Form, shape: tuple[int, ...], a: Value, b: Value, c: Value) -> Value:
    """Fused multiply-adds, in the order of k."""
    (_, n, depth), halves = shape, shape[0] // 8
    if n != 8 or depth not in (4, 8, 16):
        raise LookupError
    rows, columns, sums = (e.unpack(each, 64, len(each) // 2) for each in (a, b, c))
    with rounded(e, form.among("rn rz rm rp")):
        for k in range(depth):
            xs = [
                _from_lanes(e, rows[k // 4 * halves + h], [lane & ~3 | k % 4 for lane in range(LANES)])
                for h in range(halves)
            ]
            ys = [
                _from_lanes(e, columns[k // 4], [(lane % 4 * 2 + j) * 4 + k % 4 for lane in range(LANES)])
                for j in (0, 1)
            ]
            sums = [e.emit("fma_f64", xs[at // 2], ys[at % 2], each, words=2) for at, each in enumerate(sums)]
    return sum(sums, ())


def register_type(kind: str) -> str:
    return kind if kind in ("f32", "f64") else "b32"


@lowers("mma.sync.aligned.row.col", TYPES, "satfinite popc xor and rn rz rm rp")
def _mma(e: Emitter, form: Form, d: str, a: str, b: str, c: str) -> None:
    wanted, first, second, given = form.types
    if form.modifiers.index("row") > form.modifiers.index("col"):
        raise LookupError
    synchronise(e)
    operands = (e.read_all(text, register_type(kind)) for text, kind in ((a, first), (b, second), (c, given)))
    e.write_all(
        items(d), multiply(e, form, Product(form.shape, form.types), *operands), max(BITS[wanted] // 32, 1)
    )


@lowers("wgmma.mma_async.sync.aligned", TYPES, "satfinite")
def _wgmma(e: Emitter, form: Form, d: str, a: str, b: str, adds: str, *settings: str) -> None:
    """Each of the four warps computes its own 16 rows."""
    is_shared, numbers = a[0] != "{", [*map(integer, settings), 0, 0, 0, 0]
    transposed = (numbers[2], numbers[3]) if is_shared else (0, numbers[2])
    if (
        form.shape[0] != 64
        or form.shape[2] * BITS[form.types[1]] != _MAX_BITS
        or BITS[form.types[1]] not in (8, 16, 32)
    ):
        raise LookupError
    if any(transposed) and BITS[form.types[1]] != 16:
        raise LookupError
    negated = numbers[0] < 0, numbers[1] < 0
    product = Product((16, *form.shape[1:]), (*form.types, form.kind), (is_shared, True), transposed, negated)
    synchronise(e)
    first = e.read(a, "b64") if is_shared else e.read_all(a, "b32")
    e.do("continue_product", sums := e.read_all(d, "b32"))
    e.write_all(items(d), multiply(e, form, product, first, e.read(b, "b64"), sums, e.read(adds, "pred")))
    e.do("start_product", sums)


@lowers("wgmma.fence wgmma.commit_group wgmma.wait_group", "", "sync aligned")
def _wgmma_order(e: Emitter, form: Form, pending: str = "0") -> None:
    if form.has("commit_group"):
        e.do("commit_group", mode=PRODUCT_GROUP)
    if form.has("wait_group"):
        e.do("wait_group", mode=PRODUCT_GROUP, offset=integer(pending))
        e.do("wait_for_products", offset=integer(pending))
        # A product is the whole warpgroup's, so any one thread may afterwards free its operands.
        warpgroup = e.field(e.emit("thread_index", mode=3), 7, 3)
        number = e.emit("add32", warpgroup, e.constant(_NAMED_BARRIERS))
        return e.do("barrier", number, e.constant(4 * LANES), e.zero, mode=WAITS)
    return synchronise(e)


def _matrix_places(e: Emitter, form: Form, operand: str) -> list[list[Value]]:
    """For each 8 x 8 matrix, whose rows eight lanes name, where a lane's word or its two halves lie."""
    if form.shape != (8, 8):
        raise LookupError
    synchronise(e)
    rows, window, places = whole_address(e, operand, "shared")[:1], e.constant(SHARED_WINDOW), []
    e.do("require_alignment", rows + window, mode=16, offset=8 * int(form.among("x1 x2 x4")[1:]))
    for matrix in range(int(form.among("x1 x2 x4")[1:])):
        if form.has("trans"):
            parts = [
                ([lane % 4 * 2 + half for lane in range(LANES)], [lane // 4 * 2 for lane in range(LANES)])
                for half in (0, 1)
            ]
        else:
            parts = [([lane // 4 for lane in range(LANES)], [lane % 4 * 4 for lane in range(LANES)])]
        starts = [
            (_from_lanes(e, rows, [8 * matrix + row for row in lanes]), offsets) for lanes, offsets in parts
        ]
        places.append(
            [e.emit("add32", start, e.layout.per_lane(offsets)) + window for start, offsets in starts]
        )
    return places


@lowers("ldmatrix.sync.aligned", "b16", f"x1 x2 x4 trans {SHARED}")
def _load_matrices(e: Emitter, form: Form, d: str, a: str) -> None:
    words = [
        e.pack([e.emit("load", place, mode=4 // len(parts)) for place in parts], 32 // len(parts))
        for parts in _matrix_places(e, form, a)
    ]
    e.write_all(items(d), sum(words, ()))


@lowers("stmatrix.sync.aligned", "b16", f"x1 x2 x4 trans {SHARED}")
def _store_matrices(e: Emitter, form: Form, a: str, b: str) -> None:
    for word, parts in zip(e.read_all(b, "b32"), _matrix_places(e, form, a), strict=True):
        for place, part in zip(parts, e.unpack((word,), 32 // len(parts), len(parts)), strict=True):
            e.do("store", place, part, mode=4 // len(parts))
    synchronise(e)


@lowers("movmatrix.sync.aligned.trans", "b16")
def _transpose(e: Emitter, form: Form, d: str, a: str) -> None:
    synchronise(e)
    words = [
        _from_lanes(e, e.read(a, "b32"), [(lane % 4 * 2 + half) * 4 + lane // 8 for lane in range(LANES)])
        for half in (0, 1)
    ]
    picks = e.layout.per_lane([0x7632 if lane // 4 % 2 else 0x5410 for lane in range(LANES)])
    e.write(d, e.emit("permute_bytes", *words, picks))
