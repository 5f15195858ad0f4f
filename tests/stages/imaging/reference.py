"""NumPy/SciPy float64 references for `fpfilters.imaging`. No constant is imported from the library."""

import math

import numpy as np
from scipy import ndimage

LAPLACIAN = np.array([[1, 4, 1], [4, -20, 4], [1, 4, 1]]) / 6
SCHARR = np.outer([3, 10, 3], [-1, 0, 1]) / 32


def gaussian_blur(values, sigma, mode="nearest"):
    return ndimage.gaussian_filter(values.astype(float), sigma, mode=mode, radius=math.ceil(2.5 * sigma), axes=(-2, -1))


def normalized_gaussian_blur(values, sigma):
    if np.iscomplexobj(values):
        return normalized_gaussian_blur(values.real, sigma) + 1j * normalized_gaussian_blur(values.imag, sigma)
    return gaussian_blur(values, sigma, "constant") / gaussian_blur(np.ones(values.shape[-2:]), sigma, "constant")


def apply_ramp(values, low, high):
    return np.interp(values, [low, high], [0, 1])


def compute_gradient(values):
    return ndimage.correlate(values, SCHARR, mode="nearest") + 1j * ndimage.correlate(values, SCHARR.T, mode="nearest")
