"""The probability that the enhanced ridges of a block are the true ones, by logistic regression."""

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import length, log, logistic
from fpfilters.backend.primitives import load, store
from fpfilters.imaging.gaussian import normalized_gaussian_blur
from fpfilters.minutiae.model import load_model
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.grids import upsample_block_map
from fpfilters.ridges.spectral_voting import COS2, SIN2
from fpfilters.ridges.steered_gabor import SIGMA_ACROSS, SIGMA_ALONG

FEATURE_COUNT = 9
SMOOTHING_SIGMA = 1.5
"""Gaussian sigma of the neighborhood features, in blocks."""


@kernel
def _compute_block_features(
    n: int,
    y: int,
    x: int,
    passband_energy_ratio: Array,
    smoothed_ratio: Array,
    orientation_field: Array,
    noise_level: Array,
    local_energy: Array,
    smoothed_probability: Array,
    shapes: Array,
    prefilter_weights: Array,
    features: Array,
) -> None:
    store(features[n, 0], y, x, log(load(passband_energy_ratio[n], y, x) + 0.02))
    store(features[n, 1], y, x, log(load(smoothed_ratio[n], y, x) + 0.02))
    store(features[n, 2], y, x, length(load(orientation_field[n, COS2], y, x), load(orientation_field[n, SIN2], y, x)))
    store(features[n, 3], y, x, load(noise_level[n], y, x))
    store(features[n, 4], y, x, log(load(local_energy[n], y, x) + 1.0))
    store(features[n, 5], y, x, load(smoothed_probability[n], y, x))
    store(features[n, 6], y, x, load(shapes[n, SIGMA_ACROSS], y, x))
    store(features[n, 7], y, x, load(shapes[n, SIGMA_ALONG], y, x))
    store(features[n, 8], y, x, load(prefilter_weights[n], y, x))


def compute_reliability_features(field: RidgeField) -> Array:
    """Return (N, FEATURE_COUNT, rows, columns)."""
    ratio, probability = field.prefilter.passband_energy_ratio, field.foreground_probability
    features = empty(ratio, (len(ratio), FEATURE_COUNT, *ratio.shape[1:]))
    _compute_block_features(
        ratio.shape,
        ratio,
        normalized_gaussian_blur(ratio, SMOOTHING_SIGMA),
        field.orientation_field,
        field.noise_level,
        field.normalized.local_energy,
        normalized_gaussian_blur(probability, SMOOTHING_SIGMA),
        *field.gabor_design,
        features,
    )
    return features


@kernel
def _apply_regression(n: int, y: int, x: int, features: Array, weights: Array, output: Array) -> None:
    logit = 0.0
    for index in range(FEATURE_COUNT):
        logit += weights[index] * load(features[n, index], y, x)
    store(output[n], y, x, logistic(logit + weights[FEATURE_COUNT]))


def compute_reliability(field: RidgeField, mask: Array) -> Array:
    """Return float32 in [0, 1] for each pixel of the (N, H, W) foreground `mask`, and 0 outside it."""
    features, block_map = compute_reliability_features(field), empty(field.noise_level, field.noise_level.shape)
    _apply_regression(block_map.shape, features, load_model().reliability_weights.to_device(features), block_map)
    return upsample_block_map(block_map, field.shape, mask.shape[1:]).clip(0, 1) * mask
