"""The inputs of the segmentation network. All are invariant to reflections and to rotations by 90 degrees.

The offsets and factors here only bound and center the values. The network must be refitted after any change.
"""

import numpy as np

from fpfilters.backend import Array, empty, fuse_launches, kernel
from fpfilters.backend.math_functions import length, log, ramp
from fpfilters.backend.primitives import (
    NEAREST,
    Vector,
    get_columns,
    get_neighborhood,
    load,
    load_offset,
    minimum,
    sqrt,
    store,
    to_float32,
)
from fpfilters.imaging.block_network import store_feature
from fpfilters.imaging.gaussian import normalized_gaussian_blur
from fpfilters.imaging.gradients import UNIT_OFFSET_RANGE
from fpfilters.imaging.reductions import sum_planes
from fpfilters.ridges.normalization import NormalizedImage
from fpfilters.ridges.orientation_frequency import InitialEstimate
from fpfilters.ridges.spectral_voting import (
    CONFIDENCE,
    COS2,
    SIN2,
    WEIGHT,
    load_log_frequency_std,
)
from fpfilters.ridges.steered_gabor import WAVENUMBER
from fpfilters.ridges.waveform import CUBE_SUM, GRADIENT_ENERGY, LAPLACIAN_ENERGY, LAPLACIAN_PRODUCT, SQUARE_SUM

FEATURE_COUNT = 21
REGION_SIGMA = 8.0
"""Gaussian sigma in blocks of the typical contrast and brightness."""
GLOBAL_MEAN_WEIGHT = 0.1
"""Weight of the whole image in the typical values, which identifies residue that is far from the print."""
BORDER_WIDTH = 5.0
"""Distance from the image border in blocks, within which the spectral windows and their means are truncated."""


@kernel
def _compute_waveform_features(
    n: int, y: int, x: int, gradients: Array, sums: Array, orientation_field: Array, output: Array
) -> None:
    """Store features 0 to 5, which compare the block's own pixels with a sinusoid along the orientation field."""
    energy, gradient_energy = load(sums[n, SQUARE_SUM], y, x) + 1.0, load(sums[n, GRADIENT_ENERGY], y, x) + 2.0
    product, laplacian_energy = load(sums[n, LAPLACIAN_PRODUCT], y, x), load(sums[n, LAPLACIAN_ENERGY], y, x) + 1.0
    gradient_cos2, gradient_sin2 = load(gradients[n, COS2], y, x), load(gradients[n, SIN2], y, x)
    cos2, sin2 = load(orientation_field[n, COS2], y, x), load(orientation_field[n, SIN2], y, x)
    features = output[n, y]
    store_feature(features, 0, x, load(sums[n, CUBE_SUM], y, x) / energy)  # Skewness: negative for thin dark strokes.
    store_feature(features, 1, x, length(gradient_cos2, gradient_sin2) / gradient_energy)
    store_feature(features, 2, x, (gradient_cos2 * cos2 + gradient_sin2 * sin2) / gradient_energy)
    store_feature(features, 3, x, product / energy)
    store_feature(features, 4, x, product * product / (energy * laplacian_energy))  # 1 for one period.
    store_feature(features, 5, x, energy * (1 / 16))


def _compute_derivatives(plane: Array, y: int, x: int) -> tuple[Vector, Vector]:
    """Return the squared length of the central differences, and the five-point Laplacian."""
    blocks = get_neighborhood(plane, y, x, UNIT_OFFSET_RANGE, UNIT_OFFSET_RANGE, NEAREST)
    left, right = load_offset(blocks, 0, -1), load_offset(blocks, 0, 1)
    above, below = load_offset(blocks, -1, 0), load_offset(blocks, 1, 0)
    dx, dy = right - left, below - above
    return dx * dx + dy * dy, (left + right) + (above + below) - 4.0 * load_offset(blocks, 0, 0)


def _compute_interior_fraction(position: Vector, size: int) -> Vector:
    return ramp(to_float32(minimum(position, size - 1 - position)), 0.0, BORDER_WIDTH)


def compute_interior_weight(block_map: Array, y: int, x: int) -> Vector:
    """Kernel function: 0 at the image border, and 1 from BORDER_WIDTH blocks inside it."""
    height, width = block_map.shape
    return _compute_interior_fraction(y, height) * _compute_interior_fraction(get_columns(x), width)


