"""Estimation of the dominant ridge period of an image of unknown resolution.

A sparse set of locations is sampled on each level of an image pyramid. The spectrum of a patch of ridges has one peak
that holds most of its power, whatever the contrast. Noise spreads over all frequencies, and edges, frames and shading
peak at the lowest. Each location votes for the period of its best peak. `benchmarks/period_estimate.py` measures the
errors.
"""

import math

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, Table, empty, fuse_launches, kernel, scalar_kernel
from fpfilters.backend.math_functions import TINY, exp, log, ramp
from fpfilters.backend.primitives import (
    LANES,
    ZERO,
    IntVector,
    Vector,
    floor_to_int32,
    gather,
    get_columns,
    get_neighborhood,
    load_offset,
    maximum,
    minimum,
    sqrt,
    store,
    to_float32,
    where,
)
from fpfilters.ridges.grids import HALF_RES_GAIN, downsample_by_2

LEVEL_COUNT = 4
"""Pyramid levels. Each has half the resolution of the previous one."""
PATCH_SIZE = 16
"""Side of a patch in pixels of its level. Frequencies in this module are in cycles per patch."""
HALF_PATCH_SIZE = PATCH_SIZE // 2
PIXELS_PER_LOCATION, MIN_LOCATION_COUNT, MAX_LOCATION_COUNT = 80 * 80, 48, 4096
MARGIN_FRACTION, MAX_MARGIN_PIXELS = 0.1, 40
"""No location lies in the image's margin, which is mostly background."""

SPECTRUM_BAND = (1.9, 7.3)
"""Frequencies that are evaluated. The Hann window confines the mean gray level to lower ones."""
PEAK_BAND = (3.0, 6.6)
"""Frequencies of valid peaks. Over all levels, these are the periods from 2.4 to 42.7 pixels."""
PEAK_SQUARED_RADIUS = 2.5
PURITY_RAMP = (0.4, 0.95)
"""Range of the peak's fraction of the power over which the square root of a vote's support rises from 0 to 1."""
OBLIQUENESS_RAMP, AXIAL_SUPPORT, PLANE_WAVE_PURITY = (0.04, 0.16), 0.1, 0.97
"""A sensor's streaks follow an image axis exactly, which ridges seldom do. Over this range of abs(sin(2 * angle)), the
factor on a vote's support therefore rises from AXIAL_SUPPORT to 1. It is also 1 from PLANE_WAVE_PURITY.
"""
NOISE_FLOOR_POWER = 0.02
"""In squared gray levels. Added to the total power, so that quantization patterns have no support."""

HISTOGRAM_BIN_COUNT = 48
MIN_LOG_PERIOD = math.log(2.4)
LOG_PERIOD_STEP = (math.log(44.0) - MIN_LOG_PERIOD) / (HISTOGRAM_BIN_COUNT - 1)
MODE_RADIUS, MEAN_RADIUS = 0.35, 0.8
"""Radii in log period of the Epanechnikov kernels that find the mode of the votes, and then their mean around it."""

LOG_PERIOD, SUPPORT, WEIGHT = range(3)
"""Channels of the votes. SUPPORT is at most 1, and WEIGHT also increases slowly with the contrast."""


def _compute_dft_basis() -> Table:
    """Return (HALF_PATCH_SIZE, 2, HALF_PATCH_SIZE): each frequency's windowed cosine and sine, from the center."""
    phases = 2 * np.pi / PATCH_SIZE * (np.arange(HALF_PATCH_SIZE) + 0.5)
    window, angles = 1 + np.cos(phases), np.outer(np.arange(HALF_PATCH_SIZE), phases)
    return Table(np.stack([np.cos(angles), np.sin(angles)], axis=1) * window / (2 * window.sum()))


