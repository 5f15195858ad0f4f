"""Equivalent operations of other libraries, each as a function of one uint8 print. See requirements.txt."""

import os
from typing import Any

import numpy as np

CLASSICAL_STAGES = ("GMFS", "GBFOE", "XSFFE", "GBFEN")
NEURAL_STAGES = ("SUFS", "SNFOE", "SNFFE", "SNFEN")
LEADER_THRESHOLD = 0.6  # The default of pyfing; that of afis is 0.55.


def _run_pyfing(image: np.ndarray, stages: tuple[str, ...]) -> Any:
    """Run pyfing's pipeline with the methods in `stages`. An enhanced print gets dark ridges and a white background."""
    os.environ.setdefault("KERAS_BACKEND", "torch")
    import pyfing
    import torch

    with torch.no_grad():
        mask, maps = pyfing.fingerprint_segmentation(image, 500, stages[0]), []
        steps = (pyfing.orientation_field_estimation, pyfing.frequency_estimation, pyfing.fingerprint_enhancement)
        for step, name in zip(steps, stages[1:], strict=False):
            maps.append(step(image, *maps, mask, 500, name))
    if len(maps) == len(steps):
        return np.where(mask, ~maps[-1], np.uint8(255))
    return maps[-1] if maps else mask


def segment_with_pyfing(image: np.ndarray) -> Any:
    return _run_pyfing(image, CLASSICAL_STAGES[:1])


def estimate_orientation_with_pyfing(image: np.ndarray) -> Any:
    return _run_pyfing(image, CLASSICAL_STAGES[:2])


def estimate_period_with_pyfing(image: np.ndarray) -> Any:
    return _run_pyfing(image, CLASSICAL_STAGES[:3])


def enhance_with_pyfing(image: np.ndarray) -> Any:
    return _run_pyfing(image, CLASSICAL_STAGES)


def enhance_with_pyfing_neural(image: np.ndarray) -> Any:
    return _run_pyfing(image, NEURAL_STAGES)


def enhance_with_afis_stft(image: np.ndarray) -> Any:
    from afis.algorithms.stft import stft_analysis

    return stft_analysis(image)


def extract_with_leader(image: np.ndarray) -> np.ndarray:
    """Return rows of x, y and direction in our convention, from the ONNX export of pyfing's LEADER in afis."""
    from afis.algorithms import leader

    rows, _ = leader.extract(image, quality_threshold=LEADER_THRESHOLD, max_minutiae=0)
    return np.column_stack([rows[:, :2], -rows[:, 2] % (2 * np.pi)])


def preprocess_with_opencv(image: np.ndarray) -> Any:
    import cv2

    sharpened = cv2.addWeighted(image, 2, cv2.GaussianBlur(image, (9, 9), 2), -1, 0)
    return cv2.GaussianBlur(cv2.createCLAHE(3.5).apply(sharpened), (3, 3), 0.5)


def preprocess_with_skimage(image: np.ndarray) -> Any:
    from skimage import exposure, filters

    return filters.gaussian(exposure.equalize_adapthist(filters.unsharp_mask(image, 2, 1)), 0.5)


def assess_with_nfiq2(image: np.ndarray) -> Any:
    from fpfilters import evaluation

    return evaluation.nfiq2(image)
