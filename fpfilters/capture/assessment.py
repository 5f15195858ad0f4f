"""The assessment of one image: its score, its defects and the decision to accept it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fpfilters.capture import defects
from fpfilters.capture.measurements import Measurements
from fpfilters.capture.model import CaptureModel, apply_perceptron
from fpfilters.capture.score import compute_score
from fpfilters.minutiae.template import Minutiae
from fpfilters.quality.model import LABELS

DEFAULT_MIN_SCORE = 30.0
OVERLAY_LOGITS, OVERLAY_SCORE_FACTORS = (0.0, 3.0), (1.0, 0.2)
"""The score is multiplied by a factor that decreases linearly over this range of the TWO_IMPRESSIONS logit."""


@dataclass(frozen=True)
class Assessment:
    """Quality of one fingerprint image.

    Attributes
    ----------
    label : str or None
        "dry", "normal dry", "good", "normal wet" or "wet". None if there is no print.
    memberships : dict
        The fuzzy membership for each label. They sum to 1, or are all 0 if there is no print.
    features : dict
        The paper's seven selected features, the default model's two, and any others that `model` uses.
        An undefined feature is NaN, as all are if there is no print.
    score : float
        From 0, no print, up to 100. Higher scores match better.
    usable : bool
        Whether the image shows one impression of one finger, and `score` is at least `min_score`.
    reason : str or None
        For an unusable print, "cause: remedy" of its first defect.
    defects : tuple of str
        The primary cause first: "no_print", "not_a_finger", "multiple_fingers", "two_impressions", "too_dry",
        "too_wet", "smudged", "off_center", "too_small" or "low_score". An unusable print has at least one, and a
        usable print may have some.
    advice : tuple of str
        For each defect, an instruction for the person at the sensor.
    """

    label: str | None
    memberships: dict[str, float]
    features: dict[str, float]
    score: float
    usable: bool
    reason: str | None
    defects: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()


class PrintSummary(NamedTuple):
    """The results of the pipeline for one image, on the host."""

    measurements: Measurements
    minutiae: Minutiae
    foreground_probability: np.ndarray
    features: dict[str, float]
    memberships: np.ndarray


def _describe_defects(detected: Sequence[defects.Defect], usable: bool) -> dict[str, Any]:
    """Return the fields of `Assessment` from `usable` on."""
    return {
        "usable": usable,
        "reason": None if usable else f"{detected[0].cause}: {detected[0].advice}",
        "defects": tuple(defect.code for defect in detected),
        "advice": tuple(defect.advice for defect in detected),
    }


def build_assessment(summary: PrintSummary, min_score: float, model: CaptureModel) -> Assessment:
    """Assess an image that shows at most one finger."""
    measurements, features = summary.measurements, summary.features
    if math.isnan(features["mean"]):  # There is no foreground block.
        return Assessment(
            None, dict.fromkeys(LABELS, 0.0), features, 0.0, **_describe_defects([defects.NO_PRINT], False)
        )
    label, detector_features = LABELS[summary.memberships.argmax()], defects.compute_detector_features(measurements)
    if measurements.area_mm2 > defects.MAX_AREA_MM2 or apply_perceptron(model.not_a_finger, detector_features) > 0:
        score, usable, detected = 0.0, False, [defects.NOT_A_FINGER]
    else:
        overlay_logit = float(apply_perceptron(model.two_impressions, detector_features[defects.OVERLAY_FEATURES]))
        score = compute_score(measurements, model.score)
        score *= float(np.interp(overlay_logit, OVERLAY_LOGITS, OVERLAY_SCORE_FACTORS))
        if overlay_logit > 0:
            usable, detected = False, [defects.TWO_IMPRESSIONS]
        else:
            usable = score >= min_score
            direction = defects.find_move_direction(
                summary.foreground_probability, summary.minutiae, measurements, not usable
            )
            detected = defects.find_capture_defects(measurements, label, direction, not usable)
    memberships = dict(zip(LABELS, summary.memberships.tolist(), strict=True))
    return Assessment(label, memberships, features, score, **_describe_defects(detected, usable))


def reject_multiple_fingers(assessment: Assessment, fingers: Sequence[Assessment]) -> Assessment:
    """Return the `assessment` of a whole image as unusable, with the lowest score of its `fingers`."""
    score = min(finger.score for finger in fingers)
    return replace(assessment, score=score, **_describe_defects([defects.MULTIPLE_FINGERS], False))
