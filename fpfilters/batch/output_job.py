"""The base class of jobs that write files into an output directory, and skip those that are up to date."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fpfilters.batch.jobs import Job, OutputStatus, PageResult
from fpfilters.batch.notices import Notice
from fpfilters.batch.output_directory import OutputDirectory
from fpfilters.batch.provenance import Provenance, build_provenance
from fpfilters.io import Page, Pages


@dataclass(frozen=True, kw_only=True)
class OutputJob(Job):
    """The value of a page's result is the `OutputStatus` of its first output."""

    output_directory: OutputDirectory
    config_hash: str
    method_options: dict[str, Any]

    @abstractmethod
    def get_output_names(self, output_stem: str) -> list[str]:
        """Return the names of the outputs of one page, relative to the output directory."""

    @abstractmethod
    def write_outputs(self, page: Page, names: list[str], provenance: Provenance, result: PageResult) -> Provenance:
        """Compute and write the outputs `names`. Return the provenance that they record, with `is_blank` set."""

    @abstractmethod
    def build_blank_notice(self, path: Path) -> Notice:
        """Return the warning for the blank output at `path`."""

    def process_page(self, pages: Pages, result: PageResult) -> None:
        directory, names = self.output_directory, self.get_output_names(result.output_stem)
        for name in names:
            directory.check_writable(name, result.input_file)
        path, provenance = directory.path / names[0], build_provenance(result.input_file, self.config_hash)
        existing = [directory.find_up_to_date(name, provenance) for name in names]
        if all(existing):
            result.value, provenance = OutputStatus.UP_TO_DATE, existing[0] or provenance
        else:
            result.value = OutputStatus.REPLACED if path.exists() else OutputStatus.CREATED
            provenance = self.write_outputs(self.read_page(pages, result), names, provenance, result)
        if provenance.is_blank:
            result.notices.append(self.build_blank_notice(path))