def _enumerate_bins() -> tuple[Table, Table]:
    """Return each bin's (kx, ky, frequency), and the bin index of each (kx, abs(ky), ky < 0), or -1 if unused."""
    kx, ky, sign = np.meshgrid(np.arange(HALF_PATCH_SIZE), np.arange(HALF_PATCH_SIZE), (1, -1), indexing="ij")
    frequency = np.hypot(kx, ky)
    is_used = (frequency > SPECTRUM_BAND[0]) & (frequency < SPECTRUM_BAND[1]) & ((sign > 0) | (kx * ky > 0))
    bin_indices = np.where(is_used, np.cumsum(is_used).reshape(is_used.shape) - 1, -1)
    return Table(np.stack([kx, sign * ky, frequency], axis=-1)[is_used]), Table(bin_indices, np.int32)


_DFT_BASIS = _compute_dft_basis()
_BINS, _BIN_INDICES = _enumerate_bins()


def _locate_patch(fraction: Vector, margin: float, size: int) -> IntVector:
    """Return the first coordinate of the patch at `fraction` of the range between the margins of an axis."""
    center = margin + fraction * (to_float32(size) - 2.0 * margin)
    return floor_to_int32(maximum(minimum(center - 7.5, to_float32(size - PATCH_SIZE)), 0.0))


@kernel
def _sample_patches(
    n: int, y: int, x: int, planes: Array, scale: float, y_margin: float, x_margin: float, patches: Array
) -> None:
    """Store the sums, then the differences, of mirrored pixels in row `y` of the patch at location `x`."""
    plane, location = planes[n], get_columns(x)
    # A golden-ratio lattice covers the image evenly for any location count: 40503 / 65536 = 0.618.
    x_fraction = to_float32((location * 40503 + 19661) & 65535) * (1 / 65536)
    y_fraction = (to_float32(location) + 0.5) / to_float32(patches.shape[3])
    row = _locate_patch(y_fraction, y_margin, plane.shape[0]) + y
    center = _locate_patch(x_fraction, x_margin, plane.shape[1]) + HALF_PATCH_SIZE
    for offset in range(HALF_PATCH_SIZE):
        right, left = gather(plane, row, center + offset), gather(plane, row, center - 1 - offset)
        store(patches[n, y], offset, x, scale * (right + left))
        store(patches[n, y], HALF_PATCH_SIZE + offset, x, scale * (right - left))


@kernel
def _transform_rows(n: int, y: int, x: int, patches: Array, basis: Array, rows: Array) -> None:
    folded = get_neighborhood(patches[n, y], 0, x, (0, PATCH_SIZE - 1), (0, 0), ZERO)
    for kx in range(HALF_PATCH_SIZE):
        even, odd = 0.0, 0.0
        for offset in range(HALF_PATCH_SIZE):
            even += basis[kx, 0, offset] * load_offset(folded, offset, 0)
            odd += basis[kx, 1, offset] * load_offset(folded, HALF_PATCH_SIZE + offset, 0)
        store(rows[n, kx], y, x, even)
        store(rows[n, kx], PATCH_SIZE + y, x, odd)


@kernel
def _transform_columns(n: int, kx: int, x: int, rows: Array, basis: Array, bin_indices: Array, powers: Array) -> None:
    column = get_neighborhood(rows[n, kx], 0, x, (0, 2 * PATCH_SIZE - 1), (0, 0), ZERO)
    for ky in range(HALF_PATCH_SIZE):
        if bin_indices[kx, ky, 0] < 0:
            continue
        even_even, even_odd, odd_even, odd_odd = 0.0, 0.0, 0.0, 0.0
        for offset in range(HALF_PATCH_SIZE):
            lower, upper = HALF_PATCH_SIZE + offset, HALF_PATCH_SIZE - 1 - offset
            below, above = load_offset(column, lower, 0), load_offset(column, upper, 0)
            even_even += basis[ky, 0, offset] * (below + above)
            even_odd += basis[ky, 1, offset] * (below - above)
            below, above = load_offset(column, PATCH_SIZE + lower, 0), load_offset(column, PATCH_SIZE + upper, 0)
            odd_even += basis[ky, 0, offset] * (below + above)
            odd_odd += basis[ky, 1, offset] * (below - above)
        real, imaginary = even_even - odd_odd, odd_even + even_odd
        store(powers[n], bin_indices[kx, ky, 0], x, real * real + imaginary * imaginary)
        if bin_indices[kx, ky, 1] >= 0:
            real, imaginary = even_even + odd_odd, odd_even - even_odd
            store(powers[n], bin_indices[kx, ky, 1], x, real * real + imaginary * imaginary)


