"""Gottschlich's curved Gabor filter in two passes: a Gaussian along the streamline, then a 1-D Gabor across it."""

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import cos_sin, exp
from fpfilters.backend.primitives import (
    Vector,
    any_lane,
    floor_to_int32,
    gather,
    get_columns,
    load,
    store,
    to_float32,
    where,
)
from fpfilters.imaging.interpolation import sample_bilinear
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.grids import interpolate_block_map
from fpfilters.ridges.orientation_frequency import compute_ridge_normals
from fpfilters.ridges.steered_gabor import WAVENUMBER, compute_sigma_scale

# In half-resolution pixels.
SIGMA_ALONG, RADIUS_ALONG = 2.2, 5
SIGMA_ACROSS, RADIUS_ACROSS = 1.6, 4


def _sample_zero_padded(plane: Array, y: Vector, x: Vector) -> Vector:
    """Sample `plane` bilinearly, and return 0 outside it."""
    inside = (y > -0.5) & (x > -0.5) & (y < to_float32(plane.shape[0]) - 0.5) & (x < to_float32(plane.shape[1]) - 0.5)
    return where(inside, sample_bilinear(plane, y, x), 0.0)


@kernel
def _smooth_along_curves(
    n: int, y: int, x: int, signal: Array, normals: Array, foreground_probability: Array, output: Array
) -> None:
    is_active, total = interpolate_block_map(foreground_probability[n], y, x) > 0.0, load(signal[n], y, x)
    if any_lane(is_active):
        for direction in range(2):
            sign = 1.0 if direction else -1.0
            sample_y, sample_x = to_float32(y), to_float32(get_columns(x))
            dy, dx = sign * load(normals[n, 0], y, x), -sign * load(normals[n, 1], y, x)
            for step in range(1, RADIUS_ALONG + 1):
                # Midpoint method: Euler steps would drift outward on curved ridges.
                row, column = floor_to_int32(sample_y + 0.5 * dy + 0.5), floor_to_int32(sample_x + 0.5 * dx + 0.5)
                nx, ny = gather(normals[n, 0], row, column), gather(normals[n, 1], row, column)
                alignment = where(nx * dy - ny * dx < 0.0, -1.0, 1.0)
                dy, dx = alignment * nx, -alignment * ny
                sample_y, sample_x = sample_y + dy, sample_x + dx
                total += exp(to_float32(step * step) * (-0.5 / (SIGMA_ALONG * SIGMA_ALONG))) * _sample_zero_padded(
                    signal[n], sample_y, sample_x
                )
    store(output[n], y, x, where(is_active, total * (0.4 / SIGMA_ALONG), 0.0))


@kernel
def _filter_across_ridges(
    n: int,
    y: int,
    x: int,
    signal: Array,
    normals: Array,
    orientation_field: Array,
    foreground_probability: Array,
    output: Array,
) -> None:
    is_active, total = interpolate_block_map(foreground_probability[n], y, x) > 0.0, load(signal[n], y, x)
    if any_lane(is_active):
        nx = load(normals[n, 0], y, x)
        ny = load(normals[n, 1], y, x)
        sample_y = to_float32(y)
        sample_x = to_float32(get_columns(x))
        wavenumber = interpolate_block_map(orientation_field[n, WAVENUMBER], y, x)
        sigma = SIGMA_ACROSS * compute_sigma_scale(wavenumber)
        first_cosine, _ = cos_sin(wavenumber)
        previous_cosine, cosine = 1.0, first_cosine
        for step in range(1, RADIUS_ACROSS + 1):
            dy, dx = to_float32(step) * ny, to_float32(step) * nx
            pair = _sample_zero_padded(signal[n], sample_y + dy, sample_x + dx) + _sample_zero_padded(
                signal[n], sample_y - dy, sample_x - dx
            )
            total += exp(to_float32(step * step) * (-0.5 / (sigma * sigma))) * cosine * pair
            previous_cosine, cosine = cosine, 2.0 * first_cosine * cosine - previous_cosine
    store(output[n], y, x, where(is_active, total * (0.8 / SIGMA_ACROSS), 0.0))


def apply_curved_gabor(signal: Array, field: RidgeField) -> Array:
    normals = compute_ridge_normals(field.orientation_field, signal.shape)
    smoothed, output = empty(signal, signal.shape), empty(signal, signal.shape)
    _smooth_along_curves(signal.shape, signal, normals, field.foreground_probability, smoothed)
    _filter_across_ridges(
        signal.shape, smoothed, normals, field.orientation_field, field.foreground_probability, output
    )
    return output
