"""Compare `assess` with NFIQ 2 as a predictor of match scores, and test its labels' dependence on the sensor."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import datasets
import numpy as np
import quality_references as references
from matplotlib.figure import Figure
from paper_clusters import fit_paper_clusters
from report import format_markdown_table
from scipy import ndimage
from sklearn.metrics import normalized_mutual_info_score

import fpfilters
from fpfilters.quality.features import SELECTED_FEATURES
from fpfilters.quality.model import build_model, compute_feature_table

REJECTED_PERCENT = [0, 5, 10, 20, 30]
MIN_SCORES = [0, 30, 40, 50, 60, 70]
DISQUALIFYING_CODES = {"no_print", "not_a_finger", "multiple_fingers", "two_impressions"}
MATCHER_NAMES = ["MINDTCT, BOZORTH3", "extract_minutiae, MCC"]


class SetResult(NamedTuple):
    assessments: list[fpfilters.Assessment]
    qualities: dict[str, np.ndarray]
    comparisons: list[references.Comparisons]
    """For each of MATCHER_NAMES."""


def compute_label_indices(images: list[np.ndarray], dpi: int) -> np.ndarray:
    """Return each image's index in LABELS, from dry (0) to wet (4), or NaN if it has no label."""
    labels = [assessment.label for assessment in fpfilters.assess(images, dpi=dpi)]
    return np.array([fpfilters.LABELS.index(label) if label else np.nan for label in labels])


def measure_dataset(dataset: datasets.Dataset, cache_directory: Path | None) -> SetResult:
    bozorth3, nfiq2 = references.load_nbis_results(dataset, cache_directory)
    assessments = fpfilters.assess(dataset.images, dpi=dataset.dpi)
    qualities = {"score": np.array([assessment.score for assessment in assessments]), "NFIQ 2": nfiq2}
    return SetResult(assessments, qualities, [bozorth3, references.match_own_minutiae(dataset)])


def print_table(header: list[object], rows: list[list[object]]) -> None:
    print(format_markdown_table(header, rows), end="\n\n")


def report_correlations(results: dict[str, SetResult]) -> None:
    rows = [
        [name, *(item.compute_spearman(values) for item in result.comparisons for values in result.qualities.values())]
        for name, result in results.items()
    ]
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    print_table(["Spearman", "BOZORTH3, score", "NFIQ 2", "MCC, score", "NFIQ 2"], rows)


def compute_reject_curves(results: Iterable[SetResult]) -> dict[str, np.ndarray]:
    """Return the mean FNMR over the sets after rejecting each of REJECTED_PERCENT of their prints."""
    curves = defaultdict(list)
    for result in results:
        for matcher, item in zip(MATCHER_NAMES, result.comparisons, strict=True):
            for name, values in result.qualities.items():
                curves[f"{matcher}, {name}"].append(
                    [item.compute_fnmr(values, percent) for percent in REJECTED_PERCENT]
                )
    return {name: np.mean(values, axis=0) for name, values in curves.items()}


def report_thresholds(results: list[SetResult]) -> None:
    """Print the effect of `min_score`, pooled over the sets."""
    rows = []
    for min_score in MIN_SCORES:
        is_usable = [
            np.array(
                [item.score >= min_score and not DISQUALIFYING_CODES & {*item.defects} for item in result.assessments]
            )
            for result in results
        ]
        rows.append([min_score, 100 - 100 * np.concatenate(is_usable).mean()])
        for index in range(len(MATCHER_NAMES)):
            pairs = list(zip(is_usable, (result.comparisons[index] for result in results), strict=True))
            errors = np.concatenate([item.is_error[usable[item.pairs].all(axis=1)] for usable, item in pairs])
            error_free = np.concatenate([usable[item.find_error_free_prints()] for usable, item in pairs])
            rows[-1] += [100 * errors.mean(), 100 - 100 * error_free.mean()]
    columns = [f"{name}: {column}" for name in MATCHER_NAMES for column in ("FNMR", "error-free prints rejected")]
    print_table(["min_score", "Prints rejected, %", *columns], rows)
    print(dict(Counter(code for result in results for item in result.assessments for code in item.defects)), end="\n\n")


def measure_thinning_response(dataset: datasets.Dataset) -> float:
    """Return the percentage of prints that get a drier label with thinned ridges than with thickened ones."""
    thinned, thickened = (
        compute_label_indices([morphology_filter(image, 3) for image in dataset.images], dataset.dpi)
        for morphology_filter in (ndimage.grey_dilation, ndimage.grey_erosion)
    )
    return 100 * np.mean(thinned < thickened)


def measure_sensor_dependence(sets: list[datasets.Dataset]) -> list[list[object]]:
    images, sensors = zip(*[(image, dataset.name) for dataset in sets for image in dataset.images[:80]], strict=True)
    clusters = fit_paper_clusters(compute_feature_table(images, SELECTED_FEATURES, 500), SELECTED_FEATURES)
    models = {"default": None, "the paper's recipe, pooled": build_model(SELECTED_FEATURES, clusters)}
    labels = {
        name: [str(assessment.label) for assessment in fpfilters.assess(images, dpi=500, model=model)]
        for name, model in models.items()
    }
    return [[name, normalized_mutual_info_score(sensors, values)] for name, values in labels.items()]


def main() -> None:
    groups = {"tune": datasets.TUNING_SETS, "test": datasets.TEST_SETS}
    parser = references.build_parser(__doc__)
    parser.add_argument("--groups", nargs="+", choices=groups, default=list(groups))
    parser.add_argument("--no-labels", action="store_true", help="omit the tables on the labels")
    parser.add_argument("--plot", type=Path, help="save the error-versus-reject curves here")
    args = parser.parse_args()
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for axes, group in zip(figure.subplots(1, len(args.groups), squeeze=False)[0], args.groups, strict=True):
        sets = [datasets.load_dataset(args.data, name) for name in groups[group]]
        results = {dataset.name: measure_dataset(dataset, args.cache) for dataset in sets}
        report_correlations(results)
        curves = compute_reject_curves(results.values())
        print_table(
            ["FNMR by % of prints rejected", *REJECTED_PERCENT], [[name, *curve] for name, curve in curves.items()]
        )
        report_thresholds(list(results.values()))
        if not args.no_labels:
            print_table([group, "Thinned is drier, %"], [[item.name, measure_thinning_response(item)] for item in sets])
            print_table(["Model", "Mutual information with the sensor"], measure_sensor_dependence(sets))
        for name, curve in curves.items():
            axes.plot(REJECTED_PERCENT, curve, "o-", label=name)
        axes.set(title=group, xlabel="prints rejected, %", ylabel="FNMR at 1% FMR, %", ylim=(0, None))
        axes.legend()
    if args.plot:
        figure.savefig(args.plot)


if __name__ == "__main__":
    main()
