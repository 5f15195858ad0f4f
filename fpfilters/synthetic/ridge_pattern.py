"""Ridge pattern generation by iterated Gabor filtering of sparse random seeds, as in Cappelli's SFinGe.

Minutiae are not placed explicitly: they form where two growing regions meet and where the orientation field diverges.
"""

from functools import cache

import numba
import numpy as np
from scipy import ndimage

from fpfilters.synthetic.texture import generate_blobs

GRID_PERIOD = 4.5
"""Ridge period in grid samples. The pattern is generated on this coarse grid and upsampled afterwards, for speed."""

RELATIVE_PERIOD_RANGE = (0.72, 1.4)
"""Minimum and maximum of the local period divided by the nominal period."""

_KERNEL_RADIUS = 5
_KERNEL_SIZE = 2 * _KERNEL_RADIUS + 1
_TAP_COUNT = 128  # _KERNEL_SIZE ** 2, padded with zeros to a multiple of the SIMD width.
_ANGLE_COUNT = 48
_RELATIVE_PERIODS = np.geomspace(*RELATIVE_PERIOD_RANGE, 15)
_ITERATION_COUNT = 13
_PERTURBATION_ITERATION = _ITERATION_COUNT - 2  # Index of the iteration before which random blobs are negated.


@cache
def _build_gabor_bank() -> np.ndarray:
    """Return flattened zero-mean Gabor kernels of unit gain, in row ``period_index * _ANGLE_COUNT + angle_index``."""
    y, x = np.mgrid[-_KERNEL_RADIUS : _KERNEL_RADIUS + 1, -_KERNEL_RADIUS : _KERNEL_RADIUS + 1]
    angle = (np.pi * np.arange(_ANGLE_COUNT) / _ANGLE_COUNT)[:, None, None]
    period = GRID_PERIOD * _RELATIVE_PERIODS[:, None, None, None]
    envelope = np.exp(-(x**2 + y**2) / (2 * (0.4 * period) ** 2))
    carrier = np.cos(2 * np.pi * (y * np.cos(angle) - x * np.sin(angle)) / period)
    carrier_mean = (envelope * carrier).sum((2, 3), keepdims=True) / envelope.sum((2, 3), keepdims=True)
    kernels = envelope * (carrier - carrier_mean)
    kernels /= (kernels * carrier).sum((2, 3), keepdims=True)
    return np.pad(kernels.reshape(-1, x.size), [(0, 0), (0, _TAP_COUNT - x.size)]).astype(np.float32)


@numba.njit(nogil=True, fastmath={"reassoc", "contract"})
def _apply_gabor_bank(padded: np.ndarray, kernels: np.ndarray, kernel_indices: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[y, x]`` to the correlation of `padded` with ``kernels[kernel_indices[y, x]]``."""
    # `strip` holds _KERNEL_SIZE columns in row-major order, so each window is contiguous and the tap loop vectorizes.
    strip = np.zeros(padded.shape[0] * _KERNEL_SIZE + _TAP_COUNT, np.float32)
    for x in range(out.shape[1]):
        for y in range(padded.shape[0]):
            for column in range(_KERNEL_SIZE):
                strip[y * _KERNEL_SIZE + column] = padded[y, x + column]
        for y in range(out.shape[0]):
            kernel, window = kernels[kernel_indices[y, x]], strip[y * _KERNEL_SIZE :]
            total = np.float32(0)
            for tap in range(len(kernel)):
                total += kernel[tap] * window[tap]
            out[y, x] = total


def generate_ridge_pattern(
    rng: np.random.Generator, orientation: np.ndarray, relative_period: np.ndarray
) -> np.ndarray:
    """Return a float32 ridge pattern in about [-1, 1], positive on the ridges.

    The ridges run along `orientation` (radians) with a period of ``relative_period * GRID_PERIOD`` samples.
    """
    shape = orientation.shape
    period_indices = np.searchsorted(np.sqrt(_RELATIVE_PERIODS[1:] * _RELATIVE_PERIODS[:-1]), relative_period)
    angle_indices = np.rint(orientation * _ANGLE_COUNT / np.pi).astype(np.int64) % _ANGLE_COUNT
    kernel_indices = period_indices * _ANGLE_COUNT + angle_indices
    seed_mask = rng.random(shape) < rng.uniform(0.002, 0.02)
    ridges = (rng.standard_normal(shape) * (seed_mask + 0.002)).astype(np.float32)
    for iteration in range(_ITERATION_COUNT):
        if iteration == _PERTURBATION_ITERATION:
            # The remaining iterations turn each negated blob into a lake, an island or a spur.
            ridges *= 1 - 2 * generate_blobs(rng, shape, 2, rng.uniform(2.0, 3.0))
        _apply_gabor_bank(np.pad(np.tanh(4 * ridges), _KERNEL_RADIUS), _build_gabor_bank(), kernel_indices, ridges)
    # Normalize by the local amplitude, because the filter response drops at minutiae and real ridge height does not.
    return ridges / np.sqrt(2 * ndimage.gaussian_filter(ridges**2, 1.2) + 1e-3)
