"""The inputs of `field_network`: estimates of each block's orientation and wavenumber at several scales.

Smoothing suppresses noise, but moves a core by up to three ridges towards the top of its loop. No one scale suits both.
The features are invariant to rotations and reflections. The network must be refitted after any change here.
"""

from typing import NamedTuple

import numpy as np

from fpfilters.backend import Array, empty, fuse_launches, kernel
from fpfilters.backend.math_functions import TINY, atan2, clip, length
from fpfilters.backend.primitives import Vector, load, minimum, sqrt, store
from fpfilters.imaging.block_network import store_feature
from fpfilters.imaging.gaussian import normalized_gaussian_blur
from fpfilters.ridges.orientation_frequency import InitialEstimate
from fpfilters.ridges.prefilter import ENERGY, LAPLACIAN_PRODUCT, GradientMoments
from fpfilters.ridges.spectral_voting import COS2, SIN2
from fpfilters.ridges.steered_gabor import WAVENUMBER

FINE_SIGMA, MEDIUM_SIGMA, COARSE_SIGMA, REGION_SIGMA = 0.6, 1.3, 2.5, 7.0
"""Gaussian sigmas in blocks."""
VECTOR_COUNT, WAVENUMBER_COUNT = 5, 3
FEATURE_COUNT = VECTOR_COUNT * (VECTOR_COUNT + 1) // 2 + 2 * WAVENUMBER_COUNT + 9
INPUT_GRADIENT_SCALE = 1 / 32
"""It gives the gradient vector of clean ridges a length of about 1."""


class FieldEstimates(NamedTuple):
    vectors: Array
    """(N, rows, 2 * VECTOR_COUNT, columns): cos2 and sin2 of each estimate of the doubled-angle vector."""
    wavenumber_offsets: Array
    """(N, rows, WAVENUMBER_COUNT, columns): each estimate of the wavenumber, divided by the initial one, minus 1."""
    features: Array
    """(N, rows, FEATURE_COUNT, columns) int16. See `imaging.block_network`."""


@kernel
def _weight_initial_field(
    n: int,
    y: int,
    x: int,
    field: Array,
    amplitude: Array,
    energy: Array,
    probability: Array,
    sums: Array,
    region: Array,
) -> None:
    """Weight the clear blocks of the foreground, so that smoothing propagates their field into the poor ones."""
    cos2, sin2, strength = load(field[n, COS2], y, x), load(field[n, SIN2], y, x), load(amplitude[n], y, x)
    weight = (load(probability[n], y, x) + 0.02) * (cos2 * cos2 + sin2 * sin2) * strength * strength
    weight = weight * sqrt(sqrt(load(energy[n], y, x))) + 1e-5
    store(sums[n, 0], y, x, weight * cos2)
    store(sums[n, 1], y, x, weight * sin2)
    store(sums[n, 2], y, x, weight * load(field[n, WAVENUMBER], y, x))
    store(sums[n, 3], y, x, weight)
    store(region[n, 0], y, x, weight * load(field[n, WAVENUMBER], y, x))
    store(region[n, 1], y, x, weight)


def _store_vector(vectors: Array, index: int, planes: Array, y: int, x: int, scale: Vector) -> None:
    store(vectors, 2 * index, x, scale * load(planes[COS2], y, x))
    store(vectors, 2 * index + 1, x, scale * load(planes[SIN2], y, x))


@kernel
def _collect_estimates(
    n: int,
    y: int,
    x: int,
    field: Array,
    input_gradients: Array,
    fine: Array,
    medium: Array,
    energies: Array,
    coarse: Array,
    region: Array,
    vectors: Array,
    offsets: Array,
) -> None:
    coarse_scale, scale = 1.0 / load(coarse[n, 3], y, x), 1.0 / load(field[n, WAVENUMBER], y, x)
    _store_vector(vectors[n, y], 0, field[n], y, x, 1.0)
    _store_vector(vectors[n, y], 1, input_gradients[n], y, x, INPUT_GRADIENT_SCALE)
    _store_vector(vectors[n, y], 2, fine[n], y, x, 1.0)
    _store_vector(vectors[n, y], 3, medium[n], y, x, 1.0)
    _store_vector(vectors[n, y], 4, coarse[n], y, x, coarse_scale)
    energy = load(energies[n, ENERGY], y, x)
    cos = clip(1.0 - 0.5 * load(energies[n, LAPLACIAN_PRODUCT], y, x) / (energy + TINY), -0.9, 0.9)
    # The factor with the energy is 0 in the blocks that the prefilter skips.
    store(offsets[n, y], 0, x, (scale * atan2(sqrt(1.0 - cos * cos), cos) - 1.0) * energy / (energy + 0.01))
    store(offsets[n, y], 1, x, scale * coarse_scale * load(coarse[n, 2], y, x) - 1.0)
    store(offsets[n, y], 2, x, scale * load(region[n, 0], y, x) / load(region[n, 1], y, x) - 1.0)


