"""`fpfilters assess`"""

import csv
import io
import json
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fpfilters import validation
from fpfilters.batch.assess_job import AssessJob, Row
from fpfilters.batch.discovery import InputFiles
from fpfilters.batch.executors import run_job
from fpfilters.batch.jobs import InputOptions
from fpfilters.batch.output_directory import OutputDirectory
from fpfilters.batch.overwrite_policy import OverwritePolicy, canonicalize_path
from fpfilters.capture.assessment import DEFAULT_MIN_SCORE
from fpfilters.cli import options
from fpfilters.cli.batch_report import BatchReport
from fpfilters.cli.console import escape_text, format_count
from fpfilters.cli.quality_report import QualityReport
from fpfilters.io import SUFFIXES


def run_assess(
    inputs: options.Inputs,
    report_format: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="CSV and JSON add memberships and features.")
    ] = "table",
    min_score: Annotated[float, typer.Option(help="The lowest usable score, from 0 to 100.")] = DEFAULT_MIN_SCORE,
    html_path: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE.html", help="Save a page with the scores, defects and worst prints."),
    ] = None,
    figure_path: Annotated[
        Path | None,
        typer.Option(
            "--pictures", metavar="DIRECTORY", help="Save each print with its mask, orientation, moisture and classes."
        ),
    ] = None,
    dpi: options.Dpi = None,
    ignore_dpi_tags: options.IgnoreDpiTags = False,
    model: options.Model = None,
    light_ridges: options.LightRidges = None,
    raw_size: options.RawSize = None,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Report each finger's quality score and class, and the reason if it is unusable."""
    min_score = validation.check_number(min_score, "--min-score", 0, 100)
    if scheduler:
        inputs, figure_path = [path.absolute() for path in inputs], figure_path and figure_path.absolute()
    input_files = InputFiles(inputs, raw_size=options.parse_raw_size(raw_size), output_directory=figure_path)
    policy = OverwritePolicy(input_files.protected_paths | set(map(canonicalize_path, inputs)), overwrite)
    html_report = QualityReport(html_path, policy, min_score) if html_path else None
    job = AssessJob(
        input_options=InputOptions(dpi, ignore_dpi_tags, light_ridges),
        model=options.load_quality_model(model),
        min_score=min_score,
        figure_directory=OutputDirectory(figure_path, policy) if figure_path else None,
    )
    if job.figure_directory:
        job.figure_directory.create(inputs)
    report, usable_counts = BatchReport(), Counter[bool]()

    def generate_rows() -> Iterator[Row]:
        results = run_job(job, input_files, core_count=jobs, scheduler=scheduler)
        for result in report.track_results(results, input_files, "Assessing", figure_path):
            for row in result.value:
                usable_counts[row["usable"]] += 1
                if html_report:
                    html_report.add_row(row, result)
                yield row

    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a redirected stream cannot encode every file name.
        sys.stdout.reconfigure(encoding="utf-8")
    _WRITERS[report_format](generate_rows())
    if html_report:
        html_report.write_page(job, report.failure_count)
    report.print_summary(
        f"Assessed {format_count(usable_counts.total(), 'print')}", f"{usable_counts[False]:,} unusable"
    )


def _write_table(rows: Iterable[Row]) -> None:
    """The column widths are fixed, so that rows can be streamed."""
    format_line = "{:>5}  {:<10}  {:<6}  {}".format
    print(format_line("Score", "Label", "Usable", "File"))
    for row in rows:
        page_note = f" (page {row['page']})" if row["page"] > 1 else ""
        finger_note = f" (finger {row['finger']})" if row["bounding_box"] else ""
        reason = f": {row['reason']}" if row["reason"] else ""
        description = escape_text(row["file"] + page_note + finger_note + reason)
        print(format_line(f"{row['score']:.0f}", row["label"] or "-", "yes" if row["usable"] else "no", description))


def _write_csv(rows: Iterable[Row]) -> None:
    for row_index, row in enumerate(rows):
        cells: Row = {}
        for column, value in row.items():
            if column == "memberships":
                cells |= {f"membership_{label.replace(' ', '_')}": membership for label, membership in value.items()}
            elif isinstance(value, tuple):
                cells[column] = ("; " if column == "advice" else " ").join(map(str, value))
            else:
                cells |= value if column == "features" else {column: value}
        cells["file"] = _escape_spreadsheet_path(row["file"])
        # The writer is not reused, because the progress bar replaces sys.stdout.
        writer = csv.DictWriter(sys.stdout, cells, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        if row_index == 0:
            writer.writeheader()
        writer.writerow(cells)


def _escape_spreadsheet_path(path: str) -> str:
    """Prefix ./ to a path that a spreadsheet could parse as a formula, number or date."""
    is_text = Path(path).is_absolute() or (path[0].isalnum() and path.lower().endswith(SUFFIXES))
    return escape_text(path if is_text else f"./{path}")


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN, which marks an undefined feature and which JSON cannot represent, with None."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_json(rows: Iterable[Row]) -> None:
    """Stream a JSON array with one row per line."""
    print("[")
    previous_line = None
    for row in rows:
        if previous_line:
            print(previous_line + ",")
        previous_line = json.dumps(_replace_non_finite(row), allow_nan=False)
    print(f"{previous_line}\n]" if previous_line else "]")


_WRITERS: dict[str, Callable[[Iterable[Row]], None]] = {"table": _write_table, "csv": _write_csv, "json": _write_json}
