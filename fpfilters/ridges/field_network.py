"""A small network that combines the `field_estimates` of each block, and chooses the Gabor filter for it.

It outputs a coefficient for each estimate, so the result rotates with the print. `benchmarks/fit_ridge_models.py`
writes the weights.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from fpfilters.backend import Array, Table, empty, fuse_launches, kernel
from fpfilters.backend.math_functions import clip, length, logistic
from fpfilters.backend.primitives import Vector, load, store
from fpfilters.imaging.block_network import apply_layer, apply_linear_group, group_outputs, load_layers
from fpfilters.ridges.field_estimates import VECTOR_COUNT, WAVENUMBER_COUNT, FieldEstimates
from fpfilters.ridges.spectral_voting import COS2, SIN2
from fpfilters.ridges.steered_gabor import SIGMA_ACROSS, SIGMA_ALONG, WAVENUMBER

WEIGHTS_PATH = Path(__file__).with_name("field_network_weights.json")
"""The 12 outputs: the vectors' coefficients, the prefilter weight, the wavenumbers' coefficients and the shape."""
WAVENUMBER_RANGE = (0.65, 2.5)
PREFILTER_WEIGHT_RANGE = (-0.6, 3.0)
ACROSS_RANGE, ALONG_RANGE, FREQUENCY_FACTOR_RANGE = (0.8, 3.2), (0.7, 4.0), (0.85, 1.25)
"""The sigmas are in half-resolution pixels."""


class GaborDesign(NamedTuple):
    shapes: Array
    """See `steered_gabor.compute_gabor_shapes`."""
    prefilter_weights: Array
    """Block map. The filter's input is the normalized image plus this multiple of the prefilter output."""


@cache
def _load_weights() -> tuple[list[Table], Table]:
    hidden, output = load_layers(WEIGHTS_PATH)
    return hidden, group_outputs(output)


def _map_to_range(logit: Vector, low: float, high: float) -> Vector:
    return low + (high - low) * logistic(logit)


@kernel
def _combine_estimates(
    n: int,
    y: int,
    x: int,
    activations: Array,
    weights: Array,
    vectors: Array,
    offsets: Array,
    field: Array,
    shapes: Array,
    prefilter_weights: Array,
) -> None:
    outputs, cos2, sin2 = apply_linear_group(activations[n, y], x, weights[0]), 0.0, 0.0
    for index in range(VECTOR_COUNT):
        cos2 += outputs[index] * load(vectors[n, y], 2 * index, x)
        sin2 += outputs[index] * load(vectors[n, y], 2 * index + 1, x)
    # Keep the initial coherence: the prefilter output is coherent even in noise.
    scale = length(load(field[n, COS2], y, x), load(field[n, SIN2], y, x)) / length(cos2, sin2)
    store(field[n, COS2], y, x, scale * cos2)
    store(field[n, SIN2], y, x, scale * sin2)
    store(prefilter_weights[n], y, x, _map_to_range(outputs[5], PREFILTER_WEIGHT_RANGE[0], PREFILTER_WEIGHT_RANGE[1]))

    outputs, factor = apply_linear_group(activations[n, y], x, weights[1]), 1.0
    for index in range(WAVENUMBER_COUNT):
        factor += outputs[index] * load(offsets[n, y], index, x)
    wavenumber = clip(factor * load(field[n, WAVENUMBER], y, x), WAVENUMBER_RANGE[0], WAVENUMBER_RANGE[1])
    store(field[n, WAVENUMBER], y, x, wavenumber)
    store(shapes[n, SIGMA_ACROSS], y, x, _map_to_range(outputs[3], ACROSS_RANGE[0], ACROSS_RANGE[1]))
    store(shapes[n, SIGMA_ALONG], y, x, _map_to_range(outputs[4], ALONG_RANGE[0], ALONG_RANGE[1]))
    factor = _map_to_range(outputs[5], FREQUENCY_FACTOR_RANGE[0], FREQUENCY_FACTOR_RANGE[1])
    store(shapes[n, WAVENUMBER], y, x, factor * wavenumber)


def refine_orientation_field(orientation_field: Array, estimates: FieldEstimates) -> GaborDesign:
    """Update the initial `orientation_field` in place, and return the filter of the default method."""
    (hidden_weights, output_weights), activations = _load_weights(), estimates.features
    count, _, rows, columns = orientation_field.shape
    grid, last_layer = (count, rows, columns), output_weights.to_device(activations)
    design = GaborDesign(empty(orientation_field, orientation_field.shape), empty(orientation_field, grid))
    with fuse_launches():
        for weights in hidden_weights:
            activations = apply_layer(activations, weights)
        _combine_estimates(grid, activations, last_layer, *estimates[:2], orientation_field, *design)
    return design
