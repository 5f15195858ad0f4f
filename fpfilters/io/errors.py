"""The error for unreadable files, and the size limit that every decoder checks before it allocates."""

from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, UnidentifiedImageError

from fpfilters.limits import MAX_PIXELS


class ImageFileError(ValueError, OSError):
    """A file that holds no readable image. It is also an `OSError`, as Pillow's errors are."""


class DecodeError(Exception):
    """Raised by decoders, which do not know the file name. The message completes a sentence that starts with it."""


def _get_max_pixel_count() -> int:
    """Return `MAX_PIXELS`, or the size at which Pillow raises if the calling program has set that lower."""
    return min(MAX_PIXELS, int(2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS)))


def check_image_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise ValueError(f"the image size is {width}x{height}")
    if width * height > _get_max_pixel_count():
        raise Image.DecompressionBombError


@contextmanager
def convert_errors(file_name: str) -> Iterator[None]:
    """Re-raise any decoding error as an `ImageFileError` that names the file."""
    try:
        yield
    except MemoryError:
        raise
    except DecodeError as error:
        raise ImageFileError(f"{file_name} {error}.") from error
    except ImportError as error:
        raise ImageFileError(f"{file_name} cannot be decoded. {error}") from error
    except Image.DecompressionBombError as error:
        raise ImageFileError(
            f"{file_name} is too large: the limit is {_get_max_pixel_count():,} pixels. "
            "Crop it, or scan at a lower resolution."
        ) from error
    except UnidentifiedImageError as error:
        raise ImageFileError(
            f"{file_name} is not a PNG, TIFF, BMP, JPEG, PGM, JPEG 2000, WSQ, ISO/IEC 19794-4 or ANSI/NIST-ITL image."
        ) from error
    except Exception as error:  # Codecs raise many types, including the base class.
        raise ImageFileError(f"{file_name} is damaged or unsupported: {str(error).rstrip('.')}.") from error
