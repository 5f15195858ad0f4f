"""Separable Gaussian smoothing. The vertical pass is first, so that later stages can join the same fused launch."""

import math
from functools import lru_cache

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, Table, empty, fuse_launches, kernel
from fpfilters.backend.primitives import (
    NEAREST,
    ZERO,
    Neighborhood,
    OffsetRange,
    Vector,
    get_neighborhood,
    load_nearest,
    load_offset,
    store,
)

ROW_GROUP_SIZE = 4
"""Rows filtered per kernel call. Independent accumulators hide the latency of the additions."""

TAPS, CUMULATIVE, CUMULATIVE_REVERSED = range(3)

RowGroup = tuple[Vector, Vector, Vector, Vector]


@lru_cache(maxsize=64)
def get_gaussian_taps(sigma: float) -> Table:
    """Return the taps at offsets 0..ceil(2.5 * sigma) of a symmetric Gaussian with unit sum."""
    taps = np.exp(-0.5 * (np.arange(math.ceil(2.5 * sigma) + 1) / sigma) ** 2)
    return Table(taps / (2 * taps.sum() - taps[0]))


def _get_offset_ranges(radius: int, dy: int, dx: int) -> tuple[OffsetRange, OffsetRange]:
    return (-radius * dy, ROW_GROUP_SIZE - 1 + radius * dy), (-radius * dx, radius * dx)


def _sum_symmetric_pair(neighborhood: Neighborhood, row: int, dy: int, dx: int) -> Vector:
    return load_offset(neighborhood, row - dy, -dx) + load_offset(neighborhood, row + dy, dx)


def _convolve_neighborhood(neighborhood: Neighborhood, taps: Array, radius: int, dy: int, dx: int) -> RowGroup:
    a = taps[0] * load_offset(neighborhood, 0, 0)
    b = taps[0] * load_offset(neighborhood, 1, 0)
    c = taps[0] * load_offset(neighborhood, 2, 0)
    d = taps[0] * load_offset(neighborhood, 3, 0)
    for step in range(1, radius + 1):
        tap = taps[step]
        a += tap * _sum_symmetric_pair(neighborhood, 0, step * dy, step * dx)
        b += tap * _sum_symmetric_pair(neighborhood, 1, step * dy, step * dx)
        c += tap * _sum_symmetric_pair(neighborhood, 2, step * dy, step * dx)
        d += tap * _sum_symmetric_pair(neighborhood, 3, step * dy, step * dx)
    return a, b, c, d


def convolve_row_group(plane: Array, top: int, x: int, taps: Array, radius: int, dy: int, dx: int) -> RowGroup:
    """Kernel function: convolve ROW_GROUP_SIZE rows from `top` with symmetric `taps` along the unit vector (dy, dx).

    The border is replicated.
    """
    rows, columns = _get_offset_ranges(radius, dy, dx)
    return _convolve_neighborhood(get_neighborhood(plane, top, x, rows, columns, NEAREST), taps, radius, dy, dx)


