"""Render a ridge signal as an image that fades to white where the confidence is low."""

from torch import Tensor
from torch.nn import functional

from fpfilters_nn.functional import apply_ramp, compute_local_mean, upsample_bilinear
from fpfilters_nn.networks.ridgenet import BLOCK_SIZE, INPUT_STRIDE

OPACITY_WINDOW = 5
"""In blocks."""

_INTENSITY_GAIN = 0.45  # Per unit of local RMS. The ridge and valley centers just saturate at this gain.

type Ramp = tuple[float, float]
"""The input values at which the opacity is 0 and 1."""


def compute_cell_power(signal: Tensor) -> Tensor:
    """Return the mean square of `signal` in each 4 x 4 pixels."""
    return functional.avg_pool2d(signal * signal, INPUT_STRIDE)


def normalize_amplitude(signal: Tensor, cell_power: Tensor) -> Tensor:
    """Return the ridge intensity in [0, 1]: `signal` over its local RMS, so that all ridges have full contrast."""
    gain = _INTENSITY_GAIN * (compute_local_mean(cell_power, 3) + 1e-4).rsqrt()
    return upsample_bilinear(gain, INPUT_STRIDE).mul_(signal).add_(0.5).clamp_(0, 1)


def compute_confidence(cell_power: Tensor, cell_variance: Tensor) -> Tensor:
    """Return, per block, the local power of the ridge signal as a fraction of that power plus the variance."""
    signal_power, noise_power = (
        compute_local_mean(functional.avg_pool2d(power, BLOCK_SIZE // INPUT_STRIDE), 3)
        for power in (cell_power, cell_variance)
    )
    return signal_power / (signal_power + noise_power + 0.05)


def compute_opacity(mask: Tensor, confidence: Tensor, mask_ramp: Ramp, block_ramp: Ramp, window_ramp: Ramp) -> Tensor:
    """Return the ridge opacity per block. `block_ramp` is lower than `window_ramp`, to preserve cores."""
    window_factor = apply_ramp(compute_local_mean(confidence, OPACITY_WINDOW), *window_ramp)
    mask_factor = apply_ramp(compute_local_mean(mask, OPACITY_WINDOW), *mask_ramp)
    return apply_ramp(confidence, *block_ramp) * window_factor * mask_factor


def render_image(ridge_intensity: Tensor, pixel_opacity: Tensor) -> Tensor:
    """Return the uint8 image. It overwrites `pixel_opacity`."""
    return pixel_opacity.mul_(ridge_intensity).mul_(-255).add_(255.5).byte()


def compute_doubt(foreground: Tensor, confidence: Tensor) -> Tensor:
    return 1 - (foreground * confidence).sum((1, 2, 3)) / foreground.sum((1, 2, 3)).clamp(min=1)
