"""The classifier's input: samples around each candidate, in a frame that is aligned with its direction.

The features of a candidate are a column of an (N, FEATURE_COUNT, capacity) array, in three groups:

- Patch, (PATCH_CHANNEL_COUNT, PATCH_SIZE, PATCH_SIZE): the ridge signals, on a grid that scales with the period.
- Context, (CONTEXT_CHANNEL_COUNT, CONTEXT_SIZE, CONTEXT_SIZE): block maps of the ridge field.
- Scalars: the other candidates nearby, and values at the candidate itself.

The first axis of a grid runs across the direction, and the second along it. No feature measures the contrast of the
input, which is specific to a sensor.
"""

from fpfilters.backend import Array, empty, kernel
from fpfilters.backend.math_functions import PI, length
from fpfilters.backend.primitives import (
    BoolVector,
    Vector,
    any_lane,
    get_columns,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    to_float32,
    where,
)
from fpfilters.imaging.interpolation import sample_bilinear
from fpfilters.minutiae.candidates import DIRECTION_X, DIRECTION_Y, PERIOD, POLARITY, Candidates, X, Y, sample_block_map
from fpfilters.minutiae.compaction import is_group_used, is_slot_used
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.spectral_voting import COS2, SIN2
from fpfilters.ridges.steered_gabor import SIGMA_ACROSS, SIGMA_ALONG, WAVENUMBER

PATCH_CHANNEL_COUNT, PATCH_SIZE = 3, 9
PATCH_STEP_ACROSS, PATCH_STEP_ALONG = 0.27, 0.4
"""In ridge periods."""
CONTEXT_CHANNEL_COUNT, CONTEXT_SIZE = 5, 5
CONTEXT_STEP = 5.0
"""In half-resolution pixels."""
NEIGHBOR_RADIUS_COUNT, MIN_NEIGHBOR_RADIUS = 4, 3.0
"""In half-resolution pixels. Each radius is twice the previous one."""
NEIGHBOR_SUM_COUNT = 4

CONTEXT_START = PATCH_CHANNEL_COUNT * PATCH_SIZE**2
NEIGHBOR_START = CONTEXT_START + CONTEXT_CHANNEL_COUNT * CONTEXT_SIZE**2
SCALAR_START = NEIGHBOR_START + NEIGHBOR_RADIUS_COUNT * NEIGHBOR_SUM_COUNT
FEATURE_COUNT = SCALAR_START + 6


def _offset_position(table: Array, x: int, across: Vector, along: Vector) -> tuple[Vector, Vector]:
    """Kernel function: (y, x) of the point at an offset from candidate `x`, in the frame of its direction."""
    dy, dx = load(table, DIRECTION_Y, x), load(table, DIRECTION_X, x)
    return load(table, Y, x) + along * dy + across * dx, load(table, X, x) + along * dx - across * dy


def _is_in_plane(plane: Array, y: Vector, x: Vector) -> BoolVector:
    return (y > -0.5) & (x > -0.5) & (y < to_float32(plane.shape[0]) - 0.5) & (x < to_float32(plane.shape[1]) - 0.5)