@kernel
def _compare_estimates(n: int, y: int, x: int, vectors: Array, offsets: Array, features: Array) -> None:
    """Store the length of each vector, the cosine between each two, and each offset with its magnitude."""
    index = 0
    for first in range(VECTOR_COUNT):
        cos2, sin2 = load(vectors[n, y], 2 * first, x), load(vectors[n, y], 2 * first + 1, x)
        square = cos2 * cos2 + sin2 * sin2 + 0.01
        for second in range(first):
            other_cos2, other_sin2 = load(vectors[n, y], 2 * second, x), load(vectors[n, y], 2 * second + 1, x)
            norm = sqrt(square * (other_cos2 * other_cos2 + other_sin2 * other_sin2 + 0.01))
            store_feature(features[n, y], index + second, x, (cos2 * other_cos2 + sin2 * other_sin2) / norm)
        store_feature(features[n, y], index + first, x, length(cos2, sin2))
        index += first + 1
    for row in range(WAVENUMBER_COUNT):
        store_feature(features[n, y], index + 2 * row, x, 4.0 * load(offsets[n, y], row, x))
        store_feature(features[n, y], index + 2 * row + 1, x, 4.0 * abs(load(offsets[n, y], row, x)))


@kernel
def _describe_quality(
    n: int,
    y: int,
    x: int,
    field: Array,
    amplitude: Array,
    noise_level: Array,
    energy: Array,
    prefilter_energy: Array,
    smoothed_energies: Array,
    probability: Array,
    sums: Array,
    coarse: Array,
    region: Array,
    features: Array,
) -> None:
    row, index, coarse_weight = features[n, y], FEATURE_COUNT - 9, load(coarse[n, 3], y, x)
    store_feature(row, index, x, load(field[n, WAVENUMBER], y, x))
    store_feature(row, index + 1, x, load(amplitude[n], y, x))
    store_feature(row, index + 2, x, 4.0 * load(noise_level[n], y, x))
    store_feature(row, index + 3, x, sqrt(sqrt(sqrt(load(energy[n], y, x) + 1.0))))
    store_feature(row, index + 4, x, sqrt(load(prefilter_energy[n], y, x) + 1e-3))
    store_feature(row, index + 5, x, load(smoothed_energies[n, ENERGY], y, x))
    store_feature(row, index + 6, x, load(probability[n], y, x))
    store_feature(row, index + 7, x, minimum(sqrt(load(sums[n, 3], y, x) / coarse_weight), 3.0))
    store_feature(row, index + 8, x, minimum(sqrt(coarse_weight / load(region[n, 1], y, x)), 3.0))


def compute_field_estimates(
    initial: InitialEstimate, moments: GradientMoments, energy: Array, prefilter_energy: Array, probability: Array
) -> FieldEstimates:
    """`energy`, `prefilter_energy` and the foreground `probability` are block maps."""
    field, amplitude, noise_level = initial.orientation_field, initial.amplitude, initial.noise_level
    count, rows, columns = grid = probability.shape
    sums, region = empty(field, (count, 4, rows, columns)), empty(field, (count, 2, rows, columns))
    result = FieldEstimates(
        empty(field, (count, rows, 2 * VECTOR_COUNT, columns)),
        empty(field, (count, rows, WAVENUMBER_COUNT, columns)),
        empty(field, (count, rows, FEATURE_COUNT, columns), np.int16),
    )
    with fuse_launches():
        _weight_initial_field(grid, field, amplitude, energy, probability, sums, region)
        input_gradients = normalized_gaussian_blur(initial.gradients, FINE_SIGMA)
        fine = normalized_gaussian_blur(moments.orientations, FINE_SIGMA)
        medium, energies = (normalized_gaussian_blur(planes, MEDIUM_SIGMA) for planes in moments)
    with fuse_launches():
        coarse, region = normalized_gaussian_blur(sums, COARSE_SIGMA), normalized_gaussian_blur(region, REGION_SIGMA)
        _collect_estimates(grid, field, input_gradients, fine, medium, energies, coarse, region, *result[:2])
        _compare_estimates(grid, *result)
        quality_maps = amplitude, noise_level, energy, prefilter_energy, energies, probability
        _describe_quality(grid, field, *quality_maps, sums, coarse, region, result.features)
    return result
