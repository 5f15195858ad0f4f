"""The base class of per-file work, and the results that a worker returns."""

import errno
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from fpfilters.batch.errors import Failure, format_error
from fpfilters.batch.input_file import InputFile
from fpfilters.batch.notices import Notice, NoticeType
from fpfilters.batch.output_names import get_page_stem
from fpfilters.batching import Batch
from fpfilters.io import Page, Pages
from fpfilters.ridges.resolution import check_resolution

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


class OutputStatus(Enum):
    CREATED = auto()
    REPLACED = auto()
    UP_TO_DATE = auto()


@dataclass
class PageResult:
    """The result of one page. A job sets `value`, which must be picklable, and appends to `notices`."""

    input_file: InputFile
    page_index: int
    output_stem: str
    value: Any = None
    notices: list[Notice] = field(default_factory=list)
    finger_stems: dict[str, list[str]] = field(default_factory=dict)
    """For each suffix of which the job writes one output per finger, the stems of those outputs."""
    other_statuses: list[OutputStatus] = field(default_factory=list)
    """If `value` is the status of the first finger's output, those of the other fingers."""

    def report_default_dpi(self, page: Page, dpi_source: str) -> None:
        """Add a notice if the resolution of `page` could not be estimated. It does not matter for a uniform image."""
        if dpi_source == "default" and np.ptp(page.pixels):
            message = "no resolution tag and no clear ridge period, so 500 dpi is assumed."
            self.notices.append(Notice(NoticeType.DEFAULT_DPI, message))


@dataclass
class FileResult:
    """The result of one file. Pages fail independently, so it can hold both page results and failures."""

    input_file: InputFile
    page_results: list[PageResult] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


@dataclass(frozen=True)
class InputOptions:
    """How the pixels of each input are interpreted.

    Attributes
    ----------
    dpi : float or None
        The resolution of all inputs. By default a page's plausible tag is used, and otherwise an estimate.
    ignore_dpi_tags : bool
        Whether to estimate the resolution of tagged pages too.
    light_ridges : bool or None
        The polarity of all inputs. By default it is detected for each page.
    """

    dpi: float | None = None
    ignore_dpi_tags: bool = False
    light_ridges: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """The per-file work of one command. It is sent to worker processes, so it must be picklable."""

    input_options: InputOptions

    @abstractmethod
    def process_page(self, pages: Pages, result: PageResult) -> None:
        """Read, compute and write the page `result.page_index`, and complete `result`."""

    @abstractmethod
    def compute_page(self, page: Page) -> Any:
        """Run the part of `process_page` that does no file I/O, on a page from `read_page`."""

    def read_page(self, pages: Pages, result: PageResult) -> Page:
        """Decode a page. Its `dpi` is the resolution to use, or None if that must be estimated."""
        page = pages.read(result.page_index)
        if self.input_options.dpi or self.input_options.ignore_dpi_tags:
            return replace(page, tagged_dpi=self.input_options.dpi)
        if page.dpi and (message := check_resolution(page.pixels, page.dpi)):
            result.notices.append(Notice(NoticeType.DPI_TAG_MISMATCH, f"{message}. The tag is used."))
        return page

    def normalize_page(self, page: Page) -> tuple[np.ndarray, float, str]:
        """Return the pixels with dark ridges, their resolution, and its source as in `Analysis.dpi_source`."""
        (stack,) = Batch(page.pixels, dpi=page.dpi, light_ridges=self.input_options.light_ridges).stacks
        return stack.images[0], stack.dpi, stack.dpi_source

    def __call__(self, input_file: InputFile) -> FileResult:
        """Process every page. Errors specific to the file are returned; errors that affect every file are raised."""
        file_result = FileResult(input_file)
        try:
            with input_file.open_pages() as pages:
                for page_index in range(len(pages)):
                    self._run_page(pages, page_index, file_result)
        except OSError as error:
            file_result.failures.append(self._convert_error(input_file, error))
        return file_result

    def _run_page(self, pages: Pages, page_index: int, file_result: FileResult) -> None:
        input_file = file_result.input_file
        result = PageResult(input_file, page_index, get_page_stem(input_file.output_stem, page_index, len(pages)))
        page_note = f" (page {page_index + 1})" if len(pages) > 1 else ""
        try:
            self.process_page(pages, result)
        except Exception as error:
            file_result.failures.append(self._convert_error(input_file, error, page_note))
        else:
            prefix = f"{input_file.path}{page_note}: "
            result.notices = [replace(notice, message=prefix + notice.message) for notice in result.notices]
            file_result.page_results.append(result)

    def _convert_error(self, input_file: InputFile, error: Exception, page_note: str = "") -> Failure:
        """Return `error` as a failure of `input_file`, or raise if the disk is full or the options are invalid."""
        if isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS:
            raise error
        if not isinstance(error, OSError):  # Only invalid options fail on a blank page.
            self.compute_page(Page(np.full((32, 32), 255, np.uint8), self.input_options.dpi))
        message = format_error(error)
        prefix = "" if str(input_file.path) in message else f"{input_file.path}: "
        # The exception class of a plug-in may not be importable in the parent process.
        error_type = type(error) if type(error).__module__ == Failure.__module__ else Exception
        return Failure(prefix + message + page_note, error_type)
