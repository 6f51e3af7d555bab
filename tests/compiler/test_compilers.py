import shutil
import subprocess
import tempfile

import pytest

import kerngen
from kerngen.compiler.cuda import pycuda_obstacle
from kerngen.compiler.reports import resources
from kerngen.runtime.binaries.compilation import compile_for
from tests.support import EXAMPLES, family

SAMPLE = [
    *("cgemm_nn_split", "cgemm_cr_split", "cgemm_cn_tile32_tex_fulltile_sw", "cgemm_nt_tile128_fulltile_hw"),
    *("sgemm_tn_tile16_fulltile_hw", "dgemm_tt_tile32_tex_sw_i64", "zgemm_rc_tile128_sw_i64"),
    *("sgemm_tn_split_height64_width256_stages4_cluster2", "zgemm_cn_sliced_square64"),
    *("csymm_rl_split_height64_width64", "dsymm_lu_sliced_square16", "ssymm_ru_tile64_fulltile_hw"),
    *("zgemm_ct_thin_n1", "cgemm_nr_mma_tile64", "dsymm_ru_mma_tile128_ampere", "batched_zgemm_nt_tile16"),
    *("batched_sgemm_tn_thin_m3_n3_k3", "batched_sgemm_nn_mma_tile32_ampere", "batched_cgemm_nn_split"),
    *("cgemm_cn_residues", "zsymm_ru_residues", "dgemm_nt_residues"),
    *("cdotc_threads256_loads4", "sdot_threads512_loads2", "ddot_tree_threads128_tex_equal"),
    *(
        "scan_float64_min_reverse_lookback_loads8",
        "scan_int64_max_exclusive_rows_lanes1",
        "scan_uint32_kogge_stone",
    ),
    *(
        "scan_float32_exclusive_reverse_columns_width32",
        "scan_float32_reverse_segments",
        "scan_uint64_min_brent_kung",
        "scan_int32_lookback_loads4",
    ),
    *("histogram_uint8_lanes", "histogram_int64_edges_private", "histogram_float32_edges_hashed"),
    *("histogram_int16_edges_wide_global", "extremes_int8", "extremes_float64", "linspace_float32"),
    *("zspmv_jds_t_thread", "sspmv_csr_warp_lanes8", "cspmv_csr_balanced_loads8", "dspmv_coo_segmented"),
    *("zspmv_dia_diagonals_own4", "sspmv_panels_staged", "zspmv_panels_staged"),
    *("sspmm_dia_rows_depth5_vector", "cspmm_csr64_rows_depth8_spread", "dspmm_panels_balanced_vector"),
    *("conv2d_float32_direct_threads256", "conv2d_float64_tiled_tile16", "conv2d_float32_im2col"),
    *(
        "conv2d_float32_blocked_h7_w7_c1_maps4_rows8_fulltile",
        "conv2d_float32_blocked_h21_w21_sy3_c5_maps8_rows7",
    ),
    *(
        "conv2d_float32_implicit_h3_w3_width128_bundle32_slide",
        "conv2d_float32_implicit_h7_w7_width16_bundle3",
    ),
    *(
        "conv2d_float64_pointwise",
        "depthwise_float32_h7_w7_rows4_columns8_warps4",
        "im2col_float64_threads256",
    ),
]

pytestmark = pytest.mark.usefixtures("nvrtc")


@pytest.fixture(params=["nvrtc", "pycuda"])
def compiler(request):
    if request.param == "pycuda" and pycuda_obstacle():
        pytest.skip("needs PyCUDA and nvcc")
    return request.param


def test_the_sample_holds_every_algorithm():
    matrix = kerngen.load()
    assert {matrix[name].algorithm for name in SAMPLE} == {variant.algorithm for variant in matrix}


@pytest.mark.parametrize("name", SAMPLE)
def test_builtins_compile_for_hopper_without_warnings(name, compiler):
    variant = kerngen.load()[name]
    binary = compile_for(variant, "sm_90a", compiler)
    assert binary.code.startswith(b"\x7fELF")
    assert resources(binary).keys() == {entry.symbol for entry in variant.interface.entries.values()}
    assert "warning" not in binary.log.lower()
    assert "Performance Loss" not in binary.log  # how the assembler says that it serialised wgmma


@pytest.mark.parametrize("example", ["axpy", "total", "transpose"])
def test_examples_compile(example):
    for variant in kerngen.load(EXAMPLES / example).variants()[::3]:
        assert all(used.registers > 0 for used in resources(compile_for(variant, "sm_80", "nvrtc")).values())


def test_a_generic_lambda_compiles(tmp_path, compiler):
    """NVRTC 13.0, and those before it, need an option for that."""
    body = "const auto next = [](auto x) { return x + 1; };\n*y = next(*y);"
    variant = kerngen.load(family(tmp_path, "args: {y: {inout: int32, shape: []}}", body))["probe"]
    assert len(resources(compile_for(variant, "sm_80", compiler))) == 1


def test_generated_files_link_into_one_library(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    matrix, names = kerngen.load(), ["cgemm_nn_tile16_hw", "cgemm_cn_tile32_tex_hw", "sgemm_nn_tile16_hw"]
    for name in names:
        (tmp_path / f"{name}.cu").write_text(matrix[name].source)
    command = [
        "nvcc",
        "-rdc=true",
        "-shared",
        "-Xcompiler=-fPIC",
        "-o",
        "all.so",
        *(f"{name}.cu" for name in names),
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert all(f"{name}_product".encode() in (tmp_path / "all.so").read_bytes() for name in names)


@pytest.fixture
def broken(tmp_path):
    (tmp_path / "part.j2").write_text(
        "{% macro body() %}\nint unused;\n\n*y = {{ tile }} + oops;\n{% endmacro %}"
    )
    body = '{% import "part.j2" as part with context %}\n\n\n*y = 0;\n{{ part.body() | indent }}'
    return family(tmp_path, "args: {y: {out: int32, shape: []}}\ntunables: {tile: 8}", body)


def check_report(error, folder):
    variant, origin, emitted, *log = str(error).splitlines()
    assert variant == "probe_tile8 does not compile."
    assert origin.endswith(f"from {folder / 'part.j2'}:4:")
    assert emitted.strip() == "*y = 8 + oops;"
    assert "oops" in "".join(log)


def test_a_compile_error_shows_variant_line_and_template(broken, compiler, monkeypatch):
    (temporary := broken / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with pytest.raises(kerngen.CompileError) as caught:
        compile_for(kerngen.load(broken)["probe_tile8"], "sm_90a", compiler)
    check_report(caught.value, broken)
    assert not list(temporary.iterdir())


def test_so_does_a_call(broken, backend):
    with pytest.raises(kerngen.CompileError) as caught:
        kerngen.Registry(broken, backend=backend)["probe_tile8"]()
    check_report(caught.value, broken)


def test_architectures_do_not_share_binaries():
    variant = kerngen.load(EXAMPLES / "axpy").variants()[0]
    assert compile_for(variant, "sm_80", "nvrtc").code != compile_for(variant, "sm_90a", "nvrtc").code
