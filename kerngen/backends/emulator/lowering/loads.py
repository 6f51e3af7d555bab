"""Loads, stores, atomics, fences and texture fetches."""

from kerngen.backends.emulator.image import ATOMIC, IN_BLOCK, LOCKS, PAST_L1, POLLS, RELAXED, VOLATILE
from kerngen.backends.emulator.lowering.addresses import SPACES, address_of, base_of, place_in_frame
from kerngen.backends.emulator.lowering.emitter import FIXED, Emitter
from kerngen.backends.emulator.lowering.formats import FLOATS, HALVES, element_of
from kerngen.backends.emulator.lowering.integers import BINARY, INTEGERS
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.ptx.literals import BITS, PtxError
from kerngen.backends.emulator.ptx.statements import items, split_operands

SCOPES = "cta cluster gpu sys"
ORDERS = "relaxed acquire release acq_rel"

_TYPES = f"b8 s8 u8 b128 {BINARY} {INTEGERS} {FLOATS}"
_MODIFIERS = f"{SPACES} {SCOPES} {ORDERS} weak volatile mmio v2 v4 v8 hints nc ca cg cs lu cv wb wt"
_UPDATES = "exch cas and or xor add inc dec min max"
_MAX_BYTES = 32


def _size(form: Form, parts: list[str]) -> int:
    size = BITS[form.kind] // 8 * len(parts)
    if size > _MAX_BYTES or len(parts) != int(form.among("v2 v4 v8")[1:] or 1):
        raise PtxError("a vector has the wrong size")
    return size


def _manner(form: Form) -> int:
    if form.opcode in ("atom", "red") or form.among(ORDERS):
        locks = form.has("cas") and not form.among("acquire acq_rel")
        scope, acquisition = IN_BLOCK * _is_narrow(form), RELAXED * bool(form.among("relaxed release"))
        return ATOMIC | scope | acquisition | LOCKS * locks | POLLS * (form.opcode == "ld")
    if form.among("volatile cv wt") or (form.opcode == "st" and form.has("cg")):
        return VOLATILE
    return PAST_L1 * (form.has("cg") and not form.has("nc"))


def _is_narrow(form: Form) -> bool:
    return bool(form.among("cta cluster"))


def _planes(offset: int, size: int) -> Value:
    return tuple(range(FIXED + offset // 4, FIXED + (offset + size + 3) // 4))


@lowers("ld ldu", _TYPES, _MODIFIERS)
def _load(e: Emitter, form: Form, d: str, a: str, policy: str = "") -> None:
    parts, bits = items(d), BITS[form.kind]
    size = _size(form, parts)
    words, (name, offset) = (size + 3) // 4, base_of(a)
    if (place := place_in_frame(e, a, size)) is not None:
        value = _planes(place, size)
        value = e.field(value, place % 4 * 8, 8 * size) if place % 4 else value
    elif (
        name in e.layout.parameters
        and 0 <= (at := e.layout.parameters[name] + offset) <= e.layout.parameter_bytes - size
    ):
        value = e.emit("argument", words=words, offset=at)
    else:
        base, offset, manner = address_of(e, a, form.among(SPACES))
        value = e.emit("load", base, words=words, mode=size | manner | _manner(form), offset=offset)

    if bits >= 32 and len(parts) > 1 and all(len(e.find(each) or ()) == bits // 32 for each in parts):
        return e.write_all(parts, value, bits // 32)
    for part, number in zip(parts, e.unpack(value, bits, len(parts), form.kind[0] == "s"), strict=True):
        e.write_extended(part, number, form.kind)
    return None


@lowers("st", _TYPES, _MODIFIERS)
def _store(e: Emitter, form: Form, a: str, b: str, policy: str = "") -> None:
    size = _size(form, parts := items(b))
    value = e.pack([e.read(each, form.kind) for each in parts], BITS[form.kind])
    if (place := place_in_frame(e, a, size)) is not None:
        planes = _planes(place, size)
        return e.move(
            planes, value if size >= 4 else e.emit("insert", planes, value, mode=place % 4 * 8 + 256 * size)
        )
    base, offset, manner = address_of(e, a, form.among(SPACES))
    if form.has("release"):
        _fence(e, form)
    return e.do("store", base, value, mode=size | manner | _manner(form), offset=offset)


@lowers(
    "atom",
    f"{BINARY} {INTEGERS} {FLOATS} {HALVES}",
    f"{SPACES} {SCOPES} {ORDERS} {_UPDATES} noftz v2 v4 v8 hints",
)
def _atomic(e: Emitter, form: Form, d: str, a: str, b: str, c: str = "0", policy: str = "") -> None:
    """Each element of a vector is updated by itself."""
    name, element, size = form.among(_UPDATES), element_of(form.kind), BITS[form.kind] // 8
    is_signed_extreme = element[0] == "s" and name in ("min", "max")
    if is_signed_extreme or ("f" in element and name not in ("exch", "cas")):
        name = f"{name}_{element}"
    if name not in _ATOMICS:
        raise LookupError
    base, offset, manner = address_of(e, a, form.among(SPACES))
    if form.among("release acq_rel"):
        _fence(e, form)
    olds = []
    for at, part in enumerate(items(b)):
        values = [e.extend(e.number(each, form.kind), False) for each in (part, c if name == "cas" else "0")]
        olds.append(
            e.emit(
                f"atomic_{name}",
                base,
                *values,
                words=2,
                mode=size | manner | _manner(form),
                offset=offset + at * size,
            )
        )
    for part, old in zip(items(d), olds, strict=False):
        e.write(part, old[: (size + 3) // 4])


_ATOMICS = {
    *_UPDATES.split(),
    *("add_f32", "add_f64", "add_f16", "add_bf16"),
    *(f"{name}_{kind}" for name in ("min", "max") for kind in ("s32", "s64", "f16", "bf16")),
}


@lowers(
    "red",
    f"{BINARY} {INTEGERS} {FLOATS} {HALVES}",
    f"{SPACES} {SCOPES} {ORDERS} {_UPDATES} noftz v2 v4 v8 hints",
)
def _reduce(e: Emitter, form: Form, a: str, b: str, policy: str = "") -> None:
    _atomic(e, form, "_", a, b)


@lowers(
    "membar fence",
    "",
    f"{SCOPES} {ORDERS} sc gl mbarrier_init sync_restrict::shared::cta sync_restrict::shared::cluster",
)
def _fence(e: Emitter, form: Form) -> None:
    e.do("fence", mode=not _is_narrow(form))


@lowers("fence.proxy", "", f"alias async global async::generic shared::cta shared::cluster {SCOPES} {ORDERS}")
@lowers("prefetch prefetchu applypriority", "", "global local L1 L2 hints")
def _without_effect(e: Emitter, form: Form, *operands: str) -> None:
    pass


@lowers("createpolicy", "b64", "fractional range global cvt L2 hints")
def _cache_policy(e: Emitter, form: Form, d: str, *operands: str) -> None:
    e.write(d, e.zero * 2)


@lowers("tex.1d.v4 tex.2d.v4", "s32 u32 f32")
def _texture(e: Emitter, form: Form, d: str, a: str) -> None:
    texture, place = split_operands(a[1:-1])
    dimensions, kind = 1 + form.has("2d"), form.types[1]
    coordinates = e.read_all(place, kind)[:dimensions] + e.zero * 2
    mode = dimensions + 4 * (kind == "f32")
    e.write_all(items(d), e.emit("texture", e.read(texture, "u64"), coordinates[:2], words=4, mode=mode))
