"""Special data fails subtly wrong kernels, names its kind, and raises no alarm at right ones."""

import re
import shlex

import pytest

import kerngen
from kerngen.checking.problems import CheckProblems
from kerngen.device import emulated_device, nominal_device
from tests.checking.kernels import results, write
from tests.support import edit, family, invoke, sweep

EACH = "for (int i = 0; i < n; ++i)"
CHECK = "check: {reference: 'reference.py:probe', problems: [{n: 200}], edges: []}"


def vectors(dtype, out=None, more=""):
    x, y = f"{{in: {dtype}, shape: [n]}}", f"{{out: {out or dtype}, shape: [n]}}"
    return f"args: {{n: int64, {more}x: {x}, w: {x}, y: {y}}}\n{CHECK}"


def each(expression):
    return f"{EACH} {{ const auto v = x[i]; y[i] = {expression}; }}"


def softmax(top):
    terms = "__expf((float)x[i] - top)"
    return f"float sum = 0, {top}\n{EACH} sum += {terms};\n{EACH} y[i] = {terms} / sum;"


def normed(factor):
    return f"float sum = 0;\n{EACH} sum += (float)x[i] * (float)x[i];\n{EACH} y[i] = (float)x[i] * {factor};"


def best(test):
    return f"int at = 0;\n{EACH} if (x[i] {test} x[at]) at = i;\n{EACH} y[i] = at;"


HIGHEST = f"top = -INFINITY;\n{EACH} top = fmaxf(top, x[i]);"
SOFTMAX = "np.exp(d - d.max()) / np.exp(d - d.max()).sum()"
RMS = "d / np.sqrt((d * d).mean() + 1e-6)"

# Each has its body, its reference, and the kinds of data that may be the first to fail it.
GROUPS = {
    "float32": (
        vectors("float32", more="t: float32, "),
        {
            "softmax": (softmax(HIGHEST), SOFTMAX, None),
            "naive_reference": (softmax(HIGHEST), "np.exp(x) / np.exp(x).sum()", None),
            "no_maximum": (softmax("top = 0;"), SOFTMAX, "large"),
            "maximum_from_zero": (softmax(HIGHEST.replace("-INFINITY", "0")), SOFTMAX, "large"),
            "no_upper_clamp": (each("fmaxf(v, -9.f)"), "np.clip(x, -9, 127)", "large"),
            "elu": (each("v > 0 ? v : __expf(v) - 1"), "np.where(d > 0, d, np.expm1(d))", None),
            "sine": (each("__sinf(3.1f * v)"), "np.sin(3.1 * d)", None),
            "quotient": (each("__logf(v) / w[i]"), "np.log(d) / w", None),
            "rms": (normed("rsqrtf(sum / n + 1e-6f)"), RMS, None),
            "misplaced_epsilon": (normed("(1 / (sqrtf(sum / n) + 1e-6f))"), RMS, "tiny"),
            "drops_small_values": (each("fabsf(v) < 1e-4f && v ? 0 : 2 * v"), "2 * x", "tiny"),
            "zero_norm": (normed("rsqrtf(sum)"), "d / max(np.linalg.norm(d), 1e-12)", "zeros"),
            "threshold": (each("v >= t ? v : 0"), "np.where(x > t, x, 0)", "ties"),
        },
    ),
    "float16": (
        vectors("float16"),
        {
            "rms": (normed("rsqrtf(sum / n + 1e-6f)"), RMS.replace("d", "x"), None),
            "cube": (each("v * v * v"), "d**3", None),
            "no_maximum": (softmax("top = 0;"), SOFTMAX, "large"),
        },
    ),
    "float32 to int32": (
        vectors("float32", "int32"),
        {
            "first_maximum": (best(">"), "np.full(x.shape, x.argmax())", None),
            "last_maximum": (best(">="), "np.full(x.shape, x.argmax())", "ties"),
            "truncation": (
                each("(int)(v * 1000.f)"),
                "(x * 1000 if abs(x).max() < 3 else d * 1000).astype('i4')",
                None,
            ),
            "zero_by_zero": (each("v / fabsf(v) < 0 ? -1 : 1"), "(x / abs(x)).astype('i4')", None),
        },
    ),
    "int32": (
        vectors("int32"),
        {
            "midpoint": (each("((long long)v + w[i]) >> 1"), "(x + w) >> 1", None),
            "midpoint_overflows": (each("(v + w[i]) >> 1"), "(x.astype('i8') + w) >> 1", "full_range"),
            "through_a_float": (each("(int)fmaxf(v, 0)"), "np.maximum(x, 0)", "full_range"),
            "product_wraps": (each("v * w[i]"), "x.astype('i8') * w", None),
            "reference_in_floats": (each("v * w[i]"), "d * w", None),
        },
    ),
    "uint64": (
        vectors("uint64"),
        {
            "index": (each("v % 7 + w[i]"), "np.arange(256, dtype='u8')[x] % 7 + w", None),
            "beside_an_index": (
                each("v + (unsigned)w[i]"),
                "np.arange(256, dtype='u8')[x] + w",
                "full_range",
            ),
            "reference_loses_digits": (each("v / 2"), "(d // 2).astype('u8')", None),
        },
    ),
}


