"""The recurrent U-Net of Wang et al., which segments a print in three passes with shared weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fpfilters_nn.networks.layers import scale_channels

PASS_WEIGHTS = (0.16, 0.4, 1.0)
"""Loss weight of each recurrent pass."""

_CLASS_COUNT = 2


def _make_double_convolution(in_channels: int, out_channels: int, *, normalize: bool = True) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (in_channels, out_channels):
        layers.append(nn.Conv2d(channels, out_channels, 3, padding=1))
        if normalize:
            layers.append(nn.GroupNorm(math.gcd(8, out_channels), out_channels))
        layers.append(nn.ReLU())
    return nn.Sequential(*layers)


class RUnet(nn.Module):
    """Maps (N, 1, H, W) images in [-1, 1] to background and foreground logits. H and W are multiples of 16."""

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        *channels, hidden_channels = (scale_channels(count, width) for count in (8, 16, 32, 64, 128))
        self.encoder = nn.ModuleList(map(_make_double_convolution, [1 + _CLASS_COUNT, *channels], channels))
        self.update = _make_double_convolution(channels[-1], hidden_channels)
        self.reset = _make_double_convolution(channels[-1], channels[-1])
        self.candidate = _make_double_convolution(channels[-1], hidden_channels)
        decoder_channels = channels[::-1]
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose2d(in_channels, out_channels, 2, stride=2)
            for in_channels, out_channels in zip([hidden_channels, *decoder_channels], decoder_channels, strict=False)
        )
        self.decoder = nn.ModuleList(
            _make_double_convolution(2 * count, count, normalize=False) for count in decoder_channels
        )
        self.output = nn.Conv2d(channels[0], _CLASS_COUNT, 1)

    def run_passes(self, images: Tensor) -> list[Tensor]:
        """Return the output of each pass. The logits feed the next pass; log-variance channels do not."""
        outputs = [torch.ones_like(images).expand(-1, _CLASS_COUNT, -1, -1)]
        hidden_state = images.new_ones(())
        for _ in PASS_WEIGHTS:
            features, skip_features = torch.cat([images, outputs[-1][:, :_CLASS_COUNT]], dim=1), []
            for block in self.encoder:
                skip_features.append(block(features))
                features = functional.max_pool2d(skip_features[-1], 2)
            update = self.update(features).sigmoid()
            candidate = self.candidate(self.reset(features).sigmoid() * features).tanh()
            features = hidden_state = (1 - update) * hidden_state + update * candidate
            for upsample, block in zip(self.enlarge, self.decoder, strict=True):
                features = block(torch.cat([upsample(features), skip_features.pop()], dim=1))
            outputs.append(self.output(features))
        return outputs[1:]

    def forward(self, images: Tensor) -> Tensor:
        return self.run_passes(images)[-1]
