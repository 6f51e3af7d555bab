"""The problems, data and layouts that a variant gets."""

import pytest

import kerngen
from kerngen.checking.data import draw_array, generator
from kerngen.checking.layouts import lay_out
from kerngen.checking.problems import CheckProblems
from kerngen.device import nominal_device
from kerngen.spec.dtypes import DTYPES
from tests.support import EXAMPLES, edit, family, sweep

DEVICE = nominal_device("sm_90")
VECTORS = "args: {n: int64, x: {in: float32, shape: [n]}, y: {out: float32, shape: [n]}}"
COPY = "for (int i = 0; i < n; ++i) y[i] = x[i];"


def sizes_of(variant, **only):
    return list(
        dict.fromkeys(tuple(each.sizes.values()) for each in CheckProblems(variant, DEVICE, 0, only).accepted)
    )


def probe(folder, keys, body=COPY, python="def same(x): return x", **options):
    (folder / "reference.py").write_text(python)
    (result,) = sweep(family(folder, keys, body), **options).values()
    return result


def test_edges_surround_each_tunable_and_come_smallest_first():
    matrix = kerngen.load(EXAMPLES / "axpy")
    assert sizes_of(matrix["axpy_float32_threads128"]) == [
        (n,) for n in (0, 1, 127, 128, 129, 256, 257, 1000, 1024)
    ]
    assert sizes_of(matrix["axpy_float32_threads128_fulltile"]) == [(0,), (128,), (256,), (1024,)]


def test_each_size_meets_each_edge_even_if_the_others_must_be_whole_tiles():
    matrix = kerngen.load()
    ragged, full = (sizes_of(matrix[f"cgemm_nn_tile16{part}_hw"]) for part in ("", "_fulltile"))
    for axis in range(3):
        assert {0, 1, 15, 16, 17, 32} <= {sizes[axis] for sizes in ragged}
        assert {0, 16, 32} <= {sizes[axis] for sizes in full}


def test_edges_may_be_kept_to_some_sizes(tmp_path):
    keys = "args: {m: int64, n: int64, y: {out: float32, shape: [m, n]}}\n"
    keys += "check: {problems: [{m: 9, n: 9}], edges: [%s]}"
    variant = kerngen.load(family(tmp_path, keys % "n", "", "{block: 4, grid: 1}"))["probe"]
    assert sizes_of(variant) == [(9, n) for n in (0, 1, 2, 3, 4, 5, 8, 9)]
    with pytest.raises(kerngen.MatrixError, match="'k' is not a size"):
        kerngen.load(family(tmp_path, keys % "k", ""))


def test_a_constant_that_a_launch_divides_by_has_edges_too(tmp_path):
    family(tmp_path, VECTORS, "", "{block: 32, grid: (n + 99) // 100}")
    assert sizes_of(kerngen.load(tmp_path)["probe"]) == [(0,), (1,), (99,), (100,), (101,), (200,), (201,)]


def test_edges_allow_for_an_array_that_is_shorter_than_its_size(tmp_path):
    family(tmp_path, "args: {n: int64, y: {out: float32, shape: [n - 2]}}", "", "{block: 64, grid: 1}")
    assert {(2,), (3,), (66,), (67,)} <= set(sizes_of(kerngen.load(tmp_path)["probe"]))


def test_a_grid_that_stops_growing_is_made_to_step(tmp_path):
    family(tmp_path, VECTORS, "", "{block: 64, grid: 'min(ceil_div(n, 64), 8)'}")
    assert sizes_of(kerngen.load(tmp_path)["probe"])[-1] == (513,)


@pytest.mark.parametrize(
    ("step", "style"),
    [("step", None), ("(unsigned)step", "reversed arrays"), ("(step ? step : 1)", "broadcast arrays")],
)
def test_negative_and_zero_strides_are_tried_with_no_problem_listed(step, style, tmp_path):
    keys = (
        VECTORS.replace("[n]}, y", "[n], strides: [step]}, y") + "\ncheck: {reference: 'reference.py:same'}"
    )
    result = probe(tmp_path, keys, COPY.replace("x[i]", f"x[i * {step}]"))
    assert style in result.detail if style else result.status == "passed"


@pytest.mark.parametrize("seed", [2, 4, 5])
def test_a_maximum_that_starts_at_zero_fails_and_an_edge_that_has_no_answer_is_explained(seed, tmp_path):
    keys = VECTORS.replace("shape: [n]}}", "shape: []}}") + "\ncheck: {reference: 'reference.py:top'}"
    body, python = "*y = 0;\nfor (int i = 0; i < n; ++i) *y = max(*y, x[i]);", "def top(x): return x.max()"
    assert "rule them out under 'accepts'" in probe(tmp_path, keys, body, python, seed=seed).detail
    result = probe(tmp_path, keys + "\naccepts: {something: n > 0}", body, python, seed=seed)
    assert "y is 0.0, but should be -" in result.detail


