"""Bootstrap confidence intervals of the EER. Fingers are resampled, because pairs that share one are correlated."""

from dataclasses import dataclass

import numpy as np

from fpfilters.evaluation.error_rates import compute_det_from_histograms, compute_eer_from_det
from fpfilters.evaluation.results import Evaluation


@dataclass(frozen=True)
class Interval:
    """An estimate with its confidence limits."""

    value: float
    low: float
    high: float


def eer_interval(result: Evaluation, *, confidence: float = 0.95, resamples: int = 1000, seed: int = 0) -> Interval:
    """Return the equal error rate, in percent, with a percentile bootstrap interval over fingers.

    Parameters
    ----------
    result : Evaluation
        The result of `evaluate`.
    confidence : float, optional
        Confidence level, between 0 and 1.
    resamples, seed : int, optional
        Number of bootstrap resamples, and their random seed.
    """
    return _build_percentile_interval(result.eer, bootstrap_eers(result, resamples, seed), confidence)


def eer_difference(
    result: Evaluation,
    baseline: Evaluation,
    *,
    confidence: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
) -> Interval:
    """Compare two methods by a paired bootstrap: each resample scores both on the same fingers.

    Parameters
    ----------
    result, baseline : Evaluation
        Two methods on the same pairs of the same prints.
    confidence, resamples, seed : optional
        As for `eer_interval`.

    Returns
    -------
    difference : Interval
        The EER of `result` minus that of `baseline`, in percentage points. `high < 0` means that `result` is
        significantly better, and `low > 0` that it is significantly worse.
    """
    if not (np.array_equal(result.pairs, baseline.pairs) and np.array_equal(result.fingers, baseline.fingers)):
        raise ValueError("result and baseline contain different pairs. Use the same prints and protocol for both.")
    differences = bootstrap_eers(result, resamples, seed) - bootstrap_eers(baseline, resamples, seed)
    return _build_percentile_interval(result.eer - baseline.eer, differences, confidence)


def bootstrap_eers(result: Evaluation, resamples: int, seed: int) -> np.ndarray:
    """Return the EER of each resample, in which a pair is weighted by the multiplicities of its fingers."""
    if resamples < 1:
        raise ValueError(f"resamples must be at least 1; got {resamples}.")
    rng = np.random.default_rng(seed)
    finger_count = result.finger_count
    unique_scores, score_indices = np.unique(result.scores, return_inverse=True)
    first_fingers, second_fingers = result.fingers[result.pairs].T
    is_genuine = first_fingers == second_fingers
    eers: list[float] = []
    while len(eers) < resamples:
        multiplicities = np.bincount(rng.integers(finger_count, size=finger_count), minlength=finger_count)
        weights = multiplicities[first_fingers] * np.where(is_genuine, 1, multiplicities[second_fingers])
        genuine = np.bincount(score_indices[is_genuine], weights[is_genuine], len(unique_scores))
        impostor = np.bincount(score_indices[~is_genuine], weights[~is_genuine], len(unique_scores))
        if genuine.any() and impostor.any():
            eers.append(compute_eer_from_det(*compute_det_from_histograms(genuine, impostor)))
    return np.array(eers)


def _build_percentile_interval(value: float, samples: np.ndarray, confidence: float) -> Interval:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, exclusive; got {confidence}.")
    low, high = np.quantile(samples, [(1 - confidence) / 2, (1 + confidence) / 2])
    return Interval(value, float(low), float(high))
