import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpfilters.synthetic import CLUTTER_KINDS, add_clutter


@pytest.mark.parametrize("kind", CLUTTER_KINDS)
def test_clutter_is_visible_and_determined_by_the_seed(kind):
    page = np.full((200, 260), 240, np.uint8)
    first, repeated, other = (add_clutter(page, kind, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)
    assert np.mean(first < 230) > 0.005
    assert (page == 240).all()


@given(st.sampled_from(CLUTTER_KINDS), st.tuples(st.integers(1, 90), st.integers(1, 90)), st.integers(0, 2**32))
def test_clutter_only_darkens_and_preserves_masked_pixels(kind, shape, seed):
    image = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    mask = image % 2 == 0
    result = add_clutter(image, kind, seed=seed, mask=mask)
    assert result.dtype == np.uint8 and (result <= image).all()
    assert np.array_equal(result[mask], image[mask])


@pytest.mark.parametrize(
    "options",
    [{"image": np.zeros((4, 4))}, {"image": np.zeros((4, 4, 3), np.uint8)}, {"kind": "dry"}, {"mask": [True]}],
)
def test_invalid_argument_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        add_clutter(**{"image": np.zeros((4, 4), np.uint8), "kind": "text", "seed": 0} | options)
