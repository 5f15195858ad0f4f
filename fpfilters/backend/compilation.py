"""Obtain machine code: from the disk cache, or by compiling, in worker processes if many kernels are missing."""

import hashlib
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from fpfilters.backend import code_cache
from fpfilters.backend.launch import KernelDefinition, Signature, Stage
from fpfilters.backend.specialization import iterate_cache_key_parts
from fpfilters.backend.thread_count import get_thread_count

REQUESTS_PER_PROCESS = 5
"""A worker process takes about as long to start as 5 kernels take to compile."""
MAX_PROCESSES = 12


class CompileRequest(NamedTuple):
    """Arguments of `compile_kernels(target, kernels)` in the module `compiler`, which returns machine code."""

    compiler: str
    target: Any
    kernels: tuple[tuple[KernelDefinition, Signature], ...]


class _Prefetch(threading.local):
    list_launches: Callable[[], Iterable[Sequence[Stage]]] | None = None
    """Returns the launches that the current call will make. See `kernel.precompile_on_miss`."""


prefetch = _Prefetch()

lock = threading.RLock()
"""Held while code is compiled or loaded, and across a fork, so that a child inherits no locked compiler."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

_code_by_request: dict[CompileRequest, bytes] = {}


@cache
def _hash_backend_source() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).digest()


def get_file_name(request: CompileRequest) -> str:
    """Return the cache file name, which depends on content only, not on paths or modification times."""
    parts = [(*iterate_cache_key_parts(kernel.body), kernel.lane_count, types) for kernel, types in request.kernels]
    digest = hashlib.sha256(repr((request.compiler, request.target, parts)).encode() + _hash_backend_source())
    return f"{digest.hexdigest()[:32]}.bin"


def compile_request(request: CompileRequest) -> bytes:
    """Compile in this process, and store the code in the disk cache."""
    code = import_module(request.compiler).compile_kernels(request.target, request.kernels)
    code_cache.write_code(get_file_name(request), code)
    return code


def _load_cached_code(request: CompileRequest) -> bool:
    if request not in _code_by_request and (code := code_cache.read_code(get_file_name(request))) is not None:
        _code_by_request[request] = code
    return request in _code_by_request


def get_code(request: CompileRequest, make_requests: Callable[[Sequence[Stage]], Iterable[CompileRequest]]) -> bytes:
    """Return the code for `request`. `make_requests` maps a launch to its requests for the same target."""
    with lock:
        if not _load_cached_code(request):
            launches = prefetch.list_launches() if prefetch.list_launches else []
            compile_requests([request, *(other for stages in launches for other in make_requests(stages))])
        return _code_by_request[request]


def compile_requests(requests: Iterable[CompileRequest]) -> None:
    """Compile the requests that are not cached. This process takes them from the front, and workers from the back."""
    with lock:
        missing = [request for request in dict.fromkeys(requests) if not _load_cached_code(request)]
        # In a frozen application, sys.executable would start the application again.
        max_processes = 1 if getattr(sys, "frozen", False) else min(get_thread_count(), MAX_PROCESSES)
        worker_count = min(max_processes, len(missing) // REQUESTS_PER_PROCESS) - 1
        queue = deque(missing)
        feeders = [
            threading.Thread(target=_feed_worker, args=(queue,), name="fpfilters-compile") for _ in range(worker_count)
        ]
        for feeder in feeders:
            feeder.start()
        try:
            for request in _drain_queue(queue.popleft):
                _code_by_request[request] = compile_request(request)
        finally:
            queue.clear()
            for feeder in feeders:
                feeder.join()
        for request in missing:
            if request not in _code_by_request:  # Its worker failed.
                _code_by_request[request] = compile_request(request)


def _drain_queue(pop: Callable[[], CompileRequest]) -> Iterator[CompileRequest]:
    with suppress(IndexError):
        while True:
            yield pop()


def _feed_worker(queue: deque[CompileRequest]) -> None:
    """Start `compile_worker.py` and send it requests until `queue` is empty or the worker fails.

    `multiprocessing` is not used, because it would import the application's main module again.
    """
    command = [sys.executable, "-P", "-m", "fpfilters.backend.compile_worker"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    pipe, discard = subprocess.PIPE, subprocess.DEVNULL
    with (
        suppress(OSError, EOFError, pickle.PickleError),
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=discard, env=environment) as worker,
    ):
        assert worker.stdin and worker.stdout
        for request in _drain_queue(queue.pop):
            worker.stdin.write(pickle.dumps(request))
            worker.stdin.flush()
            file_name, code = pickle.load(worker.stdout)
            if file_name == get_file_name(request):  # Otherwise the worker imported different source code.
                _code_by_request[request] = code
        worker.kill()
