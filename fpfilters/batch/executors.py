"""Execution of a job on threads, on worker processes, or on a Dask cluster."""

import math
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import batched, islice

import fpfilters
from fpfilters.backend.thread_count import get_thread_count
from fpfilters.batch.discovery import InputFiles
from fpfilters.batch.errors import Failure
from fpfilters.batch.input_file import InputFile
from fpfilters.batch.jobs import FileResult
from fpfilters.optional_imports import import_optional

type FileJob = Callable[[InputFile], FileResult]
type _Task = tuple[InputFile, ...]

_MAX_FILES_PER_TASK = 32  # About 100 ms of work, which amortizes the cost of submitting the task.
_PENDING_TASKS_PER_WORKER = 4
_MIN_FILES_PER_PROCESS = 8  # For fewer files, starting a process takes longer than processing them.
_CONNECT_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class _ExecutorConfig:
    create_executor: Callable[[], Executor]
    worker_count: int
    threads_per_worker: int
    crash_errors: tuple[type[Exception], ...] = (BrokenExecutor,)


def run_job(
    job: FileJob,
    input_files: InputFiles,
    *,
    core_count: int | None = None,
    scheduler: str | None = None,
    use_threads: bool = False,
) -> Iterator[FileResult]:
    """Yield the result of each file in input order, with a bounded number of pending tasks.

    Parameters
    ----------
    core_count : int, optional
        Number of cores to use; all by default. With 1, no worker process is started.
    scheduler : str, optional
        Address of a Dask scheduler whose workers see the files under the same paths.
    use_threads : bool, optional
        Use threads instead of processes, so that the workers share one GPU context.
    """
    use_threads = use_threads or core_count == 1
    core_count = core_count or get_thread_count()
    if scheduler:
        with _connect_to_dask(scheduler) as config:
            yield from _collect_results(job, input_files, config)
    elif use_threads:
        previous_thread_count = get_thread_count()
        config = _ExecutorConfig(partial(ThreadPoolExecutor, core_count), core_count, 1)
        try:
            yield from _collect_results(job, input_files, config)
        finally:
            fpfilters.set_threads(previous_thread_count)
    else:
        process_count = min(core_count, math.ceil(len(input_files) / _MIN_FILES_PER_PROCESS))
        threads_per_worker = core_count // process_count
        context = multiprocessing.get_context("spawn")
        create_pool = partial(ProcessPoolExecutor, process_count, context, _initialize_worker, (threads_per_worker,))
        yield from _collect_results(job, input_files, _ExecutorConfig(create_pool, process_count, threads_per_worker))


def _collect_results(job: FileJob, input_files: InputFiles, config: _ExecutorConfig) -> Iterator[FileResult]:
    max_pending_count = _PENDING_TASKS_PER_WORKER * config.worker_count
    tasks = batched(input_files, max(1, min(_MAX_FILES_PER_TASK, len(input_files) // max_pending_count)))
    run_task = partial(_run_task, job, config.threads_per_worker)
    executor = config.create_executor()
    pending: deque[tuple[_Task, Future[list[FileResult]]]] = deque()

    def submit_task(task: _Task) -> Future[list[FileResult]]:
        nonlocal executor
        try:
            return executor.submit(run_task, task)
        except BrokenExecutor:
            executor.shutdown()
            executor = config.create_executor()
            return executor.submit(run_task, task)

    def retry_file(input_file: InputFile) -> list[FileResult]:
        try:
            return submit_task((input_file,)).result()
        except config.crash_errors:
            failure = Failure(f"{input_file.path} terminated its worker process, by a crash or lack of memory.")
            return [FileResult(input_file, failures=[failure])]

    try:
        while True:
            pending.extend((task, submit_task(task)) for task in islice(tasks, max_pending_count - len(pending)))
            if not pending:
                return
            try:
                yield from pending[0][1].result()
                pending.popleft()
            except config.crash_errors:
                # A worker crash fails all pending tasks; retry their files one by one to isolate the cause.
                wait([future for _, future in pending])
                while pending:
                    task, future = pending.popleft()
                    if isinstance(future.exception(), config.crash_errors):
                        for input_file in task:
                            yield from retry_file(input_file)
                    else:
                        yield from future.result()
    finally:
        for _, future in pending:
            future.cancel()
        executor.shutdown()


def _run_task(job: FileJob, threads_per_worker: int, task: _Task) -> list[FileResult]:
    if get_thread_count() != threads_per_worker:
        fpfilters.set_threads(threads_per_worker)
    return [job(input_file) for input_file in task]


def _initialize_worker(threads_per_worker: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(threads_per_worker)  # Limits torch, which a plug-in may import later.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles Ctrl-C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit when the parent process does. A pool worker would otherwise block forever if its parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _connect_to_dask(address: str) -> Iterator[_ExecutorConfig]:
    distributed = import_optional("distributed", "dask")
    with distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False) as client:
        client.wait_for_workers(1)
        # Tasks write files, so Dask must not deduplicate equal ones.
        create_executor = partial(client.get_executor, pure=False)
        try:
            yield _ExecutorConfig(create_executor, sum(client.nthreads().values()) or 1, 1, (distributed.KilledWorker,))
        except Exception as error:
            if client.status == "running":
                raise
            raise ConnectionError(f"Lost the connection to the scheduler at {address}. Rerun to resume.") from error
