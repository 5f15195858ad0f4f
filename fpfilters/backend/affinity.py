"""Move a thread off the core of the thread that woke it, where Linux may otherwise leave it for up to a second."""

import ctypes
import os
from contextlib import suppress

_sched_getcpu = ctypes.PyDLL(None).sched_getcpu if hasattr(os, "sched_setaffinity") else None


def get_current_core() -> int:
    """Return the index of the core that runs this thread, or -1 if the platform does not report it."""
    return _sched_getcpu() if _sched_getcpu else -1


def leave_core(core: int) -> None:
    """If this thread runs on `core`, migrate it to another allowed core. Its affinity mask is restored."""
    if _sched_getcpu and _sched_getcpu() == core:
        allowed_cores = os.sched_getaffinity(0)
        with suppress(OSError):  # No other core is allowed.
            os.sched_setaffinity(0, allowed_cores - {core})
            os.sched_setaffinity(0, allowed_cores)
