"""Ridge-valley uniformity (RVU): ratios of ridge to valley width along the ridge normal."""

from fpfilters.backend import Array, empty, kernel, zeros
from fpfilters.backend.primitives import (
    floor_to_int32,
    gather,
    get_columns,
    maximum,
    store,
    to_float32,
    where,
)
from fpfilters.quality.block_statistics import QUALITY_BLOCK_SIZE
from fpfilters.ridges.grids import BLOCK_SIZE, compute_normal_at_corner

RVU_BLOCK_SIZE = 2 * QUALITY_BLOCK_SIZE
RVU_ROW_COUNT = 16


@kernel
def _compute_profiles(
    n: int, y: int, x: int, images: Array, orientation_field: Array, foreground: Array, profiles: Array
) -> None:
    """Sum each foreground block along the ridges, into a profile of 32 values. One vector holds half a profile."""
    block = x // RVU_BLOCK_SIZE
    if 2 * y + 1 >= foreground.shape[1] or 2 * block + 1 >= foreground.shape[2]:
        return
    for quadrant in range(4):
        if foreground[n, 2 * y + (quadrant >> 1), 2 * block + (quadrant & 1)] == 0.0:
            return
    field_blocks = RVU_BLOCK_SIZE // BLOCK_SIZE
    nx, ny = compute_normal_at_corner(
        orientation_field[n],
        y * field_blocks + field_blocks // 2,
        (get_columns(x) >> 5) * field_blocks + field_blocks // 2,
    )
    normal_offset = to_float32(get_columns(x) & (RVU_BLOCK_SIZE - 1)) - 15.5
    center_x = to_float32(block * RVU_BLOCK_SIZE + QUALITY_BLOCK_SIZE) + normal_offset * nx
    center_y = to_float32(y * RVU_BLOCK_SIZE + QUALITY_BLOCK_SIZE) + normal_offset * ny
    total = 0.0
    for row in range(RVU_ROW_COUNT):
        tangent_offset = to_float32(row) - 7.5
        total += gather(
            images[n], floor_to_int32(center_y + tangent_offset * nx), floor_to_int32(center_x - tangent_offset * ny)
        )
    store(profiles[n], y, x, total)


@kernel
def _accumulate_width_ratios(n: int, y: int, x: int, profiles: Array, output: Array) -> None:
    """Store the count, sum and square sum of the ridge-to-valley width ratios. Each lane processes one block."""
    first = get_columns(x) * RVU_BLOCK_SIZE
    mean, slope = 0.0, 0.0
    for index in range(RVU_BLOCK_SIZE):
        value = gather(profiles[n], y, first + index)
        mean += value * (1 / 32)
        slope += value * (to_float32(index) - 15.5)
    # 2728 is the sum of (index - 15.5) ** 2.
    slope *= 1 / 2728
    was_ridge, run_length, previous_run_length, transition_count = 0.0, 0.0, 1.0, 0.0
    count, total, square_sum = 0.0, 0.0, 0.0
    for index in range(RVU_BLOCK_SIZE):
        is_ridge = to_float32(gather(profiles[n], y, first + index) < mean + slope * (to_float32(index) - 15.5))
        run_ended = (is_ridge != was_ridge) & (index > 0)
        is_valid = to_float32(run_ended & (transition_count >= 2.0))  # The first run is incomplete.
        ratio = where(was_ridge > 0.0, run_length / previous_run_length, previous_run_length / maximum(run_length, 1.0))
        count += is_valid
        total += is_valid * ratio
        square_sum += is_valid * ratio * ratio
        transition_count += to_float32(run_ended)
        previous_run_length, run_length = (
            where(run_ended, run_length, previous_run_length),
            where(run_ended, 1.0, run_length + 1.0),
        )
        was_ridge = is_ridge
    store(output[n, 0], y, x, count)
    store(output[n, 1], y, x, total)
    store(output[n, 2], y, x, square_sum)


def compute_width_ratio_moments(images: Array, orientation_field: Array, foreground: Array) -> Array:
    """Return (N, 3, rows, columns): count, sum and square sum of the width ratios in each 32 x 32 block."""
    count, rows, columns = len(images), max(foreground.shape[1] // 2, 1), max(foreground.shape[2] // 2, 1)
    profiles = zeros(images, (count, rows, columns * RVU_BLOCK_SIZE))
    _compute_profiles(profiles.shape, images, orientation_field, foreground, profiles)
    output = empty(images, (count, 3, rows, columns))
    _accumulate_width_ratios((count, rows, columns), profiles, output)
    return output
