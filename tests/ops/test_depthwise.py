"""conv2d on channels-last images, with a group for each channel."""

import numpy as np
import pytest

import kerngen
from tests.ops.layers import convolved, random_layer
from tests.ops.test_conv_accuracy import KINDS, make_data, worst_ratio
from tests.support import invoke, normal, whole


def channels_last(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


def run(backend, x, w, bias=None, matrix=None, **options):
    """The result, and the families that gave it."""
    registry = kerngen.Registry(matrix, backend=backend)
    y = kerngen.conv2d(x, w, bias, groups=x.shape[-3], **options, registry=registry)
    return y, {variant.family for variant, _ in registry.dispatcher.selector.loader.programs}


@pytest.mark.parametrize("seed", range(8))
def test_random_layers_are_exact_on_whole_numbers(backend, seed):
    dtype, channels, multiplier = ["float32", "float64"][seed % 2], 12 + 9 * seed, 1 + seed % 3
    x, w, _, options = random_layer(seed, dtype, scale=2)
    del options["groups"]
    x = channels_last(whole(len(x), channels, x.shape[2], x.shape[3] + 1, dtype=dtype))
    w = whole(multiplier * channels, 1, *w.shape[2:], dtype=dtype)
    bias = whole(len(w), dtype=dtype) if seed < 4 else None
    y, families = run(backend, x, w, bias, **options)
    assert families == {"depthwise"}
    assert y.flags.c_contiguous
    np.testing.assert_array_equal(y, convolved(x, w, bias, channels, **options))


def test_any_view_serves(builtins):
    x, w = channels_last(whole(4, 40, 9, 10, dtype="float32")), whole(33, 1, 3, 3, dtype="float32")
    views = x[::-2, 3:36, ::-1, ::-2], x[:0, :33], np.broadcast_to(x[:1, :33, :1, :1], (2, 33, 4, 5))
    for view in views:
        y = kerngen.conv2d(view, w, padding=1, groups=33, registry=builtins)
        np.testing.assert_array_equal(y, convolved(view, w, padding=1, groups=33))
    y = kerngen.conv2d(x[0, 7:], w, groups=33, registry=builtins)
    np.testing.assert_array_equal(y, convolved(x[:1, 7:], w, groups=33)[0])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "by channel"])
def test_each_element_is_within_16_eps(builtins, kind):
    x, w = make_data(kind, (2, 12, 11, 11), (12, 1, 10, 10))
    y, exact = kerngen.conv2d(channels_last(x), w, groups=12, registry=builtins), convolved(x, w, groups=12)
    assert worst_ratio(y, exact, convolved(abs(x), abs(w), groups=12)) <= 16


@pytest.mark.parametrize("poison", [np.inf, np.nan])
def test_a_result_is_not_finite_exactly_where_such_an_input_enters_it(backend, poison):
    x, w = normal(2, 12, 6, 7, dtype="float32"), normal(12, 1, 3, 3, dtype="float32")
    x[0, 10, 2, 6] = x[1, 11, 0, 0] = w[1, 0, 0, 1] = poison
    y, _ = run(backend, channels_last(x), w, padding=1)
    np.testing.assert_allclose(y, convolved(x, w, groups=12, padding=1), rtol=0, atol=1e-5, equal_nan=True)


def test_a_matrix_can_extend_the_family(tmp_path):
    (tmp_path / "variants.yaml").write_text(
        "families: {conv2d: {extends: conv2d}, depthwise: {extends: depthwise}}"
    )
    x, w = channels_last(whole(1, 8, 5, 5, dtype="float32")), whole(8, 1, 3, 3, dtype="float32")
    y, families = run("emulator", x, w, matrix=tmp_path)
    assert families == {"depthwise"}
    np.testing.assert_array_equal(y, convolved(x, w, groups=8))


def test_a_users_own_family_of_that_name_is_left_alone(tmp_path):
    (tmp_path / "variants.yaml").write_text(
        "families: {conv2d: {extends: conv2d}, depthwise: {extends: scan}}"
    )
    x, w = channels_last(whole(1, 8, 5, 5, dtype="float32")), whole(8, 1, 3, 3, dtype="float32")
    y, families = run("emulator", x, w, matrix=tmp_path)
    assert families == {"conv2d"}
    np.testing.assert_array_equal(y, convolved(x, w, groups=8))


def test_conv2d_takes_what_the_family_cannot(tmp_path):
    x = channels_last(whole(1, 12, 12, 12, dtype="float32"))
    small, large = (whole(12, 1, side, side, dtype="float32") for side in (3, 11))
    (tmp_path / "variants.yaml").write_text("families: {conv2d: {extends: conv2d}}")
    bundle = tmp_path / "b.zip"
    assert invoke("build", "conv2d_float32_direct_*", "--arch", "emulator", "-o", bundle).returncode == 0
    pinned = {"variant": {"algorithm": "direct"}}
    for w, options in (
        (large, {}),
        (small, pinned),
        (small, {"matrix": tmp_path}),
        (small, {"matrix": bundle}),
    ):
        y, families = run("emulator", x, w, **options)
        assert families == {"conv2d"}
        np.testing.assert_array_equal(y, convolved(x, w, groups=12))
