import numpy as np
import pytest

import kerngen
from kerngen.device import nominal_device
from kerngen.operations import default_registry
from kerngen.runtime.selection.candidates import accepting, dense_problem, read_query
from tests.ops.layers import convolved, random_layer, unless_refused, windows
from tests.support import invoke, loaded, script, whole

ALGORITHMS = ["direct", "tiled", "im2col", "blocked", "implicit"]
WAYS = [
    *((algorithm, "float32") for algorithm in ALGORITHMS),
    *((algorithm, "float64") for algorithm in ALGORITHMS[:-1]),
]


def real(*shape, seed=0):
    return whole(*shape, dtype="float32", seed=seed)


def pinned(registry, algorithm, **tunables):
    pins = {"algorithm": algorithm, **tunables}
    if why := unless_refused(registry, pins):
        pytest.skip(why)
    return {"registry": registry, "variant": pins}


def chosen_on_hopper(dtype="float32", **sizes):
    """The variant and plan that the rules give, with no GPU."""
    matrix, device = default_registry().matrix, nominal_device("sm_90")._replace(multiprocessors=132)
    family, sample = matrix.family("conv2d"), matrix.get("conv2d", dtype=dtype)
    pins = {"dtype": dtype, **sizes.pop("pins", {})}
    return next(accepting(matrix, read_query(matrix, family, pins, dense_problem(sample, sizes, device))))


def square(batch, channels, side, maps, taps, **others):
    sizes = {"in_height": side, "in_width": side, "filter_height": taps, "filter_width": taps}
    return {"batch": batch, "channels": channels, "maps": maps, **sizes, **others}


@pytest.mark.parametrize(("algorithm", "dtype"), WAYS)
@pytest.mark.parametrize("seed", range(6))
def test_random_layers_are_exact_on_whole_numbers(builtins, algorithm, dtype, seed):
    x, w, bias, options = random_layer(10 * seed + len(algorithm), dtype, 3 if algorithm == "implicit" else 1)
    y = kerngen.conv2d(x, w, bias, **options, **pinned(builtins, algorithm))
    assert y.dtype == dtype
    np.testing.assert_array_equal(y, convolved(x, w, bias, **options), strict=False)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_random_layers_by_default_and_unrolled(builtins, dtype):
    for seed in range(100, 125):
        x, w, bias, options = random_layer(seed, dtype)
        y = kerngen.conv2d(x, w, bias, **options, registry=builtins)
        np.testing.assert_array_equal(y, convolved(x, w, bias, **options))
        del options["groups"]
        seen = windows(x, w.shape[2:], **options)
        expected = seen.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), -1, y[0, 0].size)
        np.testing.assert_array_equal(
            kerngen.im2col(x, w.shape[2:], **options, registry=builtins), expected, strict=True
        )


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("seed", range(40))
def test_random_layers_agree_with_pytorch(torch, seed):
    dtype = "float64" if seed % 5 == 0 else "float32"
    *arrays, options = random_layer(seed, dtype, least_channels=3, scale=2 + seed % 12)
    x, w, bias = (None if each is None else torch.from_numpy(each).cuda() for each in arrays)
    with torch.backends.cudnn.flags(enabled=False):
        expected = torch.nn.functional.conv2d(
            x.double(), w.double(), None if bias is None else bias.double(), **options
        )
    for pins in None, {"algorithm": ALGORITHMS[2 + seed % 3]}:
        if not unless_refused(default_registry(), pins, dtype):
            assert torch.equal(kerngen.conv2d(x, w, bias, **options, variant=pins), expected.to(x.dtype))
    if not isinstance(options["padding"], str) and options.pop("groups"):
        assert torch.equal(
            kerngen.im2col(x, w.shape[2:], **options), torch.nn.functional.unfold(x, w.shape[2:], **options)
        )


