"""Cores and deltas, as the zeros of the doubled-angle orientation field. Their Poincare index is +1/2 and -1/2."""

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import PI, cos_sin
from fpfilters.backend.primitives import Vector, any_lane, load, load_nearest, minimum, store, to_float32, where
from fpfilters.imaging.interpolation import gather_corners, sample_bilinear
from fpfilters.minutiae.compaction import COLUMN, ROW, WORD_BITS, allocate_bitmap, is_slot_used, list_points
from fpfilters.minutiae.zeros import Corners, compute_winding_number, count_crossing, locate_zero
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.spectral_voting import COS2, SIN2
from fpfilters.segmentation.mask import FOREGROUND_THRESHOLD

CIRCLE_RADIUS, CIRCLE_SAMPLE_COUNT = 2.5, 12
"""In blocks. The circle around a point must confirm its index, which rejects the pairs that noise produces."""
CIRCLE_STEP = 2 * PI / CIRCLE_SAMPLE_COUNT

X, Y, INDEX_SIGN = range(3)
"""Rows of the result. INDEX_SIGN is 1 for a core, -1 for a delta, and 0 for a rejected point."""


def _load_corners(plane: Array, y: int, x: int) -> Corners:
    return (
        load_nearest(plane, y, x),
        load_nearest(plane, y, x + 1),
        load_nearest(plane, y + 1, x),
        load_nearest(plane, y + 1, x + 1),
    )


@kernel
def _flag_singular_blocks(n: int, y: int, x: int, orientation_field: Array, probability: Array, bitmap: Array) -> None:
    word = 0.0
    for bit in range(WORD_BITS):
        row = WORD_BITS * y + bit
        cos2, sin2 = (
            _load_corners(orientation_field[n, COS2], row, x),
            _load_corners(orientation_field[n, SIN2], row, x),
        )
        is_flagged = (load(probability[n], row, x) > FOREGROUND_THRESHOLD) & (compute_winding_number(cos2, sin2) != 0.0)
        word += where(is_flagged, to_float32(1 << bit), 0.0)
    store(bitmap[n], y, x, word)


def _sample_circle(plane: Array, y: Vector, x: Vector, step: int) -> Vector:
    cos, sin = cos_sin(to_float32(step) * CIRCLE_STEP - PI)
    return sample_bilinear(plane, y + CIRCLE_RADIUS * sin, x + CIRCLE_RADIUS * cos)


@kernel
def _measure_singular_points(
    n: int,
    y: int,
    x: int,
    positions: Array,
    counts: Array,
    orientation_field: Array,
    probability: Array,
    y_scale: float,
    x_scale: float,
    table: Array,
) -> None:
    is_used, center_y, center_x, index_sign = is_slot_used(counts, n, x), 0.0, 0.0, 0.0
    if any_lane(is_used):
        row, column = (
            where(is_used, load(positions[n], ROW, x), 0.0),
            where(is_used, load(positions[n], COLUMN, x), 0.0),
        )
        cos2, sin2 = orientation_field[n, COS2], orientation_field[n, SIN2]
        real, imag = gather_corners(cos2, row, column)[0], gather_corners(sin2, row, column)[0]
        y_fraction, x_fraction = locate_zero(real, imag)
        center_y, center_x, index_sign = row + y_fraction, column + x_fraction, compute_winding_number(real, imag)
        circle_winding, min_probability = 0.0, 1.0
        start_real, start_imag = (
            _sample_circle(cos2, center_y, center_x, 0),
            _sample_circle(sin2, center_y, center_x, 0),
        )
        for step in range(CIRCLE_SAMPLE_COUNT - 1, -1, -1):
            end_real = _sample_circle(cos2, center_y, center_x, step)
            end_imag = _sample_circle(sin2, center_y, center_x, step)
            circle_winding -= count_crossing(start_real, start_imag, end_real, end_imag)
            min_probability = minimum(min_probability, _sample_circle(probability[n], center_y, center_x, step))
            start_real, start_imag = end_real, end_imag
        is_confirmed = (circle_winding * index_sign > 0.0) & (min_probability > FOREGROUND_THRESHOLD)
        index_sign = where(is_confirmed, index_sign, 0.0)
    store(table[n], X, x, where(is_used, (center_x + 0.5) * x_scale - 0.5, 0.0))
    store(table[n], Y, x, where(is_used, (center_y + 0.5) * y_scale - 0.5, 0.0))
    store(table[n], INDEX_SIGN, x, where(is_used, index_sign, 0.0))


def find_singular_points(field: RidgeField, block_size: tuple[float, float], capacity: int) -> tuple[Array, Array]:
    """Return an (N, 3, capacity) table and the counts of `PointList`. `block_size` is (y, x) in output pixels."""
    orientation_field, probability = field.orientation_field, field.foreground_probability
    count, bitmap = len(probability), allocate_bitmap(probability, probability.shape)
    _flag_singular_blocks(bitmap.shape, orientation_field, probability, bitmap)
    points, table = list_points(bitmap, capacity), empty(probability, (count, 3, capacity))
    _measure_singular_points((count, 1, capacity), *points, orientation_field, probability, *block_size, table)
    return table, points.counts
