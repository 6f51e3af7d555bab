"""Launches as people write them: arguments of every form, blocks that follow sizes, and starting values."""

import shutil
import textwrap

import numpy as np
import pytest

import kerngen
from kerngen.runtime.call_maker import CallMaker
from tests.docs.pages import blocks
from tests.support import edit, existing, family, invoke, plan_for, sweep

FILE = """
    #include <cuda_fp16.h>
    struct Inner { short a; float4 b; };
    struct Outer { char tag; Inner inner; int pair[2]; };
    struct Step { double dt; int n; };
    __constant__ float c_alpha;
    __constant__ int n;
    __constant__ Step c_step;

    __global__ void numbers(double* y, int one, float half, bool yes, int tile, double scale, size_t wide,
                            int rows, int columns, const float* bias, __half small, long long twice)
    {
        const double all[] = {double(one), half, double(yes), double(tile), scale, double(wide), double(rows),
                              double(columns), double(!bias), __half2float(small), double(twice)};
        for (int i = 0; i < 11; i++) y[i] = all[i];
    }

    __global__ void vectors(char first, uint3 u, dim3 d, int2 i, float4 f, Outer outer, double* y)
    {
        y[11] = first + 10 * u.x + 100 * u.z;
        y[12] = d.x + 10 * d.y + 100 * d.z;
        y[13] = i.x * i.y + double(f.x) + f.w;
        y[14] = outer.tag + 10 * outer.inner.a + outer.inner.b.y + 1000 * outer.pair[1];
    }

    __global__ void constants(double* y) { y[15] = c_alpha; y[16] = n; y[17] = c_step.dt + c_step.n; }

    namespace lib {
    enum class Mode : char { plain, fancy };
    constexpr int Offset = 40;
    template <class T, int BY = 2>
    __global__ void defaults(double* y, char given = 0, T gain = T(1.5) * BY, const T* bias = nullptr,
                             Mode mode = Mode::fancy, /* a, b */ long long at = (Offset << 1) + BY,
                             char c = 'N', const uint3 u = make_uint3(0, 0, 500))
    {
        y[18] = given + gain + 10 * !bias + 100 * int(mode);
        y[19] = at + 1000 * c + u.z;
    }
    }

    __global__ void batched(const float* const* a, int ld, float** sums, int n)
    {
        float sum = 0;
        for (int i = 0; i < n; i++) sum += a[blockIdx.x][i * ld];
        sums[blockIdx.x][1] = sum;
    }
"""
ARGS = """
args:
  n: int32
  alpha: float32
  a: {in: float32, shape: [3, n], strides: [apart, ld]}
  y: {out: float64, shape: [20]}
  sums: {out: float32, shape: [3, 2], fill: -inf}
let: {scale: (n + 1) ** -0.5}
check: {reference: "reference.py:probe", problems: [{n: 8}], edges: []}
"""
KERNELS = """
    numbers:
      block: 1
      grid: 1
      args: [y, 1, 0.5, true, tile, scale: float64, n: uint64, n, n, null, 0.25: float16, 2 * n: int64]
    vectors:
      block: 1
      grid: 1
      args:
        - 7: int8
        - uint3: [n, 0, tile]
        - dim3: [n, 2]
        - int2: [-1, n]
        - float4: [alpha, 0, 0, n]
        - struct: [1: int8, struct: [2: int16, float4: [0, 0.5, 0, 0]], struct: [0, n]]
        - y
    constants:
      block: 1
      grid: 1
      args: [y, constant: [n], constant: {c_alpha: alpha, c_step: {struct: [0.125: float64, n]}}]
    defaults: {block: 1, grid: 1, entry: "lib::defaults<float>", args: [y, 4: int8]}
    batched: {block: 1, grid: 3, args: [pointers: a, ld: int32, pointers: sums, n]}
"""
REFERENCE = """
    import numpy as np

    def probe(n, alpha, a):
        numbers = [1, 0.5, 1, 6, (n + 1) ** -0.5, n, n, n, 1, 0.25, 2 * n]
        vectors = [607 + 10 * n, n + 120, alpha, 21.5 + 1000 * n]
        y = [*numbers, *vectors, alpha, n, n + 0.125, 117, 78582]
        return {"y": np.array(y), "sums": np.stack([np.full(3, -np.inf), a.sum(1)], 1)}
"""


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    folder = existing(tmp_path_factory.mktemp("arguments"), FILE, "tunables: {tile: 6}", KERNELS, ARGS)
    (folder / "reference.py").write_text(textwrap.dedent(REFERENCE))
    return folder


