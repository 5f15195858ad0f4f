"""The CPU's vector primitives, compared with NumPy."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpfilters.backend import kernel, math_functions
from fpfilters.backend.math_functions import atan2, cos_sin, exp, halve_angle, log, logistic
from fpfilters.backend.primitives import (
    NEAREST,
    ZERO,
    floor_to_int32,
    gather,
    get_columns,
    get_neighborhood,
    get_repeated_neighborhood,
    get_strided_neighborhood,
    load,
    load_adjacent,
    load_nearest,
    load_offset,
    lookup,
    scatter_add,
    store,
)
from fpfilters.backend.specialization import iterate_cache_key_parts


@kernel
def access_with_each_primitive(n, y, x, plane, dy, dx, table, out):
    store(out[0], y, x, load(plane, y + dy, x + dx))
    store(out[1], y, x, load_nearest(plane, y + dy, x + dx))
    left, right = load_adjacent(plane, y + dy, x, 4)
    store(out[2], y, x, left)
    store(out[3], y, x, right)
    store(out[4], y, x, gather(plane, get_columns(x) + dy, get_columns(x) * 3 + dx))
    store(out[5], y, x, lookup(table, get_columns(x) + dx))
    rows, columns = (min(dy, 0), max(dy, 0)), (min(dx, 0), max(dx, 0))
    store(out[6], y, x, load_offset(get_neighborhood(plane, y, x, rows, columns, ZERO), dy, dx))
    store(out[7], y, x, load_offset(get_neighborhood(plane, y, x, rows, columns, NEAREST), dy, dx))
    store(out[8], y, x, load_offset(get_strided_neighborhood(plane, y, x, rows, columns, NEAREST, 4), dy, dx))
    store(out[9], y, x, load_offset(get_repeated_neighborhood(plane, y, x, rows, columns, NEAREST, 4), dy, dx))
    store(out[10], y + dy, x + dx, load(plane, y, x))


def copy_between_guard_pages(values, at_end):
    """Return a copy that is adjacent to a protected page, so that an out-of-bounds access is fatal."""
    if sys.platform == "win32":
        return values
    pages = values.nbytes // mmap.PAGESIZE + 1
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in (0, pages + 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = (pages + 1) * mmap.PAGESIZE - values.nbytes if at_end else mmap.PAGESIZE
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("at_end", [False, True])
@given(height=st.integers(1, 5), width=st.integers(1, 90), dy=st.integers(-6, 6), dx=st.integers(-70, 70))
def test_reads_and_writes_stay_inside_their_planes(dtype, at_end, height, width, dy, dx):
    plane = np.random.default_rng(0).integers(1 if dtype == np.uint8 else -99, 256, (height, width)).astype(dtype)
    table, out = (
        np.arange(20, dtype=np.int32) ** 2,
        copy_between_guard_pages(np.zeros((11, height, width), np.float32), at_end),
    )
    access_with_each_primitive(
        (1, height + 1, width),
        copy_between_guard_pages(plane, at_end),
        dy,
        dx,
        copy_between_guard_pages(table, at_end),
        out,
    )

    def index_nearest(rows, columns):
        return plane[rows.clip(0, height - 1), columns.clip(0, width - 1)]

    y, x = np.indices((height, width))
    padded = np.pad(plane, 70)
    expected = [
        padded[y + dy + 70, x + dx + 70],
        index_nearest(y + dy, x + dx),
        index_nearest(y + dy, np.floor((x + 0.5) / 4 - 0.5).astype(int)),
        index_nearest(y + dy, np.ceil((x + 0.5) / 4 - 0.5).astype(int)),
        index_nearest(x + dy, 3 * x + dx),
        table[(x + dx).clip(0, 19)],
        padded[y + dy + 70, x + dx + 70],
        index_nearest(y + dy, x + dx),
        index_nearest(y + dy, 4 * x + dx),
        index_nearest(y + dy, x // 4 + dx),
        padded[y - dy + 70, x - dx + 70],
    ]
    np.testing.assert_array_equal(out, expected)


@kernel
def read_two_scales(n, y, x, plane, out):
    store(out, 0, x, load_offset(get_strided_neighborhood(plane, 0, x, (0, 0), (0, 0), ZERO, 2), 0, 0))
    store(out, 1, x, load_offset(get_strided_neighborhood(plane, 0, x, (0, 0), (0, 0), ZERO, 4), 0, 0))
    store(out, 2, x, load_offset(get_repeated_neighborhood(plane, 0, x, (0, 0), (0, 0), ZERO, 2), 0, 0))
    store(out, 3, x, load_offset(get_repeated_neighborhood(plane, 0, x, (0, 0), (0, 0), ZERO, 4), 0, 0))
    store(out, 4, x, load_adjacent(plane, 0, x, 2)[1])
    store(out, 5, x, load_adjacent(plane, 0, x, 4)[1])


def test_each_constant_step_gets_its_own_code():
    out, x = np.zeros((6, 32), np.float32), np.arange(32)
    read_two_scales((1, 1, 32), np.arange(128, dtype=np.float32)[None], out)
    np.testing.assert_array_equal(out, [2 * x, 4 * x, x // 2, x // 4, (x + 1) // 2, (x + 2) // 4])


@kernel
def count_levels(n, y, x, plane, counts, sums):
    scatter_add(counts[y], floor_to_int32(load(plane, y, x)), 1)
    scatter_add(sums[y], 0, floor_to_int32(load(plane, y, x)))


def test_scatter_add_counts_colliding_lanes():
    plane = np.random.default_rng(0).integers(0, 4, (3, 64)).astype(np.uint8)
    counts, sums = np.zeros((3, 4), np.int32), np.zeros((3, 1), np.int32)
    count_levels((1, 3, 64), plane, counts, sums)
    np.testing.assert_array_equal(counts, [np.bincount(row) for row in plane])
    np.testing.assert_array_equal(sums[:, 0], plane.sum(axis=1))


@kernel
def evaluate_functions(n, y, x, angles, out):
    angle = load(angles, 0, x)
    cos, sin = cos_sin(angle)
    store(out, 0, x, cos)
    store(out, 1, x, sin)
    store(out, 2, x, atan2(3.0 * sin, 3.0 * cos))
    store(out, 3, x, exp(3.0 * angle))
    a, b = halve_angle(cos, sin)
    store(out, 4, x, a * a - b * b)
    store(out, 5, x, 2.0 * a * b)
    store(out, 6, x, log(10.0 * exp(2.9 * angle)))
    store(out, 7, x, logistic(20.0 * angle))


def test_polynomials_meet_their_error_bounds():
    angles = np.linspace(-3.141, 3.141, 2001, dtype=np.float32)
    out = np.zeros((8, 2001), np.float32)
    evaluate_functions((1, 1, 2001), angles[None], out)
    np.testing.assert_allclose(out[[0, 1, 4, 5]], [np.cos(angles), np.sin(angles)] * 2, atol=1e-5)
    np.testing.assert_allclose(out[2], angles, atol=2e-5)
    np.testing.assert_allclose(out[3], np.exp(3 * angles), rtol=1e-4)
    np.testing.assert_allclose(out[6], np.log(10) + 2.9 * angles, atol=1e-3)
    np.testing.assert_allclose(out[7], 0.5 + 0.5 * np.tanh(10 * angles), atol=1e-4)


def test_the_cache_key_follows_a_callee_in_another_file(monkeypatch):
    before = list(iterate_cache_key_parts(evaluate_functions.body))
    monkeypatch.setattr(
        math_functions.exp,
        "__code__",
        math_functions.exp.__code__.replace(co_consts=(*math_functions.exp.__code__.co_consts, 1)),
    )
    assert list(iterate_cache_key_parts(evaluate_functions.body)) != before
