"""Floats of 8 and 16 bits, as scalars and as every library's arrays."""

import struct
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import kerngen
from kerngen.arrays.libraries import view_of
from kerngen.runtime.scalars import pack_scalar
from kerngen.spec.dtypes import DTYPES
from tests.arrays.strangers import OldDlpack, OnlyDlpack, only_interface, with_namespace
from tests.support import family, script

NARROW = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
VALUES = np.array([[0.5, -1, 1.5], [2, 3, -0.25]], np.float32)  # exact in all four, as is any of them doubled


@kerngen.operation(arrays=["x"])
def copied(recorder, x):
    return recorder.copy(x)


@pytest.fixture(scope="module")
def doubled(tmp_path_factory, backend):
    """One kernel for all four types. It takes an array of each, and returns them doubled.

    The factor is a scalar times a texel times a constant, and results go by way of shared memory and scratch.
    """
    arguments = "".join(
        f"  alpha{at}: {dtype}\n"
        f"  x{at}: {{in: {dtype}, shape: [2, 3]}}\n"
        f"  texels{at}: {{in: {dtype}, shape: [2], texture: true}}\n"
        f"  table{at}: {{in: {dtype}, shape: [2], constant: 2}}\n"
        f"  y{at}: {{out: {dtype}, shape: [2, 3]}}\n"
        for at, dtype in enumerate(NARROW)
    )

    def declared(name):
        return ", ".join(f"{name}{at}: {{type: {dtype}, shape: [6]}}" for at, dtype in enumerate(NARROW))

    body = """
        const int t = threadIdx.x;
        {% for dtype in [float16, bfloat16, float8_e4m3fn, float8_e5m2] %}
        {% set at = loop.index0 %}
        const float factor{{ at }} = float(alpha{{ at }}) * float({{ load("texels" ~ at, 1) }});
        staged{{ at }}[5 - t] = {{ dtype }}(factor{{ at }} * float(table{{ at }}[1]) * float(x{{ at }}[t]));
        __syncthreads();
        spare{{ at }}[t] = staged{{ at }}[t];
        __syncthreads();
        y{{ at }}[t] = spare{{ at }}[5 - t];
        {% endfor %}
    """
    keys = f"args:\n{arguments}scratch: {{{declared('spare')}}}"
    launch = f"{{block: 6, grid: 1, shared: {{{declared('staged')}}}}}"
    kernel = kerngen.Registry(family(tmp_path_factory.mktemp("narrow"), keys, body, launch), backend=backend)

    def call(arrays):
        given = {}
        for at, (dtype, x) in enumerate(zip(NARROW, arrays, strict=True)):
            given |= {f"x{at}": x, f"alpha{at}": np.array(-4, dtype)[()] if at % 2 else -4}
            given |= {f"texels{at}": np.array([7, 0.25], dtype), f"table{at}": np.array([7, -2], dtype)}
        return kernel["probe"](**given)

    return call


def test_numpy_arrays_in_any_layout(doubled):
    for lay_out in np.array, np.asfortranarray, lambda x: x.astype(x.dtype.newbyteorder()), kerngen.Resident:
        for dtype, y in zip(NARROW, doubled([lay_out(VALUES.astype(each)) for each in NARROW]), strict=True):
            assert y.dtype.name == dtype
            assert y.tolist() == (2 * VALUES).tolist()


def test_tensors_and_their_views(doubled, torch, backend):
    device, dtypes = "cuda" if backend == "cuda" else "cpu", [getattr(torch, dtype) for dtype in NARROW]
    plain = [torch.tensor(VALUES, device=device).to(dtype) for dtype in dtypes]
    negated = [torch.tensor(-VALUES.T.copy(), device=device).to(dtype).T._neg_view() for dtype in dtypes]
    for tensors in plain, negated:
        for dtype, y in zip(dtypes, doubled(tensors), strict=True):
            assert (y.dtype, y.device.type) == (dtype, device)
            assert y.float().tolist() == (2 * VALUES).tolist()
    strangers = [with_namespace(each, torch.from_dlpack) for each in plain]
    for dtype, y in zip(dtypes, doubled(strangers), strict=True):
        assert (y.array.dtype, y.array.device.type) == (dtype, device)
        assert y.array.float().tolist() == (2 * VALUES).tolist()


def test_jax_arrays(doubled, jax, backend):
    device = jax.devices("cpu" if backend == "emulator" else None)[0]
    for dtype, y in zip(
        NARROW, doubled([jax.device_put(VALUES.astype(each), device) for each in NARROW]), strict=True
    ):
        assert isinstance(y, jax.Array)
        assert (y.dtype.name, y.devices()) == (dtype, {device})
        assert np.asarray(y).tolist() == (2 * VALUES).tolist()


@pytest.mark.gpu
def test_cupy_has_the_16_bit_types_and_refuses_an_8_bit_result(cupy):
    @kerngen.operation(arrays=["x"])
    def quantised(recorder, x):
        return recorder.empty(x.shape, "float8_e4m3fn")

    for dtype in NARROW[:2]:
        y = copied(x := cupy.asarray(VALUES.astype(dtype)).T)
        assert (type(y), y.dtype.name, y.get().tolist()) == (cupy.ndarray, dtype, VALUES.T.tolist())
    with pytest.raises(kerngen.ArgumentError, match="CuPy cannot hold a float8_e4m3fn result"):
        quantised(x)


