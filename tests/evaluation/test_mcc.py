import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment, nnls

from fpfilters.evaluation import cylinder_code, cylinder_code_score


def generate_minutiae(seed, count=35, image_size=260):
    return np.random.default_rng(seed).uniform(0, [image_size, image_size, 2 * np.pi], (count, 3))


def transform_minutiae(minutiae, rotation, jitter=0.0):
    positions = (minutiae[:, 0] + 1j * minutiae[:, 1]) * np.exp(1j * rotation) + (31 - 17j)
    noise = np.random.default_rng(0).normal(0, [jitter, jitter, jitter / 20], minutiae.shape)
    return np.column_stack([positions.real, positions.imag, minutiae[:, 2] + rotation]) + noise


def compute_score(first, second):
    return cylinder_code_score(cylinder_code(first), cylinder_code(second))


def wrap_angle(angle):
    return (angle + math.pi) % (2 * math.pi) - math.pi


def apply_sigmoid(value, midpoint, slope):
    return 1 / (1 + math.exp(min(700, -slope * (value - midpoint))))


def compute_hull_distance(point, minutiae):
    """Return the distance to the nearest convex combination of the minutiae, by non-negative least squares."""
    return nnls(np.vstack([minutiae[:, :2].T, np.full(len(minutiae), 1e6)]), [*point, 1e6])[1]


def build_reference_cylinders(minutiae):
    """Evaluate the paper's formulas cell by cell, with its counterclockwise angles."""
    minutiae = minutiae * [1, 1, -1]
    sigma, erf_scale, cylinders = 28 / 3, 2 * math.pi / 9 * math.sqrt(2), []
    for index, (x, y, theta) in enumerate(minutiae):
        others, cells = np.delete(minutiae, index, axis=0).tolist(), {}
        for a, b in product(np.arange(16) - 7.5, repeat=2):
            cos, sin = math.cos(theta), math.sin(theta)
            center = x + 8.75 * (a * cos + b * sin), y + 8.75 * (b * cos - a * sin)
            if math.dist(center, (x, y)) > 70 or compute_hull_distance(center, minutiae) > 50:
                continue
            neighbors = [(d, other[2]) for other in others if (d := math.dist(center, other[:2])) <= 3 * sigma]
            for section in range(6):
                total = 0
                for distance, direction in neighbors:
                    alpha = wrap_angle(-math.pi + (section + 0.5) * math.pi / 3 - wrap_angle(theta - direction))
                    area = (
                        math.erf((alpha + math.pi / 6) / erf_scale) - math.erf((alpha - math.pi / 6) / erf_scale)
                    ) / 2
                    total += area * math.exp(-(distance**2) / (2 * sigma**2)) / (sigma * math.sqrt(2 * math.pi))
                cells[a, b, section] = apply_sigmoid(total, 0.01, 400)
        if len(cells) >= 0.75 * 208 * 6 and sum(math.dist((x, y), other[:2]) <= 98 for other in others) >= 2:
            cylinders.append(((x, y, theta), cells))
    return cylinders


def compute_reference_similarity(first, second):
    common_cells = first[1].keys() & second[1].keys()
    if abs(wrap_angle(first[0][2] - second[0][2])) > math.pi / 2 or len(common_cells) < 0.6 * 208 * 6:
        return 0
    a, b = ([cells[cell] for cell in common_cells] for _, cells in (first, second))
    return 1 - math.dist(a, b) / (math.hypot(*a) + math.hypot(*b))


def compute_reference_compatibility(s, u):
    def compute_geometry(m, n):
        return math.dist(m[:2], n[:2]), m[2] - n[2], m[2] - math.atan2(m[1] - n[1], n[0] - m[0])

    d1, d2, d3 = np.subtract(compute_geometry(s[0], u[0]), compute_geometry(s[1], u[1]))
    return apply_sigmoid(abs(d1), 5, -1.6) * math.prod(
        apply_sigmoid(abs(wrap_angle(d)), math.pi / 12, -30) for d in (d2, d3)
    )


def compute_reference_score(first, second):
    first, second = build_reference_cylinders(first), build_reference_cylinders(second)
    similarities = np.array([[compute_reference_similarity(a, b) for b in second] for a in first])
    assignment = linear_sum_assignment(-similarities)
    pairs = [(first[i][0], second[j][0]) for i, j in zip(*assignment, strict=True)]
    pair_count, relaxed = len(pairs), similarities[assignment]
    for _ in range(5):
        support = [
            sum(compute_reference_compatibility(pairs[s], pairs[u]) * relaxed[u] for u in range(pair_count) if u != s)
            for s in range(pair_count)
        ]
        relaxed = relaxed / 2 + np.array(support) / (2 * (pair_count - 1))
    ranked = sorted(zip(relaxed, similarities[assignment], strict=True), key=lambda p: -p[0] / p[1] if p[1] else 0)
    return np.mean([value for value, _ in ranked[: 4 + round(8 * apply_sigmoid(pair_count, 20, 0.4))]])


@pytest.mark.parametrize("seed", [0, 1])
def test_score_matches_reference_implementation(seed):
    first = generate_minutiae(seed, 20, 200)
    second = transform_minutiae(first, 0.3, jitter=2)[2:]
    assert compute_score(first, second) == pytest.approx(compute_reference_score(first, second), abs=1e-4)


@given(st.integers(0, 1000), st.floats(-1.5, 1.5))
def test_score_is_invariant_to_rotation_and_translation(seed, rotation):
    minutiae = generate_minutiae(seed)
    expected = compute_score(minutiae, minutiae)
    assert compute_score(minutiae, transform_minutiae(minutiae, rotation)) == pytest.approx(expected, abs=2e-3)


@given(st.integers(0, 1000))
def test_noisy_partial_mate_scores_above_impostor(seed):
    probe = generate_minutiae(seed)
    mate, impostor = transform_minutiae(probe, 0.2, jitter=2)[8:], generate_minutiae(seed + 1)
    assert compute_score(probe, mate) > 3 * compute_score(probe, impostor) > 0


@pytest.mark.parametrize("minutiae", [[], [[1, 2, 3]], [[5, 5, 0]] * 9, generate_minutiae(0, 3, 50)])
def test_too_few_minutiae_score_zero(minutiae):
    assert compute_score(minutiae, generate_minutiae(0)) == compute_score(minutiae, minutiae) == 0


def test_collinear_minutiae_match_themselves():
    line = [[12.0 * step, 40, 0.3 * step] for step in range(15)]
    assert compute_score(line, line) > 0.9
