"""Input of every contextual filter: the normalized image plus a noise-dependent multiple of the prefilter output."""

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import exp
from fpfilters.backend.primitives import load, store
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.grids import interpolate_block_map

PREFILTER_WEIGHT, PREFILTER_NOISE_RATE = 0.25, 3.6
"""weight = PREFILTER_WEIGHT * exp(PREFILTER_NOISE_RATE * noise_level) / (passband_energy_ratio + 0.03)."""


@kernel
def _compute_blend_weights(
    n: int, y: int, x: int, passband_energy_ratio: Array, noise_level: Array, gain: float, rate: float, output: Array
) -> None:
    weight = gain * exp(rate * load(noise_level[n], y, x)) / (load(passband_energy_ratio[n], y, x) + 0.03)
    store(output[n], y, x, weight)


@kernel
def _add_weighted_prefilter(
    n: int, y: int, x: int, signal: Array, prefilter: Array, weights: Array, output: Array
) -> None:
    store(output[n], y, x, load(signal[n], y, x) + load(prefilter[n], y, x) * interpolate_block_map(weights[n], y, x))


def compute_blend_weights(field: RidgeField) -> Array:
    """Return the block map for the methods other than "gabor", whose weights are part of its `GaborDesign`."""
    weights, ratio = empty(field.noise_level, field.noise_level.shape), field.prefilter.passband_energy_ratio
    _compute_blend_weights(weights.shape, ratio, field.noise_level, PREFILTER_WEIGHT, PREFILTER_NOISE_RATE, weights)
    return weights


def blend_prefilter(signal: Array, field: RidgeField, weights: Array, *, in_place: bool = False) -> Array:
    """Return signal + weights * prefilter output. `weights` is a block map.

    Two short filters in cascade have the support of a long one, and follow the ridge curvature.
    """
    output = signal if in_place else empty(signal, signal.shape)
    _add_weighted_prefilter(signal.shape, signal, field.prefilter.signal, weights, output)
    return output
