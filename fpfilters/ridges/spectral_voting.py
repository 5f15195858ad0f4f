"""Dominant orientation and frequency of each block, as a weighted mean over the bins of its local spectrum.

Noise spreads over approximately 90 bins and ridges concentrate in two or three. Weighting by the squared power
therefore isolates the ridges where gradient methods, which sum all frequencies, fail.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from fpfilters.backend import Array, Table, empty, kernel, zeros
from fpfilters.backend.math_functions import TINY, length
from fpfilters.backend.primitives import (
    ZERO,
    Vector,
    get_neighborhood,
    load,
    load_offset,
    maximum,
    sqrt,
    store,
)
from fpfilters.imaging.gaussian import normalized_gaussian_blur
from fpfilters.ridges.grids import DOWNSAMPLING_FACTOR
from fpfilters.ridges.local_spectrum import BIN_ANGLES, BIN_COUNT, BIN_WAVENUMBERS, POWER_SCALE, LocalSpectra

TYPICAL_WAVENUMBER = 2 * math.pi * DOWNSAMPLING_FACTOR / 9.5
"""Radians per half-resolution pixel, for a period of 9.5 pixels at 500 dpi."""

# log_frequency = log(wavenumber / TYPICAL_WAVENUMBER). A frequency prior (a, b) multiplies the squared power of a bin
# by exp(a * log_frequency + b * log_frequency ** 2).
INITIAL_FREQUENCY_PRIOR = (3.05, -6.1)
"""Favors fine ridges over the low-frequency blotches of wet prints."""
GUIDED_FREQUENCY_PRIOR = (0.5, 9.3)
"""Compensates for the truncation at the passband limits, which biases the estimate toward the center."""
ORIENTATION_PRIOR_STRENGTH, LOG_FREQUENCY_PRIOR_STD = 3.6, 0.183
"""The guided passes multiply each bin by approximately
exp(ORIENTATION_PRIOR_STRENGTH * prior_coherence * (cos(2 * angle_difference) - 1))
* exp(-0.5 * (log_frequency_difference / LOG_FREQUENCY_PRIOR_STD) ** 2).
"""
INITIAL_HALF_WEIGHT_POWER, GUIDED_HALF_WEIGHT_POWER = 1.6, 0.1
"""weight = power / (power + half_weight_power). The guided passes weight weak and strong blocks almost equally."""
HALF_CONFIDENCE_WEIGHT = 0.35
"""confidence = weight * (coherence * weight / (weight + HALF_CONFIDENCE_WEIGHT)) ** 8."""
COS2, SIN2, WEIGHT = range(3)
"""Channels of `SpectralVotes.orientations`. The doubled-angle vector of the normal is premultiplied by WEIGHT."""
CONFIDENCE, LOG_FREQUENCY, LOG_FREQUENCY_SQUARED = range(3)
"""Channels of `SpectralVotes.log_frequencies`. Both moments are premultiplied by CONFIDENCE."""


@cache
def _compute_bin_table(frequency_prior: tuple[float, float]) -> Table:
    """Return (BIN_COUNT, 5): cos(2 * angle), sin(2 * angle), log frequency, its square, and the prior weight."""
    linear, quadratic = frequency_prior
    log_frequency, doubled_angle = np.log(BIN_WAVENUMBERS / TYPICAL_WAVENUMBER), 2 * BIN_ANGLES
    prior = np.exp(linear * log_frequency + quadratic * log_frequency**2) / POWER_SCALE**2
    columns = [np.cos(doubled_angle), np.sin(doubled_angle), log_frequency, log_frequency**2, prior]
    return Table(np.stack(columns, axis=1))


def load_mean_log_frequency(log_frequencies: Array, y: int, x: int) -> Vector:
    """Kernel function: the confidence-weighted mean log frequency, or 0 where the confidence is 0."""
    return load(log_frequencies[LOG_FREQUENCY], y, x) / (load(log_frequencies[CONFIDENCE], y, x) + TINY)


def load_log_frequency_std(log_frequencies: Array, y: int, x: int) -> Vector:
    """Kernel function: the confidence-weighted standard deviation of the smoothed log frequencies."""
    mean = load_mean_log_frequency(log_frequencies, y, x)
    mean_square = load(log_frequencies[LOG_FREQUENCY_SQUARED], y, x) / (load(log_frequencies[CONFIDENCE], y, x) + TINY)
    return sqrt(maximum(mean_square - mean * mean, 0.0))


def _raise_to_eighth_power(value: Vector) -> Vector:
    # Avoids denormals, which are slow.
    value = maximum(value, 0.01)
    for _ in range(3):
        value *= value
    return value


@kernel
def _accumulate_votes(
    n: int,
    y: int,
    x: int,
    spectra: Array,
    bin_table: Array,
    prior_orientations: Array,
    prior_log_frequencies: Array,
    prior_strength: float,
    frequency_precision: float,
    half_weight_power: float,
    half_confidence_weight: float,
    orientations: Array,
    log_frequencies: Array,
    amplitude: Array,
) -> None:
    """Average the bins of each block. The prior exp(s) is approximated by (1 + s / 8) ** 8."""
    prior_scale = prior_strength / 8.0 / (load(prior_orientations[n, WEIGHT], y, x) + 0.005)
    prior_cos2 = prior_scale * load(prior_orientations[n, COS2], y, x)
    prior_sin2 = prior_scale * load(prior_orientations[n, SIN2], y, x)
    prior_mean = load_mean_log_frequency(prior_log_frequencies[n], y, x)
    constant_term = 1.0 - length(prior_cos2, prior_sin2) - frequency_precision * prior_mean * prior_mean
    linear_term = 2.0 * frequency_precision * prior_mean
    cos2, sin2, power, log_frequency = 0.0, 0.0, TINY, 0.0
    powers = get_neighborhood(spectra[n, y], 0, x, (0, BIN_COUNT - 1), (0, 0), ZERO)
    for index in range(BIN_COUNT):
        value = load_offset(powers, index, 0)
        value *= value * bin_table[index, 4]
        if frequency_precision > 0.0:
            similarity = constant_term + prior_cos2 * bin_table[index, 0] + prior_sin2 * bin_table[index, 1]
            value *= _raise_to_eighth_power(
                similarity + linear_term * bin_table[index, 2] - frequency_precision * bin_table[index, 3]
            )
        cos2 += value * bin_table[index, 0]
        sin2 += value * bin_table[index, 1]
        power += value
        log_frequency += value * bin_table[index, 2]
    weight, coherence = sqrt(power) / (sqrt(power) + half_weight_power), length(cos2, sin2) / power
    confidence = weight * _raise_to_eighth_power(coherence * weight / (weight + half_confidence_weight))
    weight *= sqrt(coherence + 0.01)
    store(amplitude[n], y, x, sqrt(sqrt(power)))
    store(orientations[n, COS2], y, x, weight * (cos2 / power))
    store(orientations[n, SIN2], y, x, weight * (sin2 / power))
    store(orientations[n, WEIGHT], y, x, weight)
    store(log_frequencies[n, CONFIDENCE], y, x, confidence)
    log_frequency /= power
    store(log_frequencies[n, LOG_FREQUENCY], y, x, confidence * log_frequency)
    store(log_frequencies[n, LOG_FREQUENCY_SQUARED], y, x, confidence * log_frequency * log_frequency)


class SpectralVotes(NamedTuple):
    """The dominant orientation and frequency per block, as two (N, 3, rows, columns) arrays that average linearly."""

    orientations: Array
    log_frequencies: Array

    def smooth(self, orientation_sigma: float, frequency_sigma: float) -> "SpectralVotes":
        return SpectralVotes(
            normalized_gaussian_blur(self.orientations, orientation_sigma),
            normalized_gaussian_blur(self.log_frequencies, frequency_sigma),
        )


def compute_votes(spectra: LocalSpectra, prior: SpectralVotes | None = None) -> tuple[SpectralVotes, Array]:
    """Return the votes and the block map of their spectral amplitude.

    `prior` holds the smoothed votes of a previous pass. Bins that agree with it receive a higher weight.
    """
    grid, powers = spectra.grid, spectra.powers
    shape = (grid[0], 3, *grid[1:])
    votes, amplitude = SpectralVotes(empty(powers, shape), empty(powers, shape)), empty(powers, grid)
    if prior is None:
        no_prior = zeros(powers, (grid[0], 3, 1, 1))  # Loads outside a plane are 0 too.
        prior = SpectralVotes(no_prior, no_prior)
        table, precision, half_weight_power = (
            _compute_bin_table(INITIAL_FREQUENCY_PRIOR),
            0.0,
            INITIAL_HALF_WEIGHT_POWER,
        )
    else:
        table, half_weight_power = _compute_bin_table(GUIDED_FREQUENCY_PRIOR), GUIDED_HALF_WEIGHT_POWER
        precision = 1 / (16 * LOG_FREQUENCY_PRIOR_STD**2)
    constants = ORIENTATION_PRIOR_STRENGTH, precision, half_weight_power, HALF_CONFIDENCE_WEIGHT
    _accumulate_votes(grid, powers, table.to_device(powers), *prior, *constants, *votes, amplitude)
    return votes, amplitude
