"""Minutiae, cores and deltas from a MinutiaNet. The maps are computed on the device, and listed on the host."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fpfilters.extension import BIFURCATION, ENDING
from fpfilters_nn.candidates import CELL_SIZE, compute_winding_number, find_candidates, get_corners, locate_zero
from fpfilters_nn.functional import compute_local_mean, upsample_bilinear
from fpfilters_nn.inference.stages import StageRunner
from fpfilters_nn.inference.tiling import Maps, map_bounding_box, map_sub_batches, pad_to_multiple
from fpfilters_nn.networks.minutianet import MIN_CANDIDATE_PROBABILITY, MinutiaNet
from fpfilters_nn.networks.ridgenet import BLOCK_SIZE
from fpfilters_nn.uncertainty import use_evaluation_mode

_HEAD_MARGIN = 56  # Pixels. It covers the receptive field of the head, the candidates and the minutia head.
# The y and x of a closed ring in a window of 6 x 6 blocks. It must confirm the index of a singular point at its center.
_RING = ((0, 1), (0, 4), (1, 5), (4, 5), (5, 4), (5, 1), (4, 0), (1, 0))
_RING_PADDING = 2


def detect_points(network: MinutiaNet, images: Tensor) -> list[tuple[np.ndarray, ...]]:
    """Return the rows, cores and deltas of `Minutiae` for each of the (N, H, W) uint8 `images` at about 500 dpi.

    The rows have every confidence above 0, and may lie in the padding up to a multiple of `BLOCK_SIZE`.
    """
    with use_evaluation_mode(network):
        maps = map_sub_batches(partial(_run_sub_batch, network), images)
    minutiae, singular_points = (maps[name].cpu().float().numpy() for name in ("minutiae", "singular_points"))
    return [
        (_list_minutiae(cells), *(_list_points(squares, squares[2] == sign, BLOCK_SIZE, 1)[:, :2] for sign in (1, -1)))
        for cells, squares in zip(minutiae, singular_points, strict=True)
    ]


def _run_sub_batch(network: MinutiaNet, images: Tensor) -> Maps:
    runner = StageRunner(network, pad_to_multiple(images, BLOCK_SIZE))
    features = runner.run_backbone()
    mask = network.refine_mask(features).sigmoid()
    maps = runner.run_head(_run_head_on_foreground, _HEAD_MARGIN, features.level1, features.context, mask)
    return maps | {"singular_points": _find_singular_points(features.orientation.float(), mask)}


def _run_head_on_foreground(network: MinutiaNet, level1: Tensor, context: Tensor, mask: Tensor) -> Maps:
    head = partial(_run_head, network)
    return map_bounding_box(head, mask > MIN_CANDIDATE_PROBABILITY, BLOCK_SIZE, _HEAD_MARGIN, level1, context, mask)


def _run_head(network: MinutiaNet, level1: Tensor, context: Tensor, mask: Tensor) -> Maps:
    """The channels of the map are the offset (2), the direction (2), the polarity and the confidence."""
    decoded = network.head.decode_level1(level1, context)
    logit, log_variance = network.decode_ridges(decoded)
    signal = logit.mul_(0.5).tanh_()
    candidates = find_candidates(signal)
    probability = network.classify_candidates(decoded, signal, log_variance, mask, candidates).sigmoid_()
    is_foreground = upsample_bilinear(mask, BLOCK_SIZE // CELL_SIZE) > MIN_CANDIDATE_PROBABILITY
    return {"minutiae": torch.cat([*candidates[1:], probability * candidates.presence * is_foreground], dim=1)}


def _find_singular_points(orientation: Tensor, mask: Tensor) -> Tensor:
    """Return the offset (2) and the index sign of the zero of `orientation` in each square of four block centers."""
    cosine, sine = functional.pad(compute_local_mean(orientation, 3), (0, 1, 0, 1), "replicate").chunk(2, dim=1)
    height, width = mask.shape[2:]

    def sample_ring(field: Tensor) -> tuple[Tensor, ...]:
        padded = functional.pad(field, [_RING_PADDING] * 4, "replicate")
        return tuple(padded[..., y : y + height, x : x + width] for y, x in _RING)

    winding = compute_winding_number(get_corners(cosine), get_corners(sine)).trunc()
    is_confirmed = winding * compute_winding_number(sample_ring(cosine), sample_ring(sine)) > 0
    is_inside = torch.stack(sample_ring(functional.pad(mask, (0, 1, 0, 1)))).amin(0) > 0.5
    offset = BLOCK_SIZE * locate_zero(get_corners(cosine), get_corners(sine))
    return torch.cat([offset, winding * is_confirmed * is_inside], dim=1)


def _list_points(cells: np.ndarray, is_selected: np.ndarray, stride: int, center: float) -> np.ndarray:
    """Return a row per selected cell of a (C, h, w) map. The offset in its first channels becomes x and y in pixels."""
    y, x = np.nonzero(is_selected)
    rows = cells[:, y, x].T.copy()
    rows[:, :2] += stride * (np.column_stack([x, y]) + center) - 0.5
    return rows


def _list_minutiae(cells: np.ndarray) -> np.ndarray:
    x, y, direction_x, direction_y, polarity, confidence = _list_points(cells, cells[-1] > 0, CELL_SIZE, 0.5).T
    direction = np.arctan2(direction_y, direction_x) % np.float32(2 * math.pi)
    direction[direction.astype(float) >= 2 * math.pi] = 0  # The float32 remainder can round up.
    rows = np.column_stack([x, y, direction, np.where(polarity > 0, ENDING, BIFURCATION), confidence])
    return rows[np.argsort(x, kind="stable")].astype(np.float32)
