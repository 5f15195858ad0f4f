"""Separation of the fingers of a slap or a card. It runs on the host, on block maps."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from fpfilters.capture.model import CaptureModel, apply_perceptron
from fpfilters.capture.seams import MIN_FINGER_BLOCKS, BlockMaps, compute_seam_costs, find_seam
from fpfilters.ridges.grids import BLOCK_SIZE

# Lengths are in blocks of 0.4 mm.
MIN_PAIR_EXTENTS = (72, 42)
"""(height, width). A foreground that is smaller along both axes is one finger."""
MIN_LINE_BLOCKS = 4
"""Foreground blocks from which a row or a column counts toward an extent."""
FRAGMENT_RADIUS = 2
"""Components are dilated by this radius, so that a crease or a dry patch does not divide a finger."""
MAX_PHALANX_GAP, MIN_PHALANX_ALIGNMENT = 10, 0.6
"""A region is a lower phalanx if it is this near below another, and its mean of cos(2 * ridge angle) is this high."""
MIN_RELATIVE_AREA = 0.12
"""Regions below this fraction of the largest one's area are residue."""
MAX_COMPONENT_BLOCKS = 60_000
"""100 square centimeters. A larger component is not cut, which bounds the time and the memory."""
CROP_MARGIN = 4
BACKGROUND_PERCENTILE = 90


