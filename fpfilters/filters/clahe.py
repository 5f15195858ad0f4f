"""Contrast-limited adaptive histogram equalization (CLAHE), with the defaults of MATLAB's adapthisteq."""

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend import Array, empty, fuse_launches, kernel, scalar_kernel, zeros
from fpfilters.backend.primitives import (
    LANES,
    ZERO,
    IntVector,
    Vector,
    any_lane,
    floor_to_int32,
    gather,
    get_columns,
    get_neighborhood,
    load,
    load_offset,
    lookup,
    scatter_add,
    store,
    to_float32,
    where,
)
from fpfilters.imaging.interpolation import interpolate_linear

TILES_PER_AXIS = 8
LEVEL_COUNT = 256
CLIP_LIMIT = 0.01
# Level 255 has one bin per lane, because on a white background all lanes would contend for one counter.
BIN_COUNT = LEVEL_COUNT + LANES
ROWS_PER_CALL = 16
"""Rows processed by one call of `_interpolate_tiles`."""


def _reflect_index(index: IntVector, size: int) -> IntVector:
    return where(index < 0, -1 - index, where(index >= size, 2 * size - 1 - index, index))


def _add_run(bins: Array, first_bin: IntVector, x: int, level: IntVector, run_length: int) -> None:
    scatter_add(
        bins,
        first_bin + where(level == LEVEL_COUNT - 1, LEVEL_COUNT + (get_columns(x) & (LANES - 1)), level),
        run_length,
    )


@kernel
def _compute_tile_histograms(
    n: int, tile_row: int, x: int, images: Array, tile_height: int, tile_width: int, counts: Array
) -> None:
    plane, bins = images[n], counts[n, tile_row]
    height, width = plane.shape
    top, left = (TILES_PER_AXIS * tile_height - height) // 2, (TILES_PER_AXIS * tile_width - width) // 2
    first_bin = floor_to_int32((to_float32(get_columns(x)) + 0.5) / to_float32(tile_width)) * BIN_COUNT
    reflected_columns = _reflect_index(get_columns(x - left), width)
    inside = left <= x <= left + width - LANES
    previous_level, run_length = get_columns(0) * 0, 0
    for row in range(tile_row * tile_height - top, (tile_row + 1) * tile_height - top):
        y = _reflect_index(row, height)
        level = floor_to_int32(load(plane, y, x - left) if inside else gather(plane, y, reflected_columns))
        # Run-length counting makes a uniform background of any level cheap.
        if any_lane(level != previous_level):
            _add_run(bins, first_bin, x, previous_level, run_length)
            previous_level, run_length = level, 0
        run_length += 1
    _add_run(bins, first_bin, x, previous_level, run_length)


