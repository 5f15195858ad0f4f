"""The defects of a capture, each with a code and advice for the person at the sensor."""

import math
from typing import NamedTuple

import numpy as np

from fpfilters.capture.measurements import Measurements
from fpfilters.minutiae.template import Minutiae
from fpfilters.segmentation.mask import FOREGROUND_THRESHOLD


class Defect(NamedTuple):
    code: str
    cause: str
    advice: str


NO_PRINT = Defect("no_print", "no print", "place a finger flat on the sensor")
NOT_A_FINGER = Defect("not_a_finger", "not a finger", "place a bare finger flat on the sensor")
MULTIPLE_FINGERS = Defect("multiple_fingers", "multiple fingers", "place one finger at a time, or split the image")
TWO_IMPRESSIONS = Defect("two_impressions", "two impressions", "clean the sensor, and place the finger only once")
TOO_DRY = Defect("too_dry", "too dry", "moisten the finger, or press harder")
TOO_WET = Defect("too_wet", "too wet", "dry the finger, or press more lightly")
SMUDGED = Defect("smudged", "smudged", "clean the sensor and the finger, and keep still")
OFF_CENTER = Defect("off_center", "off center", "move the finger {direction}")
TOO_SMALL = Defect("too_small", "too small an area", "lay the finger flat and in the middle of the sensor")
LOW_SCORE = Defect("low_score", "low score", "lay the finger flat and try again, or use another finger")

MAX_AREA_MM2 = 2500.0
"""A larger foreground is NOT_A_FINGER. The box for a rolled print on a card has 1550 square millimeters."""

# Each pair of limits is (for a print that reaches `min_score`, for one that does not). A rejected print needs a cause,
# so a milder deviation is reported for it.
MIN_AREA_MM2 = (90.0, 130.0)
MIN_CLEAR_FRACTION = (0.5, 0.8)
MAX_CENTROID_OFFSET = (0.17, 0.13)
"""Distance of the foreground centroid from the image center, as a fraction of the image's side."""
MIN_CORE_MARGIN_MM = (2.0, 3.0)
"""Distance of the cores from the image border."""
MAX_CURVATURE_OFFSET = 0.22
"""Like MAX_CENTROID_OFFSET, for the centroid of the curvature. It replaces a core that is outside the image."""
WIDE_END_FRACTION, NARROW_END_FRACTION = 0.9, 0.6
"""Of the largest foreground width."""
MIN_CONTACT_BLOCKS = 8
"""Foreground blocks along a side of the image, from which that side cuts off the print."""
NORMAL_RIDGE_SHARES = (0.44, 0.53)
"""Outside this range, a "normal dry" or "normal wet" print counts as dry or wet."""
OVERLAY_FEATURES = [0, 1, 2, 9, 10, 11]
"""The detector features for TWO_IMPRESSIONS: the moments of the overlap, the area, the noise level and the clarity.

The others vary with the sensor and the finger, and cause false detections on a sensor that the fit leaves out.
"""


def compute_detector_features(measurements: Measurements) -> np.ndarray:
    """Return the input of the detector of NOT_A_FINGER, which includes OVERLAY_FEATURES."""
    sums, get_mean = measurements.sums, measurements.get_mean
    fractions = *measurements.overlap_sums, sums.period_gradient, sums.curvature
    counts = measurements.candidate_count, measurements.minutia_count, measurements.reliable_count
    return np.array(
        [
            *(math.log(get_mean(total) + 1e-3) for total in fractions),
            *map(math.log1p, (*counts, measurements.singular_point_count, sums.area)),
            get_mean(sums.noise_level),
            get_mean(sums.passband_ratio),
        ]
    )


def _find_displacement(
    profile: np.ndarray, cores: np.ndarray, curvature_center: float, side_mm: float, is_rejected: bool
) -> int:
    """Return -1 or 1 if the print is cut off at the start or the end of one axis and is too near it, and otherwise 0.

    `profile` counts the foreground blocks at each position. `cores` and `curvature_center` are fractions of the side.
    """
    offset = float(profile @ np.arange(0.5, len(profile))) / (max(int(profile.sum()), 1) * len(profile)) - 0.5
    if len(cores):
        core_offset = sum(cores.tolist()) / len(cores) - 0.5
        max_core_offset = max(0.5 - MIN_CORE_MARGIN_MM[is_rejected] / side_mm, MAX_CURVATURE_OFFSET)
    else:
        core_offset, max_core_offset = curvature_center - 0.5, MAX_CURVATURE_OFFSET
        # A print that is widest at one border, and narrow at the other, has lost its center there.
        ends = profile[[0, -1]] / max(profile.max(), 1)
        if ends.max() > WIDE_END_FRACTION and ends.min() < NARROW_END_FRACTION:
            core_offset = ends.argmax() - 0.5
    if abs(core_offset) > max_core_offset:
        offset = core_offset
    elif abs(offset) <= MAX_CENTROID_OFFSET[is_rejected]:
        return 0
    return int(math.copysign(1, offset)) if profile[0 if offset < 0 else -1] >= MIN_CONTACT_BLOCKS else 0


def find_move_direction(
    foreground_probability: np.ndarray, minutiae: Minutiae, measurements: Measurements, is_rejected: bool
) -> str:
    """Return where in the image an off-center finger must move, such as "up and left", or "" if it is centered."""
    is_foreground, words = foreground_probability > FOREGROUND_THRESHOLD, []
    for axis, (forward, backward) in enumerate([("down", "up"), ("right", "left")]):
        side, profile = minutiae.image_shape[axis], is_foreground.sum(axis=1 - axis)
        cores, center = minutiae.cores[:, 1 - axis] / side, measurements.curvature_center[1 - axis] / side
        if displacement := _find_displacement(profile, cores, center, side * 25.4 / minutiae.dpi, is_rejected):
            words.append(forward if displacement < 0 else backward)
    return " and ".join(words)


def _find_moisture_defect(label: str, ridge_share: float) -> Defect | None:
    if label == "dry" or (label == "normal dry" and ridge_share < NORMAL_RIDGE_SHARES[0]):
        return TOO_DRY
    return TOO_WET if label == "wet" or (label == "normal wet" and ridge_share > NORMAL_RIDGE_SHARES[1]) else None


def find_capture_defects(measurements: Measurements, label: str, direction: str, is_rejected: bool) -> list[Defect]:
    """Return the defects of one impression, the primary cause first. There is at least one if `is_rejected`."""
    defects, moisture_defect = [], _find_moisture_defect(label, measurements.ridge_share)
    # Dryness, wetness and displacement also reduce the foreground area, so they precede TOO_SMALL.
    if measurements.get_mean(measurements.sums.clear_area) < MIN_CLEAR_FRACTION[is_rejected]:
        defects.append(moisture_defect or SMUDGED)
    if direction:
        defects.append(OFF_CENTER._replace(advice=OFF_CENTER.advice.format(direction=direction)))
    if measurements.area_mm2 < MIN_AREA_MM2[is_rejected]:
        defects.append(TOO_SMALL)
    if is_rejected and not defects:
        defects.append(moisture_defect or LOW_SCORE)
    return defects
