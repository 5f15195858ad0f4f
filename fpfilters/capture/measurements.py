"""The statistics of a print from which its score and its defects follow. Lengths are in blocks at 500 dpi."""

import math
from typing import NamedTuple

import numpy as np

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import length, ramp
from fpfilters.backend.primitives import Vector, get_columns, load, load_nearest, minimum, sqrt, store, to_float32
from fpfilters.imaging.reductions import sum_planes
from fpfilters.minutiae.template import Minutiae
from fpfilters.quality.block_statistics import BLOCK_FEATURES, BlockStatistics
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.grids import BLOCK_SIZE
from fpfilters.ridges.resolution import REFERENCE_DPI
from fpfilters.ridges.spectral_voting import COS2, SIN2
from fpfilters.ridges.steered_gabor import WAVENUMBER

BLOCK_SIZE_MM = BLOCK_SIZE * 25.4 / REFERENCE_DPI
PASSBAND_RATIO_RAMP = (0.05, 0.3)
"""Range of the passband energy ratio over which a block's clear fraction rises from 0 to 1."""
MAX_CURVATURE = 0.5
"""Per block. The curvature is unbounded at a singular point."""
CORE_SIGMA = 16.0
"""Gaussian sigma in blocks of the region around the core that two impressions are likely to share."""
TYPICAL_RIDGE_SHARE = 0.45
"""It has the weight of one block, so that a print without an interior has a value."""
_RIDGE_SHARE_CHANNEL = 1 + BLOCK_FEATURES.index("ridge_share")


class BlockSums(NamedTuple):
    """Sums over the blocks of an image, each weighted by its foreground probability."""

    area: float
    clear_area: float
    passband_ratio: float
    curvature: float
    curvature_ratio: float
    """Of curvature * passband energy ratio."""
    period_gradient: float
    """Of the gradient magnitude of the log period, which skin distortion raises."""
    noise_level: float
    core_weight: float
    core_x: float
    core_y: float
    """The weight is the clear fraction * curvature ** 3. Its centroid is near the core, and exists for an arch too."""


def _load_unit_orientation(orientation_field: Array, y: int, x: int) -> tuple[Vector, Vector]:
    cos2, sin2 = load_nearest(orientation_field[COS2], y, x), load_nearest(orientation_field[SIN2], y, x)
    return cos2 / length(cos2, sin2), sin2 / length(cos2, sin2)


@kernel
def _compute_curvature(n: int, y: int, x: int, orientation_field: Array, output: Array) -> None:
    square_sum = 0.0
    for dy in range(2):
        cos_before, sin_before = _load_unit_orientation(orientation_field[n], y - dy, x - 1 + dy)
        cos_after, sin_after = _load_unit_orientation(orientation_field[n], y + dy, x + 1 - dy)
        cos_difference, sin_difference = cos_after - cos_before, sin_after - sin_before
        square_sum += cos_difference * cos_difference + sin_difference * sin_difference
    store(output[n], y, x, 0.5 * sqrt(square_sum))


def compute_curvature(field: RidgeField) -> Array:
    """Return the block map of the gradient magnitude of the unit doubled-angle vector, per block."""
    output = empty(field.noise_level, field.noise_level.shape)
    _compute_curvature(output.shape, field.orientation_field, output)
    return output


@kernel
def _compute_block_terms(
    n: int,
    y: int,
    x: int,
    probability: Array,
    passband_energy_ratio: Array,
    orientation_field: Array,
    noise_level: Array,
    curvatures: Array,
    terms: Array,
) -> None:
    """Store the terms of `BlockSums`, in the order of its fields."""
    foreground, ratio = load(probability[n], y, x), load(passband_energy_ratio[n], y, x)
    clear = foreground * ramp(ratio, PASSBAND_RATIO_RAMP[0], PASSBAND_RATIO_RAMP[1])
    curvature = minimum(load(curvatures[n], y, x), MAX_CURVATURE)
    wavenumber = orientation_field[n, WAVENUMBER]
    wavenumber_gradient = 0.5 * length(
        load_nearest(wavenumber, y, x + 1) - load_nearest(wavenumber, y, x - 1),
        load_nearest(wavenumber, y + 1, x) - load_nearest(wavenumber, y - 1, x),
    )
    core_weight = clear * curvature * curvature * curvature
    store(terms[n, 0], y, x, foreground)
    store(terms[n, 1], y, x, clear)
    store(terms[n, 2], y, x, foreground * ratio)
    store(terms[n, 3], y, x, foreground * curvature)
    store(terms[n, 4], y, x, foreground * curvature * ratio)
    store(terms[n, 5], y, x, foreground * wavenumber_gradient / load_nearest(wavenumber, y, x))
    store(terms[n, 6], y, x, foreground * load(noise_level[n], y, x))
    store(terms[n, 7], y, x, core_weight)
    store(terms[n, 8], y, x, core_weight * to_float32(get_columns(x)))
    store(terms[n, 9], y, x, core_weight * to_float32(y))


