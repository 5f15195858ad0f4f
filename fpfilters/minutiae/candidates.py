"""Minutia candidates, as phase singularities of the filtered ridge signal (Larkin and Fletcher, 2007).

The signal and its derivative across the ridges form a complex field whose phase advances by 2 pi per ridge. Where a
ridge or a valley ends, both are 0, and the phase winds once around that point. The sign of the winding determines the
side that has the additional ridge, so neither binarization nor thinning is needed.
"""

from typing import NamedTuple

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import PI, halve_angle
from fpfilters.backend.primitives import (
    NEAREST,
    Vector,
    any_lane,
    get_neighborhood,
    load,
    store,
    to_float32,
    where,
)
from fpfilters.imaging.gradients import UNIT_OFFSET_RANGE, compute_derivative
from fpfilters.imaging.interpolation import gather_corners, sample_bilinear
from fpfilters.minutiae.compaction import (
    COLUMN,
    ROW,
    WORD_BITS,
    allocate_bitmap,
    is_group_used,
    is_slot_used,
    list_points,
)
from fpfilters.minutiae.zeros import Corners, compute_winding_number, evaluate_bilinear, locate_zero
from fpfilters.ridges.grids import HALF_RES_BLOCK_SIZE, interpolate_block_map
from fpfilters.ridges.spectral_voting import COS2, SIN2
from fpfilters.ridges.steered_gabor import WAVENUMBER

MIN_FOREGROUND_PROBABILITY = 0.1
"""Foreground probability below which there are no candidates."""

DERIVATIVE, NORMAL_X, NORMAL_Y = range(3)

Y, X, DIRECTION_Y, DIRECTION_X, POLARITY, PERIOD = range(6)
"""Rows of `Candidates.table`. Lengths are in half-resolution pixels. POLARITY is 1 for an ending and otherwise -1."""


class Candidates(NamedTuple):
    table: Array
    """(N, 6, capacity), sorted by the integer part of X. Unused slots are uninitialized."""
    counts: Array
    """See `PointList`."""


@kernel
def _differentiate_across_ridges(
    n: int, y: int, x: int, signal: Array, orientation_field: Array, probability: Array, output: Array
) -> None:
    is_active, nx, ny, derivative = (
        interpolate_block_map(probability[n], y, x) > MIN_FOREGROUND_PROBABILITY,
        0.0,
        0.0,
        0.0,
    )
    if any_lane(is_active):
        nx, ny = halve_angle(
            interpolate_block_map(orientation_field[n, COS2], y, x),
            interpolate_block_map(orientation_field[n, SIN2], y, x),
        )
        neighborhood = get_neighborhood(signal[n], y, x, UNIT_OFFSET_RANGE, UNIT_OFFSET_RANGE, NEAREST)
        derivative = nx * compute_derivative(neighborhood, 0, 1) + ny * compute_derivative(neighborhood, 1, 0)
    store(output[n, DERIVATIVE], y, x, where(is_active, derivative, 0.0))
    store(output[n, NORMAL_X], y, x, where(is_active, nx, 0.0))
    store(output[n, NORMAL_Y], y, x, where(is_active, ny, 0.0))


def _load_corners(plane: Array, y: int, x: int) -> Corners:
    return load(plane, y, x), load(plane, y, x + 1), load(plane, y + 1, x), load(plane, y + 1, x + 1)


def _align_derivatives(derivatives: Corners, nx: Corners, ny: Corners) -> Corners:
    """Return the derivatives for normals that have the sign of the top left one."""
    return (
        derivatives[0],
        where(nx[0] * nx[1] + ny[0] * ny[1] < 0.0, -derivatives[1], derivatives[1]),
        where(nx[0] * nx[2] + ny[0] * ny[2] < 0.0, -derivatives[2], derivatives[2]),
        where(nx[0] * nx[3] + ny[0] * ny[3] < 0.0, -derivatives[3], derivatives[3]),
    )


