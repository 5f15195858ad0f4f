"""Enhancement and uncertainty with a MinutiaNet. On a CPU, its head runs only on the bounding box of the mask."""

from functools import partial

import torch
from torch import Tensor

from fpfilters_nn.functional import apply_ramp, compute_local_mean, upsample_bilinear
from fpfilters_nn.inference import rendering
from fpfilters_nn.inference.stages import StageRunner
from fpfilters_nn.inference.tiling import Maps, map_bounding_box, map_sub_batches, pad_to_multiple
from fpfilters_nn.networks.minutianet import MinutiaNet
from fpfilters_nn.networks.ridgenet import BLOCK_SIZE, INPUT_STRIDE
from fpfilters_nn.uncertainty import activate_dropout, use_evaluation_mode

_OPACITY_RAMPS = (0.2, 0.8), (0.02, 0.2), (0.15, 0.3)  # The arguments of `compute_opacity`, set by judgment.

FRINGE_OPACITY = 0.04
"""The minimum opacity within two blocks of the visible ridges, compared with 0 by benchmarks/network_thresholds.py.

MINDTCT ignores a region of so little contrast, but finds an ending wherever a ridge fades out before it reaches one.
"""
_FRINGE_RAMP = (0.01, 0.1)  # Of the mean opacity.

_HEAD_MARGIN = 64  # Pixels. It covers the receptive field of the head and of the rendering.
_BOX_MARGIN = 48  # Pixels around the opaque blocks. It covers the fringe and the receptive field of the head.
_UNCERTAINTY_RAMP = (0.5, 0.9)  # Of the mean foreground probability. The variances fade to 0 across the boundary.


def compute_minutianet_maps(network: MinutiaNet, images: Tensor, *, samples: int = 0, seed: int = 0) -> Maps:
    """Return the maps of `compute_ridgenet_maps`."""
    with use_evaluation_mode(network):
        return map_sub_batches(partial(_run_sub_batch, network, samples, seed), images)


def render_ridges(
    signal: Tensor, variance: Tensor, mask: Tensor, fringe_opacity: float = FRINGE_OPACITY
) -> tuple[Tensor, Tensor]:
    """Return the uint8 image and the confidence per block, from the three outputs of the network."""
    power = rendering.compute_cell_power(signal)
    confidence = rendering.compute_confidence(power, variance)
    opacity = rendering.compute_opacity(mask, confidence, *_OPACITY_RAMPS)
    fringe = fringe_opacity * apply_ramp(compute_local_mean(opacity, rendering.OPACITY_WINDOW), *_FRINGE_RAMP)
    intensity = rendering.normalize_amplitude(signal, power)
    return rendering.render_image(intensity, upsample_bilinear(opacity.maximum(fringe), BLOCK_SIZE)), confidence


def _run_sub_batch(network: MinutiaNet, samples: int, seed: int, images: Tensor) -> Maps:
    runner = StageRunner(network, pad_to_multiple(images, BLOCK_SIZE))
    features = runner.run_backbone()
    mask = network.refine_mask(features).sigmoid()
    head = partial(_run_head_on_foreground, samples=samples, seed=seed)
    outputs = runner.run_head(head, _HEAD_MARGIN, features.level1, features.context, mask)
    del features
    maps = {"enhanced": outputs.pop("darkness").byte().bitwise_not_()}
    if samples:
        maps["mask"] = upsample_bilinear(mask, BLOCK_SIZE) > 0.5
        for name in ("data_uncertainty", "model_uncertainty"):
            maps[name] = upsample_bilinear(outputs[name].float(), INPUT_STRIDE)
    maps = {name: tensor[:, 0, : images.shape[1], : images.shape[2]] for name, tensor in maps.items()}
    return maps | {"doubt": rendering.compute_doubt(mask > 0.5, outputs["confidence"].float())} if samples else maps


def _run_head_on_foreground(
    network: MinutiaNet, level1: Tensor, context: Tensor, mask: Tensor, *, samples: int, seed: int
) -> Maps:
    active_mask = compute_local_mean(mask, rendering.OPACITY_WINDOW) > _OPACITY_RAMPS[0][0]
    head = partial(_run_head, network, samples, seed)
    return map_bounding_box(head, active_mask | (mask > 0.5), BLOCK_SIZE, _BOX_MARGIN, level1, context, mask)


def _run_head(network: MinutiaNet, samples: int, seed: int, level1: Tensor, context: Tensor, mask: Tensor) -> Maps:
    """Every map is 0 outside the foreground, or is only read inside it."""
    signal, variance = network.predict_signal(level1, context)
    image, confidence = render_ridges(signal, variance, mask)
    maps = {"darkness": image.bitwise_not_()}
    if not samples:
        return maps
    squared_deviation = torch.zeros_like(variance)
    with activate_dropout(seed, signal.device):
        for _ in range(samples):
            squared_deviation += rendering.compute_cell_power(network.predict_signal(level1, context)[0].sub_(signal))
    weight = apply_ramp(compute_local_mean(mask, rendering.OPACITY_WINDOW), *_UNCERTAINTY_RAMP)
    # The factor of 1/4 rescales a variance from [-1, 1] to [0, 1].
    weight = upsample_bilinear(weight, BLOCK_SIZE // INPUT_STRIDE) / 4
    return maps | {
        "confidence": confidence,
        "data_uncertainty": weight * compute_local_mean(variance, 3),
        "model_uncertainty": weight * compute_local_mean(compute_local_mean(squared_deviation / samples, 3), 3),
    }
