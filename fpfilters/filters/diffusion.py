"""Gottschlich and Schönlieb's oriented diffusion: linear anisotropic diffusion along a fixed orientation field."""

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.primitives import NEAREST, get_columns, get_neighborhood, load, store, where
from fpfilters.imaging.gaussian import gaussian_blur
from fpfilters.imaging.gradients import UNIT_OFFSET_RANGE, compute_derivative
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.orientation_frequency import compute_ridge_normals

PRESMOOTHING_SIGMA = 0.4
"""In half-resolution pixels. The Scharr stencil has no response at the Nyquist frequency, so a blur removes that noise.
"""
DIFFUSIVITY_ACROSS = 0.02
"""Diffusivity across the ridges, relative to 1 along them."""
STEP_COUNT, TIME_STEP = 6, 0.75
"""Equivalent to a sigma of sqrt(2 * STEP_COUNT * TIME_STEP) half-resolution pixels. Stable for TIME_STEP <= 1.8."""


@kernel
def _compute_flux(n: int, y: int, x: int, signal: Array, normals: Array, output: Array) -> None:
    neighborhood = get_neighborhood(signal[n], y, x, UNIT_OFFSET_RANGE, UNIT_OFFSET_RANGE, NEAREST)
    dx, dy = compute_derivative(neighborhood, 0, 1), compute_derivative(neighborhood, 1, 0)
    nx, ny = load(normals[n, 0], y, x), load(normals[n, 1], y, x)
    normal_component = (1.0 - DIFFUSIVITY_ACROSS) * (dx * nx + dy * ny)
    # Zero-flux boundary condition.
    is_interior = (get_columns(x) > 0) & (get_columns(x) < signal.shape[2] - 1) & (0 < y < signal.shape[1] - 1)
    store(output[n, 0], y, x, where(is_interior, dx - normal_component * nx, 0.0))
    store(output[n, 1], y, x, where(is_interior, dy - normal_component * ny, 0.0))


@kernel
def _apply_euler_step(n: int, y: int, x: int, signal: Array, flux: Array) -> None:
    divergence = compute_derivative(
        get_neighborhood(flux[n, 0], y, x, UNIT_OFFSET_RANGE, UNIT_OFFSET_RANGE, NEAREST), 0, 1
    )
    divergence += compute_derivative(
        get_neighborhood(flux[n, 1], y, x, UNIT_OFFSET_RANGE, UNIT_OFFSET_RANGE, NEAREST), 1, 0
    )
    store(signal[n], y, x, load(signal[n], y, x) + TIME_STEP * divergence)


def apply_oriented_diffusion(signal: Array, field: RidgeField) -> Array:
    normals, signal = (
        compute_ridge_normals(field.orientation_field, signal.shape),
        gaussian_blur(signal, PRESMOOTHING_SIGMA),
    )
    flux = empty(signal, normals.shape)
    for _ in range(STEP_COUNT):
        _compute_flux(signal.shape, signal, normals, flux)
        _apply_euler_step(signal.shape, signal, flux)
    return signal
