"""Progress, errors, warnings and the summary of a batch."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import typer

from fpfilters.atomic_write import remove_temp_files
from fpfilters.batch.discovery import InputFiles
from fpfilters.batch.jobs import FileResult, OutputStatus, PageResult
from fpfilters.batch.notices import Notice, NoticeType
from fpfilters.batch.sidecars import SIDECAR_DIRECTORY_NAME
from fpfilters.batch.stale_outputs import StaleOutputFinder
from fpfilters.cli.console import create_progress_bar, format_count, print_failure, print_message

_EXIT_SOME_FILES_FAILED = 1
_MAX_NAMES_PER_SUFFIX = 20
_NOTICE_CLAUSES = {
    NoticeType.BLANK_OUTPUT: "all white",
    NoticeType.EMPTY_TEMPLATE: "without minutiae",
    NoticeType.TRUNCATED_TEMPLATE: "truncated",
    NoticeType.DPI_TAG_MISMATCH: "with a resolution tag that contradicts the ridges",
    NoticeType.DEFAULT_DPI: "assumed to be 500 dpi",
    NoticeType.RESAMPLED: "resampled",
    NoticeType.STALE_OUTPUT: "stale",
}
_STATUS_CLAUSES = {OutputStatus.REPLACED: "replaced an earlier result", OutputStatus.UP_TO_DATE: "already done"}
_NOTICE_HINTS = {
    NoticeType.DPI_TAG_MISMATCH: " If it is wrong, pass --dpi or --ignore-dpi-tags.",
    NoticeType.DEFAULT_DPI: " If that is wrong, pass --dpi.",
}


class BatchReport:
    """Prints failures and notices as they occur, counts them for the summary, and sets the exit status."""

    def __init__(self) -> None:
        self.failure_count = self._skipped_count = 0
        self._notice_counts = Counter[NoticeType]()

    def track_results(
        self, results: Iterable[FileResult], input_files: InputFiles, description: str, output_path: Path | None = None
    ) -> Iterator[PageResult]:
        """Yield the page results of `input_files` while showing a progress bar, and then name the skipped files.

        Each finished subdirectory of `output_path` is cleared of temporary files and checked for stale outputs.
        """
        with create_progress_bar() as progress_bar:
            results = progress_bar.track(results, len(input_files), description=description)
            for subdirectory, group in groupby(results, lambda result: result.input_file.output_stem.parent):
                if output_path is None:
                    for result in group:
                        yield from self._report_result(result)
                    continue
                finder = StaleOutputFinder(
                    output_path / subdirectory, includes_deleted_inputs=input_files.has_directories
                )
                for result in group:
                    finder.add_result(result)
                    yield from self._report_result(result)
                remove_temp_files(output_path / subdirectory)
                remove_temp_files(output_path / subdirectory / SIDECAR_DIRECTORY_NAME)
                self.print_notices(finder.find_stale_outputs())
        self._print_skipped(input_files.skipped_files, "not a fingerprint image format")
        self._print_skipped(input_files.skipped_outputs, "written by fpfilters; name the output directory to read it")

    def print_notices(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._notice_counts[notice.notice_type] += 1
            print_message(f"warning: {notice.message}{_NOTICE_HINTS.get(notice.notice_type, '')}")

    def print_summary(self, *clauses: str) -> None:
        """Print `clauses` and the nonzero counts as one sentence, and exit with status 1 if anything failed."""
        counts = {clause: self._notice_counts[notice_type] for notice_type, clause in _NOTICE_CLAUSES.items()}
        counts |= {"skipped": self._skipped_count, "failed": self.failure_count}
        print_message(
            ", ".join([*clauses, *(f"{count:,} {clause}" for clause, count in counts.items() if count)]) + "."
        )
        if self.failure_count:
            raise typer.Exit(_EXIT_SOME_FILES_FAILED)

    def print_output_summary(
        self, verb: str, noun: str, output_path: Path, duration: float, counts: Counter[OutputStatus]
    ) -> None:
        """`print_summary` for a command that writes one output per page. `duration` is in seconds."""
        written_count = counts[OutputStatus.CREATED] + counts[OutputStatus.REPLACED]
        self.print_summary(
            f"{verb} {format_count(written_count, noun)} into {output_path} in {duration:.1f} s",
            *(f"{counts[status]:,} {clause}" for status, clause in _STATUS_CLAUSES.items() if counts[status]),
        )

    def _report_result(self, result: FileResult) -> Iterator[PageResult]:
        for failure in result.failures:
            print_failure(failure)
        self.failure_count += len(result.failures)
        for page_result in result.page_results:
            self.print_notices(page_result.notices)
            yield page_result

    def _print_skipped(self, paths: list[Path], reason: str) -> None:
        """Print one line for each suffix, so that thousands of files of one type do not hide the others."""
        self._skipped_count += len(paths)
        paths_by_suffix = defaultdict(list)
        for path in paths:
            paths_by_suffix[path.suffix.lower()].append(str(path))
        for names in paths_by_suffix.values():
            omitted_count = len(names) - _MAX_NAMES_PER_SUFFIX
            listing = ", ".join(names[:_MAX_NAMES_PER_SUFFIX]) + (f" and {omitted_count:,} more" * (omitted_count > 0))
            print_message(f"warning: skipped {format_count(len(names), 'file')} ({reason}): {listing}")
