"""Detection and inversion of prints with light ridges on a dark background, without synchronizing the device.

The background of a print has the gray level of its valleys, so a dark background that the ridges fade into shows light
ridges. Black padding, a frame, a vignette, a wet blot and the scene behind a photographed finger are dark too, but they
differ from the valley level or end at an edge. A classifier separates these cases from the mean and the contrast of a
sparse grid of cells: one hidden layer per cell, a sum over the cells, and a second hidden layer.
`benchmarks/fit_polarity_model.py` fits it.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, Table, empty, fuse_launches, kernel, scalar_kernel
from fpfilters.backend.math_functions import TINY, clip
from fpfilters.backend.primitives import (
    Vector,
    floor_to_int32,
    gather,
    get_columns,
    load,
    load_nearest,
    maximum,
    minimum,
    sqrt,
    store,
    to_float32,
)

MODEL_PATH = Path(__file__).with_name("polarity_model.json")

CELL_SPACING, CELL_RADIUS = 20.0, 7.0
"""In pixels at 500 dpi."""
MAX_CELLS_PER_AXIS = 128
SAMPLE_COUNT = 10
"""Pixels sampled per cell."""
MEAN, STD, MINIMUM, MAXIMUM = range(4)
"""Channels of the cells."""
CENTER_Y, CENTER_X, SQUARED_RADIUS, WEIGHT = range(2, 6)
"""Channels of the texture moments, after MEAN and STD. Positions are in cells."""
STD_INPUT, INPUT_COUNT = 1, 10
MIN_TEXTURED_COUNT = 12.0
"""An image with fewer textured cells is never inverted."""
ROWS_PER_CALL = 16


def _compute_sample_offsets() -> Table:
    """Return (SAMPLE_COUNT, 2) points of Fermat's spiral in the unit disk. Unlike a grid, it aliases no period."""
    index = np.arange(SAMPLE_COUNT)
    points = np.sqrt((index + 0.5) / SAMPLE_COUNT) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * index)
    return Table(np.stack([points.imag, points.real], axis=1))


_SAMPLE_OFFSETS = _compute_sample_offsets()


@cache
def _load_model() -> tuple[Table, Table, float]:
    """Return both layers and the output bias. A row holds a unit's weights, its bias, and any output weight."""
    stored = json.loads(MODEL_PATH.read_text())
    return Table(stored["cell_layer"]), Table(stored["image_layer"]), stored["bias"]


@kernel
def _measure_cells(n: int, y: int, x: int, images: Array, offsets: Array, radius: float, cells: Array) -> None:
    plane, total, square_sum, lowest, highest = images[n], 0.0, 0.0, 255.0, 0.0
    row = floor_to_int32((to_float32(y) + 0.5) * (to_float32(plane.shape[0]) / to_float32(cells.shape[2])))
    column = floor_to_int32(
        (to_float32(get_columns(x)) + 0.5) * (to_float32(plane.shape[1]) / to_float32(cells.shape[3]))
    )
    for index in range(SAMPLE_COUNT):
        dy, dx = floor_to_int32(radius * offsets[index, 0] + 0.5), floor_to_int32(radius * offsets[index, 1] + 0.5)
        level = gather(plane, row + dy, column + dx)
        total += level
        square_sum += level * level
        lowest, highest = minimum(lowest, level), maximum(highest, level)
    variance = (to_float32(SAMPLE_COUNT) * square_sum - total * total) * (1.0 / to_float32(SAMPLE_COUNT**2))
    store(cells[n, MEAN], y, x, total * (1.0 / to_float32(SAMPLE_COUNT)))
    store(cells[n, STD], y, x, sqrt(maximum(variance, 0.0)))
    store(cells[n, MINIMUM], y, x, lowest)
    store(cells[n, MAXIMUM], y, x, highest)


