"""Normalization: shading removal and local contrast normalization at half resolution."""

from dataclasses import dataclass
from functools import cached_property

from fpfilters.backend import Array, empty, fuse_launches, kernel
from fpfilters.backend.primitives import load, sqrt, store
from fpfilters.imaging.gaussian import blur_columns, convolve_row_group, get_gaussian_taps, normalized_gaussian_blur
from fpfilters.ridges.grids import (
    HALF_RES_BLOCK_SIZE,
    HALF_RES_GAIN,
    allocate_column_sums,
    compute_block_means,
    downsample_by_2,
    interpolate_block_map,
)

SHADING_SIGMA = 1.85
"""Gaussian sigma in half-resolution pixels. The low-pass component is illumination and pressure, and is subtracted."""
LOCAL_ENERGY_SIGMA = 1.0
"""Gaussian sigma of `NormalizedImage.local_energy`, in blocks."""
NOISE_FLOOR_ENERGY = 8.0
"""In squared gray levels: signal = high_pass / sqrt(energy + NOISE_FLOOR_ENERGY), which limits the gain on noise."""


@dataclass(frozen=True)
class NormalizedImage:
    signal: Array
    """(N, h, w) at half resolution, with mean 0 and, in textured regions, variance 1. Ridges are negative."""
    energy: Array
    """Block map of the variance before normalization, in squared gray levels."""
    brightness: Array
    """Block map of the mean gray level."""

    @cached_property
    def local_energy(self) -> Array:
        return normalized_gaussian_blur(self.energy, LOCAL_ENERGY_SIGMA)


@kernel
def _remove_shading(
    n: int,
    y: int,
    x: int,
    half_resolution: Array,
    column_blurred: Array,
    taps: Array,
    output: Array,
    energy_sums: Array,
    level_sums: Array,
) -> None:
    top, energy, total = HALF_RES_BLOCK_SIZE * y, 0.0, 0.0
    shading, level, value = convolve_row_group(column_blurred[n], top, x, taps, len(taps) - 1, 0, 1), 0.0, 0.0
    for row in range(HALF_RES_BLOCK_SIZE):
        # Below the image, the last row is replicated.
        if top + row < half_resolution.shape[1]:
            level = load(half_resolution[n], top + row, x) * (1.0 / HALF_RES_GAIN)
            value = level - shading[row] * (1.0 / HALF_RES_GAIN)
            store(output[n], top + row, x, value)
        energy += value * value
        total += level
    store(energy_sums[n], y, x, energy)
    store(level_sums[n], y, x, total)


@kernel
def _normalize_contrast(n: int, y: int, x: int, signal: Array, energy: Array) -> None:
    """Divide by the per-block standard deviation, so that a crease or a speck attenuates only its own blocks."""
    store(signal[n], y, x, load(signal[n], y, x) / sqrt(interpolate_block_map(energy[n], y, x) + NOISE_FLOOR_ENERGY))


def remove_shading(images: Array) -> NormalizedImage:
    """The first step of `normalize_images`. The signal is in gray levels until `normalize_contrast` is applied."""
    half_resolution = downsample_by_2(images)
    signal, taps = empty(images, half_resolution.shape), get_gaussian_taps(SHADING_SIGMA).to_device(images)
    energy_sums, level_sums = allocate_column_sums(signal), allocate_column_sums(signal)
    with fuse_launches():
        column_blurred = blur_columns(half_resolution, SHADING_SIGMA)
        _remove_shading(energy_sums.shape, half_resolution, column_blurred, taps, signal, energy_sums, level_sums)
        energy, brightness = compute_block_means(energy_sums), compute_block_means(level_sums)
    return NormalizedImage(signal, energy, brightness)


def normalize_contrast(image: NormalizedImage) -> NormalizedImage:
    """The second step, in place. It is pointwise, so that a caller can fuse it with the next stage."""
    _normalize_contrast(image.signal.shape, image.signal, image.energy)
    return image


def normalize_images(images: Array) -> NormalizedImage:
    """Normalize (N, H, W) uint8 images of approximately 500 dpi."""
    return normalize_contrast(remove_shading(images))
