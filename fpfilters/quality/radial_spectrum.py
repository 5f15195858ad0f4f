"""Olsen, Šmida and Busch's radial power spectrum (RPS) feature."""

import math
from functools import lru_cache

import numpy as np

from fpfilters.backend import Array, Table, empty, get_array_module, kernel, zeros
from fpfilters.backend.arrays import get_fft_module
from fpfilters.backend.math_functions import PI, cos_sin
from fpfilters.backend.primitives import floor_to_int32, get_columns, load, maximum, store, to_float32
from fpfilters.imaging.interpolation import gather_corners, interpolate_linear, sample_bilinear
from fpfilters.imaging.reductions import sum_planes
from fpfilters.quality.block_statistics import BLOCK_FEATURES
from fpfilters.ridges.grids import BLOCK_SIZE

RPS_PASSBAND = (0.06, 0.18)  # Cycles per pixel.
RPS_ANGLE_COUNT = 100
RPS_BIN_COUNT = 10
PATCH_SIZE = 256
"""Side of the analyzed patch in pixels. The sums over the rings would otherwise depend on the image size."""
MID_GRAY = 127.0
MEAN_COLUMN = BLOCK_FEATURES.index("mean")


@kernel
def _compute_moment_maps(n: int, y: int, x: int, probability: Array, output: Array) -> None:
    weight = load(probability[n], y, x)
    store(output[n, 0], y, x, weight)
    store(output[n, 1], y, x, weight * (to_float32(y) + 0.5))
    store(output[n, 2], y, x, weight * (to_float32(get_columns(x)) + 0.5))


def _locate_patch(moments: Array, axis: int) -> int:
    centroid = moments[1 + axis] / max(moments[0], 1.0)
    return floor_to_int32(to_float32(BLOCK_SIZE) * centroid - to_float32(PATCH_SIZE // 2))


@kernel
def _sample_patch(
    n: int, y: int, x: int, images: Array, probability: Array, moments: Array, block_table: Array, output: Array
) -> None:
    """Compute the rows of the patch that lie between the centers of two block rows."""
    top, left = _locate_patch(moments[n], 0), _locate_patch(moments[n], 1)
    block_row, column = (top + BLOCK_SIZE // 2) // BLOCK_SIZE + y, left + get_columns(x)
    block_x = (to_float32(column) + 0.5) * (1.0 / to_float32(BLOCK_SIZE)) - 0.5
    upper = sample_bilinear(probability[n], to_float32(block_row - 1), block_x)
    lower = sample_bilinear(probability[n], to_float32(block_row), block_x)
    for offset in range(BLOCK_SIZE):
        row = block_row * BLOCK_SIZE - BLOCK_SIZE // 2 + offset
        is_inside = (column >= 0) & (column < images.shape[2]) & (row >= 0) & (row < images.shape[1])
        weight = interpolate_linear(upper, lower, (to_float32(offset) + 0.5) * (1.0 / to_float32(BLOCK_SIZE)))
        deviation = load(images[n], row, left + x) - block_table[n, MEAN_COLUMN]
        store(output[n], row - top, x, MID_GRAY + to_float32(is_inside) * weight * deviation)


def extract_foreground_patch(images: Array, foreground_probability: Array, block_table: Array) -> Array:
    """Return (N, PATCH_SIZE, PATCH_SIZE) around the foreground's centroid. Its mean and its background are MID_GRAY."""
    count, rows, columns = foreground_probability.shape
    moment_maps, output = empty(images, (count, 3, rows, columns)), empty(images, (count, PATCH_SIZE, PATCH_SIZE))
    _compute_moment_maps(foreground_probability.shape, foreground_probability, moment_maps)
    grid = (count, PATCH_SIZE // BLOCK_SIZE + 1, PATCH_SIZE)
    _sample_patch(grid, images, foreground_probability, sum_planes(moment_maps), block_table, output)
    return output


@kernel
def _sum_rings(n: int, y: int, x: int, spectrum: Array, first_radius: int, output: Array) -> None:
    """Sum one semicircle per lane. `spectrum` is the half plane x >= 0, with zero frequency in its center row."""
    plane, radius, total = spectrum[n], to_float32(get_columns(x) + first_radius), 0.0
    for step in range(RPS_ANGLE_COUNT):
        cos, sin = cos_sin(PI * (to_float32(step) / to_float32(RPS_ANGLE_COUNT - 1) - 0.5))
        sample_x, sample_y = maximum(radius * cos, 0.0), radius * sin + to_float32(plane.shape[0] // 2)
        corners, y_fraction, x_fraction = gather_corners(plane, sample_y, sample_x)
        # Convex weights round differently from `sample_bilinear`; the "rps" feature is defined by this form.
        upper = (1.0 - x_fraction) * corners[0] + x_fraction * corners[1]
        lower = (1.0 - x_fraction) * corners[2] + x_fraction * corners[3]
        total += interpolate_linear(upper, lower, y_fraction)
    store(output, n, x, total)


@lru_cache(maxsize=8)
def _get_window(side: int) -> Table:
    return Table(np.blackman(side))


def compute_radial_spectrum(images: Array) -> Array:
    """Return (N, bins): the log magnitude spectrum of the windowed image, summed over rings within RPS_PASSBAND."""
    xp, (count, height, width) = get_array_module(images), images.shape
    side = max(height, width)
    first, last = max(math.floor(RPS_PASSBAND[0] * side) - 1, 0), math.ceil(RPS_PASSBAND[1] * side) - 1
    top, left = (side - height) // 2, (side - width) // 2
    window, fft = _get_window(side).to_device(images), get_fft_module(images)
    # Padding to a square with gray is implicit: the window confines a constant to the three lowest frequencies.
    windowed = images - np.float32(MID_GRAY)
    windowed *= window[left : left + width]
    rows = fft.rfft(windowed, side)[..., : last + 2] * window[top : top + height, None]
    spectrum = fft.fft(rows, side, axis=1, overwrite_x=True)
    log_spectrum = xp.log1p(xp.abs(spectrum.take(xp.arange(-last - 1, last + 2) % side, axis=1)))
    rings = zeros(images, (count, last + 1 - first))
    _sum_rings((count, 1, rings.shape[1]), log_spectrum, first, rings)
    if rings.shape[1] <= RPS_BIN_COUNT:
        return rings
    return rings[:, : rings.shape[1] // RPS_BIN_COUNT * RPS_BIN_COUNT].reshape(count, RPS_BIN_COUNT, -1).sum(axis=2)