def assert_right(result, alpha, a):
    exec(textwrap.dedent(REFERENCE), names := {})
    expected = names["probe"](a.shape[1], alpha, a)
    assert result.y.tolist() == expected["y"].tolist()
    assert result.sums.tolist() == expected["sums"].tolist()


def test_arguments_of_every_form_in_calls_and_bound_calls(arguments, backend, monkeypatch):
    registry = kerngen.Registry(arguments, backend=backend)
    runs, record = [], CallMaker._record
    monkeypatch.setattr(CallMaker, "_record", lambda *given: runs.append(1) or record(*given))
    whole = np.arange(240, dtype="float32").reshape(3, 80)
    for n in range(40):
        a = whole[::-1, : 2 * n : 2]
        assert_right(registry.call("probe", alpha=2, a=a), 2, a)
    assert len(runs) < 30  # the others came from a trace
    launch = registry.get("probe").bind(alpha=0.75, a=a)
    registry.call("probe", alpha=5, a=a[:, :2])  # which sets the same __constant__ variables
    a += 1
    assert_right(launch(), 0.75, a)


def test_arguments_of_every_form_in_sweeps_tuning_and_bundles(arguments, backend, tmp_path, any_device):
    assert [result.status for result in sweep(arguments, backend=backend, jobs=1).values()] == ["passed"]
    registry = kerngen.Registry(arguments, backend=backend, winners=tmp_path / "winners.jsonl")
    a = np.ones((3, 4), "float32")
    (measured,) = registry.tune("probe", alpha=2, a=a, jobs=1).standings[0].results.values()
    assert measured.status == "passed"
    arch = "emulator" if backend == "emulator" else registry.device.arch
    assert not invoke("build", "-f", arguments, "--arch", arch, "-o", tmp_path / "all.zip").returncode
    assert_right(kerngen.Registry(tmp_path / "all.zip", backend=backend).call("probe", alpha=2, a=a), 2, a)


def test_a_sweep_catches_a_kernel_that_ignores_its_pointers(arguments, backend, tmp_path):
    folder = shutil.copytree(arguments, tmp_path / "copy")
    edit(folder / "probe.cu", "a[blockIdx.x][i * ld]", "a[0][(blockIdx.x * n + i) * ld]")
    (result,) = sweep(folder, backend=backend, jobs=1).values()
    assert result.status == "failed"
    assert "offset arrays" in result.detail


@pytest.mark.gpu
def test_arguments_of_every_form_in_a_graph(arguments, torch):
    registry, a = kerngen.Registry(arguments, backend="cuda"), torch.ones(3, 5, device="cuda")
    registry.call("probe", alpha=1, a=a)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = registry.call("probe", alpha=3, a=a)
    registry.call("probe", alpha=1, a=a[:, :2])
    a += 1
    graph.replay()
    assert_right(result, 3, a.cpu().numpy())


ROWS = """
    args:
      rows: int32
      d: int32
      gain: float32
      x: {in: float32, shape: [rows, d]}
      y: {out: float32, shape: [rows, d]}
      count: {out: int64, shape: [3], fill: -d}
      halves: {out: float16, shape: [3], fill: -.inf}
      wide: {out: complex128, shape: [3], fill: 1 + 2j}
    scratch: {least: {type: float64, shape: [2], fill: inf}}
    tunables: {shift: 2}
    let: {mean: 1 / (d + 1)}
    check: {reference: "reference.py:probe", edges: [d]}
"""
ROW_BODY = """
    for (int i = threadIdx.x; i < d; i += blockDim.x)
        y[blockIdx.x][i] = c_gain * x[blockIdx.x * d + i] + mean + shift + blockDim.x + (least[1] > 1e300);
"""
ROW_KERNEL = (
    '{block: "min(d, 1024)", grid: rows, '
    "args: [auto, shift, mean: float32, pointers: y, constant: {c_gain: gain}]}"
)
ROW_REFERENCE = """
import numpy as np

def probe(d, gain, x):
    filled = {"count": np.full(3, -d), "halves": np.full(3, -np.inf), "wide": np.full(3, 1 + 2j)}
    return {"y": gain * x + 1 / (d + 1) + 3 + min(d, 1024), **filled}
"""


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "reference.py").write_text(ROW_REFERENCE)
    return family(tmp_path, ROWS, ROW_BODY, ROW_KERNEL)


