"""Minutiae as (N, 3) arrays of x, y and direction."""

import numpy as np
from numpy.typing import ArrayLike

from fpfilters.evaluation.nbis import extract_nbis_template


def extract_minutiae(image: np.ndarray) -> np.ndarray:
    """Extract ridge endings and bifurcations with NIST's MINDTCT.

    Parameters
    ----------
    image : (H, W) uint8 array
        Dark ridges on white, at about 500 dpi.

    Returns
    -------
    minutiae : (N, 3) float array
        x and y in pixels, and the direction in radians in [0, 2 pi), from x (right) towards y (down).
        An ending points into its ridge, and a bifurcation between its branches.
    """
    template = extract_nbis_template(image)
    points = [] if template is None else template.get()
    rows = [(point.x(), point.y(), np.radians(-point.angle() % 360)) for point in points]
    return validate_minutiae(rows, "minutiae")


def validate_minutiae(minutiae: ArrayLike, name: str) -> np.ndarray:
    """Return `minutiae` as an (N, 3) float array, or raise a ValueError that names the parameter `name`."""
    rows = np.asarray(minutiae, float)
    if not rows.size:
        return np.empty((0, 3))
    if rows.ndim != 2 or rows.shape[1] != 3:
        raise ValueError(f"{name} must be an (N, 3) array of x, y and direction; got shape {rows.shape}.")
    if not np.isfinite(rows).all():
        raise ValueError(f"{name} must contain only finite values; got NaN or infinity.")
    return rows


def compute_angular_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the absolute difference between two directions, in radians from 0 to pi."""
    revolutions = (first - second) / (2 * np.pi)
    return 2 * np.pi * np.abs(revolutions - np.rint(revolutions))
