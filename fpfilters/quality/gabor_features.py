"""Olsen, Šmida and Busch's Gabor and Gabor-Shen features, from a bank of eight orientations.

Response magnitudes vary over several sigmas, so they are computed on every first, second or fourth row and column.
The columns of the input are split into that many phases, so that both passes of a filter load adjacent elements.
"""

import math
from functools import lru_cache

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, Table, empty, fuse_launches, kernel, scalar_kernel, zeros
from fpfilters.backend.math_functions import length
from fpfilters.backend.primitives import (
    LANES,
    NEAREST,
    ZERO,
    Neighborhood,
    Vector,
    gather,
    get_columns,
    get_neighborhood,
    get_strided_neighborhood,
    load,
    load_offset,
    maximum,
    sqrt,
    store,
    to_float32,
)
from fpfilters.imaging.gaussian import (
    ROW_GROUP_SIZE,
    blur_columns,
    convolve_row_group,
    get_gaussian_taps,
    get_row_group_grid,
    store_row_group,
)
from fpfilters.ridges.grids import BLOCK_SIZE

ORIENTATION_COUNT = 8
GABOR_FREQUENCY_AND_SIGMA = (0.1, 6.0)  # Cycles per pixel, and sigma in pixels.
SHEN_FREQUENCY_AND_SIGMA = (0.12, 4.0)
HIGH_PASS_SIGMA, MAGNITUDE_SIGMA = 1.0, 4.0
SHEN_BLOCK_SIZE = 30
BASE_ORIENTATION_COUNT = ORIENTATION_COUNT // 2 + 1
"""The orientations from 0 to 90 degrees. The others are their mirror images, and follow from the same sums."""
COS_X, SINE_X, COS_Y, SINE_Y = range(4)
STRIP_SAMPLES = 1 << 15
"""Samples of an image whose vertical responses are held at once, so that they fit in the cache."""
MARGIN_ROWS, MARGIN_COLUMNS = 2, 4
"""Blocks around the foreground that contribute to it: by the smoothing, and along x also by the horizontal pass."""

type Steps = tuple[int, int]
"""The distance between samples of the responses, along y and x: 1, 2 or 4 pixels."""


@lru_cache
def _get_separable_taps(frequency: float, sigma: float) -> Table:
    """Return, for each base orientation, the one-sided taps COS_X, SINE_X, COS_Y and SINE_Y."""
    offsets = np.arange(int(2.5 * sigma) + 1)
    # The center pixel is loaded twice.
    envelope = np.exp(-0.5 * (offsets / sigma) ** 2) * np.where(offsets == 0, 0.5, 1)
    angles = np.arange(BASE_ORIENTATION_COUNT)[:, None] * math.pi / ORIENTATION_COUNT
    phases = [2 * math.pi * frequency * offsets * projection(angles) for projection in (np.cos, np.sin)]
    return Table(np.stack([envelope * sinusoid(phase) for phase in phases for sinusoid in (np.cos, np.sin)], axis=1))


def _store_phases(neighborhood: Neighborhood, top: int, x: int, phases: Array) -> None:
    for phase in range(len(phases)):
        for row in range(ROW_GROUP_SIZE):
            store(phases[phase], top + row, x, load_offset(neighborhood, row, phase) * (1 / 255))


@kernel
def _deinterleave_columns(n: int, y: int, x: int, planes: Array, phases: Array) -> None:
    top, rows, columns = ROW_GROUP_SIZE * y, (0, ROW_GROUP_SIZE - 1), (0, phases.shape[1] - 1)
    if phases.shape[1] == 4:
        _store_phases(get_strided_neighborhood(planes[n], top, x, rows, columns, ZERO, 4), top, x, phases[n])
    elif phases.shape[1] == 2:
        _store_phases(get_strided_neighborhood(planes[n], top, x, rows, columns, ZERO, 2), top, x, phases[n])
    else:
        _store_phases(get_neighborhood(planes[n], top, x, rows, columns, ZERO), top, x, phases[n])


