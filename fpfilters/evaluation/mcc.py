"""Minutia Cylinder-Code (Cappelli, Ferrara and Maltoni, 2010), with LSA-R consolidation.

Lengths are pixels at 500 dpi. The sums over cells are written as matrix products, which use BLAS.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial import ConvexHull
from scipy.special import expit, ndtr

from fpfilters.evaluation.minutiae import compute_angular_distance, validate_minutiae

# The paper's parameters.
RADIUS = 70  # Cylinder radius.
CELLS_PER_DIAMETER = 16
SECTION_COUNT = 6  # Number of directional sections of a cylinder.
SPATIAL_SIGMA = 28 / 3
ANGULAR_SIGMA = 2 * np.pi / 9
HULL_MARGIN = 50  # A cell is valid within this distance of the minutiae's convex hull.
MIN_VALID_FRACTION = 0.75  # A cylinder is valid if at least this fraction of its cells is.
MIN_MATCHABLE_FRACTION = 0.6  # Two cylinders are matchable if at least this fraction of cells is valid in both.
MIN_NEIGHBOR_COUNT = 2  # A cylinder is valid if at least this many other minutiae contribute to it.
MAX_ROTATION = np.pi / 2  # Maximum direction difference of two matchable cylinders, in radians.
MIN_PAIR_COUNT, MAX_PAIR_COUNT = 4, 12  # Range of the number of minutia pairs that the score averages.
RELAXATION_ITERATION_COUNT = 5

_AXIS_OFFSETS = (np.arange(CELLS_PER_DIAMETER) - (CELLS_PER_DIAMETER - 1) / 2) * 2 * RADIUS / CELLS_PER_DIAMETER
_GRID_OFFSETS = (_AXIS_OFFSETS[:, None] + 1j * _AXIS_OFFSETS).ravel()
_CELL_OFFSETS = _GRID_OFFSETS[np.abs(_GRID_OFFSETS) <= RADIUS]
_SECTION_WIDTH = 2 * np.pi / SECTION_COUNT
_SECTION_ANGLES = -np.pi + (np.arange(SECTION_COUNT) + 0.5) * _SECTION_WIDTH


@dataclass(frozen=True, eq=False)
class CylinderCode:
    """An MCC template: a cylinder for each of N minutiae, and their pairwise geometry."""

    directions: np.ndarray  # (N,)
    values: np.ndarray  # (N, cells * sections), 0 in invalid cells
    valid: np.ndarray  # (N, cells), 1 or 0
    energy: np.ndarray  # (N, cells): squared values summed over the sections
    geometry: np.ndarray  # (N, N, 3): distance, difference in direction, radial angle


def cylinder_code(minutiae: ArrayLike) -> CylinderCode:
    """Build an MCC template, in which a cylinder encodes the neighborhood of each minutia.

    Parameters
    ----------
    minutiae : (N, 3) array
        x, y and direction, as `extract_minutiae` returns them.

    Returns
    -------
    template : CylinderCode
        The input of `cylinder_code_score`. Minutiae with too few valid cells or adjacent minutiae are omitted.
    """
    x, y, direction = validate_minutiae(minutiae, "minutiae").T
    positions = x + 1j * y
    cell_centers = positions[:, None] + _CELL_OFFSETS * np.exp(1j * direction)[:, None]
    valid = _is_near_hull(cell_centers, positions)
    neighbor_counts = (np.abs(positions[:, None] - positions) <= RADIUS + 3 * SPATIAL_SIGMA).sum(axis=1) - 1
    has_valid_cells = valid.mean(axis=1) >= MIN_VALID_FRACTION
    valid_indices = np.flatnonzero(has_valid_cells & (neighbor_counts >= MIN_NEIGHBOR_COUNT))

    values = np.zeros((len(valid_indices), len(_CELL_OFFSETS), SECTION_COUNT), np.float32)
    for cylinder, index in zip(values, valid_indices, strict=True):
        is_other = np.arange(len(positions)) != index
        cylinder[:] = _compute_cell_values(
            cell_centers[index], positions[is_other], direction[index] - direction[is_other]
        )
        cylinder[~valid[index]] = 0
    return CylinderCode(
        direction[valid_indices],
        values.reshape(len(valid_indices), len(_CELL_OFFSETS) * SECTION_COUNT),
        valid[valid_indices].astype(np.float32),
        np.square(values).sum(axis=2),
        _compute_pairwise_geometry(positions[valid_indices], direction[valid_indices]),
    )


def cylinder_code_score(first: CylinderCode, second: CylinderCode) -> float:
    """Compare two templates from `cylinder_code`.

    Returns
    -------
    score : float
        From 0 to 1; 0 if either has fewer than four cylinders.
    """
    pair_count = min(len(first.directions), len(second.directions))
    if pair_count < MIN_PAIR_COUNT:
        return 0.0
    similarity = _compute_local_similarity(first, second)
    rows, columns = linear_sum_assignment(similarity, maximize=True)
    compatibility = _compute_compatibility(first.geometry[rows][:, rows], second.geometry[columns][:, columns])
    relaxed = initial = similarity[rows, columns].astype(float)
    for _ in range(RELAXATION_ITERATION_COUNT):
        relaxed = (relaxed + compatibility @ relaxed / (pair_count - 1)) / 2
    efficiency = np.divide(relaxed, initial, out=np.zeros(pair_count), where=initial > 0)
    size_weight = _apply_sigmoid(np.float64(pair_count), 20, 0.4).item()
    top_count = MIN_PAIR_COUNT + round((MAX_PAIR_COUNT - MIN_PAIR_COUNT) * size_weight)
    return float(relaxed[np.argsort(-efficiency, kind="stable")[:top_count]].mean())


def _apply_sigmoid(value: np.ndarray | np.float64, midpoint: float, slope: float) -> np.ndarray:
    return expit(slope * (value - midpoint))


def _is_near_hull(points: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return whether each of `points` is within HULL_MARGIN of the convex hull of `positions`. Both are x + iy."""
    unique_positions = np.unique(positions)
    if len(unique_positions) <= MIN_NEIGHBOR_COUNT:
        return np.zeros(points.shape, bool)
    # The option QJ perturbs the input, so that Qhull accepts collinear minutiae.
    hull = ConvexHull(np.column_stack([unique_positions.real, unique_positions.imag]), qhull_options="QJ")
    vertices = unique_positions[hull.vertices]
    edges = np.roll(vertices, -1) - vertices
    edge_coordinates = (points[..., None] - vertices) / edges
    inside = (edge_coordinates.imag > 0).all(axis=-1)
    distance = np.abs((edge_coordinates - edge_coordinates.real.clip(0, 1)) * edges).min(axis=-1)
    return inside | (distance <= HULL_MARGIN)


