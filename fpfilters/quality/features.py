"""Per-image quality features, aggregated from the block maps of the other modules."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fpfilters.backend import Array, all_to_host, empty, get_array_module, kernel, scalar_kernel
from fpfilters.backend.primitives import load, sqrt, store, to_float32
from fpfilters.imaging.reductions import sum_planes
from fpfilters.quality.block_statistics import BLOCK_FEATURES, BlockStatistics, compute_block_statistics
from fpfilters.quality.gabor_features import SHEN_BLOCK_SIZE, compute_gabor_map, compute_gabor_shen_map
from fpfilters.quality.histogram_features import (
    CONTRAST,
    HISTOGRAM_MAP_NAMES,
    UNIFORMITY,
    HistogramFeatures,
    compute_histogram_features,
)
from fpfilters.quality.radial_spectrum import compute_radial_spectrum, extract_foreground_patch
from fpfilters.quality.ridge_line_count import compute_ridge_line_counts
from fpfilters.quality.rvu import compute_width_ratio_moments
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.grids import upsample_block_map
from fpfilters.segmentation.mask import FOREGROUND_THRESHOLD

PAPER_FEATURES = (
    *("moisture", "mean", "variance", "rvau", "rlc", "uniformity"),
    *("contrast", "rps", "rvu", "gabor", "gabor_shen"),
)
SELECTED_FEATURES = ("uniformity", "contrast", "mean", "moisture", "variance", "rvau", "rvu")
"""The seven features that the paper's feature selection retains."""
PORTABLE_FEATURES = ("skewness", "ridge_share")
"""Per-block measures of ridge thickness that are nearly invariant to brightness, gain and uneven illumination."""

FAST_FEATURES = (*SELECTED_FEATURES, "skewness", "ridge_share")
SLOW_FEATURES = ("rlc", "rps", "gabor", "gabor_shen")
ALL_FEATURES = FAST_FEATURES + SLOW_FEATURES
"""Column order of the complete feature table."""
RLC, RPS, GABOR, GABOR_SHEN = map(ALL_FEATURES.index, SLOW_FEATURES)

SHEN_FOREGROUND_THRESHOLD, SHEN_GOOD_THRESHOLD = 1, 2

FEATURE_VERSION = 3
"""The version of the definitions. In version 1, "rps", "gabor" and "gabor_shen" include the background."""
DENSE_STEPS, SPARSE_STEPS = (2, (2, 1)), (4, (4, 4))
"""Sampling steps of "gabor" and "gabor_shen" in pixels: of the maps and versions 1 and 2, and of version 3."""


