"""Thinning of a binary image to an 8-connected skeleton that is one pixel wide.

The algorithm is that of T. Y. Zhang and C. Y. Suen, "A fast parallel algorithm for thinning digital patterns" (1984),
with the treatment of staircases and line ends that scikit-image's `skeletonize` has, so that the results are equal.
"""

from functools import cache

import numpy as np
from scipy import ndimage

# A neighborhood code has one bit for each of the 8 neighbors, clockwise from north.
_NEIGHBOR_BITS = {name: 1 << index for index, name in enumerate(["N", "NE", "E", "SE", "S", "SW", "W", "NW"])}
_CODE_WEIGHTS = np.array([[128, 1, 2], [64, 0, 4], [32, 16, 8]], np.uint8)

# Neighborhoods (their foreground neighbors) that do not follow the Zhang-Suen conditions, keyed by whether the first
# and the second subiteration delete the center pixel.
_STAIRCASE_CORNERS = {
    (True, True): ["N E", "E S", "S W", "W N"],
    (True, False): ["NW N E", "S W NW", "W N NE", "SW W N", "SW W N NE"],
    (False, True): ["N E SE", "SE S W", "E S SW", "NE E S SW"],
}
_LINE_ENDS = {
    (True, False): ["NW N", "N NE", "NE E", "W NW N", "N NE E"],
    (False, True): ["E SE", "S SW", "SW W", "E SE S", "S SW W"],
    (False, False): ["SE S", "W NW"],
}


@cache
def _build_deletion_tables() -> np.ndarray:
    """Return a (2, 256) bool array: whether each subiteration deletes a pixel with each neighborhood code."""
    neighbors = np.array([np.arange(256) & bit > 0 for bit in _NEIGHBOR_BITS.values()])
    north, east, south, west = neighbors[::2]
    neighbor_count = neighbors.sum(0)
    crossing_number = (neighbors & ~np.roll(neighbors, 1, 0)).sum(0)
    is_contour = (crossing_number == 1) & (neighbor_count >= 2) & (neighbor_count <= 6)
    tables = is_contour & ~np.array([east & south & (north | west), north & west & (east | south)])
    for is_deleted, neighborhoods in [*_STAIRCASE_CORNERS.items(), *_LINE_ENDS.items()]:
        for neighborhood in neighborhoods:
            tables[:, sum(_NEIGHBOR_BITS[name] for name in neighborhood.split())] = is_deleted
    return tables


def skeletonize(image: np.ndarray) -> np.ndarray:
    """Return the (H, W) bool skeleton of the nonzero pixels of `image`. Pixels outside the image are background."""
    skeleton = image.astype(bool)
    while True:
        previous_count = np.count_nonzero(skeleton)
        for deletion_table in _build_deletion_tables():
            skeleton &= ~deletion_table[ndimage.correlate(skeleton.view(np.uint8), _CODE_WEIGHTS, mode="constant")]
        if np.count_nonzero(skeleton) == previous_count:
            return skeleton
