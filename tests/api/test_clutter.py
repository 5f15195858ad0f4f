"""Structures that resemble ridges stay white, alone and beside a print."""

import textwrap

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import fpfilters
from fpfilters.synthetic import add_clutter
from tests.fixtures import compute_ridge_agreement, generate_print

PAGE_SHAPE = (400, 480)
MAX_RIDGE_FRACTION = 0.01


def measure_ridge_fractions(page):
    """Return the fraction of `page` that is rendered as ridges: alone, and from 16 pixels outside a print on it."""
    finger = generate_print()
    mask, image = (np.pad(plane, ((0, 0), (0, 160))) for plane in (finger.mask, finger.image))
    alone, beside = (fpfilters.enhance(each, dpi=500) for each in (page, np.where(mask, image, page)))
    assert compute_ridge_agreement(beside[:, :320], finger) > 0.9
    return np.mean(alone < 128), np.mean(beside[ndimage.distance_transform_edt(~mask) > 16] < 128)


FINE_TEXT = pytest.mark.xfail(strict=True, reason="seed 101 is small, blurred text whose lines have a ridge period")


@pytest.mark.parametrize(
    "kind", [pytest.param("text", marks=FINE_TEXT), "handwriting", "pattern", "streaks", "rim", "blot", "card"]
)
def test_synthetic_clutter_is_background(kind):
    pages = [add_clutter(np.full(PAGE_SHAPE, 240, np.uint8), kind, seed=seed) for seed in range(100, 106)]
    assert np.mean(list(map(measure_ridge_fractions, pages)), axis=0).max() < MAX_RIDGE_FRACTION


@pytest.mark.parametrize("font_size", [10, 14, 20, 32])
def test_page_of_prose_is_background(font_size):
    page = Image.new("L", PAGE_SHAPE[::-1], 245)
    prose = textwrap.fill(
        60 * "The quick brown fox jumps over the lazy dog, and fills a minimal line. ", 1000 // font_size
    )
    ImageDraw.Draw(page).text((2, 2), prose, 30, ImageFont.load_default(font_size), spacing=2)
    assert max(measure_ridge_fractions(np.asarray(page))) < MAX_RIDGE_FRACTION


def test_faint_finger_beside_bold_ones_is_foreground():
    fingers = [255 - (255 - generate_print(seed).image) // divisor for seed, divisor in enumerate((1, 8, 1))]
    assert compute_ridge_agreement(fpfilters.enhance(np.hstack(fingers), dpi=500)[:, 320:640], generate_print(1)) > 0.93
