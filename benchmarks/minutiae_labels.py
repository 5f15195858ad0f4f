"""Labels for minutia candidates: from the ground truth of synthetic prints, and from pairs of real impressions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from scipy.optimize import linear_sum_assignment
from scipy.spatial import Delaunay

from fpfilters.minutiae.template import BIFURCATION, ENDING
from fpfilters.synthetic import KINDS, SyntheticPrint, degrade, make_print
from fpfilters.synthetic.thinning import skeletonize

MATCH_DISTANCE = 9.0
"""In pixels: a minutia is true if it is assigned to a true one that is nearer, which is one ridge period."""
TRACE_RADIUS = 10
UNMATCHED = -1

# Registration of two impressions. Lengths are in pixels.
MIN_ANCHOR_CONFIDENCE, MIN_INITIAL_PAIR_COUNT, MIN_PAIR_COUNT = 0.15, 6, 12
NEIGHBORHOOD_RADIUS, DIRECTION_COST = 110, 25
PAIRING_DISTANCES = (12, 12, 12, 10, 10, 10)
SPLINE_SMOOTHING = 1500


class SyntheticSample(NamedTuple):
    image: np.ndarray
    kind: str
    finger: SyntheticPrint
    true_minutiae: np.ndarray


def trace_true_minutiae(finger: SyntheticPrint) -> np.ndarray:
    """Return (M, 4): x, y, direction and type, from the skeleton. The direction points to the local centroid."""
    skeleton, radius, rows = np.pad(skeletonize(finger.relief > 0), TRACE_RADIUS), TRACE_RADIUS, []
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    for x, y in finger.minutiae:
        window = skeleton[y : y + 2 * radius + 1, x : x + 2 * radius + 1] & (np.hypot(dy, dx) <= radius)
        components = ndimage.label(window, np.ones((3, 3)))[0]
        connected = components == components[radius, radius]
        is_ending = window[radius - 1 : radius + 2, radius - 1 : radius + 2].sum() <= 3
        rows.append((x, y, np.arctan2(dy[connected].sum(), dx[connected].sum()), ENDING if is_ending else BIFURCATION))
    return np.reshape(rows, (-1, 4))


def generate_samples(seeds: range, degradation_count: int) -> Iterator[SyntheticSample]:
    """Yield degraded images of each finger. Every third finger is cropped, and every eighth also stays undegraded."""
    for seed in seeds:
        rng = np.random.default_rng(seed)
        finger = make_print((400, 320), seed=seed, impression=1, period=rng.uniform(7.3, 11.5))
        finger = finger if seed % 3 else finger[50:350, 40:280]
        true_minutiae = trace_true_minutiae(finger)
        for index in rng.permutation(len(KINDS))[:degradation_count].tolist():
            image = degrade(finger, KINDS[index], seed=7 * seed + index)
            yield SyntheticSample(image, KINDS[index], finger, true_minutiae)
        if seed % 8 == 0:
            yield SyntheticSample(finger.image, "undegraded", finger, true_minutiae)


def assign_pairs(costs: np.ndarray, max_cost: float) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = linear_sum_assignment(np.minimum(costs, max_cost))
    is_near = costs[rows, columns] < max_cost
    return rows[is_near], columns[is_near]


def match_minutiae(minutiae: np.ndarray, true_minutiae: np.ndarray) -> np.ndarray:
    """Return the index of the true minutia for each row, or UNMATCHED. The assignment is one-to-one."""
    distances = np.linalg.norm(minutiae[:, None, :2] - true_minutiae[:, :2], axis=-1)
    # The direction only decides between near alternatives.
    costs = distances + np.where(distances < MATCH_DISTANCE, -np.cos(minutiae[:, None, 2] - true_minutiae[:, 2]) - 1, 0)
    rows, columns = assign_pairs(costs, MATCH_DISTANCE)
    indices = np.full(len(minutiae), UNMATCHED)
    indices[rows] = columns
    return indices


def _find_initial_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest set of pairs that agree with the rigid motion of one pair."""
    is_anchor = (first[:, None, 4] > MIN_ANCHOR_CONFIDENCE) & (second[:, 4] > MIN_ANCHOR_CONFIDENCE)
    rows, columns = np.nonzero(is_anchor & (np.cos(first[:, None, 2] - second[:, 2]) > 0.7))
    if not len(rows):
        return rows, columns

    def compute_local_offsets(minutiae: np.ndarray) -> np.ndarray:
        points = minutiae[:, 0] + 1j * minutiae[:, 1]
        return (points - points[:, None]) * np.exp(-1j * minutiae[:, 2:3])

    offsets, other_offsets = compute_local_offsets(first[rows]), compute_local_offsets(second[columns])
    rotations, distances = second[columns, 2] - first[rows, 2], np.abs(offsets)
    agrees = (np.abs(offsets - other_offsets) < 5 + 0.08 * distances) & (distances < NEIGHBORHOOD_RADIUS)
    agrees &= np.cos(rotations[:, None] - rotations) > 0.96
    is_selected = agrees[agrees.sum(axis=1).argmax()]
    return rows[is_selected], columns[is_selected]


def label_by_consistency(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Register the (N, 5) candidates of two impressions by a thin-plate spline, and label those of `first`.

    A label is 1 if `second` has the candidate too, 0 if not, and NaN outside the overlap or if registration fails.
    """
    labels = np.full(len(first), np.nan)
    anchors = pairs = _find_initial_pairs(first, second)
    tips = first[:, :2] + np.column_stack([np.cos(first[:, 2]), np.sin(first[:, 2])])
    for max_distance in PAIRING_DISTANCES:
        if min(len(set(indices)) for indices in anchors) < MIN_INITIAL_PAIR_COUNT:
            return labels
        warp = RBFInterpolator(first[anchors[0], :2], second[anchors[1], :2], smoothing=SPLINE_SMOOTHING)
        points = warp(first[:, :2]) @ [1, 1j]
        directions = np.angle(warp(tips) @ [1, 1j] - points)
        costs = np.abs(points[:, None] - second[:, :2] @ [1, 1j])
        pairs = assign_pairs(costs + DIRECTION_COST * (1 - np.cos(directions[:, None] - second[:, 2])), max_distance)
        is_anchor = np.minimum(first[pairs[0], 4], second[pairs[1], 4]) > MIN_ANCHOR_CONFIDENCE / 2
        anchors = pairs[0][is_anchor], pairs[1][is_anchor]
    if len(anchors[0]) < MIN_PAIR_COUNT:
        return labels
    overlap = Delaunay(first[anchors[0], :2])
    labels = np.where(overlap.find_simplex(first[:, :2]) >= 0, np.isin(np.arange(len(first)), pairs[0]), np.nan)
    labels[anchors[0][np.unique(overlap.convex_hull)]] = np.nan  # They are paired by construction.
    return labels
