"""Each contextual filter, compared with its NumPy reference on the same input."""

import pytest

from fpfilters.filters.prefilter_blend import blend_prefilter, compute_blend_weights
from fpfilters.pipeline import FILTERS
from tests.stages.filters import reference as filters_reference
from tests.stages.helpers import assert_close, get_first_image, unpack_field
from tests.stages.ridges import reference as ridges_reference


def test_prefilter_blend_matches_reference(field):
    inputs = field.normalized.signal, field.prefilter.signal, field.prefilter.passband_energy_ratio, field.noise_level
    assert_close(
        get_first_image(blend_prefilter(field.normalized.signal, field, compute_blend_weights(field))),
        filters_reference.blend_prefilter(*map(get_first_image, inputs)),
    )


@pytest.mark.parametrize("method", FILTERS)
def test_filter_matches_reference(field, method, monkeypatch):
    monkeypatch.setattr("fpfilters.filters.stft.WINDOWS_PER_STRIP", 70)
    signal, foreground_probability, shapes = (
        get_first_image(field.normalized.signal),
        get_first_image(field.foreground_probability),
        get_first_image(field.gabor_design.shapes),
    )
    doubled_angle, wavenumber = unpack_field(field.orientation_field)
    expected = {
        "gabor": lambda: ridges_reference.apply_gabor(signal, doubled_angle, shapes, foreground_probability, 6),
        "curved-gabor": lambda: filters_reference.apply_curved_gabor(
            signal, doubled_angle, wavenumber, foreground_probability
        ),
        "diffusion": lambda: filters_reference.apply_oriented_diffusion(signal, doubled_angle),
        "stft": lambda: filters_reference.apply_stft_filter(signal, doubled_angle, wavenumber),
    }[method]()
    # A streamline step halfway between two pixels may round to either.
    assert_close(
        get_first_image(FILTERS[method].apply(field.normalized.signal, field)),
        expected,
        0.995 if method == "curved-gabor" else 1,
    )
