"""Minutia extraction with a MinutiaNet."""

from typing import Any

import numpy as np
import torch

from fpfilters import Minutiae
from fpfilters.extension import Batch, Stack, to_host, validation
from fpfilters_nn.checkpoints import FilePath
from fpfilters_nn.inference.minutiae import detect_points
from fpfilters_nn.interop import to_torch, use_stream_of
from fpfilters_nn.networks.registry import Model
from fpfilters_nn.pretrained import get_model_on_device, resolve_minutianet

DEFAULT_MIN_CONFIDENCE = 0.15
"""The best of five values on difficult copies of the tuning sets. benchmarks/network_thresholds.py compares them."""


def extract_minutiae(
    image: Any,
    *,
    min_confidence: float = DEFAULT_MIN_CONFIDENCE,
    dpi: float | None = None,
    mask: Any = None,
    model: Model | FilePath | None = None,
    light_ridges: bool | None = None,
    device: str | None = None,
) -> Any:
    """Find the ridge endings, bifurcations, cores and deltas of a print. It need not be enhanced first.

    Parameters
    ----------
    min_confidence : float, optional
        Omit minutiae with a lower confidence. The default was chosen by matching error on the tuning sets.
    image, dpi, mask, model, light_ridges, device
        As for `enhance`. `model` must be a minutianet.

    Returns
    -------
    fpfilters.Minutiae, or a list of them for a batch
        On the host, in pixels of `image`. It is empty if there is no print.

    Examples
    --------
    >>> y, x = np.mgrid[-64:64, -64:64] + 0.5
    >>> ridge_ending = 128 - 100 * np.cos(2 * np.pi * y / 9 + np.arctan2(y, x))
    >>> extract_minutiae(ridge_ending, dpi=500).type
    array([1])
    """
    min_confidence = validation.check_number(min_confidence, "min_confidence", 0, 1)
    resolved_model = resolve_minutianet(model)
    batch = Batch(image, dpi=dpi, mask=mask, light_ridges=light_ridges, device=device)
    return batch.assemble_values([_extract_from_stack(stack, resolved_model, min_confidence) for stack in batch.stacks])


def _extract_from_stack(stack: Stack, model: Model | str, min_confidence: float) -> list[Minutiae]:
    with stack.placement.activate(), use_stream_of(stack.images):
        images = to_torch(stack.resampled)
        network: Any = get_model_on_device(model, images.device).module
        with torch.autocast(images.device.type, enabled=False):
            detections = detect_points(network, images)
        masks = [None] * len(images) if stack.mask is None else to_host(stack.mask)
    results = []
    for tables, mask in zip(detections, masks, strict=True):
        rows, cores, deltas = (_map_to_input(table, images.shape[1:], stack.shape, mask) for table in tables)
        minutiae = Minutiae(rows, cores, deltas, stack.dpi, stack.shape)
        results.append(minutiae[minutiae.confidence >= min_confidence])
    return results


def _map_to_input(
    table: np.ndarray, resampled_shape: tuple[int, ...], shape: tuple[int, int], mask: np.ndarray | None
) -> np.ndarray:
    """Rescale the first two columns, x and y, to an image of `shape`. Drop the rows outside it or outside `mask`."""
    size = np.array(shape[::-1])
    table[:, :2] = (table[:, :2] + 0.5) * (size / resampled_shape[::-1]) - 0.5
    table = table[((table[:, :2] >= 0) & (table[:, :2] <= size - 1)).all(axis=1)]
    x, y = np.rint(table[:, :2]).astype(int).T
    return table if mask is None else table[mask[y, x]]
