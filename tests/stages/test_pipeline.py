"""The order and wiring of the enhancement stages."""

import numpy as np
import pytest

import fpfilters
from tests.fixtures import call_on_device
from tests.stages.filters import reference as filters_reference
from tests.stages.helpers import IMAGE, get_first_image, unpack_field
from tests.stages.ridges import reference as ridges_reference


@pytest.mark.parametrize("with_qap", [False, True])
def test_enhance_matches_composed_references(field, xp, with_qap):
    image = call_on_device(xp, fpfilters.qap, IMAGE, dpi=500) if with_qap else IMAGE
    probability, shapes, weights = map(get_first_image, (field.foreground_probability, *field.gabor_design))
    signal = ridges_reference.normalize_images(image)[0]
    signal += ridges_reference.interpolate_block_map(weights, signal.shape) * get_first_image(field.prefilter.signal)
    filtered = ridges_reference.apply_gabor(signal, unpack_field(field.orientation_field)[0], shapes, probability, 6)
    expected = filters_reference.render_ridges(filtered, probability, IMAGE.shape)
    assert np.abs(call_on_device(xp, fpfilters.enhance, IMAGE, qap=with_qap, dpi=500) - expected).max() < 1.5
