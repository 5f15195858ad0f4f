"""Search the unsharp mask parameters of QAP's five classes on the tuning sets, against the Gabor filter without QAP.

Each candidate is first applied to all prints. For each set, every class then gets the candidate that is best for it on
the other sets, so the row "searched" is cross-validated. Intervals are from a paired bootstrap over fingers.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest import mock

import datasets
import numpy as np
from report import format_markdown_table

import fpfilters
from fpfilters.batching import Batch
from fpfilters.evaluation import MATCHERS, cylinder_code
from fpfilters.evaluation.error_rates import compute_det_from_histograms, compute_eer_from_det
from fpfilters.evaluation.protocols import encode_finger_ids, select_pairs
from fpfilters.filters.qap import apply_qap
from fpfilters.minutiae.extraction import DEFAULT_MIN_CONFIDENCE
from fpfilters.pipeline import EnhanceOptions, Pipeline

CANDIDATES: dict[str, dict[str, float] | None] = {
    "no QAP": None,
    "the paper's": {},
    "amount 0": {"radius": 1, "amount": 0},
    **{f"radius {r}, amount {a}": {"radius": r, "amount": a} for r in (1, 2, 3) for a in (1, 2)},
}
SUBSETS = {"bozorth3": (60, 5, 500), "fpfilters-mcc": (200, 8, 1000)}
"""For each matcher, the maximum number of fingers, impressions of a finger and impostor pairs in a set."""
RESAMPLE_COUNT = 1000


@dataclass
class SetScores:
    fingers: np.ndarray
    classes: np.ndarray
    pairs: np.ndarray
    scores: dict[str, np.ndarray]
    """For each candidate, the score of each pair."""

    @property
    def is_genuine(self) -> np.ndarray:
        return np.equal(*self.fingers[self.pairs].T)


def select_subset(dataset: datasets.Dataset, max_fingers: int, max_impressions: int) -> datasets.Dataset:
    counts: Counter[int] = Counter()
    indices = []
    for index, finger in enumerate(encode_finger_ids(dataset.fingers)):
        counts[finger] += 1
        if finger < max_fingers and counts[finger] <= max_impressions:
            indices.append(index)
    return replace(dataset, images=[dataset.images[i] for i in indices], fingers=[dataset.fingers[i] for i in indices])


def extract_templates(image: np.ndarray, dpi: int, matcher: str) -> tuple[int, dict[str, Any]]:
    """Return the class of `image` by the default model, and its template for each candidate."""
    shared = Pipeline(Batch(image, dpi=dpi).stacks[0])
    templates = {}
    for name, parameters in CANDIDATES.items():
        pipeline, options = Pipeline(shared.stack), EnhanceOptions("gabor", parameters is not None, None)
        pipeline.field, pipeline.memberships = shared.field, shared.memberships
        with mock.patch("fpfilters.pipeline.apply_qap", partial(apply_qap, **parameters or {})):
            if matcher == "bozorth3":
                templates[name] = MATCHERS[matcher].extract(pipeline.enhance_images(*options)[0])
            else:
                minutiae = pipeline.extract_minutiae(options, DEFAULT_MIN_CONFIDENCE)[0]
                templates[name] = cylinder_code(np.asarray(minutiae)[:, :3])
    return int(shared.memberships[0].argmax()), templates


def score_pairs(templates: list[Any], pairs: np.ndarray, matcher: str) -> np.ndarray:
    template_pairs = ((templates[first], templates[second]) for first, second in pairs)
    return np.array([0 if a is None or b is None else MATCHERS[matcher].compare(a, b) for a, b in template_pairs])


def compute_d_prime(scores: np.ndarray, is_genuine: np.ndarray, weights: np.ndarray) -> float:
    """Return the decidability index d' of the square roots of the scores, which are closer to normal."""
    means, variances = [], []
    for selected in is_genuine, ~is_genuine:
        values = np.sqrt(scores[selected])
        means.append(np.average(values, weights=weights[selected]))
        variances.append(np.average((values - means[-1]) ** 2, weights=weights[selected]))
    return (means[0] - means[1]) / np.sqrt(np.mean(variances))


