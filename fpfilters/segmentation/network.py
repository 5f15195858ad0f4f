"""A small convolutional network on the block grid, which maps the features to a foreground probability.

`benchmarks/fit_segmentation.py` writes the weights.
"""

from functools import cache
from pathlib import Path

from fpfilters.backend import Array, Table, empty, fuse_launches, kernel
from fpfilters.backend.math_functions import logistic, ramp
from fpfilters.backend.primitives import (
    Vector,
    load,
    maximum,
    store,
    to_float32,
)
from fpfilters.imaging.block_network import FEATURE_SCALE, apply_layer, load_layers
from fpfilters.segmentation.features import compute_interior_weight

WEIGHTS_PATH = Path(__file__).with_name("network_weights.json")
RING_RADII = (1, 3, 8, 3)
"""In blocks, for each context layer. They follow one layer without context."""
LOGIT_GAIN, LOGIT_OFFSET, BORDER_PENALTY = 3.0, 0.3, 2.0
"""probability = logistic(LOGIT_GAIN * (logit + LOGIT_OFFSET - BORDER_PENALTY * (1 - interior weight) ** 2)).

These are set by hand. Without the gain, doubtful regions get gray ridges. Without the penalty, doubtful blocks at the
image border survive the smoothing, because they have no neighbors on one side.
"""

FIELD_COHERENCE, CURVATURE, VOTE_COHERENCE, OBLIQUENESS, FREQUENCY_CONFIDENCE, LOG_CONTRAST_RATIO = 7, 9, 11, 12, 14, 17
"""Indices of the features that `_detect_plane_waves` reads."""
MAX_DEGENERATE_SIDE = 4
"""An image whose width or height is at most this many blocks has no foreground."""


@cache
def _load_weights() -> tuple[list[Table], Table]:
    hidden, (logit,) = load_layers(WEIGHTS_PATH)
    return hidden, Table(logit)


def _ramp_feature(features: Array, index: int, x: int, low: float, high: float) -> Vector:
    return ramp(load(features, index, x), FEATURE_SCALE * low, FEATURE_SCALE * high)


@kernel
def _detect_plane_waves(n: int, y: int, x: int, features: Array, output: Array) -> None:
    """Store 1 for straight, oblique and almost noise-free ridges of one period. The thresholds are set by hand.

    The network rejects some of these at the border or under a strong illumination gradient. Lines of text have no
    single period, a sensor's streaks are not oblique, and residue is fainter than the print beside it.
    """
    values = features[n, y]
    score = _ramp_feature(values, FIELD_COHERENCE, x, 0.92, 0.95) * _ramp_feature(values, VOTE_COHERENCE, x, 0.88, 0.92)
    score *= _ramp_feature(values, OBLIQUENESS, x, 0.3, 0.5) * _ramp_feature(
        values, FREQUENCY_CONFIDENCE, x, 0.25, 0.35
    )
    score *= _ramp_feature(values, LOG_CONTRAST_RATIO, x, -1.0, -0.7)
    store(output[n], y, x, score * (1.0 - _ramp_feature(values, CURVATURE, x, 0.14, 0.18)))


@kernel
def _compute_probability(n: int, y: int, x: int, activations: Array, weights: Array, output: Array) -> None:
    """Raise `output`, which holds the result of `_detect_plane_waves`, to the network's probability."""
    logit = to_float32(weights[activations.shape[2]])
    for channel in range(activations.shape[2]):
        logit += weights[channel] * load(activations[n, y], channel, x)
    border_weight = 1.0 - compute_interior_weight(output[n], y, x)
    probability = logistic(LOGIT_GAIN * (logit + LOGIT_OFFSET - BORDER_PENALTY * border_weight * border_weight))
    is_large_enough = min(output.shape[1], output.shape[2]) > MAX_DEGENERATE_SIDE
    store(output[n], y, x, to_float32(is_large_enough) * maximum(probability, load(output[n], y, x)))


def predict_foreground(features: Array) -> Array:
    """Return the block map of foreground probabilities for the result of `compute_features`."""
    (first_weights, *context_weights), logit_weights = _load_weights()
    probability = empty(features, (*features.shape[:2], features.shape[3]))
    with fuse_launches():
        activations = apply_layer(features, first_weights)
        _detect_plane_waves(probability.shape, features, probability)
    for weights, radius in zip(context_weights[:-1], RING_RADII[:-1], strict=True):
        activations = apply_layer(activations, weights, radius)
    with fuse_launches():
        activations = apply_layer(activations, context_weights[-1], RING_RADII[-1])
        _compute_probability(probability.shape, activations, logit_weights.to_device(features), probability)
    return probability
