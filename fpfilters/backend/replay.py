"""Replay the launches of a repeated call without running its Python code.

A function that only allocates arrays and calls kernels is traced once per key. Its launches are bound to a private
arena, and later run as one native call on the CPU or as one CUDA graph.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from fpfilters.backend.arrays import Array, is_on_host
from fpfilters.backend.kernel import import_launcher, is_recording, record_launches
from fpfilters.backend.memory_plan import MemoryPlan
from fpfilters.backend.tracing import TracedArray, map_traced_arrays

MIN_CALL_COUNT = 3
"""A key is traced on this call. Tracing costs about as much as three calls save."""
MAX_KEY_COUNT = 64


class Executor(Protocol):
    """The launches of one plan, bound to an arena. Only one thread at a time may run them."""

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Copy `inputs` into the arena, run the launches, and return copies of the outputs."""


class Replay(NamedTuple):
    executor: Executor
    byte_count: int
    traced_result: Any

    def run(self, inputs: Sequence[Array]) -> Any:
        outputs = iter(self.executor.run(inputs))
        return map_traced_arrays(lambda _: next(outputs), self.traced_result)


class ReplayCache:
    """The idle replays of one device type. The least recently used are evicted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[tuple[Hashable, Replay]] = []
        self._call_counts: OrderedDict[Hashable, float] = OrderedDict()

    def check_out(self, key: Hashable) -> tuple[Replay | None, bool]:
        """Remove and return an idle replay for `key`, if there is one, and whether the key is worth tracing."""
        with self._lock:
            for index in reversed(range(len(self._idle))):
                if self._idle[index][0] == key:
                    return self._idle.pop(index)[1], True
            call_count = self._call_counts[key] = self._call_counts.pop(key, 0) + 1
            if len(self._call_counts) > MAX_KEY_COUNT:
                self._call_counts.popitem(last=False)
            return None, call_count >= MIN_CALL_COUNT

    def check_in(self, key: Hashable, replay: Replay, max_bytes: int) -> None:
        with self._lock:
            self._idle.append((key, replay))
            while len(self._idle) > MAX_KEY_COUNT or self.get_byte_count() > max_bytes:
                self._call_counts.pop(self._idle.pop(0)[0], None)

    def get_byte_count(self) -> int:
        return sum(replay.byte_count for _, replay in self._idle)

    def mark_untraceable(self, key: Hashable) -> None:
        with self._lock:
            self._call_counts[key] = -float("inf")


_caches: dict[bool, ReplayCache] = {}


def clear_replay_caches() -> None:
    _caches.update({True: ReplayCache(), False: ReplayCache()})


clear_replay_caches()
if hasattr(os, "register_at_fork"):  # Another thread may hold the lock during the fork.
    os.register_at_fork(after_in_child=lambda: _caches.update({True: ReplayCache()}))


def _create_replay(launcher: ModuleType, function: Callable[..., Any], arrays: Sequence[Array]) -> Replay | None:
    """Trace `function` for the shapes and dtypes of `arrays`. Returns None if it is not traceable or too large."""
    inputs = [TracedArray.allocate(array, array.shape, array.dtype) for array in arrays]
    results: list[Any] = []
    try:
        launches = record_launches(lambda: results.append(function(*inputs)))
    except TypeError:
        return None
    outputs: list[TracedArray] = []
    map_traced_arrays(outputs.append, results)
    plan = MemoryPlan(inputs, launches, outputs)
    if plan.byte_count > launcher.get_replay_budget():
        return None
    return Replay(launcher.create_executor(plan), plan.byte_count, results[0])


def run_with_replay[Result](key: Hashable, function: Callable[..., Result], *arrays: Array) -> Result:
    """Return `function(*arrays)`, by replay if `key` and the shapes have been seen before.

    `key` must determine everything that `function` depends on, apart from `arrays`, which must be C-contiguous.
    The result is an array, or a nesting of lists, tuples and dataclasses.
    """
    if is_recording():
        return function(*arrays)
    launcher, cache = import_launcher(is_on_host(arrays[0])), _caches[is_on_host(arrays[0])]
    if (context := launcher.get_replay_context(arrays[0])) is None:
        return function(*arrays)
    key = context, *[(array.shape, array.dtype) for array in arrays], key
    replay, is_frequent = cache.check_out(key)
    if replay is None and is_frequent and (replay := _create_replay(launcher, function, arrays)) is None:
        cache.mark_untraceable(key)
    if replay is None:
        return function(*arrays)
    result = replay.run(arrays)
    cache.check_in(key, replay, launcher.get_replay_budget())
    return result
