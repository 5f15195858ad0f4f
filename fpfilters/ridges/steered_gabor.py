"""Contextual Gabor filtering, steered by an orientation field."""

from typing import NamedTuple

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import clip, exp, halve_angle, length
from fpfilters.backend.primitives import Vector, any_lane, load, store, where
from fpfilters.imaging.gabor import compute_gabor_response
from fpfilters.ridges.grids import interpolate_block_map
from fpfilters.ridges.spectral_voting import COS2, SIN2, TYPICAL_WAVENUMBER

WAVENUMBER = 2
"""Channel of an orientation field, after COS2 and SIN2."""
SIGMA_ACROSS, SIGMA_ALONG = range(2)
"""Channels of the filter shapes, before WAVENUMBER."""
SIGMA_SCALE_RANGE = (0.78, 1.33)
MIN_COHERENCE, TYPICAL_COHERENCE = 0.45, 0.8
"""Coherence is clipped at MIN_COHERENCE, because the taps overflow for a sigma below 0.5 half-resolution pixels."""


class GaborParameters(NamedTuple):
    """Filter shape at the typical ridge period. Lengths are in half-resolution pixels."""

    sigma_across: float
    sigma_along: float
    frequency_factor: float = 1.0
    """Multiplies the wavenumber. A short filter passes low-frequency blotches unless it is tuned slightly high."""
    across_noise_rate: float = 0.0
    along_noise_rate: float = 0.0
    """Each sigma is multiplied by exp(its noise rate * noise_level)."""
    along_coherence_rate: float = 0.0
    """`sigma_along` is multiplied by exp(rate * (coherence - TYPICAL_COHERENCE)), which shortens it at cores."""


def compute_sigma_scale(wavenumber: Vector) -> Vector:
    """Kernel function: the factor on a filter's sigmas, which increases with the ridge period."""
    return clip(0.2 + 0.8 * TYPICAL_WAVENUMBER / wavenumber, SIGMA_SCALE_RANGE[0], SIGMA_SCALE_RANGE[1])


@kernel
def _compute_shapes(
    n: int,
    y: int,
    x: int,
    orientation_field: Array,
    noise_level: Array,
    sigma_across: float,
    sigma_along: float,
    frequency_factor: float,
    across_noise_rate: float,
    along_noise_rate: float,
    along_coherence_rate: float,
    shapes: Array,
) -> None:
    wavenumber, noise = load(orientation_field[n, WAVENUMBER], y, x), load(noise_level[n], y, x)
    coherence = length(load(orientation_field[n, COS2], y, x), load(orientation_field[n, SIN2], y, x))
    scale, coherence_excess = compute_sigma_scale(wavenumber), clip(coherence, MIN_COHERENCE, 1.0) - TYPICAL_COHERENCE
    along_factor = exp(along_noise_rate * noise + along_coherence_rate * coherence_excess)
    store(shapes[n, SIGMA_ACROSS], y, x, scale * sigma_across * exp(across_noise_rate * noise))
    store(shapes[n, SIGMA_ALONG], y, x, scale * sigma_along * along_factor)
    store(shapes[n, WAVENUMBER], y, x, frequency_factor * wavenumber)


def compute_gabor_shapes(orientation_field: Array, noise_level: Array, parameters: GaborParameters) -> Array:
    """Return (N, 3, rows, columns): SIGMA_ACROSS, SIGMA_ALONG and WAVENUMBER of each block's filter."""
    shapes = empty(orientation_field, orientation_field.shape)
    _compute_shapes(noise_level.shape, orientation_field, noise_level, *parameters, shapes)
    return shapes


@kernel
def _filter_pixels(
    n: int,
    y: int,
    x: int,
    signal: Array,
    orientation_field: Array,
    shapes: Array,
    active_mask: Array,
    radius: int,
    output: Array,
) -> None:
    is_active, response = interpolate_block_map(active_mask[n], y, x) > 0.0, 0.0
    if any_lane(is_active):
        cos2 = interpolate_block_map(orientation_field[n, COS2], y, x)
        sin2 = interpolate_block_map(orientation_field[n, SIN2], y, x)
        nx, ny = halve_angle(cos2, sin2)
        wavenumber = interpolate_block_map(shapes[n, WAVENUMBER], y, x)
        sigma_across = interpolate_block_map(shapes[n, SIGMA_ACROSS], y, x)
        sigma_along = interpolate_block_map(shapes[n, SIGMA_ALONG], y, x)
        response = compute_gabor_response(signal[n], y, x, nx, ny, wavenumber, sigma_across, sigma_along, radius)
    store(output[n], y, x, where(is_active, response, 0.0))


def apply_steered_gabor(
    signal: Array, orientation_field: Array, shapes: Array, active_mask: Array, radius: int
) -> Array:
    """Filter the (N, h, w) `signal`. The output is 0 where the interpolated block map `active_mask` is 0."""
    output = empty(signal, signal.shape)
    _filter_pixels(signal.shape, signal, orientation_field, shapes, active_mask, radius, output)
    return output
