"""Model and data uncertainty for any convolutional module, after Joshi et al."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

LOG_VARIANCE_LIMIT = 7.0
"""Bound on the magnitude of the log variance, which would diverge to -inf on binary targets."""

_CONVOLUTIONS = (nn.Conv2d, nn.ConvTranspose2d)
_sampling_generator: ContextVar[torch.Generator | None] = ContextVar("sampling_generator", default=None)


class Dropout(nn.Module):
    """Dropout that is active in training mode and inside `monte_carlo`.

    Parameters
    ----------
    rate : float
        Drop probability, in [0, 1).
    channelwise : bool, optional
        Drop entire channels of an (N, C, H, W) input instead of single elements.
    """

    def __init__(self, rate: float, *, channelwise: bool = False) -> None:
        super().__init__()
        if not 0 <= rate < 1:
            raise ValueError(f"rate is {rate}, but must be at least 0 and below 1.")
        self.rate = rate
        self.channelwise = channelwise

    def forward(self, features: Tensor) -> Tensor:
        generator = _sampling_generator.get()
        if generator is None and not self.training:
            return features
        # A Monte Carlo sample uses one mask for all images, so that a result is independent of its batch.
        mask_count = len(features) if generator is None else 1
        spatial_shape = (1, 1) if self.channelwise else features.shape[2:]
        uniform = torch.rand(
            (mask_count, features.shape[1], *spatial_shape), generator=generator, device=features.device
        )
        return features * ((uniform >= self.rate).to(features.dtype) / (1 - self.rate))


def add_dropout(module: nn.Module, *, rate: float = 0.1) -> nn.Module:
    """Insert `Dropout` before every 2-D convolution except the first. Train the module afterwards.

    Parameters
    ----------
    module : torch.nn.Module
        Modified in place. Its convolutions are taken in registration order.
    rate : float, optional
        Drop probability. The paper does not specify one.

    Returns
    -------
    torch.nn.Module
        The same module.
    """
    convolutions = [item for item in module.named_modules() if isinstance(item[1], _CONVOLUTIONS)]
    if len(convolutions) < 2:
        raise ValueError(f"module has {len(convolutions)} 2-D convolutions, but dropout needs at least two.")
    for name, convolution in convolutions[1:]:
        module.set_submodule(name, nn.Sequential(Dropout(rate), convolution).train(convolution.training))
    return module


@contextmanager
def use_evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Put `module` in evaluation mode and disable gradients. On exit, restore the mode of each layer."""
    training_layers = [layer for layer in module.modules() if layer.training]
    for layer in training_layers:
        layer.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for layer in training_layers:
            layer.training = True


@contextmanager
def activate_dropout(seed: int, device: torch.device) -> Iterator[None]:
    """In the calling thread, make every `Dropout` sample from a private generator, even in evaluation mode."""
    token = _sampling_generator.set(torch.Generator(device).manual_seed(seed))
    try:
        yield
    finally:
        _sampling_generator.reset(token)