@kernel
def _sum_texture_columns(n: int, y: int, x: int, cells: Array, column_sums: Array) -> None:
    total_weight, mean_sum, std_sum, y_sum, y_square_sum = 0.0, 0.0, 0.0, 0.0, 0.0
    for row in range(cells.shape[2]):
        std = load(cells[n, STD], row, x)
        # The neighbors' contrast excludes isolated edges and specks.
        weight = std * minimum(
            minimum(load_nearest(cells[n, STD], row - 1, x), load_nearest(cells[n, STD], row + 1, x)),
            minimum(load_nearest(cells[n, STD], row, x - 1), load_nearest(cells[n, STD], row, x + 1)),
        )
        total_weight += weight
        mean_sum += weight * load(cells[n, MEAN], row, x)
        std_sum += weight * std
        y_sum += weight * to_float32(row)
        y_square_sum += weight * to_float32(row * row)
    column = to_float32(get_columns(x))
    store(column_sums[n], MEAN, x, mean_sum)
    store(column_sums[n], STD, x, std_sum)
    store(column_sums[n], CENTER_Y, x, y_sum)
    store(column_sums[n], CENTER_X, x, total_weight * column)
    store(column_sums[n], SQUARED_RADIUS, x, y_square_sum + total_weight * column * column)
    store(column_sums[n], WEIGHT, x, total_weight)


def _sum_row(plane: Array, row: int) -> float:
    total = 0.0
    for column in range(plane.shape[1]):
        total += plane[row, column]
    return total


@scalar_kernel
def _average_texture(n: int, y: int, x: int, column_sums: Array, texture: Array) -> None:
    """Compute the typical gray level and contrast of the textured cells, their centroid and their squared radius."""
    total_weight = _sum_row(column_sums[n], WEIGHT) + TINY
    for channel in range(WEIGHT):
        texture[n, channel] = _sum_row(column_sums[n], channel) / total_weight
    squared_distance = texture[n, CENTER_Y] * texture[n, CENTER_Y] + texture[n, CENTER_X] * texture[n, CENTER_X]
    texture[n, SQUARED_RADIUS] = max(texture[n, SQUARED_RADIUS] - squared_distance, 1.0)
    texture[n, STD] += 0.5


def _standardize(level: Vector, typical_mean: float, scale: float) -> Vector:
    return clip(scale * (level - typical_mean), -5.0, 5.0)


@kernel
def _compute_inputs(n: int, y: int, x: int, cells: Array, texture: Array, inputs: Array) -> None:
    """Standardize each cell and its four neighbors by the typical texture."""
    typical_mean, scale = texture[n, MEAN], 1.0 / texture[n, STD]
    min_std, max_std, min_mean, max_mean = 3.0, 0.0, 5.0, -5.0
    for index in range(4):
        step, axis = 2 * (index & 1) - 1, index >> 1
        row, column = y + step * axis, x + step * (1 - axis)
        std = minimum(scale * load_nearest(cells[n, STD], row, column), 3.0)
        mean = _standardize(load_nearest(cells[n, MEAN], row, column), typical_mean, scale)
        min_std, max_std = minimum(min_std, std), maximum(max_std, std)
        min_mean, max_mean = minimum(min_mean, mean), maximum(max_mean, mean)
    dy, dx = to_float32(y) - texture[n, CENTER_Y], to_float32(get_columns(x)) - texture[n, CENTER_X]
    store(inputs[n, 0], y, x, _standardize(load(cells[n, MEAN], y, x), typical_mean, scale))
    store(inputs[n, STD_INPUT], y, x, minimum(scale * load(cells[n, STD], y, x), 3.0))
    store(inputs[n, 2], y, x, min_std)
    store(inputs[n, 3], y, x, max_std)
    store(inputs[n, 4], y, x, min_mean)
    store(inputs[n, 5], y, x, max_mean)
    store(inputs[n, 6], y, x, load(cells[n, MEAN], y, x) * (1 / 64) - 2.0)
    store(inputs[n, 7], y, x, _standardize(load(cells[n, MINIMUM], y, x), typical_mean, scale))
    store(inputs[n, 8], y, x, _standardize(load(cells[n, MAXIMUM], y, x), typical_mean, scale))
    store(inputs[n, 9], y, x, minimum(2.0 * sqrt((dy * dy + dx * dx) / texture[n, SQUARED_RADIUS]), 4.0) - 2.0)


