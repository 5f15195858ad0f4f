"""Minutia candidates of a ridge signal, as dense maps. The same function labels the ground truth during training.

At the tip of a ridge or a valley, both the signal and its derivative across the ridges are zero. The cells around which
that pair winds are the candidates.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fpfilters_nn.functional import compute_local_mean

CELL_SIZE = 4
"""Stride of the candidate maps, in pixels."""

_SAMPLE_STRIDE, _KERNEL_SIZE, _SMOOTHING_SIGMA = 2, 8, 1.5  # Pixels.


class Candidates(NamedTuple):
    """(N, C, H / 4, W / 4) maps, which are 0 in the cells without a candidate."""

    presence: Tensor  # 0 or 1.
    offset: Tensor  # x and y from the center of the cell, in pixels.
    direction: Tensor  # x and y of a unit vector.
    polarity: Tensor  # Positive for a ridge ending, and negative for a bifurcation.


def get_corners(samples: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the top left, top right, bottom right and bottom left corner of each square of adjacent `samples`."""
    return samples[..., :-1, :-1], samples[..., :-1, 1:], samples[..., 1:, 1:], samples[..., 1:, :-1]


def compute_winding_number(real: tuple[Tensor, ...], imag: tuple[Tensor, ...]) -> Tensor:
    """Return the revolutions of ``real + i imag`` along a closed polygon, given the values at its vertices."""
    is_positive = [(values > 0).float() for values in real]
    winding = torch.zeros_like(real[0])
    for end in range(len(real)):
        side = (real[end - 1] * imag[end] - imag[end - 1] * real[end]).sign()
        winding += side * (is_positive[end] - is_positive[end - 1]).abs()
    return winding / 2


def _fit_plane(corners: tuple[Tensor, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """Return the value at the center of a unit square, and the derivatives by x and y."""
    top_left, top_right, bottom_right, bottom_left = corners
    falling, rising = bottom_right - top_left, top_right - bottom_left
    return (top_left + top_right + bottom_right + bottom_left) / 4, (falling + rising) / 2, (falling - rising) / 2


def locate_zero(real: tuple[Tensor, ...], imag: tuple[Tensor, ...]) -> Tensor:
    """Return x and y of the zero of ``real + i imag`` from the center of a unit square, given its `get_corners`."""
    (a, a_dx, a_dy), (b, b_dx, b_dy) = _fit_plane(real), _fit_plane(imag)
    determinant = a_dx * b_dy - a_dy * b_dx
    solution = torch.cat([a_dy * b - b_dy * a, b_dx * a - a_dx * b], dim=1)
    return (solution * (determinant / (determinant**2 + 1e-20))).clamp(-0.5, 0.5)


def _compute_gaussian_derivatives(signal: Tensor) -> Tensor:
    """Return the smoothed `signal` and its x and y derivatives, at the corners of the squares of 2 x 2 pixels."""
    distance = torch.arange(_KERNEL_SIZE, device=signal.device) - (_KERNEL_SIZE - 1) / 2
    gaussian = torch.softmax(-(distance**2) / (2 * _SMOOTHING_SIGMA**2), dim=0)
    derivative = gaussian * distance / _SMOOTHING_SIGMA**2
    kernels = torch.stack([gaussian.outer(gaussian), gaussian.outer(derivative), derivative.outer(gaussian)])
    padded = functional.pad(signal, [_KERNEL_SIZE // 2] * 4, "replicate")
    return functional.conv2d(padded, kernels[:, None], stride=_SAMPLE_STRIDE).contiguous()


def _estimate_normal(dx: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """Return x and y of a unit vector across the ridges at each sample, from the structure tensor."""
    tensor = compute_local_mean(functional.avg_pool2d(torch.cat([dx * dx - dy * dy, 2 * dx * dy], dim=1), 3, 2, 1), 3)
    cosine, sine = functional.interpolate(tensor, dx.shape[2:], mode="bilinear", align_corners=True).chunk(2, dim=1)
    angle = torch.atan2(sine, cosine) / 2
    return angle.cos(), angle.sin()


@torch.no_grad()
def find_candidates(signal: Tensor) -> Candidates:
    """Find the candidates of an (N, 1, H, W) `signal` that is positive on the ridges. H and W are multiples of 4."""
    with torch.autocast(signal.device.type, enabled=False):
        smoothed, dx, dy = _compute_gaussian_derivatives(signal.float()).chunk(3, dim=1)
    x_normals, y_normals = _estimate_normal(dx, dy)
    real, derivatives = get_corners(smoothed), get_corners(x_normals * dx + y_normals * dy)
    # The sign of a normal is arbitrary, so each square adopts that of its top left corner.
    normal_x, normal_y = x_normals[..., :-1, :-1], y_normals[..., :-1, :-1]
    corners = zip(derivatives, get_corners(x_normals), get_corners(y_normals), strict=True)
    imag = tuple(derivative * (normal_x * x + normal_y * y).sign() for derivative, x, y in corners)
    winding = compute_winding_number(real, imag).trunc()
    _, imag_dx, imag_dy = _fit_plane(imag)
    polarity = -(normal_x * imag_dx + normal_y * imag_dy).sign()
    # The center of a square is 1 pixel from that of its cell.
    centers = [2.0 * (torch.arange(length, device=signal.device) % 2) - 1 for length in winding.shape[2:]]
    offset = _SAMPLE_STRIDE * locate_zero(real, imag) + torch.stack(torch.meshgrid(*centers, indexing="ij")[::-1])
    is_zero = winding.abs()
    squares = [is_zero, is_zero * offset, -winding * normal_y, winding * normal_x, is_zero * polarity]
    sums = functional.avg_pool2d(torch.cat(squares, dim=1), CELL_SIZE // _SAMPLE_STRIDE, divisor_override=1)
    count, offset, direction, polarity = sums.split([1, 2, 2, 1], dim=1)
    length = direction.square().sum(1, keepdim=True).sqrt()
    presence = (length > 0.5).float()  # Opposite candidates in one cell cancel.
    return Candidates(
        presence,
        presence * offset / count.clamp(min=1),
        presence * direction / length.clamp(min=0.5),
        presence * polarity.sign(),
    )
