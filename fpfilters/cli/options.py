"""Arguments and options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import fpfilters
from fpfilters import validation
from fpfilters.batch import plugins

METHOD_NAMES = (*fpfilters.METHODS, *plugins.list_plugins(plugins.METHOD_GROUP))


def validate_dpi_option(option: typer.CallbackParam, dpi: float | None) -> float | None:
    return validation.check_dpi(dpi, option.opts[0])


def parse_raw_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*([1-9]\d*)\s*[xX\N{MULTIPLICATION SIGN}]\s*([1-9]\d*)\s*", text)
    if not match:
        raise ValueError(f"--raw-size is {text!r}, but WIDTHxHEIGHT is required, as in 640x480.")
    return int(match[1]), int(match[2])


def drop_unset_options(**options: Any) -> dict[str, Any]:
    """Return the options that are not None, so that the library's defaults apply to the others."""
    return {name: value for name, value in options.items() if value is not None}


def load_quality_model(path: Path | None) -> "fpfilters.QualityModel | None":
    return fpfilters.QualityModel.load(path) if path else None


def resolve_plugin_model(path: Path) -> Path | str:
    """Return the `model` argument of a plug-in: an absolute path, or a bare name that is no file, such as du-gan."""
    return str(path) if path.stem == str(path) and not path.exists() else path.absolute()


Inputs = Annotated[
    list[Path], typer.Argument(metavar="INPUT...", readable=False, help="Image files, and directories to search.")
]
OutputDirectory = Annotated[Path, typer.Option("--output", "-o", metavar="DIRECTORY", help="The output directory.")]
Device = Annotated[Literal["cpu", "cuda"] | None, typer.Option(help="The device that computes.")]
Dpi = Annotated[
    float | None,
    typer.Option(
        callback=validate_dpi_option, help="Resolution of the prints. By default a plausible tag, or else an estimate."
    ),
]
Model = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A quality model from `fit` or, for the network, a checkpoint from `train` or a pretrained name.",
    ),
]
Qap = Annotated[
    bool | None,
    typer.Option("--qap/--no-qap", help="Quality-adaptive preprocessing. By default, as in fpfilters.enhance."),
]
IgnoreDpiTags = Annotated[
    bool, typer.Option("--ignore-dpi-tags", help="Estimate the resolution even of files that state one.")
]
LightRidges = Annotated[
    bool | None,
    typer.Option("--light-ridges/--dark-ridges", help="Polarity of the prints. By default it is detected for each."),
]
RawSize = Annotated[
    str | None, typer.Option(metavar="WIDTHxHEIGHT", help="Image size of headerless 8- or 4-bit files (.raw, .gray).")
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Number of cores to use. By default, all.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler, whose workers must see the same paths."),
]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Recompute every output, and replace any existing file except an input."),
]
