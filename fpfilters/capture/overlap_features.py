"""Local evidence of a second impression, for each cell of 2 x 2 blocks. Refit the model after any change.

Creases and noise also have power away from the ridge orientation. Only a second set of ridges has a narrow peak near
the ridge frequency, at an orientation that the neighboring cells share. Nearly parallel ridges instead widen the main
peak, and their beats modulate the contrast.
"""

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, Table, empty, fuse_launches, kernel
from fpfilters.backend.math_functions import clip, exp, length, log
from fpfilters.backend.primitives import (
    NEAREST,
    ZERO,
    Vector,
    any_lane,
    get_neighborhood,
    get_strided_neighborhood,
    load,
    load_offset,
    maximum,
    minimum,
    sqrt,
    store,
)
from fpfilters.imaging.gaussian import normalized_gaussian_blur
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.local_spectrum import BIN_ANGLES, BIN_COUNT, BIN_WAVENUMBERS, POWER_SCALE, SPARSE_STEP
from fpfilters.ridges.normalization import NOISE_FLOOR_ENERGY
from fpfilters.ridges.spectral_voting import COS2, SIN2
from fpfilters.ridges.steered_gabor import WAVENUMBER

CELL_SIZE = SPARSE_STEP
"""In blocks. A cell has one spectrum, that of its first block."""
NARROW_SIGMA, WIDE_SIGMA = 0.55, 1.2
"""Gaussian sigmas in cells."""
MAX_ALIGNMENT, ALIGNMENT_SLOPE = 0.8, 1.6
"""A bin's off-axis weight rises from 0 at cos(2 * angle to the ridge normal) = MAX_ALIGNMENT, with this slope, to 1."""
PEAK_WINDOW_CURVATURE, BAND_WINDOW_CURVATURE = 3.3, 11.0
"""Of the parabolic windows 1 - curvature * offset ** 2, where the offset is log(bin frequency / ridge frequency)."""
MIN_HIGH_OFFSET = 0.15
FEATURE_COUNT = 23

PEAK_COS2, PEAK_SIN2, PEAK_POWER = range(3)
"""Channels of the second peak: its doubled-angle vector and its power, from the squared off-axis bins."""
LOW_COS2, LOW_SIN2, BAND_COS2, BAND_SIN2, HIGH_COS2, HIGH_SIN2 = range(6)
"""Channels of the context: the off-axis vectors below the ridge frequency (creases), at it, and above it."""
BAND_SUM, OFF_AXIS_SUM, PEAK_OFFSET, MAIN_POWER, MAIN_OFFSET, MAIN_BANDWIDTH, MAIN_SPREAD = range(6, 13)
"""MAIN is the peak of the ridges. Its last three channels are moments of the offset and of 1 - alignment."""
FOREGROUND, CURVATURE, RATIO, RATIO_SQUARED, LOG_ENERGY, LOG_ENERGY_SQUARED, LEVEL, LEVEL_LOG_ENERGY = range(13, 21)
"""Moments of block maps. RATIO is the passband energy ratio, and LEVEL the brightness."""

_BIN_TABLE = Table(np.column_stack([np.cos(2 * BIN_ANGLES), np.sin(2 * BIN_ANGLES), np.log(BIN_WAVENUMBERS)]))


def load_cell(block_map: Array, y: int, x: int, dy: int, dx: int) -> Vector:
    """Kernel function: load block (dy, dx) of cell (y, x)."""
    cell = get_strided_neighborhood(block_map, CELL_SIZE * y, x, (0, 1), (0, 1), NEAREST, CELL_SIZE)
    return load_offset(cell, dy, dx)


