"""Fit fpfilters/capture/model.json to the tuning sets, and to overlays, patterns and slaps that are made from them.

Run it after any change to the ridge field, the mask or the minutiae. It prints the score's cross-validation.
"""

import itertools
import json
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import datasets
import numpy as np
import quality_composites as composites
import quality_references as references
from difficult_prints import make_difficult_copy
from report import format_markdown_table
from scipy import ndimage, optimize, special, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from fpfilters.batching import Batch
from fpfilters.capture import score, seams
from fpfilters.capture.defects import OVERLAY_FEATURES, compute_detector_features
from fpfilters.capture.measurements import Measurements, compute_curvature
from fpfilters.capture.model import MODEL_PATH, apply_perceptron, load_model
from fpfilters.capture.overlap_features import CELL_SIZE, compute_overlap_features
from fpfilters.capture_pipeline import compute_assessment_arrays, summarize_prints
from fpfilters.pipeline import Pipeline
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.grids import BLOCK_SIZE
from fpfilters.synthetic import KINDS, degrade, make_print

BLOCKS_PER_IMAGE = 80
OVERLAYS_PER_SET, PATTERNS_PER_TYPE, SYNTHETIC_FINGER_COUNT, SLAPS_PER_SET = 200, 80, 30, 32
FALSE_OVERLAY_PERCENT = 2.3
"""Of the tuning prints whose genuine comparisons all succeed. It sets the threshold of the overlay detector."""
BOZORTH3_WEIGHT = 0.6
"""In the target of the score. MCC on our own minutiae has the remainder."""
RIDGE_PENALTY, STABILITY_PENALTY = 0.08, 4.0
"""On the squared standardized weights, and on the squared change of the prediction when a print is cropped."""
SOFT_MINIMUM_SHARPNESS = 6.0

type Layers = list[np.ndarray]
type Sets = list[datasets.Dataset]


def save_layers(**parts: Layers) -> None:
    """Replace `parts` in the model file. Later stages then use them."""
    content = json.loads(MODEL_PATH.read_text(encoding="utf-8"))
    for name, layers in parts.items():
        content[name] = [[[float(f"{value:.4g}") for value in row] for row in layer] for layer in layers]
    MODEL_PATH.write_text(json.dumps(content, separators=(",", ":")).replace("],", "],\n") + "\n", encoding="utf-8")
    load_model.cache_clear()


def fit_classifier(
    negatives: Iterable[np.ndarray], positives: Iterable[np.ndarray], hidden_width: int = 0, epoch_count: int = 20
) -> Layers:
    """Fit a perceptron, or a logistic regression if `hidden_width` is 0. It takes unstandardized features."""
    classes = np.vstack(list(negatives)), np.vstack(list(positives))
    inputs, targets = np.vstack(classes), np.repeat([0, 1], list(map(len, classes)))
    mean, deviation = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    if hidden_width:
        options = {"alpha": 0.02, "batch_size": 256, "learning_rate_init": 0.004, "random_state": 0}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network = MLPClassifier([hidden_width], max_iter=epoch_count, **options).fit(
                (inputs - mean) / deviation, targets
            )
        layers = [
            np.column_stack([weights.T, bias])
            for weights, bias in zip(network.coefs_, network.intercepts_, strict=True)
        ]
    else:
        regression = LogisticRegression(max_iter=1000).fit((inputs - mean) / deviation, targets)
        layers = [np.column_stack([regression.coef_, regression.intercept_])]
    layers[0][:, :-1] /= deviation
    layers[0][:, -1] -= layers[0][:, :-1] @ mean
    return layers


def create_pipeline(image: np.ndarray, dpi: float = 500) -> Pipeline:
    return Pipeline(Batch(image, dpi=dpi, light_ridges=False).stacks[0])


def measure_image(image: np.ndarray, dpi: float = 500) -> Measurements:
    pipeline = create_pipeline(image, dpi)
    return summarize_prints(pipeline.stack, partial(compute_assessment_arrays, pipeline))[0][0].measurements


def sample_rows(rng: np.random.Generator, rows: np.ndarray, count: int = BLOCKS_PER_IMAGE) -> np.ndarray:
    return rows[rng.permutation(len(rows))[:count]]


