"""Unsharp masking with a separate radius and amount for each image."""

import math

from fpfilters.backend import Array, empty, fuse_launches, kernel, scalar_kernel
from fpfilters.backend.math_functions import exp, store_gray_level
from fpfilters.backend.primitives import (
    floor_to_int32,
    load,
    to_float32,
)
from fpfilters.imaging.gaussian import ROW_GROUP_SIZE, convolve_row_group, get_row_group_grid, store_row_group

RADIUS, AMOUNT = range(2)

STRIP_PIXELS = 1 << 19
"""Larger images are processed in horizontal strips of this many pixels, whose float32 buffers fit in the cache."""


@scalar_kernel
def _compute_taps(n: int, y: int, x: int, parameters: Array, scale_factor: float, taps: Array) -> None:
    """Compute the taps at offsets 0..ceil(2 * sigma) of each image's Gaussian, followed by zeros."""
    sigma, total = parameters[n, RADIUS] * scale_factor, -1.0
    for offset in range(taps.shape[1]):
        taps[n, offset] = (
            exp(-0.5 * to_float32(offset * offset) / (sigma * sigma))
            if offset <= -floor_to_int32(-2.0 * sigma)
            else 0.0
        )
        total += 2.0 * taps[n, offset]
    for offset in range(taps.shape[1]):
        taps[n, offset] /= total


def _find_tap_radius(taps: Array) -> int:
    radius = len(taps) - 1
    while taps[radius] == 0.0:
        radius -= 1
    return radius


@kernel
def _blur_columns(n: int, y: int, x: int, images: Array, taps: Array, top: int, strip: Array) -> None:
    store_row_group(
        strip[n],
        ROW_GROUP_SIZE * y,
        x,
        convolve_row_group(images[n], top + ROW_GROUP_SIZE * y, x, taps[n], _find_tap_radius(taps[n]), 1, 0),
    )


@kernel
def _blur_rows_and_sharpen(
    n: int, y: int, x: int, images: Array, taps: Array, top: int, strip: Array, parameters: Array, output: Array
) -> None:
    blurred = convolve_row_group(strip[n], ROW_GROUP_SIZE * y, x, taps[n], _find_tap_radius(taps[n]), 0, 1)
    for row in range(ROW_GROUP_SIZE):
        value = load(images[n], top + ROW_GROUP_SIZE * y + row, x)
        store_gray_level(
            output[n], top + ROW_GROUP_SIZE * y + row, x, value + parameters[n, AMOUNT] * (value - blurred[row])
        )


def apply_unsharp_mask(images: Array, parameters: Array, max_radius: float, scale_factor: float) -> Array:
    """Return images + amount * (images - gaussian(images, radius * scale_factor)) as uint8.

    `parameters` is (N, 2), with the columns RADIUS and AMOUNT. No radius may exceed `max_radius`.
    """
    count, height, width = images.shape
    taps = empty(images, (count, math.ceil(2 * max_radius * scale_factor) + 1))
    _compute_taps((count, 1, 1), parameters, scale_factor, taps)
    rows = min(height, ROW_GROUP_SIZE * math.ceil(STRIP_PIXELS / width / ROW_GROUP_SIZE))
    strip, output = empty(images, (count, rows, width)), empty(images, images.shape, images.dtype)
    for top in range(0, height, rows):
        grid = get_row_group_grid((count, min(rows, height - top), width))
        with fuse_launches():
            _blur_columns(grid, images, taps, top, strip)
            _blur_rows_and_sharpen(grid, images, taps, top, strip, parameters, output)
    return output
