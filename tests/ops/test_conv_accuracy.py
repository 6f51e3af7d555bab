"""conv2d against the accuracy contract."""

import numpy as np
import pytest

import kerngen
from tests.ops.contract import EPSILON
from tests.ops.layers import convolved, unless_refused
from tests.support import normal

WAYS = {
    "direct": {"algorithm": "direct"},
    "tiled": {"algorithm": "tiled"},
    "im2col": {"algorithm": "im2col"},
    "blocked": {"algorithm": "blocked", "own_maps": 4, "own_rows": 4},
    "implicit": {"algorithm": "implicit", "width": 16, "bundle": 32, "slide": False},
    "sliding": {"algorithm": "implicit", "width": 16, "bundle": 32, "slide": True},
}


def _identity(w):
    kept = np.zeros_like(w)
    kept[np.arange(len(w)), np.arange(len(w)) % w.shape[1], w.shape[2] // 2, w.shape[3] // 2] = 1
    return kept


def _by_channel(x, w, powers):
    scale = powers(30, x.shape[1], 1, 1)
    return x * scale, w / scale


KINDS = {
    "normal": lambda x, w, powers: (x, w),
    "positive": lambda x, w, powers: (abs(x), abs(w)),
    "constant": lambda x, w, powers: (np.full_like(x, 31 / 255), np.full_like(w, 1 / w[0].size)),
    "flat images": lambda x, w, powers: (
        np.broadcast_to(abs(x[:, :1, :1, :1]), x.shape),
        np.full_like(w, 0.1),
    ),
    "rectified": lambda x, w, powers: (np.maximum(x - 1, 0), w),
    "by image and map": lambda x, w, powers: (
        x * powers(60, len(x), 1, 1, 1),
        w * powers(50, len(w), 1, 1, 1),
    ),
    "by pixel": lambda x, w, powers: (x * powers(60, *x.shape[2:]), w),
    "by channel": _by_channel,
    "each within 2^8": lambda x, w, powers: (x * powers(8, *x.shape), w * powers(8, *w.shape)),
    "each within 2^30": lambda x, w, powers: (x * powers(30, *x.shape), w * powers(30, *w.shape)),
    "near overflow": lambda x, w, powers: (x * 2.0**125, w * 2.0**-18),
    "weights near overflow": lambda x, w, powers: (x * 2.0**-18, w * 2.0**125),
    "near underflow": lambda x, w, powers: (x * 2.0**-63, w * 2.0**-60),
    "tiny": lambda x, w, powers: (x * 2.0**-100, w),
    "subnormal": lambda x, w, powers: (x * 2.0**-140, w * 2.0**110),
    "subnormal weights": lambda x, w, powers: (x * 2.0**100, w * 2.0**-140),
    "identity": lambda x, w, powers: (x * powers(30, *x.shape), _identity(w)),
    "one weight counts": lambda x, w, powers: (x * (abs(x) > 3), w * powers(30, *w.shape)),
}


def _spike(x, w, _):
    x = np.full_like(x, 0.49 * EPSILON)
    x[:, 0, ::9, ::9] = 1
    return x, np.ones_like(w)


# Plain float32 sums miss the fixed bound on these, so they are judged beside cuDNN only.
HARD_FOR_ANY = {"spikes": _spike, "subnormal results": lambda x, w, powers: (x * 2.0**-70, w * 2.0**-70)}


def make_data(kind, image_shape, filter_shape):
    rng = np.random.default_rng(list(kind.encode()))
    x, w = normal(*image_shape, dtype="float64"), normal(*filter_shape, dtype="float64")
    made = (KINDS | HARD_FOR_ANY)[kind](
        x, w, lambda spread, *shape: 2.0 ** rng.integers(-spread, spread + 1, shape)
    )
    return [each.astype("float32") for each in made]


def worst_ratio(y, exact, size):
    return (np.maximum(abs(y - exact) - 1e-44, 0) / np.maximum(EPSILON * size, 1e-300)).max()


def norm_error(y, exact):
    return np.linalg.norm(y - exact) / np.linalg.norm(exact)


@pytest.fixture(params=WAYS)
def convolve(request, builtins):
    if why := unless_refused(builtins, pins := WAYS[request.param]):
        pytest.skip(why)
    return lambda *arrays: kerngen.conv2d(*arrays, padding=1, registry=builtins, variant=pins)


@pytest.mark.parametrize("kind", KINDS)
def test_each_element_is_within_16_eps(convolve, kind):
    x, w = make_data(kind, (2, 40, 6, 7), (7, 40, 3, 3))
    y, exact = convolve(x, w), convolved(x, w, padding=1)
    assert worst_ratio(y, exact, convolved(abs(x), abs(w), padding=1)) <= 16
    assert kind not in ("normal", "positive") or norm_error(y, exact) <= 5e-7
    np.testing.assert_array_equal(convolve(x, w), y)


def test_long_sums_stay_accurate(convolve):
    x, w = make_data("positive", (1, 640, 3, 4), (3, 640, 3, 3))
    exact = convolved(x, w, padding=1)
    assert worst_ratio(convolve(x, w), exact, exact) <= 4


@pytest.mark.parametrize(("channels", "taps"), [(1, 15), (4, 7), (11, 3), (2, 31), (500, 3)])
def test_flat_images_lose_little_although_every_rounding_goes_one_way(builtins, channels, taps):
    levels = np.arange(1, 256, dtype="float32")[:, None, None, None] / 255
    x = np.broadcast_to(levels, (255, channels, taps, taps)).copy()
    w = np.full((1, channels, taps, taps), 1 / taps**2, "float32")
    y, exact = kerngen.conv2d(x, w, registry=builtins, variant={"algorithm": "blocked"}), convolved(x, w)
    assert worst_ratio(y, exact, exact) <= 16


def test_a_large_bias_does_not_swallow_small_terms(convolve):
    x, w, bias = np.full((1, 40, 4, 4), 0.49 * EPSILON, "f4"), np.ones((2, 40, 3, 3), "f4"), np.ones(2, "f4")
    exact = convolved(x, w, bias, padding=1)
    assert worst_ratio(convolve(x, w, bias), exact, exact) <= 1


@pytest.mark.parametrize("poison", [np.inf, -np.inf, np.nan])
def test_a_result_is_not_finite_exactly_where_such_an_input_enters_it(convolve, poison):
    x, w = make_data("normal", (3, 40, 6, 7), (5, 40, 3, 3))
    bias = normal(5, dtype="float32")
    x[0, 10, 2, 6] = x[2, 39, 0, 0] = w[1, 20, 0, 1] = bias[4] = poison
    y, exact = convolve(x, w, bias), convolved(x, w, bias, padding=1)
    np.testing.assert_allclose(y, exact, rtol=0, atol=1e-4, equal_nan=True)
    assert 0.5 < np.isfinite(y).mean() < 0.6


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [*KINDS, *HARD_FOR_ANY])
@pytest.mark.parametrize(
    ("image_shape", "filter_shape", "stride"),
    [
        ((64, 4, 40, 40), (16, 4, 7, 7), 1),
        ((4, 3, 224, 224), (64, 3, 7, 7), 2),
        ((16, 64, 56, 56), (64, 64, 3, 3), 1),
        ((32, 512, 14, 14), (256, 512, 3, 3), 1),
        ((16, 256, 28, 28), (128, 256, 1, 1), 1),
        ((1, 1, 512, 512), (1, 1, 31, 31), 1),
    ],
    ids=lambda shape: "x".join(map(str, np.atleast_1d(shape))),
)
def test_the_default_beside_cudnn(torch, kind, image_shape, filter_shape, stride):
    x, w = (torch.from_numpy(each).cuda() for each in make_data(kind, image_shape, filter_shape))
    options, conv2d = {"stride": stride, "padding": 1}, torch.nn.functional.conv2d
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        peer = conv2d(x, w, **options).cpu().numpy()
    with torch.backends.cudnn.flags(enabled=False):
        exact, size = (
            conv2d(f(x).double(), f(w).double(), **options).cpu().numpy() for f in (torch.clone, abs)
        )
    y = kerngen.conv2d(x, w, **options)
    assert torch.equal(y, kerngen.conv2d(x, w, **options))
    y = y.cpu().numpy()
    assert worst_ratio(y, exact, size) <= max(16, 2 * worst_ratio(peer, exact, size))
    assert kind not in ("normal", "positive") or norm_error(y, exact) <= max(
        5e-7, 2 * norm_error(peer, exact)
    )