def generate_synthetic_set() -> datasets.Dataset:
    """Each finger is undegraded, and has each type of degradation."""
    fingers = [make_print(seed=seed, period=7.5 + seed % 5) for seed in range(SYNTHETIC_FINGER_COUNT)]
    images = [
        degrade(finger, kind, seed=seed) if kind else finger.image
        for seed, finger in enumerate(fingers)
        for kind in (None, *KINDS)
    ]
    return datasets.Dataset(
        "synthetic", [], images, [str(index // (len(KINDS) + 1)) for index in range(len(images))], 500
    )


def make_difficult_single(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Return a copy that is distorted and dry or wet, or creased and equalized, or both."""
    choice = rng.integers(3)
    image = make_difficult_copy(image, int(rng.integers(2**62))) if choice < 2 else image
    return composites.equalize_contrast(rng, image) if choice > 0 else image


def compute_cell_mask(field: RidgeField) -> np.ndarray:
    return seams.BlockMaps.from_field(field).is_foreground[0, ::CELL_SIZE, ::CELL_SIZE]


def compute_cell_features(field: RidgeField) -> np.ndarray:
    return compute_overlap_features(field, compute_curvature(field))[0].transpose(0, 2, 1)


def fit_overlap(sets: Sets) -> None:
    rng, negatives, positives = np.random.default_rng(0), [], []
    for dataset in sets:
        for _ in range(OVERLAYS_PER_SET // 2):
            first, second = composites.choose_prints(rng, dataset, 2)
            overlay, moved = composites.overlay_prints(rng, first, second)
            fields = [create_pipeline(image).field for image in (first, moved, overlay)]
            masks, (single, double) = list(map(compute_cell_mask, fields)), map(compute_cell_features, fields[::2])
            negatives.append(sample_rows(rng, single[masks[0]], 2 * BLOCKS_PER_IMAGE))
            positives.append(sample_rows(rng, double[np.all(masks, axis=0)]))
            field = create_pipeline(make_difficult_single(rng, first)).field
            negatives.append(sample_rows(rng, compute_cell_features(field)[compute_cell_mask(field)]))
    save_layers(overlap=fit_classifier(negatives, positives, 28, 15))


def fit_detectors(sets: Sets, nbis: dict[str, references.Comparisons]) -> None:
    def measure_features(images: Iterable[np.ndarray], dpi: float = 500) -> np.ndarray:
        return np.array([compute_detector_features(measure_image(image, dpi)) for image in images])

    def generate_variants(dataset: datasets.Dataset) -> Iterator[np.ndarray]:
        """Yield degraded, faint, distorted, equalized, cut-out and partial prints."""
        for seed in range(15):
            (image,) = composites.choose_prints(rng, dataset, 1)
            yield composites.degrade_real_print(image, seed)
            yield composites.reduce_contrast(rng, composites.choose_prints(rng, dataset, 1)[0])
            yield composites.reduce_contrast(rng, make_print(seed=int(rng.integers(2**31)), period=7 + seed % 6).image)
            for _ in range(3):
                (image,) = composites.choose_prints(rng, dataset, 1)
                yield make_difficult_single(rng, image)
                yield composites.equalize_contrast(rng, image)
                yield composites.cut_out_finger(image, rng.uniform(-20, 20), [None, 0, 6][seed % 3])[0]
                height, width = (np.array(image.shape) * rng.uniform(0.3, 0.8, 2)).astype(int)
                top, left = rng.integers(np.subtract(image.shape, (height, width)))
                yield image[top : top + height, left : left + width]

    rng = np.random.default_rng(1)
    prints = {dataset.name: measure_features(dataset.images, dataset.dpi) for dataset in sets}
    singles = [*prints.values(), *(measure_features(generate_variants(dataset)) for dataset in sets)]
    overlays = measure_features(
        composites.overlay_prints(rng, *composites.choose_prints(rng, dataset, 2))[0]
        for dataset in sets
        for _ in range(OVERLAYS_PER_SET)
    )
    patterns = measure_features(
        composites.generate_pattern(rng, name) for name in composites.PATTERN_TYPES * PATTERNS_PER_TYPE
    )
    patterns = patterns[patterns[:, -3] > np.log(seams.MIN_FINGER_BLOCKS)]  # The others are too small to be usable.
    layers = fit_classifier([np.vstack(singles)[:, OVERLAY_FEATURES]], [overlays[:, OVERLAY_FEATURES]], 16, 200)
    save_layers(two_impressions=layers)
    error_free = np.vstack([prints[name][comparisons.find_error_free_prints()] for name, comparisons in nbis.items()])
    logits = apply_perceptron(load_model().two_impressions, error_free[:, OVERLAY_FEATURES])
    layers[-1][0, -1] -= np.percentile(logits, 100 - FALSE_OVERLAY_PERCENT)
    save_layers(two_impressions=layers, not_a_finger=fit_classifier([*singles, overlays], [patterns], 8, 100))


class ScoreData(NamedTuple):
    features: np.ndarray
    crop_differences: np.ndarray
    """The change of `features` when a print is cropped by a few pixels and padded."""
    comparisons: references.Comparisons
    targets: np.ndarray
    """For each genuine pair, the weighted mean of the matchers' normal scores within the set."""


def collect_score_data(dataset: datasets.Dataset, comparisons: references.Comparisons) -> ScoreData:
    def measure_features(images: Iterable[np.ndarray]) -> np.ndarray:
        return np.array([score.compute_score_features(measure_image(image, dataset.dpi)) for image in images])

    features = measure_features(dataset.images)
    cropped = measure_features(np.pad(image[3:, 5:], 16, constant_values=255) for image in dataset.images[::3])
    bozorth3, mcc = (
        stats.norm.ppf((stats.rankdata(scores) - 0.5) / len(scores))
        for scores in (comparisons.scores, references.match_own_minutiae(dataset, 1).scores)
    )
    targets = BOZORTH3_WEIGHT * bozorth3 + (1 - BOZORTH3_WEIGHT) * mcc
    return ScoreData(features, cropped - features[::3], comparisons, targets)


def fit_score_weights(data: list[ScoreData]) -> np.ndarray:
    """Regress the targets on the lower prediction of each pair, with an intercept for each set."""
    scales = np.vstack([item.features for item in data]).std(axis=0) * list(score.SCORE_FEATURE_SIGNS.values())
    weights = np.zeros(len(scales))
    for _ in range(5):  # Which print of a pair is the lower depends on the weights.
        blocks = [(np.sqrt(RIDGE_PENALTY * len(data)) * np.eye(len(scales)), np.zeros(len(scales)))]
        for features, differences, comparisons, targets in data:
            first, second = (features / scales)[comparisons.pairs.T]
            share = special.expit(SOFT_MINIMUM_SHARPNESS * (second - first) @ weights)[:, None]
            lower = share * first + (1 - share) * second
            blocks.append(((lower - lower.mean(axis=0)) / np.sqrt(len(lower)), targets / np.sqrt(len(lower))))
            blocks.append(
                (differences / scales * np.sqrt(STABILITY_PENALTY / len(differences)), np.zeros(len(differences)))
            )
        weights = optimize.nnls(*map(np.concatenate, zip(*blocks, strict=True)))[0]
    return weights / scales


def fit_score(sets: Sets, nbis: dict[str, references.Comparisons], nfiq2: dict[str, np.ndarray]) -> None:
    data = {dataset.name: collect_score_data(dataset, nbis[dataset.name]) for dataset in sets}
    rows = []
    for name, item in data.items():
        weights = fit_score_weights([other for other in data.values() if other is not item])
        rows.append([name, *map(item.comparisons.compute_spearman, (item.features @ weights, nfiq2[name]))])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    print(format_markdown_table(["Spearman, set left out", "score", "NFIQ 2"], rows))

    weights = fit_score_weights(list(data.values()))
    lower = np.concatenate([(item.features @ weights)[item.comparisons.pairs].min(axis=1) for item in data.values()])
    is_error = np.concatenate([item.comparisons.is_error for item in data.values()])
    ((slope, intercept),) = fit_classifier([lower[is_error, None]], [lower[~is_error, None]])[0] / score.ODDS_EXPONENT
    save_layers(score=[np.append(slope * weights, intercept + special.logit(score.EVEN_ODDS_SCORE / 100))[None]])


def compute_block_labels(slap: composites.Slap) -> tuple[seams.BlockMaps, np.ndarray]:
    """Return the block maps of `slap`, and for each block the number of the nearest finger."""
    maps = seams.BlockMaps(*(values[0] for values in seams.BlockMaps.from_field(create_pipeline(slap.image).field)))
    rows, columns = (
        np.minimum(np.arange(count) * BLOCK_SIZE + BLOCK_SIZE // 2, side - 1)
        for count, side in zip(maps.energy.shape, slap.labels.shape, strict=True)
    )
    labels = slap.labels[np.ix_(rows, columns)]
    return maps, labels[tuple(ndimage.distance_transform_edt(labels == 0, return_distances=False, return_indices=True))]


def fit_seams(sets: Sets) -> None:
    rng, examples, negatives, positives = np.random.default_rng(2), [], [], []
    for dataset, index in itertools.product(sets, range(SLAPS_PER_SET)):
        source = dataset if index % 4 else None
        prints = [composites.choose_prints(rng, source or sets[rng.integers(len(sets))], 1)[0] for _ in range(3)]
        slap = composites.compose_slap(rng, prints, is_touching=index % 5 > 0)
        examples.append(compute_block_labels(composites.Slap(*map(np.flipud, slap)) if index % 9 == 0 else slap))
    for dataset, index in itertools.product(sets, range(SLAPS_PER_SET)):
        # Single prints, enlarged to the size of rolled ones and at any angle, must not be cut.
        (image,) = composites.choose_prints(rng, dataset, 1)
        image = composites.scale_image(image, rng.uniform(1, 1.3))
        image = composites.rotate_image(
            image, rng.uniform(-90, 90) * (index % 2), composites.estimate_background_level(image), expand=True
        )
        examples.append(compute_block_labels(composites.Slap(image, np.ones_like(image))))
    for maps, labels in examples:
        is_seam = ndimage.maximum_filter1d(labels, 3, axis=1) != ndimage.minimum_filter1d(labels, 3, axis=1)
        is_near = ndimage.maximum_filter1d(is_seam, 3, axis=1)
        for target, selected in (negatives, ~is_near), (positives, is_seam):
            blocks = sample_rows(rng, np.argwhere(selected & maps.is_foreground), 2 * BLOCKS_PER_IMAGE)
            target.append(seams.compute_seam_features(maps, *blocks.T))
    save_layers(seam=fit_classifier(negatives, positives, 24))

    negatives, positives = [], []
    for maps, labels in examples:
        costs = seams.compute_seam_costs(maps, maps.is_foreground, load_model().seam)
        for first, last in itertools.combinations_with_replacement(range(1, labels.max() + 1), 2):
            region = maps.is_foreground & (labels >= first) & (labels <= last)
            is_complete = all((region & (labels == number)).sum() > seams.MIN_FINGER_BLOCKS for number in (first, last))
            if is_complete and (seam := seams.find_seam(region, costs)):
                (positives if first < last else negatives).append(seam.features)
    save_layers(cut=fit_classifier(negatives, positives, 8, 300))


def main() -> None:
    stage_names = ["overlap", "detectors", "score", "seams"]
    parser = references.build_parser(__doc__)
    parser.add_argument("--stages", nargs="+", choices=stage_names, default=stage_names)
    arguments = parser.parse_args()
    sets = [datasets.load_dataset(arguments.data, name) for name in datasets.TUNING_SETS]
    nbis, nfiq2 = {}, {}
    for dataset in sets:
        nbis[dataset.name], nfiq2[dataset.name] = references.load_nbis_results(dataset, arguments.cache)
    all_sets = [*sets, generate_synthetic_set()] if arguments.stages != ["score"] else []
    if "overlap" in arguments.stages:
        fit_overlap(all_sets)
    if "detectors" in arguments.stages:
        fit_detectors(all_sets, nbis)
    if "score" in arguments.stages:
        fit_score(sets, nbis, nfiq2)
    if "seams" in arguments.stages:
        fit_seams(all_sets)


if __name__ == "__main__":
    main()
