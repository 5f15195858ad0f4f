"""Parallelism across the items of a batch, which needs no synchronization between kernels."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from fpfilters.backend.affinity import get_current_core, leave_core
from fpfilters.backend.thread_count import get_thread_count


class _ThreadState(threading.local):
    is_batch_worker = False
    """Whether all cores already process other items, so that this thread's launches must stay single-threaded."""


thread_state = _ThreadState()


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int | None = None
) -> list[Result]:
    """Return `function(item)` for all `items`, in order, computed by `thread_count` threads including the caller.

    With fewer items than threads the calls are sequential, and their launches are parallel instead.
    """
    thread_count = thread_count or get_thread_count()
    if thread_state.is_batch_worker or not 1 < thread_count <= len(items):
        return [function(item) for item in items]
    pending = deque(range(len(items)))
    results: dict[int, Result] = {}

    def process_pending_items() -> None:
        thread_state.is_batch_worker = True
        try:
            while True:
                try:
                    index = pending.popleft()
                except IndexError:
                    return
                results[index] = function(items[index])
        finally:
            thread_state.is_batch_worker = False
            pending.clear()  # After an error or KeyboardInterrupt, the other threads stop too.

    with ThreadPoolExecutor(thread_count - 1, "fpfilters", leave_core, (get_current_core(),)) as pool:
        futures = [pool.submit(process_pending_items) for _ in range(thread_count - 1)]
        process_pending_items()
    for future in futures:
        future.result()
    return [results[index] for index in range(len(items))]
