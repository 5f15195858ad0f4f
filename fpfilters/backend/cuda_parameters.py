"""The launch geometry and the kernel parameters of a CUDA launch. `cuda_compiler.py` declares the matching types."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend.launch import Stage, split_into_bands

THREADS_PER_BLOCK = 128
MAX_THREADS_PER_BAND = 512
MAX_GRID_SIDE = 65535
"""CUDA's limit on the second and third grid dimension."""
GEOMETRY_WORDS = 7
"""Length of the result of `_get_band_geometry`."""


class CudaLaunch(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    parameters: list[Any]
    """Arrays stand for their data pointers, and Python integers are int64."""


def _flatten_arguments(args: Sequence[Any]) -> list[Any]:
    parameters: list[Any] = []
    for arg in args:
        if getattr(arg, "ndim", 0):
            if not arg.flags.c_contiguous:
                raise ValueError("a kernel was passed an array that is not C-contiguous.")
            parameters += arg, *arg.shape
        else:
            parameters.append(np.float32(arg) if isinstance(arg, float | np.floating) else int(arg))
    return parameters


def _get_thread_columns(stage: Stage) -> int:
    """Return one thread per lane that the CPU runs, since kernels may rely on complete vectors."""
    kernel, grid, _ = stage
    return ceil_divide(grid[2], kernel.lane_count) * kernel.lane_count


def get_reciprocal(divisor: int) -> tuple[int, int]:
    """Return (multiplier, shift) with `n * multiplier >> shift == n // divisor` for 0 <= n < 2 ** 31."""
    shift = 31 + (divisor - 1).bit_length()
    return ceil_divide(1 << shift, divisor), shift


def _plan_single_stage(stage: Stage) -> Iterator[CudaLaunch]:
    """One thread per grid point, on a 3-D grid. More than one launch is needed only beyond MAX_GRID_SIDE."""
    _, (plane_count, row_count, _), args = stage
    column_count, parameters = _get_thread_columns(stage), _flatten_arguments(args)
    block_width = min(column_count, 32 if column_count % 32 == 0 or column_count > 128 else 16)
    block_height = min(THREADS_PER_BLOCK // block_width, row_count)
    row_blocks = ceil_divide(row_count, block_height)
    for first_plane in range(0, plane_count, MAX_GRID_SIDE):
        for first_block in range(0, row_blocks, MAX_GRID_SIDE):
            grid = (
                ceil_divide(column_count, block_width),
                min(row_blocks - first_block, MAX_GRID_SIDE),
                min(plane_count - first_plane, MAX_GRID_SIDE),
            )
            bounds = [first_plane, first_block * block_height, row_count, column_count]
            yield CudaLaunch(grid, (block_width, block_height), bounds + parameters)


def _get_band_geometry(stage: Stage, plane_count: int, rows_per_band: int) -> list[int]:
    column_count = _get_thread_columns(stage)
    item_count = plane_count * rows_per_band * column_count
    sizes = [item_count, plane_count, rows_per_band.bit_length() - 1, stage[1][1], column_count]
    return [*sizes, *get_reciprocal(column_count)]


def _plan_fused_stages(stages: Sequence[Stage]) -> Iterator[CudaLaunch]:
    """One thread block per band, whose threads stride over the grid points of each stage."""
    image_count, band_count, extents = split_into_bands(tuple(grid[:2] for _, grid, _ in stages))
    parameters, max_item_count = [], 1
    for stage, *extent in zip(stages, *extents, strict=True):
        geometry = _get_band_geometry(stage, *extent)
        parameters += geometry + _flatten_arguments(stage[2])
        max_item_count = max(max_item_count, geometry[0])
    # Few bands need large blocks to occupy the GPU. Many bands wait less at the barriers with small blocks.
    max_threads = MAX_THREADS_PER_BAND if image_count * band_count < 512 else THREADS_PER_BLOCK
    thread_count = min(ceil_divide(max_item_count, 32) * 32, max_threads)
    for first_image in range(0, image_count, MAX_GRID_SIDE):
        grid = band_count, min(image_count - first_image, MAX_GRID_SIDE)
        yield CudaLaunch(grid, (thread_count,), [first_image, *parameters])


def plan_launches(stages: Sequence[Stage]) -> Iterator[CudaLaunch]:
    return _plan_single_stage(stages[0]) if len(stages) == 1 else _plan_fused_stages(stages)
