"""RidgeNet: a four-level U-Net on the space-to-depth transform of the image.

Levels 1 to 4 have strides of 4, 8, 16 and 32 pixels. Attribute names are checkpoint keys.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fpfilters_nn.functional import compute_local_mean
from fpfilters_nn.networks.layers import scale_channels
from fpfilters_nn.uncertainty import Dropout, VarianceBranch

INPUT_STRIDE = 4
"""Stride of level 1, in pixels. Each 4 x 4 pixels become 16 channels, so no layer runs at full resolution."""

BLOCK_SIZE = 2 * INPUT_STRIDE
"""Stride of level 2, in pixels. The mask and the orientation field have one value per block of this size."""

_NORMALIZATION_WINDOW = 7  # In level 1 positions, which is 28 pixels.
_CONTRAST_FLOOR = 0.02  # Added in quadrature to the local standard deviation of an image in [-1, 1].
_DROPOUT_RATE = 0.1


class Features(NamedTuple):
    """The backbone's outputs: the two inputs of the head, and the per-block predictions."""

    level1: Tensor
    context: Tensor  # Level 2 of the decoder.
    mask_logit: Tensor
    orientation: Tensor  # cos 2θ and sin 2θ. This auxiliary task teaches the backbone to follow damaged ridges.
    brightness: Tensor
    contrast: Tensor


def _make_convolution(in_channels: int, out_channels: int, *, normalize: bool, stride: int = 1) -> nn.Module:
    """Build a 3 x 3 convolution. The coarse levels need `normalize`, or their ReLUs die early in training."""
    layer = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=not normalize)
    return nn.Sequential(layer, nn.BatchNorm2d(out_channels, momentum=0.01)) if normalize else layer


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int, *, normalize: bool) -> None:
        super().__init__()
        self.first = _make_convolution(channels, channels, normalize=normalize)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


