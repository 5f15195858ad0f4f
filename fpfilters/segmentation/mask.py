"""Foreground segmentation.

A variance threshold accepts dirt and text, and rejects wet regions. Here a small network (`network`) classifies each
block from its `features`, and the result is smoothed.
"""

from typing import NamedTuple

from fpfilters.backend import Array, empty, fuse_launches, kernel
from fpfilters.backend.math_functions import ramp
from fpfilters.backend.primitives import load, sqrt, store, where
from fpfilters.imaging.gaussian import normalized_gaussian_blur
from fpfilters.imaging.resample import resample
from fpfilters.ridges.normalization import NormalizedImage
from fpfilters.ridges.orientation_frequency import InitialEstimate
from fpfilters.segmentation.border_components import remove_border_components
from fpfilters.segmentation.features import compute_features
from fpfilters.segmentation.network import predict_foreground

BOUNDARY_SIGMA = 1.7
"""Gaussian sigma in blocks."""
BOUNDARY_RAMP = (0.1, 0.4)
"""Range of the smoothed probability that is mapped linearly to [0, 1]."""
MIN_ACTIVE_PROBABILITY = 0.015
"""Blocks with a lower smoothed probability are excluded from the prefilter."""
FOREGROUND_THRESHOLD = 0.9
"""Probability above which a position is foreground. The rendered ridges fade out over lower values."""
MIN_CONTRAST = 0.7
"""Standard deviation in gray levels below which a block is blank."""


class Segmentation(NamedTuple):
    """Block maps with values in [0, 1]."""

    foreground_probability: Array
    active_mask: Array
    """1 in the foreground and in the margin that its filters read, otherwise 0."""


@kernel
def _sharpen_boundary(n: int, y: int, x: int, probability: Array, active_mask: Array) -> None:
    smoothed = load(probability[n], y, x)
    store(active_mask[n], y, x, where(smoothed > MIN_ACTIVE_PROBABILITY, 1.0, 0.0))
    store(probability[n], y, x, ramp(smoothed, BOUNDARY_RAMP[0], BOUNDARY_RAMP[1]))


def segment_foreground(normalized: NormalizedImage, estimate: InitialEstimate) -> Segmentation:
    """Classify each block. This runs before the prefilter, so that every filter can skip the background."""
    prediction = predict_foreground(compute_features(normalized, estimate))
    active_mask = empty(prediction, prediction.shape)
    with fuse_launches():
        probability = normalized_gaussian_blur(prediction, BOUNDARY_SIGMA)
        _sharpen_boundary(probability.shape, probability, active_mask)
    remove_border_components(probability, probability)
    return Segmentation(probability, active_mask)


@kernel
def _exclude_blank_blocks(n: int, y: int, x: int, probability: Array, local_energy: Array) -> None:
    contrast = sqrt(load(local_energy[n], y, x))
    store(
        probability[n],
        y,
        x,
        ramp(load(probability[n], y, x), 0.1, 0.9) * ramp(contrast, MIN_CONTRAST, 2.0 * MIN_CONTRAST),
    )


def convert_user_mask(mask: Array, normalized: NormalizedImage) -> Array:
    """Return the foreground probability for a user's bool `mask` of any size. It is 0 in blank blocks."""
    probability = resample(mask.astype("float32"), normalized.energy.shape[1:]).copy()
    _exclude_blank_blocks(probability.shape, probability, normalized.local_energy)
    return probability
