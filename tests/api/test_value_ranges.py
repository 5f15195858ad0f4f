"""Frames whose values occupy a small part of their nominal range."""

import numpy as np
import pytest

import fpfilters
from fpfilters.imaging.grayscale import convert_to_gray_levels
from tests.fixtures import call_on_device, compute_correlation, generate_degraded_image

IMAGE = generate_degraded_image("inked", 3, (150, 131))
LEVELS = IMAGE + np.random.default_rng(0).uniform(0, 1, IMAGE.shape)


def add_defective_pixels(frame):
    frame = frame.copy()
    frame[::50, ::50], frame[9::50, 9::50], frame[5, 5] = 0, 65535, 60000
    return frame


FRAMES = {
    "10 bits": (4 * LEVELS).astype(np.uint16),
    "14 bits": (64 * LEVELS).astype(np.uint16),
    "14 bits with an offset": (4000 + 9 * LEVELS).astype(np.uint16),
    "16 bits with an offset": (40000 + 2 * LEVELS).astype(np.uint16),
    "beyond float32 precision": 10**12 + IMAGE.astype(np.int64),
    "floats with an offset": (4000 + 9 * LEVELS).astype(np.float32),
    "divided by 65535": (4000 + 9 * LEVELS) / 65535,
    "defective pixels": add_defective_pixels((4000 + 9 * LEVELS).astype(np.uint16)),
    "color cast": np.dstack([offset + 2 * LEVELS for offset in (3000, 1500, 200)]).astype(np.uint16),
    "12-bit color, 16-bit alpha": np.dstack([16 * LEVELS] * 3 + [0 * LEVELS + 65535]).astype(np.uint16),
}


def convert_image(image, xp=np):
    return call_on_device(xp, lambda images: convert_to_gray_levels(images)[0], image[None])[0]


@pytest.mark.parametrize("name", FRAMES)
def test_frame_keeps_its_gray_levels_and_ridges(xp, name):
    converted = convert_image(FRAMES[name], xp)
    assert converted.std() > 0.6 * IMAGE.std() and compute_correlation(converted, IMAGE) > 0.99
    assert compute_correlation(fpfilters.enhance(FRAMES[name]), fpfilters.enhance(IMAGE)) > 0.98


def test_zero_padding_is_outside_the_occupied_range():
    assert convert_image(np.pad(FRAMES["16 bits with an offset"], 20))[20:-20, 20:-20].std() > 0.6 * IMAGE.std()


def test_integer_steps_are_not_amplified():
    frame = 30000 + IMAGE.astype(int) // 32
    np.testing.assert_array_equal(convert_image(frame), frame - frame.max() + 255)


@pytest.mark.parametrize("factor", [1 / 255, 1.0, 16, 256, 257])
def test_faint_8_bit_levels_keep_their_nominal_range(factor):
    faint = IMAGE // 16 + 200
    for image in (faint, np.dstack([faint, faint - 50, faint // 2])):
        np.testing.assert_array_equal(convert_image(image.astype(int) * factor), convert_image(image))


def test_full_16_bit_range_is_not_stretched():
    np.testing.assert_array_equal(convert_image((256 * LEVELS).astype(np.uint16)), IMAGE)


def test_occupied_range_is_found_per_image():
    frames = [FRAMES["10 bits"], FRAMES["14 bits with an offset"], np.full(IMAGE.shape, 5000, np.uint16)]
    np.testing.assert_array_equal(fpfilters.enhance(np.stack(frames)), [fpfilters.enhance(frame) for frame in frames])
