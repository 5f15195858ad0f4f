"""Zero-copy conversion between torch tensors and NumPy or CuPy arrays, through DLPack."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch

from fpfilters.extension import Array, import_cupy


def to_torch(array: Array) -> torch.Tensor:
    """Return a tensor that shares the memory of the contiguous, writable `array`."""
    return torch.from_dlpack(array)


def from_torch(tensor: torch.Tensor) -> Array:
    """Return a NumPy or CuPy array that shares the memory of `tensor`."""
    return (import_cupy() if tensor.is_cuda else np).from_dlpack(tensor)


def use_stream_of(array: Array) -> AbstractContextManager[object]:
    """Return a context in which torch uses CuPy's current stream, if `array` is on a GPU.

    DLPack synchronizes two streams only at the conversion. On a single stream, deallocation is ordered too.
    """
    if isinstance(array, np.ndarray):
        return nullcontext()
    pointer, device_index = import_cupy().cuda.get_current_stream().ptr, array.device.id
    stream = torch.cuda.ExternalStream(pointer, device_index) if pointer else torch.cuda.default_stream(device_index)
    return torch.cuda.stream(stream)