def _compute_cell_values(
    cell_centers: np.ndarray, positions: np.ndarray, direction_differences: np.ndarray
) -> np.ndarray:
    """Return the (cells, sections) values of one cylinder, from the other minutiae."""
    distance = np.abs(cell_centers[:, None] - positions) / SPATIAL_SIGMA
    spatial = np.exp(-np.square(distance) / 2) * (distance <= 3) / (SPATIAL_SIGMA * np.sqrt(2 * np.pi))
    offset = compute_angular_distance(direction_differences[:, None], _SECTION_ANGLES)
    upper, lower = (ndtr((offset + sign * _SECTION_WIDTH / 2) / ANGULAR_SIGMA) for sign in (1, -1))
    return _apply_sigmoid(spatial @ (upper - lower), 0.01, 400)


def _compute_pairwise_geometry(positions: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return the (N, N, 3) distance, direction difference and radial angle of every two minutiae."""
    displacements = positions - positions[:, None]
    row_direction = direction[:, None]
    features = [np.abs(displacements), row_direction - direction, row_direction - np.angle(displacements)]
    return np.stack(features, axis=-1, dtype=np.float32)


def _compute_local_similarity(first: CylinderCode, second: CylinderCode) -> np.ndarray:
    """Return the (N, M) similarities of all cylinders of two templates, over the cells that are valid in both."""
    first_energy, second_energy = first.energy @ second.valid.T, first.valid @ second.energy.T
    difference = np.sqrt((first_energy + second_energy - 2 * first.values @ second.values.T).clip(0))
    is_matchable = first.valid @ second.valid.T >= MIN_MATCHABLE_FRACTION * len(_CELL_OFFSETS)
    is_matchable &= compute_angular_distance(first.directions[:, None], second.directions) <= MAX_ROTATION + 1e-9
    norm_sum = np.sqrt(first_energy) + np.sqrt(second_energy)
    return 1 - np.divide(difference, norm_sum, out=np.ones_like(norm_sum), where=is_matchable)


def _compute_compatibility(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the geometric compatibility, from 0 to 1, of every two assigned minutia pairs. The diagonal is 0."""
    angles = _apply_sigmoid(compute_angular_distance(first[..., 1:], second[..., 1:]), np.pi / 12, -30)
    compatibility = _apply_sigmoid(np.abs(first[..., 0] - second[..., 0]), 5, -1.6) * angles[..., 0] * angles[..., 1]
    np.fill_diagonal(compatibility, 0)
    return compatibility
