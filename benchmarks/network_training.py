"""Train the pretrained MinutiaNet, or the nine networks of Joshi et al.

    python benchmarks/network_training.py minutianet RUNS MINEX_DIRECTORY
    python benchmarks/network_training.py variants RUNS MINEX_DIRECTORY

Each command resumes an interrupted run, and writes RUNS/NAME.safetensors in float16 for each network.
"""

import shutil
import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import torch
import typer
from network_mask_training import compute_dataset, train_refiner
from network_pruning import prune_ridgenet

import fpfilters_nn
from fpfilters_nn import Recipe
from fpfilters_nn.networks.registry import add_uncertainty
from fpfilters_nn.pretrained import load_by_name_or_path
from fpfilters_nn.training.loop import train_together
from fpfilters_nn.training.pseudo_labels import label_prints
from fpfilters_nn.training.run import MODEL_FILE, Progress

LAST_TRAINING_SUBJECT = 20  # MINEX subjects 21 to 25 are held out.
MINUTIANET_RECIPE = Recipe(steps=10_000, rate=8e-4, seed=2, reuse=2)
# For each family: its members, the pretraining that they share, and the number of steps that each then takes.
FAMILIES = (
    (("deconvnet", "mu-deconvnet", "du-deconvnet"), Recipe(width=0.5, steps=6000, patch=96, rate=4e-3), 800),
    (("fp-e-gan", "mu-gan", "du-gan"), Recipe(width=0.125, steps=3000, patch=96, rate=4e-3), 400),
    (("runet", "mu-runet", "du-runet"), Recipe(width=0.5, steps=2500, batch=4, patch=128, rate=3e-3), 300),
)
FINE_TUNING_RATE = 3e-4
REPORT_INTERVAL = 500  # Steps.

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)
start_time = time.monotonic()


def report_progress(progress: Progress) -> None:
    if progress.step % REPORT_INTERVAL == 0:
        print(f"step {progress.step}, {time.monotonic() - start_time:.1f} s", *progress.log[-1:], flush=True)


def copy_training_prints(minex: Path, runs: Path) -> dict[str, str]:
    """Copy the prints of the training subjects, and return the `Recipe` fields that use them."""
    directory = runs / "minex"
    directory.mkdir(parents=True, exist_ok=True)
    for path in minex.glob("*_*.*"):
        if int(path.name[:3]) <= LAST_TRAINING_SUBJECT:
            shutil.copyfile(path, directory / path.name)
    return {"prints": str(directory), "teacher": "ridgenet"}


def save_initial_model(model: fpfilters_nn.Model, runs: Path) -> str:
    path = runs / f"{model.name}-initial.safetensors"
    fpfilters_nn.save(model, path)
    return str(path)


@app.command("minutianet")
def train_minutianet(runs: Path, minex: Path, device: str = "cpu", workers: int = 0) -> None:
    """Prune the pretrained RidgeNet, fine-tune it, and train its mask refiner."""
    teacher, data = load_by_name_or_path("ridgenet"), copy_training_prints(minex, runs)
    recipe = replace(MINUTIANET_RECIPE, start=save_initial_model(prune_ridgenet(teacher), runs), **data)
    model = fpfilters_nn.train(recipe, runs / "minutianet", device=device, workers=workers, report=report_progress)
    train_refiner(model.module, compute_dataset(model.module, label_prints(teacher, data["prints"], "cpu")))
    fpfilters_nn.save(model, runs / "minutianet.safetensors", half=True)


@app.command("variants")
def train_variants(runs: Path, minex: Path, device: str = "cpu", workers: int = 0) -> None:
    """Pretrain each architecture, then train its plain, MU and DU networks from there on the same batches."""
    data = copy_training_prints(minex, runs)
    options = {"device": device, "workers": workers, "save_every": 1000, "report": report_progress}
    for names, base, step_count in FAMILIES:
        torch.manual_seed(0)
        start = save_initial_model(fpfilters_nn.build(names[0], width=base.width), runs)
        pretraining = replace(base, network=names[0], seed=4, reuse=4, start=start, pretraining=True, **data)
        trunk = fpfilters_nn.train(pretraining, runs / f"{names[0]}-pretraining", **options)
        torch.manual_seed(0)
        shared = replace(pretraining, steps=step_count, rate=FINE_TUNING_RATE, seed=5, pretraining=False)
        recipes = {}
        for name in names:
            start = save_initial_model(add_uncertainty(replace(deepcopy(trunk), name=name)), runs)
            recipes[runs / name] = replace(shared, network=name, start=start)
        train_together(recipes, **options)
        for directory in recipes:
            model = fpfilters_nn.load(directory / MODEL_FILE)
            fpfilters_nn.save(model, directory.with_suffix(".safetensors"), half=True)


if __name__ == "__main__":
    app()