def _measure_peak(powers: Array, x: int, bins: Array) -> tuple[Vector, Vector, Vector, Vector]:
    """Return the mean frequency, abs(sin(2 * angle)) and power of the bins around the maximum, and the total power."""
    spectrum = get_neighborhood(powers, 0, x, (0, len(bins) - 1), (0, 0), ZERO)
    max_power, peak_kx, peak_ky, total_power = 0.0, 0.0, 0.0, 0.0
    for index in range(len(bins)):
        power = load_offset(spectrum, index, 0)
        peak_kx = where(power > max_power, bins[index, 0], peak_kx)
        peak_ky = where(power > max_power, bins[index, 1], peak_ky)
        max_power = maximum(max_power, power)
        total_power += power
    peak_power, moment, cross_moment = TINY, TINY, 0.0
    for index in range(len(bins)):
        # The distance to the peak or to its mirror image, whichever is nearer.
        squared_distance = peak_kx * peak_kx + peak_ky * peak_ky + bins[index, 2] * bins[index, 2]
        squared_distance -= 2.0 * abs(peak_kx * bins[index, 0] + peak_ky * bins[index, 1])
        power = where(squared_distance < PEAK_SQUARED_RADIUS, load_offset(spectrum, index, 0), 0.0)
        peak_power += power
        moment += power * bins[index, 2]
        cross_moment += power * (bins[index, 0] * bins[index, 1])
    return moment / peak_power, 2.0 * abs(cross_moment) * peak_power / (moment * moment), peak_power, total_power


@kernel
def _select_votes(n: int, y: int, x: int, powers: Array, bins: Array, pixels_per_location: float, votes: Array) -> None:
    """Select the level of each location. Its contrast counts, because aliased ridges are pure but weak."""
    best_score, period, support, weight, side = 0.0, 1.0, 0.0, 0.0, to_float32(PATCH_SIZE)
    for level in range(LEVEL_COUNT):
        frequency, obliqueness, peak_power, total_power = _measure_peak(powers[level, n], x, bins)
        purity = ramp(peak_power / (total_power + NOISE_FLOOR_POWER), PURITY_RAMP[0], PURITY_RAMP[1])
        level_support = where((frequency > PEAK_BAND[0]) & (frequency < PEAK_BAND[1]), purity * purity, 0.0)
        factor = maximum(ramp(obliqueness, OBLIQUENESS_RAMP[0], OBLIQUENESS_RAMP[1]), AXIAL_SUPPORT)
        level_support *= where(peak_power > PLANE_WAVE_PURITY * total_power, 1.0, factor)
        root_amplitude = sqrt(sqrt(peak_power))
        score = level_support * root_amplitude
        # Overlapping patches are not independent evidence.
        level_support *= min(sqrt(pixels_per_location) / side, 1.0)
        period = where(score > best_score, side / frequency, period)
        support = where(score > best_score, level_support, support)
        weight = where(score > best_score, level_support * sqrt(root_amplitude), weight)
        best_score = maximum(best_score, score)
        side *= 2.0
    store(votes[n], LOG_PERIOD, x, log(period))
    store(votes[n], SUPPORT, x, support)
    store(votes[n], WEIGHT, x, weight)


