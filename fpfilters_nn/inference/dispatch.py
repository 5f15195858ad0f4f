"""Select the inference function for a model's architecture."""

from torch import Tensor

from fpfilters_nn.inference.minutianet import compute_minutianet_maps
from fpfilters_nn.inference.ridgenet import compute_ridgenet_maps
from fpfilters_nn.inference.tiling import Maps
from fpfilters_nn.inference.variants import compute_variant_maps
from fpfilters_nn.networks.minutianet import MinutiaNet
from fpfilters_nn.networks.registry import Model
from fpfilters_nn.networks.ridgenet import RidgeNet

# MinutiaNet also averages over a window, so it needs fewer dropout samples.
_MINUTIANET_SAMPLE_COUNT, _SAMPLE_COUNT = 2, 10


def compute_all_maps(
    model: Model, images: Tensor, *, samples: int | None = None, seed: int = 0, filter_mask: bool = True
) -> Maps:
    """Return every map of `model` for (N, H, W) uint8 `images` at about 500 dpi, which are on the model's device."""
    if isinstance(model.module, MinutiaNet):
        return compute_minutianet_maps(model.module, images, samples=samples or _MINUTIANET_SAMPLE_COUNT, seed=seed)
    samples = samples or _SAMPLE_COUNT
    if isinstance(model.module, RidgeNet):
        return compute_ridgenet_maps(model.module, images, samples=samples, seed=seed, filter_mask=filter_mask)
    return compute_variant_maps(model, images, samples=samples, seed=seed)


def compute_enhanced_map(model: Model, images: Tensor) -> Maps:
    """Return only the map "enhanced", skipping the computation of the others where possible."""
    if isinstance(model.module, MinutiaNet):
        return compute_minutianet_maps(model.module, images)
    if isinstance(model.module, RidgeNet):
        return compute_ridgenet_maps(model.module, images)
    return {"enhanced": compute_variant_maps(model, images)["enhanced"]}