def kind_of(result):
    found = re.search(r"say: check: \{exclude: \{(\w+): a reason\}\}$", result.detail)
    return found[1] if found else None if result.status == "passed" else result.detail


@pytest.mark.parametrize("group", GROUPS)
def test_wrong_kernels_fail_on_their_kind_of_data_and_right_ones_pass(group, tmp_path, backend):
    keys, kernels = GROUPS[group]
    found = results(tmp_path, keys, kernels, backend=backend)
    assert {name: kind_of(result) for name, result in found.items()} == {
        name: kind for name, (_, _, kind) in kernels.items()
    }


def test_the_command_repeats_a_failure_and_the_advice_rules_it_out(tmp_path):
    keys, kernels = (
        vectors("float32").replace(", edges: []", ""),
        {"relu6": (each("fmaxf(v, 0.f)"), "x.clip(0, 6)")},
    )
    result = results(tmp_path, keys, kernels)["relu6"]
    assert "large data up to 1,024 in x and w" in result.detail
    words = shlex.split(result.command)
    assert str(result) in invoke(*words[words.index("sweep") :]).stdout

    excluding = keys.replace("check: {", "check: {exclude: {large: it is only for small values}, ")
    assert results(tmp_path, excluding, kernels)["relu6"].status == "passed"


def test_an_exclusion_needs_a_known_kind_and_a_reason_and_adds_to_the_familys(tmp_path):
    keys = "args: {y: {out: int32, shape: []}}\ncheck: {exclude: {%s}}\n"
    for entry, complaint in ("larg: why", "Did you mean 'large'"), ("large: ' '", "a reason"):
        with pytest.raises(kerngen.MatrixError, match=complaint):
            kerngen.load(family(tmp_path, keys % entry, ""))
    family(tmp_path, keys % "tiny: why" + "algorithms: {own: {check: {exclude: {ties: why}}}}", "")
    with (tmp_path / "variants.yaml").open("a") as file:
        file.write("  child: {extends: probe, check: {exclude: {zeros: why}}}\n")
    excluded = [variant.algorithm.check.excluded for variant in kerngen.load(tmp_path)]
    assert excluded == [{"tiny", "ties"}, {"tiny", "ties", "zeros"}]


def test_values_that_a_maker_chose_stay_and_those_that_it_derives_follow(tmp_path):
    keys = vectors("float32").replace("check: {", "check: {inputs: 'reference.py:make', ")
    python = "def make(case, x): return {'x': x / 4} if case == 'chosen' else {'w': 2 * x}"
    kernels = {
        "chosen": (each("v"), "x.clip(-1, 1)", None),
        "derived": (each("w[i]"), "2 * x", None),
        "free": (each("w[i]"), "2 * x.clip(-9, 9)", "large"),
    }
    found = results(tmp_path, keys, kernels, python)
    assert [kind_of(result) for result in found.values()] == [None, None, "large"]


