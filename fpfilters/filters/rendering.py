"""Rendering of a filtered signal: contrast normalization, upsampling to full resolution and a fade to white.

MINDTCT reports a false ending on every ridge that the mask truncates. The ridges therefore continue through a margin,
at an amplitude below its contrast threshold, so that it discards the margin together with the endings in it.
"""

import numpy as np

from fpfilters.backend import Array, Table, empty, fuse_launches, kernel
from fpfilters.backend.math_functions import clip, ramp
from fpfilters.backend.primitives import (
    NEAREST,
    Neighborhood,
    Vector,
    any_lane,
    get_columns,
    get_repeated_neighborhood,
    load,
    load_adjacent,
    load_offset,
    maximum,
    sqrt,
    store,
    to_float32,
    where,
)
from fpfilters.imaging.gaussian import normalized_gaussian_blur
from fpfilters.imaging.interpolation import interpolate_linear
from fpfilters.imaging.reductions import sum_planes
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.grids import (
    BLOCK_SIZE,
    DOWNSAMPLING_FACTOR,
    HALF_RES_BLOCK_SIZE,
    allocate_column_sums,
    compute_block_means,
)

CONTRAST_SIGMA = 0.7
"""Gaussian sigma of the contrast normalization, in blocks."""
GAIN = 1.1
"""Standard deviation of the normalized signal, which is then clipped to [-1, 1] for black to white."""
MARGIN_AMPLITUDE, MARGIN_PROBABILITY = 0.05, 0.1
"""The margin's amplitude, 13 gray levels, and the foreground probability from which it is reached."""
SMALL_FADE_START, LARGE_FADE_START = 0.2, 0.6
"""Foreground probability from which the amplitude rises to 1: as a square root in a small print, or linearly.

A late fade yields fewer false minutiae, but reduces the area that an extractor accepts, which harms small prints.
"""
AREA_RAMP = (550.0, 950.0)
"""Foreground area in blocks over which the fade changes from that of a small print to that of a large one."""

TAP_COUNT = 5


def _compute_upsampling_taps() -> Table:
    """Return the Lanczos-3 taps of the even and odd output pixels, at -0.25 and +0.25 input pixels."""
    distances = np.arange(TAP_COUNT)[:, None] - TAP_COUNT // 2 - np.array([-0.25, 0.25])
    taps = np.sinc(distances) * np.sinc(distances / 3)
    return Table(taps / taps.sum(axis=0))


_UPSAMPLING_TAPS = _compute_upsampling_taps()


@kernel
def _sum_squares(n: int, y: int, x: int, signal: Array, column_sums: Array) -> None:
    energy = 0.0
    for row in range(HALF_RES_BLOCK_SIZE * y, HALF_RES_BLOCK_SIZE * (y + 1)):
        value = load(signal[n], min(row, signal.shape[1] - 1), x)
        energy += value * value
    store(column_sums[n], y, x, energy)


@kernel
def _compute_gain_and_amplitude(
    n: int, y: int, x: int, energy: Array, foreground_probability: Array, areas: Array, amplitude: Array
) -> None:
    """The gain replaces `energy`."""
    probability, largeness = load(foreground_probability[n], y, x), ramp(areas[n], AREA_RAMP[0], AREA_RAMP[1])
    small_fade, large_fade = sqrt(ramp(probability, SMALL_FADE_START, 1.0)), ramp(probability, LARGE_FADE_START, 1.0)
    margin = MARGIN_AMPLITUDE * ramp(probability, 0.0, MARGIN_PROBABILITY)
    store(amplitude[n], y, x, maximum(interpolate_linear(small_fade, large_fade, largeness), margin))
    store(energy[n], y, x, GAIN / sqrt(load(energy[n], y, x) + 1e-5))


def _interpolate_block_row(block_map: Array, row: int, x: int) -> Vector:
    """Interpolate along x, at the center of the half-resolution pixel that contains the full-resolution column `x`."""
    left, right = load_adjacent(block_map, row, x, BLOCK_SIZE)
    return interpolate_linear(left, right, to_float32(((get_columns(x) >> 1) + 2) & 3) * 0.25 + 0.125)


def _upsample_row(neighborhood: Neighborhood, row: int, x: int, taps: Array) -> Vector:
    is_odd, total = get_columns(x) & 1 == 1, 0.0
    for tap in range(TAP_COUNT):
        total += where(is_odd, taps[tap, 1], taps[tap, 0]) * load_offset(neighborhood, row, tap - TAP_COUNT // 2)
    return total


@kernel
def _render_block_row(
    n: int, y: int, x: int, signal: Array, gain: Array, amplitude: Array, taps: Array, output: Array
) -> None:
    """Write the full-resolution pixels of block row `y`."""
    top, radius = HALF_RES_BLOCK_SIZE * y, TAP_COUNT // 2
    above, center = _interpolate_block_row(amplitude[n], y - 1, x), _interpolate_block_row(amplitude[n], y, x)
    below = _interpolate_block_row(amplitude[n], y + 1, x)
    if not any_lane(above + center + below > 0.0):
        for row in range(BLOCK_SIZE):
            store(output[n], BLOCK_SIZE * y + row, x, 255.0)
        return
    gain_above, gain_center = _interpolate_block_row(gain[n], y - 1, x), _interpolate_block_row(gain[n], y, x)
    gain_below = _interpolate_block_row(gain[n], y + 1, x)
    neighborhood = get_repeated_neighborhood(
        signal[n], top, x, (-radius, HALF_RES_BLOCK_SIZE - 1 + radius), (-radius, radius), NEAREST, DOWNSAMPLING_FACTOR
    )
    a, b = _upsample_row(neighborhood, -2, x, taps), _upsample_row(neighborhood, -1, x, taps)
    c, d = _upsample_row(neighborhood, 0, x, taps), _upsample_row(neighborhood, 1, x, taps)
    for row in range(HALF_RES_BLOCK_SIZE):
        e, center_offset = _upsample_row(neighborhood, row + radius, x, taps), 0.25 * to_float32(row) - 0.375
        half_range = 127.5 * interpolate_linear(center, above if row < 2 else below, abs(center_offset))
        local_gain = interpolate_linear(gain_center, gain_above if row < 2 else gain_below, abs(center_offset))
        for phase in range(DOWNSAMPLING_FACTOR):
            value = (
                taps[0, phase] * a + taps[1, phase] * b + taps[2, phase] * c + taps[3, phase] * d + taps[4, phase] * e
            )
            store(
                output[n],
                DOWNSAMPLING_FACTOR * (top + row) + phase,
                x,
                255.5 - half_range * (1.0 - clip(local_gain * value, -1.0, 1.0)),
            )
        a, b, c, d = b, c, d, e


def render_ridges(signal: Array, field: RidgeField) -> Array:
    """Return (N, H, W) uint8 images with dark ridges on white."""
    probability, column_sums = field.foreground_probability, allocate_column_sums(signal)
    areas, amplitude = sum_planes(probability), empty(signal, probability.shape)
    with fuse_launches():
        _sum_squares(column_sums.shape, signal, column_sums)
        energy = compute_block_means(column_sums)
    output, taps = empty(signal, (len(signal), *field.shape), np.uint8), _UPSAMPLING_TAPS.to_device(signal)
    with fuse_launches():
        gain = normalized_gaussian_blur(energy, CONTRAST_SIGMA)
        _compute_gain_and_amplitude(probability.shape, gain, probability, areas, amplitude)
    _render_block_row((*amplitude.shape[:2], output.shape[2]), signal, gain, amplitude, taps, output)
    return output