def test_it_is_a_correlation_and_same_pads_more_below_and_on_the_right(builtins):
    x, w = np.float32([[[[1, 2, 3], [4, 5, 6]]]]), np.float32([[[[1, 10], [100, 1000]]]])
    assert kerngen.conv2d(x, w, registry=builtins).tolist() == [[[[5421, 6532]]]]
    assert kerngen.conv2d(x, w, padding="same", registry=builtins).tolist() == [
        [[[5421, 6532, 603], [54, 65, 6]]]
    ]


@pytest.mark.parametrize("padding", [0, 1, 2, 5, "same"])
def test_sliding_takes_any_padding(builtins, padding):
    for width in 4, 5, 40:
        x, w = real(2, 5, 3, width), real(3, 5, 2, 4)
        y = kerngen.conv2d(x, w, padding=padding, **pinned(builtins, "implicit", slide=True, bundle=4))
        np.testing.assert_array_equal(y, convolved(x, w, padding=padding))


def test_one_image_needs_no_batch_axis(builtins):
    x, w = real(3, 6, 5), real(4, 3, 2, 2)
    for _ in range(2):  # the second call takes the short way
        np.testing.assert_array_equal(kerngen.conv2d(x, w, registry=builtins), convolved(x[None], w)[0])
        assert kerngen.im2col(x, 2, registry=builtins).shape == (12, 20)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_any_view_serves(builtins, algorithm):
    x, w, bias = real(4, 8, 9, 10), real(6, 4, 3, 3), real(12)[::-2]
    views = [
        x[::-2, ::2, ::-1, 1:],
        x[:, 4:, :, ::-2],
        np.ascontiguousarray(x[:, :4].transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2),
        np.broadcast_to(x[:1, :1, :1], (2, 4, 5, 10)),
        x[:, :4].astype(">f4"),
    ]
    for view in views:
        y = kerngen.conv2d(view, w[::-1], bias, padding=1, **pinned(builtins, algorithm))
        np.testing.assert_array_equal(y, convolved(view, w[::-1], bias, padding=1))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_empty_batch_and_no_maps_give_empty_results(builtins, algorithm):
    pins = pinned(builtins, algorithm)
    assert kerngen.conv2d(real(0, 4, 8, 9), real(6, 4, 3, 3), real(6), **pins).shape == (0, 6, 6, 7)
    assert kerngen.conv2d(real(2, 4, 8, 9), real(0, 4, 3, 3), **pins).shape == (2, 0, 6, 7)
    assert kerngen.im2col(real(0, 4, 8, 9), 3, registry=builtins).shape == (0, 36, 42)


def test_no_channels_leave_the_bias(builtins):
    y = kerngen.conv2d(real(2, 0, 4, 4), real(3, 0, 3, 3), np.float32([1, 2, 3]), registry=builtins)
    np.testing.assert_array_equal(y, np.broadcast_to([[[1]], [[2]], [[3]]], (2, 3, 2, 2)))


@pytest.mark.parametrize(
    ("filters", "options", "message"),
    [
        ((6, 4, 9, 3), {}, "covers 9 x 3 pixels, but the padded image has only 8 x 9"),
        ((6, 4, 3, 3), {"dilation": (1, 6), "padding": 1}, "covers 3 x 13 pixels.* only 10 x 11"),
        ((6, 3, 3, 3), {}, "x has 4 channels, but w in 1 group.s. takes 3"),
        ((6, 1, 3, 3), {"groups": 3}, "4 channels do not divide into 3 groups"),
        ((5, 2, 3, 3), {"groups": 2}, "5 maps do not divide into 2 groups"),
        ((6, 4, 3, 3), {"groups": 0}, "groups must be a whole number, 1 or more"),
        ((6, 4, 3, 3), {"stride": (1, 0)}, "stride must be 1 or more"),
        ((6, 4, 3, 3), {"dilation": 0}, "dilation must be 1 or more"),
        ((6, 4, 3, 3), {"padding": -1}, "padding must be 0 or more"),
        ((6, 4, 3, 3), {"padding": "same", "stride": 2}, "needs a stride of 1"),
        ((6, 4, 3), {}, "w must be"),
        ((6, 4, 0, 3), {}, "w must be"),
        ((6, 4, 3, 3), {"bias": np.ones(5, "f4")}, r"bias has shape \(5,\), but needs \(6,\)"),
    ],
)
def test_errors_give_the_shapes(filters, options, message):
    with pytest.raises(kerngen.ArgumentError, match=message) as caught:
        kerngen.conv2d(real(2, 4, 8, 9), real(*filters), **options)
    assert f"x of shape (2, 4, 8, 9) and w of shape {filters}" in str(caught.value)


