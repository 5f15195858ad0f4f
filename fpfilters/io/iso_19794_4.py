"""ISO/IEC 19794-4 finger image records. All fields are big-endian.

The 2005 edition (version "010"), with its variant ANSI INCITS 381-2004, and the 2011 edition (version "020") are read.
The 2011 edition is written.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from fpfilters.io.embedded_image import PIXELS_PER_INCH, EmbeddedImage, convert_to_dpi
from fpfilters.io.page import PageDecoder

SIGNATURE = b"FIR\0"
OTHER_PART_SIGNATURES = (b"FMR\0", b"FAC\0", b"IIR\0")
"""Minutiae, face and iris records of ISO/IEC 19794, whose files have the same suffix."""

_VERSION_2005, _VERSION_2011 = b"010\0", b"020\0"
_RAW_COMPRESSIONS = (0, 1)  # Without and with bit packing.
_LOSSLESS_JPEG_2000 = 5
_UNKNOWN_IMPRESSION_TYPE = 29
_UNKNOWN_CAPTURE_TIME = b"\xff" * 9
_MAX_SIDE = 65_535
_VALID_POSITIONS = frozenset([*range(11), *range(13, 16), *range(20, 37), *range(40, 51)])
PLAIN_THUMB_POSITIONS = {11: 1, 12: 6}  # ANSI/NIST-ITL has separate codes for plain impressions of the thumbs.

# 2005. Signature, version and record length; INCITS 381 follows them with a product identifier.
_PREFIX_LENGTH_2005, _PRODUCT_IDENTIFIER_LENGTH = 14, 4
# Device and acquisition level (skipped), finger count, scale units, scan resolution (skipped), image resolution,
# bit depth, compression, reserved.
_HEADER_2005 = struct.Struct(">4xBB4xHHBBH")
# Length, position, view count, view number, quality and impression type (all four skipped), width, height.
_VIEW_HEADER_2005 = struct.Struct(">IB4xHHx")

# 2011. Signature, version, record length, representation count, certification flag, distinct position count.
_HEADER_2011 = struct.Struct(">4s4sIHBB")
# Representation length, capture time, device technology, vendor and type (all three skipped), quality block count.
_CAPTURE_FIELDS = struct.Struct(">I9s5xB")
_BLOCK_COUNT = struct.Struct(">B")
_QUALITY_BLOCK_LENGTH, _CERTIFICATION_BLOCK_LENGTH = 5, 3
# Position, representation number, scale units, scan resolution (x, y), image resolution (x, y), bit depth,
# compression, impression type, width, height, payload length.
_IMAGE_FIELDS = struct.Struct(">BBBHHHHBBBHHI")


def is_other_biometric_record(path: Path) -> bool:
    """Whether the file starts with one of `OTHER_PART_SIGNATURES`."""
    with suppress(OSError):
        if path.is_file():  # Opening a FIFO would block.
            with path.open("rb") as file:
                return file.read(len(SIGNATURE)) in OTHER_PART_SIGNATURES
    return False


def find_iso_pages(content: memoryview) -> Iterator[PageDecoder]:
    """Yield a decoder for each image in the record."""
    version = bytes(content[4:8])
    if version not in (_VERSION_2005, _VERSION_2011):
        raise ValueError(f"the ISO/IEC 19794-4 version is {version!r}, but 010 (2005) or 020 (2011) is required")
    for image in _parse_2005(content) if version == _VERSION_2005 else _parse_2011(content):
        yield image.decode


def _parse_2005(content: memoryview) -> Iterator[EmbeddedImage]:
    record_length = int.from_bytes(content[8:_PREFIX_LENGTH_2005])
    offset = _PREFIX_LENGTH_2005
    # The reserved field is zero in both variants. In INCITS 381 the vertical resolution is at its ISO offset.
    if _unpack_fields(_HEADER_2005, content, offset)[-1] and content[34:36] == b"\0\0":
        offset += _PRODUCT_IDENTIFIER_LENGTH
    finger_count, scale_units, *resolutions, bit_depth, compression, _ = _unpack_fields(_HEADER_2005, content, offset)
    offset += _HEADER_2005.size
    view_count = 0
    while view_count < finger_count or offset < record_length:  # A finger can have several views.
        length, position, width, height = _unpack_fields(_VIEW_HEADER_2005, content, offset)
        if length <= _VIEW_HEADER_2005.size:
            raise ValueError(f"the finger view at byte {offset} has a length of {length}")
        yield EmbeddedImage(
            payload=_slice_content(content, offset + _VIEW_HEADER_2005.size, length - _VIEW_HEADER_2005.size),
            is_compressed=compression not in _RAW_COMPRESSIONS,
            width=width,
            height=height,
            bit_depth=bit_depth,
            dpi=convert_to_dpi(scale_units, *resolutions),
            finger_position=position,
        )
        offset += length
        view_count += 1


def _parse_2011(content: memoryview) -> Iterator[EmbeddedImage]:
    _, _, _, representation_count, has_certifications, _ = _unpack_fields(_HEADER_2011, content, 0)
    start = _HEADER_2011.size
    for _ in range(representation_count):
        length, _, quality_block_count = _unpack_fields(_CAPTURE_FIELDS, content, start)
        offset = start + _CAPTURE_FIELDS.size + quality_block_count * _QUALITY_BLOCK_LENGTH
        if has_certifications:
            (certification_count,) = _unpack_fields(_BLOCK_COUNT, content, offset)
            offset += _BLOCK_COUNT.size + certification_count * _CERTIFICATION_BLOCK_LENGTH
        fields = _unpack_fields(_IMAGE_FIELDS, content, offset)
        position, _, scale_units, _, _, *resolutions, bit_depth, compression, _, width, height, payload_length = fields
        offset += _IMAGE_FIELDS.size
        yield EmbeddedImage(
            payload=_slice_content(content, offset, payload_length),
            is_compressed=compression not in _RAW_COMPRESSIONS,
            width=width,
            height=height,
            bit_depth=bit_depth,
            dpi=convert_to_dpi(scale_units, *resolutions),
            finger_position=position,
        )
        start = max(start + length, offset + payload_length)  # Extended data blocks may follow the payload.


def _slice_content(content: memoryview, offset: int, length: int) -> memoryview:
    if offset + length > len(content):
        raise ValueError(f"the record is truncated: it has {len(content):,} bytes, but requires {offset + length:,}")
    return content[offset : offset + length]


def _unpack_fields(layout: struct.Struct, content: memoryview, offset: int) -> tuple:
    return layout.unpack(_slice_content(content, offset, layout.size))


def encode_iso_record(pixels: np.ndarray, dpi: float | None, finger_position: int | None, comment: str | None) -> bytes:
    """Encode (H, W) uint8 as a 2011 record with one representation in lossless JPEG 2000.

    A position that the standard does not define is written as 0 (unknown). `comment` goes into the payload's header.
    """
    height, width = pixels.shape
    if dpi is None:
        raise ValueError("dpi is None, but an ISO/IEC 19794-4 record requires a resolution.")
    if max(height, width) > _MAX_SIDE:
        raise ValueError(f"the image is {width}x{height}, but ISO/IEC 19794-4 limits each side to {_MAX_SIDE} pixels.")
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG2000", irreversible=False, comment=comment)
    payload = buffer.getvalue()
    position = PLAIN_THUMB_POSITIONS.get(finger_position or 0, finger_position)
    image_fields = _IMAGE_FIELDS.pack(
        *(position if position in _VALID_POSITIONS else 0, 0, PIXELS_PER_INCH, *[round(dpi)] * 4),
        *(8, _LOSSLESS_JPEG_2000, _UNKNOWN_IMPRESSION_TYPE, width, height, len(payload)),
    )
    length = _CAPTURE_FIELDS.size + len(image_fields) + len(payload)
    header = _HEADER_2011.pack(SIGNATURE, _VERSION_2011, _HEADER_2011.size + length, 1, 0, 1)
    return header + _CAPTURE_FIELDS.pack(length, _UNKNOWN_CAPTURE_TIME, 0) + image_fields + payload
