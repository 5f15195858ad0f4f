"""`fpfilters demo`"""

from pathlib import Path
from typing import Annotated

import typer

import fpfilters
from fpfilters.batch.output_directory import OutputDirectory
from fpfilters.batch.overwrite_policy import OverwritePolicy
from fpfilters.cli import options
from fpfilters.cli.console import print_message
from fpfilters.io import Page
from fpfilters.visualization import render_montage

_DEFAULT_NAME = "fpfilters-demo.png"
# (finger seed, degradation seed) pairs that show each skin condition clearly.
_SEEDS = {"dry": (3, 5), "wet": (9, 9)}


def run_demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PATH", help="A .png file, or a directory for it.")
    ] = Path(_DEFAULT_NAME),
    overwrite: options.Overwrite = False,
) -> None:
    """Enhance a dry and a wet synthetic print, and save a before-and-after figure."""
    from fpfilters.synthetic import degrade, make_print

    if output.suffix.lower() != ".png":
        output /= _DEFAULT_NAME
    output_directory = OutputDirectory(output.parent, OverwritePolicy(overwrite=overwrite))
    output_directory.create()
    output_directory.check_writable(output.name)
    print_message("Enhancing two synthetic prints. The first run also compiles the kernels.")
    panels = []
    for condition, (finger_seed, degradation_seed) in _SEEDS.items():
        image = degrade(make_print((400, 320), seed=finger_seed), condition, seed=degradation_seed)
        panels += [(f"A {condition} finger", image), ("Enhanced", fpfilters.enhance(image))]
    output_directory.write_page(output.name, Page(render_montage(panels)))
    print_message(f"Saved {output}.")