def compute_block_sums(field: RidgeField, curvature: Array) -> Array:
    """Return (N, field count of `BlockSums`)."""
    probability, ratio = field.foreground_probability, field.prefilter.passband_energy_ratio
    terms = empty(probability, (len(probability), len(BlockSums._fields), *probability.shape[1:]))
    _compute_block_terms(
        probability.shape, probability, ratio, field.orientation_field, field.noise_level, curvature, terms
    )
    return sum_planes(terms)


@kernel
def _select_interior_shares(n: int, y: int, x: int, foreground: Array, maps: Array, terms: Array) -> None:
    is_interior = 1.0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            is_interior *= load(foreground[n], y + dy, x + dx)
    store(terms[n, 0], y, x, is_interior)
    store(terms[n, 1], y, x, is_interior * load(maps[n, _RIDGE_SHARE_CHANNEL], y, x))


def compute_interior_sums(statistics: BlockStatistics) -> Array:
    """Return (N, 2): the count of the foreground blocks with no background neighbor, and the sum of their ridge shares.

    At the boundary, the ridge share depends on the brightness of the background.
    """
    foreground = statistics.foreground
    terms = empty(foreground, (len(foreground), 2, *foreground.shape[1:]))
    _select_interior_shares(foreground.shape, foreground, statistics.maps, terms)
    return sum_planes(terms)


class Measurements(NamedTuple):
    """The statistics of one image, on the host."""

    sums: BlockSums
    overlap_sums: list[float]
    candidate_count: int
    minutia_count: float
    """The sum of the confidences, which is the expected number of true minutiae."""
    reliable_count: float
    """The sum of confidence ** 6, to which only the most reliable minutiae contribute."""
    core_count: float
    """The sum of confidence ** 2, weighted by the Gaussian of CORE_SIGMA around the centroid of the curvature."""
    curvature_center: tuple[float, float]
    """x and y of that centroid, in pixels of the input."""
    singular_point_count: int
    ridge_share: float

    @property
    def area_mm2(self) -> float:
        return self.sums.area * BLOCK_SIZE_MM**2

    def get_mean(self, total: float) -> float:
        """Divide `total` by the foreground area."""
        return total / (self.sums.area + 1)


def measure_print(
    block_sums: np.ndarray, overlap_sums: np.ndarray, interior_sums: np.ndarray, minutiae: Minutiae
) -> Measurements:
    """Combine one image's sums and its minutiae of any confidence."""
    sums, confidence = BlockSums(*block_sums.tolist()), minutiae.confidence
    interior_count, share_sum = interior_sums.tolist()
    block_size, core_weight = BLOCK_SIZE * minutiae.dpi / REFERENCE_DPI, sums.core_weight + 1e-6
    core_x, core_y = ((total / core_weight + 0.5) * block_size for total in (sums.core_x, sums.core_y))
    squared_distances = (minutiae.x - core_x) ** 2 + (minutiae.y - core_y) ** 2
    core_weights = np.exp(squared_distances * (-0.5 / (CORE_SIGMA * block_size) ** 2))
    squared = confidence * confidence
    return Measurements(
        sums,
        overlap_sums.tolist(),
        len(minutiae),
        math.fsum(confidence.tolist()),
        math.fsum((squared * squared * squared).tolist()),
        math.fsum((squared * core_weights).tolist()),
        (core_x, core_y),
        len(minutiae.cores) + len(minutiae.deltas),
        (share_sum + TYPICAL_RIDGE_SHARE) / (interior_count + 1),
    )
