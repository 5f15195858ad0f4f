"""Border component removal, compared with SciPy's connected-component labeling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fpfilters.backend import to_host
from fpfilters.segmentation.border_components import remove_border_components
from tests.stages.segmentation import reference as segmentation_reference


def remove_components(xp, foreground, weights):
    result = xp.asarray(foreground.astype(np.float32))
    remove_border_components(result, xp.asarray(weights.astype(np.float32)))
    return to_host(result)


@given(st.integers(1, 70), st.integers(1, 70), st.floats(0, 3), st.integers(0, 99))
def test_random_masks_match_reference(xp, height, width, correlation_sigma, seed):
    rng = np.random.default_rng(seed)
    foreground = (
        ndimage.gaussian_filter(rng.normal(size=(3, height, width)), correlation_sigma, axes=(1, 2)) > 0
    ) * 0.5
    weights = foreground * rng.choice([0.25, 2], foreground.shape)
    assert np.array_equal(
        remove_components(xp, foreground, weights),
        list(map(segmentation_reference.remove_border_components, foreground, weights)),
    )


@pytest.mark.parametrize(
    "component, component_weight, print_rows, is_kept",
    [
        (np.s_[:9, :11], 1, 60, False),
        (np.s_[5:14, -11:], 1, 60, False),
        (np.s_[:10, :10], 1, 60, True),
        (np.s_[1:5, 1:5], 1, 60, True),
        (np.s_[:9, :11], 1, 20, True),
        (np.s_[:20, :39], 0.01, 60, False),
        (np.s_[:20, :40], 0.01, 60, True),
    ],
    ids=["corner", "side", "weight limit", "interior", "fraction limit", "780 faint blocks", "800 faint blocks"],
)
def test_size_and_weight_limits(xp, component, component_weight, print_rows, is_kept):
    weights = np.zeros((90, 60))
    weights[-print_rows:], weights[component] = 1, component_weight
    expected = weights > 0
    expected[component] = is_kept
    assert np.array_equal(remove_components(xp, weights[None] > 0, weights[None])[0], expected)
