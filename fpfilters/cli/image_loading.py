"""Loading of all inputs into memory, for the commands that process them as one set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from fpfilters.batch.discovery import InputFiles
from fpfilters.batch.input_file import InputFile
from fpfilters.batch.jobs import InputOptions, Job, PageResult
from fpfilters.batch.notices import Notice, NoticeType
from fpfilters.cli.batch_report import BatchReport
from fpfilters.io import Page, Pages
from fpfilters.ridges.resolution import REFERENCE_DPI, check_resolution


class LoadedPrint(NamedTuple):
    input_file: InputFile
    pixels: np.ndarray
    """(H, W) uint8 with dark ridges."""
    dpi: float
    is_dpi_stated: bool
    """Whether `dpi` comes from the options or a tag, and not from an estimate."""


@dataclass(frozen=True, kw_only=True)
class _LoadJob(Job):
    def process_page(self, pages: Pages, result: PageResult) -> None:
        page = self.read_page(pages, result)
        pixels, dpi, dpi_source = self.compute_page(page)
        result.report_default_dpi(page, dpi_source)
        result.value = LoadedPrint(result.input_file, pixels, dpi, dpi_source == "given")

    def compute_page(self, page: Page) -> tuple[np.ndarray, float, str]:
        return self.normalize_page(page)


def load_prints(input_files: InputFiles, input_options: InputOptions, report: BatchReport) -> list[LoadedPrint]:
    """Return every readable page. Unreadable pages go to `report`."""
    results = map(_LoadJob(input_options=input_options), input_files)
    return [result.value for result in report.track_results(results, input_files, "Reading")]


def unify_resolution(prints: Sequence[LoadedPrint], report: BatchReport) -> tuple[list[np.ndarray], float]:
    """Return the images at their most common resolution, and that resolution. Stated ones outrank estimates.

    An untagged print is taken to have the common resolution, unless its ridges contradict that.
    """
    stated_dpis = [loaded.dpi for loaded in prints if loaded.is_dpi_stated]
    dpi_counts = Counter(stated_dpis or [loaded.dpi for loaded in prints] or [REFERENCE_DPI])
    common_dpi = max(dpi_counts, key=lambda dpi: (dpi_counts[dpi], dpi))
    images = []
    for input_file, pixels, dpi, is_dpi_stated in prints:
        if dpi != common_dpi and (is_dpi_stated or check_resolution(pixels, common_dpi)):
            message = f"{input_file.path}: resampled from {dpi:g} dpi to the {common_dpi:g} dpi of the other prints."
            report.print_notices([Notice(NoticeType.RESAMPLED, message)])
            pixels = resize_image(pixels, [max(1, round(side * common_dpi / dpi)) for side in pixels.shape])
        images.append(pixels)
    return images, common_dpi


def resize_image(pixels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return np.array(Image.fromarray(pixels).resize((shape[1], shape[0]), Image.Resampling.LANCZOS))
