"""Enhancement of each page of a file into the output directory."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import fpfilters
from fpfilters.batch import plugins
from fpfilters.batch.jobs import PageResult
from fpfilters.batch.notices import Notice, NoticeType
from fpfilters.batch.output_job import OutputJob
from fpfilters.batch.output_names import UNCERTAINTY_SUFFIXES, build_output_name
from fpfilters.batch.provenance import Provenance
from fpfilters.batching import Batch
from fpfilters.io import Page


class _Outputs(NamedTuple):
    pages: list[Page]
    """The enhanced print, followed by the uncertainty maps."""
    dpi_source: str


@dataclass(frozen=True, kw_only=True)
class EnhanceJob(OutputJob):
    """`plugin_name` selects a plug-in method. `method_options` go to it, or else to `fpfilters.enhance`."""

    suffix: str = ".png"
    plugin_name: str | None = None
    output_dpi: float | None = None
    uncertainty: bool = False

    def get_output_names(self, output_stem: str) -> list[str]:
        suffixes = [self.suffix, *(UNCERTAINTY_SUFFIXES.values() if self.uncertainty else ())]
        return [build_output_name(output_stem, suffix) for suffix in suffixes]

    def write_outputs(self, page: Page, names: list[str], provenance: Provenance, result: PageResult) -> Provenance:
        outputs = self.compute_page(page)
        result.report_default_dpi(page, outputs.dpi_source)
        enhanced = outputs.pages[0].pixels
        self.output_directory.check_writable(names[0], result.input_file, enhanced)
        provenance = replace(provenance, is_blank=bool(enhanced.min() == 255))
        for name, output_page in zip(names, outputs.pages, strict=True):
            self.output_directory.write_page(name, output_page, result.input_file, provenance)
        return provenance

    def build_blank_notice(self, path: Path) -> Notice:
        return Notice(NoticeType.BLANK_OUTPUT, f"no print was found, so {path} is all white.")

    def compute_page(self, page: Page) -> _Outputs:
        if self.plugin_name:
            return self._run_plugin(self.plugin_name, page)
        # Unlike `analyze`, which also reports the resolution, `enhance` replays its launches.
        (stack,) = Batch(page.pixels, dpi=page.dpi, light_ridges=self.input_options.light_ridges).stacks
        enhanced = fpfilters.enhance(
            page.pixels,
            dpi=stack.dpi,
            output_dpi=self.output_dpi,
            light_ridges=self.input_options.light_ridges,
            **self.method_options,
        )
        return _Outputs([Page(enhanced, self.output_dpi or stack.dpi, page.finger_position)], stack.dpi_source)

    def _run_plugin(self, plugin_name: str, page: Page) -> _Outputs:
        pixels, dpi, dpi_source = self.normalize_page(page)
        scale_options = {"output_dpi": self.output_dpi} if self.output_dpi else {}
        enhance = plugins.load_image_function(plugins.METHOD_GROUP, plugin_name)
        enhanced = enhance(pixels, dpi=dpi, **scale_options, **self.method_options)
        pages = [Page(enhanced, self.output_dpi or dpi, page.finger_position)]
        if self.uncertainty:
            predict = plugins.load_image_function(plugins.UNCERTAINTY_GROUP, plugin_name)
            prediction = predict(pixels, dpi=dpi, **self.method_options)
            pages += [Page(getattr(prediction, attribute), dpi) for attribute in UNCERTAINTY_SUFFIXES]
        return _Outputs(pages, dpi_source)