@pytest.mark.parametrize(
    "options",
    [
        {"stride": 2.0},
        {"stride": (1, 2, 3)},
        {"stride": "2"},
        {"padding": "full"},
        {"dilation": None},
        {"stride": {1, 2}},
        {"stride": b"2"},
    ],
)
def test_options_that_are_not_whole_numbers_are_refused_even_after_a_like_call(options):
    x, w = real(1, 1, 5, 5), real(1, 1, 2, 2)
    assert (
        kerngen.conv2d(x, w, stride=2).shape
        == kerngen.conv2d(x, w, stride=np.array([2, 2])).shape
        == (1, 1, 2, 2)
    )
    with pytest.raises(kerngen.ArgumentError, match="must be a whole number or a pair"):
        kerngen.conv2d(x, w, **options)


def test_nothing_is_cast_and_limits_are_named():
    x, w = real(1, 1, 5, 5), real(1, 1, 2, 2)
    with pytest.raises(kerngen.ArgumentError, match="x is float32, but bias is float64"):
        kerngen.conv2d(x, w, np.ones(1))
    with pytest.raises(kerngen.ArgumentError, match=r"x has shape \(5, 5\), but must be"):
        kerngen.im2col(x[0, 0], 2)
    with pytest.raises(kerngen.ArgumentError, match=r"below 2\^30"):
        kerngen.conv2d(x, w, stride=2**40)
    with pytest.raises(kerngen.DeviceMemoryError, match="no room for a result"):
        kerngen.conv2d(x, w, padding=2**30)


def test_a_name_runs_only_on_its_own_filter(builtins):
    x, name = real(1, 2, 7, 7), "conv2d_float32_blocked_h2_w3_sy2_c2_maps2_rows4"
    w = real(3, 2, 2, 3)
    y = kerngen.conv2d(x, w, stride=(2, 1), registry=builtins, variant=name)
    np.testing.assert_array_equal(y, convolved(x, w, stride=(2, 1)))
    with pytest.raises(kerngen.VariantError, match="variant has stride_y=2, but this call needs 1"):
        kerngen.conv2d(x, w, registry=builtins, variant=name)
    with pytest.raises(kerngen.VariantError, match="variant has group_channels=2, but this call needs 1"):
        kerngen.conv2d(x[:, :1], w[:, :1], stride=(2, 1), registry=builtins, variant=name)


@pytest.mark.parametrize(
    ("taps", "dtype", "algorithm"),
    [
        (45, "float32", "blocked"),
        (101, "float32", "tiled"),
        (101, "float64", "tiled"),
        (201, "float32", "direct"),
    ],
)
def test_a_large_filter_goes_to_an_algorithm_that_can_run_it(builtins, taps, dtype, algorithm):
    assert chosen_on_hopper(dtype, **square(8, 1, 512, 1, taps))[0].params["algorithm"] == algorithm
    x, w = whole(1, 1, taps + 12, taps + 9, dtype=dtype), whole(4, 1, taps, taps, dtype=dtype)
    np.testing.assert_array_equal(kerngen.conv2d(x, w, registry=builtins), convolved(x, w))


