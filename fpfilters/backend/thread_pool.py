"""Worker threads that share the bands of one CPU launch through `work_queue.py`."""

import atexit
import ctypes
import numbers
import os
import threading
import time
from collections.abc import Callable
from functools import partial

from fpfilters.backend.affinity import get_current_core, leave_core
from fpfilters.backend.thread_count import set_thread_limit
from fpfilters.backend.work_queue import QUEUE_WORDS

if hasattr(time, "clock_gettime"):
    _CLOCK_GETTIME = ctypes.cast(ctypes.CDLL(None).clock_gettime, ctypes.c_void_p).value
    _CLOCK_ID = time.CLOCK_MONOTONIC
    _read_clock: Callable[[], float] = partial(time.clock_gettime, _CLOCK_ID)
else:  # On Windows, contention is not measured.
    _CLOCK_GETTIME, _CLOCK_ID, _read_clock = 0, 0, time.monotonic


class ContentionMonitor:
    """Suspends the workers while other threads compete for their cores.

    A polling worker is always runnable, so its CPU time falls short of the elapsed time only if it is preempted. It
    then takes CPU time from other processes, and the caller waits for the chunk that it holds.
    """

    WINDOW_SECONDS = 0.02
    MIN_CPU_FRACTION = 0.75
    MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.05, 2.0

    def __init__(self) -> None:
        self.resume_time = 0.0
        """Monotonic time before which launches are single-threaded."""
        self._backoff_seconds = self.MIN_BACKOFF_SECONDS
        self._elapsed_seconds = self._cpu_seconds = 0.0

    def add_interval(self, start_time: float, end_time: float, cpu_seconds: float) -> None:
        """Account for an interval in which a worker was runnable, and back off exponentially if it was preempted."""
        self._elapsed_seconds += end_time - start_time
        self._cpu_seconds += cpu_seconds
        if self._elapsed_seconds < self.WINDOW_SECONDS:
            return
        if self._cpu_seconds < self.MIN_CPU_FRACTION * self._elapsed_seconds:
            self.resume_time = end_time + self._backoff_seconds
            self._backoff_seconds = min(4 * self._backoff_seconds, self.MAX_BACKOFF_SECONDS)
        else:
            self._backoff_seconds = max(self._backoff_seconds / 2, self.MIN_BACKOFF_SECONDS)
        self._elapsed_seconds = self._cpu_seconds = 0.0


class ThreadPool:
    """Workers start on demand, poll the queue between launches, and sleep when it stays empty."""

    def __init__(self, poll_queue: Callable[..., int]) -> None:
        self._queue = (ctypes.c_int64 * QUEUE_WORDS)()
        self.queue_address = ctypes.addressof(self._queue)
        self.contention = ContentionMonitor()
        self._poll_queue = poll_queue
        self._workers: list[tuple[threading.Thread, threading.Event]] = []
        self._workers_lock = threading.Lock()
        self._is_shut_down = False
        self._caller_core = -1

    def wake_workers(self, count: int) -> int:
        """Make `count` workers poll the queue. Returns its address, or 0 if the cores are contended."""
        if _read_clock() < self.contention.resume_time:
            return 0
        if len(self._workers) < count:
            self._start_workers(count)
        for _, is_awake in self._workers[:count]:
            if not is_awake.is_set():
                self._caller_core = get_current_core()
                is_awake.set()
        return self.queue_address

    def _run_worker(self, is_awake: threading.Event) -> None:
        timespec = (ctypes.c_int64 * 2)()
        while not self._is_shut_down and is_awake.wait():
            leave_core(self._caller_core)
            start_time, start_cpu_seconds = _read_clock(), time.thread_time()
            is_idle = self._poll_queue(self.queue_address, _CLOCK_GETTIME, _CLOCK_ID, ctypes.addressof(timespec))
            if _CLOCK_GETTIME:
                end_time = timespec[0] + 1e-9 * timespec[1]
                self.contention.add_interval(start_time, end_time, time.thread_time() - start_cpu_seconds)
            if is_idle:
                is_awake.clear()

    def _start_workers(self, count: int) -> None:
        with self._workers_lock:
            while len(self._workers) < count and not self._is_shut_down:
                is_awake = threading.Event()
                worker = threading.Thread(target=self._run_worker, args=(is_awake,), name="fpfilters", daemon=True)
                worker.start()
                self._workers.append((worker, is_awake))

    def shutdown(self) -> None:
        with self._workers_lock:
            self._is_shut_down = True
        for worker, is_awake in self._workers:
            is_awake.set()
            worker.join()


_pool: ThreadPool | None = None
_pool_lock = threading.Lock()


def get_thread_pool(poll_queue: Callable[..., int]) -> ThreadPool:
    """Return the process's pool. `poll_queue` is the compiled `work_queue.poll_queue`."""
    global _pool
    if (pool := _pool) is None:
        with _pool_lock:
            _pool = pool = _pool or ThreadPool(poll_queue)
    return pool


def _discard_thread_pool() -> None:
    global _pool, _pool_lock
    _pool, _pool_lock = None, threading.Lock()


@atexit.register
def _shutdown_thread_pool() -> None:
    """Join the workers. At exit, this keeps the interpreter from unloading code that they are running."""
    if (pool := _pool) is not None:
        _discard_thread_pool()
        pool.shutdown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_discard_thread_pool)  # Threads do not survive a fork.


def set_threads(count: int | None) -> None:
    """Limit the CPU threads that one call uses, for the whole process. Results do not depend on the limit.

    Parameters
    ----------
    count : int or None
        None, the default, means ``NUMBA_NUM_THREADS`` if it is set, and otherwise all cores that the process may use.
    """
    if count is not None and not (isinstance(count, numbers.Integral) and count >= 1):
        raise ValueError(f"count is {count!r}, but an integer >= 1 or None is required.")
    set_thread_limit(count)
    _shutdown_thread_pool()
