import pytest
import safetensors.torch
import torch

import fpfilters_nn
from fpfilters_nn import checkpoints
from fpfilters_nn.pretrained import PRETRAINED_PATHS


@pytest.fixture
def checkpoint(tmp_path):
    model, path = fpfilters_nn.build("du-deconvnet", width=0.1), tmp_path / "model.safetensors"
    fpfilters_nn.save(model, path)
    return model, path


def test_round_trip_preserves_weights_and_global_rng_state(checkpoint):
    model, path = checkpoint
    rng_state = torch.get_rng_state()
    loaded = fpfilters_nn.load(path)
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert (loaded.name, loaded.width, loaded.module.training) == ("du-deconvnet", 0.1, False)
    torch.testing.assert_close(loaded.module.state_dict(), model.module.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[:-10],
        lambda content: content[:-10] + bytes([content[-10] ^ 1]) + content[-9:],
        lambda content: safetensors.torch.save({"weight": torch.zeros(1)}),
    ],
    ids=["empty", "truncated", "one bit", "foreign"],
)
def test_corrupt_file_error_includes_the_path(checkpoint, corrupt):
    _, path = checkpoint
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ValueError, match=r"model\.safetensors is damaged"):
        fpfilters_nn.load(path)


def test_pickle_is_rejected(checkpoint):
    model, path = checkpoint
    torch.save(model.module.state_dict(), path)
    with pytest.raises(ValueError, match="not a checkpoint"):
        fpfilters_nn.load(path)


@pytest.mark.parametrize(
    ("header_changes", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"width": 0.5}, "does not hold"),
        ({"network": "runet"}, "does not hold"),
    ],
)
def test_mismatched_header_is_rejected(checkpoint, header_changes, message):
    _, path = checkpoint
    weights, header = checkpoints.read_tensors(path)
    checkpoints.write_tensors(path, weights, header | header_changes)
    with pytest.raises(ValueError, match=message):
        fpfilters_nn.load(path)


@pytest.mark.parametrize("name", ["minutianet", "ridgenet"])
def test_pretrained_network_is_small_and_records_its_training(name):
    assert PRETRAINED_PATHS[name].stat().st_size <= 5_000_000
    first_recipe, *_ = (fpfilters_nn.Recipe(**recipe) for recipe in fpfilters_nn.load(PRETRAINED_PATHS[name]).recipes)
    assert first_recipe.start is None and first_recipe.steps > 10_000


def test_pretrained_name_selects_its_checkpoint_and_unknown_name_lists_the_choices(image):
    expected = fpfilters_nn.enhance(image, dpi=500, model=PRETRAINED_PATHS["ridgenet"])
    assert (fpfilters_nn.enhance(image, dpi=500, model="ridgenet") == expected).all()
    with pytest.raises(FileNotFoundError, match=r"not a pretrained network .*ridgenet.*no-such-network"):
        fpfilters_nn.enhance(image, dpi=500, model="no-such-network")
