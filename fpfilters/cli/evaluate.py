"""`fpfilters evaluate`"""

import pkgutil
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer
from rich.progress import Progress

import fpfilters
from fpfilters.batch import plugins
from fpfilters.batch.discovery import InputFiles
from fpfilters.batch.input_file import InputFile
from fpfilters.batch.jobs import InputOptions
from fpfilters.batch.overwrite_policy import OverwritePolicy
from fpfilters.cli import options
from fpfilters.cli.batch_report import BatchReport
from fpfilters.cli.console import create_progress_bar, format_count
from fpfilters.cli.image_loading import load_prints, resize_image, unify_resolution
from fpfilters.optional_imports import import_optional
from fpfilters.ridges.resolution import REFERENCE_DPI

_METHOD_NAMES = ("raw", "qap", "default", *options.METHOD_NAMES)
_QAP_SUFFIXES = {"+qap": True, "-qap": False}


def run_evaluate(
    directory: Annotated[
        Path, typer.Argument(metavar="DIRECTORY", help="Prints from one sensor, named FINGER_IMPRESSION.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIRECTORY", help="The directory for the table, JSON and plots.")
    ] = Path("fpfilters-evaluation"),
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="NAME",
            help=f"Repeat it to compare several: {', '.join(_METHOD_NAMES)}, or MODULE:FUNCTION. "
            "Add +qap or -qap to turn preprocessing on or off, as in gabor+qap. By default, raw and the four filters.",
        ),
    ] = None,
    matcher_name: Annotated[
        str, typer.Option("--matcher", metavar="NAME", help="bozorth3, mcc, fpfilters-mcc or MODULE:FUNCTION.")
    ] = "bozorth3",
    protocol: Annotated[
        Literal["all-pairs", "fvc"], typer.Option(help="Impostors are all other pairs, or first impressions only.")
    ] = "all-pairs",
    max_impostors: Annotated[
        int, typer.Option(min=1, metavar="N", help="Use a seeded random sample if there are more impostor pairs.")
    ] = 10_000,
    identify: Annotated[bool, typer.Option(help="Search the first impressions, for rank-k and CMC.")] = True,
    nfiq2: Annotated[bool, typer.Option(help="Score each print with NFIQ 2.")] = True,
    ground_truth_directory: Annotated[
        Path | None,
        typer.Option("--truth", metavar="DIRECTORY", help="Ground-truth images of the prints, under the same names."),
    ] = None,
    dpi: options.Dpi = None,
    ignore_dpi_tags: options.IgnoreDpiTags = False,
    model: options.Model = None,
    light_ridges: options.LightRidges = None,
    raw_size: options.RawSize = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing report.")] = False,
) -> None:
    """Compare the matching error rates of methods on your own prints. The first method is the baseline."""
    from fpfilters import evaluation
    from fpfilters.cli import evaluation_report

    import_optional("matplotlib", "evaluation")
    matcher = matcher_name
    if matcher_name not in evaluation.MATCHERS:
        matcher = _import_function("--matcher", matcher_name, evaluation.MATCHERS)
    method_names = methods or ["raw", *fpfilters.METHODS]
    quality_model, plugin_model = _resolve_model(model, method_names)
    enhancers = {name: _create_enhancer(name, quality_model, plugin_model) for name in method_names}
    input_files = InputFiles([directory], raw_size=options.parse_raw_size(raw_size), output_directory=output)
    for input_file in input_files:  # Reject a malformed name before any image is decoded.
        evaluation.finger_and_impression(_get_relative_path(input_file))
    evaluation_report.check_report_writable(output, OverwritePolicy(input_files.protected_paths, overwrite))

    report = BatchReport()
    prints = load_prints(input_files, InputOptions(dpi, ignore_dpi_tags, light_ridges), report)
    prints.sort(key=lambda loaded: _get_natural_sort_key(loaded.input_file))
    paths = [_get_relative_path(loaded.input_file) for loaded in prints]
    _check_impressions_distinct(paths)
    images, dpi = unify_resolution(prints, report)
    ground_truths = None
    if ground_truth_directory:
        ground_truths = [  # Each is resampled if its print was.
            resize_image(truth, image.shape) if truth.shape == loaded.pixels.shape else truth
            for truth, loaded, image in zip(
                _load_ground_truths(ground_truth_directory, paths, report), prints, images, strict=True
            )
        ]
    evaluate_enhancer = partial(
        evaluation.evaluate,
        images,
        [evaluation.finger_and_impression(path)[0] for path in paths],
        matcher=matcher,
        protocol=protocol,
        max_impostors=max_impostors,
        dpi=dpi,
        identify=identify,
        nfiq2=nfiq2,
        truths=ground_truths,
    )
    with create_progress_bar() as progress_bar:
        results = {
            name: evaluate_enhancer(
                enhancer=enhancer and partial(enhancer, dpi=dpi), progress=partial(_track_steps, progress_bar, name)
            )
            for name, enhancer in enhancers.items()
        }
    settings = {"folder": str(directory), "matcher": matcher_name, "protocol": protocol, "dpi": dpi}
    evaluation_report.write_report(output, results, settings | {"prints": [path.as_posix() for path in paths]})
    baseline = next(iter(results.values()))
    report.print_summary(
        f"Matched {format_count(len(paths), 'print')} of {format_count(baseline.finger_count, 'finger')} in "
        f"{len(baseline.genuine):,} genuine and {len(baseline.impostor):,} impostor pairs; see {output}"
    )


