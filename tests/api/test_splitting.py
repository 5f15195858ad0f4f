"""`split_fingers`, and the assessment of images with several fingers."""

import numpy as np
import pytest
from PIL import Image

import fpfilters
from fpfilters.synthetic import add_clutter
from tests.fixtures import generate_degraded_image, generate_print, resize_image

PRINTS = [generate_print(0).image, generate_degraded_image("dry", 1), generate_print(1).image]


def paste_prints(positions, shape, prints=PRINTS):
    """Darken a white image with each print at its (top, left)."""
    image = np.full(shape, 255, np.uint8)
    for (top, left), pixels in zip(positions, prints * 2, strict=False):
        window = image[top : top + pixels.shape[0], left : left + pixels.shape[1]]
        np.minimum(window, pixels, out=window)
    return image


def get_centers(fingers):
    return np.array([np.argwhere(finger.mask).mean(axis=0) + finger.bounding_box[1::-1] for finger in fingers])


def assert_fingers_at(fingers, positions):
    np.testing.assert_allclose(get_centers(fingers), np.add(positions, (200, 160)), atol=45)


@pytest.mark.parametrize("step", [360, 250], ids=["apart", "touching"])
def test_slap_is_split_from_left_to_right(step):
    positions = [(150, 0), (0, step), (70, 2 * step)]
    slap = paste_prints(positions, (560, 1050), [generate_print(seed).image for seed in range(3)])
    fingers = fpfilters.split_fingers(slap, dpi=500)
    assert_fingers_at(fingers, positions)
    coverage = np.zeros(slap.shape, int)
    for finger in fingers:
        left, top, right, bottom = finger.bounding_box
        assert np.array_equal(finger.image[finger.mask], slap[top:bottom, left:right][finger.mask])
        coverage[top:bottom, left:right] += finger.mask
    assert np.array_equal(coverage, fpfilters.segment(slap, dpi=500))


def test_abutting_frames_without_background_are_split_at_the_seam():
    left, right = fpfilters.split_fingers(np.hstack([image[50:350, 50:270] for image in PRINTS[::2]]), dpi=500)
    assert np.median(left.mask.sum(axis=1)) == pytest.approx(220, abs=12)
    assert np.median(right.mask.sum(axis=1)) == pytest.approx(220, abs=12)


def test_slap_is_unusable_and_has_the_score_of_its_worst_finger(xp):
    slap = xp.asarray(np.hstack(PRINTS))
    scores = [fpfilters.assess(finger.image, dpi=500).score for finger in fpfilters.split_fingers(slap, dpi=500)]
    assert scores == pytest.approx([assessment.score for assessment in fpfilters.assess(PRINTS, dpi=500)], abs=5)
    assessment = fpfilters.assess(slap, dpi=500, min_score=0)
    assert (assessment.usable, assessment.defects) == (False, ("multiple_fingers",))
    assert assessment.score == pytest.approx(min(scores), abs=0.1)


def test_card_is_read_row_by_row():
    positions = [(30, 40), (0, 420), (20, 800), (450, 10), (480, 390)]
    card = paste_prints(positions, (900, 1150))
    card[:, [380, 381, 770, 771]] = card[[435, 436]] = 0
    card = add_clutter(card, "handwriting", seed=0, mask=fpfilters.segment(card))
    assert_fingers_at(fpfilters.split_fingers(card, dpi=500), positions)


def test_resolution_and_polarity_do_not_change_the_fingers():
    slap = np.hstack(PRINTS[::2])
    expected, actual = fpfilters.split_fingers([slap, 255 - resize_image(slap, 2)])
    np.testing.assert_allclose(get_centers(actual) / 2, get_centers(expected), atol=4)
    assert [(finger.dpi, finger.image[0, 0]) for finger in actual] == [(1000, 255)] * 2


def test_single_prints_are_not_split():
    rolled = generate_print(2, (600, 600)).image
    creased = rolled.copy()
    creased[380:392] = 255
    rotated = np.array(Image.fromarray(PRINTS[0]).rotate(80, expand=True, fillcolor=255))
    results = fpfilters.split_fingers([rolled, creased, rotated, np.full((50, 900), 255, np.uint8)], dpi=500)
    assert list(map(len, results)) == [1, 1, 1, 0]
