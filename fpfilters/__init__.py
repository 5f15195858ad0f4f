"""Fingerprint enhancement and quality assessment for dry, wet and dirty prints, on the CPU or CUDA."""

from fpfilters.api import (
    METHODS,
    Analysis,
    analyze,
    assess,
    enhance,
    extract_minutiae,
    qap,
    quality_features,
    quality_maps,
    ridge_orientation,
    ridge_period,
    segment,
    split_fingers,
    warm_up,
)
from fpfilters.backend import set_threads
from fpfilters.capture.assessment import Assessment
from fpfilters.capture.splitting import Finger
from fpfilters.io import imread
from fpfilters.minutiae.template import Minutiae
from fpfilters.quality.model import LABELS, QualityModel
from fpfilters.quality.selection import Selection, select_features

__all__ = [
    "LABELS",
    "METHODS",
    "Analysis",
    "Assessment",
    "Finger",
    "Minutiae",
    "QualityModel",
    "Selection",
    "analyze",
    "assess",
    "enhance",
    "extract_minutiae",
    "imread",
    "qap",
    "quality_features",
    "quality_maps",
    "ridge_orientation",
    "ridge_period",
    "segment",
    "select_features",
    "set_threads",
    "split_fingers",
    "warm_up",
]
