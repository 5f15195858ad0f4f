"""Short-time Fourier transform of a window around each block, evaluated only in the ridge passband."""

from dataclasses import dataclass

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, Table, empty, kernel
from fpfilters.backend.primitives import (
    LANES,
    ZERO,
    Neighborhood,
    Vector,
    floor_to_int32,
    get_neighborhood,
    get_strided_neighborhood,
    load_offset,
    minimum,
    store,
)
from fpfilters.ridges.grids import HALF_RES_BLOCK_SIZE

WINDOW_SIZE = 16
"""Side of the window in half-resolution pixels, which is also the unit of WINDOW_SIGMA."""
WINDOW_SIGMA = 6.0
DFT_SIZE = 20
"""Size to which the window is zero-padded. A coarser frequency grid biases the estimates toward its bins."""
PASSBAND = (0.7, 2.5)
"""Wavenumbers in radians per half-resolution pixel: periods from 18 to 5 pixels at 500 dpi."""
ROW_SCALE, POWER_SCALE = 4096.0, 16384.0
"""Fixed-point scales of the row transforms and the spectra. They are the pipeline's largest arrays, so they are int16.

The normalized signal, and with it a row transform, is within +-6.4. A clean sinusoid has power 1.
"""
SPARSE_STEP = 2
"""In blocks. Adjacent windows overlap by three quarters, so every second one still covers the image."""

