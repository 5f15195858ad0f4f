"""The dominant ridge period of images with a known one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpfilters.ridges.dominant_period import estimate_dominant_periods
from fpfilters.ridges.resolution import MIN_SUPPORT
from tests.fixtures import call_on_device, generate_degraded_image, generate_noise, generate_print, generate_sinusoid


def estimate_period(image, xp=np):
    return call_on_device(xp, estimate_dominant_periods, image[None].copy())[0]


@given(angle=st.floats(0, np.pi), period=st.floats(2.8, 40), peak_to_peak=st.integers(6, 250))
def test_period_of_sinusoid(angle, period, peak_to_peak):
    estimate, support = estimate_period(generate_sinusoid((201, 230), angle, period, peak_to_peak))
    assert estimate == pytest.approx(period, rel=0.03)
    assert support > 5


@pytest.mark.parametrize("period", [7, 12, 24, 36])
def test_harmonics_of_thin_ridges_are_ignored(period):
    thin_ridges = np.where(generate_sinusoid((256, 256), 0.3, period) > 180, 20, 240).astype(np.uint8)
    assert estimate_period(thin_ridges)[0] == pytest.approx(period, rel=0.05)


@pytest.mark.parametrize("degradation", ["dry", "wet", "dirty", "scarred", "inked"])
def test_period_of_degraded_print_in_either_polarity(xp, degradation):
    image, expected = generate_degraded_image(degradation), np.median(generate_print().period)
    assert estimate_period(image, xp)[0] == pytest.approx(expected, rel=0.1)
    np.testing.assert_allclose(estimate_period(255 - image, xp), estimate_period(image, xp), rtol=1e-3)


@pytest.mark.parametrize("correlation_sigma", [0, 1.6, 4])
def test_noise_has_no_support(correlation_sigma):
    assert estimate_period(generate_noise((300, 300), correlation_sigma))[1] < MIN_SUPPORT
