import io
import struct
import subprocess
import sys
import warnings
import zlib
from functools import partial

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from fpfilters.io import imread, open_pages
from fpfilters.limits import MAX_PIXELS
from tests.io.builders import read_pages

GRAY = np.random.default_rng(0).integers(0, 256, (21, 34), np.uint8)
GRAY[0, :2] = 0, 255


@pytest.fixture
def write_and_read(tmp_path):
    def write_and_read(image, name, **options):
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(tmp_path / name, **options)
        result = imread(tmp_path / name)
        assert result.dtype == np.uint8 and result.flags.writeable
        return result

    return write_and_read


def encode_tiff(samples, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, samples, **options)
    return buffer.getvalue()


def build_png(width, height, depth, color_type, rows, *chunks, interlaced=False):
    """Build the PNG variants that Pillow cannot write."""
    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", zlib.crc32(chunk_type + body))
        for chunk_type, body in [(b"IHDR", header), *chunks, (b"IDAT", pixels), (b"IEND", b"")]
    )


@pytest.mark.parametrize("name", ["a.png", "a.TIF", "a.tiff", "a.Bmp", "a.pgm", "a.jp2", "a.j2k", "指紋 é.png"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_lossless_formats_return_the_pixels(write_and_read, name, mode):
    assert np.array_equal(write_and_read(Image.fromarray(GRAY).convert(mode), name), GRAY)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_is_close(write_and_read, mode):
    result = write_and_read(Image.fromarray(GRAY).convert(mode), "a.JPG", quality=100)
    assert np.abs(result.astype(int) - GRAY).max() <= 2


def test_format_is_detected_from_content(write_and_read):
    assert np.array_equal(write_and_read(GRAY, "a.png", format="TIFF"), GRAY)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm", "a.jp2"])
@pytest.mark.parametrize("step", [1, 16, 256, 257])
def test_8_12_and_16_bits_in_a_16_bit_file(write_and_read, name, step):
    assert np.array_equal(write_and_read(GRAY.astype(np.uint16) * step, name), GRAY)


@pytest.mark.parametrize("samples", [GRAY / np.float32(255), GRAY.astype("f4"), (GRAY * np.uint16(257)).astype(">u2")])
def test_float_and_big_endian_tiff(write_and_read, samples):
    assert np.array_equal(write_and_read(samples, "a.tif"), GRAY)


def test_pgm_is_scaled_by_maxval(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P2 3 1 1023 0 341 1023 ")
    assert imread(tmp_path / "a.pgm").tolist() == [[0, 85, 255]]


@pytest.mark.parametrize(("name", "options"), [("a.png", {}), ("a.bmp", {}), ("a.tif", {"compression": "group4"})])
def test_one_bit(write_and_read, name, options):
    assert np.array_equal(write_and_read(GRAY > 127, name, **options), 255 * (GRAY > 127))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero_tiff(tmp_path, dtype):
    white = np.iinfo(dtype).max
    tifffile.imwrite(tmp_path / "a.tif", white - GRAY.astype(dtype) * (white // 255), photometric="miniswhite")
    assert np.array_equal(imread(tmp_path / "a.tif"), GRAY)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif"])
def test_palette_is_applied(write_and_read, name):
    image = Image.fromarray(255 - GRAY).convert("P")
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    assert np.array_equal(write_and_read(image, name), GRAY)


def test_color_is_converted_with_luma_weights(write_and_read):
    assert write_and_read(255 * np.eye(3, dtype=np.uint8)[None], "a.png").tolist() == [[76, 150, 29]]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_alpha_is_composited_over_white(write_and_read, name, channels):
    ink = np.dstack([np.zeros_like(GRAY)] * channels + [255 - GRAY])
    assert np.array_equal(write_and_read(ink, name), GRAY)


@pytest.mark.parametrize(
    ("depth", "color_type", "row", "key"),
    [
        (2, 0, bytes([0b01_10_0000]), struct.pack(">H", 1)),
        (4, 0, bytes([0x5A]), struct.pack(">H", 5)),
        (8, 0, bytes([7, 170]), struct.pack(">H", 7)),
        (16, 0, struct.pack(">2H", 0x0707, 0xAAAA), struct.pack(">H", 0x0707)),
        (8, 2, bytes([1, 2, 3, 170, 170, 170]), struct.pack(">3H", 1, 2, 3)),
        (
            16,
            2,
            struct.pack(">6H", 0x100, 0x200, 0x300, *[0xAAAA] * 3),
            struct.pack(">3H", 0x100, 0x200, 0x300),
        ),
    ],
)
def test_transparency_key_is_white(tmp_path, depth, color_type, row, key):
    (tmp_path / "a.png").write_bytes(build_png(2, 1, depth, color_type, [row], (b"tRNS", key)))
    assert imread(tmp_path / "a.png").tolist() == [[255, 170]]


def test_transparency_key_of_interlaced_16_bit_rgb_png_is_white(tmp_path):
    key = struct.pack(">3H", 0x100, 0x200, 0x300)
    adam7_passes = [key, struct.pack(">3H", *[0xAAAA] * 3)]  # Passes 1 and 6 hold one pixel each of a 2x1 image.
    (tmp_path / "a.png").write_bytes(build_png(2, 1, 16, 2, adam7_passes, (b"tRNS", key), interlaced=True))
    assert imread(tmp_path / "a.png").tolist() == [[255, 170]]


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_planar_16_bit_rgb_tiff(tmp_path, compression):
    planes = np.stack([GRAY * np.uint16(257)] * 3)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate", compression=compression)
    assert np.array_equal(imread(tmp_path / "a.tif"), GRAY)


STORED_PIXELS_BY_ORIENTATION = {
    1: GRAY,
    2: GRAY[:, ::-1],
    3: GRAY[::-1, ::-1],
    4: GRAY[::-1],
    5: GRAY.T,
    6: np.rot90(GRAY),
    7: GRAY[::-1, ::-1].T,
    8: np.rot90(GRAY, -1),
}


@pytest.mark.parametrize("orientation", STORED_PIXELS_BY_ORIENTATION)
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.png", {}), ("a.tif", {}), ("a.tif", {"compression": "tiff_lzw"}), ("a.jpg", {"quality": 100})],
)
def test_exif_orientation_is_applied_once(write_and_read, orientation, name, options):
    exif = Image.Exif()
    exif[274] = orientation
    result = write_and_read(np.ascontiguousarray(STORED_PIXELS_BY_ORIENTATION[orientation]), name, exif=exif, **options)
    assert np.abs(result.astype(int) - GRAY).max() <= 2


def test_tiff_pages_exclude_thumbnails(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(GRAY[:4, :5], subfiletype=1)
        tiff.write(GRAY, resolution=(500, 500), resolutionunit="inch")
        tiff.write(GRAY.T * np.uint16(257), resolution=(393.7, 393.7), resolutionunit="centimeter")
        tiff.write(GRAY, resolutionunit="none")
    pages = read_pages(tmp_path / "a.tif")
    assert [page.pixels.tolist() for page in pages] == [GRAY.tolist(), GRAY.T.tolist(), GRAY.tolist()]
    assert [page.tagged_dpi for page in pages] == [500, 1000, None]
    assert np.array_equal(imread(tmp_path / "a.tif"), GRAY)


def test_raw_length_must_match_size(tmp_path):
    (tmp_path / "a.raw").write_bytes(GRAY.tobytes())
    assert np.array_equal(read_pages(tmp_path / "a.raw", raw_size=(34, 21))[0].pixels, GRAY)
    with pytest.raises(ValueError, match=r"a\.raw has 714 bytes, but 34x20 pixels require 680 at 8 bits, or 340 at 4"):
        read_pages(tmp_path / "a.raw", raw_size=(34, 20))


@pytest.mark.parametrize(
    ("content", "raw_size"),
    [(b"\x0f\x12\x34\x56\x78", (3, 3)), (b"\x0f\x10\x23\x40\x56\x70", (3, 3)), (b"\x0f\x12\x34\x56", (4, 2))],
    ids=["continuous", "padded-rows", "even-width"],
)
def test_packed_4_bit_raw_has_high_nibble_first(tmp_path, content, raw_size):
    (tmp_path / "a.raw").write_bytes(content)
    expected = 17 * np.array([0, 15, 1, 2, 3, 4, 5, 6, 7])[: np.prod(raw_size)].reshape(raw_size[::-1])
    assert np.array_equal(read_pages(tmp_path / "a.raw", raw_size=raw_size)[0].pixels, expected)


DEEP_COLOR = np.dstack([GRAY * np.uint16(16)] * 3)  # 12-bit data in 16-bit samples.


parametrize_deep_color_encoders = pytest.mark.parametrize(
    "encode",
    [
        imagecodecs.png_encode,
        partial(imagecodecs.jpeg8_encode, level=100, bitspersample=12, subsampling="444"),
        lambda samples: imagecodecs.jpeg8_encode(samples[..., 0].copy(), lossless=True, bitspersample=16),
        partial(imagecodecs.jpeg2k_encode, level=0, reversible=True, bitspersample=16),
        partial(imagecodecs.jpeg2k_encode, level=0, reversible=True, bitspersample=12, codecformat="j2k"),
        lambda samples: b"P6 34 21 65535\n" + samples.astype(">u2").tobytes(),
        lambda samples: encode_tiff(samples, photometric="rgb"),
        lambda samples: encode_tiff(samples, photometric="rgb", compression="lzw", byteorder=">", tile=(16, 16)),
        lambda samples: encode_tiff(np.moveaxis(samples, 2, 0), photometric="rgb", planarconfig="separate"),
        lambda samples: encode_tiff(samples / np.float32(16 * 255), photometric="rgb"),
        lambda samples: encode_tiff(np.rot90(samples), photometric="rgb", extratags=[(274, "H", 1, 6)]),
    ],
    ids=[
        "png",
        "jpeg",
        "lossless-gray-jpeg",
        "jp2",
        "j2k",
        "ppm",
        "tiff",
        "tiled-tiff",
        "planar-tiff",
        "float-tiff",
        "rotated-tiff",
    ],
)


@parametrize_deep_color_encoders
def test_truncated_deep_color_raises(tmp_path, encode):
    content = encode(DEEP_COLOR)
    (tmp_path / "a").write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(ValueError, match="a is damaged"):
        imread(tmp_path / "a")


@parametrize_deep_color_encoders
def test_12_bit_color_keeps_its_gray_levels(tmp_path, encode):
    (tmp_path / "a").write_bytes(encode(DEEP_COLOR))
    assert np.abs(imread(tmp_path / "a").astype(int) - GRAY).max() <= 1


@pytest.mark.parametrize("channel_count", [1, 3])
def test_12_bit_data_with_16_bit_alpha(tmp_path, channel_count):
    alpha = np.full(GRAY.shape, 65535, np.uint16)
    alpha[-1] = 0
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([DEEP_COLOR[..., :channel_count], alpha])))
    assert np.abs(imread(tmp_path / "a.png").astype(int) - np.where(alpha, GRAY, 255)).max() <= 1


@pytest.mark.parametrize("mask_index", [0, 1, 2])
@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"bigtiff": True}])
def test_tiff_mask_is_not_a_page(tmp_path, mask_index, options):
    images = [(GRAY, {}), (GRAY.T, {})]
    images.insert(mask_index, (GRAY > 127, {"subfiletype": 4, "photometric": "mask"}))
    with tifffile.TiffWriter(tmp_path / "a.tif", bigtiff="bigtiff" in options) as writer:
        for image, image_options in images:
            writer.write(image, **(image_options or {"compression": options.get("compression")}))
    assert [page.pixels.tolist() for page in read_pages(tmp_path / "a.tif")] == [GRAY.tolist(), GRAY.T.tolist()]


