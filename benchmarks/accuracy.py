"""The error rates of `headline.py`: matching after each enhancer and extractor, and after rejecting prints by quality.

Intervals are 95% percentile intervals of the mean over the sets, from a bootstrap over the fingers of each set.
"""

from collections.abc import Sequence
from typing import Any

import datasets
import numpy as np
from methods import MethodRunner
from scipy import stats

from fpfilters.evaluation import Evaluation
from fpfilters.evaluation.bootstrap import bootstrap_eers

RESAMPLE_COUNT = 1000
REJECTED_FRACTION = 0.1

type Estimate = np.ndarray
"""A statistic of one set, followed by its value in each of RESAMPLE_COUNT resamples."""
type Estimates = dict[tuple[str, ...], Estimate]
"""By the labels of a table row. The last label names the method, and the others its group."""


def estimate_eer(result: Evaluation, seed: int) -> Estimate:
    return np.append(result.eer, bootstrap_eers(result, RESAMPLE_COUNT, seed))


def measure_enhancers(
    runner: MethodRunner, dataset: datasets.Dataset, enhancers: Sequence[str], matchers: Sequence[str]
) -> Estimates:
    outputs = {name: runner.apply_method(name, dataset.images, dataset.dpi) for name in enhancers}
    return {
        (matcher, name): estimate_eer(runner.match_prints(dataset, images, matcher), dataset.seed)
        for matcher in matchers
        for name, images in outputs.items()
    }


def measure_extractors(runner: MethodRunner, dataset: datasets.Dataset, extractors: Sequence[str]) -> Estimates:
    return {
        (name,): estimate_eer(runner.match_prints(dataset, dataset.images, name), dataset.seed) for name in extractors
    }


def compute_quality_statistics(result: Evaluation, qualities: np.ndarray, seed: int) -> dict[str, Estimate]:
    """Relate the quality of each print to the genuine scores. A pair has the quality of its worse print.

    The match threshold (1% FMR) and the quality threshold are those of the whole set in every resample.
    """
    pairs, scores = result.pairs[result.is_genuine], result.genuine
    pair_qualities, is_false_non_match = qualities[pairs].min(axis=1), scores <= np.percentile(result.impostor, 99)
    # Ties are broken at random, so that integer scores reject exactly as many prints as others do.
    generator = np.random.default_rng(seed)
    ranking = np.lexsort([generator.random(len(qualities)), qualities])
    is_accepted = ~np.isin(pairs, ranking[: round(REJECTED_FRACTION * len(qualities))]).any(axis=1)
    finger_indices = np.arange(result.finger_count)
    rows_by_finger = [np.flatnonzero(result.fingers[pairs[:, 0]] == finger) for finger in finger_indices]
    correlations, reductions = [], []
    for fingers in [finger_indices, *generator.choice(finger_indices, (RESAMPLE_COUNT, len(finger_indices)))]:
        rows = np.concatenate([rows_by_finger[finger] for finger in fingers])
        correlations.append(np.corrcoef(stats.rankdata([pair_qualities[rows], scores[rows]], axis=1))[0, 1])
        errors = is_false_non_match[rows]
        reductions.append(100 * (errors.mean() - errors[is_accepted[rows]].mean()))
    return {
        "Spearman with the genuine scores": np.array(correlations),
        f"FNMR points saved by rejecting {REJECTED_FRACTION:.0%}": np.array(reductions),
    }


def measure_quality_scores(runner: MethodRunner, dataset: datasets.Dataset, matchers: Sequence[str]) -> Estimates:
    assessments = runner.apply_method("fpfilters.assess", dataset.images, dataset.dpi)
    qualities = {
        "nfiq2": runner.apply_method("nfiq2", dataset.images, dataset.dpi),
        "fpfilters.assess": [assessment.score for assessment in assessments],
    }
    results = {matcher: runner.match_prints(dataset, dataset.images, matcher) for matcher in matchers}
    estimates = {
        (matcher, statistic, name): estimate
        for matcher, result in results.items()
        for name, values in qualities.items()
        for statistic, estimate in compute_quality_statistics(result, np.array(values), dataset.seed).items()
    }
    return dict(sorted(estimates.items(), key=lambda item: item[0][:-1]))


def format_interval(estimate: Estimate, sign: str = "") -> str:
    low, high = np.nanpercentile(estimate[1:], [2.5, 97.5])
    return f"{estimate[0]:{sign}.2f} ({low:{sign}.2f} to {high:{sign}.2f})"


def summarize_estimates(label_names: Sequence[str], estimates_by_set: dict[str, Estimates]) -> list[dict[str, Any]]:
    """Return a row per method: each set's value, their mean, and its paired difference to the group's first method."""
    rows, baselines = [], {}
    for labels in next(iter(estimates_by_set.values())):
        mean = np.mean([estimates[labels] for estimates in estimates_by_set.values()], axis=0)
        baseline = baselines.setdefault(labels[:-1], mean)
        rows.append(
            dict(zip(label_names, labels, strict=True))
            | {name: float(estimates[labels][0]) for name, estimates in estimates_by_set.items()}
            | {"Mean": format_interval(mean)}
            | {"Change": None if baseline is mean else format_interval(mean - baseline, "+")}
        )
    return rows
