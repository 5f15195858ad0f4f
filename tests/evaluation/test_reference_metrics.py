import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from fpfilters import evaluation
from fpfilters.synthetic import make_print

masks = arrays(bool, (5, 6))


def test_psnr_of_known_errors():
    assert evaluation.psnr([0], [255]) == 0
    assert evaluation.psnr(np.uint8([0, 9, 9, 9]), np.uint8([51, 9, 9, 9])) == pytest.approx(20)
    assert evaluation.psnr([7, 8], [7, 8]) == np.inf


def test_psnr_matches_scikit_image():
    metrics = pytest.importorskip("skimage.metrics")
    image, truth = np.random.default_rng(0).integers(0, 256, (2, 9, 9), np.uint8)
    assert evaluation.psnr(image, truth) == pytest.approx(metrics.peak_signal_noise_ratio(truth, image))


@given(masks, masks)
def test_jaccard_and_dice_match_set_arithmetic(mask, truth):
    a, b = set(np.flatnonzero(mask)), set(np.flatnonzero(truth))
    assert evaluation.jaccard(mask, truth) == pytest.approx(len(a & b) / len(a | b) if a | b else 1)
    assert evaluation.dice(mask, truth) == pytest.approx(2 * len(a & b) / (len(a) + len(b)) if a | b else 1)


def test_shapes_do_not_broadcast():
    with pytest.raises(ValueError, match="truth must have the shape"):
        evaluation.jaccard(np.ones((3, 3)), np.ones(3))


def test_minutiae_pair_one_to_one():
    truth = [[0, 0, 0.1], [15, 0, 0], [100, 100, 0], [200, 200, 0]]
    extracted = [[6, 0, 0], [-10, 0, 6.2], [100, 100, np.pi], [-9, 1, 0], [300, 0, 0]]
    assert evaluation.minutiae_changes(extracted, truth) == (2, 3, 2)
    assert evaluation.minutiae_changes(extracted, np.array(truth)[:, :2]) == (3, 2, 1)
    assert evaluation.minutiae_changes([], truth) == (0, 0, 4)


def test_extract_minutiae_locates_ridge_ending_and_direction():
    pytest.importorskip("nbis")
    y, x = np.mgrid[:200, :240]
    tangent_offset, normal_offset = (x - 130) * 0.8 + (y - 90) * 0.6, (y - 90) * 0.8 - (x - 130) * 0.6
    # The spiral adds one ridge on the side where `tangent_offset` is positive.
    phase = 2 * np.pi * normal_offset / 9 + np.arctan2(normal_offset, tangent_offset)
    image = (128 - 100 * np.cos(phase)).astype(np.uint8)
    kept, _, _ = evaluation.minutiae_changes(
        evaluation.extract_minutiae(image), [[130, 90, np.arctan2(3, 4)]], angle=0.4
    )
    assert kept == 1


def test_fidelity_counts_minutiae_of_erased_half_as_lost():
    pytest.importorskip("nbis")
    truth = make_print((300, 260), seed=1).image
    half_erased = truth.copy()
    half_erased[150:] = 255
    unchanged, erased = evaluation.fidelity(truth, truth), evaluation.fidelity(half_erased, truth)
    assert (unchanged.psnr, unchanged.jaccard, unchanged.minutiae_gained, unchanged.minutiae_lost) == (np.inf, 1, 0, 0)
    assert erased.jaccard == pytest.approx((truth[:150] < 128).sum() / (truth < 128).sum())
    assert erased.minutiae_lost >= (evaluation.extract_minutiae(truth)[:, 1] > 165).sum() > 0
