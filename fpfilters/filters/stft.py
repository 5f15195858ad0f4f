"""Chikkerur, Cartwright and Govindaraju's short-time Fourier transform (STFT) filter.

Vector lanes are adjacent windows. At 16 points a transform is cheapest as a real matrix product, which also contains
the taper and the overlap-add. Windows that overlap vertically share the transforms of their rows.
"""

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, Table, empty, fuse_launches, kernel
from fpfilters.backend.math_functions import PI, exp, length
from fpfilters.backend.primitives import (
    LANES,
    ZERO,
    Neighborhood,
    Vector,
    gather,
    get_columns,
    get_neighborhood,
    get_strided_neighborhood,
    load,
    load_offset,
    sqrt,
    store,
    to_float32,
)
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.grids import average_at_corner, compute_normal_at_corner
from fpfilters.ridges.steered_gabor import WAVENUMBER

WINDOW_SIZE, HOP_SIZE = 16, 8
"""In half-resolution pixels."""
WINDOWS_PER_STRIP = 1300
"""Windows per image that are transformed together, so that their spectra fit in the cache."""
NYQUIST = WINDOW_SIZE // 2
RADIAL_SIGMA, ANGULAR_SIGMA = 0.75, 0.7
"""Passband sigmas in radians per half-resolution pixel. ANGULAR_SIGMA doubles as a window's coherence falls to 0."""
OUTPUT_GAIN = 0.15


def _compute_matrices() -> tuple[Table, Table]:
    """Return the (16, 16) analysis matrix, and the (8, 32) matrix that synthesizes the overlap of two windows.

    The coefficients are those of the cosines 0 to 7, then of the sines 1 to 8, about the center of the window.
    """
    positions = np.arange(WINDOW_SIZE) + 0.5
    phases = 2 * np.pi / WINDOW_SIZE * np.outer(np.arange(NYQUIST + 1), positions - NYQUIST)
    basis = np.vstack([np.cos(phases[:-1]), np.sin(phases[1:])])
    taper = np.sin(np.pi * positions / WINDOW_SIZE)  # The squares of two overlapping tapers sum to 1.
    inverse = taper[:, None] * np.linalg.inv(basis)
    return Table(basis * taper), Table(np.hstack([inverse[HOP_SIZE:], inverse[:HOP_SIZE]]))


_ANALYSIS, _SYNTHESIS = _compute_matrices()


def _store_product(
    matrix: Array, source: Neighborhood, shape: tuple[int, int], plane: Array, y: int, y_step: int, x: int
) -> None:
    """Multiply `matrix` by `source`, read in column-major order, into the rows y, y + y_step, ... of `plane`."""
    for first in range(0, len(matrix), 4):
        a, b, c, d = 0.0, 0.0, 0.0, 0.0
        for dx in range(shape[1]):
            for dy in range(shape[0]):
                value, index = load_offset(source, dy, dx), dx * shape[0] + dy
                a += matrix[first, index] * value
                b += matrix[first + 1, index] * value
                c += matrix[first + 2, index] * value
                d += matrix[first + 3, index] * value
        store(plane, y + first * y_step, x, a)
        store(plane, y + (first + 1) * y_step, x, b)
        store(plane, y + (first + 2) * y_step, x, c)
        store(plane, y + (first + 3) * y_step, x, d)


@kernel
def _split_hops(n: int, y: int, x: int, signal: Array, top: int, hops: Array) -> None:
    """Store the left half of each window's row."""
    row = get_strided_neighborhood(signal[n], top + y, x, (0, 0), (-HOP_SIZE, -1), ZERO, HOP_SIZE)
    for offset in range(HOP_SIZE):
        store(hops[n], y * HOP_SIZE + offset, x, load_offset(row, 0, offset - HOP_SIZE))