def _resolve_model(
    path: Path | None, method_names: list[str]
) -> tuple["fpfilters.QualityModel | None", Path | str | None]:
    """Return --model as (quality model, None) if it is one, and otherwise as (None, model of the plug-in methods)."""
    try:
        return options.load_quality_model(path), None
    except (ValueError, OSError):
        if path and set(method_names).intersection(plugins.list_plugins(plugins.METHOD_GROUP)):
            return None, options.resolve_plugin_model(path)
        raise


def _create_enhancer(
    name: str, quality_model: "fpfilters.QualityModel | None", plugin_model: Path | str | None
) -> Callable[..., np.ndarray] | None:
    """Return the function of an image with dark ridges and `dpi` that a --method value selects; None for "raw"."""
    if name == "raw":
        return None
    if name == "qap":
        return partial(fpfilters.qap, model=quality_model, light_ridges=False)
    method, qap = (name[:-4], _QAP_SUFFIXES[name[-4:]]) if name[-4:] in _QAP_SUFFIXES else (name, None)
    if method in ("default", *fpfilters.METHODS):
        method_options = options.drop_unset_options(method=None if method == "default" else method, qap=qap)
        return partial(fpfilters.enhance, model=quality_model, light_ridges=False, **method_options)
    if name in options.METHOD_NAMES:
        enhancer = plugins.load_image_function(plugins.METHOD_GROUP, name)
        if plugin_model:
            enhancer = partial(enhancer, model=plugin_model)
            enhancer(np.full((32, 32), 255, np.uint8), dpi=None)  # Rejects an invalid model before the evaluation.
        return enhancer
    function = _import_function("--method", name, _METHOD_NAMES)
    return lambda image, dpi: function(image)


def _import_function(option: str, name: str, builtin_names: Iterable[str]) -> Any:
    """Import MODULE:FUNCTION, searching the working directory too. `option` and `builtin_names` are for errors."""
    if ":" not in name:
        raise ValueError(f"{option} is {name!r}, but one of {', '.join(builtin_names)} or MODULE:FUNCTION is required.")
    sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except (ValueError, ImportError, AttributeError) as error:
        raise ValueError(f"{option} is {name!r}, which cannot be imported: {error}.") from error
    finally:
        sys.path.remove("")


def _get_relative_path(input_file: InputFile) -> Path:
    """Return the file's path relative to the input directory."""
    return input_file.output_stem.with_name(input_file.path.name)


def _get_natural_sort_key(input_file: InputFile) -> list[str]:
    """Compare digit runs numerically, so that impression 2 sorts before impression 10."""
    parts = re.split(r"(\d+)", str(_get_relative_path(input_file)))
    return [part.zfill(20) if part.isdecimal() else part for part in parts]


def _check_impressions_distinct(paths: list[Path]) -> None:
    """Reject repeated impression names. A print and its copy in another format would be a perfect genuine pair."""
    paths_by_stem: dict[Path, Path] = {}
    for path in paths:
        if earlier_path := paths_by_stem.get(path.with_suffix("")):
            cause = (
                f"{path} has several pages" if earlier_path == path else f"{earlier_path} and {path} are one impression"
            )
            raise ValueError(f"{cause}, but each impression requires exactly one file.")
        paths_by_stem[path.with_suffix("")] = path


def _load_ground_truths(directory: Path, paths: list[Path], report: BatchReport) -> list[np.ndarray]:
    """Return the image in `directory` for each of `paths`, matched by the relative path without its suffix."""
    unmodified = InputOptions(dpi=REFERENCE_DPI, light_ridges=False)  # Turns off estimation and polarity detection.
    images = {
        _get_relative_path(loaded.input_file).with_suffix(""): loaded.pixels
        for loaded in load_prints(InputFiles([directory]), unmodified, report)
    }
    for path in paths:
        if path.with_suffix("") not in images:
            raise ValueError(f"{directory} has no ground truth for {path}.")
    return [images[path.with_suffix("")] for path in paths]


def _track_steps(progress_bar: Progress, method: str, steps: Iterable[Any], description: str) -> Iterator[Any]:
    task_id = progress_bar.add_task(f"{method}: {description}")
    yield from progress_bar.track(steps, task_id=task_id)
    progress_bar.remove_task(task_id)
