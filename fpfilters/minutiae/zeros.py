"""Kernel functions for the zeros of a complex field, which is sampled at the four corners of a cell.

Minutiae are the zeros of the analytic ridge signal. Cores and deltas are the zeros of the doubled-angle field.
"""

from fpfilters.backend.math_functions import TINY, clip
from fpfilters.backend.primitives import Vector, where
from fpfilters.imaging.interpolation import interpolate_linear

type Corners = tuple[Vector, ...]
"""The values at the top left, top right, bottom left and bottom right corner."""


def count_crossing(start_real: Vector, start_imag: Vector, end_real: Vector, end_imag: Vector) -> Vector:
    """Return 1 or -1 if a segment crosses the positive imaginary axis with increasing or decreasing phase, else 0."""
    cross_product = start_real * end_imag - start_imag * end_real
    increasing = where((start_real > 0.0) & (end_real <= 0.0) & (cross_product > 0.0), 1.0, 0.0)
    return increasing - where((start_real <= 0.0) & (end_real > 0.0) & (cross_product < 0.0), 1.0, 0.0)


def compute_winding_number(real: Corners, imag: Corners) -> Vector:
    """Return the revolutions of the phase around the cell, from x towards y. It is nonzero if the cell has a zero."""
    return (
        count_crossing(real[0], imag[0], real[1], imag[1])
        + count_crossing(real[1], imag[1], real[3], imag[3])
        + count_crossing(real[3], imag[3], real[2], imag[2])
        + count_crossing(real[2], imag[2], real[0], imag[0])
    )


def evaluate_bilinear(corners: Corners, y: Vector, x: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the interpolated value at (y, x) in the unit square, and its derivatives by y and by x."""
    upper, lower = interpolate_linear(corners[0], corners[1], x), interpolate_linear(corners[2], corners[3], x)
    dx = interpolate_linear(corners[1] - corners[0], corners[3] - corners[2], y)
    return interpolate_linear(upper, lower, y), lower - upper, dx


def _apply_newton_step(real: Corners, imag: Corners, y: Vector, x: Vector) -> tuple[Vector, Vector]:
    a, a_dy, a_dx = evaluate_bilinear(real, y, x)
    b, b_dy, b_dx = evaluate_bilinear(imag, y, x)
    determinant = a_dx * b_dy - a_dy * b_dx
    scale = determinant / (determinant * determinant + TINY)
    return clip(y - scale * (a_dx * b - b_dx * a), 0.0, 1.0), clip(x - scale * (b_dy * a - a_dy * b), 0.0, 1.0)


def locate_zero(real: Corners, imag: Corners) -> tuple[Vector, Vector]:
    """Return (y, x) of the zero in the unit square, by two Newton steps from the center."""
    y, x = _apply_newton_step(real, imag, 0.5, 0.5)
    return _apply_newton_step(real, imag, y, x)
