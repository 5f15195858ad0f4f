"""Template formats: ISO/IEC 19794-2:2005, ANSI INCITS 378-2004 and NBIS .xyt.

The two binary records differ in their header and angle unit only. They are big-endian, have the origin at the top left,
and measure angles counterclockwise.
"""

import struct
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fpfilters import validation
from fpfilters.ridges.resolution import REFERENCE_DPI

if TYPE_CHECKING:
    from fpfilters.minutiae.template import Minutiae

MAX_MINUTIA_COUNT = 255
MAX_FINGER_POSITION = 10

_SIGNATURE = b"FMR\0 20\0"
_COORDINATE_BITS = 14
_CENTIMETERS_PER_INCH = 2.54
# Capture device, width, height, resolution (x, y) in pixels per centimeter, view count, reserved. Then the one view:
# finger position, view number and impression type (0: live-scan plain), finger quality, minutia count.
_IMAGE_FIELDS = struct.Struct(">2xHHHHBxBxBB")
_MINUTIA = np.dtype([("type_and_x", ">u2"), ("y", ">u2"), ("angle", "u1"), ("quality", "u1")])
_NO_EXTENDED_DATA = bytes(2)  # Readers disagree on whether the length of an extended data area includes its header.
_UNKNOWN_PRODUCT = 0x0103_0000  # The CBEFF owner "vendor unknown". ANSI 378 does not permit owner 0.


class RecordFormat(NamedTuple):
    length_field: struct.Struct
    product_identifier: bytes
    angle_steps: int
    """Angle units per revolution."""


ISO_19794_2 = RecordFormat(struct.Struct(">I"), b"", 256)
ANSI_378 = RecordFormat(struct.Struct(">H"), _UNKNOWN_PRODUCT.to_bytes(4), 180)


def _round_to_int(values: np.ndarray) -> np.ndarray:
    return np.rint(values).astype(int)


def _compute_qualities(minutiae: "Minutiae") -> np.ndarray:
    """Return 1 to 100, because 0 means that no quality is reported."""
    return _round_to_int(100 * minutiae.confidence).clip(1, 100)


def encode_record(minutiae: "Minutiae", record_format: RecordFormat, finger_position: int) -> bytes:
    """Return a record with one finger view."""
    if validation.check_number(finger_position, "finger_position", 0, MAX_FINGER_POSITION) % 1:
        raise ValueError(f"finger_position is {finger_position}, but an integer is needed.")
    height, width = minutiae.image_shape
    if max(height, width) > 1 << _COORDINATE_BITS:
        raise ValueError(
            f"The image has {width} x {height} pixels, but a minutiae record permits {1 << _COORDINATE_BITS} per side."
        )
    minutiae = minutiae[np.sort(np.argsort(-minutiae.confidence, kind="stable")[:MAX_MINUTIA_COUNT])]
    fields, steps = np.zeros(len(minutiae), _MINUTIA), record_format.angle_steps
    fields["type_and_x"] = minutiae.type << _COORDINATE_BITS | _round_to_int(minutiae.x)
    fields["y"] = _round_to_int(minutiae.y)
    fields["angle"] = _round_to_int(minutiae.direction * (-steps / (2 * np.pi))) % steps
    fields["quality"] = _compute_qualities(minutiae)

    resolution = round(minutiae.dpi / _CENTIMETERS_PER_INCH)
    quality = round(fields["quality"].mean()) if len(fields) else 0
    header = _IMAGE_FIELDS.pack(width, height, resolution, resolution, 1, int(finger_position), quality, len(fields))
    body = record_format.product_identifier + header + fields.tobytes() + _NO_EXTENDED_DATA
    length = len(_SIGNATURE) + record_format.length_field.size + len(body)
    return _SIGNATURE + record_format.length_field.pack(length) + body


def format_xyt(minutiae: "Minutiae") -> str:
    """Return lines of x, y, angle and quality in NIST's internal representation.

    Its origin is at the bottom left, and its angles are counterclockwise degrees that point away from the ridge of an
    ending. The file has no resolution, and BOZORTH3 assumes 500 dpi.
    """
    scale = REFERENCE_DPI / minutiae.dpi
    x, y = (minutiae.x + 0.5) * scale - 0.5, (minutiae.image_shape[0] - minutiae.y - 0.5) * scale + 0.5
    angles = _round_to_int(180 - np.degrees(minutiae.direction)) % 360
    rows = np.column_stack([_round_to_int(x), _round_to_int(y), angles, _compute_qualities(minutiae)])
    return "".join(" ".join(map(str, row)) + "\n" for row in rows.tolist())
