"""Every way in which a small file can grow is refused before the work is done."""

import time

import pytest

import kerngen
from kerngen.spec.reading.limits import MAX_WRITTEN_OUT, written_out
from tests.support import family

PLAIN = "template: t, args: {n: int64}, kernels: {run: {block: 1, grid: 1}}"
LONG = f"'max({'1, ' * 300}1)'"


def each(pattern, count):
    return ", ".join(pattern.replace("#", str(at)) for at in range(count))


def one(keys):
    return f"f: {{{PLAIN}, {keys}}}"


def chain(length):
    return ", ".join([f"f0: {{{PLAIN}}}", *(f"f{at + 1}: {{extends: f{at}}}" for at in range(length))])


def write(folder, families):
    (folder / "variants.yaml").write_text(f"families: {{{families}}}")
    return folder


GROUPS = ", ".join(f"{{{name}: [{each('#', 90)}], {name}2: [{each('#', 90)}]}}" for name in "abc")
TEN = f"[{each('#', 10)}]"
MILLION = f"tunables: {{{each(f'a#: {TEN}', 6)}}}"
CHAINED = (
    f"derived: {{d0: 1, {', '.join(f'd{at + 1}: d{at}' for at in range(900))}}}, constraints: {{c: d900 > 0}}"
)
TOO_MUCH = {
    "extensions": (each("f#: {extends: gemm}", 1000), "2,000,000 characters"),
    "algorithms": (
        one(f"derived: {{{each('d#: 1', 700)}}}, algorithms: {{{each('a#: {}', 700)}}}"),
        "2,000,000 characters",
    ),
    "aliased expressions": (
        one(f"derived: {{d: &d {LONG}, e: [{each('*d', 3000)}]}}"),
        "2,000,000 characters",
    ),
    "algorithms' sum": (one(f"{MILLION}, algorithms: {{a: {{}}, b: {{}}}}"), "2,000,000 combinations"),
    "sizes": (one(f"{MILLION}, specialise: {{s: [1, 2]}}"), "2,000,000 combinations"),
    "flags": (one(f"tunables: {{{each('a#: [1, 2]', 1000)}}}"), r"about 10\^301 combinations"),
    "families": (f"f: &f {{{PLAIN}, {MILLION}}}, g: *f", "1,000,000 for one listing"),
    "ancestors": (chain(21), "limit of 20 levels"),
    "a circle": ("f: {extends: g}, g: {extends: f}", "extends itself"),
    "joined groups": (
        one(f"specialise: [{GROUPS}]") + ", g: {extends: f, specialise: [{a2: 1, b2: 1, c2: 1}]}",
        "limit of 50,000",
    ),
    "long expression": (one(f"derived: {{d: '{'1 + ' * 250}1'}}"), "limit of 1000 characters"),
    "cut expression": (one(f"derived: {{d: [max({'1,' * 2000}1)]}}"), "limit of 1000 characters"),
    "deep expression": (one(f"derived: {{d: '{'-' * 999}1'}}"), "nested past the limit"),
    "chained values": (one(CHAINED), "nested past the limit"),
    "chained values, among many": (one(f"{CHAINED}, {MILLION}"), "nested past the limit"),
    "a stem": (
        one(f"axes: {{{each(f'a#: {TEN}', 7)}}}, stem: '[{each('a#', 7)}]'"),
        "'stem' has over the limit",
    ),
    "lists of lists": (one("constraints: {c: '[[0] * 9999] * 9999 == []'}"), "limit of 10,000 items"),
    "named lists": (
        one("derived: {a: '[0] * 9999', b: [a, a]}, constraints: {c: b == b}"),
        "limit of 10,000 items",
    ),
    "power": (one("constraints: {c: 3**250 > 0}"), "limit of 256 bits"),
}


@pytest.mark.parametrize(("families", "message"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_too_much_is_refused_quickly(tmp_path, families, message):
    start = time.process_time()
    with pytest.raises(kerngen.KerngenError, match=message):
        kerngen.load(write(tmp_path, families)).variants()
    assert time.process_time() - start < 5


def test_what_is_at_a_limit_still_serves(tmp_path):
    assert len(kerngen.load(write(tmp_path, chain(20))).variants()) == 21
    matrix = kerngen.load(write(tmp_path, TOO_MUCH["families"][0]))
    assert len(matrix.variants(a0=1, a1=1, a2=1, a3=1, a4=1)) == 20
    assert matrix.variants("g_a01_a11_a21_a31_a41_a51")[0].family == "g"


def test_the_built_in_file_leaves_room_to_extend_it():
    assert sum(map(written_out, kerngen.load().nodes.values())) < MAX_WRITTEN_OUT / 10


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tile": range(10**12)}, "limit of 50,000"),
        ({"rows": range(2000), "columns": range(2000)}, "limit of 50,000"),
        ({"tile": range(2000), "rows": range(2000)}, "limit of 1,000,000"),
    ],
)
def test_overrides_are_within_the_limits_too(tmp_path, overrides, message):
    keys = "args: {n: int64}\ntunables: {tile: 8}\nspecialise: [{rows: [1, 2], columns: [3, 4]}]"
    start = time.process_time()
    with pytest.raises(kerngen.KerngenError, match=message):
        kerngen.load(family(tmp_path, keys, ""), overrides=overrides).variants()
    assert time.process_time() - start < 5
