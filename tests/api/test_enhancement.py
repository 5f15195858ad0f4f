"""End-to-end results on images with known ground truth."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage

import fpfilters
from fpfilters.synthetic import degrade, make_print
from tests.fixtures import (
    compute_angle_error,
    compute_ridge_agreement,
    generate_degraded_image,
    generate_noise,
    generate_print,
    generate_sinusoid,
    resize_image,
)

parametrize_methods = pytest.mark.parametrize("method", fpfilters.METHODS)


@given(angle=st.floats(0, np.pi), period=st.floats(6, 15))
def test_orientation_and_period_of_sinusoid(angle, period):
    result = fpfilters.analyze(generate_sinusoid((131, 150), angle, period), dpi=500)
    interior = np.s_[32:-32, 32:-32]
    assert compute_angle_error(result.orientation, angle)[interior].max() < 2
    np.testing.assert_allclose(result.period[interior], period, rtol=0.03)
    assert result.orientation.min() >= 0 and result.orientation.max() < np.pi


@given(angle=st.floats(0, np.pi), period=st.floats(6, 15))
@example(angle=np.pi / 4, period=15)
def test_sinusoid_is_foreground(angle, period):
    assert fpfilters.segment(generate_sinusoid((131, 150), angle, period), dpi=500)[32:-32, 32:-32].all()


@pytest.mark.parametrize("rotation_count", [0, 1])
def test_sensor_streaks_do_not_determine_the_resolution(rotation_count):
    streaked = degrade(make_print((480, 640), seed=1), "wet", seed=1)
    assert np.ptp(streaked[:, :100].mean(axis=0)) > 3 * np.ptp(streaked[:, :100].mean(axis=1))
    assert fpfilters.analyze(np.rot90(streaked, rotation_count)).dpi == 500


@pytest.mark.parametrize("shape", [(61, 83), (256, 256), (480, 640)])
@pytest.mark.parametrize("period", [6, 7, 8, 9, 10, 12])
def test_resolution_estimate_is_robust_to_oblique_ridges(shape, period):
    for angle in np.linspace(0, np.pi / 4, 16):
        periods = fpfilters.ridge_period(generate_sinusoid(shape, angle, period))
        assert np.median(periods) == pytest.approx(period, rel=0.05)


@given(seed=st.integers(0, 3), rotation_count=st.integers(1, 3), method=st.sampled_from(fpfilters.METHODS))
def test_results_are_equivariant_to_90_degree_rotation(seed, rotation_count, method):
    # Both sides are multiples of the block size.
    image = generate_degraded_image("dry", seed)
    original, rotated = (fpfilters.analyze(np.rot90(image, k), method=method, dpi=500) for k in (0, rotation_count))
    inside = np.rot90(original.mask, rotation_count)
    assert np.mean(inside == rotated.mask) > 0.999
    errors = compute_angle_error(
        rotated.orientation, np.rot90(original.orientation, rotation_count) + rotation_count * np.pi / 2
    )
    assert np.percentile(errors[inside], 99) < 0.1
    assert np.abs(rotated.enhanced - np.rot90(original.enhanced, rotation_count).astype(int)).mean() < 0.5


@parametrize_methods
@pytest.mark.parametrize("qap", [False, True])
@pytest.mark.parametrize("degradation", ["dry", "wet", "dirty", "scarred"])
def test_ridges_of_degraded_prints_are_recovered(method, qap, degradation):
    scores = [
        compute_ridge_agreement(
            fpfilters.enhance(generate_degraded_image(degradation, seed), method=method, qap=qap), generate_print(seed)
        )
        for seed in range(3)
    ]
    assert np.mean(scores) > 0.85


def test_maps_of_clean_print_match_ground_truth():
    ground_truth, result = generate_print(), fpfilters.analyze(generate_print().image)
    assert (result.mask & ground_truth.mask).sum() / (result.mask | ground_truth.mask).sum() > 0.9
    assert np.median(compute_angle_error(result.orientation, ground_truth.orientation)[ground_truth.mask]) < 3
    assert np.median(np.abs(result.period / ground_truth.period - 1)[ground_truth.mask]) < 0.05
    assert (result.enhanced[ndimage.distance_transform_edt(~ground_truth.mask) > 48] == 255).all()
    assert result.enhanced[ndimage.distance_transform_edt(~ground_truth.mask) > 20].min() >= 235


def test_analyze_matches_individual_functions_after_input_mutation():
    image = generate_degraded_image().copy()
    result = fpfilters.analyze(image)
    image[:] = 0
    np.testing.assert_array_equal(result.enhanced, fpfilters.enhance(generate_degraded_image()))
    np.testing.assert_array_equal(result.mask, fpfilters.segment(generate_degraded_image()))
    np.testing.assert_array_equal(result.orientation, fpfilters.ridge_orientation(generate_degraded_image()))
    np.testing.assert_array_equal(result.period, fpfilters.ridge_period(generate_degraded_image()))
    assert (result.assessment, result.dpi) == (fpfilters.assess(generate_degraded_image()), 500)


def render_shape(draw_function):
    image = Image.new("L", (320, 320), 230)
    draw_function(ImageDraw.Draw(image))
    return np.array(image)


def generate_streaks(correlation_sigma, seed):
    """Return a blank image with column-wise fixed-pattern noise."""
    offsets = ndimage.gaussian_filter1d(np.random.default_rng(seed).normal(size=320), correlation_sigma)
    return (generate_noise((300, 320), seed=seed, std=4) + 5 * offsets / offsets.std()).astype(np.uint8)


NON_FINGERPRINTS = {
    "white": np.full((300, 300), 255, np.uint8),
    "black": np.zeros((300, 300), np.uint8),
    "one pixel": np.zeros((1, 1), np.uint8),
    "tiny": generate_sinusoid((9, 9)),
    "sliver": generate_sinusoid((300, 5)),
    "shading": np.tile(np.linspace(60, 220, 300).astype(np.uint8), (300, 1)),
    "grain": generate_noise((400, 400), std=3),
    "noise": generate_noise((400, 400)),
    **{f"ridge-scale noise {seed}": generate_noise((400, 400), 1.6, seed) for seed in range(4)},
    **{f"small noise {seed}": generate_noise((96, 96), 1.6, seed) for seed in range(4)},
    **{
        f"column noise {seed}": generate_streaks(correlation_sigma, seed)
        for seed, correlation_sigma in enumerate((0.3, 1, 2, 3))
    },
    "row noise": generate_streaks(1, 4).T,
    "blotches": generate_noise((400, 400), 4),
    "specks": np.where(generate_noise((400, 400), 2) < 50, 40, 220).astype(np.uint8),
    "edge": render_shape(lambda canvas: canvas.rectangle((0, 0, 150, 320), 20)),
    "frame": render_shape(lambda canvas: canvas.rectangle((2, 2, 317, 317), outline=0, width=4)),
    "hair": render_shape(lambda canvas: canvas.line((0, 20, 320, 250), 0, 3)),
    "blot": render_shape(lambda canvas: canvas.ellipse((60, 40, 250, 280), 10)),
}


@pytest.mark.parametrize("name", NON_FINGERPRINTS)
@pytest.mark.parametrize("dpi", [None, 500])
def test_non_fingerprint_has_no_foreground(name, dpi):
    for method in fpfilters.METHODS:
        assert (fpfilters.enhance(NON_FINGERPRINTS[name], method=method, qap=method == "gabor", dpi=dpi) == 255).all()
    assessment = fpfilters.assess(NON_FINGERPRINTS[name], dpi=dpi)
    assert (assessment.label, assessment.score, assessment.usable) == (None, 0, False)
    assert assessment.reason.startswith("no print")


@pytest.mark.parametrize("peak_to_peak", [15, 120])
@pytest.mark.parametrize("period", [6, 9, 14])
def test_vertical_ridges_are_not_classified_as_streaks(peak_to_peak, period):
    ridges = generate_sinusoid((200, 200), np.pi / 2, period, peak_to_peak) + (
        generate_noise((200, 200), std=peak_to_peak / 4) - 128.0
    )
    mask = fpfilters.segment(np.pad(ridges.clip(0, 255), 50, constant_values=128), dpi=500)
    assert mask[66:-66, 66:-66].mean() > 0.99


def test_dark_edge_is_background():
    canvas = np.pad(generate_print().image, ((0, 0), (0, 120)), constant_values=generate_print().image[0, 0])
    canvas[:, 345:] = 20
    assert fpfilters.enhance(canvas)[:, 330:].min() > 235


@pytest.mark.parametrize("fill_value", [255, 20, generate_noise((400, 320))], ids=["blank", "blot", "noise"])
def test_large_hole_is_not_inpainted(fill_value):
    distance = np.hypot(*(np.indices((400, 320)).T - (210, 160)).T)
    assert fpfilters.enhance(np.where(distance < 60, fill_value, generate_print().image))[distance < 20].min() > 200


def test_adjacent_noise_is_background():
    canvas = np.hstack([generate_print().image, generate_noise((400, 400), 1.6)])
    enhanced = fpfilters.enhance(canvas)
    assert compute_ridge_agreement(enhanced[:, :320], generate_print()) > 0.93
    assert (enhanced[:, 420:] == 255).all()


@parametrize_methods
def test_low_contrast_print_under_uneven_illumination(method):
    illumination = np.linspace(70, 220, 320) + np.linspace(-20, 20, 400)[:, None]
    faint = np.round(illumination - 15 * ndimage.gaussian_filter(generate_print().ridges.astype(float), 1)).astype(
        np.uint8
    )
    assert compute_ridge_agreement(fpfilters.enhance(faint, method=method), generate_print()) > 0.93
    assert fpfilters.assess(faint).usable


@parametrize_methods
def test_ridges_are_interpolated_across_scar(method):
    intact = generate_sinusoid((160, 160), np.pi / 2)
    scarred = intact.copy()
    scarred[78:83] = 228
    assert np.mean((fpfilters.enhance(scarred, method=method) < 128)[78:83] == (intact < 128)[78:83]) > 0.85


def test_wet_region_is_foreground_and_residue_is_background():
    y, x = np.indices((400, 320))
    patch, ridge_intensity = np.hypot(y - 220, x - 160) < 45, 255.0 - generate_print().image
    wet = np.where(patch, 30 + (255 - ridge_intensity) / 8, 255 - ridge_intensity)
    enhanced = fpfilters.enhance(np.hstack([wet, 255 - ridge_intensity[:, 100:220] / 16]), dpi=500)
    core = ndimage.binary_erosion(patch, iterations=12)
    assert np.mean(((enhanced[:, :320] < 128) == generate_print().ridges)[core]) > 0.85
    assert enhanced[:, 335:].min() > 235


def test_foreground_extends_to_border_of_small_image():
    window = np.s_[230:326, 112:208]
    result = fpfilters.analyze(generate_print().image[window])
    assert result.mask.mean() > 0.99
    assert np.mean((result.enhanced < 128) == (generate_print().ridges[window] > 0.5)) > 0.92


def test_multiple_fingers_in_large_image():
    canvas = np.full((2400, 1800), 255, np.uint8)
    positions = [np.s_[101:501, 203:523], np.s_[101:501, 530:850], np.s_[1900:2300, 1400:1720]]
    for seed, position in enumerate(positions):
        canvas[position] = 255 - (255 - generate_print(seed).image) // (1, 1, 8)[seed]
    enhanced = fpfilters.enhance(canvas)
    assert (
        min(
            compute_ridge_agreement(enhanced[position], generate_print(seed)) for seed, position in enumerate(positions)
        )
        > 0.93
    )
    assert (enhanced[600:1800] == 255).all()


@pytest.mark.parametrize("dpi", [250, 350, 569, 700, 1000, 1500])
@pytest.mark.parametrize("is_dpi_provided", [False, True])
def test_accuracy_is_independent_of_resolution(dpi, is_dpi_provided):
    image = resize_image(generate_print().image, dpi / 500)
    result = fpfilters.analyze(image, dpi=dpi if is_dpi_provided else None)
    assert result.enhanced.shape == image.shape
    restored = np.array(Image.fromarray(result.enhanced).resize((320, 400), Image.Resampling.LANCZOS))
    assert (
        compute_ridge_agreement(restored, generate_print())
        > compute_ridge_agreement(fpfilters.enhance(generate_print().image), generate_print()) - 0.02
    )
    assert result.dpi == dpi if is_dpi_provided else 2 / 3 <= result.dpi / dpi <= 3 / 2
    assert np.median(result.period[result.mask]) == pytest.approx(
        np.median(generate_print().period) * dpi / 500, rel=0.08
    )


@pytest.mark.parametrize("period", [5.5, 7.0, 13.0, 16.0])
@pytest.mark.parametrize("dpi", [None, 500])
def test_extreme_ridge_periods_are_preserved(period, dpi):
    ground_truth = generate_print(2, (400, 320), period)
    assert compute_ridge_agreement(fpfilters.enhance(ground_truth.image, dpi=dpi), ground_truth) > 0.9


def test_output_dpi():
    result = fpfilters.enhance(resize_image(generate_print().image, 2), dpi=1000, output_dpi=500)
    assert result.shape == (400, 320)
    assert compute_ridge_agreement(result, generate_print()) > 0.93


@pytest.mark.parametrize("dpi", [500, 650])
def test_user_mask_replaces_segmentation(dpi):
    mask = np.zeros((400, 320), bool)
    mask[:, :163] = True
    result = fpfilters.analyze(generate_print().image, mask=mask, dpi=dpi)
    np.testing.assert_array_equal(result.mask, mask)
    assert (result.enhanced[~mask] == 255).all()
    assert np.mean((result.enhanced < 128)[120:280, 80:150] == (generate_print().ridges > 0.5)[120:280, 80:150]) > 0.9
    assert (fpfilters.enhance(np.full((400, 320), 200), mask=mask, dpi=dpi) == 255).all()


def test_small_print_is_not_eroded():
    inside = np.hypot(*(np.indices((400, 320)).T - (130, 160)).T) < 60
    assert fpfilters.segment(np.where(inside, generate_print().image, 255), dpi=500)[inside].mean() > 0.75


def test_smears_around_wet_print_are_background():
    smears = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(400, 320)), (14, 1.8))
    wet = 60 + 0.25 * ndimage.grey_erosion(generate_print().image, 3)
    canvas = np.where(generate_print().mask, wet, 215 + 5 * smears / smears.std()).astype(np.uint8)
    enhanced = fpfilters.enhance(canvas, dpi=500)
    assert compute_ridge_agreement(enhanced, generate_print()) > 0.9
    assert enhanced[ndimage.distance_transform_edt(~generate_print().mask) > 24].min() >= 235


def test_segment_accepts_either_polarity():
    image = generate_degraded_image("wet", 1)
    mask = fpfilters.segment(image, dpi=500)
    np.testing.assert_array_equal(fpfilters.segment(255 - image, dpi=500, light_ridges=True), mask)
    assert np.mean(fpfilters.segment(255 - generate_print().image, dpi=500) == generate_print().mask) > 0.9


def test_real_sensor_edge_is_background(data):
    result = fpfilters.analyze(fpfilters.imread(data / "fvc2000" / "DB3_B" / "107_6.tif"), dpi=500)
    assert result.enhanced[:80, :60].min() >= 242 and not result.mask[:80, :60].any()
    assert result.mask.mean() > 0.5
