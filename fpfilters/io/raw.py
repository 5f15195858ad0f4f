"""Uncompressed pixels: headerless sensor frames, and the raw payloads of interchange records."""

import math
import os
from typing import BinaryIO

import numpy as np

from fpfilters.io.errors import DecodeError, check_image_size
from fpfilters.io.page import Page
from fpfilters.io.samples import reduce_samples

_RGB_BIT_DEPTH = 24


def decode_headerless(file: BinaryIO, width: int, height: int) -> Page:
    """Decode a frame of 8-bit or packed 4-bit pixels. The file's length determines which."""
    check_image_size(width, height)
    byte_count = file.seek(0, os.SEEK_END)
    if byte_count != width * height and byte_count not in _get_packed_lengths(width, height, 4):
        raise DecodeError(
            f"has {byte_count} bytes, but {width}x{height} pixels require {width * height} at 8 bits, "
            f"or {math.ceil(width * height / 2)} at 4 bits"
        )
    file.seek(0)
    return Page(decode_raw(file.read(), width, height, 8 if byte_count == width * height else 4))


def decode_raw(data: bytes | memoryview, width: int, height: int, bit_depth: int) -> np.ndarray:
    """Decode rows of big-endian samples, top row first, to (H, W) uint8.

    The length of `data` determines whether each sample occupies whole bytes, or the samples are bit-packed with the
    most significant bit first. `bit_depth` is 1 to 16 for grayscale, or 24 for RGB.
    """
    check_image_size(width, height)
    if not (1 <= bit_depth <= 16 or bit_depth == _RGB_BIT_DEPTH):
        raise ValueError(f"the bit depth is {bit_depth}, but 1 to 16 or {_RGB_BIT_DEPTH} is required")
    unpacked_length = width * height * math.ceil(bit_depth / 8)
    continuous_length, padded_length = _get_packed_lengths(width, height, bit_depth)
    if len(data) not in (unpacked_length, continuous_length, padded_length):
        raise ValueError(
            f"the image data has {len(data)} bytes, but {width}x{height} {bit_depth}-bit pixels "
            f"require {unpacked_length}"
        )
    if bit_depth == _RGB_BIT_DEPTH:
        return reduce_samples(np.frombuffer(data, np.uint8).reshape(height, width, 3))
    samples: np.ndarray
    if len(data) == unpacked_length:
        samples = np.frombuffer(data, ">u2" if bit_depth > 8 else np.uint8)
    else:
        import imagecodecs

        row_length = 0 if len(data) == continuous_length else width  # 0 means that rows are not padded.
        samples = imagecodecs.packints_decode(data, "u2" if bit_depth > 8 else "u1", bit_depth, runlen=row_length)
    samples = samples[: width * height].reshape(height, width)
    max_value = 2**bit_depth - 1
    is_left_justified = bit_depth % 8 == 0 or samples.max() > max_value  # Some writers use the most significant bits.
    if bit_depth > 8:
        return reduce_samples(samples if is_left_justified else samples << (16 - bit_depth))
    if is_left_justified:
        return samples.copy()
    return np.rint(np.arange(max_value + 1) * (255 / max_value)).astype(np.uint8)[samples]


def _get_packed_lengths(width: int, height: int, bit_depth: int) -> tuple[int, int]:
    """Return the byte count of bit-packed pixels without and with padding of each row to a whole byte."""
    return math.ceil(width * height * bit_depth / 8), height * math.ceil(width * bit_depth / 8)
