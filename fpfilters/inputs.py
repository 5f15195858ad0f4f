"""Validation of the `image` and `mask` arguments, and their conversion to (N, H, W[, C]) arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fpfilters.backend import Array, get_array_module
from fpfilters.backend.interop import Placement, is_array
from fpfilters.limits import MAX_PIXELS

CHANNEL_COUNTS = (1, 3, 4)
SUPPORTED_PILLOW_MODES = ("1", "L", "RGB", "RGBA", "I", "I;16", "F")
REAL_DTYPE_KINDS = "buif"

ImageIndex = tuple[int, int]
"""The index of an `InputArray`, and the index of an image within it."""


@dataclass(frozen=True)
class InputArray:
    """One array of the `image` argument. See `Placement.import_array` for its device."""

    images: Array
    """(N, H, W) or (N, H, W, C), in the original dtype. It may share memory with the argument: never write to it."""
    placement: Placement
    batch_shape: tuple[int, ...]
    """The axes that precede (H, W) in the outputs: (), (N,) or (N, 1)."""
    mask: Array | None = None
    """(N, H, W) bool."""


def is_sequence(argument: Any) -> bool:
    return isinstance(argument, list | tuple)


def read_inputs(image: Any, mask: Any, device: str | None) -> list[InputArray]:
    """Validate `image` and `mask`, and return one `InputArray` for each array in `image`."""
    inputs = [_read_array(value, device) for value in (image if is_sequence(image) else [image])]
    if mask is None:
        return inputs
    masks = mask if is_sequence(image) and is_sequence(mask) else [mask] * len(inputs)
    if len(masks) != len(inputs):
        raise ValueError(f"mask has {len(masks)} entries, but image has {len(inputs)}.")
    return [replace(source, mask=_read_mask(value, source)) for value, source in zip(masks, inputs, strict=True)]


def _convert_to_array(value: Any, name: str) -> Any:
    if is_array(value):
        return value
    if getattr(value, "mode", "L") not in SUPPORTED_PILLOW_MODES:
        raise TypeError(
            f"{name} is a Pillow image of mode {value.mode}, whose values are not gray levels."
            f" Pass {name}.convert('L')."
        )
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return np.asarray(value)
    raise TypeError(
        f"{name} is of type {type(value).__name__}, but a NumPy, CuPy or torch array, or a list of them, is needed."
        " Read a file with fpfilters.imread."
    )


def _parse_batch_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Validate an image shape, and return its axes before (H, W)."""
    if len(shape) == 2 or (len(shape) == 3 and shape[-1] in CHANNEL_COUNTS):
        batch_axes = 0
    elif len(shape) == 4 and shape[1] == 1:
        batch_axes = 2
    elif len(shape) == 3 or (len(shape) == 4 and shape[-1] in CHANNEL_COUNTS):
        batch_axes = 1
    else:
        raise ValueError(
            f"image has shape {shape}, but (H, W), (N, H, W) or (N, 1, H, W) is needed;"
            " the first two may have a last axis of 1, 3 or 4 color channels."
        )
    height, width = shape[batch_axes : batch_axes + 2]
    if height * width == 0:
        raise ValueError(f"image has shape {shape}, but at least one pixel is needed.")
    if height * width > MAX_PIXELS:
        raise ValueError(f"image has {width} x {height} pixels, but the limit is {MAX_PIXELS:,}.")
    return shape[:batch_axes]


def _read_array(value: Any, device: str | None) -> InputArray:
    value = _convert_to_array(value, "image")
    placement = Placement.from_array(value, device)
    batch_shape = _parse_batch_shape(tuple(value.shape))
    with placement.activate():
        array = placement.import_array(value)
    if array.dtype.kind not in REAL_DTYPE_KINDS:
        raise TypeError(f"image has dtype {array.dtype}, but a real number type is needed.")
    if not batch_shape:
        array = array[None]
    elif len(batch_shape) == 2:
        array = array[:, 0]
    return InputArray(array, placement, batch_shape)


def _read_mask(value: Any, source: InputArray) -> Array:
    count, height, width = source.images.shape[:3]
    expected_shape = (*source.batch_shape, height, width)
    with source.placement.activate():
        mask = source.placement.import_array(_convert_to_array(value, "mask"))
        if mask.dtype.kind not in REAL_DTYPE_KINDS:
            raise TypeError(f"mask has dtype {mask.dtype}, but bool is needed.")
        if mask.shape not in ((height, width), expected_shape):
            raise ValueError(f"mask has shape {mask.shape}, but the image's, {expected_shape}, is needed.")
        return get_array_module(mask).broadcast_to(mask.reshape(-1, height, width) > 0, (count, height, width))