def test_a_templates_block_follows_a_size_and_its_arrays_start_filled(rows, backend):
    registry = kerngen.Registry(rows, backend=backend)
    exec(ROW_REFERENCE, names := {})
    for d in 0, 1, 33, 1024, 1500:
        x = np.ones((2, d), "float32")
        result = registry.call("probe", gain=2, x=x)
        for name, expected in names["probe"](d, 2, x).items():
            np.testing.assert_allclose(getattr(result, name), expected, rtol=1e-6)


def test_a_sweep_tries_sizes_past_a_blocks_cap(rows, backend):
    edit(rows / "probe.cu.j2", "i += blockDim.x", "i += d")
    (result,) = sweep(rows, backend=backend, jobs=1).values()
    assert (result.status, result.sizes["d"]) == ("failed", 1025)


def test_a_block_that_is_too_large_for_one_problem_is_refused(rows):
    edit(rows / "variants.yaml", "min(d, 1024)", "2 ** ceil_log2(d)")
    registry = kerngen.Registry(rows, backend="emulator")
    assert plan_for(registry, "probe", gain=1, x=np.ones((1, 600), "f4")).launches[0].block == (1024, 1, 1)
    with pytest.raises(kerngen.NotAcceptedError, match=r"a block of \(2048, 1, 1\) is past the limit"):
        registry.call("probe", gain=1, x=np.ones((1, 1025), "f4"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("shift, mean: float32", "shift, mean", "list it in the kernel's 'args' with a type"),
        ("auto, shift", "auto, 2 * d", "needs a name, which 2 . d is not"),
        ("auto, shift", "auto, null", "needs a name"),
        ("auto, shift", "auto, d, d", "lists a name twice"),
        ("auto, shift", "auto, int2: [1, 2]", "vector is an existing file's"),
        ("auto, shift", "auto, flaot4: [1]", "Did you mean 'float4'"),
        ("pointers: y", "pointers: d", "'pointers' must name an array"),
        ("{c_gain: gain}", "[2 * gain]", "names each __constant__ variable once"),
        ("fill: -d", "fill: -inf", "the fill of count=-inf does not fit int64"),
        ("fill: -d", "fill: 1, zero: true", "either 'zero' or 'fill'"),
        ("[rows, d]}\n      y", "[rows, d], fill: 1}\n      y", "'fill' applies only to an 'out' array"),
    ],
)
def test_mistakes(rows, old, new, message):
    edit(rows / "variants.yaml", old, new)
    with pytest.raises(kerngen.MatrixError, match=rf"variants\.yaml:\d+: .*{message}"):
        plan_for(kerngen.Registry(rows, backend="emulator"), "probe", gain=1, x=np.ones((1, 2), "f4"))


def test_a_family_may_call_a_scalar_inf(tmp_path):
    keys = "args: {inf: int32, y: {out: int32, shape: [2], fill: inf - 1}}"
    registry = kerngen.Registry(family(tmp_path, keys, ""), backend="emulator")
    assert plan_for(registry, "probe", inf=8).fills == {"y": np.int32(7).tobytes()}


def test_each_step_of_a_plan_has_its_own_pointers_block_and_constants(tmp_path, backend):
    keys = "args: {n: int32, y: {out: int32, shape: [n, 2], fill: -1}}\nplan: plan.py:steps"
    kernel = "{block: n, grid: 1, args: [pointers: y, constant: {twice: 2 * n}]}"
    family(tmp_path, keys, "y[threadIdx.x][1] = twice;", kernel)
    steps = "[dict(kernel='run', n=part.shape[0], y=part) for part in (y[:2], y[2:])]"
    (tmp_path / "plan.py").write_text(f"def steps(y):\n    return {steps}\n")
    y = kerngen.Registry(tmp_path, backend=backend).call("probe", n=5)
    assert y.T.tolist() == [[-1] * 5, [4, 4, 6, 6, 6]]


GRID = """
    #include <cooperative_groups.h>
    __global__ void run(int* y, int* seen)
    {
        seen[blockIdx.x] = blockIdx.x;
        cooperative_groups::this_grid().sync();
        y[blockIdx.x] = seen[gridDim.x - 1 - blockIdx.x];
    }
"""