@kernel
def _flag_singular_cells(n: int, y: int, x: int, signal: Array, derivatives: Array, bitmap: Array) -> None:
    word = 0.0
    for bit in range(WORD_BITS):
        row = WORD_BITS * y + bit
        across = _load_corners(derivatives[n, DERIVATIVE], row, x)
        # The derivative is 0 in the background and outside the image.
        is_active = (across[0] != 0.0) & (across[1] != 0.0) & (across[2] != 0.0) & (across[3] != 0.0)
        if any_lane(is_active):
            nx, ny = _load_corners(derivatives[n, NORMAL_X], row, x), _load_corners(derivatives[n, NORMAL_Y], row, x)
            winding = compute_winding_number(_load_corners(signal[n], row, x), _align_derivatives(across, nx, ny))
            word += where(is_active & (winding != 0.0), to_float32(1 << bit), 0.0)
    store(bitmap[n], y, x, word)


def sample_block_map(block_map: Array, y: Vector, x: Vector) -> Vector:
    """Kernel function: interpolate `block_map` at the fractional half-resolution position (y, x)."""
    scale = 1.0 / to_float32(HALF_RES_BLOCK_SIZE)
    return sample_bilinear(block_map, (y + 0.5) * scale - 0.5, (x + 0.5) * scale - 0.5)


@kernel
def _measure_candidates(
    n: int,
    y: int,
    x: int,
    positions: Array,
    counts: Array,
    signal: Array,
    derivatives: Array,
    orientation_field: Array,
    table: Array,
) -> None:
    if not is_group_used(counts, n, x):
        return
    is_used = is_slot_used(counts, n, x)
    row, column = where(is_used, load(positions[n], ROW, x), 0.0), where(is_used, load(positions[n], COLUMN, x), 0.0)
    values = gather_corners(signal[n], row, column)[0]
    nx = gather_corners(derivatives[n, NORMAL_X], row, column)[0]
    ny = gather_corners(derivatives[n, NORMAL_Y], row, column)[0]
    across = _align_derivatives(gather_corners(derivatives[n, DERIVATIVE], row, column)[0], nx, ny)
    y_fraction, x_fraction = locate_zero(values, across)
    winding = where(compute_winding_number(values, across) > 0.0, 1.0, -1.0)
    direction_y, direction_x = winding * nx[0], -winding * ny[0]
    _, dy, dx = evaluate_bilinear(values, y_fraction, x_fraction)
    wavenumber = sample_block_map(orientation_field[n, WAVENUMBER], row + y_fraction, column + x_fraction)
    store(table[n], Y, x, where(is_used, row + y_fraction, 0.0))
    store(table[n], X, x, where(is_used, column + x_fraction, 0.0))
    store(table[n], DIRECTION_Y, x, where(is_used, direction_y, 0.0))
    store(table[n], DIRECTION_X, x, where(is_used, direction_x, 0.0))
    # Ridges are negative, so the signal decreases along the direction of an ending.
    store(table[n], POLARITY, x, where(is_used, where(dy * direction_y + dx * direction_x < 0.0, 1.0, -1.0), 0.0))
    store(table[n], PERIOD, x, where(is_used, 2.0 * PI / wavenumber, 0.0))


def find_candidates(signal: Array, orientation_field: Array, probability: Array, capacity: int) -> Candidates:
    """Return the phase singularities of the (N, h, w) filtered `signal` where the foreground is probable."""
    count, height, width = signal.shape
    derivatives, bitmap = empty(signal, (count, 3, height, width)), allocate_bitmap(signal, signal.shape)
    _differentiate_across_ridges(signal.shape, signal, orientation_field, probability, derivatives)
    _flag_singular_cells(bitmap.shape, signal, derivatives, bitmap)
    points, table = list_points(bitmap, capacity), empty(signal, (count, PERIOD + 1, capacity))
    _measure_candidates((count, 1, capacity), *points, signal, derivatives, orientation_field, table)
    return Candidates(table, points.counts)
