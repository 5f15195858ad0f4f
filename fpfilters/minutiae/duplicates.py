"""Suppression of candidates that the classifier corrected to the position and direction of a more confident one."""

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import PI
from fpfilters.backend.primitives import any_lane, get_columns, load, minimum, store, to_float32, where
from fpfilters.minutiae.candidates import Candidates
from fpfilters.minutiae.candidates import X as CANDIDATE_X
from fpfilters.minutiae.compaction import is_slot_used
from fpfilters.minutiae.template import CONFIDENCE, DIRECTION, X, Y

SEARCH_RADIUS = 8.0
"""Along x, in half-resolution pixels. It exceeds the corrections of two candidates."""


@kernel
def _suppress_duplicates(
    n: int, y: int, x: int, candidates: Array, counts: Array, table: Array, max_distance: float, output: Array
) -> None:
    is_used, count = is_slot_used(counts, n, x), minimum(counts[n], to_float32(table.shape[2]))
    confidence = result = load(table[n], CONFIDENCE, x)
    for sign in range(-1, 2, 2):
        for distance in range(1, table.shape[2]):
            other = x + sign * distance
            slot = to_float32(get_columns(other))
            # The slots are sorted by CANDIDATE_X, to within one pixel.
            is_near = abs(load(candidates[n], CANDIDATE_X, other) - load(candidates[n], CANDIDATE_X, x)) < SEARCH_RADIUS
            is_near &= is_used & (slot >= 0.0) & (slot < count)
            if not any_lane(is_near):
                break
            dx, dy = load(table[n], X, other) - load(table[n], X, x), load(table[n], Y, other) - load(table[n], Y, x)
            angle = abs(load(table[n], DIRECTION, other) - load(table[n], DIRECTION, x))
            is_duplicate = (dx * dx + dy * dy < max_distance * max_distance) & (abs(angle - PI) > 0.5 * PI)
            other_confidence = load(table[n], CONFIDENCE, other)
            is_weaker = confidence <= other_confidence if sign < 0 else confidence < other_confidence
            result = where(is_near & is_duplicate & is_weaker, minimum(confidence, 0.0), result)
    for row in range(CONFIDENCE):
        store(output[n], row, x, load(table[n], row, x))
    store(output[n], CONFIDENCE, x, result)


def suppress_duplicates(table: Array, candidates: Candidates, max_distance: float) -> Array:
    """Return the (N, 5, capacity) `table`, with confidence 0 for the weaker of two minutiae that coincide.

    They coincide if they are within `max_distance` pixels of the table and 90 degrees.
    """
    output = empty(table, table.shape)
    _suppress_duplicates((len(table), 1, table.shape[2]), *candidates, table, max_distance, output)
    return output
