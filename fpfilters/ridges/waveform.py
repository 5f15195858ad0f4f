"""Statistics of each block's own pixels. Unlike the spectra, they have no context, so they resolve a core."""

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.primitives import NEAREST, get_strided_neighborhood, load_offset, store
from fpfilters.ridges.grids import HALF_RES_BLOCK_SIZE

CUBE_SUM, SQUARE_SUM, GRADIENT_ENERGY, LAPLACIAN_PRODUCT, LAPLACIAN_ENERGY = range(5)
"""Channels of the sums: of signal ** 3, signal ** 2, |gradient| ** 2, -signal * Laplacian and Laplacian ** 2."""


@kernel
def _sum_blocks(n: int, y: int, x: int, signal: Array, gradients: Array, sums: Array) -> None:
    extent = (-1, HALF_RES_BLOCK_SIZE)
    pixels = get_strided_neighborhood(
        signal[n], HALF_RES_BLOCK_SIZE * y, x, extent, extent, NEAREST, HALF_RES_BLOCK_SIZE
    )
    squares, cubes, xx, yy, xy, laplacian_products, laplacian_squares = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for row in range(HALF_RES_BLOCK_SIZE):
        left, value = load_offset(pixels, row, -1), load_offset(pixels, row, 0)
        for column in range(HALF_RES_BLOCK_SIZE):
            right = load_offset(pixels, row, column + 1)
            above, below = load_offset(pixels, row - 1, column), load_offset(pixels, row + 1, column)
            dx, dy, laplacian = right - left, below - above, 4.0 * value - (left + right) - (above + below)
            squares += value * value
            cubes += value * value * value
            xx += dx * dx
            yy += dy * dy
            xy += dx * dy
            laplacian_products += value * laplacian
            laplacian_squares += laplacian * laplacian
            left, value = value, right
    store(gradients[n, 0], y, x, xx - yy)
    store(gradients[n, 1], y, x, 2.0 * xy)
    store(sums[n, CUBE_SUM], y, x, cubes)
    store(sums[n, SQUARE_SUM], y, x, squares)
    store(sums[n, GRADIENT_ENERGY], y, x, xx + yy)
    store(sums[n, LAPLACIAN_PRODUCT], y, x, laplacian_products)
    store(sums[n, LAPLACIAN_ENERGY], y, x, laplacian_squares)


def compute_waveform_sums(signal: Array, block_shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the (N, 2, rows, columns) doubled-angle vector of the gradient, and the (N, 5, rows, columns) sums.

    The gradient is the difference between a pixel's two neighbors, which is twice the derivative.
    """
    count, rows, columns = block_shape
    gradients, sums = empty(signal, (count, 2, rows, columns)), empty(signal, (count, 5, rows, columns))
    _sum_blocks(block_shape, signal, gradients, sums)
    return gradients, sums
