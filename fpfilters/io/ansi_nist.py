"""ANSI/NIST-ITL transactions in the traditional encoding: the images of record types 4, 13, 14 and 15.

The Type-1 record lists the types of the records that follow. Types 3 to 8 are binary and start with a 4-byte length.
The others consist of fields of the form TYPE.NUMBER:VALUE, of which the first is the length.
"""

import re
import struct
from collections.abc import Iterator
from functools import partial

from fpfilters.io.embedded_image import EmbeddedImage, convert_to_dpi
from fpfilters.io.page import Page, PageDecoder

SIGNATURE_PATTERN = re.compile(rb"0*1\.0*1:")

_BINARY_TYPES = range(3, 9)
_BINARY_IMAGE_TYPE = 4
_TAGGED_IMAGE_TYPES = (13, 14, 15)  # Latent, fingerprint and palm images.

_LENGTH_PATTERN = re.compile(rb"(\d{1,9})\.0{0,8}1:(\d{1,20})[\x1c\x1d]")
_TAG_PATTERN = re.compile(rb"\d{1,9}\.(\d{1,9}):")
_FIELD_END_PATTERN = re.compile(rb"[\x1c\x1d]")  # FS ends a record, and GS a field.
_SUBFIELD_SEPARATOR, _ITEM_SEPARATOR = b"\x1e", b"\x1f"

# Field numbers of the Type-1 record, and of the tagged image records.
_CONTENT, _NATIVE_RESOLUTION, _NOMINAL_RESOLUTION = 3, 11, 12
_WIDTH, _HEIGHT, _SCALE_UNITS, _X_RESOLUTION, _Y_RESOLUTION, _COMPRESSION, _BIT_DEPTH, _POSITION = range(6, 14)
_IMAGE_DATA = 999

# Length, IDC and impression type (all three skipped), the most probable of six positions, whether the resolution is
# the transaction's native one, width, height, compression.
_TYPE_4_HEADER = struct.Struct(">6xB5xBHHB")
_TYPE_4_DEFAULT_DPI = 500.0
_UNUSED_POSITION = 255
_MILLIMETERS_PER_INCH = 25.4

type _Fields = dict[int, memoryview]


def find_ansi_nist_pages(content: memoryview) -> Iterator[PageDecoder]:
    """Yield a decoder for each fingerprint, latent and palm image in the transaction."""
    header_record = _slice_record(content, 0, 1)
    header_fields = _parse_fields(header_record)
    offset = len(header_record)
    if _CONTENT not in header_fields:
        raise ValueError("the Type-1 record has no list of records (field 1.003)")
    entries = iter(bytes(header_fields[_CONTENT]).split(_SUBFIELD_SEPARATOR)[1:])
    while True:
        # A tagged record states its own type, so it is read even if the list omits it or is out of order.
        entry = next(entries, None)
        if match := _LENGTH_PATTERN.match(content, offset):
            record_type = int(match[1])
        elif entry:
            record_type = _parse_integer(entry.partition(_ITEM_SEPARATOR)[0], "a record type in field 1.003")
        else:
            return
        record = _slice_record(content, offset, record_type)
        offset += len(record)
        # A record for a finger that is amputated or could not be captured has no image data.
        if record_type == _BINARY_IMAGE_TYPE and len(record) > _TYPE_4_HEADER.size:
            yield partial(_decode_type_4, record, header_fields)
        elif record_type in _TAGGED_IMAGE_TYPES and _has_image_data(record):
            yield partial(_decode_tagged_record, record, record_type)


def _slice_record(content: memoryview, offset: int, record_type: int) -> memoryview:
    description = f"the Type-{record_type} record at byte {offset:,}"
    if record_type in _BINARY_TYPES:
        length = int.from_bytes(content[offset : offset + 4])
    else:
        match = _LENGTH_PATTERN.match(content, offset)
        length = int(match[2]) if match else 0
    if offset + max(length, 4) > len(content):
        raise ValueError(f"{description} is truncated")
    if length <= 4:
        raise ValueError(f"{description} has no valid length field")
    return content[offset : offset + length]


def _parse_fields(record: memoryview) -> _Fields:
    """Map field numbers to values. Image data is the last field, and may contain separator bytes."""
    fields, offset = {}, 0
    while offset < len(record) - 1:  # The last byte is the record's terminator.
        tag = _TAG_PATTERN.match(record, offset)
        if not tag:
            raise ValueError(f"a record has no field tag at its byte {offset:,}")
        separator = None if int(tag[1]) == _IMAGE_DATA else _FIELD_END_PATTERN.search(record, tag.end())
        end = separator.start() if separator else len(record) - 1
        fields[int(tag[1])] = record[tag.end() : end]
        offset = end + 1
    return fields


def _has_image_data(record: memoryview) -> bool:
    """A malformed record counts as an image, so that it is reported as a failed page and later records are read."""
    try:
        return bool(_parse_fields(record).get(_IMAGE_DATA))
    except ValueError:
        return True


def _decode_type_4(record: memoryview, header_fields: _Fields) -> Page:
    position, has_native_resolution, width, height, compression = _TYPE_4_HEADER.unpack_from(record)
    return EmbeddedImage(
        payload=record[_TYPE_4_HEADER.size :],
        is_compressed=compression != 0,
        width=width,
        height=height,
        bit_depth=8,
        dpi=_get_transaction_dpi(header_fields) if has_native_resolution else _TYPE_4_DEFAULT_DPI,
        finger_position=None if position == _UNUSED_POSITION else position,
    ).decode()


def _get_transaction_dpi(header_fields: _Fields) -> float | None:
    """Return the transmitted resolution, or else the scanner's. Both are in pixels per millimeter; 00.00 is unset."""
    for number in _NOMINAL_RESOLUTION, _NATIVE_RESOLUTION:
        match = re.fullmatch(rb"\d{1,4}(\.\d*)?", header_fields.get(number, b""))
        if match and (dpi := round(float(match[0]) * _MILLIMETERS_PER_INCH)):
            return float(dpi)
    return None


def _decode_tagged_record(record: memoryview, record_type: int) -> Page:
    fields = _parse_fields(record)

    def get_integer(number: int, default: int = 0) -> int:
        value = bytes(fields.get(number, b"")).partition(_SUBFIELD_SEPARATOR)[0]
        return _parse_integer(value, f"field {record_type}.{number:03}") if value else default

    return EmbeddedImage(
        payload=fields[_IMAGE_DATA],
        is_compressed=bytes(fields.get(_COMPRESSION, b"NONE")).strip().upper() not in (b"NONE", b"0"),
        width=get_integer(_WIDTH),
        height=get_integer(_HEIGHT),
        bit_depth=get_integer(_BIT_DEPTH, default=8),
        dpi=convert_to_dpi(get_integer(_SCALE_UNITS), get_integer(_X_RESOLUTION), get_integer(_Y_RESOLUTION)),
        finger_position=get_integer(_POSITION) if fields.get(_POSITION) else None,
    ).decode()


def _parse_integer(value: bytes, description: str) -> int:
    match = re.fullmatch(rb"\s*(\d{1,9})(\.0*)?\s*", value)
    if not match:
        raise ValueError(f"{description} is {value[:20].decode('latin-1')!r}, but an integer is required")
    return int(match[1])
