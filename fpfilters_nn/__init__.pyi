# ruff: noqa: TID252
# lazy_loader reads this file at run time, and accepts only relative imports.
from .api import Prediction, enhance, predict, warm_up
from .checkpoints import load, save
from .extraction import extract_minutiae
from .losses import classification_loss, regression_loss
from .networks.registry import VARIANTS, Model, build
from .onnx_export import export_onnx
from .training.config import Recipe
from .training.loop import train
from .uncertainty import add_dropout, add_variance_branch, monte_carlo

__all__ = [
    "VARIANTS",
    "Model",
    "Prediction",
    "Recipe",
    "add_dropout",
    "add_variance_branch",
    "build",
    "classification_loss",
    "enhance",
    "export_onnx",
    "extract_minutiae",
    "load",
    "monte_carlo",
    "predict",
    "regression_loss",
    "save",
    "train",
    "warm_up",
]
