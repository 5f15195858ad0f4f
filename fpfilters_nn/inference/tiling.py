"""Split inference into sub-batches and overlapping tiles, to bound its memory."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

# Tile size and overlap of `run_network_tiled`, in pixels. Both are multiples of every network's stride.
TILE_SIZE, TILE_MARGIN = 1280, 160

_HOST_SUB_BATCH_PIXELS = 1 << 18  # The activations of a larger sub-batch exceed the CPU caches.
_GPU_SUB_BATCH_PIXELS = 1 << 24

type Maps = dict[str, Tensor]


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Replicate the last row and column of (N, H, W) `images` until H and W are multiples of `multiple`."""
    return functional.pad(images, (0, -images.shape[2] % multiple, 0, -images.shape[1] % multiple), "replicate")


def to_network_input(images: Tensor) -> Tensor:
    """Convert (N, H, W) uint8 `images` to (N, 1, H, W) float32 in [-1, 1]."""
    return images[:, None].float().div(127.5).sub_(1)


def map_sub_batches(function: Callable[[Tensor], Maps], images: Tensor) -> Maps:
    """Apply `function` to sub-batches of (N, H, W) `images`, sized for their device, and concatenate the maps."""
    batch_size = max(1, (_GPU_SUB_BATCH_PIXELS if images.is_cuda else _HOST_SUB_BATCH_PIXELS) // images[0].numel())
    results = [function(sub_batch) for sub_batch in images.split(batch_size)]
    if len(results) == 1:
        return results[0]
    return {name: torch.cat([maps[name] for maps in results]) for name in results[0]}


def map_tiles(
    function: Callable[..., Maps], image_shape: tuple[int, ...], tile_size: int, margin: int, *inputs: Tensor
) -> Maps:
    """Apply `function` to tiles of `inputs` with `margin` pixels of overlap, and stitch its (N, C, h, w) maps.

    Each input and map covers `image_shape` pixels, with a power-of-two stride that divides `tile_size` and `margin`.
    """
    row_spans, column_spans = (_split_axis(length, tile_size, margin) for length in image_shape)
    if len(row_spans) == len(column_spans) == 1:
        return function(*inputs)
    stitched: Maps = {}
    for (top, bottom), (left, right) in itertools.product(row_spans, column_spans):
        y, x = max(top - margin, 0), max(left - margin, 0)
        height, width = min(bottom + margin, image_shape[0]) - y, min(right + margin, image_shape[1]) - x
        tiles = [_crop_map(tensor, image_shape, y, y + height, x, x + width) for tensor in inputs]
        for name, output in function(*tiles).items():
            if name not in stitched:
                stride = _infer_stride(output, (height, width))
                shape = (*output.shape[:2], *(math.ceil(length / stride) for length in image_shape))
                stitched[name] = torch.empty(
                    shape, dtype=output.dtype, device=output.device, memory_format=torch.channels_last
                )
            interior = _crop_map(output, (height, width), top - y, bottom - y, left - x, right - x)
            _crop_map(stitched[name], image_shape, top, bottom, left, right).copy_(interior)
    return stitched


def map_bounding_box(
    function: Callable[..., Maps], active_mask: Tensor, stride: int, margin: int, *inputs: Tensor
) -> Maps:
    """Apply `function` to the bounding box of `active_mask`, extended by `margin` pixels. Its maps are 0 elsewhere.

    `active_mask` is (N, 1, h, w) bool with a stride of `stride` pixels. If it is all False, the box is one element.
    """
    if active_mask.is_cuda:  # Computing the box would synchronize the host with the device.
        return function(*inputs)
    image_shape = height, width = active_mask.shape[2] * stride, active_mask.shape[3] * stride
    top, bottom, left, right = 0, stride, 0, stride
    if len(positions := active_mask.nonzero()[:, 2:] * stride):
        top, left = (positions.amin(0) - margin).clamp(min=0).tolist()
        bottom, right = (positions.amax(0) + stride + margin).tolist()
        bottom, right = min(bottom, height), min(right, width)
    outputs = function(*(_crop_map(tensor, image_shape, top, bottom, left, right) for tensor in inputs))
    padding = left, width - right, top, height - bottom
    return {
        name: functional.pad(output, [size // _infer_stride(output, (bottom - top, right - left)) for size in padding])
        for name, output in outputs.items()
    }


def run_network_tiled(function: Callable[[Tensor], Maps], images: Tensor) -> Maps:
    """Apply `function` to the `to_network_input` form of each tile of (N, H, W) uint8 `images`."""

    def run_sub_batch(sub_batch: Tensor) -> Maps:
        image_shape = sub_batch.shape[1:]
        return map_tiles(lambda tile: function(to_network_input(tile)), image_shape, TILE_SIZE, TILE_MARGIN, sub_batch)

    return map_sub_batches(run_sub_batch, images)


def _split_axis(length: int, tile_size: int, margin: int) -> list[tuple[int, int]]:
    """Return the start and stop of each tile. The last tile absorbs a remainder of up to `2 * margin` pixels."""
    starts = [0, *range(tile_size, length - 2 * margin, tile_size)]
    return list(zip(starts, [*starts[1:], length], strict=True))


def _infer_stride(tensor: Tensor, image_shape: tuple[int, ...]) -> int:
    return 2 ** round(math.log2(max(image_shape) / max(tensor.shape[-2:])))


def _crop_map(tensor: Tensor, image_shape: tuple[int, ...], top: int, bottom: int, left: int, right: int) -> Tensor:
    """Return the view of `tensor` that covers a box given in image pixels."""
    stride = _infer_stride(tensor, image_shape)
    return tensor[..., top // stride : math.ceil(bottom / stride), left // stride : math.ceil(right / stride)]