@pytest.mark.parametrize("bad_index", [0, 1, 2])
def test_unsupported_tiff_page_does_not_affect_the_others(tmp_path, bad_index):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for index in range(3):
            writer.write(GRAY.astype(np.complex64) if index == bad_index else GRAY)
    with open_pages(tmp_path / "a.tif") as pages:
        assert len(pages) == 3
        with pytest.raises(ValueError, match=r"a\.tif is damaged or unsupported"):
            pages.read(bad_index)
        assert all(np.array_equal(pages.read(index).pixels, GRAY) for index in {0, 1, 2} - {bad_index})


def test_tiff_truncated_after_its_first_page(tmp_path):
    content = encode_tiff(np.stack([GRAY, GRAY]), photometric="minisblack")
    (tmp_path / "a.tif").write_bytes(content[: tifffile.TiffFile(io.BytesIO(content)).pages[1].offset])
    with open_pages(tmp_path / "a.tif") as pages:
        assert len(pages) == 2 and np.array_equal(pages.read(0).pixels, GRAY)
        with pytest.raises(ValueError, match="a TIFF directory starts at byte"):
            pages.read(1)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg", "a.bmp"])
@pytest.mark.parametrize(
    ("tag", "expected"),
    [*(((dpi, dpi), None) for dpi in (1, 72, 96, 5000)), ((300, 300), 300), ((500, 508), 504), ((500, 1000), None)],
)
def test_only_a_plausible_tag_gives_the_resolution(tmp_path, name, tag, expected):
    Image.fromarray(GRAY).save(tmp_path / name, dpi=tag)
    assert read_pages(tmp_path / name)[0].dpi == expected


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_resolution_tag_of_a_camera_is_ignored(tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLength: 4.2}
    Image.fromarray(GRAY).save(tmp_path / name, dpi=(300, 300), exif=exif.tobytes())
    assert read_pages(tmp_path / name)[0].dpi is None


