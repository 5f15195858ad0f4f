"""Mathematical functions for kernels. They are polynomials, so that they vectorize and agree between devices."""

import math

from fpfilters.backend.arrays import Array
from fpfilters.backend.primitives import Vector, maximum, minimum, sqrt, store, where

PI = math.pi
TINY = 1e-12


def clip(value: Vector, low: Vector, high: Vector) -> Vector:
    return minimum(maximum(value, low), high)


def ramp(value: Vector, low: Vector, high: Vector) -> Vector:
    """Return 0 up to `low`, 1 from `high`, and the linear interpolation in between."""
    return minimum(maximum((value - low) * (1.0 / (high - low)), 0.0), 1.0)


def length(a: Vector, b: Vector) -> Vector:
    """Return the Euclidean norm of (a, b). It is at least TINY, so it is a safe divisor."""
    return sqrt(a * a + b * b + TINY * TINY)


def exp(value: Vector) -> Vector:
    """The relative error is below 1e-4 on [-10, 10]. Values below -32 are clamped."""
    v = maximum(value, -32.0) * (1 / 32)
    result = 1.0 + v * (1.0 + v * (1 / 2 + v * (1 / 6 + v * (1 / 24 + v * (1 / 120 + v * (1 / 720))))))
    for _ in range(5):
        result *= result
    return result


def log(value: Vector) -> Vector:
    """The absolute error is below 1e-3 on [1e-3, 1e5]."""
    for _ in range(5):
        value = sqrt(value)
    t = (value - 1.0) / (value + 1.0)
    return 64.0 * t * (1.0 + t * t * (1 / 3 + t * t * (1 / 5)))


def logistic(logit: Vector) -> Vector:
    return 1.0 / (1.0 + exp(clip(-logit, -10.0, 10.0)))


def cos_sin(angle: Vector) -> tuple[Vector, Vector]:
    """The absolute error is below 1e-5 on [-pi, pi]."""
    half = 0.5 * angle
    h = half * half
    sine = half * (1.0 - h * (1 / 6 - h * (1 / 120 - h * (1 / 5040 - h * (1 / 362880 - h * (1 / 39916800))))))
    cosine = 1.0 - h * (1 / 2 - h * (1 / 24 - h * (1 / 720 - h * (1 / 40320 - h * (1 / 3628800)))))
    return 1.0 - 2.0 * sine * sine, 2.0 * sine * cosine


def atan2(y: Vector, x: Vector) -> Vector:
    """The absolute error is below 2e-5 radians."""
    t = minimum(abs(x), abs(y)) / maximum(maximum(abs(x), abs(y)), TINY)
    t = t / (1.0 + sqrt(1.0 + t * t))  # Tangent of the half angle, for which the series converges faster.
    s = t * t
    angle = 2.0 * t * (1.0 - s * (1 / 3 - s * (1 / 5 - s * (1 / 7 - s * (1 / 9 - s * (1 / 11))))))
    angle = where(abs(y) > abs(x), 0.5 * PI - angle, angle)
    angle = where(x < 0.0, PI - angle, angle)
    return where(y < 0.0, -angle, angle)


def halve_angle(cos2: Vector, sin2: Vector) -> tuple[Vector, Vector]:
    """Return the unit vector, of arbitrary sign, at half the angle of (cos2, sin2), or (1, 0) for the zero vector."""
    norm = length(cos2, sin2)
    a = where(cos2 >= 0.0, norm + cos2, sin2)
    b = where(cos2 >= 0.0, sin2, norm - cos2)
    scale = 1.0 / sqrt(a * a + b * b)
    return a * scale, b * scale


def store_gray_level(plane: Array, y: int, x: int, value: Vector) -> None:
    """Store `value`, rounded and clipped to [0, 255]."""
    store(plane, y, x, minimum(maximum(value + 0.5, 0.0), 255.0))
