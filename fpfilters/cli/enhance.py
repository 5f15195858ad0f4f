"""`fpfilters enhance`"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

import fpfilters
from fpfilters.batch import plugins
from fpfilters.batch.enhance_job import EnhanceJob
from fpfilters.batch.jobs import InputOptions
from fpfilters.batch.output_names import FORMAT_SUFFIXES
from fpfilters.batch.provenance import compute_config_hash
from fpfilters.cli import options
from fpfilters.cli.output_run import OutputRun
from fpfilters.io import wsq

if TYPE_CHECKING:
    _MethodName = str
else:
    _MethodName = Literal[options.METHOD_NAMES]  # The choices depend on the installed plug-ins.


def run_enhance(
    inputs: options.Inputs,
    output: options.OutputDirectory,
    method: Annotated[_MethodName | None, typer.Option(help="By default, as in fpfilters.enhance.")] = None,
    qap: options.Qap = None,
    dpi: options.Dpi = None,
    ignore_dpi_tags: options.IgnoreDpiTags = False,
    output_dpi: Annotated[
        float | None,
        typer.Option(callback=options.validate_dpi_option, help="Resample the outputs to this resolution."),
    ] = None,
    model: options.Model = None,
    light_ridges: options.LightRidges = None,
    raw_size: options.RawSize = None,
    file_format: Annotated[
        Literal["png", "tiff", "wsq", "iso"],
        typer.Option("--format", help="Format of the outputs; iso is ISO/IEC 19794-4."),
    ] = "png",
    uncertainty: Annotated[
        bool, typer.Option("--uncertainty", help="With --method network, also save its two uncertainty maps.")
    ] = False,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Enhance prints into a directory. A rerun skips outputs that are up to date."""
    plugin_name = None if method in fpfilters.METHODS else method
    method_options = options.drop_unset_options(qap=qap)
    if plugin_name and qap is not None:
        raise ValueError(f"--method {method} has no preprocessing, so it does not accept --qap or --no-qap.")
    if plugin_name:
        method_options |= options.drop_unset_options(model=model and options.resolve_plugin_model(model))
    else:
        method_options |= options.drop_unset_options(method=method, model=options.load_quality_model(model))
    if file_format == "wsq":
        wsq.import_codec()  # Fails once if the codec is missing, and not for each file.
    if uncertainty and method not in (uncertainty_methods := plugins.list_plugins(plugins.UNCERTAINTY_GROUP)):
        raise ValueError(f"--uncertainty requires --method {' or '.join(uncertainty_methods)}.")

    run = OutputRun(
        inputs, output, raw_size=raw_size, overwrite=overwrite, device=device, jobs=jobs, scheduler=scheduler
    )
    input_options = InputOptions(dpi, ignore_dpi_tags, light_ridges)
    model_content = model and (str(model) if isinstance(method_options["model"], str) else model.read_bytes())
    settings = method, qap, input_options, output_dpi, run.device_options, model_content
    job = EnhanceJob(
        input_options=input_options,
        method_options=method_options | run.device_options,
        output_directory=run.output_directory,
        config_hash=compute_config_hash(plugins.find_method_packages(plugin_name), *settings),
        suffix=FORMAT_SUFFIXES[file_format],
        plugin_name=plugin_name,
        output_dpi=output_dpi,
        uncertainty=uncertainty,
    )
    run.execute_job(job, progress_verb="Enhancing", summary_verb="Enhanced", output_noun="print")
