"""The orientation field of a synthetic finger, from its pattern class and singular points."""

import numpy as np

PATTERNS = ("arch", "tented arch", "left loop", "right loop", "whorl")
PATTERN_PROBABILITIES = (0.08, 0.06, 0.28, 0.28, 0.30)


def _sample_singular_points(rng: np.random.Generator, pattern: str) -> list[tuple[complex, complex]]:
    """Return the (core, delta) pairs of `pattern`, as x + iy in finger lengths from the center."""
    core = complex(rng.normal(0, 0.04), rng.uniform(-0.12, 0.06))

    def sample_delta(x_sign: int) -> complex:
        return core + rng.uniform(0.45, 1.2) * complex(x_sign * rng.uniform(0.2, 0.34), rng.uniform(0.22, 0.34))

    if pattern == "arch":
        return []
    if pattern == "tented arch":
        return [(core, core + complex(rng.normal(0, 0.015), rng.uniform(0.08, 0.25)))]
    if pattern == "whorl":
        lower_core = core + complex(rng.normal(0, 0.04), rng.uniform(0.02, 0.16))
        return [(core, sample_delta(-1) + 0.06j), (lower_core, sample_delta(1) + 0.06j)]
    return [(core, sample_delta(1 if pattern == "left loop" else -1))]


def generate_orientation_field(rng: np.random.Generator, points: np.ndarray, pattern: str) -> np.ndarray:
    """Return the ridge orientation in radians at `points`, which are x + iy in finger lengths from the center.

    The field is the zero-pole model of Sherlock and Monro, added to an arch that follows the fingertip.
    """
    x, y = points.real, points.imag
    if pattern == "arch":
        max_slope = rng.uniform(0.6, 1.5) * np.clip(0.9 - 2.4 * y, 0, 1.2)
        orientation = np.arctan(max_slope * np.tanh((x - rng.normal(0, 0.04)) / rng.uniform(0.08, 0.25)))
    else:
        orientation = np.arctan(rng.uniform(0.2, 1.2) * x * np.clip(0.6 - 2 * y, 0, 1))
    pairs = _sample_singular_points(rng, pattern)
    for core, delta in pairs:
        orientation += 0.5 * (np.angle(points - core) - np.angle(points - delta))
    for core, _ in pairs:
        # The zero-pole model gives parabolas around a core. This term bends them towards a semicircle joined to
        # parallel lines, as on real fingers. `core_direction` is the angle at which the loop opens.
        core_direction: float = sum(np.angle(core - other_core) for other_core, _ in pairs if other_core != core)
        core_direction -= sum(np.angle(core - delta) for _, delta in pairs)
        correction_weight = rng.uniform(0.3, 0.7) / len(pairs) * np.exp(-np.abs(points - core) / 0.35)
        orientation -= correction_weight * np.sin(np.angle(points - core) - core_direction)
    return orientation