def test_lowered_pillow_limit_applies(tmp_path, monkeypatch):
    Image.fromarray(GRAY).save(tmp_path / "a.tif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(ValueError, match="too large: the limit is 200 pixels"):
        imread(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg"])
def test_reading_does_not_repeat_the_callers_warnings(tmp_path, name):
    Image.fromarray(GRAY).save(tmp_path / name)
    with warnings.catch_warnings(record=True, action="default") as shown_warnings:
        for _ in range(3):
            warnings.warn("shown once", stacklevel=1)
            imread(tmp_path / name)
    assert len(shown_warnings) == 1


def test_one_print_in_four_formats(data):
    png, bmp, tiff, jpeg = (imread(data / f"formats/probe/probe.{suffix}") for suffix in ("png", "bmp", "tiff", "jpeg"))
    assert np.array_equal(png, bmp) and np.array_equal(png, tiff)
    assert np.abs(png.astype(int) - jpeg).mean() < 3


def test_jpeg_2000_at_1000_dpi(data):
    with open_pages(data / "formats/1000dpi/inked.jp2") as pages:
        page = pages.read(0)
    assert (page.pixels.shape, page.tagged_dpi) == ((1007, 908), 1000)


def test_png_suite(data):
    suite = data / "formats/pngsuite"
    interlaced, transparent = sorted(suite.glob("basi*.png")), sorted(suite.glob("tb*.png"))
    assert interlaced and transparent
    for file in interlaced:
        assert np.array_equal(imread(file), imread(suite / file.name.replace("basi", "basn"))), file
    on_white = imread(suite / "tp1n3p08.png").astype(int)
    for file in transparent:
        assert imread(file)[0, 0] == 255 and np.abs(imread(file) - on_white).mean() < 6, file


@pytest.mark.parametrize("side", [11_400, 100_000])
def test_oversized_image_is_rejected_from_header(tmp_path, side):
    (tmp_path / "huge.png").write_bytes(build_png(side, side, 8, 0, []))
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(ValueError, match=r"huge\.png is too large") as info,
    ):
        imread(tmp_path / "huge.png")
    assert f"{MAX_PIXELS:,}" in str(info.value)


def test_100_megapixels_are_read_without_warning(tmp_path):
    Image.new("1", (10_000, 10_000), 1).save(tmp_path / "page.tif")
    with warnings.catch_warnings(action="error"):
        image = imread(tmp_path / "page.tif")
    assert image.shape == (10_000, 10_000) and image.min() == 255


def test_reading_keeps_global_settings(tmp_path):
    Image.fromarray(GRAY).save(tmp_path / "a.png")
    script = f"""
import warnings, PIL.Image
limit = PIL.Image.MAX_IMAGE_PIXELS
from fpfilters.io import imread
filters = list(warnings.filters)
imread({str(tmp_path / "a.png")!r})
assert (limit, filters) == (PIL.Image.MAX_IMAGE_PIXELS, warnings.filters)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("content", [b"", b"hello", b"%!PS-Adobe-3.0 EPSF-3.0\n", b"\xff\xa0\xff"])
def test_non_image_error_names_file(tmp_path, content):
    (tmp_path / "invalid.png").write_bytes(content)
    with pytest.raises(ValueError, match=r"invalid\.png is (not a PNG|damaged)"):
        imread(tmp_path / "invalid.png")


def test_invalid_path_raises(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.png"):
        imread(tmp_path / "absent.png")
    with pytest.raises(TypeError, match="path is of type ndarray"):
        imread(GRAY)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "BMP", "JPEG", "PPM", "JPEG2000"])
@given(fraction=st.floats(0, 0.9))
def test_truncated_file_raises(tmp_path, image_format, fraction):
    buffer = io.BytesIO()
    Image.fromarray(GRAY).save(buffer, image_format)
    (tmp_path / "truncated").write_bytes(buffer.getvalue()[: int(fraction * buffer.tell())])
    with pytest.raises(ValueError, match="truncated is "):
        imread(tmp_path / "truncated")


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm", "a.jp2"])
def test_sensor_frame_with_an_offset_keeps_its_gray_levels(write_and_read, name):
    result = write_and_read(GRAY * np.uint16(4) + np.uint16(9000), name)
    assert np.ptp(result) > 200 and np.corrcoef(result.ravel(), GRAY.ravel())[0, 1] > 0.999