@kernel
def _compute_spectral_features(
    n: int,
    y: int,
    x: int,
    orientation_field: Array,
    orientations: Array,
    log_frequencies: Array,
    amplitude: Array,
    output: Array,
) -> None:
    """Store features 6 to 15. `orientations` and `log_frequencies` are unguided, so they are incoherent in noise."""
    features, weight = output[n, y], load(orientations[n, WEIGHT], y, x)
    cos2, sin2 = load(orientations[n, COS2], y, x), load(orientations[n, SIN2], y, x)
    field_cos2, field_sin2 = load(orientation_field[n, COS2], y, x), load(orientation_field[n, SIN2], y, x)
    cos2_gradient, _ = _compute_derivatives(orientation_field[n, COS2], y, x)
    sin2_gradient, _ = _compute_derivatives(orientation_field[n, SIN2], y, x)
    store_feature(features, 6, x, load(amplitude[n], y, x))
    store_feature(features, 7, x, length(field_cos2, field_sin2))
    store_feature(features, 8, x, load(orientation_field[n, WAVENUMBER], y, x))
    store_feature(features, 9, x, sqrt(sqrt(cos2_gradient + sin2_gradient + 1e-4)))  # Curvature.
    store_feature(features, 10, x, 4.0 * weight)
    store_feature(features, 11, x, length(cos2, sin2) / (weight + 0.005))
    store_feature(features, 12, x, sqrt(abs(sin2) / (length(cos2, sin2) + 0.001) + 0.01))  # Low along the axes.
    store_feature(features, 13, x, sqrt(load_log_frequency_std(log_frequencies[n], y, x) + 0.005))
    store_feature(features, 14, x, 4.0 * sqrt(sqrt(load(log_frequencies[n, CONFIDENCE], y, x))))
    store_feature(features, 15, x, compute_interior_weight(amplitude[n], y, x))


@kernel
def _weight_by_ridge_strength(
    n: int, y: int, x: int, energy: Array, brightness: Array, amplitude: Array, output: Array
) -> None:
    """Weight by contrast too, so that a large area of residue does not define the typical values."""
    contrast, power = sqrt(load(energy[n], y, x)), load(amplitude[n], y, x) * load(amplitude[n], y, x)
    weight = contrast * power * power + 1e-4
    store(output[n, 0], y, x, weight)
    store(output[n, 1], y, x, weight * contrast)
    store(output[n, 2], y, x, weight * load(brightness[n], y, x))


@kernel
def _compute_contrast_features(
    n: int,
    y: int,
    x: int,
    energy: Array,
    brightness: Array,
    regional_moments: Array,
    global_moments: Array,
    output: Array,
) -> None:
    """Store features 16 to 20. Residue has low contrast and is light; a wet region has low contrast and is dark."""
    features, contrast = output[n, y], sqrt(load(energy[n], y, x)) + 0.5
    global_scale = GLOBAL_MEAN_WEIGHT / to_float32(energy.shape[1] * energy.shape[2])
    weight = load(regional_moments[n, 0], y, x) + global_scale * global_moments[n, 0]
    typical_contrast = (load(regional_moments[n, 1], y, x) + global_scale * global_moments[n, 1]) / weight + 0.5
    typical_brightness = (load(regional_moments[n, 2], y, x) + global_scale * global_moments[n, 2]) / weight
    darkness = typical_brightness - load(brightness[n], y, x)
    squared_gradient, laplacian = _compute_derivatives(brightness[n], y, x)
    store_feature(features, 16, x, log(contrast))
    store_feature(features, 17, x, log(contrast / typical_contrast))
    store_feature(features, 18, x, darkness / (abs(darkness) + 3.0 * typical_contrast))
    store_feature(features, 19, x, sqrt(squared_gradient) / (sqrt(squared_gradient) + 2.0 * contrast))
    store_feature(features, 20, x, abs(laplacian) / (abs(laplacian) + 4.0 * contrast))


def compute_features(normalized: NormalizedImage, estimate: InitialEstimate) -> Array:
    """Return (N, rows, FEATURE_COUNT, columns) int16. See `imaging.block_network`."""
    energy, brightness, field = normalized.energy, normalized.brightness, estimate.orientation_field
    count, rows, columns = grid = energy.shape
    moments = empty(energy, (count, 3, rows, columns))
    features = empty(energy, (count, rows, FEATURE_COUNT, columns), np.int16)
    _weight_by_ridge_strength(grid, energy, brightness, estimate.amplitude, moments)
    global_moments = sum_planes(moments)
    with fuse_launches():
        _compute_waveform_features(grid, estimate.gradients, estimate.waveform_sums, field, features)
        _compute_spectral_features(grid, field, *estimate.initial_votes, estimate.amplitude, features)
        regional_moments = normalized_gaussian_blur(moments, REGION_SIGMA)
        _compute_contrast_features(grid, energy, brightness, regional_moments, global_moments, features)
    return features
