"""Kernel functions for linear and bilinear interpolation."""

from fpfilters.backend import Array
from fpfilters.backend.primitives import Vector, floor_to_int32, gather, to_float32


def interpolate_linear(start: Vector, end: Vector, fraction: Vector) -> Vector:
    return start + fraction * (end - start)


def gather_corners(plane: Array, y: Vector, x: Vector) -> tuple[tuple[Vector, ...], Vector, Vector]:
    """Return the four pixels around (y, x) in row-major order, and the fractional parts of `y` and `x`.

    The border is replicated.
    """
    row, column = floor_to_int32(y), floor_to_int32(x)
    corners = (
        gather(plane, row, column),
        gather(plane, row, column + 1),
        gather(plane, row + 1, column),
        gather(plane, row + 1, column + 1),
    )
    return corners, y - to_float32(row), x - to_float32(column)


def sample_bilinear(plane: Array, y: Vector, x: Vector) -> Vector:
    """Interpolate `plane` at the fractional position (y, x). The border is replicated."""
    corners, y_fraction, x_fraction = gather_corners(plane, y, x)
    upper = interpolate_linear(corners[0], corners[1], x_fraction)
    lower = interpolate_linear(corners[2], corners[3], x_fraction)
    return interpolate_linear(upper, lower, y_fraction)