@kernel
def _measure_spectra(
    n: int,
    y: int,
    x: int,
    spectra: Array,
    bin_table: Array,
    orientation_field: Array,
    probability: Array,
    peak: Array,
    context: Array,
) -> None:
    """All channels are premultiplied by the foreground probability."""
    foreground = load_cell(probability[n], y, x, 0, 0)
    peak_cos2, peak_sin2, peak_power, peak_offset, total_power = 0.0, 0.0, 0.0, 0.0, 0.0
    low_cos2, low_sin2, band_cos2, band_sin2, high_cos2, high_sin2 = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    band_sum, off_axis_sum, main_offset, main_bandwidth, main_spread = 0.0, 0.0, 0.0, 0.0, 0.0
    if any_lane(foreground > 0.0):
        ridge_cos2 = load_cell(orientation_field[n, COS2], y, x, 0, 0)
        ridge_sin2 = load_cell(orientation_field[n, SIN2], y, x, 0, 0)
        inverse_length = 1.0 / length(ridge_cos2, ridge_sin2)
        log_wavenumber = log(load_cell(orientation_field[n, WAVENUMBER], y, x, 0, 0))
        powers = get_neighborhood(spectra[n, y], 0, x, (0, BIN_COUNT - 1), (0, 0), ZERO)
        for index in range(BIN_COUNT):
            value, offset = load_offset(powers, index, 0), bin_table[index, 2] - log_wavenumber
            cos2, sin2 = bin_table[index, 0], bin_table[index, 1]
            alignment = (ridge_cos2 * cos2 + ridge_sin2 * sin2) * inverse_length
            off_axis = value * clip(ALIGNMENT_SLOPE * (MAX_ALIGNMENT - alignment), 0.0, 1.0)
            total_power += value * value
            off_axis_sum += off_axis
            main_offset += (value - off_axis) * offset
            main_bandwidth += (value - off_axis) * offset * offset
            main_spread += (value - off_axis) * (1.0 - alignment)
            vote = value * off_axis * maximum(1.0 - PEAK_WINDOW_CURVATURE * offset * offset, 0.0)
            peak_cos2, peak_sin2 = peak_cos2 + vote * cos2, peak_sin2 + vote * sin2
            peak_power, peak_offset = peak_power + vote, peak_offset + vote * offset
            vote = off_axis * maximum(1.0 - BAND_WINDOW_CURVATURE * offset * offset, 0.0)
            band_cos2, band_sin2, band_sum = band_cos2 + vote * cos2, band_sin2 + vote * sin2, band_sum + vote
            vote = off_axis * minimum(offset, 0.0)
            low_cos2, low_sin2 = low_cos2 - vote * cos2, low_sin2 - vote * sin2
            vote = off_axis * maximum(offset - MIN_HIGH_OFFSET, 0.0)
            high_cos2, high_sin2 = high_cos2 + vote * cos2, high_sin2 + vote * sin2
    weight = foreground * (1.0 / POWER_SCALE)
    # The squared powers are divided by their root, which restores the unit of a power.
    peak_weight = weight / sqrt(peak_power + 1.0)
    store(peak[n, PEAK_COS2], y, x, peak_weight * peak_cos2)
    store(peak[n, PEAK_SIN2], y, x, peak_weight * peak_sin2)
    store(peak[n, PEAK_POWER], y, x, peak_weight * peak_power)
    store(context[n, PEAK_OFFSET], y, x, peak_weight * peak_offset)
    store(context[n, LOW_COS2], y, x, weight * low_cos2)
    store(context[n, LOW_SIN2], y, x, weight * low_sin2)
    store(context[n, BAND_COS2], y, x, weight * band_cos2)
    store(context[n, BAND_SIN2], y, x, weight * band_sin2)
    store(context[n, HIGH_COS2], y, x, weight * high_cos2)
    store(context[n, HIGH_SIN2], y, x, weight * high_sin2)
    store(context[n, BAND_SUM], y, x, weight * band_sum)
    store(context[n, OFF_AXIS_SUM], y, x, weight * off_axis_sum)
    store(context[n, MAIN_POWER], y, x, weight * sqrt(maximum(total_power - peak_power, 0.0)))
    store(context[n, MAIN_OFFSET], y, x, weight * main_offset)
    store(context[n, MAIN_BANDWIDTH], y, x, weight * main_bandwidth)
    store(context[n, MAIN_SPREAD], y, x, weight * main_spread)


@kernel
def _measure_block_moments(
    n: int,
    y: int,
    x: int,
    probability: Array,
    curvature: Array,
    passband_energy_ratio: Array,
    energy: Array,
    brightness: Array,
    context: Array,
) -> None:
    """Store the means over a cell's blocks, premultiplied by the foreground probability."""
    curvature_sum, ratio_sum, ratio_squares, energy_sum, energy_squares = 0.0, 0.0, 0.0, 0.0, 0.0
    level_sum, product_sum = 0.0, 0.0
    for index in range(CELL_SIZE * CELL_SIZE):
        dy, dx = index >> 1, index & 1
        ratio, level = load_cell(passband_energy_ratio[n], y, x, dy, dx), load_cell(brightness[n], y, x, dy, dx)
        log_energy = log(load_cell(energy[n], y, x, dy, dx) + NOISE_FLOOR_ENERGY)
        curvature_sum += load_cell(curvature[n], y, x, dy, dx)
        ratio_sum, ratio_squares = ratio_sum + ratio, ratio_squares + ratio * ratio
        energy_sum, energy_squares = energy_sum + log_energy, energy_squares + log_energy * log_energy
        level_sum, product_sum = level_sum + level, product_sum + level * log_energy
    foreground = load_cell(probability[n], y, x, 0, 0)
    weight = 0.25 * foreground
    store(context[n, FOREGROUND], y, x, foreground)
    store(context[n, CURVATURE], y, x, weight * curvature_sum)
    store(context[n, RATIO], y, x, weight * ratio_sum)
    store(context[n, RATIO_SQUARED], y, x, weight * ratio_squares)
    store(context[n, LOG_ENERGY], y, x, weight * energy_sum)
    store(context[n, LOG_ENERGY_SQUARED], y, x, weight * energy_squares)
    store(context[n, LEVEL], y, x, weight * level_sum)
    store(context[n, LEVEL_LOG_ENERGY], y, x, weight * product_sum)


def _load_mean(context: Array, channel: int, y: int, x: int) -> Vector:
    """Kernel function: undo the premultiplication by the foreground probability."""
    return load(context[channel], y, x) / maximum(load(context[FOREGROUND], y, x), 1e-3)


