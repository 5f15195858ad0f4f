"""Reduction of samples with more than 8 bits to uint8 grayscale."""

import numpy as np

from fpfilters.imaging import grayscale


def reduce_samples(samples: np.ndarray) -> np.ndarray:
    """Convert (H, W) or (H, W, C) samples to (H, W) uint8, scaled as an array passed to `enhance` is.

    C is 1 (gray), 2 (gray and alpha), 3 (RGB) or 4 (RGB and alpha). Alpha is composited over white.
    """
    samples = np.atleast_3d(samples)
    has_alpha = samples.shape[2] in (2, 4)
    colors = (samples[..., :-1] if has_alpha else samples)[None]
    (pixels,), value_ranges = grayscale.convert_to_gray_levels(colors)
    if value_ranges is not None:
        grayscale.check_value_ranges(value_ranges)
    if not has_alpha:
        return pixels
    opacity = samples[..., -1].astype(np.float32) / (1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max)
    return np.rint(255 - (255 - pixels) * opacity.clip(0, 1)).astype(np.uint8)
