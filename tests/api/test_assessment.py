"""Usability decisions and operator feedback."""

import numpy as np
import pytest
from scipy import ndimage

import fpfilters
from tests.fixtures import generate_noise, generate_print, generate_sinusoid

CLEAN = generate_print().image
RIDGE_COVERAGE = ndimage.gaussian_filter(generate_print().ridges.astype(float), 1.5)
BAND_PASS_NOISE = (generate_noise(CLEAN.shape, 1.5) - 128.0) / 40


def binarize_print(threshold, noise_weight):
    return np.where(
        (RIDGE_COVERAGE + noise_weight * BAND_PASS_NOISE > threshold) & generate_print().mask, 30, 255
    ).astype(np.uint8)


def crop_fingertip():
    y, x = np.indices(CLEAN.shape)
    return np.where(np.hypot(y - 130, x - 160) < 60, CLEAN, 255).astype(np.uint8)


UNUSABLE_IMAGES = {
    "too small an area": crop_fingertip(),
    "too dry": binarize_print(0.95, 0.25),
    "too wet": binarize_print(0.04, 0.25),
    "smudged": binarize_print(0.5, 0.5),
}


def test_clean_print_is_usable():
    assessment = fpfilters.assess(CLEAN)
    assert (assessment.usable, assessment.reason) == (True, None)
    assert assessment.defects == assessment.advice == ()
    assert 60 < assessment.score < 100
    assert sum(assessment.memberships.values()) == pytest.approx(1)
    assert assessment.label == max(assessment.memberships, key=assessment.memberships.get)


@pytest.mark.parametrize("expected_cause", UNUSABLE_IMAGES)
def test_reason_states_cause_and_remedy(expected_cause):
    assessment = fpfilters.assess(UNUSABLE_IMAGES[expected_cause])
    cause, remedy = assessment.reason.split(": ")
    assert (assessment.usable, cause) == (False, expected_cause)
    assert "finger" in remedy
    assert assessment.defects[0] == expected_cause.removesuffix(" an area").replace(" ", "_")
    assert assessment.advice[0] == remedy and len(assessment.advice) == len(assessment.defects)
    assert assessment.score < fpfilters.assess(CLEAN).score


@pytest.mark.parametrize("name", ["clean", *UNUSABLE_IMAGES])
@pytest.mark.parametrize("padding", [64, ((33, 200), (101, 7))])
def test_assessment_is_invariant_to_padding(name, padding, request):
    image = UNUSABLE_IMAGES.get(name, CLEAN)
    original, padded = fpfilters.assess([image, np.pad(image, padding, constant_values=image[0, 0])])
    assert (padded.usable, padded.reason) == (original.usable, original.reason)
    if name == "smudged":
        request.applymarker(pytest.mark.xfail(strict=True, reason="the mask of a noise-like print depends on padding"))
    # Padding shifts the block grid.
    assert padded.score == pytest.approx(original.score, abs=2 if original.usable else 4)


def test_thinner_ridges_are_drier():
    images = [ndimage.grey_dilation(CLEAN, 3), CLEAN, ndimage.grey_erosion(CLEAN, 3)]
    thin, original, thick = (fpfilters.LABELS.index(assessment.label) for assessment in fpfilters.assess(images))
    assert thin < original < thick


def test_min_score_is_the_lowest_usable_score():
    score = fpfilters.assess(CLEAN).score
    assert fpfilters.assess(CLEAN, min_score=score).usable
    for rejected in fpfilters.assess(CLEAN, min_score=score + 0.01), fpfilters.analyze(CLEAN, min_score=100).assessment:
        assert (rejected.usable, rejected.score, rejected.defects) == (False, score, ("low_score",))
        assert rejected.reason.startswith("low score: ")
    assert fpfilters.assess(crop_fingertip(), min_score=0).usable


@pytest.mark.parametrize("min_score", [-1, 101, float("nan"), "50", True])
def test_invalid_min_score_is_rejected(min_score):
    with pytest.raises((TypeError, ValueError), match="min_score"):
        fpfilters.assess(CLEAN, min_score=min_score)


@pytest.mark.parametrize(
    ("shift", "direction"),
    [((0, -130), "right"), ((0, 130), "left"), ((-170, 0), "down"), ((170, 0), "up"), ((150, 120), "up and left")],
)
def test_off_center_advice_states_the_direction(shift, direction):
    assessment = fpfilters.assess(ndimage.shift(CLEAN, shift, order=0, cval=255), dpi=500)
    assert dict(zip(assessment.defects, assessment.advice, strict=True))["off_center"] == f"move the finger {direction}"


def test_complete_print_in_a_corner_is_not_off_center():
    assert fpfilters.assess(np.pad(CLEAN, ((20, 400), (20, 400)), constant_values=255)).defects == ()


@pytest.mark.parametrize("blend", [np.minimum, lambda a, b: a / 255 * b, lambda a, b: a / 2 + b / 2])
@pytest.mark.parametrize("degrees", [20, 90])
def test_overlay_is_two_impressions_at_any_min_score(blend, degrees):
    other = ndimage.rotate(generate_print(1).image, degrees, reshape=False, order=1, cval=255)
    assessment = fpfilters.assess(blend(CLEAN, other), min_score=0)
    assert (assessment.usable, assessment.defects) == (False, ("two_impressions",))
    assert assessment.score < 30


def test_faint_or_creased_and_saturated_print_is_one_impression():
    creased = CLEAN.copy()
    creased[np.add.outer(np.arange(len(CLEAN)), np.arange(CLEAN.shape[1]) // 4) % 70 < 4] = 255
    saturated = 128 + 120 * np.tanh((creased - ndimage.gaussian_filter(creased / 1.0, 8)) / 25)
    for assessment in fpfilters.assess([CLEAN // 12 + 150, saturated.astype(np.uint8)], dpi=500):
        assert assessment.usable and "two_impressions" not in assessment.defects


def test_regular_patterns_are_not_fingers():
    y, x = np.indices((320, 320)) - 160
    rings = 2 * np.pi / 9 * np.hypot(x, y)
    images = [
        128 + 100 * np.cos(phase) for phase in (rings, rings + 3 * np.arctan2(y, x), x * 0.7 + 5 * np.sin(y / 30))
    ]
    for assessment in fpfilters.assess([*images, generate_sinusoid((320, 320))], min_score=0):
        assert (assessment.usable, assessment.defects, assessment.score) == (False, ("not_a_finger",), 0)
    assert not fpfilters.assess((x // 5 + y // 5) % 2 == 0, min_score=0).usable


def test_batch_and_replay_equal_single_assessment():
    images = [CLEAN, *UNUSABLE_IMAGES.values()]
    expected = [fpfilters.analyze(image, dpi=500).assessment for image in images]
    assert fpfilters.assess(np.stack(images), dpi=500) == expected
    assert [fpfilters.assess(image, dpi=500) for image in images] == expected
