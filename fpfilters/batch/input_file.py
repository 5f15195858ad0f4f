"""One input file of a batch."""

import hashlib
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fpfilters.batch.errors import RawSizeRequiredError
from fpfilters.io import ImageFileError, Pages, open_pages

RAW_SUFFIXES = (".raw", ".gray", ".grey")


@dataclass(frozen=True)
class InputFile:
    """An input file and the name of its outputs.

    Attributes
    ----------
    path : Path
        The file, or a directory that could not be listed.
    output_stem : Path
        The path of its outputs relative to the output directory, without a suffix. It is unique in the batch.
    raw_size : (width, height) or None
        The image size in pixels, if the file is headerless.
    """

    path: Path
    output_stem: Path
    raw_size: tuple[int, int] | None = None

    def open_pages(self) -> AbstractContextManager[Pages]:
        if self.path.is_dir():
            os.listdir(self.path)  # noqa: PTH208  Raises the error that prevented the listing.
        if self.path.exists() and not self.path.is_file():
            raise ImageFileError(f"{self.path} is not a regular file.")
        if self.raw_size is None and self.path.suffix.lower() in RAW_SUFFIXES:
            raise RawSizeRequiredError(f"{self.path} has no header, so its width and height are unknown.")
        return open_pages(self.path, raw_size=self.raw_size)

    @cached_property
    def content_hash(self) -> str:
        """SHA-256 of the file. Unlike the size and modification time, it detects every change."""
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
