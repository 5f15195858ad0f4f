"""The fitted parameters in `model.json`, which benchmarks/fit_capture_model.py writes."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fpfilters.backend import Table

MODEL_PATH = Path(__file__).with_name("model.json")

type Perceptron = Sequence[Table]
"""Dense layers, each (output count, input count + 1). The last column is the bias."""


class CaptureModel(NamedTuple):
    overlap: Perceptron
    """From `compute_overlap_features` to the logit that a cell shows two impressions."""
    score: Perceptron
    """From `score.compute_score_features` to the logit of the score."""
    two_impressions: Perceptron
    """Like `not_a_finger`, from `defects.OVERLAY_FEATURES` only."""
    not_a_finger: Perceptron
    """From `defects.compute_detector_features` to a logit, which is positive if the image has the defect."""
    seam: Perceptron
    """From `seams.compute_seam_features` to the logit that a block is on the boundary between two fingers."""
    cut: Perceptron
    """From `Seam.features` to a logit, which is positive if the seam separates two fingers."""


@cache
def load_model() -> CaptureModel:
    content = json.loads(MODEL_PATH.read_text(encoding="utf-8"))
    return CaptureModel(**{name: [Table(layer) for layer in layers] for name, layers in content.items()})


def apply_perceptron(layers: Perceptron, features: np.ndarray) -> np.ndarray:
    """Map host `features` (..., input count) to logits (...). All layers but the last have a ReLU activation."""
    for layer in layers:
        features = features @ layer.host[:, :-1].T + layer.host[:, -1]
        if layer is not layers[-1]:
            features = np.maximum(features, 0)
    return features[..., 0]