def test_ties_are_not_held_to_a_reference_that_sorts_unstably(tmp_path):
    backwards = "int at = 0;\nfor (int j = 0; j < n; ++j) at += x[j] < x[i] || (x[j] == x[i] && j > i);"
    kernels = {"sort": (f"{EACH} {{ {backwards}\ny[at] = i; }}", "order(x)")}
    keys, python = vectors("float32", "int32"), "def order(x): return np.argsort(x)"
    assert kind_of(results(tmp_path, keys, kernels, python)["sort"]) is None
    assert (
        kind_of(results(tmp_path, keys, kernels, python.replace("(x)", "(x, kind='stable')"))["sort"])
        == "ties"
    )


def test_a_count_is_not_given_a_range_that_would_never_end(tmp_path):
    body = f"{EACH} {{ y[i] = 0; for (volatile unsigned k = 0; k < x[i]; k = k + 1) y[i] += 3; }}"
    keys = vectors("uint32").replace("n: 200", "n: 3")
    kernels = {"in_the_kernel": (body, "3 * x"), "in_the_reference": (each("v"), "table(x)[x]")}
    python = "import os\ndef table(x): return np.arange(x.max() + 1) if x.max() < 2**20 else os._exit(1)"
    assert {result.status for result in results(tmp_path, keys, kernels, python).values()} == {"passed"}


STRIDED = """
    args: {n: int64, x: {in: float32, shape: [n], strides: [s]}, y: {out: float32, shape: [n], strides: [u]}}
    accepts: {32 bits: "case != 'declared' or max(x.span, y.span) < 2**31"}
    check: {reference: 'reference.py:probe', problems: [{n: 100}]}
"""


@pytest.mark.parametrize("sanitize", [True, False])
def test_offsets_that_overflow_32_bits_fail_on_wide_strides(sanitize, tmp_path):
    bodies = {
        "right": "y[i * u] = x[i * s];",
        "declared": "y[i * (int)u] = x[i * (int)s];",
        "product": "y[i * u] = x[(int)(i * s)];",
        "stride": "y[(long long)i * (int)u] = x[i * s];",
    }
    kernels = {name: (f"{EACH} {body}", "x") for name, body in bodies.items()}
    found = results(tmp_path, STRIDED, kernels, sanitize=sanitize)
    assert [kind_of(result) for result in found.values()] == [None, None, "wide_strides", "wide_strides"]
    assert re.search(r"wide strides that span [\d,]{13,} elements\n", found["product"].detail)
    assert "Out of bounds" in found["product"].detail or not sanitize


def test_a_stride_stays_within_the_type_that_a_kernel_takes_it_as(tmp_path):
    kernels = {"right": (f"{EACH} y[(long long)i * u] = x[(long long)i * s];", "x")}
    kernels["wrong"] = f"{EACH} {{ volatile int at = i * s; y[(long long)i * u] = x[at]; }}", "x"
    keys = re.sub(" +accepts.*\n", "", STRIDED)
    write(tmp_path, keys, kernels, kernel="{block: 1, grid: 1, args: [n, x, {s: int32}, y, {u: int32}]}")
    assert [kind_of(result) for result in sweep(tmp_path, jobs=1).values()] == [None, "wide_strides"]

    def has_wide_strides(device):
        problems = CheckProblems(kerngen.load(tmp_path)["probe_right"], device, 0, {}).accepted
        return any(problem.kind == "wide_strides" for problem in problems)

    assert has_wide_strides(emulated_device("emulator"))
    assert not has_wide_strides(nominal_device("sm_90"))
    edit(tmp_path / "variants.yaml", "check: {", "check: {exclude: {wide_strides: arrays are small}, ")
    assert not has_wide_strides(emulated_device("emulator"))
