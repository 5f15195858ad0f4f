"""A Gabor filter along the initial field. The gradients of its output give a second, denoised estimate of the field."""

from typing import NamedTuple

from fpfilters.backend import Array, empty, fuse_launches, kernel
from fpfilters.backend.primitives import NEAREST, get_columns, get_neighborhood, load, load_offset, store, where
from fpfilters.imaging.gaussian import normalized_gaussian_blur
from fpfilters.imaging.gradients import UNIT_OFFSET_RANGE, compute_derivative, compute_laplacian
from fpfilters.ridges.grids import HALF_RES_BLOCK_SIZE, allocate_column_sums, compute_block_means
from fpfilters.ridges.normalization import NOISE_FLOOR_ENERGY, NormalizedImage
from fpfilters.ridges.orientation_frequency import InitialEstimate
from fpfilters.ridges.spectral_voting import COS2, SIN2
from fpfilters.ridges.steered_gabor import GaborParameters, apply_steered_gabor, compute_gabor_shapes

PREFILTER_RADIUS = 5
PREFILTER = GaborParameters(
    sigma_across=2.2,
    sigma_along=2.0,
    frequency_factor=1.075,
    across_noise_rate=3.0,
    along_noise_rate=3.2,
    along_coherence_rate=2.5,
)
PASSBAND_RATIO_SIGMA = 0.55
"""Gaussian sigma in blocks."""

ENERGY, LAPLACIAN_PRODUCT = range(2)


class PrefilterResult(NamedTuple):
    signal: Array
    """(N, h, w): the normalized image after the Gabor prefilter."""
    energy: Array
    """Block map of the mean square of `signal`."""
    passband_energy_ratio: Array
    """Block map of the fraction of the input energy that passes the prefilter."""


class GradientMoments(NamedTuple):
    """Two (N, 2, rows, columns) arrays of block means."""

    orientations: Array
    """The doubled-angle vector of the gradient: COS2 and SIN2."""
    energies: Array
    """signal ** 2 (ENERGY) and -signal * Laplacian (LAPLACIAN_PRODUCT), whose ratio is 2 - 2 * cos(wavenumber)."""


@kernel
def _sum_gradient_moments(n: int, y: int, x: int, signal: Array, orientations: Array, energies: Array) -> None:
    """A border pixel has no Laplacian, so it counts as 0."""
    cos2, sin2, energy, laplacian_product = 0.0, 0.0, 0.0, 0.0
    for row in range(max(HALF_RES_BLOCK_SIZE * y, 1), min(HALF_RES_BLOCK_SIZE * (y + 1), signal.shape[1] - 1)):
        neighborhood = get_neighborhood(signal[n], row, x, UNIT_OFFSET_RANGE, UNIT_OFFSET_RANGE, NEAREST)
        value = load_offset(neighborhood, 0, 0)
        dx = compute_derivative(neighborhood, 0, 1)
        dy = compute_derivative(neighborhood, 1, 0)
        cos2 += dx * dx - dy * dy
        sin2 += 2.0 * dx * dy
        energy += value * value
        laplacian_product -= value * compute_laplacian(neighborhood)
    weight = where((get_columns(x) > 0) & (get_columns(x) < signal.shape[2] - 1), 1.0, 0.0)
    store(orientations[n, COS2], y, x, weight * cos2)
    store(orientations[n, SIN2], y, x, weight * sin2)
    store(energies[n, ENERGY], y, x, weight * energy)
    store(energies[n, LAPLACIAN_PRODUCT], y, x, weight * laplacian_product)


def compute_gradient_moments(signal: Array) -> GradientMoments:
    orientations, energies = allocate_column_sums(signal, 2), allocate_column_sums(signal, 2)
    with fuse_launches():
        _sum_gradient_moments((len(signal), *energies.shape[2:]), signal, orientations, energies)
        return GradientMoments(compute_block_means(orientations), compute_block_means(energies))


@kernel
def _normalize_moments(
    n: int,
    y: int,
    x: int,
    orientations: Array,
    energies: Array,
    local_energy: Array,
    output_energy: Array,
    passband_energy_ratio: Array,
) -> None:
    """Store the energy maps, and divide the moments by the block energy so that all blocks have similar weight."""
    block_energy, input_energy = load(energies[n, ENERGY], y, x), load(local_energy[n], y, x)
    store(output_energy[n], y, x, block_energy)
    store(passband_energy_ratio[n], y, x, block_energy / (input_energy / (input_energy + NOISE_FLOOR_ENERGY) + 0.05))
    for channel in range(2):
        store(orientations[n, channel], y, x, load(orientations[n, channel], y, x) / (block_energy + 0.02))
        store(energies[n, channel], y, x, load(energies[n, channel], y, x) / (block_energy + 0.02))


def apply_prefilter(
    normalized: NormalizedImage, estimate: InitialEstimate, active_mask: Array
) -> tuple[PrefilterResult, GradientMoments]:
    """Filter the blocks of `active_mask`. The moments are those of the output, divided by its energy."""
    with fuse_launches():
        shapes = compute_gabor_shapes(estimate.orientation_field, estimate.noise_level, PREFILTER)
        local_energy = normalized.local_energy
    energy, passband_energy_ratio = empty(shapes, active_mask.shape), empty(shapes, active_mask.shape)
    signal = apply_steered_gabor(normalized.signal, estimate.orientation_field, shapes, active_mask, PREFILTER_RADIUS)
    with fuse_launches():
        moments = compute_gradient_moments(signal)
        _normalize_moments(active_mask.shape, *moments, local_energy, energy, passband_energy_ratio)
    passband_energy_ratio = normalized_gaussian_blur(passband_energy_ratio, PASSBAND_RATIO_SIGMA)
    return PrefilterResult(signal, energy, passband_energy_ratio), moments
