"""ISO/IEC 19794-4 records and ANSI/NIST-ITL transactions."""

import io
from functools import partial

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from fpfilters.io import imread, imwrite, open_pages
from tests.io.builders import (
    HEIGHT,
    RIDGES,
    WIDTH,
    build_iso_2005,
    build_iso_2011,
    build_tagged_record,
    build_transaction,
    build_type_4,
    encode_payload,
    pack_fields,
    read_pages,
)

ISO_BUILDERS = {
    "2005": build_iso_2005,
    "incits-381": partial(build_iso_2005, is_incits_381=True),
    "2011": build_iso_2011,
    "2011-minimal": partial(build_iso_2011, has_optional_blocks=False),
}
# Codec, ISO compression code, ANSI/NIST-ITL Type-4 code and label, and the limit of the mean absolute error.
CODECS = [
    ("raw", 0, 0, "NONE", 0),
    ("WSQ", 2, 1, "WSQ20", 25),
    ("JPEG", 3, 2, "JPEGB", 5),
    ("JPEG2000", 4, 5, "JP2L", 0),
    ("PNG", 5, 6, "PNG", 0),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "record"


def compute_error(pixels, expected):
    return np.abs(pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("edition", ISO_BUILDERS)
@pytest.mark.parametrize("codec", CODECS, ids=lambda codec: codec[0])
def test_iso_record_gives_a_page_per_image(path, edition, codec):
    name, compression, _, _, max_error = codec
    images = [RIDGES, 255 - RIDGES]
    payloads = [encode_payload(image, name) for image in images]
    path.write_bytes(ISO_BUILDERS[edition](payloads, compression=compression, resolution=569))
    pages = read_pages(path)
    assert all(compute_error(page.pixels, image) <= max_error for page, image in zip(pages, images, strict=True))
    assert [page.dpi for page in pages] == [569, 569]
    assert [page.finger_position for page in pages] == ([1, 2] if "2011" in edition else [7, 7])


@pytest.mark.parametrize("edition", ["2005", "2011"])
@pytest.mark.parametrize(("resolution", "expected"), [(197, 500), (394, 1000), (224, 569), (0, None)])
def test_iso_pixels_per_centimeter(path, edition, resolution, expected):
    path.write_bytes(ISO_BUILDERS[edition]([RIDGES.tobytes()], scale_units=2, resolution=resolution))
    assert read_pages(path)[0].dpi == expected


def test_payload_resolution_is_used_if_the_record_has_none(path):
    buffer = io.BytesIO()
    Image.fromarray(RIDGES).save(buffer, "PNG", dpi=(700, 700))
    path.write_bytes(build_iso_2011([buffer.getvalue()], compression=6, resolution=0))
    assert read_pages(path)[0].dpi == 700


@pytest.mark.parametrize("bit_depth", [1, 3, 4, 7, 8, 10, 12, 16])
@pytest.mark.parametrize("is_packed", [False, True])
def test_iso_raw_bit_depths(path, bit_depth, is_packed):
    max_value = 2**bit_depth - 1
    samples = np.rint(RIDGES / 255 * max_value).astype(">u2" if bit_depth > 8 else "u1")
    bits = samples[..., None] >> np.arange(bit_depth)[::-1] & 1
    payload = np.packbits(bits).tobytes() if is_packed else samples.tobytes()
    path.write_bytes(build_iso_2011([payload], compression=int(is_packed), bit_depth=bit_depth))
    assert np.abs(imread(path) - samples / max_value * 255).max() <= 1


@pytest.mark.parametrize("codec", CODECS, ids=lambda codec: codec[0])
def test_transaction_gives_a_page_per_friction_ridge_image(path, codec):
    name, _, compression, label, max_error = codec
    images = [RIDGES, 255 - RIDGES, RIDGES[::-1], RIDGES[:, ::-1]]
    payloads = [encode_payload(np.ascontiguousarray(image), name) for image in images]
    records = [
        build_type_4(payloads[0], compression=compression),
        build_tagged_record(10, payloads[0]),  # A face image is not a page.
        build_tagged_record(13, payloads[1], CGA=label, FGP=(4, 5), THPS=1000, TVPS=1000),
        build_tagged_record(14, None, AMP="XX"),  # An amputated finger has no image.
        build_tagged_record(14, payloads[2], CGA=label, COM="1.999:", FGP=13, SLC=2, THPS=197, TVPS=197),
        build_tagged_record(15, payloads[3], CGA=label, FGP=21, THPS=600, TVPS=600),
    ]
    path.write_bytes(build_transaction(records))
    pages = read_pages(path)
    assert all(compute_error(page.pixels, image) <= max_error for page, image in zip(pages, images, strict=True))
    assert [(page.dpi, page.finger_position) for page in pages] == [(500, 3), (1000, 4), (500, 13), (600, 21)]


@pytest.mark.parametrize(
    ("has_native_resolution", "native", "nominal", "expected"),
    [
        (False, "39.37", "19.69", 500),
        (True, "39.37", "39.37", 1000),
        (True, "39.37", "19.69", 500),
        (True, "23.62", "00.00", 600),
        (True, "00.00", "00.00", None),
    ],
)
def test_type_4_resolution(path, has_native_resolution, native, nominal, expected):
    record = build_type_4(RIDGES.tobytes(), has_native_resolution=has_native_resolution)
    path.write_bytes(build_transaction([record], NSR=native, NTR=nominal))
    assert read_pages(path)[0].dpi == expected


@pytest.mark.parametrize(
    ("payload", "fields"),
    [
        (imagecodecs.jpeg8_encode(RIDGES, lossless=True), {"CGA": "JPEGL"}),
        ((RIDGES * np.uint16(257)).astype(">u2").tobytes(), {"BPX": 16}),
        (np.dstack([RIDGES] * 3).tobytes(), {"BPX": 24}),
    ],
    ids=["lossless-jpeg", "16-bit", "rgb"],
)
def test_latent_image_encodings(path, payload, fields):
    path.write_bytes(build_transaction([build_tagged_record(13, payload, **fields)]))
    assert np.array_equal(imread(path), RIDGES)


def build_type_14_transaction(payloads):
    return build_transaction([build_tagged_record(14, payload) for payload in payloads])


@pytest.mark.parametrize("build_record", [build_iso_2005, build_iso_2011, build_type_14_transaction])
def test_bad_and_truncated_images_do_not_affect_the_others(path, build_record):
    payload = RIDGES.tobytes()
    path.write_bytes(build_record([payload[:-7], payload, payload])[:-100])
    with open_pages(path) as pages:
        assert len(pages) == 3 and np.array_equal(pages.read(1).pixels, RIDGES)
        with pytest.raises(ValueError, match="has 6473 bytes, but 90x72 8-bit pixels require 6480"):
            pages.read(0)
        with pytest.raises(ValueError, match="truncated"):
            pages.read(2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_transaction([]), "contains no fingerprint image"),
        (build_iso_2011([]), "contains no fingerprint image"),
        (b"FIR\x00030\x00" + bytes(50), "version is b'030"),
        (b"FMR\x00 20\x00" + bytes(50), "minutiae, face or iris record"),
        (build_transaction([build_tagged_record(14, b"x", HLL=60_000, VLL=60_000)]), "too large"),
        (build_transaction([build_tagged_record(14, b"x", HLL="wide")]), "field 14.006 is 'wide'"),
    ],
    ids=range(6),
)
def test_unreadable_record_error_names_cause(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"record .*{message}"):
        imread(path)


