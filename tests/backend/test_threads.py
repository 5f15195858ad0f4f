"""The batch map, thread affinity and the contention monitor."""

import os
import threading

import pytest

from fpfilters.backend import affinity
from fpfilters.backend.parallel_map import map_in_threads, thread_state
from fpfilters.backend.thread_pool import ContentionMonitor, ThreadPool


def test_a_batch_runs_on_all_threads_and_keeps_its_order():
    barrier = threading.Barrier(3, timeout=60)

    def square(number):
        barrier.wait()
        return number**2

    assert map_in_threads(square, range(12), thread_count=3) == [number**2 for number in range(12)]
    assert not thread_state.is_batch_worker


@pytest.mark.parametrize("fails_in_caller", [True, False])
def test_an_error_in_any_thread_of_a_batch_reaches_the_caller(fails_in_caller):
    barrier, caller = threading.Barrier(3, timeout=60), threading.current_thread()

    def raise_in_selected_thread(_):
        barrier.wait()
        if (threading.current_thread() is caller) == fails_in_caller:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        map_in_threads(raise_in_selected_thread, range(3), thread_count=3)
    assert not thread_state.is_batch_worker


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity") or len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_leave_core_migrates_the_thread_and_restores_its_affinity(monkeypatch):
    allowed_cores, set_affinity, observed_cores = os.sched_getaffinity(0), os.sched_setaffinity, []
    core, read_core = min(allowed_cores), affinity._sched_getcpu

    def set_affinity_and_record(process_id, cores):
        set_affinity(process_id, cores)
        observed_cores.append(read_core())

    monkeypatch.setattr(os, "sched_setaffinity", set_affinity_and_record)
    monkeypatch.setattr(affinity, "_sched_getcpu", lambda: core)
    affinity.leave_core(core + 1)
    assert not observed_cores
    affinity.leave_core(core)
    assert observed_cores[0] != core
    assert os.sched_getaffinity(0) == allowed_cores


def test_preempted_workers_back_off_exponentially_and_recover():
    monitor, backoffs = ContentionMonitor(), []
    for start_time, cpu_fraction in enumerate([0.99, 0.5, 0.5, 0.5, 0.5, 0.5, *[0.99] * 8, 0.5]):
        monitor.add_interval(10 * start_time, 10 * start_time + 0.03, 0.03 * cpu_fraction)
        backoffs.append(round(max(monitor.resume_time - 10 * start_time - 0.03, 0), 3))
    assert backoffs == [0, 0.05, 0.2, 0.8, 2, 2, *[0] * 8, 0.05]


def test_a_suspended_pool_starts_no_workers():
    pool = ThreadPool(poll_queue=None)
    pool.contention.resume_time = float("inf")
    assert pool.wake_workers(3) == 0
    assert not pool._workers
