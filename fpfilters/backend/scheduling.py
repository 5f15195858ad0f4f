"""Stack sizes and concurrency for each device, and the download of results."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend.arrays import Array, import_cupy, is_on_host
from fpfilters.backend.interop import Placement
from fpfilters.backend.parallel_map import map_in_threads
from fpfilters.backend.thread_count import get_thread_count

# Maximum pixels per stack. A host stack fits in the CPU caches, and a GPU stack amortizes the launch latency.
HOST_STACK_PIXELS = 1 << 20
RESIDENT_STACK_PIXELS = 1 << 26
UPLOADED_STACK_PIXELS = 1 << 23
TRANSFER_STREAM_COUNT = 4
"""Host stacks in flight on a GPU. While one is computed, the others are staged, uploaded or downloaded."""


def count_stacks(placement: Placement, image_count: int, image_pixels: int) -> int:
    """Return the number of stacks for `image_count` images of `image_pixels` pixels each."""
    if placement.compute_device is None:  # A multiple of the thread count balances the load.
        max_pixels, multiple = HOST_STACK_PIXELS, get_thread_count()
    else:
        max_pixels, multiple = RESIDENT_STACK_PIXELS if placement.is_resident else UPLOADED_STACK_PIXELS, 1
    return min(ceil_divide(image_count, max(max_pixels // image_pixels, 1) * multiple) * multiple, image_count)


def map_stack_tasks[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], placements: Sequence[Placement]
) -> list[Result]:
    """Map in threads if all work is on the host. GPU work stays in the caller's thread, which owns the stream."""
    if all(placement.compute_device is None for placement in placements):
        return map_in_threads(function, items)
    return [function(item) for item in items]


@cache
def _get_transfer_stream(device_id: int, index: int) -> Any:
    """The streams are permanent, because CuPy keeps a separate memory pool for each."""
    return import_cupy().cuda.Stream(non_blocking=True)


def run_pipelined[Item](
    function: Callable[[Sequence[Item]], None], items: Sequence[Item], placements: Sequence[Placement]
) -> None:
    """Call `function` on groups of `items`. It must take each item from the caller's memory back to it.

    Host arrays are processed one item per call, concurrently, so that a GPU's transfers overlap its kernels. Arrays on
    a GPU are processed in a single call, which therefore needs to synchronize at most once.
    """
    compute_devices = {placement.compute_device for placement in placements}
    if len(items) < 2 or len(compute_devices) > 1 or any(each.is_resident for each in placements):
        function(items)
    elif (device_id := compute_devices.pop()) is None:
        map_in_threads(lambda item: function([item]), items)
    else:

        def run_on_stream(index: int) -> None:
            with import_cupy().cuda.Device(device_id), _get_transfer_stream(device_id, index % TRANSFER_STREAM_COUNT):
                function([items[index]])

        map_in_threads(run_on_stream, range(len(items)), min(TRANSFER_STREAM_COUNT, len(items), get_thread_count()))


def download_to_staging(array: Any) -> Array:
    """Return `array` on the host. A GPU array arrives in pinned memory: copy it, and do not retain it."""
    if is_on_host(array):
        return array
    memory = import_cupy().cuda.alloc_pinned_memory(array.nbytes)
    return array.get(out=np.frombuffer(memory, array.dtype, array.size).reshape(array.shape))
