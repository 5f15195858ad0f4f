"""Launch kernels on the CPU: pack stages into the jobs of `work_queue.py`, and run them."""

import struct
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from fpfilters.backend.arrays import Array
from fpfilters.backend.cpu_loader import get_function_address, load_work_queue, make_request
from fpfilters.backend.launch import KernelDefinition, Stage, get_signature, split_into_bands
from fpfilters.backend.memory_plan import ALIGNMENT_BYTES, MemoryPlan
from fpfilters.backend.parallel_map import thread_state
from fpfilters.backend.thread_count import get_thread_count
from fpfilters.backend.thread_pool import get_thread_pool
from fpfilters.backend.work_queue import FIRST_ARGUMENT, HEADER_WORDS, INDEX_ERROR

CHUNKS_PER_THREAD = 8
MIN_POINTS_PER_THREAD, MIN_SCALARS_PER_THREAD = 512, 4
"""Fewer grid points of a vector or a scalar kernel are finished before a worker has claimed it."""
MAX_REPLAY_PIXELS = 1 << 20
"""For larger stacks, Python's share of the time is too small to justify retaining an arena."""
REPLAY_BYTES_PER_THREAD = 24 << 20

# After glibc has freed a block of this size, it stops returning smaller blocks to the system. Otherwise every call
# would page-fault its buffers in again, which takes longer than filtering them.
np.empty(31 << 20, np.uint8)


# A call that is not replayed packs about 120 stages, so this code is written for speed.
_pack_header = struct.Struct(f"{HEADER_WORDS}q").pack
_get_array_type = attrgetter("__class__", "dtype", "ndim")


class _RecordFormat(NamedTuple):
    """Packs the stage records of `work_queue.py` for one kernel and signature."""

    argument_types: list[Any]
    has_scalars: bool
    pack: Callable[..., bytes]
    """Takes the record's words from PLANES_PER_IMAGE on. An array is passed as the address of its Python object."""


_record_formats: dict[KernelDefinition, list[_RecordFormat]] = {}


def _list_argument_types(args: Sequence[Any]) -> list[Any]:
    return [_get_array_type(arg) if type(arg) is np.ndarray else type(arg) for arg in args]


def _add_record_format(kernel: KernelDefinition, args: Sequence[Any]) -> None:
    signature = get_signature(args)
    if any(ndim and type(arg) is not np.ndarray for arg, (_, ndim) in zip(args, signature, strict=True)):
        raise TypeError(f"kernel {kernel.body.__name__} was passed arrays of different types or devices.")
    codes = ["q"] * FIRST_ARGUMENT + ["f4x" if each == ("float32", 0) else "q" for each in signature]
    function = get_function_address(make_request((kernel, signature)), "run_band")
    pack = partial(struct.Struct("".join(codes)).pack, function, len(codes))
    record_format = _RecordFormat(_list_argument_types(args), not all(ndim for _, ndim in signature), pack)
    _record_formats[kernel] = [*_record_formats.get(kernel, ()), record_format]


def _pack_record(stage: Stage, plane_count: int, rows_per_band: int) -> bytes:
    kernel, (_, row_count, column_count), args = stage
    for argument_types, has_scalars, pack in _record_formats.get(kernel, ()):
        if has_scalars:
            if _list_argument_types(args) == argument_types:
                words = [id(arg) if type(arg) is np.ndarray else arg for arg in args]
                return pack(plane_count, rows_per_band, row_count, column_count, *words)
        else:
            try:
                if [*map(_get_array_type, args)] == argument_types:
                    return pack(plane_count, rows_per_band, row_count, column_count, *map(id, args))
            except AttributeError:  # An argument is a scalar.
                pass
    _add_record_format(kernel, args)
    return _pack_record(stage, plane_count, rows_per_band)


def _pack_job(stages: Sequence[Stage], max_threads: int) -> tuple[bytes, int]:
    """Return the job for one launch, and the number of threads that it can keep busy."""
    thread_count = 0
    if max_threads > 1:
        for kernel, (plane_count, row_count, column_count), _ in stages:
            min_points = MIN_POINTS_PER_THREAD if kernel.lane_count > 1 else MIN_SCALARS_PER_THREAD
            thread_count += plane_count * row_count * column_count // min_points
            if thread_count >= max_threads:
                thread_count = max_threads
                break
    chunk_count = thread_count * CHUNKS_PER_THREAD if thread_count > 1 else 1
    if len(stages) == 1:  # Any partition of the rows is valid, and fewer bands need fewer calls.
        image_count, row_count, _ = stages[0][1]
        rows_per_band = row_count * image_count // chunk_count or 1
        band_count, records = (row_count - 1) // rows_per_band + 1, _pack_record(stages[0], 1, rows_per_band)
    else:
        image_count, band_count, extents = split_into_bands(tuple([stage[1][:2] for stage in stages]))
        records = b"".join(map(_pack_record, stages, *extents))
    if chunk_count > image_count * band_count:
        chunk_count = image_count * band_count
        thread_count = min(thread_count, chunk_count)
    header = _pack_header(HEADER_WORDS + len(records) // 8, len(stages), image_count, band_count, chunk_count)
    return header + records, thread_count


def _run_jobs(jobs: bytes, launches: Sequence[Sequence[Stage]], thread_count: int) -> None:
    run_jobs, poll_queue = load_work_queue()
    queue_address = get_thread_pool(poll_queue).wake_workers(thread_count - 1) if thread_count > 1 else 0
    if status := run_jobs(queue_address, jobs, len(launches)):
        names = ", ".join(kernel.body.__name__ for stages in launches for kernel, _, _ in stages)
        if status & INDEX_ERROR:
            raise IndexError(f"kernel {names} accessed an array out of bounds.")
        raise ValueError(f"kernel {names} was passed an array that is not C-contiguous.")


def _get_max_threads() -> int:
    return 1 if thread_state.is_batch_worker else get_thread_count()


def launch_stages(stages: Sequence[Stage]) -> None:
    """Run one launch to completion, with its bands distributed over the thread pool."""
    job, thread_count = _pack_job(stages, _get_max_threads())
    _run_jobs(job, (stages,), thread_count)


class JobSequence:
    """A `replay.Executor` that runs all launches of a plan in one native call."""

    def __init__(self, plan: MemoryPlan) -> None:
        memory = np.empty(plan.byte_count + ALIGNMENT_BYTES, np.uint8)
        arena = memory[-memory.ctypes.data % ALIGNMENT_BYTES :]
        self._zeroed_bytes = arena[: plan.zeroed_byte_count]
        # The jobs hold the addresses of the array objects in `_launches`.
        self._inputs, self._launches, self._outputs = plan.bind_arena(
            lambda shape, dtype, byte_offset: np.ndarray(shape, dtype, arena, byte_offset)
        )
        jobs = [_pack_job(stages, _get_max_threads()) for stages in self._launches]
        self._jobs = b"".join(job for job, _ in jobs)
        self._thread_count = max((thread_count for _, thread_count in jobs), default=1)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        self._zeroed_bytes.fill(0)
        for target, source in zip(self._inputs, inputs, strict=True):
            target[...] = source
        _run_jobs(self._jobs, self._launches, self._thread_count)
        return [output.copy() for output in self._outputs]


create_executor = JobSequence


def get_replay_context(array: Array) -> Hashable | None:
    """Return the state that a replay depends on, or None if a call on `array` should not be replayed."""
    return _get_max_threads() if array.size <= MAX_REPLAY_PIXELS else None


def get_replay_budget() -> int:
    return max(get_thread_count(), 2) * REPLAY_BYTES_PER_THREAD
