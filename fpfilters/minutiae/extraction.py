"""The extraction stages in order, and the conversion of their tables to `Minutiae`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, all_to_host, empty, kernel
from fpfilters.backend.kernel import is_recording
from fpfilters.backend.math_functions import PI, atan2, clip, cos_sin, logistic
from fpfilters.backend.primitives import LANES, floor_to_int32, gather, load, store, where
from fpfilters.minutiae import singular_points
from fpfilters.minutiae.candidates import DIRECTION_X, DIRECTION_Y, POLARITY, find_candidates
from fpfilters.minutiae.candidates import X as CANDIDATE_X
from fpfilters.minutiae.candidates import Y as CANDIDATE_Y
from fpfilters.minutiae.classifier import (
    ACROSS_OFFSET,
    ALONG_OFFSET,
    CONFIDENCE_LOGIT,
    ROTATION,
    TYPE_LOGIT,
    apply_classifier,
)
from fpfilters.minutiae.compaction import is_slot_used
from fpfilters.minutiae.duplicates import suppress_duplicates
from fpfilters.minutiae.features import compute_features
from fpfilters.minutiae.model import load_model
from fpfilters.minutiae.template import BIFURCATION, CONFIDENCE, DIRECTION, ENDING, TYPE, Minutiae, X, Y
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.grids import BLOCK_SIZE, DOWNSAMPLING_FACTOR
from fpfilters.stack import Stack

DEFAULT_MIN_CONFIDENCE = 0.3
"""Chosen by the error rate on the tuning sets. benchmarks/minutiae_accuracy.py can compare values."""

MIN_CAPACITY, PIXELS_PER_SLOT = 96, 1024
"""The initial number of candidate slots is MIN_CAPACITY + pixels / PIXELS_PER_SLOT, at 500 dpi."""
SLOTS_PER_SINGULAR_POINT = 8
UNUSED_CONFIDENCE = -1.0
DUPLICATE_DISTANCE = 1.5
"""In pixels at 500 dpi."""


class MinutiaeTables(NamedTuple):
    """The device arrays of one stack. A count above its table's capacity means that the table is incomplete."""

    minutiae: Array
    """(N, 5, capacity), with the columns of `Minutiae` as rows. Slots without a minutia have UNUSED_CONFIDENCE."""
    minutia_counts: Array
    singular_points: Array
    singular_point_counts: Array


@kernel
def _write_minutiae(
    n: int,
    y: int,
    x: int,
    candidates: Array,
    counts: Array,
    outputs: Array,
    y_scale: float,
    x_scale: float,
    max_y: float,
    max_x: float,
    table: Array,
) -> None:
    """The scales are input pixels per half-resolution pixel."""
    is_used = is_slot_used(counts, n, x)
    dy, dx = load(candidates[n], DIRECTION_Y, x), load(candidates[n], DIRECTION_X, x)
    along, across = load(outputs[n], ALONG_OFFSET, x), load(outputs[n], ACROSS_OFFSET, x)
    position_x = (load(candidates[n], CANDIDATE_X, x) + along * dx - across * dy + 0.5) * x_scale - 0.5
    position_y = (load(candidates[n], CANDIDATE_Y, x) + along * dy + across * dx + 0.5) * y_scale - 0.5
    cos, sin = cos_sin(clip(load(outputs[n], ROTATION, x), -1.0, 1.0))
    direction = PI + atan2(-(dy * cos + dx * sin), -(dx * cos - dy * sin))
    polarity = load(candidates[n], POLARITY, x) * load(outputs[n], TYPE_LOGIT, x)
    store(table[n], X, x, where(is_used, clip(position_x, 0.0, max_x), 0.0))
    store(table[n], Y, x, where(is_used, clip(position_y, 0.0, max_y), 0.0))
    store(table[n], DIRECTION, x, where(is_used & (direction > 0.0) & (direction < 2.0 * PI), direction, 0.0))
    store(table[n], TYPE, x, where(is_used & (polarity > 0.0), 1.0 * ENDING, 1.0 * BIFURCATION))
    store(table[n], CONFIDENCE, x, where(is_used, logistic(load(outputs[n], CONFIDENCE_LOGIT, x)), UNUSED_CONFIDENCE))


