"""Each quality feature, compared with a NumPy implementation and with analytic values."""

import math

import numpy as np
import pytest
from scipy import ndimage, signal, stats

import fpfilters
from fpfilters.backend import to_host
from fpfilters.quality import gabor_features
from fpfilters.quality.features import ALL_FEATURES, QualityFeatures
from fpfilters.quality.radial_spectrum import compute_radial_spectrum
from fpfilters.ridge_field import estimate_ridge_field
from tests.fixtures import generate_degraded_image, generate_noise, generate_sinusoid
from tests.stages.imaging import reference as imaging_reference


@pytest.fixture
def computed_features(xp):
    image = generate_degraded_image("inked", 2, (331, 300))
    images = xp.asarray(image[None])
    features = QualityFeatures(images, estimate_ridge_field(images), version=1)
    values = dict(zip(ALL_FEATURES, to_host(features.full_table)[0], strict=True))
    foreground_probability = to_host(features.field.foreground_probability)[0]
    foreground = split_into_blocks(foreground_probability, 2).mean(axis=(2, 3))[: 331 // 16, : 300 // 16] > 0.9
    assert 50 < foreground.sum() < foreground.size
    return image, values, foreground, to_host(features.field.orientation_field)[0]


def split_into_blocks(image, side):
    rows, columns = image.shape[0] // side, image.shape[1] // side
    return image[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)


def extract_aligned_block(image, orientation_field, y, x, width, height):
    """Return the block centered on the pixel corner (y, x), rotated by nearest neighbor to vertical ridges."""
    cos2, sin2 = orientation_field[:2, y // 8 - 1 : y // 8 + 1, x // 8 - 1 : x // 8 + 1].sum(axis=(1, 2))
    angle = np.arctan2(sin2, cos2) / 2
    nx, ny = np.cos(angle), np.sin(angle)
    # Both signs are valid normals, but thinning is not symmetric.
    if cos2 < 0 and ny < 0:
        nx, ny = -nx, -ny
    tangent_offset, normal_offset = np.indices((height, width)) - np.array([height - 1, width - 1])[:, None, None] / 2
    positions = [y - 0.5 + normal_offset * ny + tangent_offset * nx, x - 0.5 + normal_offset * nx - tangent_offset * ny]
    return ndimage.map_coordinates(image, positions, order=0, mode="nearest")


def thin_zhang_suen(block):
    ring = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]
    block = np.pad(block, 1)
    for step in range(32):
        neighbors = np.array([np.roll(block, (-dy, -dx), (0, 1)) for dy, dx in ring])
        north, east, south, west = neighbors[::2]
        is_protected = (
            (north & east & west) | (north & south & west)
            if step % 2
            else (north & east & south) | (east & south & west)
        )
        crossing_number = (~neighbors & np.roll(neighbors, -1, 0)).sum(axis=0)
        block = block & ~(
            (neighbors.sum(axis=0) >= 2) & (neighbors.sum(axis=0) <= 6) & (crossing_number == 1) & ~is_protected
        )
    return block


def test_block_features(computed_features):
    threshold_otsu = pytest.importorskip("skimage.filters").threshold_otsu
    image, values, foreground, _ = computed_features
    blocks = split_into_blocks(image, 16)[foreground].reshape(-1, 256)
    ridge = (blocks <= threshold_otsu(blocks)).sum(axis=1)
    expected = {
        "mean": blocks.mean(),
        "variance": blocks.var(axis=1).mean(),
        "moisture": (100 * ridge / 256 - 51.25).mean(),
        "rvau": (ridge / np.maximum(256 - ridge, 1)).mean(),
        "skewness": np.clip(
            stats.moment(blocks.astype(float), 3, axis=1) / (blocks.var(axis=1) + 1) ** 1.5, -2, 2
        ).mean(),
        "ridge_share": (blocks <= blocks.mean(axis=1, keepdims=True)).mean(),
    }
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_co_occurrence_features(computed_features):
    pytest.importorskip("skimage")
    from skimage.feature import graycomatrix, graycoprops

    image, values, foreground, _ = computed_features
    inside = np.kron(foreground, np.ones((16, 16), bool))
    levels = np.where(inside, image[: inside.shape[0], : inside.shape[1]] // 32, 8)
    matrix = graycomatrix(levels, [1], [0, np.pi / 2], 9, symmetric=True)[:8, :8].sum(axis=3, keepdims=True)
    assert values["uniformity"] == pytest.approx(graycoprops(matrix, "ASM").item(), rel=1e-4)
    assert values["contrast"] == pytest.approx(graycoprops(matrix, "contrast").item(), rel=1e-4)


def test_rvu(computed_features):
    image, values, foreground, orientation_field = computed_features
    ratios = []
    for row, column in np.argwhere(split_into_blocks(foreground, 2).all(axis=(2, 3))):
        profile = extract_aligned_block(image, orientation_field, 32 * row + 16, 32 * column + 16, 32, 16).mean(axis=0)
        is_ridge = profile < np.polyval(np.polyfit(range(32), profile, 1), range(32))
        starts = np.flatnonzero(np.diff(is_ridge)) + 1
        runs = np.diff(starts)
        ratios += [a / b if is_ridge[start] else b / a for start, a, b in zip(starts, runs, runs[1:], strict=False)]
    assert values["rvu"] == pytest.approx(np.std(ratios, ddof=1), rel=5e-3)


def test_ridge_line_count(computed_features):
    threshold_otsu = pytest.importorskip("skimage.filters").threshold_otsu
    image, values, foreground, orientation_field = computed_features
    threshold = threshold_otsu(split_into_blocks(image, 16)[foreground].ravel())
    aligned_blocks = [
        extract_aligned_block(image, orientation_field, 16 * y + 8, 16 * x + 8, 16, 16) <= threshold
        for y, x in np.argwhere(foreground)
    ]
    counts = [np.diff(thin_zhang_suen(block), axis=1).sum(axis=1).max() / 2 for block in aligned_blocks]
    assert values["rlc"] == pytest.approx(np.mean(counts), rel=5e-3)


def compute_gabor_magnitudes(image, frequency, sigma):
    y, x = np.mgrid[(slice(-int(2.5 * sigma), int(2.5 * sigma) + 1),) * 2]
    phases = [2j * np.pi * frequency * (x * np.cos(angle) + y * np.sin(angle)) for angle in np.arange(8) * np.pi / 8]
    return np.abs(
        [signal.fftconvolve(image, np.exp(phase - (x**2 + y**2) / (2 * sigma**2)), "same") for phase in phases]
    )


def test_version_1_gabor_features(computed_features):
    image, values, *_ = computed_features
    unit = image / 255
    magnitudes = imaging_reference.gaussian_blur(
        compute_gabor_magnitudes(unit - imaging_reference.gaussian_blur(unit, 1), 0.1, 6), 4
    )
    assert values["gabor"] == pytest.approx(magnitudes.std(axis=0, ddof=1).mean(), rel=0.01)
    magnitudes = compute_gabor_magnitudes(unit, 0.12, 4)
    block_stds = np.array(
        [magnitudes[:, y : y + 30 : 2, x : x + 30].std(ddof=1) for y in range(0, 331, 30) for x in range(0, 300, 30)]
    )
    assert values["gabor_shen"] == pytest.approx(
        1 - np.sum((block_stds > 1) & (block_stds < 2)) / np.sum(block_stds > 1), abs=0.02
    )
    np.testing.assert_allclose(fpfilters.quality_maps(image, dpi=500)["gabor_shen"].ravel(), block_stds, rtol=1e-3)


def test_sparse_gabor_maps(xp, monkeypatch):
    monkeypatch.setattr(gabor_features, "STRIP_SAMPLES", 3000)
    image = generate_degraded_image("inked", 2, (331, 300))
    magnitudes = compute_gabor_magnitudes(image / 255, 0.12, 4)[:, ::4, ::4]
    rows, columns = (4 * np.arange(side) // 30 for side in magnitudes.shape[1:])
    expected = [[magnitudes[:, rows == y][..., columns == x].std(ddof=1) for x in range(10)] for y in range(11)]
    images = xp.asarray(image[None])
    np.testing.assert_allclose(
        to_host(gabor_features.compute_gabor_shen_map(images, (4, 4)))[0, :11], expected, rtol=1e-3
    )
    sparse, dense = (to_host(gabor_features.compute_gabor_map(images, step))[0] for step in (4, 2))
    np.testing.assert_allclose(sparse[3:-3, 3:-3], dense[::2, ::2][3:-3, 3:-3], atol=0.03 * dense.max())


@pytest.mark.parametrize("version", [2, 3])
def test_skipping_the_background_does_not_change_the_features(version, monkeypatch):
    images = np.pad(generate_degraded_image("latent", 1), ((70, 30), (150, 90)), "edge")[None]
    field = estimate_ridge_field(images)
    actual = QualityFeatures(images, field, version).full_table
    monkeypatch.setattr(gabor_features, "_mark_background", lambda *_: None)
    np.testing.assert_array_equal(actual, QualityFeatures(images, field, version).full_table)
    assert (actual[0, -2] > 0) & (field.foreground_probability[0, :, :12] < 0.5).all()


def test_version_1_radial_power_spectrum(computed_features):
    image, values, *_ = computed_features
    side = 331
    square = np.pad(image, ((0, 0), (15, 16)), constant_values=127) * np.outer(np.blackman(side), np.blackman(side))
    spectrum = np.log1p(np.abs(np.fft.fftshift(np.fft.fft2(square))))
    radii, angles = (
        np.arange(math.floor(0.06 * side) - 1, math.ceil(0.18 * side))[:, None],
        np.linspace(0, np.pi, 100),
    )
    rings = ndimage.map_coordinates(
        spectrum, [165 + radii * np.cos(angles), 165 + radii * np.sin(angles)], order=1
    ).sum(axis=1)
    assert values["rps"] == pytest.approx(rings[: len(rings) // 10 * 10].reshape(10, -1).sum(axis=1).max(), rel=1e-3)


def generate_bars(widths, size=256):
    """Return alternating black and white vertical bars with the repeating `widths`."""
    return np.tile(np.resize(np.repeat(np.resize(np.uint8([0, 255]), len(widths)), widths), size), (size, 1))


def test_known_answers_on_bars():
    features = fpfilters.quality_features(generate_bars([2, 6]), dpi=500)
    # Fraction of adjacent pixel pairs that differ.
    transition_fraction = 63 / 510
    black = (32 * 256 + 64 * 255) / (510 * 256)
    expected = {
        "mean": 255 * 0.75,
        "variance": 255**2 * 0.25 * 0.75,
        "moisture": 25 - 51.25,
        "rvau": 1 / 3,
        "rlc": 2,
        "rvu": 0,
        "contrast": 49 * transition_fraction,
        "uniformity": black**2 + (1 - black - transition_fraction) ** 2 + transition_fraction**2 / 2,
        "gabor_shen": 1,
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-3)


def test_rvu_of_alternating_ratios():
    # Ridges of 3 and 5 pixels between valleys of 4: ratios of 0.75 and 1.25.
    assert fpfilters.quality_features(generate_bars([3, 4, 5, 4]), dpi=500)["rvu"] == pytest.approx(0.25, rel=0.05)


def test_spectral_features_of_sinusoid_constant_and_impulse():
    maps = fpfilters.quality_maps(generate_sinusoid((256, 256), np.pi / 2, 10, peak_to_peak=254), dpi=500)
    k = 2 * np.pi / 10
    responses = [np.exp(-18 * (2 * k * np.sin(min(d, 8 - d) * np.pi / 16)) ** 2) for d in range(8)]
    expected = 0.25 * (1 - np.exp(-k * k / 2)) * 2 * np.pi * 36 * np.std(responses, ddof=1)
    assert maps["gabor"][64, 64] == pytest.approx(expected, rel=0.05)
    assert compute_radial_spectrum(np.full((1, 256, 256), 127, np.uint8)).max() == 0
    impulse = np.full((101, 101), 127, np.uint8)
    impulse[50, 50] += 100  # Its spectrum is 100 everywhere, and at this size a bin is one ring.
    assert compute_radial_spectrum(impulse[None]).max() == pytest.approx(100 * np.log(101), rel=1e-4)


def test_maps_average_to_the_features():
    features, maps = (
        fpfilters.quality_features(generate_degraded_image()),
        fpfilters.quality_maps(generate_degraded_image()),
    )
    assert len(features) == 11
    for name in ("mean", "variance", "moisture", "rvau", "rlc"):
        assert np.nanmean(maps[name]) == pytest.approx(features[name], rel=1e-4)
    np.testing.assert_array_equal(np.isnan(maps["moisture"]), ~maps["foreground"])
    foreground = fpfilters.segment(generate_degraded_image())[::2, ::2]
    assert maps["gabor"][foreground].mean() == pytest.approx(features["gabor"], rel=0.01)


def test_rps_is_the_spectrum_of_the_central_patch_of_a_full_foreground(xp):
    image = generate_sinusoid((320, 400)) // 2 + generate_noise((320, 400), std=20) // 2
    expected = compute_radial_spectrum(image[None, 32:-32, 72:-72]).max()
    assert fpfilters.quality_features(xp.asarray(image), dpi=500)["rps"] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("degradation", ["dry", "wet", "inked"])
@pytest.mark.parametrize("padding", [50, ((0, 400), (240, 0))], ids=str)
def test_spectral_features_are_independent_of_padding(degradation, padding):
    image = generate_degraded_image(degradation)
    original, padded = fpfilters.quality_features([image, np.pad(image, padding, constant_values=255)], dpi=500)
    assert padded["rps"] == pytest.approx(original["rps"], rel=0.02)
    assert padded["gabor"] == pytest.approx(original["gabor"], rel=0.08)
    assert padded["gabor_shen"] == pytest.approx(original["gabor_shen"], abs=0.1)


@pytest.mark.parametrize("image", [np.full((200, 200), 255), generate_sinusoid((32, 32))], ids=["blank", "patch"])
def test_features_without_foreground_are_nan(image):
    for features in (fpfilters.quality_features(image), fpfilters.assess(image).features):
        assert len(features) >= 9 and np.isnan(list(features.values())).all()
