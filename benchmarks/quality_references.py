"""Match scores and NFIQ 2 scores of the public sets, against which the quality score is fitted and measured."""

import argparse
from functools import partial
from pathlib import Path
from typing import NamedTuple

import datasets
import numpy as np
from minutiae_accuracy import extract_template
from scipy import stats

from fpfilters import evaluation
from fpfilters.minutiae.extraction import DEFAULT_MIN_CONFIDENCE


class Comparisons(NamedTuple):
    """The genuine comparisons of one set."""

    pairs: np.ndarray
    scores: np.ndarray
    is_error: np.ndarray
    """Whether each is a false non-match at 1% FMR."""

    @staticmethod
    def from_scores(dataset: datasets.Dataset, pairs: np.ndarray, scores: np.ndarray) -> "Comparisons":
        is_genuine = np.equal(*np.array(dataset.fingers)[pairs].T)
        threshold = np.percentile(scores[~is_genuine], 99)
        return Comparisons(pairs[is_genuine], scores[is_genuine], scores[is_genuine] <= threshold)

    def compute_spearman(self, qualities: np.ndarray) -> float:
        """Return the rank correlation of the match scores with the lower quality of each pair."""
        return stats.spearmanr(qualities[self.pairs].min(axis=1), self.scores).statistic

    def compute_fnmr(self, qualities: np.ndarray, rejected_percent: int) -> float:
        """Return the FNMR in percent of the pairs that remain when the prints of lowest quality are rejected."""
        is_accepted = stats.rankdata(qualities, "ordinal") > len(qualities) * rejected_percent / 100
        return 100 * self.is_error[is_accepted[self.pairs].all(axis=1)].mean()

    def find_error_free_prints(self) -> np.ndarray:
        return np.setdiff1d(self.pairs, self.pairs[self.is_error])


def load_nbis_results(dataset: datasets.Dataset, cache_directory: Path | None) -> tuple[Comparisons, np.ndarray]:
    """Return BOZORTH3's comparisons of the raw prints, and their NFIQ 2 scores. Neither depends on fpfilters."""
    path = cache_directory and cache_directory / f"{dataset.name.replace('/', '-')}.npz"
    if path and path.exists():
        arrays = dict(np.load(path))
    else:
        result = dataset.evaluate_enhancer(None)
        nfiq2 = np.array([evaluation.nfiq2(image) for image in dataset.images])
        arrays = {"pairs": result.pairs, "scores": result.scores, "nfiq2": nfiq2}
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(path, **arrays)
    return Comparisons.from_scores(dataset, arrays["pairs"], arrays["scores"]), arrays["nfiq2"]


def match_own_minutiae(dataset: datasets.Dataset, max_impostors: int = datasets.MAX_IMPOSTORS) -> Comparisons:
    """Compare the results of `fpfilters.extract_minutiae` by MCC."""
    extract = partial(extract_template, dpi=dataset.dpi, min_confidence=DEFAULT_MIN_CONFIDENCE)
    matcher = evaluation.Matcher(extract, evaluation.cylinder_code_score)
    result = evaluation.evaluate(
        dataset.images, dataset.fingers, matcher=matcher, max_impostors=max_impostors, dpi=dataset.dpi
    )
    return Comparisons.from_scores(dataset, result.pairs, result.scores)


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = datasets.build_parser(description)
    parser.add_argument("--cache", type=Path, help="a directory that keeps the BOZORTH3 and NFIQ 2 scores")
    return parser
