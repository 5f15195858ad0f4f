import math

import numpy as np
import pytest
from scipy import ndimage

import fpfilters
from fpfilters.filters import qap, unsharp_mask
from fpfilters.filters.clahe import apply_clahe
from tests.fixtures import call_on_device, generate_degraded_image, generate_noise


def round_to_uint8(values):
    return np.clip(np.floor(values + 0.5), 0, 255).astype(np.uint8)


def blur_image(image, sigma):
    return ndimage.gaussian_filter(image.astype(float), sigma, mode="nearest", radius=math.ceil(2 * sigma))


def compute_tile_lookup_table(tile):
    counts = np.bincount(tile.ravel(), minlength=256)
    min_limit = math.ceil(tile.size / 256)
    limit = min_limit + math.floor(0.01 * (tile.size - min_limit) + 0.5)
    counts = np.minimum(np.minimum(counts, limit) + np.maximum(counts - limit, 0).sum() // 256, limit)
    start = 0
    while (excess := tile.size - counts.sum()) > 0:
        levels = np.arange(start % 256, 256, max(256 // excess, 1))
        counts[levels[counts[levels] < limit][:excess]] += 1
        start += 1
    return round_to_uint8(255 * np.cumsum(counts) / tile.size)


def compute_reference_clahe(image):
    padding = [(-side % 16 // 2, -side % 16 - -side % 16 // 2) for side in image.shape]
    padded = np.pad(image, padding, "symmetric")
    lookup_tables = np.array(
        [[compute_tile_lookup_table(tile) for tile in np.hsplit(tile_row, 8)] for tile_row in np.vsplit(padded, 8)],
        float,
    )
    y, x = np.indices(padded.shape)
    positions = [y / (padded.shape[0] / 8) - 0.5, x / (padded.shape[1] / 8) - 0.5, padded]
    blended = ndimage.map_coordinates(lookup_tables, positions, order=1, mode="nearest")
    return round_to_uint8(blended)[padding[0][0] :, padding[1][0] :][: image.shape[0], : image.shape[1]]


def assert_equal_up_to_rounding(result, expected):
    differences = np.abs(result.astype(int) - expected)
    assert differences.max() <= 1
    assert differences.mean() < 0.02


@pytest.mark.parametrize("shape", [(160, 128), (203, 151), (40, 333)])
def test_each_filter_matches_its_definition(xp, shape, monkeypatch):
    monkeypatch.setattr(unsharp_mask, "STRIP_PIXELS", 9000)
    image = generate_degraded_image()[100:, :][: shape[0], : shape[1]].copy()
    assert_equal_up_to_rounding(call_on_device(xp, apply_clahe, image[None])[0], compute_reference_clahe(image))
    assert_equal_up_to_rounding(
        call_on_device(xp, qap.smooth_3x3, image[None])[0], round_to_uint8(blur_image(image, 0.5))
    )
    for radius, amount in ((1.0, 2.0), (2.3, 0.7), (3.0, 0.0)):
        result = call_on_device(
            xp, unsharp_mask.apply_unsharp_mask, image[None], np.float32([[radius, amount]]), 3.0, 1.0
        )[0]
        assert_equal_up_to_rounding(result, round_to_uint8(image + amount * (image - blur_image(image, radius))))


def test_stage_order_is_unsharp_mask_clahe_gaussian(xp):
    image = generate_noise((96, 112), correlation_sigma=1.5)
    expected = blur_image(compute_reference_clahe(round_to_uint8(2.0 * image - blur_image(image, 2))), 0.5)
    assert np.abs(call_on_device(xp, fpfilters.qap, image, radius=2, amount=1, dpi=500) - expected).mean() < 0.3


@pytest.mark.parametrize(
    ("memberships", "radius", "amount"),
    [
        ([1, 0, 0, 0, 0], 1, 2),
        ([0.25, 0.5, 0.25, 0, 0], 1.75, 1.25),
        ([0, 0.25, 0.5, 0.25, 0], 2, 1),
        ([0, 0, 0.25, 0.75, 0], 2.375, 0.625),
        ([0, 0, 0, 0.25, 0.75], 2.75, 0.25),
    ],
)
def test_class_and_membership_set_radius_and_amount(xp, memberships, radius, amount):
    image = generate_noise((64, 64))[None]
    adapted = call_on_device(xp, qap.apply_qap, image, np.float32([memberships]))
    np.testing.assert_array_equal(adapted, call_on_device(xp, qap.apply_qap, image, None, float(radius), float(amount)))


def test_qap_parameters_follow_assessment():
    image = generate_degraded_image("wet", 1)
    assessment = fpfilters.assess(image, dpi=500)
    shift = (fpfilters.LABELS.index(assessment.label) - 2) / 2 * assessment.memberships[assessment.label]
    assert shift > 0
    assert_equal_up_to_rounding(
        fpfilters.qap(image, dpi=500), fpfilters.qap(image, dpi=500, radius=2 + shift, amount=1 - shift)
    )


def test_radius_scales_with_resolution():
    image = generate_noise((64, 64))
    np.testing.assert_array_equal(
        fpfilters.qap(image, dpi=1000, radius=2, amount=1), fpfilters.qap(image, dpi=500, radius=4, amount=1)
    )