@pytest.mark.gpu
def test_an_array_with_only_the_interface_gets_a_result_that_can_be_passed_on(torch):
    y = copied(only_interface(torch.tensor(VALUES, device="cuda").bfloat16()))
    assert (y.dtype.name, copied(y).get().tolist()) == ("bfloat16", VALUES.tolist())


@pytest.mark.parametrize("dtype", NARROW)
def test_dlpack_is_read_and_written(dtype, jax):
    x = jax.device_put(VALUES.astype(dtype), jax.devices("cpu")[0])
    for stranger in OnlyDlpack(x), OldDlpack(x):
        y = copied(stranger)
        assert (y.dtype.name, y.tolist()) == (dtype, VALUES.tolist())
    y = copied(with_namespace(x, jax.dlpack.from_dlpack)).array
    assert (y.dtype.name, np.asarray(y).tolist()) == (dtype, VALUES.tolist())
    if dtype != "float16":
        with pytest.raises(kerngen.ArgumentError, match=f"library cannot hold a {dtype} result"):
            copied(with_namespace(x, np.from_dlpack))


@pytest.mark.parametrize(
    ("typestr", "own", "dtype"),
    [
        ("<f2", None, "float16"),
        ("<V2", None, "bfloat16"),
        ("<f1", None, "float8_e5m2"),
        ("<V1", np.dtype(ml_dtypes.float8_e4m3fn), "float8_e4m3fn"),
        ("|V2", "torch.bfloat16", "bfloat16"),
        ("<V1", np.dtype(ml_dtypes.float8_e4m3fnuz), "void8"),
        ("|V2", None, "void16"),
    ],
)
def test_the_cuda_interface_is_not_guessed_at(typestr, own, dtype):
    interface = {"data": (512, False), "shape": (3,), "typestr": typestr, "version": 3}
    assert view_of("x", SimpleNamespace(__cuda_array_interface__=interface, dtype=own)).layout.dtype == dtype


@pytest.mark.parametrize(
    ("dtype", "bits", "refused"),
    [
        ("float16", {1: 0x3C00, -0.0: 0x8000, 65519: 0x7BFF, 4e-8: 1, -np.inf: 0xFC00}, [65520, 2e-8]),
        ("bfloat16", {1: 0x3F80, 0.1: 0x3DCD, 3.39e38: 0x7F7F, np.inf: 0x7F80}, [3.4e38, 1e-41]),
        ("float8_e4m3fn", {1: 0x38, 463: 0x7E, 2**-9: 1, np.nan: 0x7F}, [465, np.inf, 2**-10]),
        ("float8_e5m2", {True: 0x3C, -61439: 0xFB, np.inf: 0x7C}, [61440, 2**-17]),
    ],
)
def test_scalars_are_rounded_or_refused(dtype, bits, refused):
    kind = DTYPES[dtype]
    for value, expected in bits.items():
        assert struct.pack(kind.code, *pack_scalar("alpha", value, kind)) == expected.to_bytes(
            kind.size, "little"
        )
    for value in *refused, 10**400, 1j:
        with pytest.raises(kerngen.ArgumentError, match=f"does not fit .*{dtype}"):
            pack_scalar("alpha", value, kind)


@pytest.mark.parametrize("dtype", NARROW)
def test_built_in_operations_refuse_them(dtype):
    x = np.ones((2, 2), dtype)
    for call in [
        lambda: kerngen.gemm(x, x),
        lambda: kerngen.symm(x, x),
        lambda: kerngen.dotu(x[0], x[0]),
        lambda: kerngen.scan(x),
        lambda: kerngen.histogram(x),
        lambda: kerngen.conv2d(x[None, None], x[None, None]),
    ]:
        with pytest.raises(kerngen.ArgumentError, match=f"is {dtype}, but .* takes .*Convert it first"):
            call()


def test_a_header_is_included_only_where_it_is_missing(tmp_path):
    keys = """
        axes: {dtype: [float32, bfloat16, float8_e5m2]}
        args: {y: {out: dtype, shape: []}}
    """
    folder = family(tmp_path, keys, "__half2 pair;  // or __nv_bfloat162")
    template = folder / "probe.cu.j2"
    template.write_text("#include <cuda_fp16.h>\n" + template.read_text())
    found = [
        [line.split()[1] for line in variant.source.splitlines() if line.startswith("#include")]
        for variant in kerngen.load(folder)
    ]
    assert found == [["<cuda_fp16.h>"], ["<cuda_bf16.h>", "<cuda_fp16.h>"], ["<cuda_fp8.h>", "<cuda_fp16.h>"]]


def test_ml_dtypes_is_imported_only_when_it_is_needed():
    script("""
        import sys, numpy, kerngen

        @kerngen.operation(arrays=["x"])
        def like(recorder, x, dtype):
            return recorder.empty(x.shape, dtype)

        assert like(numpy.ones(2), "float16").dtype.name == "float16" and "ml_dtypes" not in sys.modules
        assert like(numpy.ones(2), "bfloat16").dtype.name == "bfloat16"
    """)
