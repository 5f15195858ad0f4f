"""The `fpfilters train` command. Torch is imported only when it runs."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import fpfilters_nn
from fpfilters.extension import create_progress_bar, print_message
from fpfilters_nn.training.config import Recipe

if TYPE_CHECKING:
    from fpfilters_nn.training.run import Progress


def train(
    output_directory: Annotated[Path, Argument(help="Output directory for the weights, the log and sample images.")],
    network: Annotated[str, Option(help="minutianet, ridgenet, or a variant such as du-gan.")] = Recipe.network,
    width: Annotated[float, Option(help="Multiplier of every layer's channel count.")] = Recipe.width,
    steps: Annotated[int, Option(help="Number of optimizer steps.")] = Recipe.steps,
    batch: Annotated[int, Option(help="Patches per batch.")] = Recipe.batch,
    patch: Annotated[int, Option(help="Patch size in pixels, a multiple of 32.")] = Recipe.patch,
    rate: Annotated[float | None, Option(help="Peak learning rate. The default depends on the network.")] = None,
    seed: Annotated[int, Option(help="Seed of the initial weights and the examples.")] = Recipe.seed,
    bfloat16: Annotated[bool, Option("--bfloat16", help="Mixed precision, for hardware that supports it.")] = False,
    start: Annotated[str | None, Option(metavar="FILE|NAME", help="Initial checkpoint or pretrained network.")] = None,
    prints: Annotated[str | None, Option(metavar="DIRECTORY", help="Fine-tune on these unlabeled prints.")] = None,
    teacher: Annotated[str | None, Option(metavar="FILE|NAME", help="Labels --prints. Default: --start.")] = None,
    reuse: Annotated[int, Option(help="Mean number of times that each example is sampled.")] = Recipe.reuse,
    buffer_size: Annotated[int, Option(help="Capacity of the replay buffer, in patches.")] = Recipe.buffer_size,
    pretraining: Annotated[bool, Option("--pretraining", help="Train a variant faster than the paper does.")] = False,
    device: Annotated[Literal["cpu", "cuda"], Option(help="Training device.")] = "cpu",
    workers: Annotated[int, Option(help="Processes that generate examples; 0 uses the main process.")] = 0,
    cuda_graphs: Annotated[bool, Option("--cuda-graphs", help="Replay steps as CUDA graphs (experimental).")] = False,
    save_every: Annotated[int, Option(help="Validate and save at this step interval.")] = 500,
) -> None:
    """Train a network. After an interruption, the same command resumes the run."""
    arguments = locals()
    recipe = Recipe(**{field.name: arguments[field.name] for field in fields(Recipe)})
    with create_progress_bar() as bar:
        task = bar.add_task("training", total=steps)

        def report_progress(progress: "Progress") -> None:
            bar.update(task, completed=progress.step)
            if progress.log and progress.log[-1]["step"] == progress.step:
                print_message("  ".join(f"{name} {round(value, 4)}" for name, value in progress.log[-1].items()))

        model = fpfilters_nn.train(
            recipe,
            output_directory,
            device=device,
            workers=workers,
            cuda_graphs=cuda_graphs,
            save_every=save_every,
            report=report_progress,
        )
    print_message(f"Trained {model.name} ({model.parameter_count:,} parameters) in {output_directory}.")
