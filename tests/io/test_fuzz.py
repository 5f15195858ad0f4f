"""Seeded fuzzing of the parsers: a damaged file gives pixels or an `ImageFileError`, with bounded work and memory."""

import io
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

from fpfilters.io import ImageFileError, open_pages
from tests.io.builders import (
    RIDGES,
    build_iso_2005,
    build_iso_2011,
    build_tagged_record,
    build_transaction,
    build_type_4,
    encode_payload,
)

MUTATION_COUNT = 400
MAX_PIXEL_COUNT = 200_000
MAX_ALLOCATED_BYTES = 8_000_000
PNG = encode_payload(RIDGES // 128 * 255, "PNG")
PACKED = np.packbits(RIDGES > 127).tobytes()


def build_tiff():
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        writer.write(RIDGES[:6, :6], resolution=(500, 500))
        writer.write(RIDGES[:6, :6] > 127, subfiletype=4, photometric="mask")
        writer.write(np.dstack([RIDGES[:4, :5] * np.uint16(16)] * 3), photometric="rgb")
    return buffer.getvalue()


BUILDERS = {
    "iso-2005": lambda: build_iso_2005([PACKED, PACKED], compression=1, bit_depth=1),
    "iso-2011": lambda: build_iso_2011([PNG, PNG], compression=6),
    "ansi-nist": lambda: build_transaction(
        [build_type_4(PNG, compression=6, has_native_resolution=True), build_tagged_record(14, PACKED, BPX=1)]
    ),
    "wsq": lambda: encode_payload(RIDGES, "WSQ"),
    "tiff": build_tiff,
}


def mutate_content(content, generator):
    """Overwrite, delete, insert or truncate at up to three offsets, half of them in the first 100 bytes."""
    mutated = bytearray(content)
    for _ in range(generator.integers(1, 4)):
        offset = generator.integers(min(100, len(content)) if generator.random() < 0.5 else len(content))
        length = int(generator.integers(1, 5))
        values = generator.bytes(length), bytes(length), b"\xff" * length, b"9" * length, b"\x1c\x1d\x1e\x1f"[-length:]
        replaced_length = generator.choice([length, 0, 2 * length, len(content)], p=[0.8, 0.08, 0.08, 0.04])
        mutated[offset : offset + replaced_length] = values[generator.integers(len(values))]
    return mutated


def read_all_pages(path):
    """Return the number of pages decoded, and the error messages."""
    decoded_count, messages = 0, []
    try:
        with open_pages(path) as pages:
            assert 1 <= len(pages) <= 8
            for index in range(len(pages)):
                try:
                    pixels = pages.read(index).pixels
                except ImageFileError as error:
                    messages.append(str(error))
                else:
                    assert pixels.dtype == np.uint8 and pixels.ndim == 2 and 0 < pixels.size <= MAX_PIXEL_COUNT
                    decoded_count += 1
    except ImageFileError as error:
        messages.append(str(error))
    return decoded_count, messages


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file_format", BUILDERS)
def test_damaged_file_gives_pixels_or_a_named_error(tmp_path, monkeypatch, file_format):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", MAX_PIXEL_COUNT // 2)
    path, content, generator = tmp_path / "damaged", BUILDERS[file_format](), np.random.default_rng(0)
    path.write_bytes(content)
    assert not read_all_pages(path)[1]
    outcomes = []
    tracemalloc.start()
    try:
        for _ in range(MUTATION_COUNT):
            path.write_bytes(mutate_content(content, generator))
            outcomes.append(read_all_pages(path))
        assert tracemalloc.get_traced_memory()[1] < MAX_ALLOCATED_BYTES
    finally:
        tracemalloc.stop()
    messages = [message for _, page_messages in outcomes for message in page_messages]
    assert messages and any(decoded_count for decoded_count, _ in outcomes)
    assert all(message.startswith(f"{path} ") for message in messages)


@pytest.mark.parametrize("file_format", ["iso-2005", "iso-2011", "ansi-nist", "wsq"])
def test_truncation_is_always_reported(tmp_path, file_format):
    content = BUILDERS[file_format]()
    for length in range(0, len(content) - 11, 7):  # The 2011 record ends with an 11-byte comment, which is not read.
        (tmp_path / "truncated").write_bytes(content[:length])
        assert read_all_pages(tmp_path / "truncated")[1], length
