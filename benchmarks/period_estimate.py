"""Errors and support of the dominant period on variants of the tuning prints, from which its thresholds are read.

The reference is the median of `ridge_period` over the foreground of the original print, at its true resolution.
"""

from collections import defaultdict
from collections.abc import Iterator

import datasets
import numpy as np
import variants
from report import format_markdown_table

import fpfilters
from fpfilters.ridges.resolution import PERIOD_BOUNDS, PLAUSIBLE_PERIOD_RANGE, group_by_resolution, measure_periods

MAX_PERIOD_RATIO = 1.3
PERCENTILES = [0, 0.5, 50, 99.5, 100]
VARIANT_STEP = 8
"""Variants are made from every eighth print."""


def generate_variants(
    image: np.ndarray, mask: np.ndarray, period: float, generator: np.random.Generator
) -> Iterator[tuple[str, np.ndarray, float]]:
    """Yield the kind, the image and the true period of each variant. The period of noise is NaN."""
    for kind, factor in (("Half size", 0.5), ("Double size", 2.0)):
        yield kind, variants.resize_image(image, factor), factor * period
    coarse, fine, photographed = generator.uniform([28, 2.8, 14], [40, 3.8, 32])
    yield "Period 28 to 40", variants.resize_image(image, coarse / period), coarse
    yield "Framed thumbnail", variants.make_thumbnail(image, fine / period, generator), fine
    yield "Simulated photograph", variants.make_photograph(image, mask, photographed / period, generator), photographed
    yield "80 x 80 crop", variants.crop_center(image, (80, 80)), period
    yield "On a white page", np.pad(image, ((300, 1200), (900, 400)), constant_values=255), period
    noise = generator.choice([3, 40]) * variants.make_noise(generator.choice([96, 200, 400]), generator)
    yield "Noise", variants.convert_to_uint8(128 + noise), np.nan


def main() -> None:
    data_directory, generator = datasets.build_parser(__doc__).parse_args().data, np.random.default_rng(0)
    results = defaultdict(list)
    for name in datasets.TUNING_SETS:
        dataset = datasets.load_dataset(data_directory, name)
        for index, image in enumerate(dataset.images):
            analysis = fpfilters.analyze(image, dpi=dataset.dpi)
            if not analysis.mask.any():
                continue
            period = float(np.median(analysis.period[analysis.mask]))
            cases = [("Original", image, period)]
            if index % VARIANT_STEP == 0:
                cases += generate_variants(image, analysis.mask, period, generator)
            for kind, variant, true_period in cases:
                measured = measure_periods(variant[None].copy())
                (estimate,) = group_by_resolution(measured, variant.size)
                results[kind].append([*measured[0], true_period, estimate.source == "estimated"])
    rows = []
    for kind, values in results.items():
        periods, supports, true_periods, is_found = np.transpose(values)
        is_correct = np.abs(np.log(periods / true_periods)) <= np.log(MAX_PERIOD_RATIO)
        is_found = is_found > 0
        counts = [int(flags.sum()) for flags in (is_found & is_correct, is_found & ~is_correct, ~is_found)]
        rows.append([kind, *counts, np.median(supports), supports.max()])
    print(format_markdown_table(["Images", "Within 30%", "Wrong", "Not found", "Median support", "Maximum"], rows))
    periods, _, _, is_found = np.transpose(results["Original"])
    print(f"\nPercentiles {PERCENTILES} of the originals' periods:")
    print(np.percentile(periods[is_found > 0], PERCENTILES).round(1))
    print(f"PERIOD_BOUNDS = {PERIOD_BOUNDS}, PLAUSIBLE_PERIOD_RANGE = {PLAUSIBLE_PERIOD_RANGE}")


if __name__ == "__main__":
    main()
