"""Builders of interchange records. They follow the standards' field tables and share no code with the library."""

import io

import nistitl
import numpy as np
import pytest
from PIL import Image

from fpfilters.io import open_pages

_Y, _X = np.indices((72, 90))
RIDGES = np.rint(127.5 + 127.5 * np.cos(np.hypot(_X - 30, _Y + 20) * 2 * np.pi / 9)).astype(np.uint8)
HEIGHT, WIDTH = RIDGES.shape


def read_pages(path, **options):
    with open_pages(path, **options) as pages:
        return [pages.read(index) for index in range(len(pages))]


def encode_payload(pixels, codec):
    if codec == "raw":
        return pixels.tobytes()
    if codec == "WSQ":
        return pytest.importorskip("_wsq").compress(pixels.tobytes(), *pixels.shape, 0)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, codec)
    return buffer.getvalue()


def pack_fields(*fields):
    """Concatenate (value, byte count) pairs as big-endian integers."""
    return b"".join(value.to_bytes(byte_count) for value, byte_count in fields)


def build_iso_2005(payloads, *, compression=0, bit_depth=8, scale_units=1, resolution=500, is_incits_381=False):
    """One finger, the left index finger, with a view for each payload."""
    views = b"".join(
        pack_fields((14 + len(payload), 4), (7, 1), (len(payloads), 1), (view_number, 1), (80, 1), (0, 1))
        + pack_fields((WIDTH, 2), (HEIGHT, 2), (0, 1))
        + payload
        for view_number, payload in enumerate(payloads, 1)
    )
    header = pack_fields((0x00310001, 4)) if is_incits_381 else b""
    header += pack_fields((0, 2), (31, 2), (1, 1), (scale_units, 1), (2000, 2), (2000, 2))
    header += pack_fields((resolution, 2), (resolution, 2), (bit_depth, 1), (compression, 1), (0, 2))
    return b"FIR\x00010\x00" + pack_fields((14 + len(header) + len(views), 6)) + header + views


def build_iso_2011(payloads, *, compression=0, bit_depth=8, scale_units=1, resolution=500, has_optional_blocks=True):
    """A representation for each payload, with positions 1, 2, ..."""
    representations = b""
    for position, payload in enumerate(payloads, 1):
        body = pack_fields((2024, 2), (5, 1), (17, 1), (12, 1), (0, 1), (0, 1), (0, 2), (0, 1), (0, 2), (0, 2))
        if has_optional_blocks:  # Two quality blocks and one certification block.
            body += b"\x02" + 2 * pack_fields((80, 1), (15, 2), (14205, 2)) + b"\x01" + pack_fields((64, 2), (1, 1))
        else:
            body += b"\x00"
        body += pack_fields((position, 1), (0, 1), (scale_units, 1), (2000, 2), (2000, 2), *[(resolution, 2)] * 2)
        body += pack_fields((bit_depth, 1), (compression, 1), (0, 1), (WIDTH, 2), (HEIGHT, 2), (len(payload), 4))
        body += payload + (pack_fields((3, 2), (11, 2)) + b"comment" if has_optional_blocks else b"")
        representations += pack_fields((4 + len(body), 4)) + body
    counts = pack_fields((len(payloads), 2), (has_optional_blocks, 1), (len(payloads), 1))
    return b"FIR\x00020\x00" + pack_fields((16 + len(representations), 4)) + counts + representations


def build_type_4(payload, *, compression=0, position=3, has_native_resolution=False):
    record = nistitl.BinaryRecord(4)
    header = pack_fields((1, 1), (position, 1), *[(255, 1)] * 5, (has_native_resolution, 1), (WIDTH, 2), (HEIGHT, 2))
    record.value = header + bytes([compression]) + payload
    return record


def build_tagged_record(record_type, payload, **fields):
    """`fields` are named by their mnemonics in the standard, which nistitl maps to field numbers."""
    record = nistitl.AsciiRecord(record_type)
    defaults = {"HLL": WIDTH, "VLL": HEIGHT, "SLC": 1, "THPS": 500, "TVPS": 500, "CGA": "NONE", "BPX": 8, "FGP": 2}
    for mnemonic, value in (defaults | fields if record_type in (13, 14, 15) else fields).items():
        setattr(record, mnemonic, value)
    if payload is not None:
        record.DATA = payload
    return record


def build_transaction(records, **header_fields):
    message = nistitl.Message()
    message.TOT = "TEST"
    for mnemonic, value in ({"DAT": "20240517", "TCN": "1"} | header_fields).items():
        setattr(message[0], mnemonic, value)
    for record_id, record in enumerate([nistitl.AsciiRecord(2), *records]):
        record.IDC = record_id
        message += record
    return message.NIST