def test_batch_sizes_share_their_kernels():
    names = {
        chosen_on_hopper(**square(batch, 64, 56, 64, 3, pad_y=1, pad_x=1))[0].name for batch in range(1, 70)
    }
    assert names == {f"conv2d_float32_implicit_h3_w3_width{width}_bundle32_slide" for width in (32, 64)}

    registry, w = kerngen.Registry(backend="emulator"), real(2, 1, 3, 3)
    for batch in range(1, 9):
        kerngen.conv2d(real(batch, 1, 4 + batch, 5), w, registry=registry, variant={"algorithm": "blocked"})
    assert len(loaded(registry)) == 1


def test_too_many_pieces_are_a_refusal_so_that_tuning_goes_on():
    sizes = square(32, 144, 56, 144, 3, groups=144)
    assert chosen_on_hopper(**sizes, pins={"algorithm": "im2col"})[0].name == "conv2d_float32_im2col"
    with pytest.raises(kerngen.NotAcceptedError, match="200 steps for each MiB"):
        chosen_on_hopper(**sizes, pins={"algorithm": "im2col", "mebibytes": 1})


def test_im2col_works_through_the_batch_in_pieces(builtins):
    x, w, bias = real(5, 4, 40, 41), real(6, 2, 4, 4), real(6)
    y = kerngen.conv2d(x, w, bias, groups=2, **pinned(builtins, "im2col", mebibytes=1))
    np.testing.assert_array_equal(y, convolved(x, w, bias, groups=2))
    for sizes in square(10000, 4, 40, 16, 7), square(1, 64, 2048, 64, 3):
        plan = chosen_on_hopper(**sizes, pins={"algorithm": "im2col"})[1]
        assert len(plan.delegations) > 30
        assert plan.scratch_bytes <= 2**28 + 1024


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_float64_filter_of_one_tap_takes_any_view(builtins, groups, has_bias):
    x, w = whole(3, 12, 9, 8, dtype="float64"), whole(6, 6 // groups, 1, 1, dtype="float64")
    options = {"bias": whole(6, dtype="float64") if has_bias else None, "groups": groups}
    views = [
        x[:, :6],
        x[::-2, ::-2],
        x[:1, :6, 2:3, 1:],
        np.broadcast_to(x[:1, :1], (2, 6, 9, 8)),
    ]
    pins = pinned(builtins, "pointwise")
    for view in views:
        y = kerngen.conv2d(view, w, **options, **pins)
        np.testing.assert_array_equal(y, convolved(view, w, **options))
    assert kerngen.conv2d(x[:, :6], w[:0], groups=groups, **pins).shape == (3, 0, 9, 8)

    last = np.ascontiguousarray(x[:, :6].transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    for view in x[:, 6:, :, 1:], x[:, 6:, ::-1], x[:0, :6], last:
        y = kerngen.conv2d(view, w, **options, registry=builtins)
        np.testing.assert_array_equal(y, convolved(view, w, **options))
    with pytest.raises(kerngen.NotAcceptedError, match="no gaps between their rows"):
        kerngen.conv2d(x[:, 6:, :, 1:], w, **options, **pins)


def test_float64_layers_with_many_maps_go_to_gemm():
    def way(**sizes):
        variant, plan = chosen_on_hopper("float64", **sizes)
        return variant.params["algorithm"], {step.family for step in plan.delegations}, plan.scratch_bytes > 0

    assert way(**square(32, 256, 56, 64, 1)) == ("pointwise", {"gemm_batched"}, False)
    assert way(**square(32, 256, 14, 256, 3)) == way(**square(1, 64, 14, 32, 3)) == ("im2col", {"gemm"}, True)
    assert way(**square(10000, 4, 40, 16, 7)) == ("blocked", set(), False)
    assert way(**square(32, 144, 56, 144, 3, groups=144)) == ("blocked", set(), False)


def test_a_bias_keeps_short_sums_from_pointwise():
    registry, x, w = kerngen.Registry(backend="emulator"), np.ones((2, 8, 8, 8)), np.ones((4, 8, 1, 1))
    chosen = [registry.select("conv2d", x=x, w=w, bias=bias).variant for bias in (None, np.ones(4))]
    assert [each.params["algorithm"] for each in chosen] == ["pointwise", "blocked"]


def test_a_bundle_without_gemm_passes_over_pointwise(tmp_path):
    x, w = whole(1, 48, 2, 2, dtype="float64"), whole(96, 48, 1, 1, dtype="float64")
    for name in "conv2d_float64_pointwise", "conv2d_float64_direct_threads256":
        assert invoke("build", name, "--arch", "emulator", "-o", tmp_path / "b.zip").returncode == 0
    registry = kerngen.Registry(tmp_path / "b.zip", backend="emulator")
    np.testing.assert_array_equal(kerngen.conv2d(x, w, registry=registry), convolved(x, w))
    assert "calls gemm_batched, and the bundle has no" in str(registry.explain("conv2d", x=x, w=w))
    with pytest.raises(kerngen.MatrixError, match="Add it with: kerngen build batched_dgemm"):
        kerngen.conv2d(x, w, registry=registry, variant={"algorithm": "pointwise"})


def test_a_matrix_whose_gemm_cannot_serve_passes_over_im2col(tmp_path):
    x, w = whole(1, 12, 3, 3, dtype="float64"), whole(96, 12, 2, 2, dtype="float64")
    (tmp_path / "variants.yaml").write_text(
        "families: {conv2d: {extends: conv2d}, gemm: {extends: gemm, axes: {dtype: [float32]}}}"
    )
    registry = kerngen.Registry(tmp_path, backend="emulator")
    np.testing.assert_array_equal(kerngen.conv2d(x, w, registry=registry), convolved(x, w))
    assert "cannot call gemm" in str(registry.explain("conv2d", x=x, w=w))


@pytest.mark.gpu
def test_im2col_and_its_gemm_stay_within_a_gibibyte(torch):
    x, w = torch.randn(256, 128, 56, 56, device="cuda"), torch.randn(512, 128, 3, 3, device="cuda")
    launch = kerngen.Registry().get("conv2d", dtype="float32", algorithm="im2col").bind(x=x, w=w)
    assert 2**28 < launch.call.record.workspace_bytes <= 2**30
    torch.testing.assert_close(launch()[-2:], kerngen.conv2d(x[-2:], w), rtol=0, atol=2e-4)


@pytest.mark.gpu
def test_arrays_past_2_to_the_32_elements(much_memory):
    script("""
        import torch, kerngen
        x, w = torch.zeros(1025, 4, 1024, 1024, device="cuda"), torch.randn(4, 4, 1, 2, device="cuda").round()
        x[-1] = torch.randn_like(x[-1]).round()
        expected = torch.nn.functional.conv2d(x[-1:].cpu(), w.cpu(), padding=(0, 1)).cuda()
        for algorithm in "direct", "tiled", "im2col", "blocked", "implicit":
            if algorithm != "implicit" or kerngen.Registry().device.capability == 90:
                y = kerngen.conv2d(x, w, padding=(0, 1), variant={"algorithm": algorithm})
                assert torch.equal(y[-1:], expected) and not y[0].any(), algorithm
                y.fill_(7)
                del y
        assert torch.equal(kerngen.im2col(x, 1)[-1].flatten(), x[-1].flatten())
    """)


def test_an_option_that_changes_in_place_is_read_again(builtins):
    class Counter:  # as a tensor is: hashed by its identity
        value = 1

        def __index__(self):
            return self.value

    x, w, stride = np.ones((1, 1, 5, 5), "float32"), np.ones((1, 1, 1, 1), "float32"), Counter()
    for stride.value, side in (1, 5), (2, 3):
        assert kerngen.conv2d(x, w, stride=stride, registry=builtins).shape == (1, 1, side, side)
        assert kerngen.im2col(x, 1, stride=(1, stride), registry=builtins).shape == (1, 1, 5 * side)