def test_a_cooperative_grid_synchronises_if_it_can_be_resident(tmp_path, backend):
    args = "args: {n: int32, y: {out: int32, shape: [n]}}\nscratch: {seen: {type: int32, shape: [n]}}"
    existing(tmp_path, GRID, "", "run: {block: 1, grid: n, cooperative: true, args: [y, seen]}", args)
    kernel = kerngen.Registry(tmp_path, backend=backend)["probe"]
    assert kernel(n=7).tolist() == kernel.bind(n=7)().tolist() == [6, 5, 4, 3, 2, 1, 0]
    with pytest.raises(
        kerngen.NotAcceptedError, match="all 100,000 blocks of a cooperative grid must run at"
    ):
        kernel(n=100_000)


@pytest.mark.gpu
def test_a_cooperative_grid_that_its_shared_memory_keeps_out_gets_advice(tmp_path):
    text = GRID.replace(
        "seen[blockIdx.x] =", "__shared__ volatile int all[12000]; all[*y & 8191] = seen[0] ="
    )
    kernel = "run: {block: 1, grid: 16 * device.multiprocessors, cooperative: true, args: [y, y]}"
    existing(tmp_path, text, "", kernel, "args: {y: {out: int32, shape: [100000]}}")
    with pytest.raises(kerngen.BackendError, match=r"Keep the grid within \d \* device.multiprocessors"):
        kerngen.Registry(tmp_path, backend="cuda")["probe"]()


DEPENDENT = """
families:
  probe:
    template: probe.cu.j2
    args: {x: {in: int32, shape: [256]}, y: {out: int32, shape: [256]}}
    kernels: {run: {block: 32, grid: 8, dependent_launch: true}}
"""
SLOW_INCREMENT = """{% call kernel("run") %}
    const int at = blockIdx.x * 32 + threadIdx.x, value = x[255 - at];
    if (blockIdx.x == 3) __nanosleep(200000);
    y[at] = value + 1;
{% endcall %}"""


@pytest.fixture
def dependent(tmp_path):
    (tmp_path / "variants.yaml").write_text(DEPENDENT)
    (tmp_path / "probe.cu.j2").write_text(SLOW_INCREMENT)
    return tmp_path


@pytest.mark.parametrize("card", ["sm_80", "sm_90"])
def test_a_dependent_launch_runs_on_any_card(dependent, card):
    kernel = kerngen.Registry(dependent, backend=f"emulator:{card}")["probe"]
    assert kernel(x=np.arange(256, dtype="int32")).tolist() == [*range(256, 0, -1)]


@pytest.mark.gpu
def test_a_dependent_launch_sees_all_that_the_kernel_before_it_wrote(dependent, torch):
    kernel, stream = kerngen.Registry(dependent, backend="cuda")["probe"], torch.cuda.Stream()
    x, y = torch.zeros(2, 256, dtype=torch.int32, device="cuda")

    def chain():
        for _ in range(20):
            kernel(x=x, y=y)
            kernel(x=y, y=x)

    chain()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        chain()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        chain()
    graph.replay()
    assert x.tolist() == [120] * 256


def test_an_existing_file_cannot_be_launched_early(tmp_path):
    existing(tmp_path, "", "", "run: {block: 1, grid: 1, dependent_launch: true}")
    with pytest.raises(kerngen.MatrixError, match="cannot add the wait"):
        kerngen.load(tmp_path).variants()


def test_the_manuals_parameters_and_texture(tmp_path):
    shown = blocks("docs/matrix.md", "yaml")
    keys = next(each for each in shown if "texture: {" in each) + next(
        each for each in shown if "attend" in each
    )
    more = "height: int32, width: int32, rows: int32, d: int32, gain: float32"
    arrays = "q: {in: float32, shape: [rows, d]}, y: {out: float32, shape: [rows]}"
    keys = keys.replace("args:\n", f"args:\n  <<: {{{more}, {arrays}}}\n")
    (tmp_path / "variants.yaml").write_text(
        f"families:\n  f:\n    template: t\n{textwrap.indent(keys, '    ')}"
    )
    interface = kerngen.load(tmp_path)["f"].interface
    assert interface.arrays["image"].sampling == ("linear", "wrap", True, False)
    assert interface.entries["attend"].signature == (
        "void f_attend(const float* const* q, float* __restrict__ y, int d, float scale)"
    )