def test_a_narrow_scalar_is_rounded_for_the_reference(tmp_path):
    keys = VECTORS.replace("float32", "float64").replace("n: int64", "n: int64, dt: float32")
    keys += "\ncheck: {reference: 'reference.py:scaled', problems: [{n: 9, dt: 0.1}], tolerance: 0}"
    body, python = COPY.replace("x[i]", "dt * x[i]"), "def scaled(dt, x): return dt * x"
    assert probe(tmp_path, keys, body, python).status == "passed"


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_one_result_that_is_small_by_chance_raises_no_alarm(seed, tmp_path):
    keys = VECTORS + "\ncheck: {reference: 'reference.py:slope', problems: [{n: 1000}]}"
    python = "import numpy\ndef slope(x): return numpy.log1p(numpy.exp(4 * x.astype(float)))"
    assert (
        probe(tmp_path, keys, COPY.replace("x[i]", "logf(1 + expf(4 * x[i]))"), python, seed=seed).status
        == "passed"
    )


def test_a_reference_that_masks_everything_has_checked_nothing(tmp_path):
    python = "import numpy\ndef same(x): return numpy.ma.masked_all_like(x)"
    result = probe(tmp_path, VECTORS + "\ncheck: {reference: 'reference.py:same'}", "", python)
    assert (result.status, result.detail) == ("skipped", "The reference gave no element to compare.")


def test_a_huge_tunable_makes_no_huge_problem(tmp_path):
    family(tmp_path, VECTORS + "\ntunables: {chunk: 1000000000}", "")
    assert sizes_of(next(iter(kerngen.load(tmp_path)))) == [(0,), (1,)]


def test_given_sizes_pick_problems_or_else_make_one():
    variant = kerngen.load()["sgemm_nn_tile16_hw"]
    assert sizes_of(variant, m=17, n=31) == [(17, 31, 51)]
    assert sizes_of(variant, m=1000) == [(1000, 16, 5)]


def test_views_are_as_awkward_as_the_declarations_allow():
    def layouts(variant, **scalars):
        found = list(lay_out(variant, DEVICE, scalars, ("dense", "offset", "reversed")))
        assert all(placed.offset is None for each in found for placed in each.plan.arrays.values())
        return [
            {name: (seen.alignment, seen.strides) for name, seen in each.problem.layouts} for each in found
        ]

    assert layouts(kerngen.load(EXAMPLES / "axpy")["axpy_float64_threads128"], n=5) == [
        {"x": (256, (8,)), "y": (256, (8,))},
        {"x": (8, (8,)), "y": (8, (8,))},
    ]
    transpose = kerngen.load(EXAMPLES / "transpose")["transpose_float32_tile32_pad1"]
    assert [each["x"][1] for each in layouts(transpose, m=2, n=3)] == [(12, 4), (8, 20), (-16, -4)]
    assert layouts(kerngen.load()["sgemm_nn_tile64_fulltile_hw"], m=64, n=64, k=64)[1:] == [
        {"a": (16, (4, 272)), "b": (16, (4, 288)), "c": (4, (4, 268))},
        {"a": (16, (4, -272)), "b": (16, (4, -288)), "c": (4, (4, -268))},
    ]


@pytest.mark.parametrize("dtype", DTYPES)
def test_data_is_seeded_and_no_float_is_near_zero(dtype):
    first, again, other = (
        draw_array(generator(seed, "x", {"n": 9}), DTYPES[dtype], (9, 99)) for seed in (1, 1, 2)
    )
    assert (first.dtype, first.shape) == (dtype, (9, 99))
    assert (first == again).all()
    assert (first != other).any()
    if first.dtype.kind in "fc":
        parts = first.view(first.real.dtype)
        assert 0.5 <= abs(parts).min() < abs(parts).max() <= 2
        assert parts.min() < 0 < parts.max()


