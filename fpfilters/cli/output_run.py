"""One run of a command that writes its outputs into a directory: `fpfilters enhance` or `fpfilters extract`."""

import time
from collections import Counter
from pathlib import Path

from fpfilters.batch.discovery import InputFiles
from fpfilters.batch.executors import run_job
from fpfilters.batch.output_directory import OutputDirectory
from fpfilters.batch.output_job import OutputJob
from fpfilters.batch.overwrite_policy import OverwritePolicy
from fpfilters.cli import options
from fpfilters.cli.batch_report import BatchReport


class OutputRun:
    """The input files, output directory and executor of a run. The parameters are the options of the same names."""

    def __init__(
        self,
        inputs: list[Path],
        output: Path,
        *,
        raw_size: str | None,
        overwrite: bool,
        device: str | None,
        jobs: int | None,
        scheduler: str | None,
    ) -> None:
        self._start_time = time.perf_counter()
        if scheduler:
            inputs, output = [path.absolute() for path in inputs], output.absolute()
        self._inputs, self._core_count, self._scheduler = inputs, jobs, scheduler
        self._input_files = InputFiles(inputs, raw_size=options.parse_raw_size(raw_size), output_directory=output)
        self.output_directory = OutputDirectory(output, OverwritePolicy(self._input_files.protected_paths, overwrite))
        self.device_options = {"device": device} if device == "cuda" else {}

    def execute_job(self, job: OutputJob, *, progress_verb: str, summary_verb: str, output_noun: str) -> None:
        """Create the output directory, run `job` on every input file and print the summary."""
        self.output_directory.create(self._inputs)
        report, input_files, output = BatchReport(), self._input_files, self.output_directory.path
        use_threads = bool(self.device_options)
        results = run_job(
            job, input_files, core_count=self._core_count, scheduler=self._scheduler, use_threads=use_threads
        )
        counts = Counter(
            status
            for result in report.track_results(results, input_files, progress_verb, output)
            for status in (result.value, *result.other_statuses)
        )
        report.print_output_summary(summary_verb, output_noun, output, time.perf_counter() - self._start_time, counts)
