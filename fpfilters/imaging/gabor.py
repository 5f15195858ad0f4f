"""A Gabor filter whose direction and period differ at every sample.

Its weights are made on the spot by recurrences, so there is no bank to quantise the direction or the period.
Steps along a row are written out, because only a tuple with constant indices stays in registers.
"""

from fpfilters.backend import Array
from fpfilters.backend.math_functions import PI, cos_sin, exp
from fpfilters.backend.primitives import ZERO, Neighborhood, Vector, get_neighborhood, load_offset

LARGEST_RADIUS = 8
"""The smallest is 4, at which the last row still reaches two steps each way."""

Wave = tuple[Vector, Vector]
Sides = tuple[Vector, Vector]


def _onwards(wave: Wave, fall: Vector, turn: Wave, squared: Vector) -> tuple[Wave, Vector]:
    """A Gaussian wave one step on, and the ratio of its size to the last."""
    (cos, sin), fall = wave, fall * squared
    return (fall * (cos * turn[0] - sin * turn[1]), fall * (sin * turn[0] + cos * turn[1])), fall


def _middle_row(fall: Vector, turn: Wave) -> tuple[Wave, ...]:
    """fall ** (dx * dx) * turn ** dx, from dx = 1."""
    first, squared = (fall * turn[0], fall * turn[1]), fall * fall
    second, fall = _onwards(first, fall, turn, squared)
    third, fall = _onwards(second, fall, turn, squared)
    fourth, fall = _onwards(third, fall, turn, squared)
    fifth, fall = _onwards(fourth, fall, turn, squared)
    sixth, fall = _onwards(fifth, fall, turn, squared)
    seventh, fall = _onwards(sixth, fall, turn, squared)
    return first, second, third, fourth, fifth, sixth, seventh, _onwards(seventh, fall, turn, squared)[0]


def _inwards(sums: Sides, near: Neighborhood, dy: int, dx: int, wave: Wave, across: Wave, shears: Sides) -> Sides:
    """A step of Horner's rule for the shear's powers. Opposite offsets share a weight."""
    even, odd = wave[0] * across[0], wave[1] * across[1]
    right = shears[0] * sums[0] + (even - odd) * (load_offset(near, dy, dx) + load_offset(near, -dy, -dx))
    return right, shears[1] * sums[1] + (even + odd) * (load_offset(near, dy, -dx) + load_offset(near, -dy, dx))


def _row_pair(near: Neighborhood, dy: int, radius: int, wave: Wave, middle: tuple[Wave, ...], shears: Sides) -> Vector:
    """The weighted sum of rows `dy` and `-dy`, whose middle weight is `wave`."""
    room, sums = radius * (radius + 1) - dy * dy, (0.0, 0.0)
    if room >= 64:
        sums = _inwards(sums, near, dy, 8, wave, middle[7], shears)
    if room >= 49:
        sums = _inwards(sums, near, dy, 7, wave, middle[6], shears)
    if room >= 36:
        sums = _inwards(sums, near, dy, 6, wave, middle[5], shears)
    if room >= 25:
        sums = _inwards(sums, near, dy, 5, wave, middle[4], shears)
    if room >= 16:
        sums = _inwards(sums, near, dy, 4, wave, middle[3], shears)
    if room >= 9:
        sums = _inwards(sums, near, dy, 3, wave, middle[2], shears)
    sums = _inwards(sums, near, dy, 2, wave, middle[1], shears)
    right, left = _inwards(sums, near, dy, 1, wave, middle[0], shears)
    return shears[0] * right + shears[1] * left + wave[0] * (load_offset(near, dy, 0) + load_offset(near, -dy, 0))


def gabor_response(
    plane: Array, y: int, x: int, nx: Vector, ny: Vector, wavenumber: Vector, across: Vector, along: Vector, radius: int
) -> Vector:
    """In a kernel: the response to waves with unit normal (nx, ny). `across` and `along` are sigmas.

    The support is a disc, the plane is 0 beyond its frame, and a matching wave keeps about its amplitude.
    """
    tight, loose = 0.5 / (across * across), 0.5 / (along * along)
    # The envelope is fall_x ** (dx * dx) * shear ** (dx * dy) * fall_y ** (dy * dy).
    fall_x, fall_y = exp(-(tight * nx * nx + loose * ny * ny)), exp(-(tight * ny * ny + loose * nx * nx))
    shear = exp(2.0 * (loose - tight) * nx * ny)
    unshear = 1.0 / shear
    waves, turn_y = _middle_row(fall_x, cos_sin(wavenumber * nx)), cos_sin(wavenumber * ny)

    near = get_neighborhood(plane, y, x, (-radius, radius), (-radius, radius), ZERO)
    total = load_offset(near, 0, 0)
    for dx in range(1, LARGEST_RADIUS + 1):
        if dx <= radius:
            total += waves[dx - 1][0] * (load_offset(near, 0, dx) + load_offset(near, 0, -dx))
    wave, step_down, right, left = (fall_y * turn_y[0], fall_y * turn_y[1]), fall_y, shear, unshear
    for dy in range(1, radius + 1):
        total += _row_pair(near, dy, radius, wave, waves, (right, left))
        wave, step_down = _onwards(wave, step_down, turn_y, fall_y * fall_y)
        right, left = right * shear, left * unshear
    return total / (PI * across * along)
