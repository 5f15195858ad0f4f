"""Measure the percentage of pixels that the network renders as ridges in images without a fingerprint.

    python benchmarks/network_clutter.py [CHECKPOINT ...]

The synthetic kinds come from the generator that training uses, with other seeds. The Matplotlib fonts and the
scikit-image photographs are independent of the training data.
"""

import sys
import textwrap
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import fpfilters_nn
from fpfilters.synthetic import CLUTTER_KINDS, add_clutter

PAGE_SHAPE = (400, 320)
PAGES_PER_KIND = 12
FONT_NAMES = ("DejaVuSerif", "DejaVuSans-Bold", "DejaVuSansMono", "STIXGeneralItalic")
FONT_SIZES = (10, 16, 28)  # Pixels.
SAMPLE_TEXT = (Path(__file__).parents[1] / "LICENSE").read_text(encoding="utf-8")
RIDGE_THRESHOLD = 128  # A darker output pixel counts as a ridge.


def render_text_page(font_name: str, font_size: int) -> np.ndarray:
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font_name}.ttf"), font_size)
    text = textwrap.fill(4 * " ".join(SAMPLE_TEXT.split()), 3 * PAGE_SHAPE[1] // font_size)
    page = Image.new("L", PAGE_SHAPE[::-1], 245)
    ImageDraw.Draw(page).text((2, 2), "\n".join(text.splitlines()[:40]), 30, font, spacing=2)
    return np.asarray(page)


def make_image_sets() -> dict[str, list[np.ndarray]]:
    blank_page = np.full(PAGE_SHAPE, 240, np.uint8)
    return {
        **{
            f"Synthetic {kind}": [add_clutter(blank_page, kind, seed=seed) for seed in range(PAGES_PER_KIND)]
            for kind in CLUTTER_KINDS
        },
        "Text in four other fonts": [render_text_page(name, size) for name in FONT_NAMES for size in FONT_SIZES],
        "Photograph of a printed page": [data.page()],
        "Photograph of handwriting": [data.text()],
        "Photographs of brick, grass and gravel": [data.brick(), data.grass(), data.gravel()],
    }


def main(models: list[str]) -> None:
    print("| Images |", " | ".join(models), "|")
    print("|---" * (len(models) + 1) + "|")
    for name, images in make_image_sets().items():
        outputs = [fpfilters_nn.enhance(images, dpi=500, model=model) for model in models]
        percentages = [100 * np.mean([np.mean(image < RIDGE_THRESHOLD) for image in results]) for results in outputs]
        print(f"| {name} |", " | ".join(f"{percentage:.2f}" for percentage in percentages), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["minutianet", "ridgenet"])
