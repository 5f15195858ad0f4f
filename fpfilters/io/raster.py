"""General image formats. Pillow decodes them, except plain PNG, and the deep formats that it truncates or rejects."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from fpfilters.io.errors import check_image_size
from fpfilters.io.page import Page, combine_resolutions
from fpfilters.io.png import decode_plain_png
from fpfilters.io.samples import reduce_samples

_FORMATS = ("PNG", "BMP", "DIB", "JPEG", "PPM", "JPEG2000")
_SIZE_WARNING_FILTER = ("ignore", None, Image.DecompressionBombWarning, None, 0)
_PNG_BIT_DEPTH_OFFSET = 24
_JPEG_START, _JPEG_END, _JPEG_SCAN_START = b"\xff\xd8", b"\xff\xd9", b"\xff\xda"
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_2000_CODESTREAM_START = b"\xff\x4f\xff\x51"
_JPEG_2000_BIT_DEPTH_OFFSET = 42  # From the start of the codestream to the first component's Ssiz field.


@contextmanager
def ignore_size_warning() -> Iterator[None]:
    """Ignore Pillow's size warning, which starts below `MAX_PIXELS`.

    The filter list is edited directly. `warnings.catch_warnings` is not thread-safe, and it clears the record of
    which warnings were shown, so the caller's once-only warnings would repeat.
    """
    filters: Any = warnings.filters
    filters.insert(0, _SIZE_WARNING_FILTER)
    try:
        yield
    finally:
        with suppress(ValueError):  # Another thread has reset the filters.
            filters.remove(_SIZE_WARNING_FILTER)


def open_raster(file: BinaryIO) -> ImageFile.ImageFile:
    """Parse the header of `file` and check the image size."""
    if offset := _find_deep_jpeg_precision(file):  # Pillow parses the header only if it states 8 bits.
        file.seek(0)
        content = file.read()
        file = io.BytesIO(content[:offset] + b"\x08" + content[offset + 1 :])
    with ignore_size_warning():
        image = Image.open(file, formats=_FORMATS)
    check_image_size(*image.size)
    return image


def decode_raster(file: BinaryIO) -> Page:
    """Decode the first image of `file`."""
    image = open_raster(file)
    # PngImageFile.getexif would decode the image. The base method caches its result, so it gets a second instance.
    if image.format == "PNG" and not image.has_transparency_data and not Image.Image.getexif(open_raster(file)):
        file.seek(0)
        if (pixels := decode_plain_png(file.read())) is not None:
            return Page(pixels, combine_resolutions(*_get_resolutions(image)))
    samples = _decode_deep_jpeg(file) if _find_deep_jpeg_precision(file) else _decode_deep_color(image, file)
    if samples is None:
        pixels = decode_grayscale(image)
    else:
        pixels = apply_orientation(reduce_samples(samples), image.getexif().get(ExifTags.Base.Orientation, 1))
    return Page(pixels, None if _is_photograph(image.getexif()) else combine_resolutions(*_get_resolutions(image)))


def decode_grayscale(image: Image.Image) -> np.ndarray:
    """Decode `image` with Pillow to upright (H, W) uint8. Transparency is composited over white."""
    with ignore_size_warning():
        image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":  # Pillow's conversion would clip these at 255.
        samples = np.asarray(image)
        pixels = reduce_samples(samples)
        if "transparency" in image.info:
            pixels[samples == image.info["transparency"]] = 255
        return pixels
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image if image.mode == "L" else image.convert("L"))


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Rotate and flip `pixels` as the EXIF orientation code `orientation` specifies."""
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return np.array(image)


def _is_photograph(exif: Image.Exif) -> bool:
    """Whether a camera took the image. Its resolution tag, often 180, 300 or 350, is then unrelated to the scale."""
    return ExifTags.IFD.Exif in exif and ExifTags.Base.FocalLength in exif.get_ifd(ExifTags.IFD.Exif)


def _get_resolutions(image: Image.Image) -> tuple[float, float]:
    x_dpi, y_dpi = image.info.get("dpi", (0, 0))
    return float(x_dpi), float(y_dpi)


def _find_deep_jpeg_precision(file: BinaryIO) -> int | None:
    """Return the offset of the sample precision field if `file` is a JPEG of more than 8 bits, and otherwise None."""
    file.seek(0)
    if file.read(len(_JPEG_START)) != _JPEG_START:
        return None
    while len(header := file.read(5)) == 5 and header[0] == 0xFF:  # Marker, segment length and first parameter.
        if header[1] in _JPEG_FRAME_MARKERS:
            return file.tell() - 1 if header[4] > 8 else None
        file.seek(int.from_bytes(header[2:4]) - 3, io.SEEK_CUR)
    return None


def _decode_deep_jpeg(file: BinaryIO) -> np.ndarray:
    import imagecodecs

    file.seek(0)
    content = file.read()
    if content.rfind(_JPEG_END) < content.rfind(_JPEG_SCAN_START):  # The codec would fill the missing part with gray.
        raise ValueError("the JPEG data is truncated")
    return imagecodecs.jpeg8_decode(content)


def _decode_deep_color(image: ImageFile.ImageFile, file: BinaryIO) -> np.ndarray | None:
    """Return (H, W, C) samples if `image` has several channels of more than 8 bits, and otherwise None."""
    if image.mode not in ("RGB", "RGBA", "LA") or image.format not in ("PNG", "JPEG2000", "PPM"):
        return None
    import imagecodecs

    file.seek(0)
    content = file.read()
    if image.format == "PNG" and content[_PNG_BIT_DEPTH_OFFSET] > 8:
        return imagecodecs.png_decode(content)  # It converts a transparency key to an alpha channel.
    if image.format == "JPEG2000":
        bit_depth = (content[content.index(_JPEG_2000_CODESTREAM_START) + _JPEG_2000_BIT_DEPTH_OFFSET] & 0x7F) + 1
        if bit_depth > 8:
            samples = imagecodecs.jpeg2k_decode(content)
            if image.mode != "RGB":  # Opaque must be the maximum of the dtype.
                samples[..., -1] = samples[..., -1] * (np.iinfo(samples.dtype).max / (2**bit_depth - 1))
            return samples
    if image.format == "PPM":
        codec_name, _, offset, arguments = image.tile[0]
        if codec_name == "ppm" and isinstance(arguments, tuple) and arguments[1] > 255:  # (mode, maxval)
            shape = image.height, image.width, len(image.mode)
            return np.frombuffer(content, ">u2", np.prod(shape), offset).reshape(shape)
    return None