class BoundingBox(NamedTuple):
    """In pixels of the input, in Pillow's order. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int


@dataclass(frozen=True, eq=False, repr=False)
class Finger:
    """One finger of an image, on the host.

    Attributes
    ----------
    image : (H, W) uint8 array
        The input within `bounding_box`, with dark ridges. The background level replaces the other fingers.
    mask : (H, W) bool array
        The foreground of this finger in `image`.
    bounding_box : (left, top, right, bottom)
        A named tuple, in pixels of the input. It includes a margin of 1.6 mm around `mask`.
    dpi : float
        The provided or estimated resolution of the input.
    """

    image: np.ndarray
    mask: np.ndarray
    bounding_box: BoundingBox
    dpi: float

    def __repr__(self) -> str:
        return f"Finger({self.bounding_box}, dpi={self.dpi:g})"


def _exceeds_extent(region: np.ndarray, axis: int) -> bool:
    return bool(np.count_nonzero(region.sum(axis=1 - axis) >= MIN_LINE_BLOCKS) >= MIN_PAIR_EXTENTS[axis])


def may_hold_multiple_fingers(is_foreground: np.ndarray) -> bool:
    """A fast test on a bool block map. If it is False, `label_fingers` finds at most one finger."""
    return _exceeds_extent(is_foreground, 0) or _exceeds_extent(is_foreground, 1)


def _cut_component(maps: BlockMaps, component: np.ndarray, model: CaptureModel) -> list[np.ndarray]:
    """Cut a connected `component` recursively at its most probable seam, vertical or horizontal."""
    if component.sum() > MAX_COMPONENT_BLOCKS:
        return [component]

    @cache
    def get_costs(axis: int) -> np.ndarray:
        return compute_seam_costs(*((maps, component) if axis else (maps.swap_axes(), component.T)), model.seam)

    pending, fingers = [component], []
    while pending:
        region, best_logit, best_side = pending.pop(), 0.0, None
        for axis in 0, 1:
            seam = find_seam(region if axis else region.T, get_costs(axis)) if _exceeds_extent(region, axis) else None
            if seam and (logit := float(apply_perceptron(model.cut, seam.features))) > best_logit:
                best_logit, best_side = logit, seam.is_left if axis else seam.is_left.T
        if best_side is None:
            fingers.append(region)
        else:
            pending += [best_side, region & ~best_side]
    return fingers


class _Region(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    """The coordinates of its blocks."""


def _is_above(upper: _Region, lower: _Region) -> bool:
    """Whether `upper` covers the center column of `lower`, and ends above its center row."""
    return bool(
        upper.columns.min() < lower.columns.mean() < upper.columns.max() and upper.rows.max() < lower.rows.mean()
    )


def _is_phalanx(region: _Region, regions: list[_Region], maps: BlockMaps) -> bool:
    cos2, sin2 = maps.orientation_field[:2, region.rows, region.columns]
    return -np.cos(np.arctan2(sin2, cos2)).mean() > MIN_PHALANX_ALIGNMENT and any(
        _is_above(other, region) and region.rows.min() - other.rows.max() < MAX_PHALANX_GAP for other in regions
    )


def _sort_regions(regions: list[_Region]) -> list[_Region]:
    """Sort from left to right. If a finger is above another, as on a card, sort row by row."""
    regions = sorted(regions, key=lambda region: region.rows.mean())
    for end in range(len(regions)):
        if any(_is_above(upper, regions[end]) for upper in regions[:end]):
            # The row ends at the largest vertical step before the first finger that is certainly in another row.
            end = int(np.diff([region.rows.mean() for region in regions[: end + 1]]).argmax()) + 1
            return _sort_regions(regions[:end]) + _sort_regions(regions[end:])
    return sorted(regions, key=lambda region: region.columns.mean())


def label_fingers(maps: BlockMaps, model: CaptureModel) -> np.ndarray:
    """Return a block map with the number of each finger, from 1, and with 0 for the background and for residue."""
    is_foreground = maps.is_foreground
    if not may_hold_multiple_fingers(is_foreground):
        return is_foreground.astype(np.int32)
    from scipy import ndimage  # Importing it takes longer than assessing 50 prints.

    components, _ = ndimage.label(ndimage.maximum_filter(is_foreground, 2 * FRAGMENT_RADIUS + 1))
    regions = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(components), 1):
        component = (components[rows, columns] == number) & is_foreground[rows, columns]
        if component.sum() >= MIN_FINGER_BLOCKS:
            for part in _cut_component(BlockMaps(*(values[..., rows, columns] for values in maps)), component, model):
                regions.append(_Region(*(np.nonzero(part) + np.array([[rows.start], [columns.start]]))))
    min_area = MIN_RELATIVE_AREA * max((len(region.rows) for region in regions), default=0)
    regions = [region for region in regions if len(region.rows) >= min_area and not _is_phalanx(region, regions, maps)]
    if len(regions) < 2:
        return is_foreground.astype(np.int32)
    labels = np.zeros(is_foreground.shape, np.int32)
    for number, region in enumerate(_sort_regions(regions), 1):
        labels[region] = number
    return labels


def crop_fingers(
    image: np.ndarray, mask: np.ndarray, labels: np.ndarray, field_shape: tuple[int, int], dpi: float
) -> list[Finger]:
    """Cut out each finger of `labels`, the block map of `image` after resampling to `field_shape`."""
    from scipy import ndimage

    if not labels.any():
        return []
    nearest_labels = labels[
        tuple(ndimage.distance_transform_edt(labels == 0, return_distances=False, return_indices=True))
    ]
    # The block row of each pixel row, and the block column of each pixel column.
    block_indices = [
        np.arange(side) * field_side // (side * BLOCK_SIZE)
        for side, field_side in zip(image.shape, field_shape, strict=True)
    ]
    fingers = []
    for number, block_window in enumerate(ndimage.find_objects(labels), 1):
        rows, columns = window = tuple(
            slice(*np.searchsorted(indices, [blocks.start - CROP_MARGIN, blocks.stop + CROP_MARGIN]).tolist())
            for indices, blocks in zip(block_indices, block_window, strict=True)
        )
        is_own = (nearest_labels == number)[block_indices[0][rows]][:, block_indices[1][columns]]
        pixels = image[window].copy()
        if not is_own.all():
            pixels[~is_own] = np.percentile(pixels[is_own], BACKGROUND_PERCENTILE)
        box = BoundingBox(columns.start, rows.start, columns.stop, rows.stop)
        fingers.append(Finger(pixels, mask[window] & is_own, box, dpi))
    return fingers
