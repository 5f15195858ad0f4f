"""Histogram features of the foreground.

Uniformity and contrast come from the gray-level co-occurrence matrix (GLCM). Moisture and ridge-valley area uniformity
(RVAU) come from Otsu's threshold.
"""

from dataclasses import dataclass

import numpy as np

from fpfilters.backend import Array, empty, kernel, scalar_kernel, zeros
from fpfilters.backend.primitives import (
    floor_to_int32,
    get_columns,
    load,
    maximum,
    scatter_add,
    store,
    to_float32,
    where,
)
from fpfilters.imaging.reductions import sum_columns
from fpfilters.quality.block_statistics import QUALITY_BLOCK_AREA, QUALITY_BLOCK_SIZE

IDEAL_RIDGE_PERCENT = 51.25  # From the paper.

LEVEL_COUNT = 256
GLCM_LEVEL_COUNT = 8
# Each pixel increments two bins: one for its gray level, and one for the quantized levels of itself and its right and
# lower neighbors. The value GLCM_LEVEL_COUNT denotes a neighbor in the background.
NEIGHBOR_VALUE_COUNT = GLCM_LEVEL_COUNT + 1
BIN_COUNT = LEVEL_COUNT + GLCM_LEVEL_COUNT * NEIGHBOR_VALUE_COUNT**2

HISTOGRAM_VALUE_NAMES = ("threshold", "uniformity", "contrast")
THRESHOLD, UNIFORMITY, CONTRAST = range(len(HISTOGRAM_VALUE_NAMES))
HISTOGRAM_MAP_NAMES = ("moisture", "rvau")


@dataclass(frozen=True)
class HistogramFeatures:
    values: Array
    """(N, len(HISTOGRAM_VALUE_NAMES))."""
    maps: Array
    """(N, len(HISTOGRAM_MAP_NAMES), rows, columns), 0 in the background."""


@kernel
def _accumulate_histograms(n: int, y: int, x: int, images: Array, foreground: Array, counts: Array) -> None:
    plane, block_mask, bins, block = images[n], foreground[n], counts[n, y], x // QUALITY_BLOCK_SIZE
    if block_mask[y, block] == 0.0:
        return
    has_right = (get_columns(x) & (QUALITY_BLOCK_SIZE - 1) < QUALITY_BLOCK_SIZE - 1) | (
        block + 1 < block_mask.shape[1] and block_mask[y, block + 1] > 0.0
    )
    has_block_below = y + 1 < block_mask.shape[0] and block_mask[y + 1, block] > 0.0
    for row in range(y * QUALITY_BLOCK_SIZE, (y + 1) * QUALITY_BLOCK_SIZE):
        level = load(plane, row, x)
        right = where(has_right, floor_to_int32(load(plane, row, x + 1)) >> 5, GLCM_LEVEL_COUNT)
        has_below = row + 1 < (y + 1) * QUALITY_BLOCK_SIZE or has_block_below
        below = where(has_below, floor_to_int32(load(plane, row + 1, x)) >> 5, GLCM_LEVEL_COUNT)
        scatter_add(bins, floor_to_int32(level), 1)
        scatter_add(
            bins,
            LEVEL_COUNT + ((floor_to_int32(level) >> 5) * NEIGHBOR_VALUE_COUNT + right) * NEIGHBOR_VALUE_COUNT + below,
            1,
        )


def _count_cooccurrences(bins: Array, first: int, second: int) -> float:
    """Count the occurrences of the quantized level `second` to the right of or below `first`."""
    start, total = LEVEL_COUNT + first * NEIGHBOR_VALUE_COUNT * NEIGHBOR_VALUE_COUNT, 0.0
    for other in range(NEIGHBOR_VALUE_COUNT):
        total += (
            bins[start + second * NEIGHBOR_VALUE_COUNT + other] + bins[start + other * NEIGHBOR_VALUE_COUNT + second]
        )
    return total


@scalar_kernel
def _evaluate_histograms(n: int, y: int, x: int, histograms: Array, histogram_values: Array) -> None:
    bins, count, total = histograms[n], 0.0, 0.0
    for level in range(LEVEL_COUNT):
        count += bins[level]
        total += to_float32(level) * bins[level]
    dark_count, dark_sum, max_variance, threshold = 0.0, 0.0, 0.0, -1
    for level in range(LEVEL_COUNT):
        dark_count += bins[level]
        dark_sum += to_float32(level) * bins[level]
        if 0.0 < dark_count < count:
            mean_difference = (total - dark_sum) / (count - dark_count) - dark_sum / dark_count
            between_class_variance = (
                dark_count * (count - dark_count) * mean_difference * mean_difference
            )  # Otsu's criterion.
            if between_class_variance > max_variance:
                max_variance, threshold = between_class_variance, level
    pair_count, square_sum, contrast_sum = 0.0, 0.0, 0.0
    for first in range(GLCM_LEVEL_COUNT):
        for second in range(GLCM_LEVEL_COUNT):
            symmetric_count = _count_cooccurrences(bins, first, second) + _count_cooccurrences(bins, second, first)
            pair_count += symmetric_count
            square_sum += symmetric_count * symmetric_count
            contrast_sum += to_float32((first - second) * (first - second)) * symmetric_count
    histogram_values[n, THRESHOLD] = to_float32(threshold)
    histogram_values[n, UNIFORMITY] = square_sum / max(pair_count * pair_count, 1.0)
    histogram_values[n, CONTRAST] = contrast_sum / max(pair_count, 1.0)


@kernel
def _count_ridge_pixels(
    n: int, y: int, x: int, images: Array, foreground: Array, histogram_values: Array, ridge_counts: Array
) -> None:
    block = x // QUALITY_BLOCK_SIZE
    if foreground[n, y, block] == 0.0:
        return
    threshold, count = histogram_values[n, THRESHOLD], 0.0
    for row in range(y * QUALITY_BLOCK_SIZE, (y + 1) * QUALITY_BLOCK_SIZE):
        count += to_float32(load(images[n], row, x) <= threshold)
    scatter_add(ridge_counts[n, y], block, floor_to_int32(count))


@kernel
def _compute_ridge_area_maps(n: int, y: int, x: int, foreground: Array, ridge_counts: Array, maps: Array) -> None:
    ridge_count = load(ridge_counts[n], y, x)
    store(
        maps[n, 0],
        y,
        x,
        load(foreground[n], y, x) * (100.0 / to_float32(QUALITY_BLOCK_AREA) * ridge_count - IDEAL_RIDGE_PERCENT),
    )
    store(maps[n, 1], y, x, ridge_count / maximum(to_float32(QUALITY_BLOCK_AREA) - ridge_count, 1.0))


def compute_histogram_features(images: Array, foreground: Array) -> HistogramFeatures:
    count, rows, columns = foreground.shape
    grid = (count, rows, columns * QUALITY_BLOCK_SIZE)
    counts, ridge_counts = zeros(images, (count, rows, BIN_COUNT), np.int32), zeros(images, foreground.shape, np.int32)
    features = HistogramFeatures(
        empty(images, (count, len(HISTOGRAM_VALUE_NAMES))),
        empty(images, (count, len(HISTOGRAM_MAP_NAMES), rows, columns)),
    )
    _accumulate_histograms(grid, images, foreground, counts)
    _evaluate_histograms((count, 1, 1), sum_columns(counts), features.values)
    _count_ridge_pixels(grid, images, foreground, features.values, ridge_counts)
    _compute_ridge_area_maps(foreground.shape, foreground, ridge_counts, features.maps)
    return features
