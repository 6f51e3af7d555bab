"""Matrix files as people write them: the right variants, or the file, the line and the remedy."""

import time

import pytest

import kerngen
from kerngen.spec.reading.yaml_nodes import parse_yaml
from tests.support import EXAMPLES, edit

MISTAKES = [
    ("      n: int64\n", "      n: int64\n      n: int32\n", 14, "'n' is given twice, first on line 13"),
    ("tunables:", "tunabels:", 7, "Did you mean 'tunables'"),
    ("block: threads", "blok: threads", 21, "Did you mean 'block'"),
    ("        block: threads\n", "", 20, "needs the key 'block'"),
    ("    template: axpy.cu.j2\n", "", 2, "needs the key 'template'"),
    ("ceil_div(n, threads)", "ceil_div(n, thread)", 22, "Did you mean 'threads'"),
    ("ceil_div(n, threads)", "ceildiv(n, threads)", 22, "Did you mean 'ceil_div'"),
    ("ceil_div(n, threads)", "device.multiprocessor", 22, "Did you mean 'multiprocessors'"),
    ("ceil_div(n, threads)", "devise.multiprocessors", 22, "Did you mean 'device'"),
    ("block: threads", "block: n\n        min_blocks: 2", 21, "'n' is not yet known"),
    ("threads % 32 == 0", "threads % 32 = 0", 11, "is not an expression"),
    ("threads % 32 == 0", "threads.__class__", 11, "has no '__class__'"),
    ("threads % 32 == 0", "__import__('os')", 11, "unknown function"),
    ("threads % 32 == 0", "'[x for x in (1, 2)]'", 11, "is not allowed"),
    ("threads % 32 == 0", "threads is 32", 11, "compare with =="),
    ("threads % 32 == 0", "!full_tile", 11, "write 'not'"),
    ("threads % 32 == 0", "!!python/object/apply:os.getcwd []", 11, "tags"),
    ("threads % 32 == 0", "9**9**9 > 0", 11, "limit of 256 bits"),
    ("threads % 32 == 0", "1 << 10**12", 11, "limit of 256 bits"),
    ("threads % 32 == 0", "\"'a' * 10**12 == 'b'\"", 11, "limit of 10,000 items"),
    ("threads % 32 == 0", "1 // (threads - 128)", 11, "with threads=128"),
    ("threads % 32 == 0", "\"'yes'\"", 11, "must be true or false"),
    ("float32, float64", "float32, flaot64", 6, "Did you mean 'float64'"),
    ("[256, 128]", "[256, 256]", 8, "lists a value twice"),
    ("float32, float64", "float, double", 6, "Did you mean 'float32'"),
    ("n: int64", "n: int", 13, "Did you mean 'int32'"),
    ("threads % 32 == 0", "dtype != 'flaot64'", 11, "Did you mean 'float64'"),
    ("[true, false]", "[true, flase]", 9, "mixes true or false with 'flase'"),
    ("[256, 128]", "[256 128]", 8, "read as one value"),
    ("[256, 128]", "256, 128", 8, "read as one value"),
    ("[256, 128]", "[]", 8, "one or more values"),
    ("[256, 128]", "{values: [256, 128], default: 64}", 8, "64 is not a value"),
    ("      n: int64", "      threads: int64", 13, "also declared on line 8"),
    ("      alpha: dtype", "      stream: dtype", 14, "reserved word"),
    ("      alpha: dtype", "      my-alpha: dtype", 14, "letters, digits and underscores"),
    ("{in: dtype,", "{", 15, "exactly one of"),
    ("{inout: dtype,", "{inout: dtype, texture: true,", 16, "only to an 'in' array"),
    ("{n: 1024}", "{n: min(1024, threads)}", 26, "Quote the whole expression"),
    ("{n: 1024}", "{m: 1024}", 26, "'m' is not a size"),
    ("block: threads", "block: threads\n        args: [n, z]", 22, "unknown argument 'z'"),
    ("summary: y", "summary:\xa0y", 3, "no-break space"),
    ("      threads: [256", "\tthreads: [256", 8, "Use spaces"),
    (
        "    constraints:",
        "    prefers: [{use: {thread: 128}}]\n    constraints:",
        10,
        "Did you mean 'threads'",
    ),
]


