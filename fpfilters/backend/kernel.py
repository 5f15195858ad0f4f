"""Kernels: written once, and launched on the device that holds their arrays."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Concatenate

import numpy as np

from fpfilters.backend import compilation
from fpfilters.backend.launch import Grid, KernelDefinition, Stage
from fpfilters.backend.primitives import LANES


class _LaunchState(threading.local):
    fused_stages: list[Stage] | None = None
    """The stages of the open `fuse_launches` block."""
    recorded_launches: list[Sequence[Stage]] | None = None
    """During `record_launches`, the list that launches are appended to instead of being run."""


_state = _LaunchState()


class Kernel[**Parameters](KernelDefinition):
    """`kernel(grid, *args)` runs `body(n, y, x, *args)` over a grid of (planes, rows, columns).

    The first argument is an array. The others are arrays on the same device, integers, or floats, which are passed as
    float32. Arrays must be C-contiguous.
    """

    def __call__(self, grid: Grid, /, *args: Parameters.args, **_: Parameters.kwargs) -> None:
        if 0 in grid:
            return
        if (stages := _state.fused_stages) is None:
            launch_stages(((self, grid, args),))
        else:
            stages.append((self, grid, args))


def kernel[**Parameters](body: Callable[Concatenate[int, int, int, Parameters], None]) -> Kernel[Parameters]:
    """Define a kernel on vectors; see `primitives.py`. The grid's column count is rounded up to a multiple of LANES."""
    return Kernel(body, LANES)


def scalar_kernel[**Parameters](body: Callable[Concatenate[int, int, int, Parameters], None]) -> Kernel[Parameters]:
    """Define a kernel in scalar code, which is called once per grid point. For per-image and per-tile values."""
    return Kernel(body, 1)


@cache
def import_launcher(is_host: bool) -> ModuleType:
    """Return `cpu` or `cuda`, which have the same functions. They import LLVM and CuPy, so this is deferred."""
    return import_module("fpfilters.backend.cpu" if is_host else "fpfilters.backend.cuda")


def launch_stages(stages: Sequence[Stage]) -> None:
    """Run `stages` as one launch, on the device of the first argument."""
    if _state.recorded_launches is None:
        import_launcher(isinstance(stages[0][2][0], np.ndarray)).launch_stages(stages)
    else:
        _state.recorded_launches.append(stages)


class fuse_launches:
    """Context manager that merges the kernel calls inside it into one launch, which runs when the block ends.

    The grids are partitioned into the same horizontal bands (see `split_into_bands`). One CPU thread or one CUDA
    thread block runs all stages of a band in order, while the band is in its cache. Therefore:

    - A stage may read any row of an array that was complete before the block, and only its own band of an array that
      an earlier stage writes. A vertical filter can come first, and horizontal and pointwise stages can follow it.
    - The planes of one image must be adjacent along the first grid axis.
    - Only kernels may access the results before the block ends.

    A nested block joins the enclosing one.
    """

    def __enter__(self) -> None:
        self._is_outermost = _state.fused_stages is None
        if self._is_outermost:
            _state.fused_stages = []

    def __exit__(self, error_type: type[BaseException] | None, *_: Any) -> None:
        if self._is_outermost:
            stages, _state.fused_stages = _state.fused_stages, None
            if stages and error_type is None:
                launch_stages(stages)


def is_recording() -> bool:
    return _state.recorded_launches is not None


def record_launches(function: Callable[[], object]) -> list[Sequence[Stage]]:
    """Call `function` without running its kernels, and return its launches. Kernel outputs stay uninitialized."""
    launches: list[Sequence[Stage]] = []
    previous = _state.fused_stages, _state.recorded_launches
    _state.fused_stages, _state.recorded_launches = None, launches
    try:
        with np.errstate(all="ignore"):
            function()
    finally:
        _state.fused_stages, _state.recorded_launches = previous
    return launches


@contextmanager
def precompile_on_miss(dry_run: Callable[[], object]) -> Iterator[None]:
    """If a kernel inside the block is not cached, compile all kernels that `dry_run` launches, in parallel.

    `dry_run` should make the same calls as the block, on a small host array. Its kernels are not run.
    """

    def run_until_error() -> None:
        with suppress(ArithmeticError, ValueError):  # Host code may reject the uninitialized kernel outputs.
            dry_run()

    previous = compilation.prefetch.list_launches
    compilation.prefetch.list_launches = lambda: record_launches(run_until_error)
    try:
        yield
    finally:
        compilation.prefetch.list_launches = previous
