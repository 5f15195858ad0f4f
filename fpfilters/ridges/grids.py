"""The three grids of the ridge stages, and conversions between them.

Full resolution, (N, H, W), is approximately 500 dpi. The ridge period there is at least 5 pixels, so ridges are still
resolved at half resolution, (N, h, w), where a 2-D filter costs 1/16. Slowly varying quantities are block maps, (N,
rows, columns), with one value per 8 x 8 full-resolution pixels.
"""

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import halve_angle
from fpfilters.backend.primitives import (
    NEAREST,
    IntVector,
    Neighborhood,
    Vector,
    gather,
    get_columns,
    get_strided_neighborhood,
    load_adjacent,
    load_offset,
    store,
    to_float32,
)
from fpfilters.imaging.interpolation import interpolate_linear
from fpfilters.imaging.resample import resample

DOWNSAMPLING_FACTOR = 2
"""Full-resolution pixels per half-resolution pixel."""
HALF_RES_GAIN = 64.0
"""Sum of the taps of `downsample_by_2`."""
HALF_RES_BLOCK_SIZE = 4
BLOCK_SIZE = DOWNSAMPLING_FACTOR * HALF_RES_BLOCK_SIZE
"""Side of a block in full-resolution pixels."""


def _apply_binomial_filter(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    return 3.0 * (b + c) + (a + d)


def _downsample_row(neighborhood: Neighborhood, row: int) -> Vector:
    return _apply_binomial_filter(
        load_offset(neighborhood, row, -1),
        load_offset(neighborhood, row, 0),
        load_offset(neighborhood, row, 1),
        load_offset(neighborhood, row, 2),
    )


@kernel
def _downsample(n: int, y: int, x: int, images: Array, output: Array) -> None:
    neighborhood = get_strided_neighborhood(
        images[n], BLOCK_SIZE * y, x, (-1, BLOCK_SIZE), (-1, 2), NEAREST, DOWNSAMPLING_FACTOR
    )
    above, upper = _downsample_row(neighborhood, -1), _downsample_row(neighborhood, 0)
    for row in range(HALF_RES_BLOCK_SIZE):
        lower = _downsample_row(neighborhood, DOWNSAMPLING_FACTOR * row + 1)
        below = _downsample_row(neighborhood, DOWNSAMPLING_FACTOR * row + 2)
        store(output[n], HALF_RES_BLOCK_SIZE * y + row, x, _apply_binomial_filter(above, upper, lower, below))
        above, upper = lower, below


def downsample_by_2(images: Array) -> Array:
    """Downsample with the binomial filter [1, 3, 3, 1]. The result is scaled by HALF_RES_GAIN, and int16 for uint8."""
    (count, height, width), dtype = images.shape, np.int16 if images.dtype == np.uint8 else np.float32
    output = empty(
        images, (count, ceil_divide(height, DOWNSAMPLING_FACTOR), ceil_divide(width, DOWNSAMPLING_FACTOR)), dtype
    )
    _downsample((count, ceil_divide(height, BLOCK_SIZE), output.shape[2]), images, output)
    return output


@kernel
def _pool_columns(n: int, y: int, x: int, column_sums: Array, output: Array) -> None:
    neighborhood = get_strided_neighborhood(
        column_sums[n], y, x, (0, 0), (0, HALF_RES_BLOCK_SIZE - 1), NEAREST, HALF_RES_BLOCK_SIZE
    )
    total = 0.0
    for column in range(HALF_RES_BLOCK_SIZE):
        total += load_offset(neighborhood, 0, column)
    store(output[n], y, x, total * (1 / 16))


def allocate_column_sums(signal: Array, *channel_count: int) -> Array:
    """Allocate (N, *channel_count, rows, w) for the sums of each half-resolution column over one block row."""
    count, height, width = signal.shape
    return empty(signal, (count, *channel_count, ceil_divide(height, HALF_RES_BLOCK_SIZE), width))


def compute_block_means(column_sums: Array) -> Array:
    """Reduce the result of `allocate_column_sums`, once filled, to the mean of each block."""
    flat = column_sums.reshape(-1, *column_sums.shape[-2:])
    output = empty(column_sums, (*flat.shape[:2], ceil_divide(flat.shape[2], HALF_RES_BLOCK_SIZE)))
    _pool_columns(output.shape, flat, output)
    return output.reshape(*column_sums.shape[:-1], -1)


def interpolate_block_map(block_map: Array, y: int, x: int) -> Vector:
    """Kernel function: interpolate `block_map` bilinearly at the half-resolution pixel (y, x)."""
    above, y_fraction = (y - 2) >> 2, to_float32((y - 2) & 3) * 0.25 + 0.125
    upper_left, upper_right = load_adjacent(block_map, above, x, HALF_RES_BLOCK_SIZE)
    lower_left, lower_right = load_adjacent(block_map, above + 1, x, HALF_RES_BLOCK_SIZE)
    left = interpolate_linear(upper_left, lower_left, y_fraction)
    right = interpolate_linear(upper_right, lower_right, y_fraction)
    return interpolate_linear(left, right, to_float32((get_columns(x) + 2) & 3) * 0.25 + 0.125)


def compute_normal_at_corner(orientation_field: Array, row: IntVector, column: IntVector) -> tuple[Vector, Vector]:
    """Kernel function: the unit ridge normal (nx, ny) at the top left corner of block (row, column)."""
    return halve_angle(
        average_at_corner(orientation_field[0], row, column), average_at_corner(orientation_field[1], row, column)
    )


def average_at_corner(block_map: Array, row: IntVector, column: IntVector) -> Vector:
    """Kernel function: the mean of the four blocks that meet at the top left corner of block (row, column)."""
    total = 0.0
    for index in range(4):
        total += gather(block_map, row - (index >> 1), column - (index & 1))
    return 0.25 * total


def upsample_block_map(block_map: Array, resampled_shape: tuple[int, int], shape: tuple[int, int]) -> Array:
    """Interpolate block maps, computed on images of `resampled_shape`, to (N, *shape)."""
    return resample(block_map, shape, (resampled_shape[0] / BLOCK_SIZE, resampled_shape[1] / BLOCK_SIZE))
