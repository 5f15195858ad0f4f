"""Regional noise level, estimated from the spectral amplitude of the ridges."""

from fpfilters.backend import Array, empty, fuse_launches, kernel
from fpfilters.backend.primitives import load, maximum, sqrt, store
from fpfilters.imaging.gaussian import normalized_gaussian_blur

NOISE_SIGMA = 10.0
"""Gaussian sigma of the regional mean, in blocks."""
TYPICAL_RIDGE_POWER = 0.45
"""Squared spectral amplitude of the ridges in a good print: strength = power / (power + TYPICAL_RIDGE_POWER)."""
MIN_NOISE_LEVEL = -0.05
"""Lower bound of the noise level. Below it, the Gabor filters become too short to bridge a scar."""


@kernel
def _weight_ridge_strength(n: int, y: int, x: int, amplitude: Array, output: Array) -> None:
    """Weight each block by strength ** 1.5, so that the background barely affects the regional mean."""
    power = load(amplitude[n], y, x) * load(amplitude[n], y, x)
    strength = power / (power + TYPICAL_RIDGE_POWER)
    weight = (strength + 0.01) * sqrt(strength + 0.01)
    store(output[n, 0], y, x, weight)
    store(output[n, 1], y, x, weight * strength)


@kernel
def _convert_strength_to_noise(n: int, y: int, x: int, weighted_strength: Array, output: Array) -> None:
    store(
        output[n],
        y,
        x,
        maximum(0.5 - load(weighted_strength[n, 1], y, x) / load(weighted_strength[n, 0], y, x), MIN_NOISE_LEVEL),
    )


def estimate_noise_level(amplitude: Array) -> Array:
    """Return the block map 0.5 - mean ridge strength: about 0 in a good print, and 0.5 in pure noise.

    The mean is regional, because a local one would rate minutiae as noise.
    """
    count, *block_shape = amplitude.shape
    weighted_strength, output = empty(amplitude, (count, 2, *block_shape)), empty(amplitude, amplitude.shape)
    _weight_ridge_strength(output.shape, amplitude, weighted_strength)
    with fuse_launches():
        _convert_strength_to_noise(output.shape, normalized_gaussian_blur(weighted_strength, NOISE_SIGMA), output)
    return output
