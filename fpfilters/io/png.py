"""PNG coding with libpng. Pillow takes 1.6 times as long to decode, and four times as long to encode."""

import struct
import zlib
from contextlib import suppress

import numpy as np

from fpfilters.io.page import CENTIMETERS_PER_INCH

MAX_SIDE = 1_000_000
"""In pixels. libpng neither writes nor reads larger images."""

_HEADER_LENGTH = 33  # Bytes of the signature and the IHDR chunk.
_GRAY_8_BIT_FIELDS = bytes([8, 0, 0, 0, 0])  # The end of IHDR: depth, color type, compression, filter and interlacing.
_CHUNK_OVERHEAD = 12  # Bytes of a chunk's length, type and checksum.
_METER_UNIT = 1


def decode_plain_png(content: bytes) -> np.ndarray | None:
    """Return the samples of an intact, sequential 8-bit gray PNG with no chunk after its image data; else None."""
    import imagecodecs

    header, offset = content[:_HEADER_LENGTH], _HEADER_LENGTH
    data_chunks: list[memoryview] = []
    if header[12:16] != b"IHDR" or header[24:29] != _GRAY_8_BIT_FIELDS:
        return None
    while (chunk_type := content[offset + 4 : offset + 8]) == b"IDAT" or (chunk_type and not data_chunks):
        start, offset = offset, offset + _CHUNK_OVERHEAD + int.from_bytes(content[offset : offset + 4])
        if chunk_type == b"IDAT":  # Other chunks are left out, because libpng logs warnings about them.
            data_chunks.append(memoryview(content)[start:offset])
    if chunk_type == b"IEND" and max(struct.unpack(">II", header[16:24])) <= MAX_SIDE:
        with suppress(imagecodecs.PngError):
            return imagecodecs.png_decode(b"".join([header, *data_chunks, _build_chunk(b"IEND", b"")]))
    return None


def encode_png(pixels: np.ndarray, dpi: float | None, software: str | None) -> bytes:
    """Return the PNG file of (H, W) or (H, W, 3) uint8 `pixels`. The chunks of `dpi` and `software` follow IHDR."""
    import imagecodecs

    if (side := max(pixels.shape)) > MAX_SIDE:
        raise ValueError(f"The image has a side of {side:,} pixels, but the limit for PNG is {MAX_SIDE:,}. Use TIFF.")
    # Run-length coding of the difference to the row above is the fastest setting that suits raw and enhanced prints.
    content = bytes(imagecodecs.png_encode(pixels, level=1, strategy=zlib.Z_RLE, filter=imagecodecs.PNG.FILTER.UP))
    chunks = b""
    if software:
        chunks += _build_chunk(b"tEXt", b"Software\0" + software.encode("latin-1"))
    if dpi:
        pixels_per_meter = round(100 * dpi / CENTIMETERS_PER_INCH)
        chunks += _build_chunk(b"pHYs", struct.pack(">IIB", pixels_per_meter, pixels_per_meter, _METER_UNIT))
    return content[:_HEADER_LENGTH] + chunks + content[_HEADER_LENGTH:]


def _build_chunk(chunk_type: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)
