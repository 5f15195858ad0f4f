"""The probability that a cell shows two impressions, by a perceptron with one hidden layer."""

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import logistic
from fpfilters.backend.primitives import ZERO, any_lane, get_neighborhood, load_offset, maximum, store, where
from fpfilters.capture.model import Perceptron
from fpfilters.capture.overlap_features import CELL_SIZE, FEATURE_COUNT, compute_overlap_features, load_cell
from fpfilters.imaging.reductions import sum_planes
from fpfilters.ridge_field import RidgeField

BLOCKS_PER_CELL = float(CELL_SIZE**2)
MOMENT_COUNT = 3
"""The probability is summed with the exponents 1, 4 and 16. The higher ones detect a small but certain overlap."""


@kernel
def _apply_network(
    n: int, y: int, x: int, features: Array, probability: Array, hidden_layer: Array, output_layer: Array, terms: Array
) -> None:
    foreground, logit = load_cell(probability[n], y, x, 0, 0), 0.0
    if any_lane(foreground > 0.0):
        inputs = get_neighborhood(features[n, y], 0, x, (0, FEATURE_COUNT - 1), (0, 0), ZERO)
        for unit in range(len(hidden_layer)):
            total = 0.0
            for index in range(FEATURE_COUNT):
                total += hidden_layer[unit, index] * load_offset(inputs, index, 0)
            logit += output_layer[0, unit] * maximum(total + hidden_layer[unit, FEATURE_COUNT], 0.0)
    overlap = where(foreground > 0.0, logistic(logit + output_layer[0, len(hidden_layer)]), 0.0)
    for index in range(MOMENT_COUNT):
        store(terms[n, index], y, x, BLOCKS_PER_CELL * foreground * overlap)
        overlap = where(overlap > 0.01, overlap, 0.0)  # Avoids denormals, which are slow.
        overlap = overlap * overlap * overlap * overlap


def compute_overlap_sums(field: RidgeField, curvature: Array, layers: Perceptron) -> Array:
    """Return (N, MOMENT_COUNT): the sums over the foreground blocks of the powers of the probability."""
    features = compute_overlap_features(field, curvature)
    count, rows, _, columns = features.shape
    hidden_layer, output_layer = (layer.to_device(features) for layer in layers)
    terms = empty(features, (count, MOMENT_COUNT, rows, columns))
    _apply_network((count, rows, columns), features, field.foreground_probability, hidden_layer, output_layer, terms)
    return sum_planes(terms)
