"""Draw the reliability diagrams of MinutiaNet's data uncertainty and minutia confidence on unseen synthetic prints.

python benchmarks/network_calibration.py docs/network-reliability.png
"""

import sys

import minutiae_labels
import numpy as np
from matplotlib.figure import Figure
from minutiae_accuracy import SEEDS, compute_auc
from network_thresholds import run_network
from scipy import ndimage

import fpfilters_nn
from fpfilters_nn.pretrained import load_by_name_or_path
from fpfilters_nn.training.examples import encode_example

VARIANCE_BINS = (0, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.12, 1)
CONFIDENCE_BINS = np.linspace(0, 1, 11)
VARIANCE_THRESHOLD = 0.04
RIM_WIDTH = 16  # Pixels inside the predicted mask. The variance fades to 0 there.


def compute_bin_means(predicted: np.ndarray, observed: np.ndarray, edges: tuple | np.ndarray) -> np.ndarray:
    """Return the mean of `predicted` and of `observed` in each bin of `predicted` that is not empty."""
    counts = np.histogram(predicted, edges)[0]
    sums = np.array(
        [np.histogram(predicted, edges, weights=values.astype(float))[0] for values in (predicted, observed)]
    )
    return sums[:, counts > 0] / counts[counts > 0]


def measure_variance(samples: list[minutiae_labels.SyntheticSample]) -> np.ndarray:
    model, columns, stripe_ratios, rim_fractions = load_by_name_or_path("minutianet"), [], [], []
    for sample in samples:
        prediction, (height, width) = fpfilters_nn.predict(sample.image, dpi=500), sample.image.shape
        variance, interior = prediction.data_uncertainty, ndimage.minimum_filter(prediction.mask, 2 * RIM_WIDTH + 1)
        signal = run_network(model, sample.image).signal[0, 0, :height, :width].numpy()
        target = encode_example(sample.image, sample.finger)[1] / 127.5 - 1
        columns.append(np.stack([variance, (signal - target) ** 2 / 4, signal * target < 0])[:, interior])
        if interior.any():
            stripe_ratios.append(
                (variance - ndimage.gaussian_filter(variance, 3))[interior].std() / variance[interior].std()
            )
            rim_fractions.append(
                [(variance * ~interior).sum() / variance.sum(), 1 - interior.sum() / prediction.mask.sum()]
            )
    variance, error, is_wrong = np.concatenate(columns, axis=1)
    is_flagged = variance > VARIANCE_THRESHOLD
    print(f"Variation at the ridge frequency and above: {np.median(stripe_ratios):.1%} of the standard deviation")
    print("The rim has {:.0%} of the variance and {:.0%} of the area".format(*np.mean(rim_fractions, axis=0)))
    print(
        f"data_uncertainty > {VARIANCE_THRESHOLD}: {is_flagged.mean():.1%} of the interior. Wrong pixels:"
        f" {is_wrong[is_flagged].mean():.1%} there, {is_wrong[~is_flagged].mean():.1%} elsewhere"
    )
    return compute_bin_means(variance, error, VARIANCE_BINS)


def measure_confidence(samples: list[minutiae_labels.SyntheticSample]) -> np.ndarray:
    results = fpfilters_nn.extract_minutiae([sample.image for sample in samples], dpi=500, min_confidence=0)
    matches = map(
        minutiae_labels.match_minutiae, (item.rows for item in results), (item.true_minutiae for item in samples)
    )
    is_true, confidence = np.concatenate(list(matches)) != minutiae_labels.UNMATCHED, np.concatenate(results)[:, 4]
    true_count = sum(len(sample.true_minutiae) for sample in samples)
    for threshold in 0, 0.15, 0.5, 0.8:
        labels, scores = is_true[confidence >= threshold], confidence[confidence >= threshold]
        print(
            f"min_confidence {threshold}: precision {labels.mean():.2f}, recall {labels.sum() / true_count:.2f},"
            f" AUC {compute_auc(scores, labels):.3f}"
        )
    return compute_bin_means(confidence, is_true, CONFIDENCE_BINS)


def main(output_path: str) -> None:
    samples = list(minutiae_labels.generate_samples(SEEDS, 1))
    print(len(samples), "images")
    figure = Figure((7.5, 3.4), layout="constrained")
    panels = [
        (measure_variance(samples), "data_uncertainty", "Mean squared error", "log"),
        (measure_confidence(samples), "Minutia confidence", "Fraction of true minutiae", "linear"),
    ]
    for axes, (means, xlabel, ylabel, scale) in zip(figure.subplots(1, 2), panels, strict=True):
        print(means.round(4))
        axes.plot(means[0], means[0], ":", color="gray", label="Calibrated")
        axes.plot(*means, "o-", label="Measured")
        axes.set(xlabel=xlabel, ylabel=ylabel, xscale=scale, yscale=scale)
        axes.legend()
    figure.savefig(output_path, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1])
