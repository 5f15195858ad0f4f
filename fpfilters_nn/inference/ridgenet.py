"""Inference with a RidgeNet."""

from functools import partial

from torch import Tensor
from torch.nn import functional

from fpfilters_nn.functional import upsample_bilinear
from fpfilters_nn.inference import rendering
from fpfilters_nn.inference.mask_filtering import MIN_RENDERED_PROBABILITY, remove_false_foreground
from fpfilters_nn.inference.stages import StageRunner
from fpfilters_nn.inference.tiling import Maps, map_bounding_box, map_sub_batches, pad_to_multiple
from fpfilters_nn.networks.ridgenet import BLOCK_SIZE, INPUT_STRIDE, RidgeNet
from fpfilters_nn.uncertainty import monte_carlo, use_evaluation_mode

# The arguments of `compute_opacity`, selected by equal error rate on FVC2000, FVC2002 and MINEX.
_OPACITY_RAMPS = (MIN_RENDERED_PROBABILITY, 0.8), (0.02, 0.2), (0.15, 0.3)
_HEAD_MARGIN = 24  # Pixels. It covers the receptive field.
_CLOSING_SIZE = 13  # Blocks.
_MIN_SAMPLED_PROBABILITY = 0.02  # The model uncertainty is scaled by its square, so it is negligible below this.


def compute_ridgenet_maps(
    network: RidgeNet, images: Tensor, *, samples: int = 0, seed: int = 0, filter_mask: bool = True
) -> Maps:
    """Run RidgeNet on (N, H, W) uint8 `images` at about 500 dpi, and return maps of that shape.

    The maps are "enhanced" (uint8) and, if `samples` is not 0, "mask" (bool), "data_uncertainty", "model_uncertainty"
    and "doubt", which has shape (N,). `filter_mask` applies `remove_false_foreground` to the network's mask.
    """
    with use_evaluation_mode(network):
        return map_sub_batches(partial(_run_sub_batch, network, samples, seed, filter_mask), images)


def _run_sub_batch(network: RidgeNet, samples: int, seed: int, filter_mask: bool, images: Tensor) -> Maps:
    runner = StageRunner(network, pad_to_multiple(images, BLOCK_SIZE))
    outputs = runner.run_backbone()._asdict()
    outputs["mask"] = outputs.pop("mask_logit").float().sigmoid()
    head = partial(_run_head_with_sampling, samples=samples, seed=seed) if samples else _run_head
    closed_mask = [_close_mask(outputs["mask"])] if samples else []
    outputs |= runner.run_head(head, _HEAD_MARGIN, outputs.pop("level1"), outputs.pop("context"), *closed_mask)
    block_maps = {name: outputs.pop(name).float() for name in ("mask", "confidence", "brightness", "contrast")}
    mask = remove_false_foreground(block_maps) if filter_mask else block_maps["mask"]
    confidence = block_maps["confidence"]
    opacity = rendering.compute_opacity(mask, confidence, *_OPACITY_RAMPS)
    maps = {"enhanced": rendering.render_image(outputs.pop("ridge_intensity"), upsample_bilinear(opacity, BLOCK_SIZE))}
    if samples:
        maps["mask"] = upsample_bilinear(mask, BLOCK_SIZE) > 0.5
        maps |= {name: outputs.pop(name).float() for name in ("data_uncertainty", "model_uncertainty")}
    maps = {name: tensor[:, 0, : images.shape[1], : images.shape[2]] for name, tensor in maps.items()}
    return maps | {"doubt": rendering.compute_doubt(mask > 0.5, confidence)} if samples else maps


def _run_head(network: RidgeNet, level1: Tensor, context: Tensor, *, with_variance: bool = False) -> Maps:
    logit, log_variance = network.predict_ridges(level1, context)
    signal, variance = logit.mul_(0.5).tanh_(), log_variance.exp_()
    power = rendering.compute_cell_power(signal)
    confidence = rendering.compute_confidence(power, functional.avg_pool2d(variance, INPUT_STRIDE))
    maps = {"ridge_intensity": rendering.normalize_amplitude(signal, power), "confidence": confidence}
    return maps | {"data_uncertainty": variance / 4} if with_variance else maps  # Rescaled from [-1, 1] to [0, 1].


def _run_head_with_sampling(
    network: RidgeNet, level1: Tensor, context: Tensor, closed_mask: Tensor, *, samples: int, seed: int
) -> Maps:
    def to_intensity(logit: Tensor) -> Tensor:
        signal = logit.mul_(0.5).tanh_()
        return rendering.normalize_amplitude(signal, rendering.compute_cell_power(signal))

    def sample_variance(*features: Tensor) -> Maps:
        _, variance = monte_carlo(network.head, *features, samples=samples, seed=seed, transform=to_intensity)
        return {"model_uncertainty": variance}

    active_mask = closed_mask > _MIN_SAMPLED_PROBABILITY
    maps = map_bounding_box(sample_variance, active_mask, BLOCK_SIZE, _HEAD_MARGIN, level1, context)
    maps["model_uncertainty"].mul_(upsample_bilinear(closed_mask, BLOCK_SIZE).square_())
    return _run_head(network, level1, context, with_variance=True) | maps


def _close_mask(mask: Tensor) -> Tensor:
    """Apply a morphological closing, which fills holes smaller than `_CLOSING_SIZE`."""
    dilated = functional.max_pool2d(functional.pad(mask, [_CLOSING_SIZE - 1] * 4), _CLOSING_SIZE, 1)
    return -functional.max_pool2d(-dilated, _CLOSING_SIZE, 1)
