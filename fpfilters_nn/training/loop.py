"""The training loop."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch

from fpfilters_nn.checkpoints import FilePath, load
from fpfilters_nn.networks.registry import Model
from fpfilters_nn.training.config import Recipe
from fpfilters_nn.training.pseudo_labels import label_prints
from fpfilters_nn.training.replay import generate_batches
from fpfilters_nn.training.run import MODEL_FILE, DivergenceError, Progress, TrainingRun, create_initial_model


def train(
    recipe: Recipe,
    folder: FilePath,
    *,
    device: str = "cpu",
    workers: int = 0,
    cuda_graphs: bool = False,
    save_every: int = 500,
    report: Callable[[Progress], None] = lambda progress: None,
) -> Model:
    """Train a network, or resume its training.

    Parameters
    ----------
    recipe : Recipe
    folder : str or path
        Output directory for model.safetensors, state.safetensors, log.json and samples.png. It must be new, empty, or
        hold a run of the same recipe. That run then resumes, and on the CPU it ends with the same weights, bit for bit.
    device : {"cpu", "cuda"}, optional
    workers : int, optional
        Number of processes that generate examples. With 0, the calling process does. It does not affect the result.
    cuda_graphs : bool, optional
        Capture the step as a CUDA graph, which removes its launch overhead. Experimental; requires a CUDA `device`.
    save_every : int, optional
        Validate and save at this step interval.
    report : callable, optional
        Called with the `Progress` after every step.

    Returns
    -------
    Model
        As loaded from model.safetensors.
    """
    train_together(
        {Path(folder): recipe},
        device=device,
        workers=workers,
        cuda_graphs=cuda_graphs,
        save_every=save_every,
        report=report,
    )
    return load(Path(folder) / MODEL_FILE)


def train_together(
    recipes: Mapping[Path, Recipe],
    *,
    device: str,
    workers: int,
    save_every: int,
    report: Callable[[Progress], None],
    cuda_graphs: bool = False,
) -> None:
    """Train one network per output directory on a single stream of batches, with the results of separate `train` calls.

    The recipes may differ only in `network`, `width`, `rate` and, given a `teacher`, `start`. If one run diverges, the
    others complete before its error is raised.
    """
    if device not in ("cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
        raise ValueError(f"device must be 'cpu', or 'cuda' if torch has a CUDA device; got {device!r}.")
    if cuda_graphs and device != "cuda":
        raise ValueError(f"cuda_graphs requires device='cuda'; got {device!r}.")
    for name, value, minimum in (("save_every", save_every, 1), ("workers", workers, 0)):
        if not isinstance(value, int) or value < minimum:
            raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    recipe, *other_recipes = recipes.values()
    names = ("network", "width", "rate", *(("start",) if recipe.teacher else ()))
    for other in other_recipes:
        if replace(other, **{name: getattr(recipe, name) for name in names}) != recipe:
            raise ValueError(f"recipes may differ only in {', '.join(names)}; got {recipe} and {other}.")
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if device == "cuda" else []):
        runs = [TrainingRun(run_recipe, directory, device, cuda_graphs) for directory, run_recipe in recipes.items()]
        first_step = min(run.progress.step for run in runs)
        if first_step == recipe.steps:
            return
        labeled_prints = []
        if recipe.prints:
            teacher = create_initial_model(replace(recipe, start=recipe.teacher or recipe.start))
            labeled_prints = label_prints(teacher, recipe.prints, device)
        errors: list[DivergenceError] = []
        with closing(generate_batches(recipe, first_step, device, workers, labeled_prints)) as batches:
            for step, examples in enumerate(batches, first_step):
                active_runs = [run for run in runs if run.progress.step == step]
                for run in active_runs:
                    run.start_step(examples)
                for run in active_runs:
                    try:
                        run.finish_step(save_every)
                    except DivergenceError as error:
                        errors.append(error)
                        runs.remove(run)
                    else:
                        report(run.progress)
                if not runs:
                    break
        if errors:
            raise errors[0]