def get_row_group_grid(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Return the launch grid of a kernel that processes ROW_GROUP_SIZE rows of (N, H, W) planes per call."""
    return shape[0], ceil_divide(shape[1], ROW_GROUP_SIZE), shape[2]


def store_row_group(plane: Array, top: int, x: int, rows: RowGroup) -> None:
    for row in range(ROW_GROUP_SIZE):
        store(plane, top + row, x, rows[row])


@kernel
def _blur_rows(n: int, y: int, x: int, planes: Array, taps: Array, output: Array) -> None:
    store_row_group(
        output[n],
        ROW_GROUP_SIZE * y,
        x,
        convolve_row_group(planes[n], ROW_GROUP_SIZE * y, x, taps, len(taps) - 1, 0, 1),
    )


@kernel
def _blur_columns(n: int, y: int, x: int, planes: Array, taps: Array, output: Array) -> None:
    a, b, c, d = convolve_row_group(planes[n], ROW_GROUP_SIZE * y, x, taps, len(taps) - 1, 1, 0)
    rounding = 0.5 if output.itemsize < 4 else 0.0
    store_row_group(output[n], ROW_GROUP_SIZE * y, x, (a + rounding, b + rounding, c + rounding, d + rounding))


def blur_columns(planes: Array, sigma: float) -> Array:
    """Smooth (N, H, W) float32 or non-negative int16 planes along y only. The result has their dtype."""
    output = empty(planes, planes.shape, planes.dtype)
    _blur_columns(get_row_group_grid(planes.shape), planes, get_gaussian_taps(sigma).to_device(planes), output)
    return output


def gaussian_blur(planes: Array, sigma: float) -> Array:
    """Smooth the last two axes with a Gaussian of `sigma` elements. The border is replicated."""
    flat = planes.reshape(-1, *planes.shape[-2:])
    output, taps = empty(flat, flat.shape), get_gaussian_taps(sigma).to_device(flat)
    with fuse_launches():
        _blur_rows(get_row_group_grid(flat.shape), blur_columns(flat, sigma), taps, output)
    return output.reshape(planes.shape)


@lru_cache(maxsize=64)
def _get_normalization_table(sigma: float) -> Table:
    """Return the rows TAPS, CUMULATIVE (one-sided cumulative sum, with half the center tap) and its reverse."""
    taps = get_gaussian_taps(sigma).host
    cumulative = np.cumsum(taps, dtype=np.float64) - taps[0] / 2
    return Table([taps, cumulative, cumulative[::-1]])


def _convolve_zero_padded(plane: Array, top: int, x: int, taps: Array, dy: int, dx: int) -> RowGroup:
    radius = min(len(taps), plane.shape[dx]) - 1
    rows, columns = _get_offset_ranges(radius, dy, dx)
    return _convolve_neighborhood(get_neighborhood(plane, top, x, rows, columns, ZERO), taps, radius, dy, dx)


@kernel
def _blur_rows_normalized(n: int, y: int, x: int, planes: Array, table: Array, output: Array) -> None:
    a, b, c, d = _convolve_zero_padded(planes[n], ROW_GROUP_SIZE * y, x, table[TAPS], 0, 1)
    right_weight = load_nearest(table, CUMULATIVE_REVERSED, x + table.shape[1] - planes.shape[2])
    scale = 1.0 / (load_nearest(table, CUMULATIVE, x) + right_weight)
    store_row_group(output[n], ROW_GROUP_SIZE * y, x, (a * scale, b * scale, c * scale, d * scale))


def _get_inverse_weight(table: Array, y: int, height: int) -> float:
    radius = table.shape[1] - 1
    return 1.0 / (table[CUMULATIVE, min(y, radius)] + table[CUMULATIVE, min(max(height - 1 - y, 0), radius)])


@kernel
def _blur_columns_normalized(n: int, y: int, x: int, planes: Array, table: Array, output: Array) -> None:
    rows = _convolve_zero_padded(planes[n], ROW_GROUP_SIZE * y, x, table[TAPS], 1, 0)
    for row in range(ROW_GROUP_SIZE):
        store(
            output[n],
            ROW_GROUP_SIZE * y + row,
            x,
            rows[row] * _get_inverse_weight(table, ROW_GROUP_SIZE * y + row, planes.shape[1]),
        )


def normalized_gaussian_blur(planes: Array, sigma: float) -> Array:
    """Smooth the last two axes by normalized convolution: blur(planes) / blur(ones), both zero-padded.

    Unlike replication, this gives border elements no extra weight.
    """
    shape, table = planes.shape, _get_normalization_table(sigma).to_device(planes)
    flat = planes if len(shape) == 3 else planes.reshape(-1, shape[-2], shape[-1])
    flat_shape = flat.shape
    grid, column_blurred, output = get_row_group_grid(flat_shape), empty(flat, flat_shape), empty(flat, flat_shape)
    with fuse_launches():
        _blur_columns_normalized(grid, flat, table, column_blurred)
        _blur_rows_normalized(grid, column_blurred, table, output)
    return output if flat is planes else output.reshape(shape)