@kernel
def _analyze_rows(n: int, y: int, x: int, hops: Array, matrix: Array, rows: Array) -> None:
    source = get_neighborhood(hops[n], y * HOP_SIZE, x, (0, HOP_SIZE - 1), (0, 1), ZERO)
    _store_product(matrix, source, (HOP_SIZE, 2), rows[n], y, rows.shape[1] // WINDOW_SIZE, x)


@kernel
def _analyze_columns(n: int, y: int, x: int, rows: Array, matrix: Array, spectra: Array) -> None:
    """Both arrays have one section of rows for each horizontal coefficient."""
    for section in range(WINDOW_SIZE):
        top = section * (rows.shape[1] // WINDOW_SIZE) + y * HOP_SIZE
        source = get_neighborhood(rows[n], top, x, (0, WINDOW_SIZE - 1), (0, 0), ZERO)
        first_row = section * (spectra.shape[1] // WINDOW_SIZE) + y * WINDOW_SIZE
        _store_product(matrix, source, (WINDOW_SIZE, 1), spectra[n], first_row, 1, x)


def _locate_coefficient(plane: Array, y: int, x_index: int, is_x_sine: int, y_index: int, is_y_sine: int) -> int:
    """Return its row in `plane`, or -1 for sine 0 and cosine 8, which vanish."""
    if x_index == NYQUIST * (1 - is_x_sine) or y_index == NYQUIST * (1 - is_y_sine):
        return -1
    section = x_index + is_x_sine * (NYQUIST - 1)
    return section * (len(plane) // WINDOW_SIZE) + y * WINDOW_SIZE + y_index + is_y_sine * (NYQUIST - 1)


def _compute_coherence(orientation_field: Array, row: int, column: int) -> Vector:
    mean_length = 0.0
    for corner in range(4):
        block_row, block_column = row - (corner >> 1), column - (corner & 1)
        mean_length += 0.25 * length(
            gather(orientation_field[0], block_row, block_column), gather(orientation_field[1], block_row, block_column)
        )
    mean_cos2 = average_at_corner(orientation_field[0], row, column)
    return length(mean_cos2, average_at_corner(orientation_field[1], row, column)) / mean_length


def _filter_bin(real: Vector, imaginary: Vector, radial: Vector, angular: Vector) -> tuple[Vector, Vector]:
    """`radial` and `angular` are distances from the passband's center in sigmas. The root amplifies dominant bins."""
    gain = 0.5 * OUTPUT_GAIN * sqrt(length(real, imaginary)) * exp(-0.5 * (radial * radial + angular * angular))
    return gain * real, gain * imaginary


@kernel
def _filter_spectra(n: int, y: int, x: int, spectra: Array, orientation_field: Array, first_window: int) -> None:
    """Apply the Gaussian passband and the root filter in place. Four coefficients make the bins (kx, ky), (kx, -ky)."""
    plane, row, column = spectra[n], 2 * (first_window + y), 2 * get_columns(x)
    nx, ny = compute_normal_at_corner(orientation_field[n], row, column)
    wavenumber = average_at_corner(orientation_field[n, WAVENUMBER], row, column)
    coherence = _compute_coherence(orientation_field[n], row, column)
    inverse_angular_sigma = (0.5 + 0.5 * coherence * coherence * coherence * coherence) * (1.0 / ANGULAR_SIGMA)
    nx, ny = nx * inverse_angular_sigma, ny * inverse_angular_sigma
    for i in range(NYQUIST + 1):
        for j in range(NYQUIST + 1):
            kx, ky = to_float32(i) * (PI / to_float32(NYQUIST)), to_float32(j) * (PI / to_float32(NYQUIST))
            cc_row, cs_row = _locate_coefficient(plane, y, i, 0, j, 0), _locate_coefficient(plane, y, i, 0, j, 1)
            sc_row, ss_row = _locate_coefficient(plane, y, i, 1, j, 0), _locate_coefficient(plane, y, i, 1, j, 1)
            cc, cs = load(plane, cc_row, x), load(plane, cs_row, x)
            sc, ss = load(plane, sc_row, x), load(plane, ss_row, x)
            radial = (length(kx, ky) - wavenumber) * (1.0 / RADIAL_SIGMA)
            # As in an FFT, the vertical Nyquist frequency counts as negative.
            a, b = _filter_bin(cc - ss, sc + cs, radial, kx * ny - (ky if j < NYQUIST else -ky) * nx)
            c, d = _filter_bin(cc + ss, sc - cs, radial, kx * ny + ky * nx)
            store(plane, cc_row, x, c + a)
            store(plane, ss_row, x, c - a)
            store(plane, sc_row, x, b + d)
            store(plane, cs_row, x, b - d)


@kernel
def _synthesize_columns(n: int, y: int, x: int, spectra: Array, matrix: Array, rows: Array) -> None:
    """`rows` gets the horizontal coefficients of each pixel row, as adjacent rows."""
    for section in range(WINDOW_SIZE):
        top = section * (spectra.shape[1] // WINDOW_SIZE) + y * WINDOW_SIZE
        source = get_neighborhood(spectra[n], top, x, (0, 2 * WINDOW_SIZE - 1), (0, 0), ZERO)
        _store_product(
            matrix, source, (2 * WINDOW_SIZE, 1), rows[n], y * HOP_SIZE * WINDOW_SIZE + section, WINDOW_SIZE, x
        )


@kernel
def _synthesize_rows(n: int, y: int, x: int, rows: Array, matrix: Array, hops: Array) -> None:
    source = get_neighborhood(rows[n], y * WINDOW_SIZE, x, (0, WINDOW_SIZE - 1), (0, 1), ZERO)
    _store_product(matrix, source, (WINDOW_SIZE, 2), hops[n], y * HOP_SIZE, 1, x)


@kernel
def _merge_hops(n: int, y: int, x: int, hops: Array, top: int, output: Array) -> None:
    store(output[n], top + y, x, gather(hops[n], y * HOP_SIZE + (get_columns(x) & (HOP_SIZE - 1)), get_columns(x) >> 3))


def _filter_strip(signal: Array, orientation_field: Array, first_hop: int, hop_count: int, output: Array) -> None:
    """Write `hop_count` times HOP_SIZE rows of `output`. They are covered by one more row of windows."""
    count, _, width = signal.shape
    columns = LANES * ceil_divide(ceil_divide(width, HOP_SIZE) + 1, LANES)
    analysis, synthesis = _ANALYSIS.to_device(signal), _SYNTHESIS.to_device(signal)
    input_grid, window_grid = (count, (hop_count + 2) * HOP_SIZE, columns), (count, hop_count + 1, columns)
    hops, rows = (empty(signal, (count, input_grid[1] * size, columns)) for size in (HOP_SIZE, WINDOW_SIZE))
    spectra = empty(signal, (count, window_grid[1] * WINDOW_SIZE * WINDOW_SIZE, columns))
    with fuse_launches():
        _split_hops(input_grid, signal, (first_hop - 1) * HOP_SIZE, hops)
        _analyze_rows(input_grid, hops, analysis, rows)
    with fuse_launches():
        _analyze_columns(window_grid, rows, analysis, spectra)
        _filter_spectra(window_grid, spectra, orientation_field, first_hop)
    with fuse_launches():
        _synthesize_columns((count, hop_count, columns), spectra, synthesis, rows)
        _synthesize_rows((count, hop_count * HOP_SIZE, columns), rows, synthesis, hops)
        _merge_hops((count, hop_count * HOP_SIZE, width), hops, first_hop * HOP_SIZE, output)


def apply_stft_filter(signal: Array, field: RidgeField) -> Array:
    output, hop_count = empty(signal, signal.shape), ceil_divide(signal.shape[1], HOP_SIZE)
    step = ceil_divide(WINDOWS_PER_STRIP, ceil_divide(signal.shape[2], HOP_SIZE) + 1)
    for first_hop in range(0, hop_count, step):
        _filter_strip(signal, field.orientation_field, first_hop, min(step, hop_count - first_hop), output)
    return output
