"""Sharma and Dey's quality-adaptive preprocessing (QAP): unsharp mask, CLAHE, Gaussian smoothing."""

import math
from functools import partial

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, empty, kernel, scalar_kernel
from fpfilters.backend.primitives import (
    NEAREST,
    Neighborhood,
    Vector,
    get_neighborhood,
    load_offset,
    store,
    to_float32,
)
from fpfilters.backend.replay import run_with_replay
from fpfilters.filters.clahe import apply_clahe
from fpfilters.filters.unsharp_mask import AMOUNT, RADIUS, apply_unsharp_mask

# The paper's unsharp mask parameters for the class "good", and the maximum radius over all classes.
GOOD_RADIUS, GOOD_AMOUNT = 2.0, 1.0
MAX_ADAPTIVE_RADIUS = 3.0

# A Gaussian of sigma 0.5 on three taps.
SIDE_TAP = math.exp(-2) / (1 + 2 * math.exp(-2))
CENTER_TAP = 1 - 2 * SIDE_TAP
SMOOTHING_ROWS_PER_CALL = 8


@scalar_kernel
def _compute_unsharp_parameters(n: int, y: int, x: int, memberships: Array, parameters: Array) -> None:
    """Equations 12 to 15 of the paper: shift radius and amount by the winning class and its membership."""
    best_cluster = 2
    for cluster in range(5):
        if memberships[n, cluster] > memberships[n, best_cluster]:
            best_cluster = cluster
    shift = 0.5 * to_float32(best_cluster - 2) * memberships[n, best_cluster]
    parameters[n, RADIUS] = GOOD_RADIUS + shift
    parameters[n, AMOUNT] = GOOD_AMOUNT - shift


@scalar_kernel
def _fill_column(n: int, y: int, x: int, parameters: Array, column: int, value: float) -> None:
    parameters[n, column] = value


def _smooth_row(neighborhood: Neighborhood, row: int) -> Vector:
    return CENTER_TAP * load_offset(neighborhood, row, 0) + SIDE_TAP * (
        load_offset(neighborhood, row, -1) + load_offset(neighborhood, row, 1)
    )


@kernel
def _smooth_rows(n: int, y: int, x: int, images: Array, output: Array) -> None:
    neighborhood = get_neighborhood(
        images[n], SMOOTHING_ROWS_PER_CALL * y, x, (-1, SMOOTHING_ROWS_PER_CALL), (-1, 1), NEAREST
    )
    above, center = _smooth_row(neighborhood, -1), _smooth_row(neighborhood, 0)
    for row in range(SMOOTHING_ROWS_PER_CALL):
        below = _smooth_row(neighborhood, row + 1)
        store(output[n], SMOOTHING_ROWS_PER_CALL * y + row, x, CENTER_TAP * center + SIDE_TAP * (above + below) + 0.5)
        above, center = center, below


def smooth_3x3(images: Array) -> Array:
    output = empty(images, images.shape, images.dtype)
    _smooth_rows((len(images), ceil_divide(images.shape[1], SMOOTHING_ROWS_PER_CALL), images.shape[2]), images, output)
    return output


def apply_qap(
    images: Array,
    memberships: Array | None,
    radius: float | None = None,
    amount: float | None = None,
    scale_factor: float = 1.0,
) -> Array:
    """Preprocess (N, H, W) uint8 images.

    The (N, 5) `memberships` determine `radius` and `amount` where these are None. `scale_factor` converts the radius
    from pixels at 500 dpi to pixels of `images`.
    """
    arrays = [images] if memberships is None else [images, memberships]
    settings = radius, amount, scale_factor
    return run_with_replay((apply_qap, settings), partial(_preprocess_images, *settings), *arrays)


def _preprocess_images(
    radius: float | None, amount: float | None, scale_factor: float, images: Array, memberships: Array | None = None
) -> Array:
    parameters = empty(images, (len(images), 2))
    if memberships is not None:
        _compute_unsharp_parameters((len(images), 1, 1), memberships, parameters)
    for column, value in ((RADIUS, radius), (AMOUNT, amount)):
        if value is not None:
            _fill_column((len(images), 1, 1), parameters, column, float(value))
    sharpened = apply_unsharp_mask(images, parameters, radius or MAX_ADAPTIVE_RADIUS, scale_factor)
    return smooth_3x3(apply_clahe(sharpened, in_place=True))
