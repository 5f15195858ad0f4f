"""Layer constructors that several architectures share."""

from torch import nn


def scale_channels(channel_count: int, width: float) -> int:
    """Return `channel_count` times the `width` multiplier, rounded, and at least 2."""
    return max(2, round(channel_count * width))


def append_norm_relu(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    """Return `convolution` followed by batch normalization and ReLU."""
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True))
