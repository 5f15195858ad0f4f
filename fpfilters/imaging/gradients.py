"""Kernel functions for derivatives on a 3 x 3 neighborhood."""

from fpfilters.backend.primitives import Neighborhood, Vector, load_offset

UNIT_OFFSET_RANGE = (-1, 1)

# Scharr's weights keep the gradient direction accurate down to a period of 4 pixels.
SCHARR_CENTER, SCHARR_CORNER = 10 / 32, 3 / 32


def compute_derivative(neighborhood: Neighborhood, dy: int, dx: int) -> Vector:
    """Return the Scharr derivative along the unit vector (dy, dx)."""
    total = 0.0
    for side in range(-1, 2):
        row, column = side * dx, side * dy
        difference = load_offset(neighborhood, row + dy, column + dx) - load_offset(neighborhood, row - dy, column - dx)
        total += (SCHARR_CORNER if side else SCHARR_CENTER) * difference
    return total


def compute_laplacian(neighborhood: Neighborhood) -> Vector:
    """Return the nine-point Laplacian, whose gain is approximately 2 * cos(wavenumber) - 2 in every direction."""
    sides = (load_offset(neighborhood, -1, 0) + load_offset(neighborhood, 1, 0)) + (
        load_offset(neighborhood, 0, -1) + load_offset(neighborhood, 0, 1)
    )
    corners = (load_offset(neighborhood, -1, -1) + load_offset(neighborhood, -1, 1)) + (
        load_offset(neighborhood, 1, -1) + load_offset(neighborhood, 1, 1)
    )
    return (4 / 6) * sides + (1 / 6) * corners - (20 / 6) * load_offset(neighborhood, 0, 0)
