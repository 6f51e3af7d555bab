"""2-D textures."""

import numpy as np
import pytest

import kerngen
from tests.support import edit, existing, family, plan_for, sweep

KEYS = """
    args:
      h: int32
      w: int32
      plain: {in: float32, shape: [h, w], texture: {}}
      smooth: {in: float32, shape: [h, w], texture: {filter: linear, address: border}}
      tiled: {in: float16, shape: [h, w], texture: {address: wrap, normalized: true}}
      colours: {in: uint8, shape: [h, w, 4], texture: {as_float: true, address: mirror, normalized: true}}
      y: {out: float32, shape: [4, h, w]}
    check: {reference: "reference.py:probe", problems: [{h: 5, w: 7}, {h: 1, w: 16}], edges: []}
"""
BODY = """
    const int column = threadIdx.x, row = blockIdx.x;
    const float u = (column + 0.5f) / w, v = (row + 0.5f) / h;
    float* const at = y + row * w + column;
    at[0] = tex2D<float>(plain, column + 1.5f, row + 0.5f);
    at[h * w] = tex2D<float>(smooth, column + 0.75f, row + 0.5f);
    at[2 * h * w] = tex2D<float>(tiled, u + 1.0f / w, v - 1);
    at[3 * h * w] = tex2D<float4>(colours, -u, v).z;
"""
REFERENCE = """
import numpy as np

def probe(plain, smooth, tiled, colours):
    clamped, bordered = np.pad(plain, [(0, 0), (0, 1)], "edge"), np.pad(smooth, [(0, 0), (0, 1)])
    mixed = 0.75 * smooth + 0.25 * bordered[:, 1:]
    return np.stack([clamped[:, 1:], mixed, np.roll(tiled, -1, 1), colours[..., 2] / 255])
"""


@pytest.fixture
def images(tmp_path):
    (tmp_path / "reference.py").write_text(REFERENCE)
    return family(tmp_path, KEYS, BODY, "{block: w, grid: h}")


def arrays(h, w):
    values = np.arange(h * w * 4).reshape(h, w, 4) % 251
    plain = values.astype("float32")[::-1, :, 1]
    return {
        "plain": plain,
        "smooth": plain.copy(),
        "tiled": plain.astype("f2"),
        "colours": values.astype("u1"),
    }


def test_filters_and_addresses_on_arrays_of_any_layout(images, backend):
    kernel = kerngen.Registry(images, backend=backend)["probe"]
    exec(REFERENCE, names := {})
    for shape in (3, 5), (1, 1), (4, 32):
        np.testing.assert_allclose(kernel(**arrays(*shape)), names["probe"](**arrays(*shape)), rtol=1e-6)
    assert kernel(**arrays(0, 4)).shape == (4, 0, 4)
    assert sweep(images, backend=backend, jobs=1)["probe"].status == "passed"


def test_an_existing_kernel_fetches_float16_as_floats(tmp_path, backend):
    text = """__global__ void run(cudaTextureObject_t line, cudaTextureObject_t image, float* y)
        { *y = tex1Dfetch<float>(line, 2) + tex2D<float>(image, 1.0f, 0.5f); }"""
    args = """args:
  line: {in: float16, shape: [3], texture: true}
  image: {in: float16, shape: [1, 2], texture: {filter: linear}}
  y: {out: float32, shape: []}"""
    kernel = kerngen.Registry(existing(tmp_path, text, args=args), backend=backend)["probe"]
    assert kernel(line=np.array([1, 2, 0.5], "f2"), image=np.array([[10, 20]], "f2")) == 15.5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("wrap, normalized: true", "wrap", "Add 'normalized: true'"),
        ("linear", "bilinear", "Did you mean 'linear'"),
        ("filter: linear", "filtre: linear", "Did you mean 'filter'"),
        ("as_float: true", "filter: linear", "needs an array of floats, or 'as_float: true'"),
        ("texture: {}", "texture: {as_float: true}", "is for integers of 8 or 16 bits"),
        ("texture: {}", "texture: {}, order: F", "with no 'strides' or 'order'"),
        ("in: float16", "in: float64", "holds float32, float16 or integers"),
    ],
)
def test_what_cuda_would_not_do_is_refused(images, old, new, message):
    edit(images / "variants.yaml", old, new)
    with pytest.raises(kerngen.MatrixError, match=rf"variants\.yaml:\d+: .*{message}"):
        _ = kerngen.load(images)["probe"].interface


def test_an_image_past_the_limits_is_not_accepted(images):
    with pytest.raises(kerngen.NotAcceptedError, match="at most 65,000 rows"):
        plan_for(kerngen.Registry(images, backend="emulator"), "probe", **arrays(65_001, 1))
