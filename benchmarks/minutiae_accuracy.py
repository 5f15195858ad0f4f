"""Measure `extract_minutiae`: against the ground truth of unseen synthetic prints, and by matching real prints."""

from functools import partial

import datasets
import minutiae_labels
import numpy as np
from difficult_prints import make_difficult_dataset
from scipy import ndimage
from scipy.stats import mannwhitneyu

import fpfilters
from fpfilters import evaluation
from fpfilters.evaluation.minutiae import compute_angular_distance
from fpfilters.minutiae.extraction import DEFAULT_MIN_CONFIDENCE

SEEDS = range(10_000, 10_080)  # The model was fitted to other seeds.
MAX_SINGULAR_POINT_DISTANCE = 18


def compute_auc(scores: np.ndarray, labels: np.ndarray) -> float:
    return mannwhitneyu(scores[labels], scores[~labels]).statistic / (labels.sum() * (~labels).sum())


def find_true_singular_points(sample: minutiae_labels.SyntheticSample, index_sign: int) -> np.ndarray:
    """Return x, y and the distance to the background of the points around which the orientation turns by pi."""
    field = np.exp(2j * sample.finger.orientation)
    corners = field[:-1, :-1], field[:-1, 1:], field[1:, 1:], field[1:, :-1]
    rotation = sum(np.angle(corners[index] / corners[index - 1]) for index in range(4))
    y, x = np.nonzero(index_sign * rotation > np.pi)
    return np.column_stack([x, y, ndimage.distance_transform_edt(np.pad(sample.finger.mask, 1))[y + 1, x + 1]])


def report_singular_points(samples: list[minutiae_labels.SyntheticSample], results: list[fpfilters.Minutiae]) -> None:
    for name, index_sign in ("cores", 1), ("deltas", -1):
        errors, misses = [], []
        for sample, minutiae in zip(samples, results, strict=True):
            truth = find_true_singular_points(sample, index_sign)
            distances = np.linalg.norm(getattr(minutiae, name)[:, None] - truth[:, :2], axis=-1)
            errors += distances.min(axis=1, initial=np.inf).tolist()
            misses += distances.min(axis=0, initial=np.inf)[truth[:, 2] > 20].tolist()
        precision, recall = (np.mean(np.less(values, MAX_SINGULAR_POINT_DISTANCE)) for values in (errors, misses))
        print(f"{name}: precision {precision:.2f}, recall {recall:.2f}, median error {np.median(errors):.1f} pixels")


def report_synthetic() -> None:
    samples = list(minutiae_labels.generate_samples(SEEDS, 3))
    results = fpfilters.extract_minutiae([sample.image for sample in samples], dpi=500, min_confidence=0)
    rows, truths = np.concatenate(results), []
    for sample, minutiae in zip(samples, results, strict=True):
        padded = np.vstack([sample.true_minutiae, np.full(4, np.nan)])
        truths.append(padded[minutiae_labels.match_minutiae(minutiae.rows, sample.true_minutiae)])
    truth, confidence = np.concatenate(truths), rows[:, 4]
    is_true, true_count = np.isfinite(truth[:, 0]), sum(len(sample.true_minutiae) for sample in samples)
    is_undegraded = np.repeat([sample.kind == "undegraded" for sample in samples], list(map(len, results)))
    print(f"{len(samples)} synthetic images with {true_count:,} true minutiae")
    for threshold in 0, 0.15, DEFAULT_MIN_CONFIDENCE, 0.8:
        labels = is_true[confidence >= threshold]
        print(
            f"min_confidence {threshold}: precision {labels.mean():.2f}, recall {labels.sum() / true_count:.2f},"
            f" AUC {compute_auc(confidence[confidence >= threshold], labels):.3f}"
        )
    for low in np.arange(0, 1, 0.2):
        in_bin = (confidence >= low) & (confidence < low + 0.2)
        print(f"mean confidence {confidence[in_bin].mean():.2f}: {is_true[in_bin].mean():.2f} are true")
    for name, selected in ("degraded", is_true & ~is_undegraded), ("undegraded", is_true & is_undegraded):
        actual, expected = rows[selected], truth[selected]
        print(
            f"{name}: median errors {np.median(np.linalg.norm(actual[:, :2] - expected[:, :2], axis=1)):.1f} pixels and"
            f" {np.degrees(np.median(compute_angular_distance(actual[:, 2], expected[:, 2]))):.0f} degrees;"
            f" {np.mean(actual[:, 3] == expected[:, 3]):.2f} have the true type"
        )
    report_singular_points(samples, results)


def extract_template(image: np.ndarray, dpi: int, min_confidence: float) -> object:
    minutiae = fpfilters.extract_minutiae(image, dpi=dpi, min_confidence=min_confidence)
    return evaluation.cylinder_code(minutiae.rows[:, :3])


def main() -> None:
    parser = datasets.build_parser(__doc__)
    parser.add_argument("--min-confidence", type=float, nargs="+", default=[DEFAULT_MIN_CONFIDENCE])
    parser.add_argument("--sets", nargs="*", default=datasets.TUNING_SETS)
    parser.add_argument("--difficult", action="store_true", help="match distorted, partial, dry and wet copies")
    arguments = parser.parse_args()
    report_synthetic()
    for name in arguments.sets:
        dataset = datasets.load_dataset(arguments.data, name)
        dataset = make_difficult_dataset(dataset) if arguments.difficult else dataset
        for threshold in arguments.min_confidence:
            extract = partial(extract_template, dpi=dataset.dpi, min_confidence=threshold)
            result = dataset.evaluate_enhancer(None, evaluation.Matcher(extract, evaluation.cylinder_code_score))
            print(f"{name}, min_confidence {threshold}: EER {result.eer:.2f}%", flush=True)


if __name__ == "__main__":
    main()
