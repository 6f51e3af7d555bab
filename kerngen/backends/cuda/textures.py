"""Texture objects over linear and pitched memory."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver

from kerngen.backends.cuda.driver import checked
from kerngen.backends.protocol import Image

# The format and channels of the texel that a kernel fetches for each dtype.
_TEXELS = {
    "bool": ("UNSIGNED_INT8", 1),
    **{f"int{bits}": (f"SIGNED_INT{bits}", 1) for bits in (8, 16, 32)},
    **{f"uint{bits}": (f"UNSIGNED_INT{bits}", 1) for bits in (8, 16, 32)},
    "int64": ("UNSIGNED_INT32", 2),
    "uint64": ("UNSIGNED_INT32", 2),
    "float16": ("HALF", 1),
    "float32": ("FLOAT", 1),
    "float64": ("SIGNED_INT32", 2),
    "complex64": ("FLOAT", 2),
    "complex128": ("SIGNED_INT32", 4),
}


def linear_texture(address: int, elements: int, dtype: np.dtype[Any]) -> int:
    resource = driver.CUDA_RESOURCE_DESC()
    resource.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_LINEAR
    resource.res.linear.devPtr = address
    resource.res.linear.format, resource.res.linear.numChannels = _texel(dtype)
    resource.res.linear.sizeInBytes = elements * dtype.itemsize
    sampling = driver.CUDA_TEXTURE_DESC()
    sampling.flags = _read_mode(dtype, as_float=False)
    return int(checked(driver.cuTexObjectCreate(resource, sampling, None)))


def image_texture(address: int, image: Image, dtype: np.dtype[Any]) -> int:
    resource = driver.CUDA_RESOURCE_DESC()
    resource.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D
    pitched = resource.res.pitch2D
    pitched.devPtr, pitched.format, pitched.numChannels = address, _texel(dtype)[0], image.channels
    pitched.width, pitched.height, pitched.pitchInBytes = image.width, image.height, image.pitch
    sampling = driver.CUDA_TEXTURE_DESC()
    sampling.filterMode = getattr(driver.CUfilter_mode, f"CU_TR_FILTER_MODE_{image.filter.upper()}")
    sampling.addressMode = [getattr(driver.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{image.address.upper()}")] * 3
    coordinates = driver.CU_TRSF_NORMALIZED_COORDINATES if image.normalized else 0
    sampling.flags = coordinates | _read_mode(dtype, image.as_float)
    return int(checked(driver.cuTexObjectCreate(resource, sampling, None)))


def _texel(dtype: np.dtype[Any]) -> tuple[Any, int]:
    name, channels = _TEXELS[dtype.name]
    return getattr(driver.CUarray_format, f"CU_AD_FORMAT_{name}"), channels


def _read_mode(dtype: np.dtype[Any], as_float: bool) -> int:
    return int(driver.CU_TRSF_READ_AS_INTEGER) if "INT" in _TEXELS[dtype.name][0] and not as_float else 0


class Textures:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_graphs: dict[tuple[Any, ...], int] = {}

    def for_graph(self, create: Callable[..., int], *description: Any) -> int:
        """A graph can be replayed at any time, so its textures are never destroyed, only shared."""
        with self._lock:
            if description not in self._in_graphs:
                self._in_graphs[description] = create(*description)
            return self._in_graphs[description]

    def destroy(self, textures: list[int]) -> None:
        for texture in textures:
            driver.cuTexObjectDestroy(texture)
