"""Conversion of grayscale or color images of any real dtype to uint8 gray levels.

An image's maximum implies its *nominal range*: 0..1 for floats, or 8, 12, 16, ... bits. If its values occupy only a
small part of that range, the *occupied range* is mapped to the gray levels instead. Nothing here synchronizes a GPU.
"""

import math

import numpy as np

from fpfilters.backend import Array, get_array_module

LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in Pillow.
# Resampling overshoots, so floats may exceed their nominal range (0..1 or 0..255) up to these limits, and are clipped.
MAX_UNIT_RANGE_VALUE, MAX_BYTE_RANGE_VALUE = 2, 320
MAX_UNDERSHOOT_FRACTION = 0.25

MIN_DEEP_LEVEL_COUNT, MIN_FLOAT_LEVEL_COUNT = 128, 64
"""The nominal range is kept if it yields this many gray levels: for more than 8 bits, and for floats up to 1 or 255."""
MIN_FLOAT_STEP = 2.0**-16
"""The smallest fraction of a float image's nominal range that becomes one gray level. For integers the step is 1."""
MAX_SAMPLE_COUNT = 1 << 13
OUTLIER_FRACTION, RANGE_MARGIN = 0.002, 0.25
"""The occupied range ends at most RANGE_MARGIN of its width beyond these quantiles, which excludes defective pixels."""
LEVEL_TOLERANCE = 0.1
"""In gray levels. It covers the rounding of 8-bit levels that are stored as float16 or stretched to 12 bits."""


def compute_value_ranges(images: Array) -> Array:
    """Return the minimum and maximum of each image as (N, 2) float64."""
    axes = tuple(range(1, images.ndim))
    return get_array_module(images).stack([images.min(axes), images.max(axes)], axis=1).astype(np.float64)


def check_value_ranges(value_ranges: np.ndarray) -> None:
    """Raise ValueError if the host array from `compute_value_ranges` shows non-finite or negative gray levels."""
    if not np.isfinite(value_ranges).all():
        raise ValueError("image holds NaN or infinity, but every gray level must be finite.")
    for low, high in value_ranges[value_ranges[:, 0] < -MAX_UNDERSHOOT_FRACTION * np.maximum(value_ranges[:, 1], 1)]:
        raise ValueError(f"image has values from {low:g} to {high:g}, but gray levels start at 0 for black.")


def _compute_luma(colors: Array) -> Array:
    """Reduce the last axis, of 1 or 3 channels."""
    if colors.shape[-1] == 1:
        return colors[..., 0]
    red, green, blue = (np.float32(weight) * colors[..., channel] for channel, weight in enumerate(LUMA_WEIGHTS))
    return red + green + blue


def _compute_nominal_scale(maxima: Array, dtype: np.dtype) -> Array:
    """Return the gray levels per unit of each image's nominal range."""
    xp = get_array_module(maxima)
    scale = 2.0 ** (8 - 4 * xp.ceil(xp.log2(xp.maximum(maxima + 1, 256)) / 4))
    if dtype.kind in "fb":
        scale = xp.where(maxima <= MAX_UNIT_RANGE_VALUE, 255.0, xp.where(maxima <= MAX_BYTE_RANGE_VALUE, 1.0, scale))
    return scale


def _quantize(values: Array, origin: Array, scale: Array, rounding_offset: Array) -> Array:
    """Return (values - origin) * scale + rounding_offset, clipped and truncated. Each parameter is (N,)."""
    dtype, per_image = np.result_type(values.dtype, np.float32), (slice(None), *[None] * (values.ndim - 1))
    levels = values.astype(dtype)
    levels -= origin.astype(dtype)[per_image]
    levels *= scale.astype(dtype)[per_image]
    levels += rounding_offset.astype(dtype)[per_image]
    return get_array_module(values).clip(levels, 0, 255).astype(np.uint8)


def _sample_pixels(colors: Array) -> Array:
    """Return at most MAX_SAMPLE_COUNT pixels of each (H, W, C) image, from all rows and columns, as float64."""
    count, height, width, channel_count = colors.shape
    step = math.ceil(height * width / MAX_SAMPLE_COUNT)
    while math.gcd(step, width) > 1:
        step += 1
    return colors.reshape(count, -1, channel_count)[:, ::step].astype(np.float64)