class _GatedMerge(nn.Module):
    """A decoder level: `refine(upsample(coarse) + gate(coarse) * fine)`. The gate selects the ridge orientation."""

    def __init__(self, coarse_channels: int, fine_channels: int, *, normalize: bool = True) -> None:
        super().__init__()
        self.gate = nn.Conv2d(coarse_channels, fine_channels, 1)
        self.enlarge = nn.ConvTranspose2d(coarse_channels, fine_channels, 2, stride=2)
        self.refine = _ResidualBlock(fine_channels, normalize=normalize)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return self.refine(self._merge_levels(fine, coarse))

    def _merge_levels(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """A separate method, so that its large temporaries are freed before `refine` runs."""
        height, width = fine.shape[2:]
        gate = functional.interpolate(2 * torch.sigmoid(self.gate(coarse)), scale_factor=2)
        upsampled = self.enlarge(coarse)
        return torch.addcmul(upsampled[..., :height, :width], gate[..., :height, :width], fine)


def _make_subpixel_output(in_channels: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(in_channels, INPUT_STRIDE**2, 3, padding=1), nn.PixelShuffle(INPUT_STRIDE))


def normalize_images(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Normalize (N, 1, H, W) `images` to zero local mean and unit local variance.

    Returns the (N, 18, H / 4, W / 4) input of the stem, whose last two channels encode the local mean and standard
    deviation, and those two statistics per block, as brightness and contrast.
    """
    pixels = functional.pixel_unshuffle(images.float(), INPUT_STRIDE).contiguous(memory_format=torch.channels_last)
    mean = compute_local_mean(pixels.mean(1, keepdim=True), _NORMALIZATION_WINDOW)
    pixels = pixels - mean
    variance = compute_local_mean(pixels.square().mean(1, keepdim=True), _NORMALIZATION_WINDOW)
    divisor = (variance + _CONTRAST_FLOOR**2).sqrt()
    normalized = torch.cat([pixels / divisor, mean, divisor.log() + 2], dim=1)
    brightness, contrast = (
        functional.avg_pool2d(statistic, BLOCK_SIZE // INPUT_STRIDE) for statistic in (mean, (variance + 1e-6).sqrt())
    )
    return normalized.contiguous(memory_format=torch.channels_last), brightness, contrast


class _Head(nn.Module):
    """Level 1 of the decoder. It has the only dropout layer, so Monte Carlo samples share one backbone pass.

    Dropout applies to the context, which dominates the output where the local ridge signal is weak.
    """

    def __init__(self, context_channels: int, level1_channels: int, output: nn.Module) -> None:
        super().__init__()
        self.dropout = Dropout(_DROPOUT_RATE, channelwise=True)
        self.merge = _GatedMerge(context_channels, level1_channels, normalize=False)
        self.output: Any = output

    def decode_level1(self, level1: Tensor, context: Tensor) -> Tensor:
        return self.merge(level1, self.dropout(context))

    def forward(self, level1: Tensor, context: Tensor) -> Tensor:
        """Return the ridge logit without the variance, which a Monte Carlo sample does not need."""
        return self.output.prediction(self.decode_level1(level1, context))


class RidgeNet(nn.Module):
    """Predicts the ridges, their variance, the mask and the orientation field of prints at about 500 dpi.

    Parameters
    ----------
    width : float, optional
        Multiplier of the channel count of every layer.
    """

    level_channels = (64, 96, 128, 128)

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        channels = [scale_channels(count, width) for count in self.level_channels]
        self.stem = nn.Sequential(
            nn.Conv2d(INPUT_STRIDE**2 + 2, channels[0], 3, padding=1), _ResidualBlock(channels[0], normalize=False)
        )
        channel_pairs = list(pairwise(channels))
        self.down = nn.ModuleList(
            nn.Sequential(
                nn.ReLU(),
                _make_convolution(fine, coarse, normalize=True, stride=2),
                _ResidualBlock(coarse, normalize=True),
            )
            for fine, coarse in channel_pairs
        )
        self.up = nn.ModuleList(_GatedMerge(coarse, fine) for fine, coarse in reversed(channel_pairs[1:]))
        self.fields = nn.Conv2d(channels[1], 3, 3, padding=1)
        self.head = _Head(channels[1], channels[0], self._make_output_layer(channels[0]))

    def _make_output_layer(self, in_channels: int) -> nn.Module:
        return VarianceBranch(_make_subpixel_output(in_channels), _make_subpixel_output(in_channels))

    def encode_levels_1_2(self, normalized: Tensor) -> tuple[Tensor, Tensor]:
        """Encode the first result of `normalize_images`. The receptive field has a radius of 32 pixels."""
        level1 = self.stem(normalized)
        return level1, self.down[0](level1)

    def encode_level3(self, level2: Tensor) -> Tensor:
        """Encode level 3, which adds 40 pixels to the radius of the receptive field."""
        return self.down[1](level2)

    def encode_level4(self, level3: Tensor) -> Tensor:
        return self.down[2](level3)

    def decode_level3(self, level3: Tensor, level4: Tensor) -> Tensor:
        return self.up[0](level3, level4)

    def decode_level2(self, level2: Tensor, decoded_level3: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the `context`, `mask_logit` and `orientation` of `Features`."""
        context = self.up[1](level2, decoded_level3)
        fields = self.fields(context).float()
        return context, fields[:, :1], fields[:, 1:]

    def run_backbone(self, images: Tensor) -> Features:
        normalized, brightness, contrast = normalize_images(images)
        level1, level2 = self.encode_levels_1_2(normalized)
        level3 = self.encode_level3(level2)
        decoded_level3 = self.decode_level3(level3, self.encode_level4(level3))
        return Features(level1, *self.decode_level2(level2, decoded_level3), brightness, contrast)

    def decode_ridges(self, decoded: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ridge logit and the log variance, from the result of `head.decode_level1`."""
        logit, log_variance = self.head.output(decoded).float().chunk(2, 1)
        return logit, log_variance

    def predict_ridges(self, level1: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        return self.decode_ridges(self.head.decode_level1(level1, context))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Features]:
        """Run on (N, 1, H, W) `images` in [-1, 1], with H and W multiples of 8.

        Returns the (N, 1, H, W) ridge logit, the log variance of ``tanh(logit / 2)``, and the `Features`.
        """
        features = self.run_backbone(images)
        return (*self.predict_ridges(features.level1, features.context), features)
