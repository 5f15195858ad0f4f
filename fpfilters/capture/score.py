"""The quality score: a linear prediction of genuine match scores, calibrated as a false non-match rate (FNMR)."""

import math

import numpy as np

from fpfilters.capture.measurements import BLOCK_SIZE_MM, Measurements
from fpfilters.capture.model import Perceptron, apply_perceptron

EVEN_ODDS_SCORE, ODDS_EXPONENT = 30.0, 2.0
"""The scale of the score s. The odds of a false non-match are 1 at EVEN_ODDS_SCORE, and are proportional to
((100 - s) / s) ** ODDS_EXPONENT."""
MIN_FITTED_CLEAR_AREA_MM2 = 60.0
"""The fit has too few prints with less clear area, so below it the score decreases with the square of that area."""
MAX_DRY_RIDGE_SHARE = 0.4
"""Near the tuning prints' lower quartile. Thicker ridges lower the score, but thinner ones do not raise it."""

SCORE_FEATURE_SIGNS = {
    "reliable_minutiae": 1,
    "core_minutiae": 1,
    "clear_area": 1,
    "core_clarity": 1,
    "noise_level": -1,
    "distortion": -1,
    "wetness": -1,
}
"""The score features in order, with the sign to which the fit restricts each weight."""


def compute_score_features(measurements: Measurements) -> np.ndarray:
    sums = measurements.sums
    return np.array(
        [
            math.log1p(measurements.reliable_count),
            math.log1p(measurements.core_count),
            math.log1p(sums.clear_area),
            sums.curvature_ratio / (sums.curvature + 0.1),
            measurements.get_mean(sums.noise_level),
            measurements.get_mean(sums.period_gradient),
            max(measurements.ridge_share, MAX_DRY_RIDGE_SHARE),
        ]
    )


def compute_score(measurements: Measurements, layers: Perceptron) -> float:
    """Return the score from 0 to 100 of an image that shows one impression."""
    logit = float(apply_perceptron(layers, compute_score_features(measurements)))
    return (
        50
        * (1 + math.tanh(logit / 2))
        * min(measurements.sums.clear_area * BLOCK_SIZE_MM**2 / MIN_FITTED_CLEAR_AREA_MM2, 1) ** 2
    )
