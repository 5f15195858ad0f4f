"""Inference of the scan resolution from the dominant ridge period."""

from bisect import bisect_left
from typing import Literal, NamedTuple

import numpy as np

from fpfilters.backend import Array
from fpfilters.backend.replay import run_with_replay
from fpfilters.limits import MAX_PIXELS
from fpfilters.ridges.dominant_period import estimate_dominant_periods

REFERENCE_DPI = 500.0
NATIVE_DPI_RANGE = (440, 600)
"""Images in this range are processed without resampling."""

# Ridge periods vary by a factor of 2 among fingers, so only widely spaced resolutions can be distinguished.
# `benchmarks/period_estimate.py` prints the distributions behind these constants.
RESOLUTIONS = (175.0, 250.0, 350.0, REFERENCE_DPI, 750.0, 1000.0, 1500.0, 2000.0)
PERIOD_BOUNDS = (3.6, 5.3, 6.2, 13.3, 15.5, 24.0, 33.0)
"""Periods in pixels that separate RESOLUTIONS. Over 99% of the 500 dpi tuning prints lie between 6.2 and 13.3."""
PLAUSIBLE_PERIOD_RANGE = (5.5, 15.0)
"""In pixels at 500 dpi. It contains every tuning print."""
MIN_SUPPORT, MIN_CONTRADICTING_SUPPORT = 0.7, 1.5
"""The support that a period needs to determine a resolution, and to contradict a stated one."""
MAX_THUMBNAIL_PIXELS, MAX_THUMBNAIL_PERIOD, MIN_THUMBNAIL_SUPPORT = 320 * 250, 4.5, 0.25
"""In a small image a short period needs less support: upsampling is cheap, and at 500 dpi the output would be white."""

type DpiSource = Literal["given", "estimated", "default"]


class ResolutionEstimate(NamedTuple):
    dpi: float
    source: DpiSource


_ESTIMATES = (*(ResolutionEstimate(dpi, "estimated") for dpi in RESOLUTIONS), ResolutionEstimate(500.0, "default"))


def compute_scale_factor(dpi: float) -> float:
    """Return the number of input pixels per pixel of the resampled image."""
    return 1.0 if NATIVE_DPI_RANGE[0] <= dpi <= NATIVE_DPI_RANGE[1] else dpi / REFERENCE_DPI


def measure_periods(images: Array) -> Array:
    """Return `estimate_dominant_periods(images)`, by replay if the shape has been seen before."""
    return run_with_replay(estimate_dominant_periods, estimate_dominant_periods, images)


def group_by_resolution(periods: np.ndarray, pixel_count: int) -> dict[ResolutionEstimate, list[int]]:
    """Return the image indices for each distinct estimate, from the host copy of `measure_periods`."""
    groups: dict[int, list[int]] = {}
    # A Python loop takes under 1 microsecond per image, less than NumPy's call overhead for a small stack.
    for index, (period, support) in enumerate(periods.tolist()):
        choice = bisect_left(PERIOD_BOUNDS, period)
        exceeds_limit = pixel_count > MAX_PIXELS * (RESOLUTIONS[choice] / REFERENCE_DPI) ** 2
        is_thumbnail = pixel_count <= MAX_THUMBNAIL_PIXELS and period < MAX_THUMBNAIL_PERIOD
        if exceeds_limit or support < (MIN_THUMBNAIL_SUPPORT if is_thumbnail else MIN_SUPPORT):
            choice = len(RESOLUTIONS)
        groups.setdefault(choice, []).append(index)
    return {_ESTIMATES[choice]: groups[choice] for choice in sorted(groups)}


def check_resolution(image: np.ndarray, dpi: float) -> str | None:
    """Return a message if the ridge period of the (H, W) uint8 `image` is implausible at `dpi`, and otherwise None."""
    period, support = measure_periods(np.ascontiguousarray(image)[None])[0].tolist()
    is_plausible = PLAUSIBLE_PERIOD_RANGE[0] <= period * REFERENCE_DPI / dpi <= PLAUSIBLE_PERIOD_RANGE[1]
    if is_plausible or support < MIN_CONTRADICTING_SUPPORT:
        return None
    return (
        f"the resolution is stated as {dpi:g} dpi, but the ridge period of {period:.1f} pixels indicates about"
        f" {RESOLUTIONS[bisect_left(PERIOD_BOUNDS, period)]:g} dpi"
    )
