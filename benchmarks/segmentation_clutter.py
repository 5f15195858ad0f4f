"""Measure the percentage of clutter pixels that `fpfilters.enhance` renders as ridges, alone and beside a print.

    python benchmarks/segmentation_clutter.py

The rows named "Synthetic" come from a generator that `fit_segmentation.py` uses, with other seeds. It uses none of the
other fonts, photographs and generators.
"""

from collections.abc import Callable

import numpy as np
from network_clutter import PAGE_SHAPE, PAGES_PER_KIND, RIDGE_THRESHOLD, make_image_sets
from PIL import Image, ImageDraw
from scipy import interpolate, ndimage

import fpfilters
from fpfilters.synthetic import make_print

PRINT_MARGIN = 16
"""Clutter within this many pixels of the print is not counted."""


def draw_curves(curves: list[np.ndarray], width: float) -> np.ndarray:
    """Draw curves of complex points, anti-aliased, in dark gray on a light page."""
    page = Image.new("L", (3 * PAGE_SHAPE[1], 3 * PAGE_SHAPE[0]), 240)
    for curve in curves:
        ImageDraw.Draw(page).line((3 * curve).view(float).tolist(), 50, round(3 * width), joint="curve")
    return np.asarray(page.reduce(3))


def render_spline_handwriting(rng: np.random.Generator) -> np.ndarray:
    height, curves = rng.uniform(10, 40), []
    for baseline in np.arange(height, PAGE_SHAPE[0], 1.8 * height):
        x = np.arange(0, PAGE_SHAPE[1] + height, height / 4)
        points = x + 1j * baseline + height * (rng.normal(0, 0.2, len(x)) + 1j * rng.uniform(-0.6, 0.6, len(x)))
        curves.append(interpolate.CubicSpline(x, points)(np.linspace(0, x[-1], 8 * len(x))))
    return draw_curves(curves, rng.uniform(1.5, 4))


def render_hypotrochoid(rng: np.random.Generator) -> np.ndarray:
    angle, lobe_count = np.linspace(0, 2 * np.pi * 7, 8000), rng.integers(60, 160) / 7
    curve = rng.uniform(110, 150) * np.exp(1j * angle) + rng.uniform(50, 100) * np.exp(-1j * lobe_count * angle)
    return draw_curves([curve + complex(*PAGE_SHAPE[::-1]) / 2], rng.uniform(1, 2))


def render_drifting_streaks(rng: np.random.Generator) -> np.ndarray:
    """Return a row of noise that changes slowly along the swipe."""
    streaks = ndimage.gaussian_filter(rng.normal(size=PAGE_SHAPE), (rng.uniform(60, 300), rng.uniform(0.8, 2.5)))
    page = 180 + rng.uniform(8, 35) * streaks / streaks.std() + rng.normal(0, rng.uniform(1, 8), PAGE_SHAPE)
    return page.clip(0, 255).astype(np.uint8)


RENDERERS: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "Spline handwriting": render_spline_handwriting,
    "Hypotrochoid guilloches": render_hypotrochoid,
    "Drifting streaks": render_drifting_streaks,
}


def measure_page(page: np.ndarray, seed: int) -> tuple[float, float]:
    """Return the ridge fractions of `page` alone, and of the page with a print that covers part of it."""
    finger = make_print(page.shape, seed=seed)
    mask, image = (np.roll(plane, page.shape[1] // 2, axis=1) for plane in (finger.mask, finger.image))
    mask[:, : page.shape[1] // 2] = False
    alone, beside = (fpfilters.enhance(each, dpi=500) < RIDGE_THRESHOLD for each in (page, np.where(mask, image, page)))
    return alone.mean(), beside[ndimage.distance_transform_edt(~mask) > PRINT_MARGIN].mean()


def main() -> None:
    image_sets = make_image_sets()
    for name, render in RENDERERS.items():
        image_sets[name] = [render(np.random.default_rng(seed)) for seed in range(PAGES_PER_KIND)]
    print("| Images | Alone | Worst | Beside a print | Worst |\n|---|---|---|---|---|")
    for name, pages in image_sets.items():
        percentages = 100 * np.array([measure_page(page, index % 3) for index, page in enumerate(pages)]).T
        print(
            f"| {name} |", " | ".join(f"{each.mean():.2f} | {each.max():.1f}" for each in percentages), "|", flush=True
        )


if __name__ == "__main__":
    main()