def monte_carlo(
    module: nn.Module,
    *inputs: Tensor,
    samples: int = 10,
    seed: int = 0,
    transform: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """Run Monte Carlo dropout, and return the mean prediction and its model uncertainty.

    Only dropout is random. Batch normalization uses its running statistics without updating them,
    and torch's global generator is neither read nor changed.

    Parameters
    ----------
    module : torch.nn.Module
        Must contain at least one `Dropout`; see `add_dropout`.
    *inputs : torch.Tensor
        The module's arguments.
    samples : int, optional
        Number of forward passes, at least 2. The paper uses 10.
    seed : int, optional
        The same seed gives the same result on the same device type.
    transform : callable, optional
        Applied to each sample first, for example to convert logits to probabilities.

    Returns
    -------
    mean, variance : torch.Tensor
        Over the samples, with divisor `samples`.
    """
    if not isinstance(samples, int) or samples < 2:
        raise ValueError(f"samples is {samples!r}, but must be an integer of at least 2.")
    if not any(isinstance(layer, Dropout) for layer in module.modules()):
        raise ValueError("module has no dropout to sample. Train it after add_dropout(module).")
    with activate_dropout(seed, inputs[0].device), use_evaluation_mode(module):
        outputs = (transform(module(*inputs)) if transform else module(*inputs) for _ in range(samples))
        mean = next(outputs)
        squared_deviations = torch.zeros_like(mean)
        for count, output in enumerate(outputs, start=2):  # Welford's algorithm needs constant memory.
            delta = output - mean
            mean = mean.add(delta, alpha=1 / count)
            squared_deviations.addcmul_(delta, delta, value=(count - 1) / count)
    return mean, squared_deviations / samples


def bound_log_variance(log_variance: Tensor) -> Tensor:
    return LOG_VARIANCE_LIMIT * torch.tanh(log_variance / LOG_VARIANCE_LIMIT)


class VarianceBranch(nn.Module):
    """An output layer with two branches. Returns C channels of prediction, then C channels of log variance."""

    def __init__(self, prediction: nn.Module, log_variance: nn.Module) -> None:
        super().__init__()
        self.prediction = prediction
        self.log_variance = log_variance

    def forward(self, features: Tensor) -> Tensor:
        layers: Any = self.prediction if type(self.prediction) is nn.Sequential else [self.prediction]
        first, *remaining_layers = layers
        if _can_fuse_convolutions(first, self.log_variance):
            # These convolutions are memory-bound, so one fused convolution is faster than two.
            branches = first, self.log_variance
            weight, bias = (torch.cat([getattr(branch, name) for branch in branches]) for name in ("weight", "bias"))
            prediction, log_variance = first._conv_forward(features, weight, bias).chunk(2, dim=1)
            for layer in remaining_layers:
                prediction = layer(prediction)
        else:
            prediction, log_variance = self.prediction(features), self.log_variance(features)
        return torch.cat([prediction, bound_log_variance(log_variance)], dim=1)


def _can_fuse_convolutions(first: nn.Module, second: nn.Module) -> bool:
    """Return whether both are ungrouped, biased, hook-free `Conv2d` layers with equal hyperparameters."""

    def is_fusable(layer: nn.Module) -> bool:
        has_hooks = layer._forward_pre_hooks or layer._forward_hooks
        return type(layer) is nn.Conv2d and layer.groups == 1 and layer.bias is not None and not has_hooks

    return is_fusable(first) and is_fusable(second) and first.extra_repr() == second.extra_repr()


def add_variance_branch(module: nn.Module, last_layer: str, *, branch: nn.Module | None = None) -> nn.Module:
    """Make a module predict its data uncertainty too. Train it with a loss of `fpfilters_nn.losses`.

    Afterwards ``prediction, log_variance = module(images).chunk(2, dim=1)``.

    Parameters
    ----------
    module : torch.nn.Module
        Modified in place.
    last_layer : str
        Name of the submodule that gives the output, with its activation if it has one.
    branch : torch.nn.Module, optional
        Maps the input of `last_layer` to a log variance of the output's shape. The default is a
        zero-initialized copy of the single convolution in `last_layer`, so the initial variance is 1.

    Returns
    -------
    torch.nn.Module
        The same module.
    """
    layers = dict(module.named_modules())
    if not last_layer or last_layer not in layers:
        raise ValueError(f"last_layer is {last_layer!r}, but the module has no layer of that name.")
    last = layers[last_layer]
    if branch is None:
        convolutions = [layer for layer in last.modules() if isinstance(layer, _CONVOLUTIONS)]
        if len(convolutions) != 1:
            raise ValueError(f"last_layer contains {len(convolutions)} convolutions, not one, so pass a branch.")
        branch = copy.deepcopy(convolutions[0])
        for parameter in branch.parameters():
            nn.init.zeros_(parameter)
    module.set_submodule(last_layer, VarianceBranch(last, branch).train(last.training))
    return module
