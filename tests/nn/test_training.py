import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import fpfilters_nn
from fpfilters.cli import main
from fpfilters_nn import Recipe
from fpfilters_nn.checkpoints import read_tensors, write_tensors
from fpfilters_nn.training import run, validation
from fpfilters_nn.training.examples import encode_example
from fpfilters_nn.training.loop import train_together
from fpfilters_nn.training.replay import decode_examples
from fpfilters_nn.training.trainers import create_trainer

TINY_RECIPE = Recipe(width=0.1, steps=4, batch=2, patch=32)


@pytest.fixture(autouse=True)
def validate_on_one_print(monkeypatch):
    monkeypatch.setattr(run, "validate_model", lambda model: validation.validate_model(model, 1))


def train_until_interrupt(recipe, directory, **options):
    """Save at step 2, and interrupt the run at step 3."""

    def interrupt(progress):
        if progress.step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fpfilters_nn.train(recipe, directory, save_every=2, report=interrupt, **options)


def read_model_bytes(directory):
    return (directory / run.MODEL_FILE).read_bytes()


@pytest.mark.parametrize(
    ("name", "pretraining"),
    [(name, False) for name in ("minutianet", "ridgenet", *fpfilters_nn.VARIANTS)]
    + [("du-gan", True), ("runet", True)],
)
def test_every_network_reduces_its_error(name, pretraining, finger, image):
    torch.manual_seed(0)
    window = np.s_[:32, 30:94]
    batch = decode_examples(torch.from_numpy(encode_example(image[window], finger[window]))[None])
    trainer = create_trainer(fpfilters_nn.build(name, width=0.5 if "runet" in name else 0.12), pretraining=pretraining)

    @torch.no_grad()
    def compute_error():
        output = trainer.network(batch.image)
        if name not in fpfilters_nn.VARIANTS:
            return ((torch.tanh(output[0] / 2) - batch.ridges) * batch.mask).abs().mean()
        if "runet" in name:
            return (output[:, :2].softmax(1)[:, 1:] - batch.mask).abs().mean()
        return (output[:, :1] - batch.target_image).abs().mean()

    initial_error = compute_error()
    trainer.set_learning_rate(5e-3)
    for _ in range(25):
        trainer.run_step(batch)
    assert compute_error() < 0.8 * initial_error


@pytest.mark.parametrize(("name", "pretraining"), [("minutianet", False), ("mu-gan", False), ("deconvnet", True)])
def test_resumed_run_ends_with_the_same_bytes(name, pretraining, tmp_path):
    recipe = replace(TINY_RECIPE, network=name, pretraining=pretraining, width=0.1 if name == "minutianet" else 0.03)
    rng_state = torch.get_rng_state()
    fpfilters_nn.train(recipe, tmp_path / "continuous", save_every=4)
    assert torch.equal(torch.get_rng_state(), rng_state)
    train_until_interrupt(recipe, tmp_path / "resumed")
    steps = []
    fpfilters_nn.train(recipe, tmp_path / "resumed", report=lambda progress: steps.append(progress.step))
    assert steps == [3, 4]
    assert read_model_bytes(tmp_path / "resumed") == read_model_bytes(tmp_path / "continuous")


def test_state_without_replay_fields_resumes(tmp_path):
    train_until_interrupt(TINY_RECIPE, tmp_path)
    tensors, header = read_tensors(tmp_path / run.STATE_FILE)
    for name in ("reuse", "buffer_size", "teacher", "pretraining"):
        del header["recipe"][name]
    write_tensors(tmp_path / run.STATE_FILE, tensors, header)
    steps = []
    fpfilters_nn.train(TINY_RECIPE, tmp_path, report=lambda progress: steps.append(progress.step))
    assert steps == [3, 4]


