"""Foreground mask and gray-level moments of the 16 x 16 quality blocks."""

from dataclasses import dataclass

import numpy as np

from fpfilters.backend import Array, empty, fuse_launches, kernel, zeros
from fpfilters.backend.math_functions import clip
from fpfilters.backend.primitives import (
    LANES,
    ZERO,
    floor_to_int32,
    get_columns,
    get_strided_neighborhood,
    load,
    load_offset,
    maximum,
    scatter_add,
    sqrt,
    store,
    to_float32,
)
from fpfilters.segmentation.mask import FOREGROUND_THRESHOLD

# One vector holds one row of a block.
QUALITY_BLOCK_SIZE = LANES
QUALITY_BLOCK_AREA = QUALITY_BLOCK_SIZE * QUALITY_BLOCK_SIZE
CUBE_DIVISOR = 16.0  # Keeps a block's sum of cubes within int32.

BLOCK_FEATURES = ("mean", "variance", "ridge_share", "skewness")
SUM, SQUARE_SUM, BELOW_MEAN_COUNT, CUBE_SUM = range(4)


@dataclass(frozen=True)
class BlockStatistics:
    foreground: Array
    """(N, rows, columns), 1 or 0. Partial blocks are background."""
    maps: Array
    """(N, 1 + len(BLOCK_FEATURES), rows, columns): `foreground`, then each feature, which is 0 in the background."""


@kernel
def _mark_foreground(
    n: int, y: int, x: int, foreground_probability: Array, height: int, width: int, output: Array
) -> None:
    probabilities = get_strided_neighborhood(foreground_probability[n], 2 * y, x, (0, 1), (0, 1), ZERO, 2)
    total = (
        load_offset(probabilities, 0, 0)
        + load_offset(probabilities, 0, 1)
        + load_offset(probabilities, 1, 0)
        + load_offset(probabilities, 1, 1)
    )
    store(
        output[n],
        y,
        x,
        to_float32(
            (total > 4.0 * FOREGROUND_THRESHOLD)
            & (get_columns(x) < width // QUALITY_BLOCK_SIZE)
            & (y < height // QUALITY_BLOCK_SIZE)
        ),
    )


@kernel
def _sum_levels(n: int, y: int, x: int, images: Array, foreground: Array, sums: Array) -> None:
    block = x // QUALITY_BLOCK_SIZE
    if foreground[n, y, block] == 0.0:
        return
    total, square_sum = 0.0, 0.0
    for row in range(y * QUALITY_BLOCK_SIZE, (y + 1) * QUALITY_BLOCK_SIZE):
        level = load(images[n], row, x)
        total += level
        square_sum += level * level
    scatter_add(sums[n, SUM, y], block, floor_to_int32(total))
    scatter_add(sums[n, SQUARE_SUM, y], block, floor_to_int32(square_sum))


@kernel
def _sum_deviations(n: int, y: int, x: int, images: Array, foreground: Array, sums: Array) -> None:
    block = x // QUALITY_BLOCK_SIZE
    if foreground[n, y, block] == 0.0:
        return
    mean, below_mean, cube_sum = to_float32(sums[n, SUM, y, block]) * (1.0 / to_float32(QUALITY_BLOCK_AREA)), 0.0, 0.0
    for row in range(y * QUALITY_BLOCK_SIZE, (y + 1) * QUALITY_BLOCK_SIZE):
        level = load(images[n], row, x)
        below_mean += to_float32(level <= mean)
        cube_sum += (level - mean) * (level - mean) * (level - mean)
    scatter_add(sums[n, BELOW_MEAN_COUNT, y], block, floor_to_int32(below_mean))
    scatter_add(sums[n, CUBE_SUM, y], block, floor_to_int32(cube_sum * (1.0 / CUBE_DIVISOR) + 0.5))


@kernel
def _compute_feature_maps(n: int, y: int, x: int, foreground: Array, sums: Array, maps: Array) -> None:
    inverse_area = 1.0 / to_float32(QUALITY_BLOCK_AREA)
    mean = load(sums[n, SUM], y, x) * inverse_area
    variance = maximum(load(sums[n, SQUARE_SUM], y, x) * inverse_area - mean * mean, 0.0)
    std = sqrt(variance + 1.0)
    skewness = load(sums[n, CUBE_SUM], y, x) * (CUBE_DIVISOR * inverse_area) / (std * std * std)
    store(maps[n, 0], y, x, load(foreground[n], y, x))
    store(maps[n, 1], y, x, mean)
    store(maps[n, 2], y, x, variance)
    store(maps[n, 3], y, x, load(sums[n, BELOW_MEAN_COUNT], y, x) * inverse_area)
    store(maps[n, 4], y, x, clip(skewness, -2.0, 2.0))


def compute_block_statistics(images: Array, foreground_probability: Array) -> BlockStatistics:
    count, height, width = images.shape
    rows, columns = max(height // QUALITY_BLOCK_SIZE, 1), max(width // QUALITY_BLOCK_SIZE, 1)
    statistics = BlockStatistics(
        empty(images, (count, rows, columns)), empty(images, (count, 1 + len(BLOCK_FEATURES), rows, columns))
    )
    with fuse_launches():
        _mark_foreground((count, rows, columns), foreground_probability, height, width, statistics.foreground)
        grid, sums = (count, rows, columns * QUALITY_BLOCK_SIZE), zeros(images, (count, 4, rows, columns), np.int32)
        _sum_levels(grid, images, statistics.foreground, sums)
        _sum_deviations(grid, images, statistics.foreground, sums)
        _compute_feature_maps((count, rows, columns), statistics.foreground, sums, statistics.maps)
    return statistics
