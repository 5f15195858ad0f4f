"""The primitives that kernels are written in.

A kernel computes on vectors. On the CPU a vector is a SIMD register that holds the values of LANES adjacent columns.
On CUDA it is one value, and adjacent threads are the lanes. The functions here define what one lane computes. CUDA
compiles them directly, and `simd.py` and `simd_memory.py` implement them for the CPU.

Vectors support arithmetic, comparisons, `abs`, `&`, `|` and shifts, and broadcast with scalars. An `if` requires a
scalar condition: use `where` or `any_lane` for vectors. A plane is a C-contiguous 2-D array of uint8, int16, int32 or
float32. Coordinates outside a plane are always valid.

Indices are converted to int32, because 64-bit arithmetic takes twice as many instructions on a GPU.
"""

import math
from typing import Any

from numpy import float32, int32

from fpfilters.backend.arrays import Array

LANES = 16

# A vector has the static type of one lane.
type Vector = float
type IntVector = int
type BoolVector = bool

type Neighborhood = tuple[Array, int, int, int]
"""Opaque. Read it with `load_offset`."""
type OffsetRange = tuple[int, int]
"""The minimum and the maximum offset along an axis."""

ZERO, NEAREST = range(2)
"""Border modes: the values of a neighborhood outside its plane."""


def _wrap_to_int32(value: int) -> Any:
    return int32(value)


def _clamp_index(index: int, size: int) -> int:
    return min(max(_wrap_to_int32(index), _wrap_to_int32(0)), _wrap_to_int32(size - 1))


def _is_inside(plane: Array, y: int, x: int) -> bool:
    row, column = _wrap_to_int32(y), _wrap_to_int32(x)
    is_row_inside = (row >= 0) & (row < _wrap_to_int32(plane.shape[0]))
    return is_row_inside & ((column >= 0) & (column < _wrap_to_int32(plane.shape[1])))


def get_columns(x: int) -> IntVector:
    """Return the column index of each lane of the vector that starts at column `x`."""
    return _wrap_to_int32(x)


def load(plane: Array, y: int, x: int) -> Vector:
    """Load as float32, with 0 outside the plane."""
    return to_float32(plane.flat[y * plane.shape[1] + x]) if _is_inside(plane, y, x) else 0.0


def load_nearest(plane: Array, y: int, x: int) -> Vector:
    """Load as float32, with the nearest element outside the plane."""
    height, width = plane.shape
    return to_float32(plane.flat[_wrap_to_int32(_clamp_index(y, height) * width + _clamp_index(x, width))])


def load_adjacent(plane: Array, y: int, x: int, factor: int) -> tuple[Vector, Vector]:
    """From a plane `factor` times coarser, `load_nearest` the elements whose centers are left and right of `x`.

    `x` is the kernel's own column, and `factor` a constant that divides LANES.
    """
    right = (x + factor // 2) // factor
    return load_nearest(plane, y, right - 1), load_nearest(plane, y, right)


def get_neighborhood(
    plane: Array, y: int, x: int, rows: OffsetRange, columns: OffsetRange, border: int
) -> Neighborhood:
    """Return the neighborhood of (y, x). The CPU checks the bounds once for all `load_offset` calls on it.

    `border` is the constant ZERO or NEAREST. A neighborhood is valid only until the calling function returns.
    """
    return plane, y, x, border


def get_strided_neighborhood(
    plane: Array, y: int, x: int, rows: OffsetRange, columns: OffsetRange, border: int, step: int
) -> Neighborhood:
    """Return the neighborhood of (y, x * step) in a finer plane. `step` is a constant."""
    return plane, y, x * step, border


def get_repeated_neighborhood(
    plane: Array, y: int, x: int, rows: OffsetRange, columns: OffsetRange, border: int, factor: int
) -> Neighborhood:
    """Return the neighborhood of (y, x // factor) in a coarser plane. `x` and `factor` are as for `load_adjacent`."""
    return plane, y, x // factor, border


def load_offset(neighborhood: Neighborhood, dy: int, dx: int) -> Vector:
    """Load as float32. The offsets must be within the neighborhood's ranges, which only NUMBA_BOUNDSCHECK verifies."""
    plane, y, x, border = neighborhood
    return load_nearest(plane, y + dy, x + dx) if border == NEAREST else load(plane, y + dy, x + dx)


def gather(plane: Array, y: IntVector, x: IntVector) -> Vector:
    """`load_nearest` with separate coordinates per lane. It is about 20 times slower than `load` on the CPU."""
    return load_nearest(plane, y, x)


def lookup(table: Array, index: IntVector) -> Any:
    """Return entries of a 1-D int32 or float32 table, in the table's type. `index` is clamped."""
    return table[_clamp_index(index, table.shape[0])]


def store(plane: Array, y: int, x: int, value: Vector) -> None:
    """Store the lanes that are inside the plane. For an integer plane, `value` is truncated and must be in range."""
    if _is_inside(plane, y, x):
        plane.flat[y * plane.shape[1] + x] = value


def scatter_add(counts: Array, index: IntVector, amount: IntVector) -> None:
    """Add each lane's `amount` to an entry of the 1-D int32 array `counts`. `index` is clamped.

    It is atomic on CUDA only. The CPU distributes grid rows among threads, so two rows must not share an entry.
    """
    counts[_clamp_index(index, counts.shape[0])] += amount


def where[Value: float](condition: BoolVector, if_true: Value, if_false: Value) -> Value:
    return if_true if condition else if_false


def any_lane(condition: BoolVector) -> bool:
    """Return whether any lane is true. Use it only to skip work whose result a false lane would discard."""
    return condition


def minimum[Value: float](a: Value, b: Value) -> Value:
    return a if a < b else b


def maximum[Value: float](a: Value, b: Value) -> Value:
    return a if a > b else b


def sqrt(value: Vector) -> Vector:
    return to_float32(math.sqrt(value))


def to_float32(value: Any) -> Vector:
    """Convert an integer or a bool. Without this, the product of an integer and a float is float64 on CUDA."""
    return float32(value)  # type: ignore[return-value]


def floor_to_int32(value: Vector) -> IntVector:
    return _wrap_to_int32(math.floor(value))