@scalar_kernel
def _equalize_histogram(
    n: int, row: int, column: int, counts: Array, limit: int, scale: float, lookup_tables: Array
) -> None:
    bins, levels = counts[n, row, column], lookup_tables[n, row * TILES_PER_AXIS + column]
    for lane in range(LANES):
        bins[LEVEL_COUNT - 1] += bins[LEVEL_COUNT + lane]
    # Numba's default int64 would halve the SIMD width.
    clip_count, excess = np.int32(limit), np.int32(0)
    for level in range(LEVEL_COUNT):
        excess = np.int32(excess + bins[level] - min(bins[level], clip_count))
    increment = np.int32(excess // LEVEL_COUNT)
    for level in range(LEVEL_COUNT):
        clipped = min(bins[level], clip_count)
        raised = min(np.int32(clipped + increment), clip_count)
        bins[level], excess = raised, np.int32(excess - raised + clipped)
    start, remaining = 0, int(excess)
    while remaining > 0:
        for level in range(start, LEVEL_COUNT, max(LEVEL_COUNT // remaining, 1)):
            below_limit = bins[np.uint64(level)] < clip_count
            bins[np.uint64(level)] += below_limit
            remaining -= below_limit
            if remaining == 0:
                break
        start = (start + 1) % LEVEL_COUNT
    total = 0
    for level in range(LEVEL_COUNT):
        total += bins[level]
        bins[level] = total
    for level in range(LEVEL_COUNT):
        levels[level] = np.int32(np.float32(bins[level]) * scale + 0.5)


@kernel
def _pack_corner_tables(n: int, region: int, x: int, lookup_tables: Array, corners: Array) -> None:
    """Pack the lookup tables of the four tiles around a region into one int32, so that a pixel needs one lookup."""
    row, column = region // (TILES_PER_AXIS + 1), region % (TILES_PER_AXIS + 1)
    above, below = max(row - 1, 0) * TILES_PER_AXIS, min(row, TILES_PER_AXIS - 1) * TILES_PER_AXIS
    left, right = max(column - 1, 0), min(column, TILES_PER_AXIS - 1)
    upper = floor_to_int32(load(lookup_tables[n], above + left, x) + 256.0 * load(lookup_tables[n], above + right, x))
    lower = floor_to_int32(load(lookup_tables[n], below + left, x) + 256.0 * load(lookup_tables[n], below + right, x))
    store(corners[n], region, x, upper | ((lower - 32768) << 16))  # The offset keeps it within int32.


def _locate_between_tiles(position: IntVector, size: int, tile_side: int) -> tuple[IntVector, Vector]:
    """Return the number of tile centers at or before `position`, and the fractional distance to the next."""
    tiles = (to_float32(position + (TILES_PER_AXIS * tile_side - size) // 2 + tile_side // 2) + 0.25) * (
        1.0 / to_float32(tile_side)
    )
    return floor_to_int32(tiles), tiles - to_float32(floor_to_int32(tiles)) - 0.25 / to_float32(tile_side)


@kernel
def _interpolate_tiles(
    n: int, y: int, x: int, images: Array, corners: Array, tile_height: int, tile_width: int, output: Array
) -> None:
    """Map the rows of one group. The groups of a region lie between the same two rows of tile centers."""
    group_count = (tile_height + ROWS_PER_CALL - 1) // ROWS_PER_CALL
    region, first_offset = y // group_count, y % group_count * ROWS_PER_CALL
    top = region * tile_height - (TILES_PER_AXIS * tile_height - images.shape[1]) // 2 - tile_height // 2
    first, end = max(top + first_offset, 0), min(top + min(first_offset + ROWS_PER_CALL, tile_height), images.shape[1])
    if first >= end:
        return
    column, x_fraction = _locate_between_tiles(get_columns(x), images.shape[2], tile_width)
    levels = get_neighborhood(images[n], first, x, (0, end - first - 1), (0, 0), ZERO)
    table, first_entry, plane = corners[n, region], column * LEVEL_COUNT, output[n]
    prefetched = lookup(table, first_entry + floor_to_int32(load_offset(levels, 0, 0)))
    for row in range(first, end):
        # Prefetching the next row overlaps the lookup latency with the interpolation.
        packed = prefetched
        if row + 1 < end:
            prefetched = lookup(table, first_entry + floor_to_int32(load_offset(levels, row + 1 - first, 0)))
        upper = interpolate_linear(to_float32(packed & 255), to_float32((packed >> 8) & 255), x_fraction)
        lower = interpolate_linear(to_float32((packed >> 16) & 255), to_float32((packed >> 24) + 128), x_fraction)
        store(
            plane,
            row,
            x,
            interpolate_linear(upper, lower, to_float32(row - top) * (1.0 / to_float32(tile_height))) + 0.5,
        )


def apply_clahe(images: Array, *, in_place: bool = False) -> Array:
    """Equalize (N, H, W) uint8 images. Each is padded by reflection to 8 x 8 tiles with even sides."""
    count, height, width = images.shape
    tile_height, tile_width = (2 * ceil_divide(side, 2 * TILES_PER_AXIS) for side in (height, width))
    area = tile_height * tile_width
    min_limit = ceil_divide(area, LEVEL_COUNT)
    limit = min_limit + int(CLIP_LIMIT * (area - min_limit) + 0.5)

    counts = zeros(images, (count, TILES_PER_AXIS, TILES_PER_AXIS * BIN_COUNT), np.int32)
    with fuse_launches():
        _compute_tile_histograms(
            (count, TILES_PER_AXIS, TILES_PER_AXIS * tile_width), images, tile_height, tile_width, counts
        )
        lookup_tables = empty(images, (count, TILES_PER_AXIS * TILES_PER_AXIS, LEVEL_COUNT), np.uint8)
        _equalize_histogram(
            (count, TILES_PER_AXIS, TILES_PER_AXIS),
            counts.reshape(count, TILES_PER_AXIS, TILES_PER_AXIS, BIN_COUNT),
            limit,
            255 / area,
            lookup_tables,
        )
    corners = empty(images, (count, (TILES_PER_AXIS + 1) ** 2, LEVEL_COUNT), np.int32)
    _pack_corner_tables(corners.shape, lookup_tables, corners)
    output = images if in_place else empty(images, images.shape, np.uint8)
    _interpolate_tiles(
        (count, (TILES_PER_AXIS + 1) * ceil_divide(tile_height, ROWS_PER_CALL), width),
        images,
        corners.reshape(count, TILES_PER_AXIS + 1, -1),
        tile_height,
        tile_width,
        output,
    )
    return output