@kernel
def _sum_activations(n: int, unit: int, x: int, inputs: Array, units: Array, column_sums: Array) -> None:
    """Sum one hidden unit over each column of cells. The last row of `column_sums` gets the textured cell count."""
    total = 0.0
    for row in range(inputs.shape[2]):
        if unit == len(units):
            total += minimum(load(inputs[n, STD_INPUT], row, x), 1.0)
        else:
            activation = units[unit, INPUT_COUNT] + units[unit, 0] * load(inputs[n, 0], row, x)
            for index in range(1, INPUT_COUNT):
                activation += units[unit, index] * load(inputs[n, index], row, x)
            total += maximum(activation, 0.0)
    store(column_sums[n], unit, x, total)


@scalar_kernel
def _compute_logits(
    n: int, y: int, x: int, column_sums: Array, units: Array, bias: float, pooled: Array, logits: Array
) -> None:
    """Each sum saturates relative to the textured area, so that a larger background does not change the result."""
    feature_count = column_sums.shape[1] - 1
    textured_count, logit = _sum_row(column_sums[n], feature_count) + 1.0, bias
    for feature in range(feature_count):
        total = _sum_row(column_sums[n], feature)
        pooled[n, feature] = 2.0 * total / (total + textured_count) - 1.0
    for unit in range(len(units)):
        activation = units[unit, feature_count]
        for feature in range(feature_count):
            activation += units[unit, feature] * pooled[n, feature]
        logit += units[unit, feature_count + 1] * max(activation, 0.0)
    logits[n] = logit if textured_count >= MIN_TEXTURED_COUNT else min(logit, 0.0)


@kernel
def _invert_rows(n: int, y: int, x: int, images: Array, logits: Array, is_in_place: int, output: Array) -> None:
    if is_in_place and logits[n] <= 0.0:
        return
    offset, sign = (255.0, -1.0) if logits[n] > 0.0 else (0.0, 1.0)
    for row in range(ROWS_PER_CALL * y, ROWS_PER_CALL * (y + 1)):
        store(output[n], row, x, offset + sign * load(images[n], row, x))


def measure_cells(images: Array, scale_factor: float) -> Array:
    """Return (N, 4, rows, columns): statistics of the gray levels of each cell."""
    grid = [min(max(round(side / (CELL_SPACING * scale_factor)), 1), MAX_CELLS_PER_AXIS) for side in images.shape[1:]]
    cells = empty(images, (len(images), 4, *grid))
    _measure_cells((len(images), *grid), images, _SAMPLE_OFFSETS.to_device(images), CELL_RADIUS * scale_factor, cells)
    return cells


def compute_classifier_inputs(cells: Array) -> Array:
    """Return (N, INPUT_COUNT, rows, columns)."""
    count, _, rows, columns = cells.shape
    column_sums, texture = empty(cells, (count, WEIGHT + 1, columns)), empty(cells, (count, WEIGHT))
    inputs = empty(cells, (count, INPUT_COUNT, rows, columns))
    _sum_texture_columns((count, 1, columns), cells, column_sums)
    _average_texture((count, 1, 1), column_sums, texture)
    _compute_inputs((count, rows, columns), cells, texture, inputs)
    return inputs


def compute_polarity_logits(images: Array, scale_factor: float) -> Array:
    """Return (N,) values that are positive for light ridges. `images` has `scale_factor` times 500 dpi."""
    cell_layer, image_layer, bias = _load_model()
    units, count = cell_layer.to_device(images), len(images)
    with fuse_launches():  # The grids with one row make each image a single band.
        inputs = compute_classifier_inputs(measure_cells(images, scale_factor))
        column_sums, logits = empty(images, (count, len(units) + 1, inputs.shape[3])), empty(images, (count,))
        _sum_activations(column_sums.shape, inputs, units, column_sums)
        pooled = empty(images, column_sums.shape[:2])
        _compute_logits((count, 1, 1), column_sums, image_layer.to_device(images), bias, pooled, logits)
    return logits


def invert_light_ridges(images: Array, logits: Array, is_in_place: bool) -> Array:
    """Return the uint8 `images`, each inverted if its logit is positive. In place, the others are not accessed."""
    count, height, width = images.shape
    output = images if is_in_place else empty(images, images.shape, images.dtype)
    _invert_rows((count, ceil_divide(height, ROWS_PER_CALL), width), images, logits, int(is_in_place), output)
    return output