@kernel
def _discard_outside_mask(n: int, y: int, x: int, table: Array, mask: Array) -> None:
    row, column = floor_to_int32(load(table[n], Y, x) + 0.5), floor_to_int32(load(table[n], X, x) + 0.5)
    is_inside = gather(mask[n], row, column) > 0.0
    store(table[n], CONFIDENCE, x, where(is_inside, load(table[n], CONFIDENCE, x), UNUSED_CONFIDENCE))


def compute_tables(stack: Stack, field: RidgeField, filtered: Array, capacity: int) -> MinutiaeTables:
    """Extract up to `capacity` candidates per image from the `filtered` signal. It only launches kernels."""
    (height, width), grid = stack.shape, (len(filtered), 1, capacity)
    y_scale, x_scale = height / field.shape[0], width / field.shape[1]
    candidates = find_candidates(filtered, field.orientation_field, field.foreground_probability, capacity)
    features = compute_features(candidates, filtered, field)
    outputs = apply_classifier(features, candidates.counts, load_model().layers)
    table = empty(filtered, (len(filtered), CONFIDENCE + 1, capacity))
    scales = DOWNSAMPLING_FACTOR * y_scale, DOWNSAMPLING_FACTOR * x_scale
    _write_minutiae(grid, *candidates, outputs, *scales, height - 1.0, width - 1.0, table)
    if stack.mask is not None:
        _discard_outside_mask(grid, table, stack.mask.view(np.uint8))
    table = suppress_duplicates(table, candidates, DUPLICATE_DISTANCE * stack.scale_factor)
    block_size, point_capacity = (BLOCK_SIZE * y_scale, BLOCK_SIZE * x_scale), capacity // SLOTS_PER_SINGULAR_POINT
    return MinutiaeTables(
        table, candidates.counts, *singular_points.find_singular_points(field, block_size, point_capacity)
    )


def _download_tables(compute: Callable[[int], Sequence[Array]], slot_count: int) -> MinutiaeTables:
    """Return `compute(capacity)` on the host. If a table overflows, it runs once more with a sufficient capacity."""
    capacity = LANES * ceil_divide(slot_count, LANES)
    tables = MinutiaeTables(*all_to_host(compute(capacity)))
    if is_recording():  # The tables are uninitialized.
        return tables
    required = int(max(tables.minutia_counts.max(), SLOTS_PER_SINGULAR_POINT * tables.singular_point_counts.max()))
    return tables if required <= capacity else _download_tables(compute, required)


def _split_rows(table: np.ndarray, is_selected: np.ndarray) -> list[np.ndarray]:
    """Return the selected slots of each image of an (N, columns, capacity) table, as (count, columns)."""
    return [slots.T[mask] for slots, mask in zip(table, is_selected, strict=True)]


def collect_minutiae(stack: Stack, compute: Callable[[int], Sequence[Array]], min_confidence: float) -> list[Minutiae]:
    """Return the minutiae of each image, where `compute(capacity)` returns the `MinutiaeTables` of `stack`."""
    pixel_count = int(stack.shape[0] * stack.shape[1] / stack.scale_factor**2)
    table, _, points, _ = _download_tables(compute, MIN_CAPACITY + pixel_count // PIXELS_PER_SLOT)
    minutiae = [
        rows[rows[:, X].argsort(stable=True)] for rows in _split_rows(table, table[:, CONFIDENCE] >= min_confidence)
    ]
    positions, index_signs = points[:, : singular_points.INDEX_SIGN], points[:, singular_points.INDEX_SIGN]
    cores, deltas = _split_rows(positions, index_signs > 0), _split_rows(positions, index_signs < 0)
    return [Minutiae(*arrays, stack.dpi, stack.shape) for arrays in zip(minutiae, cores, deltas, strict=True)]
