"""Removal of small connected components that touch the image border.

The sensor edge and the residue near it resemble ridges locally, and differ only in position and size.
"""

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, empty, fuse_launches, scalar_kernel
from fpfilters.imaging.reductions import sum_planes

MAX_COMPONENT_WEIGHT, MAX_COMPONENT_FRACTION = 100.0, 0.04
"""A component is removed if its weight is below both 100 blocks (4 x 4 mm) and 4% of the image's total weight."""
MAX_COMPONENT_BLOCKS = 800
"""A component of at least this many blocks is kept regardless of its weight, since it may be a faint finger."""

# Components are filled by horizontal runs, not by blocks, because the fill is sequential, which is slow on a GPU.
START, END, LABEL = range(3)
"""Fields of a run. END is exclusive. LABEL is 0 until a fill reaches the run."""


@scalar_kernel
def _encode_runs(
    n: int, y: int, x: int, foreground: Array, weights: Array, runs: Array, run_weights: Array, run_counts: Array
) -> None:
    count, length, weight, width = 0, 0, 0.0, foreground.shape[2]
    for column in range(width + 1):
        if column < width and foreground[n, y, column] > 0.0:
            length += 1
            weight += weights[n, y, column]
        elif length:
            runs[n, y, count, START], runs[n, y, count, END], runs[n, y, count, LABEL] = column - length, column, 0
            run_weights[n, y, count] = weight
            count, length, weight = count + 1, 0, 0.0
    run_counts[n, y] = count


def _find_first_run_after(runs: Array, count: int, column: int) -> int:
    """Return the index of the first of one row's `count` runs that ends after `column`, by bisection."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if runs[middle, END] > column:
            high = middle
        else:
            low = middle + 1
    return low


def _fill_component(runs: Array, run_weights: Array, run_counts: Array, queue: Array, weight_limit: float) -> int:
    """Flood-fill the 4-connected component of the run (row, index) in `queue[0]`, and stop at the first limit.

    Returns the number of its runs, which are then in `queue`, or 0 if it reaches a limit.
    """
    label = queue[0, 0] * runs.shape[1] + queue[0, 1] + 1
    runs[queue[0, 0], queue[0, 1], LABEL] = label
    head, tail, block_count, weight = 0, 1, 0, 0.0
    while head < tail:
        row, index = queue[head, 0], queue[head, 1]
        start, end = runs[row, index, START], runs[row, index, END]
        head, block_count, weight = head + 1, block_count + end - start, weight + run_weights[row, index]
        if weight >= weight_limit or block_count >= MAX_COMPONENT_BLOCKS:
            return 0
        for y in range(row - 1 if row else 1, min(row + 2, len(runs)), 2):
            neighbor = _find_first_run_after(runs[y], run_counts[y], start)
            while neighbor < run_counts[y] and runs[y, neighbor, START] < end:
                if runs[y, neighbor, LABEL] != label:
                    # Another label means that an earlier fill reached a limit in this component.
                    if runs[y, neighbor, LABEL] != 0 or tail == MAX_COMPONENT_BLOCKS:
                        return 0
                    runs[y, neighbor, LABEL], queue[tail, 0], queue[tail, 1] = label, y, neighbor
                    tail += 1
                neighbor += 1
    return tail


@scalar_kernel
def _scan_border(
    n: int,
    y: int,
    x: int,
    foreground: Array,
    total_weights: Array,
    runs: Array,
    run_weights: Array,
    run_counts: Array,
    queue: Array,
) -> None:
    height, width = foreground.shape[1:]
    weight_limit = min(MAX_COMPONENT_WEIGHT, MAX_COMPONENT_FRACTION * total_weights[n])
    for row in range(height):
        for index in range(run_counts[n, row]):
            run = runs[n, row, index]
            if (row == 0 or row == height - 1 or run[START] == 0 or run[END] == width) and run[LABEL] == 0:
                queue[n, 0, 0], queue[n, 0, 1] = row, index
                for position in range(_fill_component(runs[n], run_weights[n], run_counts[n], queue[n], weight_limit)):
                    run_row, run_index = queue[n, position, 0], queue[n, position, 1]
                    for column in range(runs[n, run_row, run_index, START], runs[n, run_row, run_index, END]):
                        foreground[n, run_row, column] = 0.0


def remove_border_components(foreground: Array, weights: Array) -> None:
    """Set small border components to 0 in the block map `foreground`. `weights` is 1 for a block of good ridges."""
    count, height, width = foreground.shape
    shape = count, height, ceil_divide(width, 2)
    runs, run_weights = empty(foreground, (*shape, 3), np.int32), empty(foreground, shape)
    run_counts = empty(foreground, (count, height), np.int32)
    queue = empty(foreground, (count, MAX_COMPONENT_BLOCKS, 2), np.int32)
    with fuse_launches():
        _encode_runs((count, height, 1), foreground, weights, runs, run_weights, run_counts)
        _scan_border((count, 1, 1), foreground, sum_planes(weights), runs, run_weights, run_counts, queue)
