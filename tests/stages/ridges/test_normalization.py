"""Normalization, compared with its NumPy reference."""

from tests.stages.helpers import IMAGE, assert_close, get_first_image
from tests.stages.ridges import reference as ridges_reference


def test_normalization_matches_reference(field):
    results = (
        field.normalized.signal,
        field.normalized.energy,
        field.normalized.local_energy,
        field.normalized.brightness,
    )
    for result, expected in zip(results, ridges_reference.normalize_images(IMAGE), strict=True):
        assert_close(get_first_image(result), expected)
