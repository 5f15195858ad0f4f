"""MinutiaNet, the default network: a narrower RidgeNet with a smooth variance, a mask refiner and a minutia head.

Attribute names are checkpoint keys.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fpfilters_nn.candidates import Candidates
from fpfilters_nn.functional import compute_local_mean, upsample_bilinear
from fpfilters_nn.networks.layers import scale_channels
from fpfilters_nn.networks.ridgenet import BLOCK_SIZE, INPUT_STRIDE, Features, RidgeNet
from fpfilters_nn.uncertainty import bound_log_variance

MIN_CANDIDATE_PROBABILITY = 0.25
"""The minutia head is trained on, and applied to, the candidates with at least this foreground probability."""

REFINER_INPUTS = ("context", "mask_logit", "brightness", "contrast")

_MINUTIA_CHANNELS = 24
_EVIDENCE_CHANNELS = 8
_REFINER_CHANNELS = 32
_REFINER_DILATIONS = (1, 2, 4)  # At a stride of 16 pixels.
_REFERENCE_WINDOW = 35  # At a stride of 16 pixels.
_MIN_REFERENCE_CONTRAST = 0.01  # 1.3 gray levels, so that a blank image is fainter than its reference.


def _compare_with_nearby_print(mask_logit: Tensor, brightness: Tensor, contrast: Tensor) -> Tensor:
    """Return the log contrast and the darkness of each block, relative to high-contrast ridges within 280 pixels."""
    weight = mask_logit.sigmoid() * (10 * contrast) ** 3 + 1e-6
    moments = functional.avg_pool2d(torch.cat([weight, weight * brightness, weight * contrast], dim=1), 3, 2, 1)
    moments = compute_local_mean(moments, _REFERENCE_WINDOW)
    reference = upsample_bilinear(moments[:, 1:] / moments[:, :1], 2)[..., : weight.shape[2], : weight.shape[3]]
    reference_brightness, reference_contrast = reference.chunk(2, dim=1)
    relative_contrast = contrast / reference_contrast.clamp(min=_MIN_REFERENCE_CONTRAST)
    darkness = (reference_brightness - brightness) / (reference_contrast + 0.01)
    return torch.cat([2 * relative_contrast.log().clamp(-3, 0) + 1, darkness.clamp(-2, 2)], dim=1)


class _MaskRefiner(nn.Module):
    """Corrects the mask logit from 120 pixels around each block, and the nearby print. It starts as the identity."""

    def __init__(self, context_channels: int, channels: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(context_channels + 5, channels, 1)
        self.down = nn.Conv2d(channels, channels, 3, stride=2, padding=1)
        self.body = nn.ModuleList(
            nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation) for dilation in _REFINER_DILATIONS
        )
        self.local = nn.Conv2d(channels, channels, 1)
        self.output = nn.Conv2d(channels, 1, 1)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def forward(self, context: Tensor, mask_logit: Tensor, brightness: Tensor, contrast: Tensor) -> Tensor:
        inputs = [context, mask_logit / 2, 2 * brightness, contrast.log() + 2.5]
        inputs.append(_compare_with_nearby_print(mask_logit, brightness, contrast))
        local = self.reduce(torch.cat(inputs, dim=1)).relu_()
        coarse = self.down(local)
        for layer in self.body:
            coarse = coarse + layer(coarse.relu())
        upsampled = upsample_bilinear(coarse, 2)[..., : local.shape[2], : local.shape[3]]
        return mask_logit + self.output((self.local(local) + upsampled).relu_()).float()


class _MinutiaHead(nn.Module):
    """Classifies candidates from the decoded level 1, the neighboring candidates, the mask and the uncertainty."""

    def __init__(self, level1_channels: int, channels: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(level1_channels, channels, 1)
        self.body = nn.Sequential(
            nn.Conv2d(channels + _EVIDENCE_CHANNELS, channels, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, padding=2, dilation=2),
            nn.ReLU(inplace=True),
        )
        self.local = nn.Conv2d(channels + _EVIDENCE_CHANNELS, channels, 1)
        self.output = nn.Conv2d(channels, 1, 1)

    def forward(self, decoded: Tensor, evidence: Tensor) -> Tensor:
        reduced = self.reduce(decoded).relu_()
        features = torch.cat([reduced, evidence.to(reduced.dtype).contiguous(memory_format=torch.channels_last)], dim=1)
        return self.output(self.body(features) + self.local(features).relu_()).float()


class MinutiaNet(RidgeNet):
    """Predicts the outputs of `RidgeNet`, with one variance per 4 x 4 pixels, and the confidence of each minutia."""

    level_channels = (48, 64, 96, 128)

    def __init__(self, width: float = 1.0) -> None:
        super().__init__(width)
        level1_channels, context_channels = (scale_channels(count, width) for count in self.level_channels[:2])
        self.mask_refiner = _MaskRefiner(context_channels, scale_channels(_REFINER_CHANNELS, width))
        self.minutia_head = _MinutiaHead(level1_channels, scale_channels(_MINUTIA_CHANNELS, width))

    def _make_output_layer(self, in_channels: int) -> nn.Module:
        return nn.Conv2d(in_channels, INPUT_STRIDE**2 + 1, 3, padding=1)

    def refine_mask(self, features: Features) -> Tensor:
        """Return the final mask logit. No gradient reaches the backbone, so the refiner can also be trained alone."""
        return self.mask_refiner(*(getattr(features, name).detach().float() for name in REFINER_INPUTS))

    def decode_ridges(self, decoded: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ridge logit per pixel, and the log of the local mean squared error per 4 x 4 pixels."""
        logits, log_variance = self.head.output(decoded).float().split([INPUT_STRIDE**2, 1], dim=1)
        return functional.pixel_shuffle(logits, INPUT_STRIDE), bound_log_variance(log_variance)

    def predict_signal(self, level1: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ridge signal in [-1, 1] and its variance. It works in place, so it is not for training."""
        logit, log_variance = self.predict_ridges(level1, context)
        return logit.mul_(0.5).tanh_(), log_variance.exp_()

    def classify_candidates(
        self, decoded: Tensor, signal: Tensor, log_variance: Tensor, mask: Tensor, candidates: Candidates
    ) -> Tensor:
        """Return the logit that each of the `candidates` of `signal` is a true minutia. `mask` is per block."""
        power = functional.avg_pool2d(signal * signal, INPUT_STRIDE)
        evidence = [
            *(4 * maps for maps in (candidates.presence, candidates.direction, candidates.polarity)),
            4 * power - 2,
            (power + 0.01).log() + 1,
            log_variance + 2,
            4 * upsample_bilinear(mask, BLOCK_SIZE // INPUT_STRIDE) - 3,
        ]
        return self.minutia_head(decoded, torch.cat(evidence, dim=1).detach())
