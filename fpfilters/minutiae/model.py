"""The fitted parameters in `model.json`, which benchmarks/fit_ridge_models.py writes."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fpfilters.backend import Table

MODEL_PATH = Path(__file__).with_name("model.json")


class MinutiaeModel(NamedTuple):
    layers: list[Table]
    """The dense layers of the classifier, each (output count, input count + 1). The last column is the bias."""
    reliability_weights: Table
    """The coefficients of the logistic regression in `reliability`, followed by its bias."""


@cache
def load_model() -> MinutiaeModel:
    content = json.loads(MODEL_PATH.read_text(encoding="utf-8"))
    return MinutiaeModel([Table(layer) for layer in content["layers"]], Table(content["reliability_weights"]))
