"""Full-reference metrics, which compare gray levels, masks and minutiae with a ground truth."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from fpfilters.evaluation.minutiae import compute_angular_distance, extract_minutiae, validate_minutiae

_RIDGE_THRESHOLD = 128


class MinutiaeChanges(NamedTuple):
    """Minutia counts: true positives (`kept`), false positives (`gained`) and false negatives (`lost`)."""

    kept: int
    gained: int
    lost: int


@dataclass(frozen=True)
class Fidelity:
    """Metrics of one print against its ground truth. Jaccard and Dice compare the pixels with gray levels below 128."""

    psnr: float
    jaccard: float
    dice: float
    minutiae_kept: int
    minutiae_gained: int
    minutiae_lost: int


def fidelity(image: np.ndarray, truth: np.ndarray) -> Fidelity:
    """Compare a print with a pixel-aligned ground-truth image.

    Parameters
    ----------
    image, truth : (H, W) uint8 arrays
        Dark ridges on white, at about 500 dpi. MINDTCT extracts the minutiae of both.
    """
    ridge_masks = image < _RIDGE_THRESHOLD, truth < _RIDGE_THRESHOLD
    changes = minutiae_changes(extract_minutiae(image), extract_minutiae(truth))
    return Fidelity(psnr(image, truth), jaccard(*ridge_masks), dice(*ridge_masks), *changes)


def psnr(image: ArrayLike, truth: ArrayLike) -> float:
    """Return the peak signal-to-noise ratio in decibels; infinite for equal images.

    Parameters
    ----------
    image, truth : arrays of one shape
        Gray levels from 0 to 255, of the same polarity.
    """
    mean_squared_error = np.mean(np.square(np.subtract(*_convert_operands(image, truth, float))))
    return float(10 * np.log10(255**2 / mean_squared_error)) if mean_squared_error else np.inf


def jaccard(mask: ArrayLike, truth: ArrayLike) -> float:
    """Return the intersection of two masks over their union; 1 if both are empty.

    Examples
    --------
    >>> jaccard([True, True, False, False], [True, True, True, True])
    0.5
    """
    mask, truth = _convert_operands(mask, truth, bool)
    union = np.count_nonzero(mask | truth)
    return float(np.count_nonzero(mask & truth) / union) if union else 1.0


def dice(mask: ArrayLike, truth: ArrayLike) -> float:
    """Return the intersection of two masks over their mean area; 1 if both are empty."""
    overlap = jaccard(mask, truth)
    return 2 * overlap / (1 + overlap)


def minutiae_changes(
    found: ArrayLike, truth: ArrayLike, *, distance: float = 12.0, angle: float = np.pi / 4
) -> MinutiaeChanges:
    """Find a maximum one-to-one matching between extracted and ground-truth minutiae, and count the unmatched ones.

    Parameters
    ----------
    found, truth : (N, 3) and (M, 3) arrays
        x, y and direction. If `truth` has only x and y, as for synthetic prints, directions are ignored.
    distance : float, optional
        Maximum distance within a pair, in pixels. The default is slightly over one ridge period at 500 dpi,
        because pressure turns an ending into a bifurcation on the next ridge.
    angle : float, optional
        Maximum difference of direction within a pair, in radians.
    """
    if np.shape(truth)[1:] == (2,):
        truth, angle = np.pad(truth, [(0, 0), (0, 1)]), np.inf
    found, truth = validate_minutiae(found, "found"), validate_minutiae(truth, "truth")
    is_within_distance = cdist(found[:, :2], truth[:, :2]) <= distance
    is_candidate = is_within_distance & (compute_angular_distance(found[:, 2, None], truth[:, 2]) <= angle)
    kept = int(is_candidate[linear_sum_assignment(is_candidate, maximize=True)].sum())
    return MinutiaeChanges(kept, len(found) - kept, len(truth) - kept)


def _convert_operands(result: ArrayLike, truth: ArrayLike, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    result, truth = np.asarray(result, dtype), np.asarray(truth, dtype)
    if result.shape != truth.shape:
        raise ValueError(f"truth must have the shape {result.shape} of the first argument; got {truth.shape}.")
    return result, truth