def _evaluate_epanechnikov(distance: Vector, radius: float) -> Vector:
    return maximum(1.0 - distance * distance * (1.0 / (radius * radius)), 0.0)


@kernel
def _accumulate_density(n: int, y: int, x: int, votes: Array, density: Array) -> None:
    log_period, total = MIN_LOG_PERIOD + LOG_PERIOD_STEP * to_float32(get_columns(x)), 0.0
    for location in range(votes.shape[2]):
        distance = log_period - votes[n, LOG_PERIOD, location]
        total += votes[n, WEIGHT, location] * _evaluate_epanechnikov(distance, MODE_RADIUS)
    store(density, n, x, total)


@scalar_kernel
def _average_votes(n: int, y: int, x: int, votes: Array, density: Array, output: Array) -> None:
    """Average over a wide range around the mode, so that a period that varies across the image is centered."""
    mode_index = 0
    for index in range(HISTOGRAM_BIN_COUNT):
        if density[n, index] > density[n, mode_index]:
            mode_index = index
    mode = MIN_LOG_PERIOD + LOG_PERIOD_STEP * to_float32(mode_index)
    total_weight, moment, support = TINY, 0.0, 0.0
    for location in range(votes.shape[2]):
        distance = votes[n, LOG_PERIOD, location] - mode
        weight = votes[n, WEIGHT, location] * _evaluate_epanechnikov(distance, MEAN_RADIUS)
        total_weight += weight
        moment += weight * distance
        support += votes[n, SUPPORT, location] * _evaluate_epanechnikov(distance, MODE_RADIUS)
    output[n, 0], output[n, 1] = exp(mode + moment / total_weight), support


def _compute_level_powers(planes: Array, scale: float, margins: list[float], powers: Array) -> None:
    """Fill the (N, bins, locations) `powers` with the spectra of one level. `scale` converts it to gray levels."""
    count, _, location_count = powers.shape
    patches = empty(planes, (count, PATCH_SIZE, PATCH_SIZE, location_count))
    rows, basis = empty(planes, (count, HALF_PATCH_SIZE, 2 * PATCH_SIZE, location_count)), _DFT_BASIS.to_device(planes)
    _sample_patches((count, PATCH_SIZE, location_count), planes, scale, margins[0], margins[1], patches)
    _transform_rows((count, PATCH_SIZE, location_count), patches, basis, rows)
    _transform_columns((count, HALF_PATCH_SIZE, location_count), rows, basis, _BIN_INDICES.to_device(planes), powers)


def estimate_dominant_periods(images: Array) -> Array:
    """Return (N, 2): each uint8 image's period in pixels, and its support in independent patches of pure ridges."""
    count, height, width = images.shape
    location_count = LANES * ceil_divide(height * width, LANES * PIXELS_PER_LOCATION)
    location_count = min(max(location_count, MIN_LOCATION_COUNT), MAX_LOCATION_COUNT)
    pyramid = [images]
    while len(pyramid) < LEVEL_COUNT:
        pyramid.append(downsample_by_2(pyramid[-1]))
    powers = empty(images, (LEVEL_COUNT, count, len(_BINS.host), location_count))
    votes, density = empty(images, (count, 3, location_count)), empty(images, (count, HISTOGRAM_BIN_COUNT))
    output = empty(images, (count, 2))
    with fuse_launches():  # The grids with one row make each image a single band.
        for level, planes in enumerate(pyramid):
            margins = [min(MARGIN_FRACTION * side, MAX_MARGIN_PIXELS) / 2**level for side in (height, width)]
            _compute_level_powers(planes, HALF_RES_GAIN**-level, margins, powers[level])
        _select_votes(
            (count, 1, location_count), powers, _BINS.to_device(images), height * width / location_count, votes
        )
        _accumulate_density((count, 1, HISTOGRAM_BIN_COUNT), votes, density)
        _average_votes((count, 1, 1), votes, density, output)
    return output
