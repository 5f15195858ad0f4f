"""Fused launches give the results of their separate stages, in whichever order the bands run."""

import ctypes
from unittest import mock

import numpy as np
import pytest

import fpfilters
from fpfilters.backend import cpu, empty, fuse_launches, kernel
from fpfilters.backend.kernel import record_launches
from fpfilters.backend.launch import split_into_bands
from fpfilters.backend.primitives import load, store
from tests.backend.launches import generate_test_image, get_kernel_name, record_all_launches

RunBand = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)


def run_bands_in_order(stages, direction):
    image_count, band_count, extents = split_into_bands(tuple(grid[:2] for _, grid, _ in stages))
    records = list(map(cpu._pack_record, stages, *extents))
    for image, band in list(np.ndindex(image_count, band_count))[::direction]:
        for record in records:
            assert RunBand(int(np.frombuffer(record, np.int64)[0]))(record, image, band) == 0


@pytest.mark.parametrize("shape", [(133, 70), (97, 45)])
def test_no_band_of_a_fused_launch_depends_on_another(shape):
    images = np.stack([generate_test_image(shape), generate_test_image(shape)[::-1]])
    with mock.patch("fpfilters.backend.scheduling.get_thread_count", lambda: 1):  # Both images in one stack.
        launches = [launch for launch in record_all_launches(images, 77).values() if len(launch.stages) > 1]
    assert len(launches) > 20
    for launch in launches:
        for direction in (1, -1):
            launch.restore_initial_values()
            run_bands_in_order(launch.stages, direction)
            names = [get_kernel_name(kernel) for kernel, _, _ in launch.stages]
            assert all(map(np.array_equal, launch.arrays, launch.final_values)), names


@kernel
def add_one(n, y, x, planes, output):
    store(output[n], y, x, load(planes[n], y, x) + 1.0)


def test_nested_blocks_make_one_launch_at_the_end_of_the_outermost():
    planes = np.zeros((2, 9, 20), np.float32)
    first, second = empty(planes, planes.shape), np.zeros_like(planes)

    def add_two():
        with fuse_launches():
            with fuse_launches():
                add_one(planes.shape, planes, first)
            add_one(planes.shape, first, second)
            assert not second.any()

    assert list(map(len, record_launches(add_two))) == [2]
    add_two()
    assert (second == 2).all()


def test_an_error_inside_a_block_discards_its_stages():
    planes = np.zeros((1, 4, 4), np.float32)
    with pytest.raises(ZeroDivisionError), fuse_launches():
        add_one(planes.shape, planes, planes)
        raise ZeroDivisionError
    add_one(planes.shape, planes, planes)
    assert (planes == 1).all()


def test_a_strided_array_is_rejected():
    planes = np.zeros((1, 4, 8), np.float32)
    with pytest.raises(ValueError, match=r"add_one .* not C-contiguous"):
        add_one((1, 4, 4), planes[..., ::2], planes)


def test_enhance_stays_within_its_launch_and_memory_traffic_budgets():
    launches = record_launches(lambda: fpfilters.enhance(np.zeros((480, 640), np.uint8), dpi=500))
    arrays_by_launch = [
        {arg.ctypes.data: arg.nbytes for _, _, args in stages for arg in args if isinstance(arg, np.ndarray)}
        for stages in launches
    ]
    assert 30 < len(launches) <= 60
    assert sum(sum(arrays.values()) for arrays in arrays_by_launch) <= 22e6
