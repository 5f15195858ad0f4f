"""Stream compaction: from a bitmap to a list of positions, in an order that is independent of the device."""

from typing import NamedTuple

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, empty, fuse_launches, kernel, scalar_kernel
from fpfilters.backend.primitives import LANES, BoolVector, Vector, floor_to_int32, get_columns, load, store, to_float32

WORD_BITS = 16
"""Rows per element of a bitmap. Bit i of element (y, x) is the flag of row WORD_BITS * y + i."""
SCAN_RADIX = 32
ROW, COLUMN = range(2)


class PointList(NamedTuple):
    positions: Array
    """(N, 2, capacity): ROW and COLUMN, sorted by column and then by row. Unused slots are uninitialized."""
    counts: Array
    """(N,) float32. A count may exceed the capacity, in which case `positions` is incomplete."""


def allocate_bitmap(like: Array, shape: tuple[int, ...]) -> Array:
    """Allocate the bitmap for flags of `shape` = (N, H, W)."""
    return empty(like, (shape[0], ceil_divide(shape[1], WORD_BITS), shape[2]), np.int32)


def is_slot_used(counts: Array, n: int, x: int) -> BoolVector:
    """Kernel function: whether the slot of each lane holds a point of image `n`."""
    return to_float32(get_columns(x)) < counts[n]


def is_group_used(counts: Array, n: int, x: int) -> bool:
    """Kernel function: whether slot `x` is in a group of LANES slots that holds a point.

    Kernels skip the other groups, so that every device leaves the same elements uninitialized.
    """
    return to_float32(x & -LANES) < counts[n]


def _count_bits(word: Vector) -> Vector:
    bits = floor_to_int32(word)
    bits = bits - ((bits >> 1) & 0x5555)
    bits = (bits & 0x3333) + ((bits >> 2) & 0x3333)
    bits = (bits + (bits >> 4)) & 0x0F0F
    return to_float32((bits + (bits >> 8)) & 0x1F)


@kernel
def _count_column_flags(n: int, y: int, x: int, bitmap: Array, column_counts: Array) -> None:
    total = 0.0
    for row in range(bitmap.shape[1]):
        total += _count_bits(load(bitmap[n], row, x))
    store(column_counts, n, x, total)


@kernel
def _scan_columns(n: int, y: int, x: int, sums: Array, stride: int, output: Array) -> None:
    """One pass of an inclusive prefix sum: widen sums over `stride` columns by the factor SCAN_RADIX."""
    total = 0.0
    for index in range(SCAN_RADIX):
        total += load(sums, n, x - index * stride)
    store(output, n, x, total)


@scalar_kernel
def _write_positions(n: int, y: int, x: int, bitmap: Array, sums: Array, positions: Array, counts: Array) -> None:
    slot = int(sums[n, x - 1]) if x else 0
    for word_index in range(bitmap.shape[1]):
        word = bitmap[n, word_index, x]
        if word:
            for bit in range(WORD_BITS):
                if (word >> bit) & 1:
                    if slot < positions.shape[2]:
                        positions[n, ROW, slot] = to_float32(WORD_BITS * word_index + bit)
                        positions[n, COLUMN, slot] = to_float32(x)
                    slot += 1
    if x == bitmap.shape[2] - 1:
        counts[n] = to_float32(slot)


def list_points(bitmap: Array, capacity: int) -> PointList:
    """Return the positions of the first `capacity` flags of each image, and the number of all flags."""
    count, _, width = bitmap.shape
    grid, sums, stride = (count, 1, width), empty(bitmap, (count, width)), 1
    points = PointList(empty(bitmap, (count, 2, capacity)), empty(bitmap, (count,)))
    with fuse_launches():
        _count_column_flags(grid, bitmap, sums)
        # At least two passes, so that all common widths share one compiled launch.
        while stride < max(width, SCAN_RADIX**2):
            partial_sums, sums = sums, empty(bitmap, sums.shape)
            _scan_columns(grid, partial_sums, stride, sums)
            stride *= SCAN_RADIX
        _write_positions(grid, bitmap, sums, *points)
    return points
