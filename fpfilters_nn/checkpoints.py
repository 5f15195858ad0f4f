"""Checkpoint files: safetensors with a versioned, checksummed header. Loading never unpickles."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from fpfilters.extension import write_atomically
from fpfilters_nn.networks.registry import Model, build

VERSION = 1
_METADATA_KEY = "fpfilters_nn"

FilePath = str | os.PathLike[str]


def _compute_checksum(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write_tensors(path: FilePath, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    """Write `tensors` atomically, with `header`, the format version and a SHA-256 checksum as metadata."""
    host_tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header_json = json.dumps({"version": VERSION, **header, "sha256": _compute_checksum(host_tensors)})
    write_atomically(Path(path), safetensors.torch.save(host_tensors, {_METADATA_KEY: header_json}))


def read_tensors(path: FilePath) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the header that `write_tensors` wrote, after verifying the version and checksum."""
    Path(path).open("rb").close()  # Raises an OSError that includes the path, which safetensors omits.
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_METADATA_KEY])
            version = header["version"]
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not a checkpoint of fpfilters_nn.") from error
    if version != VERSION:
        raise ValueError(f"{path} has format version {version}, but this fpfilters reads version {VERSION}.")
    if header.get("sha256") != _compute_checksum(tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match its weights.")
    return tensors, header


def save(model: Model, path: FilePath, *, half: bool = False) -> None:
    """Write a network to a safetensors file, atomically.

    Parameters
    ----------
    model : Model
    path : str or path
    half : bool, optional
        Store the weights as float16, which halves the file size. `load` converts them to float32.
    """
    weights = model.module.state_dict()
    if half:
        weights = {name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in weights.items()}
    write_tensors(path, weights, {"network": model.name, "width": model.width, "recipes": model.recipes})


def load(path: FilePath) -> Model:
    """Read a network that `save` or training wrote.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Model
        On the CPU, in evaluation mode.

    Raises
    ------
    ValueError
        If the file is damaged, has another format version, or does not match the architecture in its header.
    """
    weights, header = read_tensors(path)
    try:
        with torch.device("meta"):  # Random initialization would advance the caller's generator.
            skeleton = build(header["network"], width=header["width"])
        skeleton.module.load_state_dict(weights, assign=True)
        skeleton.module.float().to(memory_format=torch.channels_last)
        model = Model(skeleton.name, skeleton.width, skeleton.module.eval(), tuple(header["recipes"]))
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} does not hold the weights of a network that this fpfilters knows.") from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ValueError(f"{path} holds weights that are not finite.")
    return model
