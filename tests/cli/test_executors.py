"""Tests that start real worker processes and kill some of them."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from fpfilters.batch.discovery import InputFiles
from fpfilters.batch.executors import run_job
from fpfilters.batch.jobs import FileResult
from tests.cli.conftest import read_directory

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")

FILE_COUNT = 400


@contextmanager
def start_module(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *arguments], stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    for _ in range(60_000):
        if condition():
            return
        time.sleep(0.002)
    pytest.fail("timed out after two minutes")


def count_outputs():
    return len(list(Path("out").glob("*.png")))


@pytest.fixture
def expected(run_cli, save_image, prints):
    """Fill the directory `in`, and return the outputs of an uninterrupted single-threaded run."""
    for index in range(FILE_COUNT):
        save_image(f"in/{index}.bmp", np.roll(prints[index % 3], index))
    assert run_cli("enhance in -o reference -j 1").exit_code == 0
    return read_directory("reference")


def test_rerun_after_kill_gives_identical_bytes(run_cli, expected):
    with start_module("fpfilters", "enhance", "in", "-o", "out", "-j", "2") as batch:
        wait_until(lambda: count_outputs() >= 20)
        batch.kill()
        batch.stderr.read()  # The workers inherit the pipe, so this returns only after they exit too.
    done_count = count_outputs()
    assert done_count < FILE_COUNT
    assert f"{done_count} already done" in run_cli("enhance in -o out -j 2").stderr
    assert read_directory("out") == expected


def test_dask_worker_kill_gives_identical_bytes(expected):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **loopback) as cluster, ExitStack() as processes:
        address = cluster.scheduler_address
        worker = "distributed.cli.dask_worker", address, "--nthreads=1", "--no-nanny", "--host=127.0.0.1"
        listen = "--no-dashboard", "--dashboard-address=127.0.0.1:0"
        killed_worker, _ = (processes.enter_context(start_module(*worker, *listen, cwd="/")) for _ in range(2))
        cluster.wait_for_workers(2)
        with start_module("fpfilters", "enhance", "in", "-o", "out", "--scheduler", address) as batch:
            wait_until(lambda: count_outputs() >= 20 or batch.poll() is not None)
            killed_worker.kill()
            assert count_outputs() < FILE_COUNT
            assert batch.wait() == 0, batch.stderr.read()
    assert read_directory("out") == expected


def crash_on_file_7(input_file):
    if input_file.path.name == "7.png":
        os.kill(os.getpid(), signal.SIGKILL)
    return FileResult(input_file, ["done"])


def test_file_that_crashes_worker_is_reported_and_others_are_processed():
    results = list(run_job(crash_on_file_7, InputFiles([Path(f"{index}.png") for index in range(40)]), core_count=2))
    assert [result.page_results for result in results] == [[] if index == 7 else ["done"] for index in range(40)]
    assert results[7].failures[0].message.startswith("7.png terminated its worker")


def test_pending_task_count_is_bounded():
    processed_files = []
    results = run_job(processed_files.append, InputFiles([Path(f"{index}.png") for index in range(2000)]), core_count=1)
    next(results)
    time.sleep(0.1)
    results.close()
    assert len(processed_files) <= 128


def test_write_over_file_size_limit_leaves_no_file(run_cli, save_image, prints):
    import resource

    save_image("in/large.png", prints[0])
    save_image("in/small.png", prints[0][:8, :8])
    run_cli("enhance in -o warm -j 1")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
    try:
        result = run_cli("enhance in -o out -j 1")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert result.exit_code == 1 and "out/large.png: File too large" in result.stderr
    assert read_directory("out").keys() == {"small.png"}
