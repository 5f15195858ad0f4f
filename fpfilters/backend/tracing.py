"""Symbolic arrays, for recording the launches of a function without allocating its buffers."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np


class NotTraceableError(TypeError):
    """The function uses an array operation other than kernel calls, allocation, `reshape` and leading-axis indexing."""


@dataclass(eq=False)
class TracedBuffer:
    """One allocation of a traced function."""

    byte_count: int
    is_zeroed: bool = False


@dataclass(frozen=True, eq=False)
class TracedArray:
    """A C-contiguous view of a `TracedBuffer`."""

    buffer: TracedBuffer
    byte_offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    prototype: Any
    """A real array on the device that the trace is for."""

    @staticmethod
    def allocate(prototype: Any, shape: tuple[int, ...], dtype: Any, is_zeroed: bool = False) -> "TracedArray":
        dtype = np.dtype(dtype)
        return TracedArray(TracedBuffer(math.prod(shape) * dtype.itemsize, is_zeroed), 0, shape, dtype, prototype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def reshape(self, *shape: Any) -> "TracedArray":
        new_shape = np.broadcast_to(0, self.shape).reshape(*shape).shape
        return TracedArray(self.buffer, self.byte_offset, new_shape, self.dtype, self.prototype)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["TracedArray"]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> "TracedArray":
        if not isinstance(index, int):
            raise NotTraceableError(f"index {index!r} is not traceable.")
        byte_offset = self.byte_offset + range(len(self))[index] * (self.nbytes // len(self))
        return TracedArray(self.buffer, byte_offset, self.shape[1:], self.dtype, self.prototype)

    def __getattr__(self, name: str) -> Any:
        raise NotTraceableError(f"attribute {name} is not traceable.")

    def _reject_operation(self, *_: Any, **__: Any) -> Any:
        raise NotTraceableError("elementwise operations are not traceable.")

    # Python or NumPy would accept these silently. All other operators raise TypeError because they are undefined.
    __array__ = __array_ufunc__ = __bool__ = __eq__ = __ne__ = _reject_operation


def map_traced_arrays(function: Callable[[TracedArray], Any], value: Any) -> Any:
    """Return a copy of `value`, a nesting of lists, tuples and dataclasses, with `function` applied to its arrays."""
    if isinstance(value, TracedArray):
        return function(value)
    if isinstance(value, list | tuple):
        items = [map_traced_arrays(function, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    if is_dataclass(value):
        value = copy.copy(value)
        vars(value).update({name: map_traced_arrays(function, item) for name, item in vars(value).items()})
    return value
