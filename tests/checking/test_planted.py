"""Bugs planted in our real templates. A sweep must name the guilty variants, and no others."""

import re
import shutil
from collections.abc import Callable
from typing import NamedTuple

import pytest

import kerngen
from tests.support import EXAMPLES, ROOT, edit, sweep

TILED, BODY = "templates/lib/tiled.cu.j2", "templates/gemm/tiled.cu.j2"


class Bug(NamedTuple):
    file: str
    old: str
    new: str
    pattern: str
    guilty: Callable[..., bool]
    on_emulator: str  # in each failure's detail
    on_gpu: str | None  # None if it does not show there, or not reliably
    sanitizer: str | None = None
    sizes: dict | None = None


WRONG = r"\] is .*, but should be"

BUGS = {
    "a wrong conjugate": Bug(
        TILED,
        'if operand.conj else "held',
        'if operand.conj and not (texture and name == "b") else "held',
        "cgemm_[nr][nr]_tile32*_fulltile_hw",
        lambda texture, conj_b, **_: texture and conj_b,
        WRONG,
        WRONG,
    ),
    "a store's guard off by one": Bug(
        TILED,
        "if (row >= {{ a.lines }}",
        "if (row > {{ a.lines }}",
        "sgemm_nn_tile16*hw",
        lambda full_tile, **_: not full_tile,
        r"Out of bounds: thread \d+ reads c\[",
        r"Out of bounds: the kernel wrote c\[",
        "memcheck",
    ),
    "a load's guard off by one along k": Bug(
        TILED,
        "k0 + step < k;",
        "k0 + step <= k;",
        "sgemm_nn_tile32*hw",
        lambda full_tile, **_: not full_tile,
        r"Out of bounds: thread \d+ reads [ab]\[",
        "is nan",
    ),
    "a stray read whose value is never used": Bug(
        TILED,
        "first + line < lines",
        "first + line <= lines",
        "dgemm_tn_tile16*hw",
        lambda full_tile, **_: not full_tile,
        r"Out of bounds: thread \d+ reads a\[",
        None,
        "memcheck",
    ),
    "a stepper that stops after one step": Bug(
        BODY,
        "tile += gridDim.x",
        "tile += tiles",
        "sgemm_nn_tile16*",
        lambda stepper, **_: stepper == "sw",
        WRONG,
        WRONG,
    ),
    "a missing barrier between tiles": Bug(
        BODY,
        "__syncthreads();  // the slabs",
        "// the slabs",
        "sgemm_nn_tile16*",
        lambda stepper, **_: stepper == "sw",
        r"(?s)Shared-memory race: thread \d+ (writes|reads) byte \d+ of slab_.*lib/tiled\.cu\.j2:\d+",
        None,
        "racecheck",
    ),
    "C read when beta is 0": Bug(
        "templates/lib/epilogue.cu.j2",
        "return beta == 0 ?",
        'return {{ "false" if dtype.is_complex else "beta == 0" }} ?',
        "[sc]gemm_nn_tile16_hw",
        lambda dtype, **_: dtype == "complex64",
        r"(?s)beta=0.*nan",
        r"(?s)beta=0.*nan",
    ),
    "a size for a leading dimension": Bug(
        "templates/lib/operand.cu.j2",
        'index_t(" ~ operand.stride ~',
        'index_t(" ~ ("k" if operand.along_k and operand.name == "a" else operand.stride) ~',
        "sgemm_[nt]n_tile16_hw",
        lambda trans_a, **_: trans_a,
        r"(?s)offset arrays.*Out of bounds",
        r"(?s)offset arrays.*is nan",
    ),
    "vector loads with no alignment declared": Bug(
        "templates/gemm/gemm.yaml",
        "align: load_width * dtype.size",
        "align: dtype.size",
        "sgemm_nn_tile32*hw",
        lambda full_tile, texture, **_: full_tile and not texture,
        r"Misaligned access: thread 0 needs 8-byte alignment at a\[0\]",
        "MISALIGNED_ADDRESS|misaligned address",
    ),
    "a wrong sign where flagged results are mended": Bug(
        "templates/lib/operand.cu.j2",
        'return {{ value(operand, "line"',
        'return {{ element(operand, "line"',
        "cgemm_[nr]n_split_height64_width64",
        lambda conj_a, **_: conj_a,
        r"(?s)with_outliers.*c\[68, \d+\] is",
        r"(?s)with_outliers.*c\[68, \d+\] is",
        sizes={"m": 69},
    ),
    "a producer that does not wait for its consumers": Bug(
        "templates/lib/copying.cu.j2",
        "     ptx::barrier_wait(stages.barriers.drained[ring.stage], ring.parity ^ 1);",
        "if (int i = panel; i--) ptx::barrier_wait(stages.barriers.filled[i % STAGES], i / STAGES % 2);",
        "sgemm_nn_split_height64_width64",
        lambda **_: True,
        "Shared-memory race|wait for each other",
        None,
        sizes={"m": 65, "n": 63},
    ),
    "the other triangle read": Bug(
        "templates/lib/operand.cu.j2",
        'operand.triangle == "upper" else',
        "operand.triangle else",
        "ssymm_l?_tile16_hw",
        lambda uplo, **_: uplo == "lower",
        "is nan",
        "is nan",
    ),
    "one term dropped from the longest sum": Bug(
        "total/total.cu.j2",
        "i += gridDim.x * {{ threads }}LL",
        'i += {{ "n" if threads == 256 else "gridDim.x * 64LL" }}',
        "total",
        lambda threads, **_: threads == 256,
        r"(?s)n=4097.*result is",
        "result is",
    ),
    "a float accumulator for doubles": Bug(
        "total/total.cu.j2",
        "{{ dtype }} sum = 0;",
        "float sum = 0;",
        "total",
        lambda dtype, **_: dtype == "float64",
        r"(?s)n=1,.*result is",
        r"(?s)n=1,.*result is",
    ),
    "scratch read past its end": Bug(
        "total/total.cu.j2",
        "block < blocks",
        'block {{ "<=" if threads == 64 else "<" }} blocks',
        "total",
        lambda threads, **_: threads == 64,
        r"Out of bounds: thread 0 reads partial\[0\]",
        "result is nan",
    ),
    "scratch left unwritten": Bug(
        "total/total.cu.j2",
        "if (t == 0) partial",
        "if (t == 0 && blockIdx.x < 256 / {{ threads }} * gridDim.x - 1) partial",
        "total",
        lambda threads, **_: threads == 256,
        r"Unset value: .* read it from partial\[0\]",
        "result is nan",
    ),
    "shared memory that is read unwritten": Bug(
        "total/total.cu.j2",
        "sums[t] = sum;",
        "if (t < 64) sums[t] = sum;",
        "total",
        lambda threads, **_: threads == 256,
        r"(?s)Unset value: .* read it from partial\[0\]",
        None,
    ),
    "a barrier inside a condition": Bug(
        "total/total.cu.j2",
        "__syncthreads();",
        "if (t < 128) __syncthreads();",
        "total",
        lambda threads, **_: threads == 256,
        r"(?s)Partial barrier: thread 0 waits at a barrier that thread 128 has gone round.*total\.cu\.j2:8",
        None,
    ),
    "a write to an input": Bug(
        "axpy/axpy.cu.j2",
        "y[i] += alpha * x[i];",
        "y[i] += alpha * x[i];\n{% if full_tile %}const_cast<{{ dtype }}*>(x)[i] = 0;{% endif %}",
        "axpy_float32*",
        lambda full_tile, **_: full_tile,
        r"Write to an input: thread 0 writes x\[0\]",
        r"Write to an input: the kernel changed x\[0\]",
    ),
    "a stride taken to be positive": Bug(
        "transpose/transpose.cu.j2",
        "* row_step",
        '* " ~ ("llabs(row_step)" if pad else "row_step") ~ "',
        "transpose_complex128_tile16*",
        lambda pad, **_: pad == 1,
        r"(?s)reversed arrays.*Out of bounds",
        "reversed arrays",
    ),
    "a block past the limit": Bug(
        "axpy/variants.yaml",
        "[256, 128]",
        "[256, 2048]",
        "axpy_float32*",
        lambda threads, **_: threads == 2048,
        "Launch past the device's limits.*1024 threads",
        "Launch past the device's limits.*1024 threads",
    ),
}


