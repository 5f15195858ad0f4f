"""Quality assessment of each finger on each page of a file, with an optional figure."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import fpfilters
from fpfilters.batch.fingers import FingerPage, build_finger_pages
from fpfilters.batch.jobs import Job, PageResult
from fpfilters.batch.output_directory import OutputDirectory
from fpfilters.batch.output_names import FIGURE_SUFFIX, build_output_name, get_finger_stem
from fpfilters.batch.provenance import build_provenance
from fpfilters.capture.defects import MULTIPLE_FINGERS
from fpfilters.io import Page, Pages
from fpfilters.visualization import render_assessment

type Row = dict[str, Any]


class AnalyzedFinger(NamedTuple):
    finger: FingerPage
    analysis: "fpfilters.Analysis"


@dataclass(frozen=True, kw_only=True)
class AssessJob(Job):
    """The value of a page's result is its list of rows of the report, one for each finger."""

    model: "fpfilters.QualityModel | None" = None
    min_score: float | None = None
    figure_directory: OutputDirectory | None = None

    def process_page(self, pages: Pages, result: PageResult) -> None:
        page = self.read_page(pages, result)
        fingers, dpi_source = self.compute_page(page)
        result.report_default_dpi(page, dpi_source)
        result.value = [_build_row(result, index, *finger) for index, finger in enumerate(fingers)]
        if self.figure_directory:
            stems = [get_finger_stem(result.output_stem, index, len(fingers)) for index in range(len(fingers))]
            result.finger_stems = {FIGURE_SUFFIX: stems}
            for stem, (finger, analysis) in zip(stems, fingers, strict=True):
                name = build_output_name(stem, FIGURE_SUFFIX)
                self.figure_directory.check_writable(name, result.input_file)
                figure = _render_figure(finger.page, analysis)
                self.figure_directory.write_page(name, figure, result.input_file, build_provenance(result.input_file))

    def compute_page(self, page: Page) -> tuple[list[AnalyzedFinger], str]:
        """Return the fingers, or the whole page if it has at most one, and `Analysis.dpi_source`."""
        analysis = self._analyze_page(page, self.input_options.light_ridges)
        if MULTIPLE_FINGERS.code not in analysis.assessment.defects:
            return [AnalyzedFinger(FingerPage(page, None), analysis)], analysis.dpi_source
        fingers = build_finger_pages(page, analysis.fingers)
        return [
            AnalyzedFinger(finger, self._analyze_page(finger.page, False)) for finger in fingers
        ], analysis.dpi_source

    def _analyze_page(self, page: Page, light_ridges: bool | None) -> "fpfilters.Analysis":
        return fpfilters.analyze(
            page.pixels, dpi=page.dpi, model=self.model, light_ridges=light_ridges, min_score=self.min_score
        )


def _build_row(result: PageResult, finger_index: int, finger: FingerPage, analysis: "fpfilters.Analysis") -> Row:
    assessment = analysis.assessment
    return {
        "file": str(result.input_file.path),
        "page": result.page_index + 1,
        "label": assessment.label,
        "score": assessment.score,
        "usable": assessment.usable,
        "reason": assessment.reason,
        "memberships": dict(assessment.memberships),
        "features": dict(assessment.features),
        "dpi": analysis.dpi,
        "finger_position": finger.page.finger_position,
        "finger": finger_index + 1,
        "bounding_box": finger.bounding_box and tuple(finger.bounding_box),
        "defects": assessment.defects,
        "advice": assessment.advice,
    }


def _render_figure(page: Page, analysis: "fpfilters.Analysis") -> Page:
    assessment = analysis.assessment
    maps = fpfilters.quality_maps(page.pixels, dpi=analysis.dpi, light_ridges=analysis.light_ridges)
    return Page(
        render_assessment(
            page.pixels,
            caption=f"{assessment.label or 'no print'}, score {assessment.score:.0f}",
            mask=analysis.mask,
            orientation=analysis.orientation,
            moisture=maps["moisture"],
            memberships=assessment.memberships,
        )
    )
