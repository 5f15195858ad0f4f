"""Network names, and construction of MinutiaNet, RidgeNet and the nine variants of Joshi et al."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from fpfilters_nn.networks.deconvnet import DeConvNet
from fpfilters_nn.networks.gan import Generator, build_variance_branch
from fpfilters_nn.networks.minutianet import MinutiaNet
from fpfilters_nn.networks.ridgenet import RidgeNet
from fpfilters_nn.networks.runet import RUnet
from fpfilters_nn.uncertainty import add_dropout, add_variance_branch

VARIANTS: dict[str, type[nn.Module]] = {
    **dict.fromkeys(["fp-e-gan", "mu-gan", "du-gan"], Generator),
    **dict.fromkeys(["deconvnet", "mu-deconvnet", "du-deconvnet"], DeConvNet),
    **dict.fromkeys(["runet", "mu-runet", "du-runet"], RUnet),
}
"""The paper's networks. "mu" adds model uncertainty and "du" data uncertainty."""

MAX_WIDTH = 4.0

_ARCHITECTURES: dict[str, type[nn.Module]] = {"minutianet": MinutiaNet, "ridgenet": RidgeNet, **VARIANTS}


@dataclass(frozen=True)
class Model:
    """A torch module with its `build` arguments, and the `Recipe` fields of each training run that produced it."""

    name: str
    width: float
    module: nn.Module = field(repr=False)
    recipes: tuple[dict[str, Any], ...] = field(default=(), repr=False)

    @property
    def has_dropout(self) -> bool:
        return self.name.startswith("mu-")

    @property
    def has_variance(self) -> bool:
        return self.name.startswith("du-")

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.module.parameters())


def build(name: str, *, width: float = 1.0) -> Model:
    """Build a network with randomly initialized weights.

    Parameters
    ----------
    name : str
        "minutianet", the architecture of the default model, "ridgenet", or one of `VARIANTS`.
    width : float, optional
        Multiplier of the channel count of every layer. 1 is the published size.

    Returns
    -------
    Model
    """
    if name not in _ARCHITECTURES:
        raise ValueError(f"network is {name!r}, but must be one of {', '.join(_ARCHITECTURES)}.")
    if not 0 < width <= MAX_WIDTH:
        raise ValueError(f"width is {width}, but must be above 0 and at most {MAX_WIDTH}.")
    return add_uncertainty(Model(name, width, _ARCHITECTURES[name](width)))


def add_uncertainty(model: Model) -> Model:
    """Add the dropout or the variance branch that `model.name` calls for to its plain module, in place."""
    if model.has_dropout:
        add_dropout(model.module)
    if model.has_variance:
        branch = build_variance_branch(model.width) if model.name == "du-gan" else None
        add_variance_branch(model.module, "output", branch=branch)
    model.module.to(memory_format=torch.channels_last)
    return model
