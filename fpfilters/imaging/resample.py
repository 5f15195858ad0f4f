"""Bicubic resampling with antialiasing."""

import math
from typing import Any

import numpy as np

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import store_gray_level
from fpfilters.backend.primitives import (
    Vector,
    floor_to_int32,
    gather,
    get_columns,
    load_nearest,
    store,
    to_float32,
    where,
)


def _evaluate_cubic_kernel(distance: Vector) -> Vector:
    """Keys' kernel with a = -0.5."""
    d = abs(distance)
    outer_lobe = where(d < 2.0, 2.0 + d * (-4.0 + d * (2.5 - 0.5 * d)), 0.0)
    return where(d < 1.0, 1.0 + d * d * (1.5 * d - 2.5), outer_lobe)


def _store_pixel(plane: Array, y: int, x: int, value: Vector) -> None:
    if plane.itemsize == 1:
        store_gray_level(plane, y, x, value)
    else:
        store(plane, y, x, value)


@kernel
def _resample_rows(
    n: int, y: int, x: int, planes: Array, step: float, kernel_scale: float, radius: int, output: Array
) -> None:
    center = (to_float32(get_columns(x)) + 0.5) * step - 0.5
    first = floor_to_int32(center) + 1 - radius
    total, weight_sum = 0.0, 0.0
    for tap in range(2 * radius):
        weight = _evaluate_cubic_kernel((to_float32(first + tap) - center) * kernel_scale)
        total += weight * gather(planes[n], y, first + tap)
        weight_sum += weight
    _store_pixel(output[n], y, x, total / weight_sum)


@kernel
def _resample_columns(
    n: int, y: int, x: int, planes: Array, step: float, kernel_scale: float, radius: int, output: Array
) -> None:
    center = (to_float32(y) + 0.5) * step - 0.5
    first = floor_to_int32(center) + 1 - radius
    total, weight_sum = 0.0, 0.0
    for tap in range(2 * radius):
        weight = _evaluate_cubic_kernel((to_float32(first + tap) - center) * kernel_scale)
        total += weight * load_nearest(planes[n], first + tap, x)
        weight_sum += weight
    _store_pixel(output[n], y, x, total / weight_sum)


def resample(planes: Array, shape: tuple[int, int], extent: tuple[float, float] | None = None) -> Array:
    """Resample (N, H, W) uint8 or float32 planes to `shape`, with antialiasing when downsampling.

    `extent` is the (height, width) of the source region, from the top left. It defaults to the complete plane.
    """
    if extent is None and planes.shape[1:] == shape:
        return planes
    extent = extent or planes.shape[1:]

    def resample_axis(axis: int, source: Array, dtype: Any) -> Array:
        step = extent[axis] / shape[axis]
        size = (shape[0], source.shape[2]) if axis == 0 else (source.shape[1], shape[1])
        output = empty(source, (len(source), *size), dtype)
        axis_kernel = _resample_columns if axis == 0 else _resample_rows
        axis_kernel(output.shape, source, step, 1 / max(step, 1.0), math.ceil(2 * max(step, 1.0)), output)
        return output

    # Resampling along x needs gathers, so it runs on whichever of input and output has fewer rows.
    first_axis = 0 if shape[0] < planes.shape[1] else 1
    return resample_axis(1 - first_axis, resample_axis(first_axis, planes, np.float32), planes.dtype)
