"""The CUDA entry functions that run kernel bodies. Only this module and `cuda_compiler.py` import numba.cuda."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import cuda

from fpfilters.backend import primitives
from fpfilters.backend.arrays import Array
from fpfilters.backend.specialization import specialize_function


def _scatter_add_atomically(counts: Array, index: int, amount: int) -> None:
    cuda.atomic.add(counts, min(max(index, 0), counts.shape[0] - 1), np.int32(amount))


_device_function = cuda.jit(device=True)
_callees = {primitives.scatter_add: _device_function(_scatter_add_atomically)}


def _make_body(body: Callable[..., None]) -> Any:
    if body not in _callees:
        _callees[body] = _device_function(specialize_function(body, _device_function, _callees))
    return _callees[body]


def _make_single_entry(body: Any, unpack: Any) -> Callable[..., None]:
    def entry(first_plane: int, first_row: int, row_count: int, column_count: int, args: Any) -> None:
        # The masks tell the compiler that the indices are non-negative and fit in 32 bits.
        x = (cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x) & 0x7FFFFFFF
        y = (first_row + cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y) & 0x7FFFFFFF
        if x < column_count and y < row_count:
            body((first_plane + cuda.blockIdx.z) & 0x7FFFFFFF, y, x, *unpack(args))

    return entry


@_device_function
def _run_no_stages(image: int, stages: Any) -> None:
    pass


def _prepend_stage(body: Any, unpack: Any, run_later_stages: Any) -> Any:
    def run_stages(image: int, stages: Any) -> None:
        item_count, plane_count, log2_rows, row_count, column_count, multiplier, shift = stages[0]
        args, item = unpack(stages[1]), cuda.threadIdx.x + 0
        while item < item_count:
            line = ((item & 0x7FFFFFFF) * (multiplier & 0xFFFFFFFF) >> shift) & 0x7FFFFFFF  # item // column_count
            plane = line >> log2_rows
            y = (line + ((cuda.blockIdx.x - plane) << log2_rows)) & 0x7FFFFFFF
            if y < row_count:
                body((image * plane_count + plane) & 0x7FFFFFFF, y, (item - line * column_count) & 0x7FFFFFFF, *args)
            item += cuda.blockDim.x
        cuda.syncthreads()
        run_later_stages(image, stages[2])

    return _device_function(run_stages)


def _make_fused_entry(bodies: Sequence[Any], unpack: Any) -> Callable[..., None]:
    run_stages = _run_no_stages
    for body in reversed(bodies):
        run_stages = _prepend_stage(body, unpack, run_stages)

    def entry(first_image: int, stages: Any) -> None:
        """`stages` is the linked list (geometry, arguments, later stages), which ends with an empty tuple."""
        run_stages(first_image + cuda.blockIdx.y, stages)

    return entry


def make_entry(bodies: Sequence[Callable[..., None]], unpack: Any) -> Callable[..., None]:
    """Return the entry function for the stages `bodies`. `unpack` converts a stage's parameters to its arguments."""
    functions = [_make_body(body) for body in bodies]
    entry = _make_single_entry(functions[0], unpack) if len(bodies) == 1 else _make_fused_entry(functions, unpack)
    entry.__name__ = entry.__qualname__ = bodies[-1].__name__
    return entry
