"""Measure where the default network's uncertainty is high, and print Markdown tables.

    python benchmarks/network_uncertainty.py [PRINTS_DIRECTORY ...]

On unseen synthetic prints this gives Figures 15 and 16 of Joshi et al. in numbers. On real prints it
damages a square at the middle of column, and compares the uncertainties there before and after.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage

import fpfilters_nn
from fpfilters.evaluation import dice, jaccard
from fpfilters.io import imread
from fpfilters.synthetic import KINDS
from fpfilters_nn.training.validation import make_validation_prints

SYNTHETIC_PRINT_COUNT = 60
PRINTS_PER_DIRECTORY = 5
PATCH_SIZE = 64
UNCERTAINTIES = ("model_uncertainty", "data_uncertainty")

DAMAGE: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "noise": lambda patch, rng: rng.integers(0, 256, patch.shape),
    "blur": lambda patch, rng: ndimage.gaussian_filter(patch, 5),
    "smudge": lambda patch, rng: np.full_like(patch, np.percentile(patch, 10)),
    "erasure": lambda patch, rng: np.full_like(patch, 255),
}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report_synthetic_prints() -> None:
    fingers, images = make_validation_prints(SYNTHETIC_PRINT_COUNT)
    prediction = fpfilters_nn.predict(images, dpi=500)
    mask, ridges = np.stack([finger.mask for finger in fingers]), np.stack([finger.ridges for finger in fingers])
    wrong_ridge, wrong_mask = (prediction.enhanced < 128) != ridges, prediction.mask != mask
    regions = {
        "Foreground": mask,
        "Background": ~mask,
        "Ridge right": ~wrong_ridge,
        "Ridge wrong": wrong_ridge,
        "Mask right": ~wrong_mask,
        "Mask wrong": wrong_mask,
    }
    print_row("Mean variance", *regions)
    print_row(*["---"] * (len(regions) + 1))
    for name in UNCERTAINTIES:
        print_row(name, *(f"{getattr(prediction, name)[region].mean():.5f}" for region in regions.values()))
    print()
    print_row("", *KINDS, "all")
    print_row(*["---"] * (len(KINDS) + 2))
    scores = {f"Mask {metric.__name__.title()}": list(map(metric, prediction.mask, mask)) for metric in (jaccard, dice)}
    for name, values in (scores | {"`doubt`": prediction.doubt}).items():
        by_kind = np.reshape(values, (-1, len(KINDS))).mean(0)
        print_row(name, *(f"{value:.3f}" for value in [*by_kind, by_kind.mean()]))


def report_real_prints(directories: list[Path]) -> None:
    rng = np.random.default_rng(0)
    ratios: dict[str, list[list[float]]] = {name: [] for name in DAMAGE}
    for directory in directories:
        paths = sorted(directory.glob("*_*.*"))
        for image in map(imread, paths[:: max(1, len(paths) // PRINTS_PER_DIRECTORY)][:PRINTS_PER_DIRECTORY]):
            before = fpfilters_nn.predict(image, dpi=500)
            y, x = (round(center) - PATCH_SIZE // 2 for center in ndimage.center_of_mass(before.mask))
            square = np.s_[y : y + PATCH_SIZE, x : x + PATCH_SIZE]
            for name, damage in DAMAGE.items():
                damaged = image.copy()
                damaged[square] = damage(image[square], rng)
                after = fpfilters_nn.predict(damaged, dpi=500)
                means = [[getattr(result, key)[square].mean() for key in UNCERTAINTIES] for result in (after, before)]
                ratios[name].append(np.divide(*means))
    print(f"\nAfter / before, over {len(ratios['noise'])} prints: the median, and the fraction at 1.5 or more\n")
    print_row("Damage", *UNCERTAINTIES)
    print_row(*["---"] * 3)
    for name, values in ratios.items():
        print_row(name, *(f"{np.median(column):.1f}x, {np.mean(column >= 1.5):.0%}" for column in np.transpose(values)))


if __name__ == "__main__":
    report_synthetic_prints()
    if sys.argv[1:]:
        report_real_prints(list(map(Path, sys.argv[1:])))
