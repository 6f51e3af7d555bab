"""Scalars that let a kernel show, listed problems that always run, and outputs in their own precision."""

import pytest

import kerngen
from kerngen.checking.problems import CheckProblems
from kerngen.device import nominal_device
from tests.checking.kernels import results
from tests.docs.pages import blocks
from tests.support import family

EACH = "for (int i = 0; i < n; ++i)"
AXPY = "args: {n: int64, t: float32, x: {in: float32, shape: [n]}, y: {inout: float32, shape: [n]}}\n"
MATRIX = "args: {m: int64, n: int64, t: float32, y: {out: float32, shape: [m, n]}}\n"


def problems_of(folder, keys, **options):
    variant = kerngen.load(family(folder, keys, "", "{block: 64, grid: 1}"))["probe"]
    return CheckProblems(variant, nominal_device("sm_90"), 0, {}, **options).accepted


def edge_values(folder, keys, **options):
    problems = problems_of(folder, keys, **options)
    return {problem.scalars["t"] for problem in problems if problem.is_edge and not problem.is_repeat}


@pytest.mark.parametrize("values", [(0, 2), (2, 0), (1, 1e-9, 2, -1)])
def test_edges_take_a_listed_scalar_that_shows_whatever_the_order(values, tmp_path):
    listed = ", ".join(f"{{n: 1024, t: {value}}}" for value in values)
    assert edge_values(tmp_path, f"{AXPY}check: {{problems: [{listed}]}}") == {2}


@pytest.mark.parametrize(
    ("value", "low", "high"), [(0, 0.2, 0.5), (1, 0.5, 0.9), (-1, -0.9, -0.5), ("inf", 1.1, 2)]
)
def test_a_scalar_that_hides_in_every_problem_is_moved_a_little(value, low, high, tmp_path):
    (found,) = edge_values(tmp_path, f"{AXPY}check: {{problems: [{{n: 1024, t: {value}}}]}}")
    assert low < found < high


def test_a_scalar_stays_if_the_variant_demands_it_or_the_reference_ignores_it(tmp_path):
    keys = AXPY + "check: {problems: [{n: 1000, t: 0}]}\n"
    assert edge_values(tmp_path, keys, is_heeded=lambda name: False) == {0}
    assert edge_values(tmp_path, keys + "accepts: {no scaling: t == 0}") == {0}
    assert edge_values(tmp_path, keys + "accepts: {no scaling: t == 0, whole: n % 64 == 0}") == {0}
    assert 0 not in edge_values(tmp_path, keys + "accepts: {sign: t >= 0, whole: n % 64 == 0}")


def test_an_empty_first_problem_does_not_empty_the_edges(tmp_path):
    problems = problems_of(tmp_path, MATRIX + "check: {problems: [{m: 0, n: 0}, {m: 2, n: 9}], edges: [n]}")
    assert {"m": 2, "n": 65} in [problem.sizes for problem in problems]


def test_a_missing_tail_fails_in_either_branch_of_a_scalar(tmp_path):
    keys = AXPY + "check: {reference: 'reference.py:probe', problems: [{n: 128, t: 0}, {n: 128, t: 2}]}"
    kernels = {
        "scaled": (f"{EACH} if (i < n / 64 * 64) y[i] += t * x[i];", "y + t * x"),
        "unscaled": (f"{EACH} if (t || i < n / 64 * 64) y[i] = t * y[i] + x[i];", "t * y + x"),
    }
    found = results(tmp_path, keys, kernels)
    assert "n=1 t=2, dense arrays" in found["scaled"].detail
    assert found["scaled"].detail.endswith("The kernel left it unchanged.")
    assert " t=0, dense arrays" in found["unscaled"].detail


@pytest.mark.parametrize(
    ("condition", "listed", "moved"),
    [
        ("n % 64 == 0", (7, 5000), (7, 4992)),
        ("n % 64 == 0", (7, 10), (7, 64)),
        ("m % 48 == n % 48 == 0", (100, 1000), (96, 1008)),
        ("n % 10 == 3", (7, 5000), (7, 5003)),
        ("n <= 3000", (7, 5000), (7, 3000)),
        ("m * n < 20000", (1, 50000), (1, 19999)),
        ("n & (n - 1) == 0", (7, 5000), (7, 4096)),
        ("n in (768, 1536)", (7, 1000), (7, 768)),
        ("n >= 4000 and n % 32 == 0", (7, 1000), (7, 4000)),
        ("m == n", (300, 301), (300, 300)),
        ("t > 9", (7, 5000), None),
        ("n > 2**27", (1, 10), None),
    ],
)
def test_a_refused_problem_moves_to_the_nearest_sizes(condition, listed, moved, tmp_path):
    keys = f"{MATRIX}accepts: {{only: '{condition}'}}\n"
    keys += f"check: {{problems: [{{m: {listed[0]}, n: {listed[1]}}}], edges: []}}"
    found = [problem for problem in problems_of(tmp_path, keys) if problem.moved_from]
    assert {tuple(problem.sizes.values()) for problem in found} == ({moved} if moved else set())


