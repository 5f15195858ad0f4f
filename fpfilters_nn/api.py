"""Enhancement, segmentation and uncertainty estimation with a trained network."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fpfilters import segment
from fpfilters.extension import Array, Batch, Stack, apply_mask, validation
from fpfilters_nn.checkpoints import FilePath
from fpfilters_nn.inference.dispatch import compute_all_maps, compute_enhanced_map
from fpfilters_nn.inference.tiling import Maps
from fpfilters_nn.interop import from_torch, to_torch, use_stream_of
from fpfilters_nn.networks.registry import VARIANTS, Model
from fpfilters_nn.networks.runet import RUnet
from fpfilters_nn.pretrained import get_model_on_device, get_network_name, resolve_model


@dataclass(frozen=True, eq=False)
class Prediction:
    """A network's outputs. Each map has the input's shape, array type and device; a list input gives lists.

    MinutiaNet and RidgeNet fill every field. For one of the paper's variants, the outputs that it lacks are None.

    Attributes
    ----------
    enhanced : uint8 array
        The result of `enhance`.
    mask : bool array
        The foreground, including its unrecoverable regions.
    data_uncertainty : float32 array
        The expected squared error of the ridges before fading, with gray levels in [0, 1]. An uninformed prediction
        has about 0.2. That of a minutianet is a mean over about two ridge periods, and is 0 outside the print.
    model_uncertainty : float32 array
        The variance of the gray level over the dropout samples, before fading.
    doubt : float, or a list for several prints
        1 minus the mean ridge confidence over the foreground, in [0, 1]. It is 1 if the mask is empty.
    """

    enhanced: Any = None
    mask: Any = None
    data_uncertainty: Any = None
    model_uncertainty: Any = None
    doubt: Any = None


def enhance(
    image: Any,
    *,
    dpi: float | None = None,
    mask: Any = None,
    model: Model | FilePath | None = None,
    output_dpi: float | None = None,
    light_ridges: bool | None = None,
    device: str | None = None,
) -> Any:
    """Reconstruct the ridges of a print. They fade to white where the data uncertainty is high.

    Parameters
    ----------
    image : (H, W) or (N, H, W) array, or a list of them
        NumPy, CuPy or torch, as for `fpfilters.enhance`. No gradient flows through the call.
    dpi : float, optional
        Resolution of `image`. By default it is estimated from the ridge period.
    mask : bool array, optional
        The result is white wherever this is False.
    model : Model, str or path, optional
        A model, a checkpoint file, or the name of a pretrained network: "minutianet", which is the default,
        "ridgenet", or one of `VARIANTS`.
    output_dpi : float, optional
        Resample the result to this resolution.
    light_ridges : bool, optional
        The ridges in `image` are lighter than the valleys.
    device : {"cpu", "cuda"}, optional
        The compute device. The default is the device of `image`.

    Returns
    -------
    uint8 array, or a list of them
        Dark ridges on white, of the same array type and on the same device as `image`.

    Examples
    --------
    >>> from fpfilters.synthetic import degrade, make_print
    >>> clean = enhance(degrade(make_print(seed=1), "dry", seed=1))
    >>> clean.shape, int(clean[0, 0])
    ((400, 320), 255)
    """
    output_dpi, resolved_model = validation.check_dpi(output_dpi, "output_dpi"), resolve_model(model)
    network_name = get_network_name(resolved_model)
    if VARIANTS.get(network_name) is RUnet:
        raise ValueError(f"model is a {network_name}, which only segments. Use predict(...).mask.")
    batch = Batch(image, dpi=dpi, mask=mask, light_ridges=light_ridges, device=device)
    return batch.assemble_images(
        [_run_on_stack(stack, resolved_model, compute_enhanced_map, output_dpi)["enhanced"] for stack in batch.stacks]
    )


def predict(
    image: Any,
    *,
    dpi: float | None = None,
    samples: int | None = None,
    seed: int = 0,
    model: Model | FilePath | None = None,
    light_ridges: bool | None = None,
    device: str | None = None,
) -> Prediction:
    """Enhance and segment a print, and estimate its data and model uncertainty.

    Parameters
    ----------
    image, dpi, model, light_ridges, device
        As for `enhance`.
    samples : int, optional
        Number of dropout samples for the model uncertainty; at least 2. The default is 2 for a minutianet, which
        also averages over a window, and otherwise 10.
    seed : int, optional
        Seed of the dropout samples. Torch's global generator is not used.

    Returns
    -------
    Prediction

    Examples
    --------
    >>> predict(np.full((200, 200), 255, np.uint8)).doubt
    1.0
    """
    for name, value, minimum in (("samples", 2 if samples is None else samples, 2), ("seed", seed, 0)):
        if not isinstance(value, numbers.Integral) or not minimum <= int(value) < 2**64:
            raise ValueError(f"{name} is {value!r}, but must be an integer of at least {minimum}.")
    resolved_model = resolve_model(model)
    batch = Batch(image, dpi=dpi, light_ridges=light_ridges, device=device)

    def compute_sampled_maps(model: Model, images: torch.Tensor) -> Maps:
        return compute_all_maps(model, images, samples=samples and int(samples), seed=int(seed))

    stack_maps = [_run_on_stack(stack, resolved_model, compute_sampled_maps) for stack in batch.stacks]
    dtypes = {
        "enhanced": np.uint8,
        "mask": bool,
        "data_uncertainty": np.float32,
        "model_uncertainty": np.float32,
    }
    fields = {
        name: batch.assemble_images([maps[name] for maps in stack_maps], dtype)
        for name, dtype in dtypes.items()
        if all(name in maps for maps in stack_maps)
    }
    if all("doubt" in maps for maps in stack_maps):
        fields["doubt"] = batch.assemble_values([maps["doubt"] for maps in stack_maps])
    return Prediction(**fields)


def warm_up(device: str | None = None) -> None:
    """Load the weights and compile the pre- and post-processing kernels, ahead of the first request."""
    for dpi in (None, 1000):
        predict(np.zeros((128, 128), np.uint8), dpi=dpi, samples=2, device=device)


def _run_on_stack(
    stack: Stack,
    model: Model | str,
    compute_maps: Callable[[Model, torch.Tensor], Maps],
    output_dpi: float | None = None,
) -> dict[str, Any]:
    """Return the maps of `stack` at its input size. Call it sequentially, because torch has its own thread pool."""
    with stack.placement.activate(), use_stream_of(stack.images):
        images = to_torch(stack.resampled)
        with torch.autocast(images.device.type, enabled=False):
            maps = compute_maps(get_model_on_device(model, images.device), images)
        if isinstance(model, str) and model in VARIANTS:
            _clear_images_without_print(maps, stack)
        results: dict[str, Any] = {
            name: tensor.tolist() if tensor.ndim == 1 else _restore_size(stack, tensor, output_dpi)
            for name, tensor in maps.items()
        }
        if stack.mask is not None:
            mask = _restore_size(stack, to_torch(stack.mask), output_dpi)
            results["enhanced"] = apply_mask(results["enhanced"], mask)
        return results


def _clear_images_without_print(maps: Maps, stack: Stack) -> None:
    """The pretrained variants find ridges in text and in blank images, so the classical mask must confirm a print."""
    is_empty = ~to_torch(segment(stack.resampled, dpi=500, light_ridges=False)).any(dim=(1, 2), keepdim=True)
    for name, tensor in maps.items():
        tensor.masked_fill_(is_empty, 255 if name == "enhanced" else 0)


def _restore_size(stack: Stack, planes: torch.Tensor, output_dpi: float | None) -> Array:
    if planes.dtype == torch.bool:
        return _restore_size(stack, 255 * planes.byte(), output_dpi) > 127
    restored = stack.restore_size(from_torch(planes.contiguous()), output_dpi)
    # Cubic resampling overshoots, and a variance cannot be negative.
    return restored.clip(0, None, out=restored) if planes.is_floating_point() else restored
