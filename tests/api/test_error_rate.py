"""The matching error rate after enhancement, with MINDTCT and BOZORTH3 on degraded synthetic fingers."""

from functools import partial

import numpy as np
import pytest

import fpfilters
from fpfilters.evaluation import evaluate
from fpfilters.synthetic import degrade, make_print

pytest.importorskip("nbis")
pytestmark = pytest.mark.error_rate

FINGER_COUNT, IMPRESSION_COUNT = 8, 3
DEGRADATIONS = ("dry", "wet", "dirty", "scarred")


@pytest.fixture(scope="module")
def evaluate_enhancer():
    """Return `evaluate`, bound to 24 genuine and 252 impostor pairs. Each genuine pair has two degradation types."""
    images, fingers = [], []
    for finger in range(FINGER_COUNT):
        for impression in range(IMPRESSION_COUNT):
            degradation = DEGRADATIONS[(finger + impression) % len(DEGRADATIONS)]
            images.append(
                degrade(make_print(seed=finger, impression=impression), degradation, seed=4 * finger + impression)
            )
            fingers.append(finger)
    return partial(evaluate, images, fingers, dpi=500)


def test_unenhanced_prints_have_high_error_rate(evaluate_enhancer):
    # Measured: 12.9%. This shows that the images are degraded enough for the next test to be able to fail.
    assert evaluate_enhancer().eer > 10


@pytest.mark.parametrize("options", [{"qap": True}, *({"method": name} for name in fpfilters.METHODS)], ids=str)
def test_enhancement_reduces_error_rate(evaluate_enhancer, options):
    # Measured: EER 0.6% to 4.1%, and median genuine score 122 to 131 (unenhanced: 34).
    # One more false non-match adds 2.1 percentage points to the EER.
    result = evaluate_enhancer(enhancer=partial(fpfilters.enhance, dpi=500, **options))
    assert result.eer < 5
    assert np.median(result.genuine) > 110
