"""The pages of a TIFF file. Each is decoded on its own, so a bad page does not affect the others."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO, cast

import numpy as np
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import PREFIXES, ImageFileDirectory_v2, TiffImageFile

from fpfilters.io.errors import check_image_size
from fpfilters.io.page import CENTIMETERS_PER_INCH, Page, PageDecoder, combine_resolutions
from fpfilters.io.raster import apply_orientation, decode_grayscale, ignore_size_warning
from fpfilters.io.samples import reduce_samples

SIGNATURES = tuple(PREFIXES)

_BIG_TIFF_VERSION = 43
_THUMBNAIL_OR_MASK_BITS = 0b101  # Of NewSubfileType.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _TRANSPARENCY_MASK = 0, 1, 2, 4  # Values of PhotometricInterpretation.
_UNITS_PER_INCH = {2: 1, 3: CENTIMETERS_PER_INCH}  # By ResolutionUnit; 1 means that there is no unit.
_SEPARATE_PLANES = 2
_UNASSOCIATED_ALPHA = 2


class _PageView:
    """A file whose header is replaced with `header`. Pillow cannot open a TIFF whose first directory it rejects."""

    def __init__(self, file: BinaryIO, header: bytes) -> None:
        self._file, self._header = file, header

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        position, data = self._file.tell(), self._file.read(size)
        replacement = self._header[position : position + len(data)]
        return replacement + data[len(replacement) :] if replacement else data


def find_tiff_pages(file: BinaryIO) -> Iterator[PageDecoder]:
    """Yield a decoder for each page. Thumbnails and masks are not pages, unless the file has nothing else."""
    file_size = file.seek(0, os.SEEK_END)
    header = _read_header(file)
    offset_size = len(header) // 2  # The header ends with the offset of the first directory.
    offset, visited_offsets = ImageFileDirectory_v2(header).next, set[int]()
    auxiliary_decoder, has_pages = None, False
    while offset and offset not in visited_offsets:
        if offset >= file_size:
            raise ValueError(f"a TIFF directory starts at byte {offset:,}, but the file has {file_size:,} bytes")
        tags = _read_directory(file, offset)
        page_header = header[:offset_size] + offset.to_bytes(offset_size, "little" if header[:2] == b"II" else "big")
        decoder = partial(_decode_page, cast("BinaryIO", _PageView(file, page_header)), tags)
        is_mask = tags.get(Tag.PhotometricInterpretation) == _TRANSPARENCY_MASK
        if is_mask or tags.get(Tag.NewSubfileType, 0) & _THUMBNAIL_OR_MASK_BITS:
            auxiliary_decoder = auxiliary_decoder or decoder
        else:
            has_pages = True
            yield decoder
        visited_offsets.add(offset)
        offset = tags.next
    if auxiliary_decoder and not has_pages:
        yield auxiliary_decoder


def _read_header(file: BinaryIO) -> bytes:
    file.seek(0)
    header = file.read(16)
    return header if _BIG_TIFF_VERSION in header[2:4] else header[:8]


def _read_directory(file: BinaryIO, offset: int) -> ImageFileDirectory_v2:
    tags = ImageFileDirectory_v2(_read_header(file))
    file.seek(offset)
    tags.load(file)
    return tags


def _is_photograph(file: BinaryIO, tags: ImageFileDirectory_v2) -> bool:
    """A camera's resolution tag is unrelated to the scale of its subject."""
    return isinstance(tags.get(IFD.Exif), int) and Tag.FocalLength in _read_directory(file, tags[IFD.Exif])


def _decode_page(file: BinaryIO, tags: ImageFileDirectory_v2) -> Page:
    width, height = tags.get(Tag.ImageWidth, 0), tags.get(Tag.ImageLength, 0)
    check_image_size(width, height)
    photometric = tags.get(Tag.PhotometricInterpretation)
    is_deep = max(tags.get(Tag.BitsPerSample, (1,))) > 8
    file.seek(0)
    if is_deep and photometric in (_BLACK_IS_ZERO, _RGB) and 2 <= tags.get(Tag.SamplesPerPixel, 1) <= 4:
        pixels = apply_orientation(reduce_samples(_decode_deep_color(file, tags)), tags.get(Tag.Orientation, 1))
    else:
        with ignore_size_warning():
            pixels = decode_grayscale(TiffImageFile(file))
        if is_deep and photometric == _WHITE_IS_ZERO:  # Pillow inverts only up to 8 bits.
            pixels = 255 - pixels
    units_per_inch = _UNITS_PER_INCH.get(tags.get(Tag.ResolutionUnit, 2), 0)
    x_dpi, y_dpi = (float(tags.get(tag, 0)) * units_per_inch for tag in (Tag.XResolution, Tag.YResolution))
    return Page(pixels, None if _is_photograph(file, tags) else combine_resolutions(x_dpi, y_dpi))


def _decode_deep_color(file: BinaryIO, tags: ImageFileDirectory_v2) -> np.ndarray:
    """Return (H, W, C) samples at full depth. An extra channel is kept only if it is straight alpha."""
    import imagecodecs

    check_image_size(tags.get(Tag.TileWidth, 1), tags.get(Tag.TileLength, 1))
    samples = imagecodecs.tiff_decode(file.read(), index=0)
    if tags.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES:
        samples = np.moveaxis(samples, 0, -1)
    color_count = 3 if tags[Tag.PhotometricInterpretation] == _RGB else 1
    has_alpha = tags.get(Tag.ExtraSamples) == (_UNASSOCIATED_ALPHA,)
    return samples[:, :, : color_count + has_alpha]
