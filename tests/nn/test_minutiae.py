"""Tests of the minutia candidates, their labels, and `extract_minutiae`."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.stats import mannwhitneyu

import fpfilters
from fpfilters.synthetic import KINDS, make_print
from fpfilters_nn import extract_minutiae
from fpfilters_nn.candidates import CELL_SIZE, find_candidates
from fpfilters_nn.inference import stages
from fpfilters_nn.training.minutia_labels import label_candidates
from fpfilters_nn.training.validation import make_validation_prints


def generate_minutia(x, y, direction, is_ending, size=64, period=9.0):
    """Return a signal that is positive on the ridges. It has one more ridge and valley on the side of `direction`."""
    rows, columns = np.indices((size, size))
    points = (columns - x + 1j * (rows - y)) * np.exp(-1j * direction)
    return (1 if is_ending else -1) * np.cos(2 * np.pi * points.imag / period + np.angle(points))


def to_tensor(signal):
    return torch.tensor(signal, dtype=torch.float32)[None, None]


@given(st.floats(28, 36), st.floats(28, 36), st.floats(0, 2 * np.pi), st.booleans(), st.floats(7, 13))
def test_phase_singularity_is_the_only_candidate(x, y, direction, is_ending, period):
    candidates = find_candidates(to_tensor(generate_minutia(x, y, direction, is_ending, period=period)))
    ((row, column),) = (candidates.presence[0, 0, 2:-2, 2:-2].nonzero() + 2).tolist()
    offset, vector, (polarity,) = (maps[0, :, row, column].numpy() for maps in candidates[1:])
    error = (CELL_SIZE * (np.array([column, row]) + 0.5) - 0.5 + offset - [x, y]) @ [1, 1j] * np.exp(-1j * direction)
    # Smoothing displaces a phase singularity along the ridges by sigma**2 times the wavenumber.
    assert abs(error.imag) < 1 and abs(error.real) < 1.5**2 * 2 * np.pi / period + 1.5
    assert vector @ [np.cos(direction), np.sin(direction)] > 0.95
    assert (polarity > 0) == is_ending


@pytest.mark.parametrize(
    ("x", "direction", "mask_width", "expected"),
    [(30, 0, 64, 1), (36, 0, 64, 1), (41, 0, 64, 0), (30, np.pi, 64, 0), (30, 0, 32, 0)],
    ids=["same", "near", "far", "opposite", "mask boundary"],
)
def test_label_requires_a_near_parallel_minutia_inside_the_mask(x, direction, mask_width, expected):
    candidates = find_candidates(to_tensor(generate_minutia(x, 30, direction, True)))
    mask = to_tensor(np.indices((64, 64))[1] < mask_width)
    assert label_candidates(candidates, to_tensor(generate_minutia(30, 30, 0, False)), mask).sum() == expected


@pytest.mark.parametrize(("direction", "minutia_type", "dpi"), [(0.5, 1, 500), (2.5, 2, 500), (4.5, 1, 1000)])
def test_known_minutia_in_input_pixels(direction, minutia_type, dpi):
    scale = dpi // 500
    signal = generate_minutia(70 * scale, 55 * scale, direction, minutia_type == 1, 131 * scale, 9 * scale)
    minutiae = extract_minutiae((128 - 100 * signal).astype(np.uint8), dpi=dpi, light_ridges=False)
    assert isinstance(minutiae, fpfilters.Minutiae) and (minutiae.dpi, minutiae.image_shape) == (dpi, signal.shape)
    np.testing.assert_allclose(np.asarray(minutiae)[:, :2], [[70 * scale, 55 * scale]], atol=2 * scale)
    assert abs(minutiae.direction[0] - direction) < 0.25 and minutiae.type == [minutia_type]


def test_confidence_separates_true_from_false_minutiae():
    fingers, images = make_validation_prints(2 * len(KINDS))
    results = extract_minutiae(images, dpi=500, min_confidence=0)
    distances = [cdist(result.rows[:, :2], finger.minutiae) for result, finger in zip(results, fingers, strict=True)]
    is_true = np.concatenate([matrix.min(1) < 9 for matrix in distances])
    confidence = np.concatenate([result.confidence for result in results])
    assert mannwhitneyu(confidence[is_true], confidence[~is_true]).statistic > 0.85 * is_true.sum() * (~is_true).sum()
    assert np.mean(np.concatenate([matrix.min(0) < 9 for matrix in distances])) > 0.8
    assert all((np.diff(result.x) >= 0).all() for result in results)


@pytest.mark.parametrize(("pattern", "expected"), [("arch", (0, 0)), ("left loop", (1, 1))])
def test_singular_point_counts(pattern, expected):
    minutiae = extract_minutiae(make_print(seed=3, pattern=pattern).image, dpi=500)
    assert (len(minutiae.cores), len(minutiae.deltas)) == expected
    assert (minutiae.cores[:, 1] < minutiae.deltas[:, 1]).all()


def test_mask_batch_and_tiles_agree_with_a_single_call(image, monkeypatch):
    page = np.pad(image, ((90, 0), (0, 130)), "edge")
    expected, mask = extract_minutiae(page, dpi=500), np.indices(page.shape)[0] < 240
    assert 5 < (expected.y < 239.5).sum() < len(expected)
    np.testing.assert_array_equal(extract_minutiae(page, dpi=500, mask=mask), expected[expected.y < 239.5])
    monkeypatch.setattr(stages, "HOST_TILE_SIZE", 256)
    blank, tiled = extract_minutiae(np.stack([np.full_like(page, 255), page]), dpi=500)
    assert np.asarray(blank).shape == (0, 5) and blank.cores.shape == (0, 2)
    np.testing.assert_allclose(tiled, expected, atol=1e-2)


@pytest.mark.parametrize("size", [(1, 1), (3, 50), (17, 9)])
def test_tiny_image_has_no_minutiae(image, size):
    assert not len(extract_minutiae(np.asarray(Image.fromarray(image).resize(size)), dpi=500))


@pytest.mark.parametrize("options", [{"min_confidence": 2}, {"model": "ridgenet"}])
def test_invalid_option_is_named(image, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        extract_minutiae(image, **options)
