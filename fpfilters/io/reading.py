"""Detection of a file's format, and access to its pages."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, NoReturn

import numpy as np

from fpfilters.io import ansi_nist, iso_19794_4, tiff, wsq
from fpfilters.io.errors import DecodeError, convert_errors
from fpfilters.io.page import Page, PageDecoder
from fpfilters.io.raster import decode_raster, open_raster
from fpfilters.io.raw import decode_headerless

SUFFIXES = (
    *(".png", ".tif", ".tiff", ".bmp", ".dib", ".pgm", ".pbm", ".ppm", ".pnm", ".wsq"),
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx"),
    *(".iso", ".fir", ".an2", ".an2k", ".eft", ".ebts", ".lff", ".lffs", ".nist", ".nst"),
)
"""The usual suffixes of the formats that `imread` reads."""

_SIGNATURE_LENGTH = 32


def imread(path: str | os.PathLike[str]) -> np.ndarray:
    """Read a print from a file as upright 8-bit grayscale.

    Parameters
    ----------
    path : str or path
        A PNG, TIFF, BMP, JPEG, PGM, JPEG 2000, WSQ, ISO/IEC 19794-4 or ANSI/NIST-ITL file. The format is detected
        from the content. Of a file with several images the first is read; `open_pages` reads all.

    Returns
    -------
    image : (H, W) uint8 array
        0 is black. Transparency is composited over white.

    Raises
    ------
    ValueError
        If the file is not an image, is damaged, or declares more than `fpfilters.limits.MAX_PIXELS` pixels.
    OSError
        If the file cannot be opened.
    """
    with open_pages(path) as pages:
        return pages.read(0).pixels


class Pages:
    """The images of an open file. Each is decoded when it is read, and can fail without affecting the others."""

    def __init__(self, decoders: list[PageDecoder], file_name: str) -> None:
        self._decoders, self._file_name = decoders, file_name

    def __len__(self) -> int:
        return len(self._decoders)

    def read(self, index: int) -> Page:
        """Decode the page at the zero-based `index`. Raises `ImageFileError` if that page is damaged."""
        decode_page = self._decoders[index]
        with convert_errors(self._file_name):
            return decode_page()


@contextmanager
def open_pages(path: str | os.PathLike[str], *, raw_size: tuple[int, int] | None = None) -> Iterator[Pages]:
    """Open an image file to read its pages one by one.

    Parameters
    ----------
    path : str or path
        A file that `imread` reads, or a headerless frame.
    raw_size : (width, height), optional
        Read the file as a headerless frame of this size: 8-bit or packed 4-bit grayscale, top row first.

    Yields
    ------
    pages : Pages
        `len(pages)` is the page count, and `pages.read(index)` returns a `Page`.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path is of type {type(path).__name__}, but a file path is required.")
    file_name = os.fspath(path)
    with Path(path).open("rb") as file:
        with convert_errors(file_name):
            if raw_size is None:
                decoders = _collect_decoders(_find_pages(file))
            else:
                page = decode_headerless(file, *raw_size)
                decoders = [lambda: page]
        yield Pages(decoders, file_name)


def _find_pages(file: BinaryIO) -> Iterator[PageDecoder]:
    if not file.seekable():  # A pipe.
        file = io.BytesIO(file.read())
    signature = file.read(_SIGNATURE_LENGTH)
    file.seek(0)
    if signature.startswith(tiff.SIGNATURES):
        yield from tiff.find_tiff_pages(file)
    elif signature.startswith(wsq.SIGNATURE):
        yield partial(wsq.decode_wsq, file.read())
    elif signature.startswith(iso_19794_4.SIGNATURE):
        yield from iso_19794_4.find_iso_pages(memoryview(file.read()))
    elif signature.startswith(iso_19794_4.OTHER_PART_SIGNATURES):
        raise DecodeError("is an ISO/IEC 19794 minutiae, face or iris record, not a finger image")
    elif ansi_nist.SIGNATURE_PATTERN.match(signature):
        yield from ansi_nist.find_ansi_nist_pages(memoryview(file.read()))
    else:
        open_raster(file)  # Rejects other formats when the file is opened, not when the page is read.
        yield partial(decode_raster, file)


def _collect_decoders(page_iterator: Iterator[PageDecoder]) -> list[PageDecoder]:
    """List the pages. If the file's structure is damaged after some pages, the damage becomes one failing last page."""
    decoders: list[PageDecoder] = []
    try:
        for decoder in page_iterator:
            decoders.append(decoder)
    except Exception as error:
        if not decoders:
            raise
        decoders.append(partial(_raise_error, error))
    if not decoders:
        raise DecodeError("contains no fingerprint image")
    return decoders


def _raise_error(error: Exception) -> NoReturn:
    raise error