def _split_phases(planes: Array, step: int) -> Array:
    """Return (N, step, H, W / step, zero-padded to whole vectors): planes[..., phase::step] / 255 for each phase."""
    count, height, width = planes.shape
    phases = empty(planes, (count, step, height, LANES * ceil_divide(width, step * LANES)))
    _deinterleave_columns(get_row_group_grid((count, *phases.shape[2:])), planes, phases)
    return phases


@scalar_kernel
def _mark_background(n: int, y: int, x: int, probability: Array, vector_blocks: int, is_skipped: Array) -> None:
    max_probability, (_, rows, columns) = 0.0, probability.shape
    first_column, end_column = x * vector_blocks - MARGIN_COLUMNS, (x + 1) * vector_blocks + MARGIN_COLUMNS
    for row in range(max(y - MARGIN_ROWS, 0), min(y + MARGIN_ROWS + 1, rows)):
        for column in range(max(first_column, 0), min(end_column, columns)):
            max_probability = max(max_probability, probability[n, row, column])
    is_skipped[n, y, x] = to_float32(max_probability < 0.5)


def _find_skipped_vectors(phases: Array, probability: Array | None) -> Array:
    """Return (N, block rows, vectors): 1 where the responses do not affect the foreground of `probability`."""
    count, step, height, padded_width = phases.shape
    is_skipped = zeros(phases, (count, ceil_divide(height, BLOCK_SIZE), padded_width // LANES))
    if probability is not None:
        _mark_background(is_skipped.shape, probability, step * LANES // BLOCK_SIZE, is_skipped)
    return is_skipped


def _convolve_column(column: Neighborhood, taps: Array, tap_count: int, kind: int, sign: float) -> tuple[Vector, ...]:
    """Return the response to the taps `kind` of each base orientation. `sign` is -1 for antisymmetric taps."""
    a, b, c, d, e = 0.0, 0.0, 0.0, 0.0, 0.0
    for offset in range(tap_count):
        pair = load_offset(column, offset, 0) + sign * load_offset(column, -offset, 0)
        a += taps[0, kind, offset] * pair
        b += taps[1, kind, offset] * pair
        c += taps[2, kind, offset] * pair
        d += taps[3, kind, offset] * pair
        e += taps[4, kind, offset] * pair
    return a, b, c, d, e


def _store_responses(planes: Array, row: int, x: int, responses: tuple[Vector, ...]) -> None:
    """Store between margins of LANES zeros, which spare the horizontal pass its border handling."""
    for orientation in range(BASE_ORIENTATION_COUNT):
        store(planes[orientation], row, LANES + x, responses[orientation])
        if x < LANES:
            store(planes[orientation], row, x, 0.0)
            store(planes[orientation], row, planes.shape[2] - LANES + x, 0.0)


@kernel
def _filter_columns(
    n: int, y: int, x: int, phases: Array, taps: Array, is_skipped: Array, top: int, row_step: int, strip: Array
) -> None:
    row = (top + y) * row_step
    tap_count = 0 if is_skipped[n, row // BLOCK_SIZE, x // LANES] else taps.shape[2]
    radius = max(tap_count - 1, 0)
    for phase in range(phases.shape[1]):
        column = get_neighborhood(phases[n, phase], row, x, (-radius, radius), (0, 0), ZERO)
        _store_responses(strip[n, y, 0], phase, x, _convolve_column(column, taps, tap_count, COS_Y, 1.0))
        _store_responses(strip[n, y, 1], phase, x, _convolve_column(column, taps, tap_count, SINE_Y, -1.0))


def _load_column(phase_rows: Neighborhood, offset: int, log_step: int) -> Vector:
    return load_offset(phase_rows, offset & ((1 << log_step) - 1), offset >> log_step)


def _convolve_row(planes: Array, x: int, orientation: int, taps: Array, log_step: int) -> tuple[Vector, Vector]:
    """Return the response magnitudes of a base orientation and of its mirror image."""
    radius = taps.shape[1] - 1
    rows, columns = (0, (1 << log_step) - 1), (-radius >> log_step, radius >> log_step)
    evens = get_neighborhood(planes[0, orientation], 0, LANES + x, rows, columns, ZERO)
    odds = get_neighborhood(planes[1, orientation], 0, LANES + x, rows, columns, ZERO)
    cos_cos, cos_sine, sine_cos, sine_sine = 0.0, 0.0, 0.0, 0.0
    for offset in range(radius + 1):
        right, left = _load_column(evens, offset, log_step), _load_column(evens, -offset, log_step)
        cos_cos += taps[COS_X, offset] * (right + left)
        sine_cos += taps[SINE_X, offset] * (right - left)
        right, left = _load_column(odds, offset, log_step), _load_column(odds, -offset, log_step)
        cos_sine += taps[COS_X, offset] * (right + left)
        sine_sine += taps[SINE_X, offset] * (right - left)
    return length(cos_cos - sine_sine, sine_cos + cos_sine), length(cos_cos + sine_sine, sine_cos - cos_sine)


@kernel
def _filter_rows(
    n: int,
    y: int,
    x: int,
    strip: Array,
    taps: Array,
    is_skipped: Array,
    top: int,
    row_step: int,
    log_step: int,
    output: Array,
) -> None:
    for orientation in range(BASE_ORIENTATION_COUNT):
        magnitude, mirrored = 0.0, 0.0
        if not is_skipped[n, (top + y) * row_step // BLOCK_SIZE, x // LANES]:
            magnitude, mirrored = _convolve_row(strip[n, y], x, orientation, taps[orientation], log_step)
        store(output[n, -orientation % ORIENTATION_COUNT], top + y, x, mirrored)
        store(output[n, orientation], top + y, x, magnitude)


def _compute_magnitudes(
    phases: Array, grid: tuple[int, ...], row_step: int, table: Table, probability: Array | None
) -> Array:
    """Return the magnitudes of the complex responses at the (N, h, w) samples `grid`, as (N, orientations, h, w)."""
    (count, column_step, _, padded_width), (_, height, width) = phases.shape, grid
    strip_height, taps = min(ceil_divide(STRIP_SAMPLES, column_step * padded_width), height), table.to_device(phases)
    strip = empty(phases, (count, strip_height, 2, BASE_ORIENTATION_COUNT, column_step, padded_width + 2 * LANES))
    output = empty(phases, (count, ORIENTATION_COUNT, height, width))
    is_skipped, log_step = _find_skipped_vectors(phases, probability), column_step.bit_length() - 1
    for top in range(0, height, strip_height):
        row_count = min(strip_height, height - top)
        with fuse_launches():
            _filter_columns((count, row_count, padded_width), phases, taps, is_skipped, top, row_step, strip)
            _filter_rows((count, row_count, width), strip, taps, is_skipped, top, row_step, log_step, output)
    return output


@kernel
def _blur_rows_and_compute_std(n: int, y: int, x: int, magnitudes: Array, taps: Array, output: Array) -> None:
    total, square_sum, radius = 0.0, 0.0, len(taps) - 1
    for orientation in range(ORIENTATION_COUNT):
        row = get_neighborhood(
            magnitudes[n * ORIENTATION_COUNT + orientation], y, x, (0, 0), (-radius, radius), NEAREST
        )
        smoothed = taps[0] * load_offset(row, 0, 0)
        for offset in range(1, radius + 1):
            smoothed += taps[offset] * (load_offset(row, 0, -offset) + load_offset(row, 0, offset))
        total += smoothed
        square_sum += smoothed * smoothed
    store(output[n], y, x, sqrt(maximum(square_sum - total * total * (1 / 8), 0.0) * (1 / 7)))


@kernel
def _blur_image_columns(n: int, y: int, x: int, images: Array, taps: Array, output: Array) -> None:
    top = ROW_GROUP_SIZE * y
    store_row_group(output[n], top, x, convolve_row_group(images[n], top, x, taps, len(taps) - 1, 1, 0))


@kernel
def _subtract_row_blur(n: int, y: int, x: int, images: Array, blurred: Array, taps: Array, output: Array) -> None:
    top = ROW_GROUP_SIZE * y
    rows = convolve_row_group(blurred[n], top, x, taps, len(taps) - 1, 0, 1)
    for row in range(ROW_GROUP_SIZE):
        store(output[n], top + row, x, load(images[n], top + row, x) - rows[row])


def _split_high_pass(images: Array, step: int) -> Array:
    grid, taps = get_row_group_grid(images.shape), get_gaussian_taps(HIGH_PASS_SIGMA).to_device(images)
    blurred, high_pass = empty(images, images.shape), empty(images, images.shape)
    with fuse_launches():
        _blur_image_columns(grid, images, taps, blurred)
        _subtract_row_blur(grid, images, blurred, taps, high_pass)
        return _split_phases(high_pass, step)


def _get_sample_grid(images: Array, steps: Steps) -> tuple[int, int, int]:
    return len(images), ceil_divide(images.shape[1], steps[0]), ceil_divide(images.shape[2], steps[1])


def compute_gabor_map(images: Array, step: int, probability: Array | None = None) -> Array:
    """Return (N, H / step, W / step): the standard deviation of the smoothed magnitudes over the orientations.

    With the block map `probability`, only the values in its foreground are valid.
    """
    grid, taps = _get_sample_grid(images, (step, step)), _get_separable_taps(*GABOR_FREQUENCY_AND_SIGMA)
    magnitudes = _compute_magnitudes(_split_high_pass(images, step), grid, step, taps, probability)
    sigma, output = MAGNITUDE_SIGMA / step, empty(images, grid)
    with fuse_launches():
        blurred = blur_columns(magnitudes.reshape(-1, *grid[1:]), sigma)
        _blur_rows_and_compute_std(grid, blurred, get_gaussian_taps(sigma).to_device(images), output)
    return output


def _get_first_sample(block: int, log_step: int) -> int:
    return (block * SHEN_BLOCK_SIZE + (1 << log_step) - 1) >> log_step


@kernel
def _sum_strip(n: int, y: int, x: int, magnitudes: Array, log_step: int, strip_sums: Array) -> None:
    count, total, square_sum = 0.0, 0.0, 0.0
    for row in range(_get_first_sample(y, log_step), min(_get_first_sample(y + 1, log_step), magnitudes.shape[2])):
        count += to_float32(ORIENTATION_COUNT)
        for orientation in range(ORIENTATION_COUNT):
            magnitude = load(magnitudes[n, orientation], row, x)
            total += magnitude
            square_sum += magnitude * magnitude
    store(strip_sums[n, 0], y, x, total)
    store(strip_sums[n, 1], y, x, square_sum)
    store(strip_sums[n, 2], y, x, count)


@kernel
def _compute_block_std(n: int, y: int, x: int, strip_sums: Array, log_step: int, output: Array) -> None:
    first, end = _get_first_sample(get_columns(x), log_step), _get_first_sample(get_columns(x) + 1, log_step)
    count, total, square_sum = 0.0, 0.0, 0.0
    for offset in range(_get_first_sample(1, log_step)):
        column = first + offset
        inside = to_float32((column < end) & (column < strip_sums.shape[3]))
        count += inside * strip_sums[n, 2, y, 0]
        total += inside * gather(strip_sums[n, 0], y, column)
        square_sum += inside * gather(strip_sums[n, 1], y, column)
    count = maximum(count, 2.0)
    store(output[n], y, x, sqrt(maximum(square_sum - total * total / count, 0.0) / (count - 1.0)))


def compute_gabor_shen_map(images: Array, steps: Steps, probability: Array | None = None) -> Array:
    """Return the standard deviation of the magnitudes over samples and orientations, per 30 x 30 or partial block.

    `probability` is as for `compute_gabor_map`.
    """
    grid, taps = _get_sample_grid(images, steps), _get_separable_taps(*SHEN_FREQUENCY_AND_SIGMA)
    count, magnitudes = (
        len(images),
        _compute_magnitudes(_split_phases(images, steps[1]), grid, steps[0], taps, probability),
    )
    output = empty(images, _get_sample_grid(images, (SHEN_BLOCK_SIZE, SHEN_BLOCK_SIZE)))
    strip_sums = empty(images, (count, 3, output.shape[1], grid[2]))
    with fuse_launches():
        _sum_strip((count, *strip_sums.shape[2:]), magnitudes, steps[0].bit_length() - 1, strip_sums)
        _compute_block_std(output.shape, strip_sums, steps[1].bit_length() - 1, output)
    return output