def test_joint_training_matches_separate_training_and_survives_a_divergence(tmp_path, monkeypatch):
    def create_diverging_trainer(model, **options):
        if model.name == "deconvnet":
            next(model.module.parameters()).data.fill_(torch.nan)
        return create_trainer(model, **options)

    monkeypatch.setattr(run, "create_trainer", create_diverging_trainer)
    recipes = {
        tmp_path / name: replace(TINY_RECIPE, network=name) for name in ("deconvnet", "ridgenet", "mu-deconvnet")
    }
    with pytest.raises(ValueError, match="deconvnet was not finite by step 2"):
        train_together(recipes, device="cpu", workers=0, save_every=2, report=lambda progress: None)
    assert not (tmp_path / "deconvnet" / run.MODEL_FILE).exists()
    fpfilters_nn.train(recipes[tmp_path / "mu-deconvnet"], tmp_path / "separate")
    assert read_model_bytes(tmp_path / "separate") == read_model_bytes(tmp_path / "mu-deconvnet")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU")
@pytest.mark.parametrize("name", ["minutianet", "mu-deconvnet"])
def test_graphed_and_resumed_training_matches_eager_training(name, tmp_path):
    recipe = replace(TINY_RECIPE, network=name, width=0.25, steps=20, batch=8, patch=64)
    train_until_interrupt(recipe, tmp_path / "graphed", device="cuda", cuda_graphs=True)
    graphed = fpfilters_nn.train(recipe, tmp_path / "graphed", device="cuda", cuda_graphs=True)
    eager = fpfilters_nn.train(recipe, tmp_path / "eager", device="cuda")
    torch.manual_seed(recipe.seed)
    initial, graphed, eager = (
        torch.cat([parameter.detach().flatten() for parameter in model.module.parameters() if parameter.ndim == 4])
        for model in (run.create_initial_model(recipe), graphed, eager)
    )
    assert (graphed - eager).norm() < 0.2 * (eager - initial).norm()


def test_other_files_and_other_runs_are_not_overwritten(tmp_path):
    fpfilters_nn.train(TINY_RECIPE, tmp_path / "run")
    with pytest.raises(ValueError, match="holds a run with steps=4"):
        fpfilters_nn.train(replace(TINY_RECIPE, steps=5), tmp_path / "run")
    with pytest.raises(ValueError, match="not empty"):
        fpfilters_nn.train(TINY_RECIPE, tmp_path)


def test_command_fine_tunes_on_unlabeled_prints(tmp_path, image, finger):
    (tmp_path / "prints").mkdir()
    Image.fromarray(image).save(tmp_path / "prints" / "a.png")
    with pytest.raises(SystemExit) as exit_info:
        main(["train", str(tmp_path / "run"), "--prints", str(tmp_path / "prints"), "--steps=3", "--patch=32"])
    assert exit_info.value.code == 0
    assert json.loads((tmp_path / "run" / "log.json").read_text())["log"][-1]["step"] == 3
    assert fpfilters_nn.load(tmp_path / "run" / run.MODEL_FILE).recipes[-1]["prints"] == str(tmp_path / "prints")
    with Image.open(tmp_path / "run" / "samples.png") as samples:
        assert np.ptp(samples) == 255
    enhanced = fpfilters_nn.enhance(image, model=tmp_path / "run" / run.MODEL_FILE)
    assert not np.array_equal(enhanced, fpfilters_nn.enhance(image))
    assert np.mean(((enhanced < 128) == finger.ridges)[finger.mask]) > 0.85


def test_directory_without_prints_is_rejected(tmp_path):
    Image.new("L", (64, 64), 255).save(tmp_path / "blank.png")
    with pytest.raises(ValueError, match="none of its images"):
        fpfilters_nn.train(replace(TINY_RECIPE, prints=str(tmp_path)), tmp_path / "run")


@pytest.mark.parametrize(
    "options",
    [
        {"steps": 0},
        {"patch": 50},
        {"rate": -1.0},
        {"batch": 1.5},
        {"batch": 1, "patch": 32},
        {"reuse": 0},
        {"buffer_size": 0},
    ],
)
def test_invalid_recipe_field_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Recipe(**options)


@pytest.mark.parametrize("options", [{"workers": -1}, {"save_every": 0}, {"device": "tpu"}, {"cuda_graphs": True}])
def test_invalid_train_option_is_named_before_any_file_is_written(options, tmp_path):
    with pytest.raises(ValueError, match=next(iter(options))):
        fpfilters_nn.train(TINY_RECIPE, tmp_path, **options)
    assert not any(tmp_path.iterdir())
