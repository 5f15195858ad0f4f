"""Parameter-free operations on (N, C, H, W) tensors."""

from torch import Tensor
from torch.nn import functional


def compute_local_mean(maps: Tensor, window_size: int) -> Tensor:
    """Box-filter `maps` with an odd `window_size`. At the border, only the in-bounds values are averaged."""
    radius = window_size // 2
    row_means = functional.avg_pool2d(maps, (1, window_size), 1, (0, radius), count_include_pad=False)
    return functional.avg_pool2d(row_means, (window_size, 1), 1, (radius, 0), count_include_pad=False)


def apply_ramp(values: Tensor, low: float, high: float) -> Tensor:
    """Map `low` to 0 and `high` to 1 linearly, and clamp to [0, 1]."""
    return ((values - low) / (high - low)).clamp(0, 1)


def upsample_bilinear(maps: Tensor, factor: int) -> Tensor:
    return functional.interpolate(maps, scale_factor=factor, mode="bilinear")
