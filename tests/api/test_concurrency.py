"""Threads, forks and imports: the library inside a host application."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fpfilters
from tests.fixtures import generate_degraded_image

IMAGES = [
    generate_degraded_image(degradation, seed) for seed, degradation in enumerate(["dry", "wet", "dirty", "scarred"])
]


def compute_all_results(image):
    images = [fpfilters.enhance(image, method=method, qap=True).tobytes() for method in fpfilters.METHODS]
    return images, fpfilters.assess(image), fpfilters.quality_features(image)


@pytest.fixture
def expected():
    fpfilters.set_threads(1)
    results = [compute_all_results(image) for image in IMAGES]
    fpfilters.set_threads(4)
    yield results
    fpfilters.set_threads(None)


def run_python(script):
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_eight_threads_at_once_get_the_single_threaded_result(expected):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(compute_all_results, IMAGES * 6)) == expected * 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_a_call_gets_the_same_result(expected):
    stop = threading.Event()

    def enhance_until_stopped():
        while not stop.is_set():
            fpfilters.enhance(IMAGES[0])

    with ThreadPoolExecutor(1) as pool:
        pool.submit(enhance_until_stopped)
        try:
            with multiprocessing.get_context("fork").Pool(2) as children:
                assert children.map_async(compute_all_results, IMAGES).get(120) == expected
        finally:
            stop.set()


@pytest.mark.parametrize("thread_count", [1, 3])
def test_a_stack_that_threads_assemble_equals_its_single_images(thread_count):
    stack = np.stack([IMAGES[0][shift : shift + 96, 100:180] for shift in range(100, 107)])
    fpfilters.set_threads(thread_count)
    try:
        np.testing.assert_array_equal(fpfilters.enhance(stack), [fpfilters.enhance(image) for image in stack])
    finally:
        fpfilters.set_threads(None)


def test_one_thread_means_no_workers(expected):
    fpfilters.set_threads(1)
    fpfilters.enhance(IMAGES)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("fpfilters")]
    with pytest.raises(ValueError, match="count is 0"):
        fpfilters.set_threads(0)


def test_import_has_no_side_effects():
    script = """
import os, sys, threading, warnings
import numpy
before = dict(os.environ), list(warnings.filters), numpy.geterr()
import fpfilters
assert before == (dict(os.environ), list(warnings.filters), numpy.geterr()) and threading.active_count() == 1
assert not {"torch", "cupy", "matplotlib", "skfuzzy", "numba"} & set(sys.modules)
"""
    assert run_python(script) == ""


def test_no_kernel_is_loaded_after_warm_up():
    script = """
import fpfilters, numpy
from fpfilters.backend import compilation
from fpfilters.synthetic import make_print
image = make_print((200, 180), seed=0).image
fpfilters.warm_up()
compilation.get_code = None
for dpi in (None, 250, 500, 1000):
    for method in fpfilters.METHODS:
        fpfilters.enhance([image, image.T / 255], method=method, dpi=dpi, qap=True, output_dpi=400)
    for name in ("qap", "assess", "quality_maps", "segment", "ridge_period"):
        getattr(fpfilters, name)(numpy.stack([image] * 40), dpi=dpi)
"""
    assert run_python(script) == ""
