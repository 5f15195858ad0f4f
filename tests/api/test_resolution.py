"""Results at unknown and at stated resolutions."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

import fpfilters
from fpfilters.ridges.resolution import check_resolution, group_by_resolution
from tests.fixtures import (
    compute_correlation,
    compute_ridge_agreement,
    generate_degraded_image,
    generate_noise,
    generate_print,
    generate_sinusoid,
    generate_varying_period,
    resize_image,
    resize_to_shape,
)


@pytest.mark.parametrize("period", [2.8, 3, 3.7, 5, 6, 13, 14, 15, 20, 28, 40])
@pytest.mark.parametrize("angle", [0, 0.5, np.pi / 4])
def test_sinusoid_of_any_period_is_preserved(period, angle):
    image = generate_sinusoid((round(30 * period), round(24 * period)), angle, period)
    assert compute_correlation(fpfilters.enhance(image), image) > 0.9


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("frame_level", [0, 160])
def test_framed_thumbnail(seed, frame_level):
    thumbnail = resize_image(generate_print(seed).image[45:345, 20:300], 0.32)
    result = fpfilters.analyze(np.pad(np.pad(thumbnail, 1, constant_values=105), 2, constant_values=frame_level))
    assert (result.dpi, result.light_ridges) == (175, False)
    assert compute_correlation(result.enhanced[13:-13, 13:-13], thumbnail[10:-10, 10:-10]) > 0.8


@pytest.mark.parametrize("factor", [1.8, 2.5, 4])
def test_photograph_with_faint_ridges_and_cluttered_background(factor):
    ground_truth = generate_print(1)
    relief = resize_image(ground_truth.image, factor) / 255
    mask = resize_image(255 * ground_truth.mask.astype(np.uint8), factor) > 127
    scene = ndimage.gaussian_filter(np.where(generate_noise(mask.shape, 20) > 140, 200.0, 40.0), 3)
    skin = 185 - 60 * np.linspace(-1, 1, mask.shape[1]) ** 2 + 6 * relief
    noise = np.random.default_rng(0).normal(0, 1.5, mask.shape)
    result = fpfilters.analyze(np.round(np.where(mask, skin, scene) + noise).astype(np.uint8))
    assert 3 / 4 <= result.dpi / (500 * factor) <= 4 / 3
    assert compute_ridge_agreement(resize_to_shape(result.enhanced, (400, 320)), ground_truth) > 0.85


@pytest.mark.parametrize(("first_period", "last_period"), [(3, 7), (5, 11), (6, 15), (8, 20), (12, 25), (18, 40)])
def test_period_that_varies_across_the_image(first_period, last_period):
    image, signal = generate_varying_period(first_period, last_period)
    thirds = zip(*(np.array_split(plane, 3, axis=1) for plane in (fpfilters.enhance(image), signal)), strict=True)
    assert min(compute_correlation(*pair) for pair in thirds) > 0.8


def test_weak_short_period_counts_only_in_a_small_image():
    periods = np.array([[3.8, 0.4], [9.0, 0.4], [20.0, 0.4]])
    assert group_by_resolution(periods, 200 * 150) == {(250, "estimated"): [0], (500, "default"): [1, 2]}
    assert group_by_resolution(periods, 640 * 480) == {(500, "default"): [0, 1, 2]}


def test_dpi_source_reports_the_fallback():
    images = [generate_print().image, generate_noise((400, 320)), resize_image(generate_print().image, 2)[:400, :320]]
    result = fpfilters.analyze(np.stack(2 * images))
    assert result.dpi == 2 * [500, 500, 1000]
    assert result.dpi_source == 2 * ["estimated", "default", "estimated"]
    np.testing.assert_array_equal(result.enhanced, 2 * fpfilters.enhance(images))
    assert fpfilters.analyze(images[1], dpi=500).dpi_source == "given"


@pytest.mark.parametrize("dpi", [250, 300, 500, 800, 1000])
def test_check_resolution_reports_only_a_wrong_dpi(dpi):
    image = resize_image(generate_print().image, dpi / 500)
    assert check_resolution(image, dpi) is None
    assert f"stated as {2 * dpi} dpi" in check_resolution(image, 2 * dpi)
    assert f"stated as {dpi // 2} dpi" in check_resolution(image, dpi / 2)
    assert check_resolution(generate_noise(image.shape), dpi) is None


@pytest.mark.parametrize("degradation", ["dry", "wet", "inked"])
def test_score_is_independent_of_the_stated_resolution(degradation):
    image, resolutions = generate_degraded_image(degradation), (440, 500, 508, 569, 600, 700, 1000, 1200)
    assert np.ptp([fpfilters.assess(resize_image(image, dpi / 500), dpi=dpi).score for dpi in resolutions]) < 2.5


@pytest.mark.parametrize("shape", [(500_000, 1), (1, 500_000), (31_250, 16)], ids=str)
def test_memory_of_a_narrow_image_is_proportional_to_its_pixel_count(shape):
    image = generate_noise(shape)
    fpfilters.enhance(image[:100, :100])
    tracemalloc.start()
    try:
        enhanced = fpfilters.enhance(image)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert enhanced.shape == shape and (enhanced == 255).all()
    assert peak_bytes < 150 * image.size