@pytest.mark.parametrize(("position", "stored_position"), [(None, 0), (7, 7), (12, 6), (19, 0)])
def test_written_iso_record_follows_the_field_table(tmp_path, position, stored_position):
    imwrite(tmp_path / "a.iso", RIDGES, dpi=569, finger_position=position)
    content = (tmp_path / "a.iso").read_bytes()
    payload = content[57:]  # The general header has 16 bytes, and a representation header without blocks 41.
    assert content[:57] == (
        b"FIR\x00020\x00"
        + pack_fields((len(content), 4), (1, 2), (0, 1), (1, 1), (len(content) - 16, 4))
        + b"\xff" * 9
        + pack_fields((0, 5), (0, 1), (stored_position, 1), (0, 1), (1, 1), *[(569, 2)] * 4)
        + pack_fields((8, 1), (5, 1), (29, 1), (WIDTH, 2), (HEIGHT, 2), (len(payload), 4))
    )
    assert np.array_equal(imagecodecs.jpeg2k_decode(payload), RIDGES)


@pytest.mark.parametrize("name", ["a.png", "a.TIF", "a.fir"])
@pytest.mark.parametrize("image", [RIDGES, RIDGES.T, RIDGES[:1, :1]], ids=["plain", "transposed", "one-pixel"])
def test_lossless_round_trip(tmp_path, name, image):
    imwrite(tmp_path / name, image, dpi=700)
    (page,) = read_pages(tmp_path / name)
    assert np.array_equal(page.pixels, image) and page.dpi == 700


@pytest.mark.parametrize(
    ("name", "image", "options", "message"),
    [
        ("a.gif", RIDGES, {}, "suffix is '.gif'"),
        ("a.iso", RIDGES, {}, "requires a resolution"),
        ("a.iso", np.zeros((1, 70_000), np.uint8), {"dpi": 500}, "limits each side"),
        ("a.wsq", RIDGES[:40], {}, "WSQ requires sides of 64"),
        ("a.png", RIDGES / 255, {}, "float64"),
        ("a.png", RIDGES[None], {}, "shape"),
        ("a.png", RIDGES, {"dpi": 0}, "dpi is 0"),
    ],
)
def test_invalid_imwrite_arguments_write_nothing(tmp_path, name, image, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        imwrite(tmp_path / name, image, **options)
    assert not any(tmp_path.iterdir())
