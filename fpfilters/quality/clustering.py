"""Fit five ordered centers to a table of features, with or without labels.

Moisture is a continuum, so plain fuzzy c-means has many nearly equal optima and jumps between them. Here the centers
are anchored, and each feature is weighted by how much it says about the class and how repeatable it is.
"""

from typing import NamedTuple

import numpy as np

CLASS_COUNT = 5
CROP_NOISE = {
    "uniformity": 0.05, "contrast": 0.04, "mean": 0.03, "moisture": 0.06, "variance": 0.03, "rvau": 0.12, "rvu": 0.66,
    "skewness": 0.06, "ridge_share": 0.06, "rlc": 0.19, "rps": 0.04, "gabor": 0.02, "gabor_shen": 0.14,
}  # fmt: skip
"""The change of each feature when a few pixels are cropped, in standard deviations among the prints of one sensor.

`benchmarks/quality_stability.py` measures it, and the effect of the constants below on the tuning sets.
"""
ANCHOR_SPACING = 0.8
"""In standard deviations. It is near both the optimum for normal values, 0.84, and that for uniform ones, 0.69."""
NOISE_VARIANCE_WEIGHT = 30.0
"""With labels, the weight of CROP_NOISE ** 2 relative to the variance within the classes."""
MIN_RELEVANCE = 0.01
OUTLIER_QUANTILE = 0.02
ITERATION_COUNT, FOLD_COUNT = 25, 5


class Clusters(NamedTuple):
    """`centers` has one row per class, in units of (value - means) / scales."""

    means: np.ndarray
    scales: np.ndarray
    centers: np.ndarray

    def classify(self, values: np.ndarray) -> np.ndarray:
        return _compute_squared_distances((values - self.means) / self.scales, self.centers).argmin(axis=1)


def _compute_squared_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return ((points[:, None] - centers) ** 2).sum(axis=2)


def _standardize_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the standardized values, means and standard deviations, after clipping each column's outliers."""
    clipped = values.clip(*np.quantile(values, [OUTLIER_QUANTILE, 1 - OUTLIER_QUANTILE], axis=0))
    is_constant = np.ptp(clipped, axis=0) == 0
    means, stds = np.where(is_constant, clipped[0], clipped.mean(axis=0)), np.where(is_constant, 1, clipped.std(axis=0))
    return (clipped - means) / stds, means, stds


def fit_unlabeled(values: np.ndarray, names: tuple[str, ...], moisture: np.ndarray) -> Clusters:
    """Run fuzzy c-means with exponent 2, anchored to equally spaced points on the regression line on `moisture`."""
    standardized, means, stds = _standardize_columns(values)
    correlations = standardized.T @ _standardize_columns(moisture)[0] / len(values)
    weights = np.maximum(np.abs(correlations), MIN_RELEVANCE) / [CROP_NOISE[name] for name in names]
    weights /= weights.max()
    points, direction = standardized * weights, correlations * weights
    direction /= np.linalg.norm(direction) or 1
    steps = ANCHOR_SPACING * (points @ direction).std() * (np.arange(CLASS_COUNT) - CLASS_COUNT // 2)
    centers = anchors = np.outer(steps, direction)
    anchor_weight = len(values) / CLASS_COUNT
    for _ in range(ITERATION_COUNT):
        similarities = 1 / (_compute_squared_distances(points, centers) + 1e-20)
        point_weights = (similarities / similarities.sum(axis=1, keepdims=True)).T ** 2
        centers = (point_weights @ points + anchor_weight * anchors) / (point_weights.sum(axis=1) + anchor_weight)[
            :, None
        ]
    return Clusters(means, stds / weights, centers)


def fit_labeled(values: np.ndarray, names: tuple[str, ...], classes: np.ndarray) -> Clusters:
    """Use the class means as centers. A class without prints lies on the regression line on the class index."""
    standardized, means, stds = _standardize_columns(values)
    offsets = classes - classes.mean()
    centers = np.outer(np.arange(CLASS_COUNT) - classes.mean(), offsets @ standardized / (offsets @ offsets or 1))
    for class_index in np.unique(classes):
        centers[class_index] = standardized[classes == class_index].mean(axis=0)
    between, within = centers[classes].var(axis=0), (standardized - centers[classes]).var(axis=0)
    noise_variances = NOISE_VARIANCE_WEIGHT * np.square([CROP_NOISE[name] for name in names])
    weights = np.maximum(np.sqrt(between), MIN_RELEVANCE) / np.sqrt(within + noise_variances)
    weights /= weights.max()
    return Clusters(means, stds / weights, centers * weights)


def cross_validate(values: np.ndarray, names: tuple[str, ...], classes: np.ndarray) -> np.ndarray:
    """Return the class of each row by `fit_labeled` on the other folds.

    A fold is a consecutive part of each class, so that adjacent impressions of one finger mostly share a fold.
    """
    folds, predicted = np.empty_like(classes), np.empty_like(classes)
    for class_index, size in enumerate(np.bincount(classes).tolist()):
        folds[classes == class_index] = np.arange(size) * FOLD_COUNT // max(size, 1)
    for fold in np.unique(folds):
        is_held_out = folds == fold
        clusters = fit_labeled(values[~is_held_out], names, classes[~is_held_out])
        predicted[is_held_out] = clusters.classify(values[is_held_out])
    return predicted
