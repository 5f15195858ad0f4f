"""Rendering, compared with its NumPy reference."""

import numpy as np
import pytest

from fpfilters.filters import rendering
from fpfilters.filters.rendering import render_ridges
from fpfilters.imaging.reductions import sum_planes
from fpfilters.pipeline import FILTERS
from tests.stages.filters import reference as filters_reference
from tests.stages.helpers import IMAGE, get_first_image


@pytest.mark.parametrize("largeness", [0, 0.4, 1])
def test_rendering_matches_reference(field, largeness, monkeypatch):
    # Kernel constants are compiled in, so the test substitutes the area that yields `largeness`.
    area = np.interp(largeness, (0, 1), (550.0, 950.0))
    monkeypatch.setattr(
        rendering,
        "sum_planes",
        lambda foreground_probability: 0 * sum_planes(foreground_probability) + np.float32(area),
    )
    signal = FILTERS["gabor"].apply(field.normalized.signal, field)
    expected = filters_reference.render_ridges(
        get_first_image(signal),
        get_first_image(field.foreground_probability),
        IMAGE.shape,
        area,
    )
    assert np.abs(get_first_image(render_ridges(signal, field)) - expected).max() < 1
