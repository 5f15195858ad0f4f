"""The input image and comparison helpers shared by the stage tests."""

import numpy as np

from fpfilters.backend import to_host
from tests.fixtures import generate_degraded_image

# Contains a foreground boundary and background. Its sides are odd, so the last blocks are partial.
IMAGE = generate_degraded_image("dirty", 1)[:231, 120:311].copy()


def get_first_image(array):
    return to_host(array)[0].astype(float)


def unpack_field(array):
    cos2, sin2, wavenumber = get_first_image(array)
    return cos2 + 1j * sin2, wavenumber


def assert_close(result, expected, min_fraction=1.0):
    assert np.abs(expected).max() > 0.1
    assert np.mean(np.abs(result - expected) < 2e-3 * np.abs(expected).max()) >= min_fraction
