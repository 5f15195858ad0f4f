"""Sharma and Dey's clustering as published: plain fuzzy c-means. Standardization and restarts are our choices."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from skfuzzy import cmeans

from fpfilters.quality.clustering import CLASS_COUNT, Clusters
from fpfilters.quality.features import ALL_FEATURES

RESTART_COUNT = 10


def select_columns(table: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    return table[:, [ALL_FEATURES.index(name) for name in names]]


def fit_paper_clusters(table: np.ndarray, names: tuple[str, ...], classes: np.ndarray | None = None) -> Clusters:
    """Order the clusters by moisture or, with `classes`, by the assignment of maximum agreement."""
    values = select_columns(table, names)
    means, scales = values.mean(axis=0), values.std(axis=0)
    initializations = np.random.default_rng(0).dirichlet(np.ones(CLASS_COUNT), (RESTART_COUNT, len(values)))
    runs = [cmeans(((values - means) / scales).T, CLASS_COUNT, 2, 1e-6, 300, init=each.T) for each in initializations]
    centers, memberships, *_ = min(runs, key=lambda run: run[4][-1])
    weights = memberships**2
    order = np.argsort(weights @ table[:, ALL_FEATURES.index("moisture")] / weights.sum(axis=1))
    if classes is not None:
        agreement = np.eye(CLASS_COUNT) / (2 * CLASS_COUNT)  # The moisture order breaks ties.
        np.add.at(agreement, (classes, memberships[order].argmax(axis=0)), 1)
        order = order[linear_sum_assignment(agreement, maximize=True)[1]]
    return Clusters(means, scales, centers[order])
