"""Replay of repeated calls: the same results as eager execution, from a bounded cache."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fpfilters
from fpfilters.backend import cpu, empty, kernel, replay, to_host, zeros
from fpfilters.backend.memory_plan import MemoryPlan
from fpfilters.backend.primitives import load, store
from fpfilters.backend.replay import MIN_CALL_COUNT, ReplayCache, run_with_replay
from fpfilters.backend.tracing import TracedArray
from tests.fixtures import generate_degraded_image

IMAGES = [
    generate_degraded_image(name, seed)[90:290, 70:251].copy() for seed, name in enumerate(["dry", "wet", "dirty"])
]


@pytest.fixture(autouse=True)
def empty_caches():
    replay.clear_replay_caches()


@kernel
def accumulate(n, y, x, planes, total):
    store(total[n], y, x, load(total[n], y, x) + load(planes[n], y, x))


def test_a_repeated_call_skips_the_python_function_and_returns_new_arrays(xp):
    calls = []

    def double(planes):
        calls.append(type(planes))
        total = zeros(planes, planes.shape)
        accumulate(planes.shape, planes, total)
        accumulate(planes.shape, planes, total)
        return [total]

    inputs = [xp.full((1, 3, 5), value, np.float32) for value in range(8)]
    outputs = [run_with_replay("double", double, planes)[0] for planes in inputs]
    assert [to_host(output).tolist() for output in outputs] == [(2 * to_host(each)).tolist() for each in inputs]
    assert calls == [xp.ndarray] * (MIN_CALL_COUNT - 1) + [TracedArray]


@pytest.mark.parametrize(
    "operation",
    [
        lambda planes: planes + 1,
        lambda planes: np.float32(2) * planes,
        lambda planes: planes == 1,
        lambda planes: planes.copy(),
        lambda planes: planes[:, ::-1],
        lambda planes: np.stack([planes, planes]),
        lambda planes: np.where(True, planes, 0),
        lambda planes: empty(planes, planes.shape).astype(bool) | True,
    ],
)
def test_a_function_with_array_operations_is_never_replayed(operation):
    for value in range(MIN_CALL_COUNT + 2):
        planes = np.arange(value, value + 6, dtype=np.float32).reshape(1, 2, 3)
        (result,) = run_with_replay("key", lambda planes: [operation(planes)], planes)
        np.testing.assert_array_equal(result, operation(planes))


@pytest.mark.parametrize("method", ["gabor", "stft"])
def test_replayed_enhancement_equals_eager_enhancement(xp, method):
    images = [xp.asarray(image) for image in IMAGES]
    for options in ({"dpi": 500}, {"dpi": 500, "qap": True}, {"dpi": 700, "output_dpi": 500}, {"dpi": 400}):
        with mock.patch.object(replay, "is_recording", lambda: True):  # Bypasses the cache.
            expected = [to_host(fpfilters.enhance(image, method=method, **options)) for image in images]
        for index in [0, 1, 2, 1, 0, 2]:
            result = fpfilters.enhance(images[index], method=method, **options)
            np.testing.assert_array_equal(to_host(result), expected[index])


def test_a_replayed_ridge_field_equals_the_eager_one_and_is_not_overwritten(xp):
    images = [xp.asarray(image) for image in IMAGES]
    results = [fpfilters.analyze(images[index % 3], dpi=500) for index in range(6)]
    masks = [to_host(result.mask) for result in results]  # All fields exist before the rest is read.
    assert replay._caches[xp is np].get_byte_count() > 0
    for eager, replayed in ((0, 3), (1, 4)):
        assert results[eager].assessment == results[replayed].assessment
        np.testing.assert_array_equal(masks[eager], masks[replayed])
        np.testing.assert_array_equal(to_host(results[eager].enhanced), to_host(results[replayed].enhanced))


def test_the_default_enhancement_is_replayed(xp):
    for _ in range(MIN_CALL_COUNT):
        fpfilters.enhance(xp.asarray(IMAGES[0]))
    assert replay._caches[xp is np].get_byte_count() > IMAGES[0].size


def test_a_different_model_is_not_replayed_with_the_tables_of_another():
    centers = ((130.0,), (900.0,), (1000.0,), (1100.0,), (1200.0,))
    models = [fpfilters.QualityModel(("mean",), (0.0,), (1.0,), centers[::direction]) for direction in (1, -1)]
    expected = [fpfilters.analyze(IMAGES[0], model=model).enhanced for model in models]
    assert not np.array_equal(*expected)
    for index in [0, 0, 0, 0, 1, 1, 1, 1, 0]:
        np.testing.assert_array_equal(fpfilters.enhance(IMAGES[0], model=models[index]), expected[index])


def test_the_cache_evicts_the_least_recently_used_replays_beyond_its_budget():
    cache = ReplayCache()
    for key in "abc":
        cache.check_in(key, SimpleNamespace(byte_count=40), max_bytes=100)
    assert [cache.check_out(key)[0] is not None for key in "abcc"] == [False, True, True, False]


def test_many_shapes_stay_within_the_budget(monkeypatch):
    monkeypatch.setattr(cpu, "get_replay_budget", lambda: 2_000_000)
    for height in range(150, 160):
        for _ in range(MIN_CALL_COUNT):
            fpfilters.enhance(IMAGES[0][:height], dpi=500)
        assert 0 < replay._caches[True].get_byte_count() <= 2_000_000


@given(st.lists(st.tuples(st.integers(1, 2000), st.booleans(), st.sets(st.integers(0, 9), min_size=1)), min_size=1))
def test_buffers_overlap_only_if_their_lifetimes_are_disjoint(specifications):
    arrays = [TracedArray.allocate(None, (size,), np.uint8, is_zeroed) for size, is_zeroed, _ in specifications]
    steps = [steps for _, _, steps in specifications]
    launches = [[(None, (), [a for a, used in zip(arrays, steps, strict=True) if step in used])] for step in range(10)]
    plan = MemoryPlan([], launches, [])
    for first, (size, is_zeroed, _) in enumerate(specifications):
        start = plan._offsets[arrays[first].buffer]
        assert start % 256 == 0 and start + size <= (plan.zeroed_byte_count if is_zeroed else plan.byte_count)
        for second, (other_size, is_other_zeroed, _) in enumerate(specifications[:first]):
            other_start = plan._offsets[arrays[second].buffer]
            if start < other_start + other_size and other_start < start + size:
                ends_earlier = max(steps[first]) < min(steps[second]) and not is_other_zeroed
                assert ends_earlier or (max(steps[second]) < min(steps[first]) and not is_zeroed)


@pytest.mark.gpu
@pytest.mark.parametrize("shares_stream", [False, True])
def test_threads_and_streams_replay_graphs_while_others_are_evicted(monkeypatch, shares_stream):
    import cupy

    from fpfilters.backend import cuda

    monkeypatch.setattr(cuda, "REPLAY_BYTES", 3_000_000)
    images = [cupy.asarray(image[:height]) for image in IMAGES for height in (200, 170)]
    expected = [fpfilters.analyze(image, dpi=500).enhanced.get() for image in images]
    shared_stream = cupy.cuda.Stream(non_blocking=True)

    def count_mismatches(seed):
        indices = np.random.default_rng(seed).integers(len(images), size=60)
        with shared_stream if shares_stream else cupy.cuda.Stream(non_blocking=True):
            results = [fpfilters.enhance(images[index], dpi=500) for index in indices]
            return sum(not np.array_equal(each.get(), expected[i]) for each, i in zip(results, indices, strict=True))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(count_mismatches, range(6))) == [0] * 6


@pytest.mark.gpu
def test_a_caller_can_capture_enhance_in_its_own_graph():
    import cupy

    image = cupy.asarray(IMAGES[0])
    expected = fpfilters.enhance(cupy.asarray(IMAGES[1]), dpi=500).get()
    with cupy.cuda.using_allocator(cupy.cuda.MemoryPool().malloc), cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        results = [fpfilters.enhance(image, dpi=500) for _ in range(MIN_CALL_COUNT + 1)]
        graph = stream.end_capture()
        image.set(IMAGES[1])
        graph.launch()
        np.testing.assert_array_equal(results[-1].get(), expected)