@kernel
def _sample_patch(
    n: int, y: int, x: int, table: Array, counts: Array, filtered: Array, normalized: Array, features: Array
) -> None:
    if not is_group_used(counts, n, x):
        return
    period, polarity = load(table[n], PERIOD, x), load(table[n], POLARITY, x)
    across = period * (PATCH_STEP_ACROSS * to_float32(y - PATCH_SIZE // 2))
    for column in range(PATCH_SIZE):
        along = period * (PATCH_STEP_ALONG * to_float32(column - PATCH_SIZE // 2))
        sample_y, sample_x = _offset_position(table[n], x, across, along)
        # A bifurcation is the ending of a valley, so the polarity makes both types alike.
        weight = where(_is_in_plane(filtered[n], sample_y, sample_x), polarity, 0.0)
        output = weight * sample_bilinear(filtered[n], sample_y, sample_x)
        output = output / sqrt(output * output + 2.0)
        source, index = weight * sample_bilinear(normalized[n], sample_y, sample_x), PATCH_SIZE * y + column
        store(features[n], index, x, output)
        store(features[n], PATCH_SIZE * PATCH_SIZE + index, x, source)
        store(features[n], 2 * PATCH_SIZE * PATCH_SIZE + index, x, output * source)


@kernel
def _sample_context(
    n: int,
    y: int,
    x: int,
    table: Array,
    counts: Array,
    filtered: Array,
    probability: Array,
    passband_energy_ratio: Array,
    orientation_field: Array,
    features: Array,
) -> None:
    if not is_group_used(counts, n, x):
        return
    dy, dx = load(table[n], DIRECTION_Y, x), load(table[n], DIRECTION_X, x)
    across, area = CONTEXT_STEP * to_float32(y - CONTEXT_SIZE // 2), CONTEXT_SIZE * CONTEXT_SIZE
    for column in range(CONTEXT_SIZE):
        sample_y, sample_x = _offset_position(
            table[n], x, across, CONTEXT_STEP * to_float32(column - CONTEXT_SIZE // 2)
        )
        weight = where(_is_in_plane(filtered[n], sample_y, sample_x), 1.0, 0.0)
        cos2 = sample_block_map(orientation_field[n, COS2], sample_y, sample_x)
        sin2 = sample_block_map(orientation_field[n, SIN2], sample_y, sample_x)
        index = CONTEXT_START + CONTEXT_SIZE * y + column
        store(features[n], index, x, weight * sample_block_map(probability[n], sample_y, sample_x))
        store(features[n], index + area, x, weight * sample_block_map(passband_energy_ratio[n], sample_y, sample_x))
        store(features[n], index + 2 * area, x, weight * length(cos2, sin2))
        # The cosine of twice the angle between the ridges at the sample and at the candidate.
        alignment = (cos2 * (dy * dy - dx * dx) - 2.0 * sin2 * dx * dy) / length(cos2, sin2)
        store(features[n], index + 3 * area, x, weight * alignment)
        wavenumber = sample_block_map(orientation_field[n, WAVENUMBER], sample_y, sample_x)
        store(features[n], index + 4 * area, x, weight * (wavenumber * load(table[n], PERIOD, x) - 2.0 * PI))


@kernel
def _sum_neighbors(n: int, y: int, x: int, table: Array, counts: Array, features: Array) -> None:
    """Sum the other candidates within radius `y`: equal direction, opposite direction, and the latter's offsets."""
    if not is_group_used(counts, n, x):
        return
    is_used = is_slot_used(counts, n, x)
    radius, count = MIN_NEIGHBOR_RADIUS * to_float32(1 << y), minimum(counts[n], to_float32(table.shape[2]))
    center_y, center_x = load(table[n], Y, x), load(table[n], X, x)
    dy, dx = load(table[n], DIRECTION_Y, x), load(table[n], DIRECTION_X, x)
    equal, opposite, along, across = 0.0, 0.0, 0.0, 0.0
    for sign in range(-1, 2, 2):
        for distance in range(1, table.shape[2]):
            other = x + sign * distance
            slot, offset_x = to_float32(get_columns(other)), load(table[n], X, other) - center_x
            # The slots are sorted by X, to within one pixel.
            is_near = is_used & (slot >= 0.0) & (slot < count) & (abs(offset_x) < radius + 1.0)
            if not any_lane(is_near):
                break
            offset_y = load(table[n], Y, other) - center_y
            weight = maximum(1.0 - (offset_x * offset_x + offset_y * offset_y) / (radius * radius), 0.0)
            cosine = dy * load(table[n], DIRECTION_Y, other) + dx * load(table[n], DIRECTION_X, other)
            equal += where(is_near, weight * maximum(cosine, 0.0), 0.0)
            weight *= maximum(-cosine, 0.0)
            opposite += where(is_near, weight, 0.0)
            along += where(is_near, weight * (offset_y * dy + offset_x * dx) / radius, 0.0)
            across += where(is_near, weight * abs(offset_y * dx - offset_x * dy) / radius, 0.0)
    index = NEIGHBOR_START + NEIGHBOR_SUM_COUNT * y
    store(features[n], index, x, equal)
    store(features[n], index + 1, x, opposite)
    store(features[n], index + 2, x, along)
    store(features[n], index + 3, x, across)


@kernel
def _sample_scalars(
    n: int,
    y: int,
    x: int,
    table: Array,
    counts: Array,
    noise_level: Array,
    shapes: Array,
    prefilter_weights: Array,
    features: Array,
) -> None:
    if not is_group_used(counts, n, x):
        return
    row, column = load(table[n], Y, x), load(table[n], X, x)
    store(features[n], SCALAR_START, x, load(table[n], POLARITY, x))
    store(features[n], SCALAR_START + 1, x, load(table[n], PERIOD, x))
    store(features[n], SCALAR_START + 2, x, sample_block_map(noise_level[n], row, column))
    store(features[n], SCALAR_START + 3, x, sample_block_map(shapes[n, SIGMA_ACROSS], row, column))
    store(features[n], SCALAR_START + 4, x, sample_block_map(shapes[n, SIGMA_ALONG], row, column))
    store(features[n], SCALAR_START + 5, x, sample_block_map(prefilter_weights[n], row, column))


def compute_features(candidates: Candidates, filtered: Array, field: RidgeField) -> Array:
    """Return the (N, FEATURE_COUNT, capacity) features. Unused slots are uninitialized."""
    count, _, capacity = candidates.table.shape
    features = empty(filtered, (count, FEATURE_COUNT, capacity))
    _sample_patch((count, PATCH_SIZE, capacity), *candidates, filtered, field.normalized.signal, features)
    _sample_context(
        (count, CONTEXT_SIZE, capacity),
        *candidates,
        filtered,
        field.foreground_probability,
        field.prefilter.passband_energy_ratio,
        field.orientation_field,
        features,
    )
    _sum_neighbors((count, NEIGHBOR_RADIUS_COUNT, capacity), *candidates, features)
    _sample_scalars((count, 1, capacity), *candidates, field.noise_level, *field.gabor_design, features)
    return features
