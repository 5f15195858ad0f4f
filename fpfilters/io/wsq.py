"""WSQ (FBI IAFIS-IC-0110) through the NBIS codec in the `wsq` package.

The package's extension module is called directly. Its Pillow plug-in fails under Pillow 13, ignores the resolution,
and registers itself globally.
"""

import re
import struct
from types import ModuleType

import numpy as np

from fpfilters.io.errors import check_image_size
from fpfilters.io.page import Page
from fpfilters.io.wsq_segments import (
    COMMENT,
    FRAME_HEADER,
    START_OF_IMAGE,
    Segment,
    check_segments,
    join_segments,
    split_segments,
)

SIGNATURE = START_OF_IMAGE

# Below these sides in pixels, a subband of the five-level wavelet transform is too small for the codec to decode, or
# to estimate its variance. The codec then returns wrong pixels instead of an error.
_MIN_DECODED_SIDE, _MIN_ENCODED_SIDE = 33, 64
_MAX_SIDE = 65_535
_PPI_PATTERN = re.compile(rb"^PPI[ \t]+(-?\d{1,9})", re.MULTILINE)


def decode_wsq(content: bytes) -> Page:
    """Decode an image, with the resolution in the PPI field of its NISTCOM comment."""
    all_segments = list(split_segments(content))
    # Comments are not passed on, because the codec rejects a NISTCOM comment that has no PPI field.
    segments = [segment for segment in all_segments if segment.marker != COMMENT]
    check_segments(segments)
    (frame_header,) = (segment.parameters for segment in segments if segment.marker == FRAME_HEADER)
    height, width = struct.unpack_from(">2xHH", frame_header)
    check_image_size(width, height)
    _check_sides(width, height, _MIN_DECODED_SIDE)
    data = import_codec().decompress(join_segments(segments))[0]
    return Page(np.frombuffer(data, np.uint8).reshape(height, width).copy(), _find_dpi(all_segments))


def _find_dpi(segments: list[Segment]) -> float | None:
    for marker, text, _ in segments:
        if marker == COMMENT and text.startswith(b"NIST_COM") and (match := _PPI_PATTERN.search(text)):
            return float(match[1]) if int(match[1]) > 0 else None
    return None


def encode_wsq(pixels: np.ndarray, dpi: float | None, comment: str | None) -> bytes:
    """Encode (H, W) uint8 at 0.75 bits per pixel, the FBI's bit rate for a compression ratio of about 15."""
    height, width = pixels.shape
    _check_sides(width, height, _MIN_ENCODED_SIDE)
    nistcom, *segments = split_segments(import_codec().compress(pixels.tobytes(), height, width, 0))
    # The codec always states 500 ppi. NISTCOM uses -1 for an unknown resolution.
    comments = [Segment(COMMENT, _PPI_PATTERN.sub(b"PPI %d" % round(dpi or -1), nistcom.parameters))]
    if comment:
        comments.append(Segment(COMMENT, comment.encode("ascii")))
    return join_segments(comments + segments)


def import_codec() -> ModuleType:
    try:
        import _wsq
    except ImportError as error:  # Its wheels cover only x86-64, so fpfilters does not require it elsewhere.
        raise ImportError("WSQ requires the wsq package: run `pip install wsq`.") from error
    return _wsq


def _check_sides(width: int, height: int, min_side: int) -> None:
    if not all(min_side <= side <= _MAX_SIDE for side in (width, height)):
        raise ValueError(f"the image is {width}x{height}, but WSQ requires sides of {min_side} to {_MAX_SIDE} pixels.")
