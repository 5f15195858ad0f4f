"""Layers of the small networks that run on the block grid.

Features and activations are fixed-point int16 arrays of the shape (N, rows, channels, columns). A layer is a ReLU of a
linear function of one block's channels. A context layer has additional inputs: the means of the first GROUP_SIZE
channels over a ring of eight blocks.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fpfilters.backend import Array, Table, empty, fuse_launches, kernel
from fpfilters.backend.math_functions import clip
from fpfilters.backend.primitives import NEAREST, ZERO, Vector, floor_to_int32, get_neighborhood, load_offset, store

GROUP_SIZE = 6
"""Output channels computed together. Their accumulators fill the AVX2 registers."""
FEATURE_SCALE, ACTIVATION_SCALE = 4096.0, 1024.0
"""Fixed-point scales."""
MAX_ACTIVATION = 31.0

type Group = tuple[Vector, Vector, Vector, Vector, Vector, Vector]


def load_layers(path: Path) -> tuple[list[Table], np.ndarray]:
    """Return the tables of the hidden layers, and the matrix of the output layer, all for fixed-point inputs.

    The file is a JSON list with one matrix per layer. A row holds an output's weights for the channels, for the ring
    means, and its bias.
    """
    *hidden, output = (np.array(matrix) for matrix in json.loads(path.read_bytes()))
    hidden[0][:, :-1] *= ACTIVATION_SCALE / FEATURE_SCALE
    for matrix in hidden:
        matrix[:, -1] = ACTIVATION_SCALE * matrix[:, -1] + 0.5  # With 0.5, the truncation in `store` rounds.
    output[:, :-1] /= ACTIVATION_SCALE
    return list(map(group_outputs, hidden)), output


def save_layers(path: Path, matrices: Sequence[np.ndarray]) -> None:
    rows = (",\n  ".join(map(json.dumps, matrix.astype(float).round(4).tolist())) for matrix in matrices)
    path.write_text("[\n [" + "],\n [".join(rows) + "]\n]\n", encoding="utf-8")


def group_outputs(matrix: np.ndarray) -> Table:
    """Rearrange (outputs, inputs + 1) weights to (groups, inputs + 1, GROUP_SIZE)."""
    return Table(matrix.reshape(-1, GROUP_SIZE, matrix.shape[1]).swapaxes(1, 2))


def store_feature(features: Array, index: int, x: int, value: Vector) -> None:
    """Kernel function: store `value`, clipped to [-7, 7], in one block row of a feature array."""
    store(features, index, x, floor_to_int32(FEATURE_SCALE * clip(value, -7.0, 7.0) + 0.5))


@kernel
def _average_rings(n: int, y: int, x: int, activations: Array, radius: int, output: Array) -> None:
    channels, columns, last_row = (0, GROUP_SIZE - 1), (-radius, radius), activations.shape[1] - 1
    above = get_neighborhood(activations[n, max(y - radius, 0)], 0, x, channels, columns, NEAREST)
    center = get_neighborhood(activations[n, y], 0, x, channels, columns, NEAREST)
    below = get_neighborhood(activations[n, min(y + radius, last_row)], 0, x, channels, columns, NEAREST)
    for channel in range(GROUP_SIZE):
        total = load_offset(above, channel, 0) + load_offset(below, channel, 0)
        for dx in (-radius, radius):
            total += (
                load_offset(above, channel, dx) + load_offset(center, channel, dx) + load_offset(below, channel, dx)
            )
        store(output[n, y], channel, x, 0.125 * total + 0.5)


def _add_products(totals: Group, channels: Array, x: int, weights: Array, first_input: int) -> Group:
    a, b, c, d, e, f = totals
    values = get_neighborhood(channels, 0, x, (0, len(channels) - 1), (0, 0), ZERO)
    for channel in range(len(channels)):
        value, row = load_offset(values, channel, 0), first_input + channel
        a += weights[row, 0] * value
        b += weights[row, 1] * value
        c += weights[row, 2] * value
        d += weights[row, 3] * value
        e += weights[row, 4] * value
        f += weights[row, 5] * value
    return a, b, c, d, e, f


def apply_linear_group(channels: Array, x: int, weights: Array) -> Group:
    """Kernel function: one group's bias plus its weighted sums of one block row of `channels`."""
    bias = weights[len(weights) - 1]
    return _add_products((bias[0], bias[1], bias[2], bias[3], bias[4], bias[5]), channels, x, weights, 0)


@kernel
def _apply_layer(n: int, y: int, x: int, inputs: Array, ring_means: Array, weights: Array, output: Array) -> None:
    """`ring_means` is ignored unless `weights` has rows for it."""
    for group in range(len(weights)):
        totals = apply_linear_group(inputs[n, y], x, weights[group])
        if weights.shape[1] - 1 > inputs.shape[2]:
            totals = _add_products(totals, ring_means[n, y], x, weights[group], inputs.shape[2])
        for index in range(GROUP_SIZE):
            store(
                output[n, y], GROUP_SIZE * group + index, x, clip(totals[index], 0.0, ACTIVATION_SCALE * MAX_ACTIVATION)
            )


def apply_layer(inputs: Array, weights: Table, ring_radius: int = 0) -> Array:
    """Apply one hidden layer of `load_layers`. A context layer needs its `ring_radius`, in blocks."""
    count, rows, _, columns = inputs.shape
    grid, ring_means = (count, rows, columns), inputs
    output = empty(inputs, (count, rows, GROUP_SIZE * len(weights.host), columns), np.int16)
    with fuse_launches():
        if ring_radius:
            ring_means = empty(inputs, (count, rows, GROUP_SIZE, columns), np.int16)
            _average_rings(grid, inputs, ring_radius, ring_means)
        _apply_layer(grid, inputs, ring_means, weights.to_device(inputs), output)
    return output