def _load_covariance(context: Array, first: int, second: int, product: int, y: int, x: int) -> Vector:
    return _load_mean(context, product, y, x) - _load_mean(context, first, y, x) * _load_mean(context, second, y, x)


@kernel
def _combine_features(
    n: int, y: int, x: int, narrow: Array, wide: Array, contexts: Array, orientation_field: Array, features: Array
) -> None:
    context, output = contexts[n], features[n, y]
    scale = 1.0 / maximum(load(context[FOREGROUND], y, x), 1e-3)
    cos2, sin2 = load(wide[n, PEAK_COS2], y, x), load(wide[n, PEAK_SIN2], y, x)
    magnitude, power = length(cos2, sin2), load(wide[n, PEAK_POWER], y, x) + 1e-4
    narrow_magnitude = length(load(narrow[n, PEAK_COS2], y, x), load(narrow[n, PEAK_SIN2], y, x))
    ridge_cos2 = load_cell(orientation_field[n, COS2], y, x, 0, 0)
    ridge_sin2 = load_cell(orientation_field[n, SIN2], y, x, 0, 0)
    coherence = length(ridge_cos2, ridge_sin2)
    low_projection = cos2 * load(context[LOW_COS2], y, x) + sin2 * load(context[LOW_SIN2], y, x)
    ratio_variance = _load_covariance(context, RATIO, RATIO, RATIO_SQUARED, y, x)
    energy_variance = _load_covariance(context, LOG_ENERGY, LOG_ENERGY, LOG_ENERGY_SQUARED, y, x)
    covariance = _load_covariance(context, LEVEL, LOG_ENERGY, LEVEL_LOG_ENERGY, y, x)
    store(output, 0, x, sqrt(scale * magnitude))
    store(output, 1, x, magnitude / power)
    store(output, 2, x, sqrt(scale * narrow_magnitude))
    store(output, 3, x, narrow_magnitude / (load(narrow[n, PEAK_POWER], y, x) + 1e-4))
    store(output, 4, x, power / (load(context[OFF_AXIS_SUM], y, x) + 1e-3))
    store(output, 5, x, load(context[PEAK_OFFSET], y, x) / power)
    store(output, 6, x, (cos2 * ridge_cos2 + sin2 * ridge_sin2) / ((magnitude + 1e-4) * coherence))
    store(output, 7, x, clip(low_projection / ((magnitude + 1e-4) * power), -2.0, 2.0))
    store(output, 8, x, sqrt(scale * length(load(context[BAND_COS2], y, x), load(context[BAND_SIN2], y, x))))
    store(output, 9, x, scale * length(load(context[HIGH_COS2], y, x), load(context[HIGH_SIN2], y, x)))
    store(output, 10, x, sqrt(_load_mean(context, MAIN_POWER, y, x)))
    store(output, 11, x, sqrt(_load_mean(context, BAND_SUM, y, x)))
    store(output, 12, x, sqrt(_load_mean(context, OFF_AXIS_SUM, y, x)))
    store(output, 13, x, _load_mean(context, MAIN_OFFSET, y, x))
    store(output, 14, x, _load_mean(context, MAIN_BANDWIDTH, y, x))
    store(output, 15, x, _load_mean(context, MAIN_SPREAD, y, x))
    store(output, 16, x, _load_mean(context, RATIO, y, x))
    store(output, 17, x, sqrt(_load_mean(context, CURVATURE, y, x)))
    store(output, 18, x, sqrt(abs(ratio_variance) + 1e-4))
    store(output, 19, x, sqrt(abs(energy_variance) + 1e-2))
    store(output, 20, x, covariance * exp(-0.5 * _load_mean(context, LOG_ENERGY, y, x)))
    store(output, 21, x, load(context[FOREGROUND], y, x))
    store(output, 22, x, coherence)


def compute_overlap_features(field: RidgeField, curvature: Array) -> Array:
    """Return (N, cell rows, FEATURE_COUNT, cell columns), given the block map of `measurements.compute_curvature`."""
    probability, normalized = field.foreground_probability, field.normalized
    rows, columns = (ceil_divide(side, CELL_SIZE) for side in probability.shape[1:])
    count, grid = len(probability), (len(probability), rows, columns)
    peak = empty(probability, (count, PEAK_POWER + 1, rows, columns))
    context = empty(probability, (count, LEVEL_LOG_ENERGY + 1, rows, columns))
    features, bin_table = empty(probability, (count, rows, FEATURE_COUNT, columns)), _BIN_TABLE.to_device(probability)
    ratio = field.prefilter.passband_energy_ratio
    with fuse_launches():
        _measure_spectra(grid, field.sparse_spectra, bin_table, field.orientation_field, probability, peak, context)
        _measure_block_moments(grid, probability, curvature, ratio, normalized.energy, normalized.brightness, context)
    with fuse_launches():
        narrow, wide = normalized_gaussian_blur(peak, NARROW_SIGMA), normalized_gaussian_blur(peak, WIDE_SIGMA)
        context = normalized_gaussian_blur(context, WIDE_SIGMA)
        _combine_features(grid, narrow, wide, context, field.orientation_field, features)
    return features
