"""One training run: its trainer, its learning rate schedule, and the directory from which it resumes."""

import json
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from fpfilters.extension import encode_image, write_atomically
from fpfilters_nn.checkpoints import read_tensors, save, write_tensors
from fpfilters_nn.networks.registry import VARIANTS, Model, build
from fpfilters_nn.pretrained import DEFAULT_NETWORK, load_by_name_or_path
from fpfilters_nn.training.config import Recipe
from fpfilters_nn.training.cuda_graphs import GraphedFunction
from fpfilters_nn.training.replay import decode_examples
from fpfilters_nn.training.trainers import create_trainer
from fpfilters_nn.training.validation import validate_model

MODEL_FILE = "model.safetensors"
STATE_FILE = "state.safetensors"

_WARM_UP_STEPS = 50
_DECAY_FRACTION = 0.7  # The learning rate falls linearly to 0 over this last fraction of the steps.
_FINE_TUNING_RATE_FACTOR = 0.25
_MIN_BATCH_FOR_STATISTICS = 32  # Fine-tuning with smaller batches freezes the batch normalization statistics.


class DivergenceError(ValueError):
    """The loss is not finite. The run's directory keeps its last finite state."""


@dataclass
class Progress:
    """The number of completed steps, and the step, seconds, mean loss and scores of each validation."""

    step: int = 0
    log: list[dict[str, float]] = field(default_factory=list)


def create_initial_model(recipe: Recipe) -> Model:
    """Build or load the model at step 0, and append `recipe` to its history."""
    if recipe.start is None and recipe.prints is None:
        model = build(recipe.network, width=recipe.width)
    elif recipe.start in (None, "shipped"):
        # Runs of version 0.6.0 with any other `network` started from the pretrained RidgeNet.
        model = load_by_name_or_path(recipe.network if recipe.network == DEFAULT_NETWORK else "ridgenet")
    else:
        model = load_by_name_or_path(str(recipe.start))
    return replace(model, recipes=(*model.recipes, asdict(recipe) | {"network": model.name, "width": model.width}))


class TrainingRun:
    """Starts a run in `directory`, or resumes the one there. It reseeds torch's global generators."""

    def __init__(self, recipe: Recipe, directory: Path, device: str, cuda_graphs: bool) -> None:
        self.recipe, self.directory = recipe, directory
        torch.default_generator.manual_seed(recipe.seed)
        model = create_initial_model(recipe)
        model.module.to(device)
        self._trainer = create_trainer(model, bfloat16=recipe.bfloat16, pretraining=recipe.pretraining).train()
        is_fine_tuning = len(model.recipes) > 1
        if is_fine_tuning and recipe.batch < _MIN_BATCH_FOR_STATISTICS:
            for layer in model.module.modules():
                layer.training = not isinstance(layer, torch.nn.BatchNorm2d)
        default_rate = self._trainer.default_learning_rate * (_FINE_TUNING_RATE_FACTOR if is_fine_tuning else 1)
        self._peak_rate = recipe.rate or default_rate
        self.progress = Progress()
        self._resume()
        self._start_time = time.monotonic() - (self.progress.log[-1]["seconds"] if self.progress.log else 0)
        self._loss_sum = torch.zeros((), device=device)  # Over the steps since the last validation.
        self._graphed_step = GraphedFunction(self._optimize) if cuda_graphs else None

    def start_step(self, examples: Tensor) -> None:
        """Train on encoded `examples`. With CUDA graphs, the steps of several runs overlap on separate streams."""
        step, step_count = self.progress.step, self.recipe.steps
        schedule = min((step + 1) / _WARM_UP_STEPS, 1, (1 - step / step_count) / _DECAY_FRACTION)
        self._trainer.set_learning_rate(self._peak_rate * schedule)
        # The CPU generator uses only the low 32 bits of its seed.
        dropout_seed = (self.recipe.seed * 0x9E3779B1 + step) % 2**32
        (torch.cuda if examples.is_cuda else torch.default_generator).manual_seed(dropout_seed)
        (self._graphed_step or self._optimize)(examples)

    def finish_step(self, save_every: int) -> None:
        """Complete the step. At every multiple of `save_every` and at the last step, validate and save."""
        if self._graphed_step:
            self._graphed_step.join()
        self.progress.step += 1
        if self.progress.step % save_every == 0 or self.progress.step == self.recipe.steps:
            self._validate_and_save()

    def _optimize(self, examples: Tensor) -> None:
        self._loss_sum += self._trainer.run_step(decode_examples(examples))

    def _validate_and_save(self) -> None:
        step, log = self.progress.step, self.progress.log
        if not self._loss_sum.isfinite():
            raise DivergenceError(f"The loss in {self.directory} was not finite by step {step}. Use a lower rate.")
        mean_loss = float(self._loss_sum) / (step - (log[-1]["step"] if log else 0))
        self._loss_sum.zero_()
        model = self._trainer.model
        validation = validate_model(model)
        seconds = round(time.monotonic() - self._start_time)
        log.append({"step": step, "seconds": seconds, "loss": mean_loss} | validation.scores)
        save(model, self.directory / MODEL_FILE, half=model.name not in VARIANTS)
        write_atomically(self.directory / "log.json", json.dumps({"version": 1, "log": log}, indent=1).encode())
        write_atomically(self.directory / "samples.png", encode_image(validation.montage, ".png"))
        self._save_state()  # Written last, so that no other file is older than the state.

    def _save_state(self) -> None:
        header = {"recipe": asdict(self.recipe), **asdict(self.progress)}
        write_tensors(self.directory / STATE_FILE, self._trainer.export_state(), header)

    def _resume(self) -> None:
        if not (self.directory / STATE_FILE).exists():
            if any(not path.name.startswith(".") for path in self.directory.glob("*")):
                raise ValueError(f"{self.directory} is not empty and has no {STATE_FILE}. Choose another directory.")
            self._save_state()
        tensors, header = read_tensors(self.directory / STATE_FILE)
        stored_recipe = asdict(Recipe()) | header.get("recipe", {})  # A field that the file lacks has its default.
        differences = [
            f"{name}={stored_recipe[name]}"
            for name, value in asdict(self.recipe).items()
            if stored_recipe[name] != value
        ]
        if header.get("step") == 0:  # The stored run has no progress to lose.
            self._save_state()
        elif differences:
            raise ValueError(
                f"{self.directory} holds a run with {', '.join(differences)}. Use those values, or another directory."
            )
        elif "step" not in header:
            raise ValueError(f"{self.directory / STATE_FILE} is a checkpoint, not a training state.")
        else:
            self._trainer.restore_state(tensors)
            self.progress = Progress(header["step"], header["log"])
