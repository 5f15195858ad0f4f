"""Hong, Wan and Jain's contextual Gabor filter, with the shape that `ridges.field_network` chooses for each block."""

from fpfilters.backend import Array
from fpfilters.ridge_field import RidgeField
from fpfilters.ridges.steered_gabor import apply_steered_gabor

GABOR_RADIUS = 6
"""In half-resolution pixels."""


def apply_gabor(signal: Array, field: RidgeField) -> Array:
    shapes = field.gabor_design.shapes
    return apply_steered_gabor(signal, field.orientation_field, shapes, field.foreground_probability, GABOR_RADIUS)
