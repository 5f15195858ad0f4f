"""The process-wide limit on CPU threads per call."""

import os
from functools import cache

_limit: int | None = None


def set_thread_limit(count: int | None) -> None:
    global _limit
    _limit = count


@cache
def _get_default_thread_count() -> int:
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(os.environ.get("NUMBA_NUM_THREADS") or core_count)


def get_thread_count() -> int:
    return _limit or _get_default_thread_count()