def test_a_bug_that_only_a_refused_problem_reaches_is_found(tmp_path):
    keys = (
        AXPY
        + "accepts: {whole: n % 64 == 0}\ncheck: {reference: 'reference.py:probe', problems: [{n: 5000}]}"
    )
    result = results(tmp_path, keys, {"short": (f"{EACH} if (i < 2048) y[i] = x[i];", "x")})["short"]
    assert result.sizes == {"n": 4992}
    assert "in place of n=5000" in result.detail


def test_each_output_is_judged_in_its_own_precision(tmp_path):
    keys = """
        args:
          n: int64
          t: float32
          x: {in: float64, shape: [n]}
          w: {in: float32, shape: [n]}
          fine: {out: float64, shape: [n]}
          coarse: {out: float32, shape: [n]}
        check: {reference: 'reference.py:probe', problems: [{n: 100}], edges: []}
    """
    steps = {
        "double": ("t * x[i]", "t * x"),
        "float_step": ("t * (float)x[i]", "t * x"),
        "scalars_alone": ("(t * t) * x[i]", "t * t * x"),
        "from_float_arrays": ("w[i] * w[i] + x[i]", "w.astype(float) ** 2 + x"),
    }
    kernels = {
        name: (f"{EACH} fine[i] = {step}, coarse[i] = t * w[i];", f"{{'fine': {answer}, 'coarse': t * w}}")
        for name, (step, answer) in steps.items()
    }
    found = results(tmp_path, keys, kernels)
    assert [name for name, result in found.items() if result.status != "passed"] == ["float_step"]
    assert "come from a step in float32" in found["float_step"].detail


def test_a_comparison_function_decides(tmp_path):
    keys = """
        args: {n: int64, x: {in: float32, shape: [n]}, y: {out: float32, shape: [n]}}
        check: {reference: 'reference.py:probe', compare: 'reference.py:judge', problems: [{n: 9}], edges: []}
    """
    python = """
        def judge(got, expected, close, case, n):
            assert case != 'asserts', f'not {n} of them'
            odd = {'words': 'out of order', 'forgets': None, 'refuses': False}
            return 1 / 0 if case == 'raises' else odd.get(case, close(np.sort(got), np.sort(expected)))
    """
    backwards = f"{EACH} y[n - 1 - i] = x[i] * 0.1f;"
    bodies = dict.fromkeys(["any_order", "asserts", "words", "refuses", "forgets", "raises"], backwards)
    bodies |= {"wrong": backwards.replace("0.1f", "0.1001f"), "gap": backwards.replace("i = 0", "i = 1")}
    found = results(tmp_path, keys, {name: (body, "d / 10") for name, body in bodies.items()}, python)
    assert found.pop("any_order").status == "passed"
    assert {name: result.blame for name, result in found.items() if result.blame != "kernel"} == {
        "forgets": "reference",
        "raises": "reference",
    }
    for name, words in {
        "asserts": "reference.py:judge rejects the result: not 9 of them",
        "words": "rejects the result: out of order",
        "refuses": "rejects the result.\ny is [",
        "forgets": "returned NoneType. It must return True or False",
        "wrong": "at 9 of 9 places",
        "gap": "y[8] was never written",
    }.items():
        assert words in found[name].detail


def test_the_manuals_comparison_allows_one_step_of_an_integer(tmp_path):
    keys = """
        args: {n: int64, x: {in: float32, shape: [n]}, y: {out: int32, shape: [n]}}
        check: {reference: 'reference.py:probe', compare: 'reference.py:within_a_step', edges: []}
    """
    kernels = {f"by{step}": (f"{EACH} y[i] = rintf(x[i]) + {step};", "np.rint(x)") for step in (1, 2)}
    found = results(tmp_path, keys, kernels, blocks("docs/sweeps.md", "python")[2])
    assert [result.status for result in found.values()] == ["passed", "failed"]
