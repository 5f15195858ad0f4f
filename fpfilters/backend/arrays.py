"""Allocation and basic operations for NumPy arrays on the host and CuPy arrays on a GPU."""

from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fpfilters.backend.tracing import NotTraceableError, TracedArray
from fpfilters.optional_imports import import_optional

type Array = NDArray[Any]
"""A NumPy array, or a CuPy array, which has the same interface."""


def import_cupy() -> ModuleType:
    return import_optional("cupy", "cuda12 or cuda13")


def is_on_host(array: Any) -> bool:
    return isinstance(array, np.ndarray)


def get_array_module(array: Array) -> ModuleType:
    """Return `numpy` or `cupy`, according to the type of `array`."""
    if isinstance(array, TracedArray):
        raise NotTraceableError("functions of the array module are not traceable.")
    return np if is_on_host(array) else import_cupy()


def get_fft_module(array: Array) -> ModuleType:
    """Return `scipy.fft` or `cupyx.scipy.fft`, according to the type of `array`."""
    if get_array_module(array) is np:
        import scipy.fft

        return scipy.fft
    import cupyx.scipy.fft

    return cupyx.scipy.fft


def empty(like: Array, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """Allocate an uninitialized array on the device of `like`."""
    if isinstance(like, np.ndarray):
        return np.empty(shape, dtype)
    if isinstance(like, TracedArray):
        return cast(Array, TracedArray.allocate(like.prototype, shape, dtype))
    return import_cupy().empty(shape, dtype)


def zeros(like: Array, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """Allocate a zero-filled array on the device of `like`."""
    if isinstance(like, TracedArray):
        return cast(Array, TracedArray.allocate(like.prototype, shape, dtype, is_zeroed=True))
    return get_array_module(like).zeros(shape, dtype)


def to_host(array: Any) -> Array:
    """Return `array` as a NumPy array. For a GPU array, this synchronizes the current stream."""
    return array if is_on_host(array) else array.get()


def all_to_host(arrays: Sequence[Array]) -> list[Array]:
    """Return float arrays of one device as NumPy arrays, with a single synchronization."""
    if all(map(is_on_host, arrays)):
        return list(arrays)
    concatenated = to_host(import_cupy().concatenate([array.ravel() for array in arrays]))
    parts = np.split(concatenated, np.cumsum([array.size for array in arrays[:-1]], dtype=int))
    return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]


@cache
def _upload_constants(content: bytes, dtype: np.dtype[Any], shape: tuple[int, ...], device_id: int) -> Array:
    """The copy is blocking and is never freed, because any stream or captured graph may read it later."""
    return import_cupy().asarray(np.frombuffer(content, dtype).reshape(shape), blocking=True)


class Table:
    """A small constant array that kernels read. It is copied to each GPU once, on first use."""

    def __init__(self, values: Any, dtype: DTypeLike = np.float32) -> None:
        self.host = np.array(values, dtype, order="C")
        self._key = self.host.tobytes(), self.host.dtype, self.host.shape

    def to_device(self, like: Any) -> Array:
        """Return the table on the device of `like`."""
        if isinstance(like, np.ndarray):
            return self.host
        if isinstance(like, TracedArray):
            return self.to_device(like.prototype)
        return _upload_constants(*self._key, like.device.id)
