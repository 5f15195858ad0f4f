"""Detection of light ridges on a dark background."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fpfilters
from fpfilters.backend import to_host
from fpfilters.backend.replay import MIN_CALL_COUNT
from tests.fixtures import generate_degraded_image, generate_print, generate_sinusoid, resize_image

IMAGE = generate_degraded_image("dry", 1)


@pytest.mark.parametrize("name", ["enhance", "qap", "segment", "ridge_orientation", "ridge_period"])
def test_inverted_print_gives_the_same_image(name):
    function = getattr(fpfilters, name)
    np.testing.assert_array_equal(function(255 - IMAGE), function(IMAGE, light_ridges=False))


@pytest.mark.parametrize("function", [fpfilters.assess, fpfilters.quality_features])
def test_inverted_print_gives_the_same_values(function):
    assert function(255 - IMAGE) == function(IMAGE, light_ridges=False)


@pytest.mark.parametrize("dpi", [200, 500, 1000])
def test_each_image_of_a_stack_is_detected_and_the_input_is_unmodified(xp, dpi):
    image = resize_image(IMAGE, dpi / 500)
    original = np.stack([image, 255 - image, image])
    stack = xp.asarray(original.copy())
    expected = to_host(fpfilters.enhance(stack[0], dpi=dpi, light_ridges=False))
    for _ in range(MIN_CALL_COUNT + 1):  # A replay inverts in place.
        np.testing.assert_array_equal(to_host(fpfilters.enhance(stack, dpi=dpi)), [expected] * 3)
    np.testing.assert_array_equal(to_host(stack), original)
    assert fpfilters.analyze(stack, dpi=dpi).light_ridges == [False, True, False]


@pytest.mark.parametrize("light_ridges", [False, True])
def test_explicit_polarity_overrides_detection(light_ridges):
    result = fpfilters.analyze(IMAGE if light_ridges else 255 - IMAGE, light_ridges=light_ridges)
    assert result.light_ridges is light_ridges
    ground_truth = generate_print(1)
    assert np.mean(((result.enhanced < 128) == (ground_truth.ridges > 0.5))[ground_truth.mask]) < 0.3


@pytest.mark.parametrize("seed", range(4))
def test_clean_and_faint_prints_are_detected(seed):
    image = generate_print(seed).image
    variants = [image, image // 8 + 200, np.pad(image, 300, constant_values=255)]
    assert fpfilters.analyze([255 - variant for variant in variants]).light_ridges == [True] * 3
    assert fpfilters.analyze(variants).light_ridges == [False] * 3


@pytest.mark.parametrize("degradation", ["dry", "wet", "scarred", "inked", "dirty", "latent"])
def test_dark_surroundings_do_not_invert_a_print(degradation):
    image = generate_degraded_image(degradation, 2)
    y, x = np.ogrid[-1:1:400j, -1:1:320j]
    variants = [
        np.pad(image, 5),
        np.pad(image, 200),
        np.array(Image.fromarray(image).rotate(30, expand=True)),
        (image * (1 - 0.4 * (x * x + y * y))).astype(np.uint8),
        image // 3,
    ]
    assert fpfilters.analyze(variants).light_ridges == [False] * 5


@given(angle=st.floats(0, np.pi), period=st.floats(3, 30), side=st.integers(20, 300), gain=st.floats(0.1, 1))
def test_image_without_background_is_not_inverted(angle, period, side, gain):
    image = (gain * generate_sinusoid((side, side), angle, period)).astype(np.uint8)
    assert fpfilters.analyze([image, 255 - image]).light_ridges == [False, False]


def test_no_real_print_is_inverted(data):
    paths = [*data.glob("fvc200?/*/*.tif"), *data.glob("minex/*.png"), *data.glob("nfiq2/*.pgm")]
    assert len(paths) > 1000
    assert [path for path in paths if fpfilters.analyze(fpfilters.imread(path)).light_ridges] == []


def test_inverted_real_prints_are_detected(data):
    images = [255 - fpfilters.imread(path) for path in data.glob("fvc2002/DB1_B/*.tif")]
    assert fpfilters.analyze(images).light_ridges == [True] * 80
