import numpy as np
import pytest

from fpfilters.backend import Table, to_host
from fpfilters.minutiae import features
from fpfilters.minutiae.candidates import Candidates
from fpfilters.minutiae.classifier import apply_classifier
from fpfilters.minutiae.compaction import WORD_BITS, list_points
from fpfilters.minutiae.duplicates import suppress_duplicates


@pytest.mark.parametrize(("width", "capacity"), [(37, 50), (37, 400), (1100, 6000)])
def test_list_points_matches_nonzero(xp, width, capacity):
    flags = np.random.default_rng(0).random((3, 3 * WORD_BITS, width)) < np.reshape([0.1, 0, 0.02], (3, 1, 1))
    bitmap = (flags.reshape(3, 3, WORD_BITS, width) << np.arange(WORD_BITS)[:, None]).sum(axis=2, dtype=np.int32)
    positions, counts = map(to_host, list_points(xp.asarray(bitmap), capacity))
    np.testing.assert_array_equal(counts, flags.sum(axis=(1, 2)))
    for image_flags, image_positions in zip(flags, positions, strict=True):
        expected = np.array(np.nonzero(image_flags.T))[::-1, :capacity]
        np.testing.assert_array_equal(image_positions[:, : expected.shape[1]], expected)


def test_classifier_matches_matrix_products(xp):
    rng = np.random.default_rng(0)
    inputs, hidden, last = (rng.normal(size=shape).astype(np.float32) for shape in [(2, 7, 40), (8, 8), (2, 9)])
    actual = to_host(
        apply_classifier(xp.asarray(inputs), xp.asarray(np.float32([19, 40])), [Table(hidden), Table(last)])
    )
    expected = last[:, :-1] @ np.maximum(hidden[:, :-1] @ inputs + hidden[:, -1:], 0) + last[:, -1:]
    np.testing.assert_allclose(actual[0, :, :19], expected[0, :, :19], atol=1e-4)
    np.testing.assert_allclose(actual[1], expected[1], atol=1e-4)


def test_neighbor_sums_match_all_pairs(xp):
    rng, count = np.random.default_rng(0), 45
    x, y, angle = np.sort(rng.uniform(0, 90, count)), rng.uniform(0, 30, count), rng.uniform(0, 7, count)
    table = np.zeros((1, 6, 64), np.float32)
    table[0, :4, :count] = y, x, np.sin(angle), np.cos(angle)
    output = xp.asarray(np.zeros((1, features.FEATURE_COUNT, 64), np.float32))
    grid = 1, features.NEIGHBOR_RADIUS_COUNT, 64
    features._sum_neighbors(grid, xp.asarray(table), xp.asarray(np.float32([count])), output)
    actual = to_host(output)[0, features.NEIGHBOR_START : features.SCALAR_START, :count].reshape(-1, 4, count)
    for level, sums in enumerate(actual):
        offsets = (
            ((x + 1j * y)[:, None] - (x + 1j * y)) * np.exp(-1j * angle) / (features.MIN_NEIGHBOR_RADIUS * 2**level)
        )
        weights = np.maximum(1 - np.abs(offsets) ** 2, 0) * (1 - np.eye(count)) * np.cos(angle[:, None] - angle)
        equal, opposite = np.maximum(weights, 0), np.maximum(-weights, 0)
        expected = np.sum([equal, opposite, opposite * offsets.real, opposite * np.abs(offsets.imag)], axis=1)
        np.testing.assert_allclose(sums, expected, atol=1e-4)


def test_suppress_duplicates_matches_all_pairs(xp):
    rng, count = np.random.default_rng(0), 55
    candidates, table = np.zeros((1, 6, 64), np.float32), np.full((1, 5, 64), -1, np.float32)
    candidates[0, 1, :count] = np.sort(rng.uniform(0, 25, count))
    x, y = 2 * candidates[0, 1, :count] + rng.uniform(-3, 3, count), rng.uniform(0, 4, count)
    angle, confidence = rng.uniform(0, 2 * np.pi, count), rng.permutation(count) / count + 0.01
    table[0, :, :count] = x, y, angle, np.ones(count), confidence
    slots = Candidates(xp.asarray(candidates), xp.asarray(np.float32([count])))
    actual = to_host(suppress_duplicates(xp.asarray(table), slots, 1.5))
    coincide = (np.hypot(x[:, None] - x, y[:, None] - y) < 1.5) & (np.cos(angle[:, None] - angle) > 0)
    is_suppressed = (coincide & (confidence[:, None] < confidence)).any(axis=1)
    assert 5 < is_suppressed.sum() < count / 2
    table[0, 4, :count] *= ~is_suppressed
    np.testing.assert_array_equal(actual, table)