def plant(bug, folder):
    """Returns the folder of the matrix that has the bug."""
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    shutil.copytree(ROOT / "templates", folder / "templates")
    shutil.copy(ROOT / "variants.yaml", folder)
    for name in "gemm", "lib":  # beside the matrix file, where they come before the built-in ones
        (folder / name).symlink_to(f"templates/{name}")
    edit(folder / bug.file, bug.old, bug.new)
    return folder if "mm_" in bug.pattern else (folder / bug.file).parent


def assert_caught(bug, results, message):
    guilty = {name for name, result in results.items() if bug.guilty(**result.params)}
    assert guilty
    assert {name for name, result in results.items() if result.status != "passed"} == guilty, results
    for name in guilty:
        assert results[name].is_bad
        assert re.search(message, results[name].detail), results[name].detail


@pytest.mark.parametrize("name", BUGS)
def test_on_the_emulator(name, tmp_path):
    bug = BUGS[name]
    assert_caught(bug, sweep(plant(bug, tmp_path), bug.pattern, sizes=bug.sizes), bug.on_emulator)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name, bug in BUGS.items() if bug.on_gpu])
def test_on_the_gpu(name, tmp_path):
    bug = BUGS[name]
    if "split" in bug.pattern and kerngen.Registry().device.capability != 90:
        pytest.skip("needs a Hopper GPU")
    assert_caught(bug, sweep(plant(bug, tmp_path), bug.pattern, "cuda", sizes=bug.sizes), bug.on_gpu)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name, bug in BUGS.items() if bug.sanitizer])
def test_under_compute_sanitizer(name, tmp_path, sanitizer):
    bug = BUGS[name]
    results = sweep(plant(bug, tmp_path), bug.pattern, "cuda", sanitize=True)
    assert_caught(bug, results, rf"(?s)compute-sanitizer's {bug.sanitizer} reports.*from \S+\.cu\.j2:\d+")


@pytest.mark.gpu
def test_the_summary_finds_the_flags_among_all_256_classic_variants(tmp_path):
    registry = kerngen.Registry(plant(BUGS["a wrong conjugate"], tmp_path), compiler="nvrtc")
    report = registry.sweep("cgemm_??_tile32_*", sizes={"m": 32, "n": 32, "k": 32})
    assert len(report) == 256
    assert "all 64 have conj_b=true and texture=true." in str(report)
