"""Minutia extraction from each finger on each page of a file into the output directory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import fpfilters
from fpfilters.batch.fingers import build_finger_pages
from fpfilters.batch.jobs import OutputStatus, PageResult
from fpfilters.batch.notices import Notice, NoticeType
from fpfilters.batch.output_job import OutputJob
from fpfilters.batch.output_names import TEMPLATE_SUFFIXES, build_output_name, get_finger_stem
from fpfilters.batch.provenance import Provenance
from fpfilters.io import Page, Pages
from fpfilters.io.iso_19794_4 import PLAIN_THUMB_POSITIONS
from fpfilters.minutiae.records import MAX_FINGER_POSITION, MAX_MINUTIA_COUNT
from fpfilters.minutiae.template import Minutiae

_ENCODERS: dict[str, Callable[[Minutiae, int], bytes]] = {
    "iso": lambda minutiae, position: minutiae.to_iso_19794_2(finger_position=position),
    "ansi": lambda minutiae, position: minutiae.to_ansi_378(finger_position=position),
    "xyt": lambda minutiae, _: minutiae.to_xyt().encode("ascii"),
}


def _convert_finger_position(page_position: int | None) -> int:
    """Return the code for a minutiae record, which has none for slaps and palms."""
    position = PLAIN_THUMB_POSITIONS.get(page_position or 0, page_position or 0)
    return position if 0 <= position <= MAX_FINGER_POSITION else 0


@dataclass(frozen=True, kw_only=True)
class ExtractJob(OutputJob):
    """`method_options` go to `fpfilters.analyze`."""

    file_format: str
    split: bool = True

    def get_output_names(self, output_stem: str) -> list[str]:
        return [build_output_name(output_stem, TEMPLATE_SUFFIXES[self.file_format])]

    def process_page(self, pages: Pages, result: PageResult) -> None:
        result.finger_stems = {TEMPLATE_SUFFIXES[self.file_format]: [result.output_stem]}  # Until the page is split.
        super().process_page(pages, result)

    def write_outputs(self, page: Page, names: list[str], provenance: Provenance, result: PageResult) -> Provenance:
        """The names for several fingers are known only now, so their templates are checked here."""
        templates, dpi_source = self.compute_page(page)
        result.report_default_dpi(page, dpi_source)
        directory, suffix = self.output_directory, TEMPLATE_SUFFIXES[self.file_format]
        stems = [get_finger_stem(result.output_stem, index, len(templates)) for index in range(len(templates))]
        result.finger_stems, names = {suffix: stems}, [build_output_name(stem, suffix) for stem in stems]
        if len(templates) == 1:
            return self._write_template(names[0], *templates[0], provenance, result)
        for name in names:
            directory.check_writable(name, result.input_file)
        statuses = []
        for name, template in zip(names, templates, strict=True):
            if existing := directory.find_up_to_date(name, provenance):
                statuses.append(OutputStatus.UP_TO_DATE)
            else:
                statuses.append(OutputStatus.REPLACED if (directory.path / name).exists() else OutputStatus.CREATED)
            if (existing or self._write_template(name, *template, provenance, result)).is_blank:
                result.notices.append(self.build_blank_notice(directory.path / name))
        result.value, *result.other_statuses = statuses
        return provenance

    def _write_template(
        self, name: str, minutiae: Minutiae, position: int | None, provenance: Provenance, result: PageResult
    ) -> Provenance:
        content = _ENCODERS[self.file_format](minutiae, _convert_finger_position(position))
        provenance = replace(provenance, is_blank=not len(minutiae))
        self.output_directory.write_template(name, content, result.input_file, provenance)
        if len(minutiae) > MAX_MINUTIA_COUNT and self.file_format != "xyt":
            path = self.output_directory.path / name
            message = f"{path} holds the {MAX_MINUTIA_COUNT} best of {len(minutiae):,} minutiae."
            result.notices.append(Notice(NoticeType.TRUNCATED_TEMPLATE, message))
        return provenance

    def build_blank_notice(self, path: Path) -> Notice:
        return Notice(NoticeType.EMPTY_TEMPLATE, f"no minutiae were found, so the template {path} is empty.")

    def compute_page(self, page: Page) -> tuple[list[tuple[Minutiae, int | None]], str]:
        """Return the minutiae and the position of each finger, and `Analysis.dpi_source`."""
        analysis = self._analyze_page(page, self.input_options.light_ridges)
        if not self.split or len(analysis.fingers) < 2:
            return [(analysis.minutiae, page.finger_position)], analysis.dpi_source
        pages = [finger.page for finger in build_finger_pages(page, analysis.fingers)]
        return [(self._analyze_page(crop, False).minutiae, crop.finger_position) for crop in pages], analysis.dpi_source

    def _analyze_page(self, page: Page, light_ridges: bool | None) -> "fpfilters.Analysis":
        return fpfilters.analyze(page.pixels, dpi=page.dpi, light_ridges=light_ridges, **self.method_options)
