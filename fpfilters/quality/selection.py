"""Feature selection by one-way ANOVA and Tukey's HSD test over the five quality classes."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fpfilters import validation
from fpfilters.quality.model import LABELS, check_labels


@dataclass(frozen=True)
class Selection:
    """The result of `select_features`."""

    anova: dict[str, float]
    """Each feature's p-value: the paper's Table 1."""
    tukey: dict[str, dict[tuple[str, str], float]]
    """Each feature's p-value for each pair of classes: its Table 2."""
    selected: tuple[str, ...]
    """The features whose p-values all lie below alpha."""


def select_features(
    features: Sequence[Mapping[str, float]], labels: Sequence[str], *, alpha: float = 0.05
) -> Selection:
    """Keep the features whose means differ between every two classes.

    Parameters
    ----------
    features : sequence of mappings
        What `quality_features` returns for a batch. NaN values are omitted.
    labels : sequence of str
        Each print's class. At least two classes are needed, and two prints in each class that occurs.
    alpha : float, optional
        The level of significance.
    """
    from scipy import stats

    alpha = validation.check_number(alpha, "alpha", 0, 1)
    classes = check_labels(labels, len(features))
    class_indices, class_sizes = np.unique(classes, return_counts=True)
    if len(class_indices) < 2 or class_sizes.min() < 2:
        raise ValueError(
            f"labels has the class sizes {class_sizes.tolist()}, but at least two classes are needed,"
            " each with at least two prints."
        )
    pairs = list(itertools.combinations(range(len(class_indices)), 2))
    anova, tukey = {}, {}
    for name in features[0]:
        values = np.array([row[name] for row in features], float)
        if np.isinf(values).any():
            raise ValueError(f"features holds infinity for {name}.")
        groups = [values[(classes == class_index) & ~np.isnan(values)] for class_index in class_indices]
        if min(map(len, groups)) < 2:
            raise ValueError(f"features holds NaN for {name}, which leaves a class with fewer than two values.")
        if any(np.ptp(group) > 0 for group in groups):
            anova[name], table = float(stats.f_oneway(*groups).pvalue), stats.tukey_hsd(*groups).pvalue
        # With zero within-class variance, any difference of means has p = 0.
        else:
            table = np.array([[float(a[0] == b[0]) for a in groups] for b in groups])
            anova[name] = float(table.min())
        tukey[name] = {(LABELS[class_indices[a]], LABELS[class_indices[b]]): float(table[a, b]) for a, b in pairs}
    selected = tuple(name for name in anova if max(anova[name], *tukey[name].values()) < alpha)
    return Selection(anova, tukey, selected)
