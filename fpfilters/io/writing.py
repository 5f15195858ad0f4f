"""Encoding of images, in the format that a file suffix selects."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fpfilters import validation
from fpfilters.atomic_write import write_atomically
from fpfilters.io.iso_19794_4 import encode_iso_record
from fpfilters.io.png import encode_png
from fpfilters.io.wsq import encode_wsq

SOFTWARE_NAME = "fpfilters"
_SUFFIXES = (".png", ".tif", ".tiff", ".wsq", ".iso", ".fir")


def imwrite(
    path: str | os.PathLike[str], image: np.ndarray, *, dpi: float | None = None, finger_position: int | None = None
) -> None:
    """Write a print to a file. An existing file is replaced atomically.

    Parameters
    ----------
    path : str or path
        The suffix selects the format: .png, .tif or .tiff, .wsq (lossy), or .iso or .fir (ISO/IEC 19794-4:2011).
    image : (H, W) uint8 NumPy array
        The print.
    dpi : float, optional
        The resolution to store, in pixels per inch. ISO/IEC 19794-4 requires it.
    finger_position : int, optional
        The position code, as in `Page`. Only ISO/IEC 19794-4 stores it.
    """
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
        raise TypeError(f"image is {getattr(image, 'dtype', type(image))}, but a uint8 NumPy array is required.")
    if image.ndim != 2 or not image.size:
        raise ValueError(f"image has shape {image.shape}, but a non-empty (H, W) is required.")
    if finger_position is not None:
        validation.check_number(finger_position, "finger_position", 0, 255)
    dpi, path = validation.check_dpi(dpi, "dpi"), Path(path)
    write_atomically(path, encode_image(image, path.suffix, dpi=dpi, finger_position=finger_position, software=None))


def encode_image(
    pixels: np.ndarray,
    suffix: str,
    *,
    dpi: float | None = None,
    finger_position: int | None = None,
    software: str | None = SOFTWARE_NAME,
) -> bytes:
    """Return the content of a file with `suffix`. `software` is stored near its start, as a tag or a comment."""
    suffix = suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"The file suffix is {suffix!r}, but one of {', '.join(_SUFFIXES)} is required.")
    if suffix == ".png":
        return encode_png(pixels, dpi, software)
    if suffix == ".wsq":
        return encode_wsq(pixels, dpi, software)
    if suffix in (".iso", ".fir"):
        return encode_iso_record(pixels, dpi, finger_position, software)
    tags: dict[str, Any] = ({"dpi": (dpi, dpi)} if dpi else {}) | ({"software": software} if software else {})
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "TIFF", **tags)
    return buffer.getvalue()
