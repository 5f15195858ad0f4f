"""Ridge line count (RLC): skeleton crossings in blocks that are rotated so that their ridges are vertical.

Each row of a rotated block is a 16-bit mask, so one lane thins a whole row with bitwise operations.
"""

import numpy as np

from fpfilters.backend import Array, empty, fuse_launches, kernel, zeros
from fpfilters.backend.primitives import (
    IntVector,
    any_lane,
    floor_to_int32,
    gather,
    get_columns,
    load,
    maximum,
    scatter_add,
    store,
    to_float32,
    where,
)
from fpfilters.quality.block_statistics import QUALITY_BLOCK_SIZE
from fpfilters.quality.histogram_features import THRESHOLD
from fpfilters.ridges.grids import compute_normal_at_corner

# Sufficient to thin a solid block.
THINNING_ITERATIONS = QUALITY_BLOCK_SIZE // 2
ALL_BITS = (1 << QUALITY_BLOCK_SIZE) - 1


@kernel
def _rotate_and_binarize(
    n: int,
    y: int,
    x: int,
    images: Array,
    orientation_field: Array,
    foreground: Array,
    histogram_values: Array,
    output: Array,
) -> None:
    block = x // QUALITY_BLOCK_SIZE
    if foreground[n, y, block] == 0.0:
        return
    nx, ny = compute_normal_at_corner(orientation_field[n], 2 * y + 1, (get_columns(x) >> 4) * 2 + 1)
    normal_offset = to_float32(get_columns(x) & (QUALITY_BLOCK_SIZE - 1)) - 7.5
    center_x = to_float32(block * QUALITY_BLOCK_SIZE) + 8.0 + normal_offset * nx
    center_y = to_float32(y * QUALITY_BLOCK_SIZE) + 8.0 + normal_offset * ny
    bit = 1 << (get_columns(x) & (QUALITY_BLOCK_SIZE - 1))
    for row in range(QUALITY_BLOCK_SIZE):
        tangent_offset = to_float32(row) - 7.5
        level = gather(
            images[n], floor_to_int32(center_y + tangent_offset * nx), floor_to_int32(center_x - tangent_offset * ny)
        )
        scatter_add(output[n, y, row], block, where(level <= histogram_values[n, THRESHOLD], bit, 0))


def _thin_row(north: IntVector, center: IntVector, south: IntVector, is_second_pass: int) -> IntVector:
    """Return `center` after one of the two subiterations of Zhang-Suen thinning."""
    # `& ALL_BITS` also gives all elements of `ring` the same type on CUDA.
    north, south, west, east = north & ALL_BITS, south & ALL_BITS, (center << 1) & ALL_BITS, center >> 1
    ring = north, north >> 1, east, south >> 1, south, (south << 1) & ALL_BITS, west, (north << 1) & ALL_BITS
    # A ring with exactly one run of ones has 2 to 6 ones if it has both two adjacent ones and two adjacent zeros.
    one_run, two_runs, adjacent_ones, no_adjacent_zeros, previous = 0, 0, 0, ALL_BITS, ring[7]
    for neighbor in ring:
        run_start = neighbor & (ALL_BITS - previous)
        two_runs |= one_run & run_start
        one_run |= run_start
        adjacent_ones |= neighbor & previous
        no_adjacent_zeros &= neighbor | previous
        previous = neighbor
    is_protected = north & west & (east | south) if is_second_pass else east & south & (north | west)
    return center & (two_runs | no_adjacent_zeros | is_protected | (ALL_BITS - adjacent_ones))


def _count_bits(bits: IntVector) -> IntVector:
    bits -= (bits >> 1) & 0x5555
    bits = (bits & 0x3333) + ((bits >> 2) & 0x3333)
    bits = (bits + (bits >> 4)) & 0x0F0F
    return (bits + (bits >> 8)) & 0x1F


@kernel
def _count_skeleton_lines(n: int, y: int, x: int, masks: Array, output: Array) -> None:
    """Thin `masks` in place. Each lane processes one block."""
    rows = masks[n, y]
    for _ in range(THINNING_ITERATIONS):
        removed = get_columns(x) & 0
        for is_second_pass in range(2):
            north, center = removed & 0, floor_to_int32(load(rows, 0, x))
            for row in range(QUALITY_BLOCK_SIZE):
                south = floor_to_int32(load(rows, row + 1, x))
                thinned = _thin_row(north, center, south, is_second_pass)
                store(rows, row, x, thinned)
                removed |= center - thinned
                north, center = center, south
        if not any_lane(removed != 0):
            break
    max_count = 0.0
    for row in range(QUALITY_BLOCK_SIZE):
        skeleton = floor_to_int32(load(rows, row, x))
        max_count = maximum(max_count, to_float32(_count_bits(skeleton - (skeleton & (skeleton << 1)))))
    store(output[n], y, x, max_count)


def compute_ridge_line_counts(
    images: Array, orientation_field: Array, foreground: Array, histogram_values: Array
) -> Array:
    """Return (N, rows, columns) float32: the maximum skeleton crossing count over each rotated block's rows."""
    count, rows, columns = foreground.shape
    grid, output = (count, rows, columns * QUALITY_BLOCK_SIZE), empty(images, foreground.shape)
    masks = zeros(images, (count, rows, QUALITY_BLOCK_SIZE, columns), np.int32)
    with fuse_launches():
        _rotate_and_binarize(grid, images, orientation_field, foreground, histogram_values, masks)
        _count_skeleton_lines(output.shape, masks, output)
    return output