def names(path):
    return [variant.name for variant in kerngen.load(path).variants()]


@pytest.mark.parametrize(("old", "new", "line", "remedy"), MISTAKES, ids=[case[1] for case in MISTAKES])
def test_a_mistake_names_its_place_and_remedy(axpy, old, new, line, remedy):
    edit(axpy / "variants.yaml", old, new)
    with pytest.raises(kerngen.MatrixError) as caught:
        names(axpy)
    assert str(caught.value).startswith(f"{axpy / 'variants.yaml'}:{line}: ")
    assert remedy in str(caught.value)


def test_a_list_cut_at_an_inner_comma_is_mended(axpy):
    edit(axpy / "variants.yaml", "ceil_div(n, threads)", "[max(ceil_div(n, threads), 1, 0), 1]")
    grid = kerngen.load(axpy).variants()[0].interface.entries["update"].grid
    assert grid.integers({"n": 1000, "threads": 256}) == (4, 1)


def test_files_saved_on_windows_give_the_same_sources(axpy):
    folder = axpy.rename(axpy.with_name("données à part"))
    edit(folder / "variants.yaml", "families:", "# déjà vu\nfamilies:")
    for file in folder / "variants.yaml", folder / "axpy.cu.j2":
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert [v.source for v in kerngen.load(folder)] == [v.source for v in kerngen.load(EXAMPLES / "axpy")]


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ("families: {}".encode("utf-16"), "as UTF-8"),
        ("# café\nfamilies:".encode("cp1252"), "as UTF-8"),
        (b"", "starts with 'families:'"),
        (b"families: {}\n---\nfamilies: {}", "second YAML document"),
        (b"families: &loop [*loop]", "no complete anchor"),
    ],
)
def test_unreadable_files(tmp_path, content, remedy):
    (tmp_path / "variants.yaml").write_bytes(content)
    with pytest.raises(kerngen.MatrixError, match=remedy):
        kerngen.load(tmp_path)


def test_a_missing_file(tmp_path):
    with pytest.raises(kerngen.MatrixError, match=r"absent\.yaml: cannot read"):
        kerngen.load(tmp_path / "absent.yaml")


def test_scalars_mean_what_they_look_like(tmp_path):
    root = parse_yaml("[1e-5, 010, 0x20, 1_000, True, no, '12', 1:30, 2026-01-01, n]", tmp_path)
    assert root.plain() == [1e-5, 10, 32, 1000, True, False, "12", "1:30", "2026-01-01", "n"]


def test_merged_keys_keep_their_place_and_yield_to_written_ones(tmp_path):
    root = parse_yaml("a: &a {x: 1, y: 2}\nb: {w: 0, <<: *a, y: 3}", tmp_path)
    assert list(root.plain()["b"].items()) == [("w", 0), ("x", 1), ("y", 3)]


def test_one_value_needs_no_brackets(axpy):
    edit(axpy / "variants.yaml", "[256, 128]", "64")
    assert {variant.params["threads"] for variant in kerngen.load(axpy)} == {64}


@pytest.mark.parametrize(
    "addition",
    [
        "".join(f"      flag{i}: {list(range(10))}\n" for i in range(61)),
        "      a0: &a0 [1, 2]\n"
        + "".join(f"      a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(20)),
        "      deep: " + "[" * 50_000 + "\n",
        "#" * 300_000 + "\n",
    ],
    ids=["combinations", "aliases", "nesting", "size"],
)
def test_too_much_is_refused_quickly(axpy, addition):
    edit(axpy / "variants.yaml", "    tunables:\n", "    tunables:\n" + addition)
    start = time.process_time()
    with pytest.raises(kerngen.MatrixError, match="the limit of"):
        kerngen.load(axpy)
    assert time.process_time() - start < 5
