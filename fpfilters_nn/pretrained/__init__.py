"""The pretrained weights that are installed with the package, and the resolution of the `model` argument."""

import copy
import os
from functools import cache
from pathlib import Path

import torch

from fpfilters_nn.checkpoints import FilePath, load
from fpfilters_nn.networks.registry import Model

DEFAULT_NETWORK = "minutianet"

PRETRAINED_PATHS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.safetensors"))}
"""The checkpoint of each pretrained network, by the network's name."""


def load_by_name_or_path(source: FilePath) -> Model:
    """Load the pretrained network if `source` is a `str` with its name, and otherwise the file at `source`."""
    if isinstance(source, str) and source in PRETRAINED_PATHS:
        return load(PRETRAINED_PATHS[source])
    try:
        return load(source)
    except FileNotFoundError as error:
        error.strerror = f"No such checkpoint file, and not a pretrained network ({', '.join(PRETRAINED_PATHS)})"
        raise


@cache
def get_shared_model(name: str, device: torch.device) -> Model:
    """Return a pretrained network, cached per device. Callers share it, so they must not train or move it."""
    with torch.inference_mode(False):
        model = load(PRETRAINED_PATHS[name])
        model.module.to(device)
    return model


def resolve_model(model: Model | FilePath | None) -> Model | str:
    """Return a `Model`, or the name of a pretrained network, which is loaded once the device is known."""
    if model is None:
        return DEFAULT_NETWORK
    if isinstance(model, Model) or (isinstance(model, str) and model in PRETRAINED_PATHS):
        return model
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"model must be an fpfilters_nn.Model, a network name or a path; got {type(model).__name__}.")
    return load_by_name_or_path(model)


def get_model_on_device(model: Model | str, device: torch.device) -> Model:
    """Return the model on `device`. The caller's model is copied, never moved."""
    if isinstance(model, str):
        return get_shared_model(model, device)
    if next(model.module.parameters()).device != device:
        model = copy.deepcopy(model)
        model.module.to(device)
    return model


def get_network_name(model: Model | str) -> str:
    return model if isinstance(model, str) else model.name


def resolve_minutianet(model: Model | FilePath | None) -> Model | str:
    """Return `resolve_model(model)`, after checking that it is a MinutiaNet."""
    resolved_model = resolve_model(model)
    if (name := get_network_name(resolved_model)) != "minutianet":
        raise ValueError(f"model is a {name}, but this function requires a minutianet.")
    return resolved_model