HALF_WINDOW_SIZE = WINDOW_SIZE // 2
WINDOW_OFFSET_RANGE = (HALF_RES_BLOCK_SIZE // 2 - HALF_WINDOW_SIZE, HALF_RES_BLOCK_SIZE // 2 + HALF_WINDOW_SIZE - 1)
"""Offsets of a block's window from the block's first half-resolution pixel."""
FREQUENCY_COUNT = int(PASSBAND[1] * DFT_SIZE / (2 * np.pi)) + 1


def _compute_dft_basis() -> Table:
    """Return (FREQUENCY_COUNT, 2, HALF_WINDOW_SIZE): the windowed cosine and sine, from the window center outward."""
    offsets = np.arange(HALF_WINDOW_SIZE) + 0.5
    window = np.exp(-0.5 * (offsets / WINDOW_SIGMA) ** 2)
    phases = 2 * np.pi / DFT_SIZE * np.outer(np.arange(FREQUENCY_COUNT), offsets)
    return Table(np.stack([np.cos(phases), np.sin(phases)], axis=1) * window / (2 * window.sum()))


def _enumerate_bins() -> tuple[Table, np.ndarray, np.ndarray]:
    """Return the bin index of each (kx, ky, sign of ky), or -1 if unused, and each bin's wavenumber and angle."""
    x_index, y_index, sign = np.meshgrid(np.arange(FREQUENCY_COUNT), np.arange(FREQUENCY_COUNT), (1, -1), indexing="ij")
    kx, ky = 2 * np.pi / DFT_SIZE * x_index, 2 * np.pi / DFT_SIZE * y_index * sign
    wavenumber, angle = np.hypot(kx, ky), np.arctan2(ky, kx)
    # The spectrum of a real signal is symmetric, so one half plane suffices.
    used = (wavenumber > PASSBAND[0]) & (wavenumber < PASSBAND[1]) & ((sign > 0) | (x_index * y_index > 0))
    bin_indices = np.where(used, np.cumsum(used).reshape(used.shape) - 1, -1)
    return Table(bin_indices, np.int32), wavenumber[used], angle[used]


_DFT_BASIS = _compute_dft_basis()
_BIN_INDICES, BIN_WAVENUMBERS, BIN_ANGLES = _enumerate_bins()
BIN_COUNT = len(BIN_WAVENUMBERS)

FoldedWindow = tuple[tuple[Vector, Vector], ...]


def _fold_pair(neighborhood: Neighborhood, offset: int, dy: int, dx: int) -> tuple[Vector, Vector]:
    after, before = HALF_RES_BLOCK_SIZE // 2 + offset, HALF_RES_BLOCK_SIZE // 2 - 1 - offset
    a, b = load_offset(neighborhood, after * dy, after * dx), load_offset(neighborhood, before * dy, before * dx)
    return a + b, a - b


def _fold_window(neighborhood: Neighborhood, dy: int, dx: int) -> FoldedWindow:
    """Return the sums and differences of pixels mirrored about the window center, along the unit vector (dy, dx)."""
    # Unrolled, because only a tuple with constant indices stays in registers.
    return (
        _fold_pair(neighborhood, 0, dy, dx), _fold_pair(neighborhood, 1, dy, dx), _fold_pair(neighborhood, 2, dy, dx),
        _fold_pair(neighborhood, 3, dy, dx), _fold_pair(neighborhood, 4, dy, dx), _fold_pair(neighborhood, 5, dy, dx),
        _fold_pair(neighborhood, 6, dy, dx), _fold_pair(neighborhood, 7, dy, dx),
    )  # fmt: skip


def _fold_column(plane: Array, y: int, x: int) -> FoldedWindow:
    return _fold_window(get_neighborhood(plane, HALF_RES_BLOCK_SIZE * y, x, WINDOW_OFFSET_RANGE, (0, 0), ZERO), 1, 0)


def _project_window(folded: FoldedWindow, basis: Array, parity: int) -> Vector:
    """Project the sums onto the cosine (`parity` 0), or the differences onto the sine (`parity` 1)."""
    return (
        basis[parity, 0] * folded[0][parity] + basis[parity, 1] * folded[1][parity]
        + basis[parity, 2] * folded[2][parity] + basis[parity, 3] * folded[3][parity]
        + basis[parity, 4] * folded[4][parity] + basis[parity, 5] * folded[5][parity]
        + basis[parity, 6] * folded[6][parity] + basis[parity, 7] * folded[7][parity]
    )  # fmt: skip


def _transform_window(folded: FoldedWindow, basis: Array) -> tuple[Vector, Vector]:
    return _project_window(folded, basis, 0), _project_window(folded, basis, 1)


@kernel
def _transform_rows(n: int, y: int, x: int, signal: Array, basis: Array, output: Array) -> None:
    folded = _fold_window(
        get_strided_neighborhood(signal[n], y, x, (0, 0), WINDOW_OFFSET_RANGE, ZERO, HALF_RES_BLOCK_SIZE), 0, 1
    )
    for x_index in range(FREQUENCY_COUNT):
        even, odd = _transform_window(folded, basis[x_index])
        store(output[n, 2 * x_index], y, x, floor_to_int32(ROW_SCALE * even + 0.5))
        store(output[n, 2 * x_index + 1], y, x, floor_to_int32(ROW_SCALE * odd + 0.5))


def _quantize_power(real: Vector, imaginary: Vector) -> Vector:
    return minimum((2.0 * POWER_SCALE / (ROW_SCALE * ROW_SCALE)) * (real * real + imaginary * imaginary) + 0.5, 32767.0)


@kernel
def _transform_columns(
    plane: int, y: int, x: int, rows: Array, basis: Array, bin_indices: Array, output: Array
) -> None:
    """The grid has one plane per image and horizontal frequency."""
    n, x_index = plane // FREQUENCY_COUNT, plane % FREQUENCY_COUNT
    evens, odds = _fold_column(rows[n, 2 * x_index], y, x), _fold_column(rows[n, 2 * x_index + 1], y, x)
    for y_index in range(FREQUENCY_COUNT):
        positive_bin, negative_bin = bin_indices[x_index, y_index, 0], bin_indices[x_index, y_index, 1]
        if positive_bin >= 0:
            even_even, even_odd = _transform_window(evens, basis[y_index])
            odd_even, odd_odd = _transform_window(odds, basis[y_index])
            store(output[n, y], positive_bin, x, _quantize_power(even_even - odd_odd, odd_even + even_odd))
            if negative_bin >= 0:
                store(output[n, y], negative_bin, x, _quantize_power(even_even + odd_odd, odd_even - even_odd))


@dataclass(frozen=True)
class LocalSpectra:
    grid: tuple[int, ...]
    powers: Array
    """(N, rows, BIN_COUNT, columns rounded up to a multiple of LANES) int16, multiplied by POWER_SCALE."""


def transform_rows(signal: Array) -> Array:
    """Apply the horizontal pass of the transform to the (N, h, w) `NormalizedImage.signal`."""
    count, height, width = signal.shape
    column_count = ceil_divide(width, HALF_RES_BLOCK_SIZE)
    rows = empty(signal, (count, 2 * FREQUENCY_COUNT, height, ceil_divide(column_count, LANES) * LANES), np.int16)
    _transform_rows((count, height, column_count), signal, _DFT_BASIS.to_device(signal), rows)
    return rows


def transform_columns(rows: Array, block_shape: tuple[int, ...]) -> LocalSpectra:
    """Apply the vertical pass to the result of `transform_rows`. `block_shape` is (N, rows, columns)."""
    powers = empty(rows, (*block_shape[:2], BIN_COUNT, rows.shape[3]), np.int16)
    grid = (len(rows) * FREQUENCY_COUNT, *block_shape[1:])
    _transform_columns(grid, rows, _DFT_BASIS.to_device(rows), _BIN_INDICES.to_device(rows), powers)
    return LocalSpectra(block_shape, powers)


@kernel
def _copy_spectra(n: int, y: int, x: int, powers: Array, output: Array) -> None:
    source = get_strided_neighborhood(powers[n, SPARSE_STEP * y], 0, x, (0, BIN_COUNT - 1), (0, 0), ZERO, SPARSE_STEP)
    for index in range(BIN_COUNT):
        store(output[n, y], index, x, load_offset(source, index, 0))


def subsample_spectra(spectra: LocalSpectra) -> Array:
    """Return the `powers` of every SPARSE_STEP-th block row and column, which are small enough to retain."""
    count, (rows, columns) = spectra.grid[0], (ceil_divide(side, SPARSE_STEP) for side in spectra.grid[1:])
    output = empty(spectra.powers, (count, rows, BIN_COUNT, ceil_divide(columns, LANES) * LANES), np.int16)
    _copy_spectra((count, rows, columns), spectra.powers, output)
    return output