def choose_candidates(sets: list[SetScores]) -> list[str]:
    """Return each class's candidate with the highest d', over the genuine pairs that contain a print of the class."""
    chosen = []
    for class_index in range(len(fpfilters.LABELS)):
        totals = dict.fromkeys(CANDIDATES, 0.0)
        for item in sets:
            weights = np.where(item.is_genuine, (item.classes[item.pairs] == class_index).sum(axis=1), 1)
            if class_weight := weights[item.is_genuine].sum() / item.is_genuine.sum():
                for name in CANDIDATES:
                    totals[name] += class_weight * compute_d_prime(item.scores[name], item.is_genuine, weights)
        chosen.append(max(totals, key=totals.__getitem__))
    return chosen


def score_sets(tuning_sets: list[datasets.Dataset], matcher: str) -> list[SetScores]:
    max_fingers, max_impressions, max_impostors = SUBSETS[matcher]
    sets, set_templates = [], []
    for dataset in (select_subset(dataset, max_fingers, max_impressions) for dataset in tuning_sets):
        classes, templates = zip(*(extract_templates(i, dataset.dpi, matcher) for i in dataset.images), strict=True)
        fingers = encode_finger_ids(dataset.fingers)
        pairs = select_pairs(fingers, "all-pairs", max_impostors)
        scores = {name: score_pairs([row[name] for row in templates], pairs, matcher) for name in CANDIDATES}
        sets.append(SetScores(fingers, np.array(classes), pairs, scores))
        set_templates.append(templates)
    for item, templates in zip(sets, set_templates, strict=True):
        chosen = choose_candidates([other for other in sets if other is not item])
        assembled = [row[chosen[class_index]] for row, class_index in zip(templates, item.classes, strict=True)]
        item.scores["searched"] = score_pairs(assembled, item.pairs, matcher)
    return sets


def bootstrap_statistics(item: SetScores, name: str, seed: int) -> np.ndarray:
    """Return rows of (EER, d'): first of all fingers, then of each resample of the fingers."""
    count, scores, is_genuine = item.fingers.max() + 1, item.scores[name], item.is_genuine
    resamples = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLE_COUNT)
    ranks = np.unique(scores, return_inverse=True)[1]
    rows = []
    for multiplicities in [np.ones(count), *resamples]:
        first, second = multiplicities[item.fingers[item.pairs]].T
        weights = first * np.where(is_genuine, 1, second)
        det = compute_det_from_histograms(*(np.bincount(ranks, weights * side) for side in (is_genuine, ~is_genuine)))
        rows.append((compute_eer_from_det(*det), compute_d_prime(scores, is_genuine, weights)))
    return np.array(rows)


def print_results(sets: list[SetScores]) -> None:
    statistics = {
        name: np.mean([bootstrap_statistics(item, name, seed) for seed, item in enumerate(sets)], axis=0)
        for name in sets[0].scores
    }
    rows = []
    for name, values in statistics.items():
        changes = values - statistics["no QAP"]
        low, high = np.quantile(changes[1:], [0.025, 0.975], axis=0)
        cells = [(values[0, k], f"{changes[0, k]:+.2f} ({low[k]:+.2f} to {high[k]:+.2f})") for k in range(2)]
        rows.append([name, *cells[0], *cells[1]])
    print(format_markdown_table(["Parameters", "EER, %", "Change (95%)", "d'", "Change (95%)"], rows))
    print("\nBest on all sets:", dict(zip(fpfilters.LABELS, choose_candidates(sets), strict=True)))


def main() -> None:
    parser = datasets.build_parser(__doc__)
    parser.add_argument("--matcher", choices=list(SUBSETS), default="bozorth3")
    args = parser.parse_args()
    print_results(score_sets([datasets.load_dataset(args.data, name) for name in datasets.TUNING_SETS], args.matcher))


if __name__ == "__main__":
    main()