def test_a_maker_gives_structured_data_and_may_choose_sizes(tmp_path, backend):
    keys = """
        args:
          n: int64
          count: int32
          x: {in: float32, shape: [n]}
          where: {in: int32, shape: [count]}
          y: {out: float32, shape: [count]}
        check: {reference: "reference.py:gather", inputs: "reference.py:indices", tolerance: 0}
    """
    python = (
        "def gather(x, where): return x[where]\n"
        "def indices(n, rng): return {'where': rng.permutation(n)[: n // 2], 'count': n // 2}"
    )
    result = probe(
        tmp_path, keys, "for (int i = 0; i < count; ++i) y[i] = x[where[i]];", python, backend=backend
    )
    assert result.status == "passed"

    result = probe(tmp_path, keys, "", python.replace(", 'count': n // 2", ""), backend=backend)
    assert result.blame == "reference"
    assert "reference.py:indices returned where with the shape" in result.detail


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "complex128"])
def test_an_unwritten_output_shows_in_every_type_and_a_written_one_may_equal_the_poison(dtype, tmp_path):
    keys = (
        VECTORS.replace("float32", dtype) + "\ncheck: {reference: 'reference.py:same', problems: [{n: 5000}]}"
    )
    assert probe(tmp_path, keys).status == "passed"
    assert "y[0] was never written" in probe(tmp_path, keys, COPY.replace("i = 0", "i = 1")).detail


def test_zeroed_outputs_and_scratch_are_zero_and_masked_elements_are_free(tmp_path, backend):
    keys = """
        args:
          n: int64
          x: {in: int32, shape: [n]}
          total: {out: int32, shape: [], zero: true}
          y: {out: int32, shape: [2]}
        scratch: {count: {type: int32, shape: [], zero: true}}
        check: {reference: "reference.py:both"}
    """
    python = (
        "import numpy\ndef both(n, x): return {'total': x.sum(), 'y': numpy.ma.array([n, 0], mask=[0, 1])}"
    )
    body = "for (int i = 0; i < n; ++i) *total += x[i], *count += 1;\ny[0] = *count;"
    assert probe(tmp_path, keys, body, python, backend=backend).status == "passed"


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        (
            "accepts: {only nothing: n == 0}",
            "accepted no non-empty problem. It does not accept n=1: only nothing",
        ),
        ("requires: {needs the future: device.capability > 900}", "needs the future"),
    ],
)
def test_what_was_not_checked_has_not_passed(keys, reason, tmp_path):
    result = probe(tmp_path, f"{VECTORS}\n{keys}\ncheck: {{reference: 'reference.py:same'}}")
    assert result.status == "skipped"
    assert reason in result.detail
    assert not kerngen.Registry(tmp_path, backend="emulator").sweep().ok


@pytest.mark.parametrize(
    ("check", "complaint"),
    [
        ("problems: [{n: -1}]", "would have the shape (-1,)"),
        ("problems: [{n: 2.5}]", "n=2.5 does not fit int64"),
        ("problems: [{n: [1, 2]}]", "n must be one number"),
        ("problems: [{n: 10**12}]", "over the limit of 268,435,456"),
        ("tolerance: -1", "the tolerance must be"),
    ],
)
def test_a_bad_check_is_the_matrix_files_fault(check, complaint, tmp_path):
    result = probe(tmp_path, f"{VECTORS}\ncheck: {{reference: 'reference.py:same', {check}}}")
    assert (result.status, result.blame) == ("failed", "matrix")
    assert "variants.yaml:7: " in result.detail
    assert complaint in result.detail


def test_a_grid_past_the_limit_fails_and_shared_memory_past_this_device_skips(axpy):
    edit(axpy / "variants.yaml", "{n: 1000}", "{n: 128 * 65536}")
    edit(axpy / "variants.yaml", "grid: ceil_div(n, threads)", "grid: [1, ceil_div(n, threads)]")
    (result,) = sweep(axpy, "axpy_float32_threads128").values()
    assert result.status == "failed"
    assert "Launch past the device's limits" in result.detail

    edit(
        axpy / "variants.yaml",
        "block: threads",
        "block: threads\n        shared: {s: {type: dtype, shape: 10**5}}",
    )
    (result,) = sweep(axpy, "axpy_float32_threads128").values()
    assert result.status == "skipped"
    assert "400,000 bytes of shared memory" in result.detail


@pytest.mark.parametrize(
    ("problem", "complaint"),
    [
        ("{nn: 1}", "Did you mean 'n'"),
        ("{inputs: maker}", "'inputs' must be a function"),
        ("{when: n > 1}", "not yet known"),
    ],
)
def test_a_problems_keys_are_checked_on_loading(problem, complaint, tmp_path):
    with pytest.raises(kerngen.MatrixError, match=complaint):
        kerngen.load(family(tmp_path, f"{VECTORS}\ncheck: {{problems: [{problem}]}}", ""))


def test_scalars_may_be_called_when_and_inputs(tmp_path):
    family(tmp_path, "args: {when: int32, inputs: int32}\ncheck: {problems: [{when: 0, inputs: 4}]}", "")
    problem, *_ = CheckProblems(kerngen.load(tmp_path)["probe"], DEVICE, 0, {}).accepted
    assert problem.scalars == {"when": 0, "inputs": 4}
