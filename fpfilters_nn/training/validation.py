"""Scores and sample images on held-out synthetic fingers."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from fpfilters.evaluation import dice, jaccard, psnr
from fpfilters.synthetic import KINDS, SyntheticPrint, degrade, make_print
from fpfilters_nn.inference.dispatch import compute_all_maps
from fpfilters_nn.networks.registry import Model


@dataclass(frozen=True)
class Validation:
    """Mean scores, and a montage with one column per degradation and rows for the input, each output and the target."""

    scores: dict[str, float]
    montage: np.ndarray


@cache
def make_validation_prints(count: int) -> tuple[list[SyntheticPrint], np.ndarray]:
    """Return `count` held-out fingers, and an (N, H, W) stack of them that cycles through the degradations."""
    fingers = [make_print(seed=seed, impression=1, period=7.5 + seed % 5) for seed in range(count)]
    return fingers, np.stack([degrade(fingers[seed], KINDS[seed % len(KINDS)], seed=seed) for seed in range(count)])


def validate_model(model: Model, count: int = 2 * len(KINDS)) -> Validation:
    """Measure the PSNR of the enhanced image and the Jaccard and Dice of the mask, whichever `model` outputs."""
    fingers, images = make_validation_prints(count)
    device = next(model.module.parameters()).device
    # Mask filtering would hide the progress early in training, and on a GPU it requires CuPy.
    outputs = compute_all_maps(model, torch.tensor(images, device=device), filter_mask=False)
    maps = {name: tensor.cpu().numpy() for name, tensor in outputs.items()}
    target_images = np.stack([np.where(finger.ridges, 0, 255) for finger in fingers]).astype(np.uint8)
    true_masks = [finger.mask for finger in fingers]
    scores = {}
    if "enhanced" in maps:
        scores["psnr"] = float(np.mean(list(map(psnr, maps["enhanced"], target_images))))
    if "mask" in maps:
        for metric in (jaccard, dice):
            scores[metric.__name__] = float(np.mean(list(map(metric, maps["mask"], true_masks))))
    rows = [images, *(_scale_to_uint8(array) for array in maps.values() if array.ndim == 3), target_images]
    return Validation(scores, np.vstack([np.hstack(list(row[: len(KINDS)])) for row in rows]))


def _scale_to_uint8(maps: np.ndarray) -> np.ndarray:
    if maps.dtype == np.uint8:
        return maps
    return (255 * np.sqrt(maps / max(float(maps.max()), 1e-12))).astype(np.uint8)
