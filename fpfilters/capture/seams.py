"""The boundary between two touching fingers, as a minimum-cost path from top to bottom through the block maps."""

from typing import NamedTuple

import numpy as np

from fpfilters.backend import Array
from fpfilters.capture.model import Perceptron, apply_perceptron
from fpfilters.ridge_field import RidgeField
from fpfilters.segmentation.mask import FOREGROUND_THRESHOLD

FEATURE_OFFSETS = (1, 2, 4, 7)
"""Distances in blocks at which the two sides of a block are compared."""
DIAGONAL_COST = 0.15
"""Cost of a step to an adjacent column. The cost of a foreground block is -log(seam probability)."""
MAX_BLOCK_COST = 5.0
MIN_FINGER_BLOCKS = 300
"""50 square millimeters."""


class BlockMaps(NamedTuple):
    """The block maps of a `RidgeField` that splitting reads: of a stack on its device, or of one image on the host."""

    foreground_probability: Array
    passband_energy_ratio: Array
    orientation_field: Array
    energy: Array
    brightness: Array

    @staticmethod
    def from_field(field: RidgeField) -> "BlockMaps":
        ratio, normalized = field.prefilter.passband_energy_ratio, field.normalized
        return BlockMaps(
            field.foreground_probability, ratio, field.orientation_field, normalized.energy, normalized.brightness
        )

    @property
    def is_foreground(self) -> Array:
        return self.foreground_probability > FOREGROUND_THRESHOLD

    def swap_axes(self) -> "BlockMaps":
        """Exchange x and y of one image's maps. This negates the cosine of the doubled angle."""
        maps = BlockMaps(*(values.swapaxes(-1, -2) for values in self))
        return maps._replace(orientation_field=maps.orientation_field * np.array([[[-1]], [[1]], [[1]]], np.float32))


def compute_seam_features(maps: BlockMaps, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return (block count, feature count) for the blocks at (rows, columns). Mirroring x does not change them."""
    cos2, sin2, wavenumber = maps.orientation_field
    coherence = np.hypot(cos2, sin2) + 1e-6
    levels = [maps.foreground_probability, maps.passband_energy_ratio, coherence]
    # Only differences of these are used, because their values depend on the sensor or the finger.
    relative = [np.log(maps.energy + 8), np.log(maps.brightness + 30), np.log(wavenumber)]
    planes = np.stack([*levels, *relative, cos2 / coherence, sin2 / coherence])
    center = planes[:, rows, columns]
    features = [*center[:3], center[6]]
    for offset in FEATURE_OFFSETS:
        left, right = (planes[:, rows, (columns + step).clip(0, cos2.shape[1] - 1)] for step in (-offset, offset))
        mean, difference = (left + right) / 2, right - left
        features += [*(mean - center)[:5], *abs(difference[:6]), mean[6], difference[7], np.hypot(*difference[6:])]
    return np.stack(features, axis=-1)


def compute_seam_costs(maps: BlockMaps, region: np.ndarray, layers: Perceptron) -> np.ndarray:
    """Return the cost of cutting through each block of the bool map `region`, and 0 outside it."""
    costs = np.zeros(region.shape, np.float32)
    logits = apply_perceptron(layers, compute_seam_features(maps, *np.nonzero(region)))
    costs[region] = np.minimum(np.logaddexp(0, -logits), MAX_BLOCK_COST)
    return costs


class Seam(NamedTuple):
    is_left: np.ndarray
    """Bool block map of the part of the region that is left of the seam."""
    features: np.ndarray
    """The input of `CaptureModel.cut`."""


def _trace_paths(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cheapest path from the first row to each block of the last row, as (rows, columns), and its cost."""
    row_count, column_count = costs.shape
    totals, steps = costs[0], np.zeros(costs.shape, np.intp)
    options = np.full((3, column_count), np.inf, np.float32)
    for row in range(1, row_count):
        options[0, 1:], options[1], options[2, :-1] = totals[:-1] + DIAGONAL_COST, totals, totals[1:] + DIAGONAL_COST
        steps[row], totals = options.argmin(axis=0) - 1, options.min(axis=0) + costs[row]
    paths = np.tile(np.arange(column_count), (row_count, 1))
    for row in range(row_count - 1, 0, -1):
        paths[row - 1] = paths[row] + steps[row, paths[row]]
    return paths, totals


def find_seam(region: np.ndarray, costs: np.ndarray) -> Seam | None:
    """Return the cheapest seam that leaves MIN_FINGER_BLOCKS of the bool map `region` on each side, if there is one."""
    rows = np.flatnonzero(region.any(axis=1))
    window = slice(rows[0], rows[-1] + 1)
    blocks, costs = region[window], (costs * region)[window]
    # One candidate passes through each block of the middle row.
    middle = int(np.searchsorted(blocks.sum(axis=1).cumsum(), blocks.sum() / 2))
    (upper_paths, upper_costs), (lower_paths, lower_costs) = map(
        _trace_paths, (costs[: middle + 1], costs[middle:][::-1])
    )
    paths, totals = np.vstack([upper_paths, lower_paths[-2::-1]]), upper_costs + lower_costs - costs[middle]
    left_widths = np.take_along_axis(blocks.cumsum(axis=1), paths, axis=1)
    widths = np.stack([left_widths, blocks.sum(axis=1)[:, None] - left_widths])
    areas = widths.sum(axis=1)
    is_valid = areas.min(axis=0) >= MIN_FINGER_BLOCKS
    if not is_valid.any():
        return None
    heights = np.maximum((widths > 2).sum(axis=1), 1)
    relative_costs = totals / heights.min(axis=0)
    best = np.where(is_valid, relative_costs, np.inf).argmin()
    is_left = np.zeros_like(region)
    is_left[window] = blocks & (np.arange(region.shape[1]) <= paths[:, best, None])
    # The mean width of the rows, weighted by their width, is insensitive to fragments.
    mean_widths = (widths[..., best] ** 2).sum(axis=1) / areas[:, best]
    sizes = np.log([mean_widths.sum(), mean_widths.min(), areas[:, best].min(), *np.sort(heights[:, best])])
    contact_length = np.take_along_axis(blocks, paths[:, best, None], axis=1).sum() / heights[:, best].min()
    return Seam(is_left, np.array([relative_costs[best], contact_length, *sizes]))
