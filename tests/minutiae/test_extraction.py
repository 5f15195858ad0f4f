import io

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import mannwhitneyu

import fpfilters
from fpfilters.backend import to_host
from fpfilters.evaluation.minutiae import compute_angular_distance
from fpfilters.minutiae import extraction
from fpfilters.synthetic import degrade, make_print
from tests.fixtures import (
    generate_degraded_image,
    generate_dislocation,
    generate_print,
    generate_singular_point,
    generate_sinusoid,
)


def compute_distances(first, second):
    return np.linalg.norm(np.asarray(first)[:, None, :2] - np.asarray(second)[:, :2], axis=-1)


def assert_same_minutiae(actual, expected):
    for name in "rows", "cores", "deltas", "dpi", "image_shape":
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), strict=True)


@given(direction=st.floats(0, 2 * np.pi), minutia_type=st.sampled_from([1, 2]), period=st.floats(7.5, 11))
@example(direction=5.9375, minutia_type=1, period=7.5)  # It has two candidates at one point.
def test_dislocation_has_known_position_direction_and_type(direction, minutia_type, period):
    image = generate_dislocation((141, 163), direction, minutia_type, (70.3, 81.6), period)
    minutiae = fpfilters.extract_minutiae(image, dpi=500)
    assert minutiae.type.tolist() == [minutia_type]
    assert np.hypot(minutiae.x[0] - 70.3, minutiae.y[0] - 81.6) < 2
    assert compute_angular_distance(minutiae.direction[0], direction) < np.radians(6)
    assert 0 <= minutiae.direction[0] < 2 * np.pi
    assert 0.5 < minutiae.confidence[0] <= 1


def test_device_matches_host(xp):
    images = np.stack([generate_degraded_image("dry", seed) for seed in range(2)])
    for _ in range(4):  # The later calls are replayed.
        results = fpfilters.extract_minutiae(xp.asarray(images), dpi=500)
        for actual, expected in zip(results, fpfilters.extract_minutiae(images, dpi=500), strict=True):
            distances = compute_distances(expected, actual)
            assert abs(len(actual) - len(expected)) <= 2 < len(expected)
            assert np.mean(distances.min(axis=1) < 0.5) > 0.9
            assert np.median(np.abs(actual.rows[distances.argmin(axis=1)] - expected.rows), axis=0).max() < 0.02
            np.testing.assert_allclose(actual.cores, expected.cores, atol=0.5)


@pytest.mark.parametrize("xp", ["mock-gpu"], indirect=True)
def test_host_synchronizes_once_per_stack(xp):
    fpfilters.extract_minutiae(xp.asarray(np.stack([generate_degraded_image()] * 3)), dpi=500)
    assert xp.ndarray.synchronization_count == 1


def test_result_is_identical_alone_in_batch_replayed_and_from_analysis():
    images = [generate_degraded_image(kind, seed) for seed, kind in enumerate(["dry", "wet", "dirty"])]
    expected = [fpfilters.extract_minutiae(image) for image in images]
    analysis = fpfilters.analyze(images)
    np.testing.assert_array_equal(analysis.enhanced, fpfilters.enhance(images))
    for results in analysis.minutiae, *(fpfilters.extract_minutiae(np.stack(images) / 255) for _ in range(4)):
        for actual, reference in zip(results, expected, strict=True):
            assert_same_minutiae(actual, reference)


def test_overflow_of_initial_capacity_loses_nothing(xp, monkeypatch):
    images = xp.asarray(np.stack([np.tile(generate_degraded_image(seed=seed), (2, 2)) for seed in range(2)]))
    expected = fpfilters.extract_minutiae(images, dpi=500)
    monkeypatch.setattr(extraction, "MIN_CAPACITY", 1)
    monkeypatch.setattr(extraction, "PIXELS_PER_SLOT", 1 << 30)
    for actual, reference in zip(fpfilters.extract_minutiae(images, dpi=500), expected, strict=True):
        assert len(actual) > 100
        assert_same_minutiae(actual, reference)


@pytest.mark.parametrize("dpi", [350, 1000])
def test_coordinates_are_in_input_pixels(dpi):
    image, scale = generate_print().image, dpi / 500
    resized = np.asarray(Image.fromarray(image).resize((int(320 * scale), int(400 * scale)), Image.Resampling.LANCZOS))
    expected, actual = fpfilters.extract_minutiae(image, dpi=500), fpfilters.extract_minutiae(resized, dpi=dpi)
    assert (actual.dpi, actual.image_shape) == (dpi, resized.shape)
    assert np.median(compute_distances((expected.rows + 0.5) * scale - 0.5, actual).min(axis=1)) < 0.4 * scale
    np.testing.assert_allclose(actual.cores, (expected.cores + 0.5) * scale - 0.5, atol=2 * scale)


