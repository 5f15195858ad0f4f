"""The marker segments of a WSQ stream, and their validation.

The NBIS decoder trusts its input: one flipped bit can crash the process. `check_segments` rejects such streams first.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

START_OF_IMAGE, END_OF_IMAGE = b"\xff\xa0", b"\xff\xa1"
FRAME_HEADER, _BLOCK, _TRANSFORM_TABLE, _QUANTIZATION_TABLE, _HUFFMAN_TABLES, _, COMMENT = range(0xA2, 0xA9)

_PARAMETER_LENGTHS = {FRAME_HEADER: 15, _BLOCK: 1, _QUANTIZATION_TABLE: 387}
_MAX_BLOCK_COUNT = 64  # One for each subband.
_MAX_FILTER_LENGTH = 32
_BYTES_PER_FILTER_COEFFICIENT = 6
_HUFFMAN_TABLE_COUNT = 8
_MAX_CODE_LENGTH = 16
# Bits that follow the symbols for large positive and negative coefficients, and for long runs of zeros.
_EXTRA_BIT_COUNTS = {101: 8, 102: 8, 103: 16, 104: 16, 105: 8, 106: 16}
_MARKER_PATTERN = re.compile(rb"\xff[^\x00]")  # Entropy-coded data escapes 0xFF as 0xFF 0x00.


class Segment(NamedTuple):
    marker: int
    parameters: bytes
    coded_data: bytes = b""
    """The entropy-coded data that follows a block header."""


def split_segments(content: bytes) -> Iterator[Segment]:
    """Yield the segments between the start and end markers."""
    start = len(START_OF_IMAGE)
    while content[start : start + 2] != END_OF_IMAGE:
        parameters_end = end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        if max(end, start + 4) > len(content):
            raise ValueError("the WSQ data is truncated")
        marker = content[start + 1]
        if content[start] != 0xFF or not FRAME_HEADER <= marker <= COMMENT or end < start + 4:
            raise ValueError(f"the WSQ data has an invalid segment at byte {start:,}")
        if marker == _BLOCK:
            next_marker = _MARKER_PATTERN.search(content, end)
            end = next_marker.start() if next_marker else len(content)
        yield Segment(marker, content[start + 4 : parameters_end], content[parameters_end:end])
        start = end


def join_segments(segments: Sequence[Segment]) -> bytes:
    parts = (
        struct.pack(">BBH", 0xFF, marker, len(parameters) + 2) + parameters + coded_data
        for marker, parameters, coded_data in segments
    )
    return b"".join([START_OF_IMAGE, *parts, END_OF_IMAGE])


def check_segments(segments: Sequence[Segment]) -> None:
    """Raise ValueError unless the stream has one frame, complete tables, and only valid Huffman codes."""
    markers = [segment.marker for segment in segments]
    if markers.count(FRAME_HEADER) != 1 or not {_TRANSFORM_TABLE, _QUANTIZATION_TABLE, _BLOCK} <= set(markers):
        raise ValueError("the WSQ data lacks a frame header, a table or the coded image")
    if markers.count(_BLOCK) > _MAX_BLOCK_COUNT:
        raise ValueError(f"the WSQ data has {markers.count(_BLOCK):,} blocks")
    huffman_tables: dict[int, bytes] = {}
    for marker, parameters, coded_data in segments:
        expected_length = _PARAMETER_LENGTHS.get(marker, len(parameters))
        if marker == _TRANSFORM_TABLE:
            expected_length = _get_transform_table_length(parameters)
        if len(parameters) != expected_length:
            raise ValueError(f"the WSQ segment FF{marker:02X} has {len(parameters)} bytes, not {expected_length}")
        if marker == _HUFFMAN_TABLES:
            huffman_tables.update(_split_huffman_tables(parameters))
        elif marker == _BLOCK:
            if parameters[0] not in huffman_tables:
                raise ValueError(f"the WSQ data refers to the undefined Huffman table {parameters[0]}")
            _check_coded_data(coded_data, _build_length_lookup(huffman_tables[parameters[0]]))


def _get_transform_table_length(parameters: bytes) -> int:
    """The table holds the lengths of two symmetric filters, and then half of each filter's coefficients."""
    filter_lengths = parameters[:2].ljust(2, b"\0")
    if not all(1 <= length <= _MAX_FILTER_LENGTH for length in filter_lengths):
        raise ValueError(f"the WSQ filters have lengths {list(filter_lengths)}")
    return 2 + _BYTES_PER_FILTER_COEFFICIENT * sum((length + 1) // 2 for length in filter_lengths)


def _split_huffman_tables(parameters: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield (table index, table). A table is the number of codes of each length, followed by the symbols."""
    start = 0
    while start < len(parameters):
        end = start + 1 + _MAX_CODE_LENGTH + sum(parameters[start + 1 : start + 1 + _MAX_CODE_LENGTH])
        if parameters[start] >= _HUFFMAN_TABLE_COUNT or end > len(parameters):
            raise ValueError("the WSQ data has an invalid Huffman table")
        yield parameters[start], parameters[start + 1 : end]
        start = end


def _build_length_lookup(table: bytes) -> np.ndarray:
    """Map each 16-bit prefix to (code length, number of extra bits); to (0, 0) if no code starts it."""
    code_lengths = np.repeat(np.arange(1, _MAX_CODE_LENGTH + 1), list(table[:_MAX_CODE_LENGTH]))
    extra_bit_counts = [_EXTRA_BIT_COUNTS.get(symbol, 0) for symbol in table[_MAX_CODE_LENGTH:]]
    prefix_counts = 1 << (_MAX_CODE_LENGTH - code_lengths)
    if prefix_counts.sum() > 1 << _MAX_CODE_LENGTH:
        raise ValueError("the WSQ data has a Huffman table with too many codes")
    lookup = np.zeros((1 << _MAX_CODE_LENGTH, 2), np.uint8)
    lookup[: prefix_counts.sum()] = np.repeat(np.column_stack([code_lengths, extra_bit_counts]), prefix_counts, axis=0)
    return lookup


def _check_coded_data(coded_data: bytes, length_lookup: np.ndarray) -> None:
    """Walk a block symbol by symbol. Only padding, which is an incomplete code, may remain at its end."""
    data = np.frombuffer(coded_data.replace(b"\xff\x00", b"\xff") + b"\xff\xff\xff", np.uint8).astype(np.uint32)
    windows = data[:-2] << 16 | data[1:-1] << 8 | data[2:]
    symbol_lengths = length_lookup.sum(axis=1, dtype=np.uint8)
    # The length in bits of the symbol that would start at each bit position.
    steps = np.column_stack([symbol_lengths[windows >> (8 - bit) & 0xFFFF] for bit in range(8)]).tobytes()
    position, bit_count = 0, 8 * (len(data) - 3)
    while (step := steps[position]) and position + step <= bit_count:
        position += step
    code_length = int(length_lookup[windows[position // 8] >> (8 - position % 8) & 0xFFFF, 0])
    if bit_count - position >= (code_length or _MAX_CODE_LENGTH):
        raise ValueError("the WSQ data has an invalid Huffman code")
