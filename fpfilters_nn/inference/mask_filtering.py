"""Remove false foreground from RidgeNet's mask: residue, dirt and the sensor's rim."""

import torch
from torch import Tensor

from fpfilters.extension import remove_border_components
from fpfilters_nn.functional import apply_ramp, compute_local_mean
from fpfilters_nn.inference.tiling import Maps
from fpfilters_nn.interop import from_torch

MIN_RENDERED_PROBABILITY = 0.15
"""Blocks with a lower foreground probability are rendered white."""

# Each ramp is the pair of input values that map to 0 and 1. Windows are in blocks.
_RELATIVE_CONTRAST_RAMP = (0.12, 0.24)  # A block's contrast over the weighted mean in _REFERENCE_WINDOW.
_REFERENCE_WINDOW = 51
_RELIABILITY_RAMP = (0.46, 0.56)  # Mean confidence. Dirt seldom reaches it; the worst recoverable prints have 0.7.
_RELIABILITY_WINDOW = 9
_MIN_FOREGROUND_FRACTION = 0.4  # Of _RELIABILITY_WINDOW. The mean confidence of a smaller region is scaled down.
_SUPPORT_RAMP = (0.001, 0.01)  # Fraction of reliable blocks in _SUPPORT_WINDOW.
_SUPPORT_WINDOW = 25


def remove_false_foreground(block_maps: Maps) -> Tensor:
    """Return the filtered foreground probability, from the maps "mask", "confidence", "brightness" and "contrast"."""
    # The weight of a block in the reference brightness and contrast.
    weight = block_maps["mask"] * block_maps["confidence"] * block_maps["contrast"] ** 2 + 1e-9
    mask = block_maps["mask"] * _compute_residue_factor(block_maps, weight) * _compute_support_factor(block_maps)
    return _filter_border_components(mask, block_maps, weight)


def _compute_residue_factor(block_maps: Maps, weight: Tensor) -> Tensor:
    """Return 0 where ridges are lighter and of far lower contrast than the surrounding print, and 1 elsewhere."""
    brightness, contrast = block_maps["brightness"], block_maps["contrast"]
    means = compute_local_mean(torch.cat([weight, weight * brightness, weight * contrast], dim=1), _REFERENCE_WINDOW)
    reference_brightness, reference_contrast = (means[:, 1:] / means[:, :1]).chunk(2, dim=1)
    darkness = apply_ramp((reference_brightness - brightness) / reference_contrast, -0.5, 0)
    return torch.maximum(apply_ramp(contrast / reference_contrast, *_RELATIVE_CONTRAST_RAMP), darkness)


def _compute_support_factor(block_maps: Maps) -> Tensor:
    """Return 0 far from any high-confidence ridges, where the foreground is a blot rather than a poor print."""
    mask, confidence = block_maps["mask"], block_maps["confidence"]
    foreground_fraction = compute_local_mean(mask, _RELIABILITY_WINDOW).clamp(min=_MIN_FOREGROUND_FRACTION)
    mean_confidence = compute_local_mean(mask * confidence, _RELIABILITY_WINDOW) / foreground_fraction
    reliability = apply_ramp(mean_confidence, *_RELIABILITY_RAMP)
    return apply_ramp(compute_local_mean(reliability, _SUPPORT_WINDOW), *_SUPPORT_RAMP)


def _filter_border_components(mask: Tensor, block_maps: Maps, weight: Tensor) -> Tensor:
    """Zero the small connected components of `mask` that touch the image border."""
    contrast = block_maps["contrast"]
    mean_contrast = (weight * contrast).sum((2, 3), keepdim=True) / weight.sum((2, 3), keepdim=True)
    block_quality = mask * block_maps["confidence"] * (contrast / mean_contrast).clamp(max=1)
    rendered = (mask[:, 0] > MIN_RENDERED_PROBABILITY).float()
    retained = rendered.clone()
    remove_border_components(from_torch(retained), from_torch(block_quality[:, 0].contiguous()))
    return mask * (retained == rendered)[:, None]