def test_mask_excludes_minutiae(xp):
    image, mask = generate_print().image, np.tri(400, 320, dtype=bool)
    masked = fpfilters.extract_minutiae(xp.asarray(image), dpi=500, mask=xp.asarray(mask), min_confidence=0)
    assert len(masked) > 10
    assert mask[np.rint(masked.y).astype(int), np.rint(masked.x).astype(int)].all()


@pytest.mark.parametrize("image", [np.full((200, 200), 255), np.zeros((1, 1)), np.zeros((3, 900))], ids=np.shape)
def test_blank_image_has_no_minutiae(image):
    minutiae = fpfilters.extract_minutiae(image, min_confidence=0)
    assert (np.asarray(minutiae).shape, minutiae.cores.shape, minutiae.deltas.shape) == ((0, 5), (0, 2), (0, 2))


def test_parallel_ridges_and_empty_batch_have_no_minutiae():
    assert len(fpfilters.extract_minutiae(generate_sinusoid((200, 230)), dpi=500)) == 0
    assert fpfilters.extract_minutiae([]) == fpfilters.extract_minutiae(np.zeros((0, 64, 64))) == []


def test_min_confidence_selects_subset_and_is_validated():
    image = generate_degraded_image()
    candidates = fpfilters.extract_minutiae(image, min_confidence=0)
    selected = fpfilters.extract_minutiae(image, min_confidence=0.7)
    assert 0 < len(selected) < len(candidates)
    assert_same_minutiae(selected, candidates[candidates.confidence >= 0.7])
    with pytest.raises(ValueError, match="min_confidence is 70"):
        fpfilters.extract_minutiae(image, min_confidence=70)


def test_confidence_separates_true_from_false_minutiae():
    confidences, labels, recalls = [], [], []
    for seed, kind in enumerate(["dry", "wet", "scarred", "inked", "dirty", "latent"], 20_000):
        finger = make_print(seed=seed)
        minutiae = fpfilters.extract_minutiae(degrade(finger, kind, seed=seed), dpi=500, min_confidence=0)
        is_near = compute_distances(minutiae, finger.minutiae) < 9
        confidences += minutiae.confidence.tolist()
        labels += is_near.any(axis=1).tolist()
        recalls.append(is_near.any(axis=0).mean())
    true, false = np.compress(labels, confidences), np.compress(np.logical_not(labels), confidences)
    assert mannwhitneyu(true, false).statistic / (len(true) * len(false)) > 0.9
    assert abs(np.mean(confidences) - np.mean(labels)) < 0.1
    assert np.mean(recalls) > 0.75


@pytest.mark.parametrize(("name", "other_name", "ray_count"), [("cores", "deltas", 1), ("deltas", "cores", 3)])
def test_singular_point_has_known_position(xp, name, other_name, ray_count):
    image = xp.asarray(generate_singular_point((200, 220), ray_count))
    minutiae = fpfilters.extract_minutiae(image, dpi=500, mask=image >= 0)
    expected_y = 100 - 4.5 if name == "cores" else 100  # A core is at the top of the innermost recurving ridge.
    np.testing.assert_allclose(getattr(minutiae, name), [[110, expected_y]], atol=6)
    assert len(getattr(minutiae, other_name)) == 0


def test_reliability_is_low_where_ridges_are_wrong(xp):
    finger, image = generate_print(), generate_print().image.copy()
    image[170:230, 130:190] = np.random.default_rng(0).integers(256, size=(60, 60))
    analysis = fpfilters.analyze(xp.asarray(image), dpi=500, mask=xp.asarray(finger.mask))
    reliability = to_host(analysis.reliability)
    assert (reliability.dtype, reliability.shape) == (np.float32, image.shape)
    assert reliability[~finger.mask].max() == reliability.min() == 0
    assert reliability[185:215, 145:175].mean() < 0.5 < 0.85 < np.median(reliability[finger.mask]) <= 1


def test_notebook_display_shows_first_prints(xp):
    def render(image):
        return np.asarray(Image.open(io.BytesIO(fpfilters.analyze(xp.asarray(image))._repr_png_())))

    single, batch = render(generate_print().image), render(np.stack([generate_print().image] * 5))
    assert np.count_nonzero(single[..., 0] > single[..., 2] + 50.0) > 200  # The endings are red.
    np.testing.assert_array_equal(batch, np.tile(single, (4, 1, 1)))
    assert fpfilters.analyze([])._repr_png_() is None
