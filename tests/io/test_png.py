"""PNG coding with libpng, against Pillow."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from fpfilters.io import encode_image, imread, imwrite
from fpfilters.io.png import MAX_SIDE, _build_chunk, decode_plain_png

PIXELS = np.random.default_rng(0).integers(0, 256, (300, 280), np.uint8)  # Pillow writes two IDAT chunks.


@given(
    height=st.integers(1, 40),
    width=st.integers(1, 40),
    channels=st.sampled_from([(), (3,)]),
    dpi=st.none() | st.floats(150, 4000),
    software=st.sampled_from([None, "fpfilters 0123"]),
)
def test_pixels_and_tags_survive(height, width, channels, dpi, software):
    pixels = np.random.default_rng(height).integers(0, 256, (height, 2 * width, *channels), np.uint8)[::-1, ::2]
    content = encode_image(pixels, ".png", dpi=dpi, software=software)
    Image.open(io.BytesIO(content)).verify()
    image = Image.open(io.BytesIO(content))
    assert image.info.get("Software") == software
    assert image.info.get("dpi") == (dpi and pytest.approx((dpi, dpi), abs=0.013))
    assert np.array_equal(image, pixels)


@pytest.mark.parametrize("seed", range(3))
def test_incompressible_pixels_fit_the_output_buffer(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, [(900, 700), (100_000, 1), (1, MAX_SIDE)][seed], np.uint8)
    assert np.array_equal(Image.open(io.BytesIO(encode_image(pixels, ".png"))), pixels)


def test_side_over_the_limit_is_rejected(tmp_path):
    with pytest.raises(ValueError, match=r"side of 1,000,001 pixels.*Use TIFF"):
        imwrite(tmp_path / "a.png", np.zeros((1, MAX_SIDE + 1), np.uint8))
    assert not list(tmp_path.iterdir())


def encode_with_pillow(pixels, **options):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG", **options)
    return buffer.getvalue()


@pytest.mark.parametrize("options", [{}, {"icc_profile": b"invalid"}, {"optimize": True, "dpi": (500, 500)}])
def test_plain_png_is_decoded_without_warnings(caplog, options):
    assert np.array_equal(decode_plain_png(encode_with_pillow(PIXELS, **options)), PIXELS) and not caplog.records


def test_orientation_after_the_image_data_is_applied(tmp_path):
    exif, content = Image.Exif(), encode_with_pillow(PIXELS)
    exif[ExifTags.Base.Orientation] = 3
    (tmp_path / "a.png").write_bytes(content[:-12] + _build_chunk(b"eXIf", exif.tobytes()[6:]) + content[-12:])
    assert np.array_equal(imread(tmp_path / "a.png"), PIXELS[::-1, ::-1])


@pytest.mark.parametrize("ending", [b"", bytes(4) + _build_chunk(b"IEND", b"")], ids=["no-end", "wrong-checksum"])
def test_complete_image_data_is_read_despite_a_damaged_ending(tmp_path, caplog, ending):
    (tmp_path / "a.png").write_bytes(encode_with_pillow(PIXELS)[:-16] + ending)
    assert np.array_equal(imread(tmp_path / "a.png"), PIXELS) and not caplog.records
