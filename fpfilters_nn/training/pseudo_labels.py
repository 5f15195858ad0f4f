"""Pseudo-labels for unlabeled real prints: a trained network's predictions, averaged over reflections."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from fpfilters.extension import Batch, InputFiles
from fpfilters.synthetic import SyntheticPrint
from fpfilters_nn.functional import upsample_bilinear
from fpfilters_nn.inference.tiling import Maps, run_network_tiled
from fpfilters_nn.networks.minutianet import MinutiaNet
from fpfilters_nn.networks.registry import Model
from fpfilters_nn.networks.ridgenet import BLOCK_SIZE, RidgeNet
from fpfilters_nn.training.examples import LabeledPrint
from fpfilters_nn.uncertainty import use_evaluation_mode

_SMOOTHING_SIGMA = 4.0  # Pixels. It averages over a ridge and a valley.
_LABEL_WEIGHT_RAMP = (0.35, 0.6)  # Local power of the ridge signal at weights 0 and 1. A clean print has about 0.75.
_NOMINAL_PERIOD = 9.0  # Pixels.
_SHAPE_MULTIPLE = 64  # Padding to few distinct shapes avoids building new convolution plans for every print.


def label_prints(teacher: Model, directory: str, device: str) -> list[LabeledPrint]:
    """Label the first page of every image file under `directory`, resampled to about 500 dpi."""
    network = teacher.module.to(device)
    if not isinstance(network, RidgeNet):
        raise ValueError(f"prints requires a minutianet or a ridgenet as the teacher; got a {teacher.name}.")
    labeled_prints = []
    for source in InputFiles([Path(directory)]):
        with source.open_pages() as pages:
            page = pages.read(0)
        image = Batch(page.pixels, dpi=page.dpi).stacks[0].resampled[0]
        labeled_prints.append(_label_image(network, image, device))
    if not any(labeled.skin.mask.any() for labeled in labeled_prints):
        raise ValueError(f"prints is {directory}, but none of its images shows a fingerprint.")
    return labeled_prints


def _predict_with_reflections(network: RidgeNet, images: Tensor) -> Maps:
    """Return the ridge signal, mask, cos 2θ and sin 2θ, averaged over `images` and their three reflections."""
    predictions = []
    for axes in ([], [2], [3], [2, 3]):
        logit, _, features = network(images.flip(axes))
        cosine, sine = features.orientation.chunk(2, dim=1)
        mask_logit = network.refine_mask(features) if isinstance(network, MinutiaNet) else features.mask_logit
        block_maps = torch.cat([mask_logit.sigmoid(), cosine, sine * (-1) ** len(axes)], dim=1)
        pixel_maps = torch.cat([torch.tanh(logit / 2), upsample_bilinear(block_maps, BLOCK_SIZE)], dim=1)
        predictions.append(pixel_maps.flip(axes))
    return {"prediction": torch.stack(predictions).mean(0)}


def _label_image(network: RidgeNet, image: np.ndarray, device: str) -> LabeledPrint:
    padded = torch.tensor(np.pad(image, [(0, -length % _SHAPE_MULTIPLE) for length in image.shape], "symmetric"))
    with use_evaluation_mode(network):
        prediction = run_network_tiled(partial(_predict_with_reflections, network), padded[None].to(device))
    signal, mask, cosine, sine = prediction["prediction"][0, :, : image.shape[0], : image.shape[1]].cpu().numpy()
    power = ndimage.gaussian_filter(signal**2, _SMOOTHING_SIGMA)
    darkness = ndimage.gaussian_filter(image.astype(np.float32), _SMOOTHING_SIGMA) - image
    observed_relief = darkness / np.sqrt(2 * ndimage.gaussian_filter(darkness**2, _SMOOTHING_SIGMA) + 4)
    ridges = signal / np.sqrt(2 * power + 0.01)
    skin = SyntheticPrint(
        relief=(observed_relief + ridges) / 2,
        mask=mask > 0.5,
        orientation=np.arctan2(sine, cosine) / 2 % np.pi,
        period=np.broadcast_to(np.float32(_NOMINAL_PERIOD), image.shape),
    )
    label_weight = np.where(mask > 0.02, np.interp(power, _LABEL_WEIGHT_RAMP, (0, 1)), 1).astype(np.float32)
    return LabeledPrint(image, skin, ridges, label_weight)
