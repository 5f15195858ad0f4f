"""Files that fpfilters 0.6.0 wrote must open with nothing lost. test_outputs.py checks what they then compute."""

import json
import shutil

import pytest

from fpfilters import QualityModel
from tests.golden.create_fixtures import (
    CHECKPOINT_STEP,
    FIXTURE_DIRECTORY,
    NETWORK_WIDTHS,
    RESUMABLE_NETWORKS,
    STEP_COUNT,
)


def read_safetensors(path):
    """Return the tensors and the fpfilters_nn header of a file, without using fpfilters_nn."""
    pytest.importorskip("torch")
    with pytest.importorskip("safetensors").safe_open(path, "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, json.loads(file.metadata()["fpfilters_nn"])


def test_quality_model_round_trips(tmp_path):
    path = FIXTURE_DIRECTORY / "quality_model.v1.json"
    QualityModel.load(path).save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text()) == json.loads(path.read_text())


@pytest.mark.parametrize("network", NETWORK_WIDTHS)
def test_checkpoint_loads_every_tensor_and_its_history(network):
    path = FIXTURE_DIRECTORY / f"{network}.v1.safetensors"
    tensors, header = read_safetensors(path)
    import fpfilters_nn

    model = fpfilters_nn.load(path)
    assert (model.name, model.width) == (network, NETWORK_WIDTHS[network])
    assert list(model.recipes) == header["recipes"]
    # Compared without their keys, which a migration may rename.
    loaded_values = sorted(tensor.flatten().tolist() for tensor in model.module.state_dict().values())
    assert loaded_values == sorted(tensor.flatten().tolist() for tensor in tensors.values())


@pytest.mark.parametrize("network", RESUMABLE_NETWORKS)
def test_training_state_resumes(network, tmp_path):
    state_path = tmp_path / "state.safetensors"
    shutil.copyfile(FIXTURE_DIRECTORY / f"{network}.v1.state.safetensors", state_path)
    _, old_header = read_safetensors(state_path)
    import torch

    import fpfilters_nn

    steps = []
    recipe = fpfilters_nn.Recipe(**old_header["recipe"])
    resumed = fpfilters_nn.train(recipe, tmp_path, report=lambda progress: steps.append(progress.step))
    assert steps == list(range(CHECKPOINT_STEP + 1, STEP_COUNT + 1))

    tensors, header = read_safetensors(state_path)
    assert header["log"][:-1] == old_header["log"]
    # Adam counts its own steps, so this holds only if the optimizer state was restored.
    assert {int(tensor) for name, tensor in tensors.items() if name.endswith("/step")} == {STEP_COUNT}
    # The last two learning rates sum to about 2e-4 or less, which limits the effect of changed training data.
    uninterrupted = fpfilters_nn.load(FIXTURE_DIRECTORY / f"{network}.v1.safetensors")
    torch.testing.assert_close(
        dict(resumed.module.named_parameters()), dict(uninterrupted.module.named_parameters()), rtol=2e-3, atol=2e-3
    )
