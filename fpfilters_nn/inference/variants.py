"""Inference with the variants of Joshi et al."""

from functools import partial

from torch import Tensor

from fpfilters_nn.inference.tiling import Maps, pad_to_multiple, run_network_tiled
from fpfilters_nn.networks.registry import Model
from fpfilters_nn.networks.runet import RUnet
from fpfilters_nn.uncertainty import monte_carlo, use_evaluation_mode

_MAX_STRIDE = 16  # Pixels, in RUnet. The strides of the other variants divide it.


def compute_variant_maps(model: Model, images: Tensor, *, samples: int = 10, seed: int = 0) -> Maps:
    """Run a variant on (N, H, W) uint8 `images`, and return maps of that shape.

    The maps are "enhanced" (uint8), or "mask" (bool) for an RUnet, and the variant's "model_uncertainty" or
    "data_uncertainty", if any.
    """
    height, width = images.shape[1:]
    with use_evaluation_mode(model.module):
        maps = run_network_tiled(partial(_run_tile, model, samples, seed), pad_to_multiple(images, _MAX_STRIDE))
    return {name: tensor[:, 0, :height, :width] for name, tensor in maps.items()}


def _run_tile(model: Model, samples: int, seed: int, images: Tensor) -> Maps:
    is_segmenter = isinstance(model.module, RUnet)

    def to_unit_range(output: Tensor) -> Tensor:
        """Return the foreground probability or the gray level, in [0, 1]."""
        return output.softmax(dim=1)[:, 1:] if is_segmenter else (output + 1) / 2

    maps = {}
    if model.has_dropout:
        prediction, maps["model_uncertainty"] = monte_carlo(
            model.module, images, samples=samples, seed=seed, transform=to_unit_range
        )
    elif model.has_variance:
        output, log_variance = model.module(images).chunk(2, dim=1)
        prediction = to_unit_range(output)
        maps["data_uncertainty"] = log_variance.exp().mean(1, keepdim=True) / (1 if is_segmenter else 4)
    else:
        prediction = to_unit_range(model.module(images))
    return maps | ({"mask": prediction > 0.5} if is_segmenter else {"enhanced": (255 * prediction).round().byte()})