def _has_8_bit_levels(samples: Array, scale: Array) -> Array:
    """Return whether each image's samples are 8-bit levels, shifted or stretched to its nominal range."""
    xp = get_array_module(samples)
    scales = xp.stack([scale, xp.where(scale < 1, 255 / (256 / scale - 1), scale)], axis=1)
    levels = samples.reshape(len(samples), 1, -1) * scales[:, :, None]
    return xp.abs(levels - xp.rint(levels)).max(axis=2).min(axis=1) <= LEVEL_TOLERANCE


def _compute_occupied_range(samples: Array) -> tuple[Array, Array]:
    """Return the limits of each row, without outliers. The extreme values count once, as they may be padding."""
    xp = get_array_module(samples)
    samples, image_indices = xp.sort(samples, axis=1), xp.arange(len(samples))
    minimum, maximum = samples[:, 0], samples[:, -1]
    first, last = (samples == minimum[:, None]).sum(axis=1), (samples < maximum[:, None]).sum(axis=1) - 1
    outlier_count = (OUTLIER_FRACTION * xp.maximum(last - first, 0)).astype(np.int64)
    low = samples[image_indices, xp.minimum(first + outlier_count, samples.shape[1] - 1)]
    high = samples[image_indices, last - outlier_count]
    margin = xp.where(high > low, RANGE_MARGIN * (high - low), np.inf)
    return xp.maximum(minimum, low - margin), xp.minimum(maximum, high + margin)


def _convert_colors(colors: Array, maxima: Array) -> Array:
    """Convert (N, H, W, 1 or 3) of any dtype but uint8 to (N, H, W) uint8."""
    xp, samples = get_array_module(colors), _sample_pixels(colors)
    scale, (low, high) = _compute_nominal_scale(maxima, colors.dtype), _compute_occupied_range(_compute_luma(samples))
    is_narrow = (high - low) * scale < xp.where(scale < 1, MIN_DEEP_LEVEL_COUNT, MIN_FLOAT_LEVEL_COUNT)
    # Values that span less than one level can lie within LEVEL_TOLERANCE of it by coincidence.
    is_8_bit = _has_8_bit_levels(samples, scale) & ((high - low) * scale > 2 * LEVEL_TOLERANCE)
    uses_occupied_range = is_narrow & (high > low) & ~is_8_bit
    min_step = xp.minimum(MIN_FLOAT_STEP * 256 / scale, 1.0) if colors.dtype.kind == "f" else 1.0
    step = xp.maximum((high - low) / 255, min_step)
    origin = xp.where(uses_occupied_range, high - 255 * step, 0.0)
    # Truncating the extra bits inverts both a left shift and a stretch to full scale.
    rounding_offset = xp.where(uses_occupied_range | (scale >= 1), 0.5, 0.0)
    mapping = origin, xp.where(uses_occupied_range, 1 / step, scale), rounding_offset
    if colors.shape[-1] == 1:
        return _quantize(colors[..., 0], *mapping)
    # A color cast can exceed the occupied range of the luma, so that range cannot be applied to the channels.
    nominal = (_compute_luma(_quantize(colors, *mapping)) + 0.5).astype(np.uint8)
    return xp.where(uses_occupied_range[:, None, None], _quantize(_compute_luma(colors), *mapping), nominal)


def convert_to_gray_levels(images: Array) -> tuple[Array, Array | None]:
    """Convert (N, H, W) or (N, H, W, 1, 3 or 4) to (N, H, W) uint8. Alpha is composited over white.

    Also returns the argument for `check_value_ranges`, which is None for uint8.
    """
    channels = images[..., None] if images.ndim == 3 else images
    colors, alpha, value_ranges = channels[..., :3], channels[..., 3] if channels.shape[-1] == 4 else None, None
    if images.dtype == np.uint8:
        luma = _compute_luma(colors)
    else:
        # `check_value_ranges` reports NaN once the ranges are on the host.
        with np.errstate(all="ignore"):
            value_ranges = compute_value_ranges(channels)
            luma = _convert_colors(colors, (value_ranges if alpha is None else compute_value_ranges(colors))[:, 1])
            if alpha is not None:
                scale = _compute_nominal_scale(compute_value_ranges(alpha)[:, 1], alpha.dtype)
                alpha = _quantize(alpha, 0 * scale, scale, 0.5 * (scale >= 1))
    if alpha is not None:
        luma = 255 - (255 - luma) * (alpha / np.float32(255))
    return (luma if luma.dtype == np.uint8 else (luma + 0.5).astype(np.uint8)), value_ranges
