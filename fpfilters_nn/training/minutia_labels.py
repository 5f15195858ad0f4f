"""Labels for the minutia head: whether the true ridges have a minutia at each candidate of the predicted ridges."""

import torch
from torch import Tensor
from torch.nn import functional

from fpfilters_nn.candidates import CELL_SIZE, Candidates, find_candidates

MATCH_DISTANCE = 8.0
"""In pixels, a little under one ridge period."""

_MIN_DIRECTION_COSINE = 0.5
_WINDOW_SIZE = 5  # In cells. It covers MATCH_DISTANCE.


def label_candidates(candidates: Candidates, ridges: Tensor, mask: Tensor) -> Tensor:
    """Return 1 in the cells whose candidate matches a minutia of `ridges` at least one cell inside `mask`, else 0."""
    truth = find_candidates(ridges)
    is_inside = -functional.max_pool2d(-functional.avg_pool2d(mask, CELL_SIZE), 3, 1, 1) > 0.99
    count, _, height, width = is_inside.shape
    maps = torch.cat([truth.offset, truth.direction * is_inside], dim=1)
    windows = functional.unfold(maps, _WINDOW_SIZE, padding=_WINDOW_SIZE // 2).view(count, 4, -1, height, width)
    steps = CELL_SIZE * (torch.arange(_WINDOW_SIZE, device=mask.device) - _WINDOW_SIZE // 2)
    cell_offsets = torch.stack(torch.meshgrid(steps, steps, indexing="xy")).view(2, -1, 1, 1)
    is_near = (windows[:, :2] + cell_offsets - candidates.offset[:, :, None]).square().sum(1) < MATCH_DISTANCE**2
    is_parallel = (windows[:, 2:] * candidates.direction[:, :, None]).sum(1) > _MIN_DIRECTION_COSINE
    return (is_near & is_parallel).any(1, keepdim=True).float()
