"""Losses that learn a variance along with the prediction, after Kendall and Gal as used by Joshi et al."""

import math

import torch
from torch import Tensor


def regression_loss(
    prediction: Tensor, log_variance: Tensor, target: Tensor, *, weight: Tensor | float = 1.0
) -> Tensor:
    """Compute the Gaussian negative log-likelihood, without its constant term.

    Parameters
    ----------
    prediction, log_variance, target : torch.Tensor
        All of the same shape.
    weight : torch.Tensor, optional
        Weight of each element.

    Returns
    -------
    torch.Tensor
        The mean over all elements. It is minimal where ``exp(log_variance)`` equals the mean squared error.
    """
    if not prediction.shape == log_variance.shape == target.shape:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (prediction, log_variance, target))
        raise ValueError(f"prediction, log_variance and target have shapes {shapes}, but must have the same shape.")
    return 0.5 * (weight * (torch.exp(-log_variance) * (target - prediction) ** 2 + log_variance)).mean()


def classification_loss(logits: Tensor, log_variance: Tensor, target: Tensor, *, samples: int = 10) -> Tensor:
    """Compute the cross-entropy under Gaussian noise on the logits, drawn from torch's global generator.

    Parameters
    ----------
    logits, log_variance : (N, C, H, W) torch.Tensor
    target : (N, H, W) integer torch.Tensor
        The true class of each pixel.
    samples : int, optional
        Number of noise samples over which the probability of the true class is averaged.

    Returns
    -------
    torch.Tensor
        The mean negative logarithm of that probability.
    """
    if logits.shape != log_variance.shape or target.shape != (len(logits), *logits.shape[2:]):
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (logits, log_variance, target))
        raise ValueError(
            f"logits, log_variance and target have shapes {shapes}, "
            "but (N, C, ...), (N, C, ...) and (N, ...) are required."
        )
    if samples < 1:
        raise ValueError(f"samples is {samples}, but must be at least 1.")
    noise = torch.randn((samples, *logits.shape), device=logits.device)
    log_probability = (logits + torch.exp(log_variance / 2) * noise).log_softmax(dim=2)
    true_class = target.long()[None, :, None].expand(samples, -1, -1, *target.shape[1:])
    return math.log(samples) - log_probability.gather(2, true_class).logsumexp(dim=0).mean()
