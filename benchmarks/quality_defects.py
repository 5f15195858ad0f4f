"""Measure `assess` on overlays and regular patterns, and `split_fingers` on slaps. The fit uses other seeds."""

from collections import Counter

import datasets
import numpy as np
import quality_composites as composites
from report import format_markdown_table

import fpfilters

OVERLAYS_PER_SET, PATTERNS_PER_TYPE, SLAPS_PER_SET = 60, 20, 24
MIN_COVERAGE, MAX_SCORE_DIFFERENCE = 0.85, 5
"""A slap is split correctly if each result, in order, has MIN_COVERAGE of its finger's detected foreground."""


def is_split_correct(slap: composites.Slap, fingers: list[fpfilters.Finger]) -> bool:
    if len(fingers) != slap.labels.max():
        return False
    counts = np.zeros((len(fingers), len(fingers) + 1))
    for row, finger in zip(counts, fingers, strict=True):
        left, top, right, bottom = finger.bounding_box
        row += np.bincount(slap.labels[top:bottom, left:right][finger.mask], minlength=len(row))
    return bool(np.all(counts[:, 1:].diagonal() > MIN_COVERAGE * counts[:, 1:].sum(axis=0)))


def measure_dataset(rng: np.random.Generator, dataset: datasets.Dataset) -> list[float]:
    overlays = [
        composites.overlay_prints(rng, *composites.choose_prints(rng, dataset, 2))[0] for _ in range(OVERLAYS_PER_SET)
    ]
    is_rejected = [not assessment.usable for assessment in fpfilters.assess(overlays, dpi=500)]
    is_correct, differences = [], []
    for index in range(SLAPS_PER_SET):
        prints = composites.choose_prints(rng, dataset, 2 + index % 3)
        slap = composites.compose_slap(rng, prints, is_touching=index % 2 == 0)
        fingers = fpfilters.split_fingers(slap.image, dpi=500)
        is_correct.append(is_split_correct(slap, fingers))
        if is_correct[-1]:
            for images in zip(prints, [finger.image for finger in fingers], strict=True):
                differences.append(np.ptp([assessment.score for assessment in fpfilters.assess(images, dpi=500)]))
    is_close = np.less_equal(differences, MAX_SCORE_DIFFERENCE)
    fractions = is_rejected, is_correct[1::2], is_correct[::2], is_close
    return [*(100 * np.mean(values) for values in fractions), np.median(differences)]


def main() -> None:
    parser = datasets.build_parser(__doc__)
    parser.add_argument("--sets", nargs="*", default=datasets.TUNING_SETS)
    arguments, rng = parser.parse_args(), np.random.default_rng(100)
    rows = [[name, *measure_dataset(rng, datasets.load_dataset(arguments.data, name))] for name in arguments.sets]
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    header = ["Overlays unusable, %", "Split, apart, %", "Split, touching, %", "Score within 5, %", "Median difference"]
    print(format_markdown_table(["Set", *header], rows))
    patterns = (composites.generate_pattern(rng, name) for name in composites.PATTERN_TYPES * PATTERNS_PER_TYPE)
    causes = Counter(str(fpfilters.assess(image, dpi=500).reason).partition(":")[0] for image in patterns)
    print(f"\nReasons for regular patterns: {dict(causes)}")


if __name__ == "__main__":
    main()
