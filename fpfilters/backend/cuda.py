"""Launch kernels through CuPy, on the current stream. With a warm cache, Numba is not imported."""

import sys
from collections.abc import Hashable, Sequence
from functools import cache, partial
from importlib.metadata import version
from typing import Any, NamedTuple

from fpfilters.backend import compilation
from fpfilters.backend.arrays import Array, import_cupy
from fpfilters.backend.compilation import CompileRequest
from fpfilters.backend.cuda_parameters import plan_launches
from fpfilters.backend.launch import Stage, get_signature
from fpfilters.backend.memory_plan import MemoryPlan

MAX_REPLAY_PIXELS = 1 << 24
"""A larger stack keeps the GPU busy for longer than Python takes to launch its kernels."""
REPLAY_BYTES = 1 << 30


class CudaTarget(NamedTuple):
    """All that a cubin depends on, apart from the kernels' source."""

    compute_capability: tuple[int, int]
    versions: tuple[Any, ...]


@cache
def _get_target(device_id: int) -> CudaTarget:
    cuda = import_cupy().cuda
    versions = version("numba-cuda"), cuda.runtime.runtimeGetVersion() // 1000, sys.implementation.cache_tag
    return CudaTarget(divmod(int(cuda.Device(device_id).compute_capability), 10), versions)


def make_requests(target: CudaTarget, stages: Sequence[Stage]) -> list[CompileRequest]:
    kernels = tuple((kernel, get_signature(args)) for kernel, _, args in stages)
    return [CompileRequest("fpfilters.backend.cuda_compiler", target, kernels)]


_functions: dict[tuple[Any, ...], Any] = {}


def _get_function(stages: Sequence[Stage]) -> Any:
    """Return the loaded kernel for `stages`, on the current device."""
    device_id = stages[0][2][0].device.id
    key: list[Any] = [device_id]
    for kernel, _, args in stages:
        key += kernel, *[(arg.dtype, arg.ndim) if hasattr(arg, "ndim") else type(arg) for arg in args]
    if (function := _functions.get(tuple(key))) is None:
        make_target_requests = partial(make_requests, _get_target(device_id))
        name, cubin = compilation.get_code(make_target_requests(stages)[0], make_target_requests).split(b"\n", 1)
        module = import_cupy().cuda.Module()
        module.load(cubin)
        function = _functions.setdefault(tuple(key), module.get_function(name.decode()))
    return function


def launch_stages(stages: Sequence[Stage]) -> None:
    """Enqueue one launch on the current stream."""
    function = _get_function(stages)
    for grid, block, parameters in plan_launches(stages):
        function(grid, block, tuple(parameters))


@cache
def _get_arena_stream(device_id: int) -> Any:
    """Return the stream whose memory pool holds the arenas. It orders an arena's reuse after its last graph."""
    return import_cupy().cuda.Stream(non_blocking=True)


class CapturedGraph:
    """A `replay.Executor` that runs all launches of a plan as one CUDA graph, on any stream."""

    def __init__(self, plan: MemoryPlan) -> None:
        cupy = import_cupy()
        self._last_run = cupy.cuda.Event(disable_timing=True)
        self._arena_stream = _get_arena_stream(cupy.cuda.Device().id)
        with self._arena_stream:
            self._arena = arena = cupy.cuda.alloc(plan.byte_count)
        self._last_run.record(self._arena_stream)
        self._inputs, launches, self._outputs = plan.bind_arena(
            lambda shape, dtype, byte_offset: cupy.ndarray(shape, dtype, arena + byte_offset)
        )
        for stages in launches:
            _get_function(stages)  # Modules cannot be loaded during a capture.
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                if plan.zeroed_byte_count:
                    arena.memset_async(0, plan.zeroed_byte_count, stream)
                for stages in launches:
                    launch_stages(stages)
            finally:
                self._graph = stream.end_capture()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        stream = import_cupy().cuda.get_current_stream()
        stream.wait_event(self._last_run)
        try:
            for target, source in zip(self._inputs, inputs, strict=True):
                target.data.copy_from_device_async(source.data, source.nbytes, stream)
            self._graph.launch(stream)
            return [output.copy() for output in self._outputs]
        finally:
            self._last_run.record(stream)

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self._arena_stream.wait_event(self._last_run)


create_executor = CapturedGraph


def get_replay_context(array: Any) -> Hashable | None:
    """Return the state that a replay depends on, or None if a call on `array` should not be replayed.

    Each stream gets its own graph, so that streams run concurrently. If the caller is capturing a graph of its own,
    the launches go into that.
    """
    stream = import_cupy().cuda.get_current_stream()
    if array.size > MAX_REPLAY_PIXELS or (stream.ptr and stream.is_capturing()):
        return None
    return array.device.id, stream.ptr


def get_replay_budget() -> int:
    return REPLAY_BYTES
