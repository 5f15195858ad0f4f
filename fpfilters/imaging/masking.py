"""Application of a foreground mask to an output image."""

import numpy as np

from fpfilters.backend import Array, get_array_module
from fpfilters.imaging.resample import resample


def apply_mask(images: Array, mask: Array) -> Array:
    """Return (N, H, W) uint8 `images` with 255 outside the bool `mask`, which is resampled if its size differs."""
    if mask.shape != images.shape:
        mask = resample(mask.astype(np.float32), images.shape[1:]) > 0.5
    return get_array_module(images).where(mask, images, np.uint8(255))
