"""`args: auto`: a kernel takes what its body uses."""

import numpy as np
import pytest

import kerngen
from kerngen.spec.rendering.scopes import free_names
from tests.support import existing, family, invoke

KEYS = """
tunables: {scaled: [false, true]}
args:
  n: int64
  alpha: float32
  x: {in: float32, shape: [n], strides: [step]}
  y: {out: float32, shape: [n]}
let: {half: n // 2, last: n - 1}
scratch: {spare: {type: float32, shape: [1]}}
"""
BODY = """
    // Neither alpha nor spare counts in a comment.
    for (int i = 0; i <= last; ++i) y[i] = x[i * step]{{ " * alpha" if scaled }};
"""


def probe(folder, args, body=BODY):
    return family(folder, KEYS, body, f"{{block: 1, grid: 1, args: {args}}}")


def parameters(variant):
    return " ".join(f"{each.name}:{each.dtype.name}" for each in variant.interface.entries["run"].parameters)


@pytest.mark.parametrize(
    ("args", "name", "expected"),
    [
        ("auto", "probe", "x:float32 step:int64 y:float32 last:int64"),
        ("auto", "probe_scaled", "alpha:float32 x:float32 step:int64 y:float32 last:int64"),
        ("[auto: int32]", "probe", "x:float32 step:int64 y:float32 last:int32"),
        ("[auto: int32, last: uint8, half]", "probe", "x:float32 step:int64 y:float32 last:uint8 half:int32"),
        ("[auto, step: int32, n]", "probe", "step:int32 x:float32 n:int64 y:float32 last:int64"),
    ],
)
def test_the_source_and_the_packing_agree(tmp_path, backend, args, name, expected):
    kernel = kerngen.Registry(probe(tmp_path, args), backend=backend)[name]
    assert parameters(kernel.variant) == expected
    x = np.arange(8, dtype="float32")[::-2]
    assert (kernel(alpha=2, x=x) == x * (2 if "scaled" in name else 1)).all()


def test_without_it_a_kernel_takes_all_arguments_and_scratch(tmp_path):
    variant = kerngen.load(family(tmp_path, KEYS, ""))["probe"]
    assert parameters(variant) == "n:int64 alpha:float32 x:float32 step:int64 y:float32 spare:float32"


def test_a_bundle_packs_them_without_the_template(tmp_path):
    folder = probe(tmp_path, "auto")
    run = invoke("build", "probe_scaled", "-f", folder, "--arch", "emulator", "-o", tmp_path / "probe.zip")
    assert run.returncode == 0, run.stderr
    (folder / "probe.cu.j2").unlink()
    registry, x = kerngen.Registry(tmp_path / "probe.zip", backend="emulator"), np.ones(3, "float32")
    assert registry.call("probe", alpha=2, x=x).tolist() == [2] * 3
    with pytest.raises(kerngen.VariantError, match="lacks probe for"):
        registry.call("probe", alpha=2, x=x, scaled=False)


def test_a_line_is_traced_to_its_template_whatever_the_folder_is_called(tmp_path):
    (folder := tmp_path / "n/alpha/half/spare").mkdir(parents=True)
    variant = kerngen.load(probe(folder, "auto"))["probe"]
    assert variant.origin(variant.source[: variant.source.index("for (")].count("\n") + 1).line == 4


def test_it_is_refused_twice_or_for_an_existing_file(tmp_path):
    with pytest.raises(kerngen.MatrixError, match=r"yaml:5: 'auto' may be given once"):
        kerngen.load(probe(tmp_path, "[auto, auto]"))
    with pytest.raises(kerngen.MatrixError, match="only for a template's kernel"):
        kerngen.load(existing(tmp_path, "", kernels="run: {block: 1, grid: 1, args: auto}"))


@pytest.mark.parametrize(
    ("body", "is_free"),
    [
        ("return n;", True),
        ("n = min(n, 1);", True),
        ("if (a) b = 1; else n = 0;", True),
        ("y[0] = a * n;", True),
        ("f(a, n == 1, b > n);", True),
        ("a *= n;", True),
        ("if (c) a = 1, n = 0;", True),
        ("if constexpr (c) a = 1, n = 0;", True),
        ("int a; ++a, n = 0;", True),
        ("f(a), n = 0;", True),
        ("a[0] += 1, n = 0;", True),
        ("for (int i = 0; i < 4; ++i, n = 0) f(i);", True),
        ("{ int n = 1; } y[n] = 0;", True),
        ("for (int n = 0; n < 4; ++n) f(n); g(n);", True),
        ("for (int n = 0; n < 4; ++n) { f(n); } g(n);", True),
        ("f([&](int n) { g(n); }); h(n);", True),
        ("#pragma unroll n\n", True),
        ("#if A\n#else\nn = 1;\n#endif\n", True),
        ("#if A\n#endif\nn[0] = 1;\n", True),
        ("#ifdef A\nn[0] = 1;\n#endif\n", True),
        ("#define A n\n", True),
        ('a.n = b->n + c::n; printf("n"); /* n */', False),
        ("const int a = 1, n = 2; f(n);", False),
        ("const auto &n = a; f(n);", False),
        ("a = 1; float *p, n = 2; f(n);", False),
        ("if (c) { a = 1; } int b[2] = {1, 2}, d = f(b), n = 2; f(n);", False),
        ("float* const n = a; { f(n); }", False),
        ("Pair<int> n = a; f(n);", False),
        ("float n[4]; n[0] = 1;", False),
        ("for (int n = 0; n < 4; ++n) { f(n); g(n); }", False),
        ("for (int n = 0; n < 4; ++n) if (a) f(n); else g(n);", False),
        ("f([&](int n) { g(n); });", False),
    ],
)
def test_a_name_counts_unless_it_is_the_bodys_own(body, is_free):
    assert ("n" in free_names(body)) == is_free