def select_table_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the columns of the cheapest feature table that contains `names`."""
    return next(columns for columns in (BLOCK_FEATURES, FAST_FEATURES, ALL_FEATURES) if set(names) <= set(columns))


def convert_to_dicts(table: np.ndarray, block_sums: np.ndarray, ratio_sums: np.ndarray) -> list[dict[str, float]]:
    """Name the values of a host table, and replace undefined ones by NaN, given `QualityFeatures.sample_counts`."""
    rows = [dict(zip(ALL_FEATURES, row, strict=False)) for row in table.tolist()]
    for row, block_count, ratio_count in zip(rows, block_sums[:, 0], ratio_sums[:, 0], strict=True):
        # Dicts that hold the same NaN object compare equal.
        row.update(dict.fromkeys(row if block_count == 0 else ["rvu"] if ratio_count < 2 else [], math.nan))
    return rows


@scalar_kernel
def _average_blocks(n: int, y: int, x: int, sums: Array, table: Array) -> None:
    inverse_count = 1.0 / max(sums[n, 0], 1.0)
    for column in range(table.shape[1]):
        table[n, column] = sums[n, 1 + column] * inverse_count


@scalar_kernel
def _assemble_fast_table(
    n: int,
    y: int,
    x: int,
    sums: Array,
    histogram_values: Array,
    ridge_area_sums: Array,
    ratio_moments: Array,
    table: Array,
) -> None:
    inverse_count, count = 1.0 / max(sums[n, 0], 1.0), max(ratio_moments[n, 0], 1.0)
    squared_deviations = max(ratio_moments[n, 2] - ratio_moments[n, 1] * ratio_moments[n, 1] / count, 0.0)
    table[n, 0], table[n, 1], table[n, 2] = (
        histogram_values[n, UNIFORMITY],
        histogram_values[n, CONTRAST],
        sums[n, 1] * inverse_count,
    )
    table[n, 3], table[n, 4], table[n, 5] = (
        ridge_area_sums[n, 0] * inverse_count,
        sums[n, 2] * inverse_count,
        ridge_area_sums[n, 1] * inverse_count,
    )
    table[n, 6] = sqrt(squared_deviations / (count - 1.0)) if count > 1.0 else 0.0
    table[n, 7], table[n, 8] = sums[n, 4] * inverse_count, sums[n, 3] * inverse_count


@kernel
def _mask_gabor_map(n: int, y: int, x: int, values: Array, probability: Array, threshold: float, terms: Array) -> None:
    is_counted = to_float32(load(probability[n], y, x) > threshold)
    store(terms[n, 0], y, x, is_counted)
    store(terms[n, 1], y, x, is_counted * load(values[n], y, x))


@kernel
def _mask_shen_map(n: int, y: int, x: int, values: Array, probability: Array, threshold: float, terms: Array) -> None:
    value = load(values[n], y, x)
    is_counted = (load(probability[n], y, x) > threshold) & (value > SHEN_FOREGROUND_THRESHOLD)
    store(terms[n, 0], y, x, to_float32(is_counted))
    store(terms[n, 1], y, x, to_float32(is_counted & (value >= SHEN_GOOD_THRESHOLD)))


@scalar_kernel
def _assemble_spatial_table(
    n: int, y: int, x: int, fast_table: Array, sums: Array, rlc: Array, gabor: Array, shen: Array, table: Array
) -> None:
    for column in range(fast_table.shape[1]):
        table[n, column] = fast_table[n, column]
    table[n, RLC], table[n, RPS] = rlc[n] / max(sums[n, 0], 1.0), 0.0
    table[n, GABOR], table[n, GABOR_SHEN] = gabor[n, 1] / max(gabor[n, 0], 1.0), shen[n, 1] / max(shen[n, 0], 1.0)


def _insert_rps(table: Array, spectrum_input: Array) -> Array:
    table[:, RPS] = compute_radial_spectrum(spectrum_input).max(axis=1)
    return table


class QualityFeatures:
    """Lazily computed features of a stack of 500 dpi images, on the stack's device."""

    def __init__(self, images: Array, field: RidgeField, version: int = FEATURE_VERSION) -> None:
        self.images, self.field, self.version = images, field, version

    @cached_property
    def block_statistics(self) -> BlockStatistics:
        return compute_block_statistics(self.images, self.field.foreground_probability)

    @cached_property
    def _block_sums(self) -> Array:
        return sum_planes(self.block_statistics.maps)

    @cached_property
    def _histogram_features(self) -> HistogramFeatures:
        return compute_histogram_features(self.images, self.block_statistics.foreground)

    @cached_property
    def _ratio_moments(self) -> Array:
        return compute_width_ratio_moments(self.images, self.field.orientation_field, self.block_statistics.foreground)

    @cached_property
    def _ratio_sums(self) -> Array:
        return sum_planes(self._ratio_moments)

    @property
    def sample_counts(self) -> tuple[Array, Array]:
        """Arrays whose first columns count the foreground blocks and the width ratios of "rvu"."""
        return self._block_sums, self._ratio_sums

    @cached_property
    def block_table(self) -> Array:
        """(N, len(BLOCK_FEATURES))."""
        table = empty(self.images, (len(self.images), len(BLOCK_FEATURES)))
        _average_blocks((len(table), 1, 1), self._block_sums, table)
        return table

    @cached_property
    def fast_table(self) -> Array:
        """(N, len(FAST_FEATURES)). Undefined values are 0."""
        table = empty(self.images, (len(self.images), len(FAST_FEATURES)))
        histogram_values = self._histogram_features.values, sum_planes(self._histogram_features.maps)
        _assemble_fast_table((len(table), 1, 1), self._block_sums, *histogram_values, self._ratio_sums, table)
        return table

    def _compute_rlc_map(self) -> Array:
        foreground, histogram_values = self.block_statistics.foreground, self._histogram_features.values
        return compute_ridge_line_counts(self.images, self.field.orientation_field, foreground, histogram_values)

    def _sum_foreground(self, mask_kernel: Callable[..., None], feature_map: Array, step: int) -> Array:
        """Return (N, 2), the denominator and the numerator of a feature whose map has one value per `step` pixels."""
        count, rows, columns = feature_map.shape
        probability = upsample_block_map(
            self.field.foreground_probability, (rows * step, columns * step), (rows, columns)
        )
        terms, threshold = empty(feature_map, (count, 2, rows, columns)), FOREGROUND_THRESHOLD
        mask_kernel(feature_map.shape, feature_map, probability, -math.inf if self.version == 1 else threshold, terms)
        return sum_planes(terms)

    def compute_spatial_table(self) -> tuple[Array, Array]:
        """Return `full_table` without "rps", and the input of its Fourier transform, which cannot be replayed."""
        gabor_step, shen_steps = DENSE_STEPS if self.version < 3 else SPARSE_STEPS
        probability = None if self.version == 1 else self.field.foreground_probability
        rlc = sum_planes(self._compute_rlc_map())
        gabor = self._sum_foreground(
            _mask_gabor_map, compute_gabor_map(self.images, gabor_step, probability), gabor_step
        )
        shen = self._sum_foreground(
            _mask_shen_map, compute_gabor_shen_map(self.images, shen_steps, probability), SHEN_BLOCK_SIZE
        )
        table = empty(self.images, (len(self.images), len(ALL_FEATURES)))
        _assemble_spatial_table((len(table), 1, 1), self.fast_table, self._block_sums, rlc, gabor, shen, table)
        if probability is None:
            return table, self.images
        return table, extract_foreground_patch(self.images, probability, self.block_table)

    @cached_property
    def full_table(self) -> Array:
        """(N, len(ALL_FEATURES))."""
        return _insert_rps(*self.compute_spatial_table())

    def get_table(self, names: tuple[str, ...]) -> Array:
        """Return the table whose columns are `select_table_columns(names)`."""
        columns = select_table_columns(names)
        if columns == BLOCK_FEATURES:
            return self.block_table
        return self.fast_table if columns == FAST_FEATURES else self.full_table

    def compute_maps(self) -> dict[str, Array]:
        """Return each feature map as (N, rows, columns). Maps that require foreground are NaN in the background."""
        xp, inside = get_array_module(self.images), self.block_statistics.foreground > 0
        count, total, square_sum = (self._ratio_moments[:, channel] for channel in range(3))
        squared_deviations = xp.maximum(square_sum - total * total / xp.maximum(count, 1), 0)
        masked = {name: self.block_statistics.maps[:, index] for index, name in enumerate(BLOCK_FEATURES, 1)}
        masked |= {name: self._histogram_features.maps[:, index] for index, name in enumerate(HISTOGRAM_MAP_NAMES)}
        masked["rlc"] = self._compute_rlc_map()
        return {
            "foreground": inside,
            "rvu": xp.where(count > 1, xp.sqrt(squared_deviations / xp.maximum(count - 1, 1)), np.nan),
            "gabor": compute_gabor_map(self.images, DENSE_STEPS[0]),
            "gabor_shen": compute_gabor_shen_map(self.images, DENSE_STEPS[1]),
        } | {name: xp.where(inside, values, np.nan) for name, values in masked.items()}


def collect_paper_features(table: Array, spectrum_input: Array, *sample_counts: Array) -> list[dict[str, float]]:
    """Return PAPER_FEATURES for each image, from `QualityFeatures.compute_spatial_table` and `sample_counts`."""
    rows = convert_to_dicts(*all_to_host([_insert_rps(table, spectrum_input), *sample_counts]))
    return [{name: row[name] for name in PAPER_FEATURES} for row in rows]
