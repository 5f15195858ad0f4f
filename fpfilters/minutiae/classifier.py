"""A multilayer perceptron that rates each candidate and corrects it. Each lane is one candidate."""

from collections.abc import Sequence

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, Table, empty, kernel
from fpfilters.backend.primitives import load, maximum, store
from fpfilters.minutiae.compaction import is_group_used

CONFIDENCE_LOGIT, TYPE_LOGIT, ALONG_OFFSET, ACROSS_OFFSET, ROTATION = range(5)
"""Rows of the output. TYPE_LOGIT is positive if the candidate's type is correct.

The last three correct the position, in half-resolution pixels, and the direction, in radians. ACROSS_OFFSET and
ROTATION are positive from x towards y.
"""

UNIT_GROUP_SIZE = 4
"""Units computed per kernel call, which share each loaded input."""


@kernel
def _apply_dense_layer(
    n: int, y: int, x: int, inputs: Array, counts: Array, weights: Array, min_output: float, outputs: Array
) -> None:
    if not is_group_used(counts, n, x):
        return
    unit, last_unit, input_count = UNIT_GROUP_SIZE * y, len(weights) - 1, inputs.shape[1]
    # Units beyond the last repeat it, and `store` discards them.
    first, second = weights[unit], weights[min(unit + 1, last_unit)]
    third, fourth = weights[min(unit + 2, last_unit)], weights[min(unit + 3, last_unit)]
    a, b, c, d = 0.0, 0.0, 0.0, 0.0
    for index in range(input_count):
        value = load(inputs[n], index, x)
        a += first[index] * value
        b += second[index] * value
        c += third[index] * value
        d += fourth[index] * value
    store(outputs[n], unit, x, maximum(a + first[input_count], min_output))
    store(outputs[n], unit + 1, x, maximum(b + second[input_count], min_output))
    store(outputs[n], unit + 2, x, maximum(c + third[input_count], min_output))
    store(outputs[n], unit + 3, x, maximum(d + fourth[input_count], min_output))


def apply_classifier(features: Array, counts: Array, layers: Sequence[Table]) -> Array:
    """Map (N, feature count, capacity) to (N, 5, capacity). All layers but the last have a ReLU activation."""
    count, _, capacity = features.shape
    for layer in layers:
        width, min_output = len(layer.host), -1e30 if layer is layers[-1] else 0.0
        inputs, features = features, empty(features, (count, width, capacity))
        grid = count, ceil_divide(width, UNIT_GROUP_SIZE), capacity
        _apply_dense_layer(grid, inputs, counts, layer.to_device(inputs), min_output, features)
    return features
