"""`fpfilters extract`"""

from typing import Annotated, Literal

import typer

from fpfilters import validation
from fpfilters.batch.extract_job import ExtractJob
from fpfilters.batch.jobs import InputOptions
from fpfilters.batch.provenance import compute_config_hash
from fpfilters.cli import options
from fpfilters.cli.output_run import OutputRun
from fpfilters.minutiae.extraction import DEFAULT_MIN_CONFIDENCE


def run_extract(
    inputs: options.Inputs,
    output: options.OutputDirectory,
    file_format: Annotated[
        Literal["iso", "ansi", "xyt"],
        typer.Option("--format", help="ISO/IEC 19794-2:2005 (.fmr), ANSI INCITS 378-2004 (.ansi) or NBIS (.xyt)."),
    ] = "iso",
    min_confidence: Annotated[
        float, typer.Option(help="Omit minutiae with a lower confidence, from 0 to 1.")
    ] = DEFAULT_MIN_CONFIDENCE,
    split: Annotated[bool, typer.Option(help="Write one template for each finger of a slap or a card.")] = True,
    dpi: options.Dpi = None,
    ignore_dpi_tags: options.IgnoreDpiTags = False,
    light_ridges: options.LightRidges = None,
    raw_size: options.RawSize = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Extract minutiae templates into a directory. A rerun skips templates that are up to date."""
    min_confidence = validation.check_number(min_confidence, "--min-confidence", 0, 1)
    run = OutputRun(
        inputs, output, raw_size=raw_size, overwrite=overwrite, device=device, jobs=jobs, scheduler=scheduler
    )
    input_options = InputOptions(dpi, ignore_dpi_tags, light_ridges)
    method_options = {"min_confidence": min_confidence, **run.device_options}
    job = ExtractJob(
        input_options=input_options,
        method_options=method_options,
        output_directory=run.output_directory,
        config_hash=compute_config_hash([], file_format, split, input_options, method_options),
        file_format=file_format,
        split=split,
    )
    run.execute_job(job, progress_verb="Extracting", summary_verb="Extracted", output_noun="template")
