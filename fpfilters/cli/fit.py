"""`fpfilters fit`"""

from pathlib import Path
from typing import Annotated

import typer

import fpfilters
from fpfilters.atomic_write import check_directory_writable
from fpfilters.batch.discovery import InputFiles
from fpfilters.batch.jobs import InputOptions
from fpfilters.batch.overwrite_policy import OverwritePolicy, canonicalize_path
from fpfilters.cli import options
from fpfilters.cli.batch_report import BatchReport
from fpfilters.cli.console import format_count
from fpfilters.cli.image_loading import load_prints, unify_resolution
from fpfilters.cli.label_table import read_labels


def run_fit(
    inputs: options.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")] = Path(
        "quality-model.json"
    ),
    label_table: Annotated[
        Path | None,
        typer.Option(
            "--labels", metavar="CSV", help="A table with the columns file and label. Only its prints are used."
        ),
    ] = None,
    dpi: options.Dpi = None,
    ignore_dpi_tags: options.IgnoreDpiTags = False,
    light_ridges: options.LightRidges = None,
    raw_size: options.RawSize = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing model file.")] = False,
) -> None:
    """Fit the five quality classes to prints from one sensor, for --model of enhance and assess."""
    input_files = InputFiles(inputs, raw_size=options.parse_raw_size(raw_size))
    paths = [input_file.path for input_file in input_files]
    protected_paths = frozenset(map(canonicalize_path, [*paths, label_table] if label_table else paths))
    OverwritePolicy(protected_paths, overwrite).check_replaceable(output)
    check_directory_writable(output.parent)
    labels = read_labels(label_table, paths, fpfilters.LABELS) if label_table else None

    report = BatchReport()
    prints = load_prints(input_files, InputOptions(dpi, ignore_dpi_tags, light_ridges), report)
    prints = [loaded for loaded in prints if labels is None or loaded.input_file.path in labels]
    images, common_dpi = unify_resolution(prints, report)
    model = fpfilters.QualityModel.fit(
        images,
        labels=[labels[loaded.input_file.path] for loaded in prints] if labels else None,
        dpi=common_dpi,
        light_ridges=False,
    )
    model.save(output)
    clauses = []
    if labels:
        clauses.append(f"cross-validated error {model.cross_validated_error:.1f}%")
        clauses.append(f"{format_count(len(paths) - len(labels), 'file')} had no label")
    report.print_summary(f"Fitted {output} to {format_count(len(prints), 'print')}", *clauses)
