import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from fpfilters.evaluation import evaluate
from fpfilters.synthetic import KINDS, PATTERNS, SyntheticPrint, degrade, make_print
from fpfilters.synthetic.thinning import skeletonize


def erode_mask(finger):
    return ndimage.binary_erosion(finger.mask, iterations=12)


def test_distortion_scales_the_ridge_frequency_within_its_strain():
    def measure_frequency(distortion):
        relief = make_print(seed=3, distortion=distortion).relief
        return np.sqrt(ndimage.gaussian_filter(np.square(np.gradient(relief)).sum(0), 12))[60:-60, 60:-60]

    assert 0.1 < np.abs(measure_frequency(0.4) / measure_frequency(0) - 1).max() < 0.5
    with pytest.raises(ValueError, match="distortion"):
        make_print(seed=3, distortion=0.6)


@pytest.mark.parametrize(("impression", "distortion"), [(0, 0), (1, 0), (2, 0), (0, 0.5)])
def test_orientation_matches_image_gradients(impression, distortion):
    finger = make_print(seed=3, impression=impression, distortion=distortion)
    dy, dx = np.gradient(finger.image.astype(float))
    gradient_angle = np.angle(ndimage.gaussian_filter((dx + 1j * dy) ** 2, 5)) / 2
    error = np.degrees(np.arcsin(np.abs(np.cos(gradient_angle - finger.orientation))))
    assert np.median(error[erode_mask(finger)]) < 4


@pytest.mark.parametrize("period", [6, 9, 18])
def test_period_matches_ridge_slope(period):
    finger = make_print(seed=4, period=period)
    interior, slope = erode_mask(finger), np.hypot(*np.gradient(finger.relief))
    # The RMS central difference of a sinusoid of period p is sin(2 pi / p) times its RMS value.
    rms_ratio = np.sqrt(np.mean(slope[interior] ** 2) / np.mean(finger.relief[interior] ** 2))
    measured = 2 * np.pi / np.arcsin(rms_ratio)
    assert measured == pytest.approx(finger.period[interior].mean(), rel=0.1)
    assert finger.period[interior].mean() == pytest.approx(period, rel=0.1)


@pytest.mark.parametrize(("pattern", "core_count"), list(zip(PATTERNS, [0, 1, 1, 1, 2], strict=True)))
def test_core_count_matches_pattern_class(pattern, core_count):
    doubled_angle = np.exp(2j * make_print(seed=2, pattern=pattern).orientation)
    corners = [doubled_angle[:-1, :-1], doubled_angle[:-1, 1:], doubled_angle[1:, 1:], doubled_angle[1:, :-1]]
    poincare_index = sum(np.angle(corners[(n + 1) % 4] / corners[n]) for n in range(4)) / (2 * np.pi)
    assert np.sum(poincare_index > 0.5) == core_count


def test_minutia_is_at_phase_singularity():
    y, x = np.mgrid[:80, :100]
    relief = np.cos(2 * np.pi * y / 9 + np.angle(x - 60.5 + 1j * (y - 38.5)))
    (minutia,) = SyntheticPrint(relief, np.ones(x.shape, bool), 0 * relief, np.full(x.shape, 9.0)).minutiae
    assert np.hypot(*(minutia - (60.5, 38.5))) < 9


def test_skeleton_of_bar_is_its_center_line():
    image = np.zeros((11, 30), bool)
    image[3:8] = True
    rows, _ = np.nonzero(skeletonize(image)[:, 5:25])
    assert rows.tolist() == [5] * 20


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12), fill=st.nothing()))
def test_skeleton_is_an_idempotent_subset_of_the_image(image):
    skeleton = skeletonize(image)
    assert not np.any(skeleton & ~image)
    assert np.array_equal(skeletonize(skeleton), skeleton)


def test_skeleton_equals_scikit_image():
    morphology = pytest.importorskip("skimage.morphology")
    rng = np.random.default_rng(0)
    images = [rng.random((150, 170)) < density for density in (0.2, 0.4, 0.6, 0.8, 0.95)]
    for image in [*images, make_print(seed=0).relief > 0]:
        assert np.array_equal(skeletonize(image), morphology.skeletonize(image))


def test_minutia_count_is_realistic():
    assert 30 < np.mean([len(make_print(seed=seed).minutiae) for seed in range(5)]) < 100


def test_genuine_scores_exceed_impostor_scores():
    pytest.importorskip("nbis")
    labels = [(seed, impression) for seed in range(3) for impression in range(3)]
    images = [make_print(seed=seed, impression=impression).image for seed, impression in labels]
    result = evaluate(images, [seed for seed, _ in labels], dpi=500)
    assert result.genuine.min() > 2 * result.impostor.max()


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 2**63), st.integers(0, 3), st.sampled_from(KINDS))
def test_output_is_deterministic_for_any_shape_and_seed(height, width, seed, impression, kind):
    first, second = (make_print((height, width), seed=seed, impression=impression) for _ in range(2))
    image = degrade(first, kind, seed=seed)
    assert (image.shape, image.dtype) == ((height, width), np.uint8)
    assert np.array_equal(image, degrade(second, kind, seed=seed))
    assert np.array_equal(first.relief, second.relief)
    assert first.orientation.min() >= 0 and first.orientation.max() < np.pi


@pytest.mark.parametrize("kind", KINDS)
def test_degradation_preserves_ridge_positions(kind):
    finger = make_print(seed=5)
    for seed in range(4):
        image = degrade(finger, kind, seed=seed)
        assert image[finger.ridges].mean() < image[finger.mask & ~finger.ridges].mean() - 1


def test_dry_ridges_are_thin_and_wet_ridges_are_thick():
    finger = make_print(seed=6)

    def measure_dark_fraction(kind, seed):
        image = degrade(finger, kind, seed=seed).astype(float)
        return np.mean((image < ndimage.gaussian_filter(image, 5))[erode_mask(finger)])

    dry, wet = (np.mean([measure_dark_fraction(kind, seed) for seed in range(8)]) for kind in ("dry", "wet"))
    assert dry < 0.47 < 0.53 < wet


@pytest.mark.parametrize(
    "options", [{"shape": (0, 5)}, {"pattern": "spiral"}, {"period": 1}, {"seed": -1}, {"impression": -1}]
)
def test_make_print_error_names_invalid_parameter(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_print(**{"seed": 0} | options)


def test_degrade_error_names_invalid_parameter():
    finger = make_print((32, 32), seed=0)
    with pytest.raises(ValueError, match="kind"):
        degrade(finger, "muddy", seed=0)
    with pytest.raises(TypeError, match="clean"):
        degrade(finger.image, "dry", seed=0)
