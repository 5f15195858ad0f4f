"""GPU guarantees: the CPU's results, on the caller's device and stream, without needless synchronization."""

import numpy as np
import pytest

import fpfilters
from fpfilters.backend import to_host
from tests import mock_gpu
from tests.fixtures import (
    assert_images_match,
    call_on_device,
    generate_degraded_image,
    generate_print,
    generate_sinusoid,
)

STACK = np.stack(
    [generate_degraded_image("dry"), generate_degraded_image("wet", 1), np.full((400, 320), 255, np.uint8)]
)


@pytest.fixture(params=["mock-gpu", pytest.param("cupy", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    """The array module of a mock GPU or a real one."""
    return mock_gpu.install(monkeypatch) if request.param == "mock-gpu" else pytest.importorskip("cupy")


@pytest.mark.parametrize("method", fpfilters.METHODS)
@pytest.mark.parametrize("options", [{"dpi": 500}, {"qap": True}, {"dpi": 700, "output_dpi": 500}], ids=str)
def test_devices_agree(gpu, method, options):
    result = fpfilters.enhance(gpu.asarray(STACK), method=method, **options)
    assert isinstance(result, gpu.ndarray)
    assert_images_match(to_host(result), fpfilters.enhance(STACK, method=method, **options))


def test_analysis_agrees(gpu):
    images = [STACK[0], generate_print(1, (300, 300), 18.0).image]
    result, expected = fpfilters.analyze([gpu.asarray(image) for image in images]), fpfilters.analyze(images)
    assert result.dpi == expected.dpi
    for index in range(2):
        assert np.mean(to_host(result.mask[index]) == expected.mask[index]) > 0.999
        inside = expected.mask[index]
        np.testing.assert_allclose(to_host(result.period[index])[inside], expected.period[index][inside], rtol=1e-3)
        assert result.assessment[index].score == pytest.approx(expected.assessment[index].score, abs=0.1)
    maps = fpfilters.quality_maps(gpu.asarray(STACK[0]))
    assert all(isinstance(values, gpu.ndarray) for values in maps.values())


def test_a_host_mask_applies_to_a_gpu_image(gpu):
    mask = np.tri(400, 320, dtype=bool)
    assert_images_match(call_on_device(gpu, fpfilters.enhance, STACK, mask=mask), fpfilters.enhance(STACK, mask=mask))


@pytest.mark.parametrize("method", fpfilters.METHODS)
def test_uint8_input_with_dpi_needs_no_synchronization(monkeypatch, method):
    fpfilters.enhance(mock_gpu.install(monkeypatch).asarray(STACK), method=method, qap=True, dpi=700)
    assert mock_gpu.DeviceArray.synchronization_count == 0


def test_any_other_batch_synchronizes_once(monkeypatch):
    cupy = mock_gpu.install(monkeypatch)
    fpfilters.enhance([cupy.asarray(STACK / 255), cupy.asarray(STACK[0, 100:]), cupy.asarray(STACK[1] * 1.0)], qap=True)
    assert mock_gpu.DeviceArray.synchronization_count == 1


def test_the_result_returns_to_the_source_device(gpu):
    expected = fpfilters.enhance(STACK)
    from_host, from_gpu = fpfilters.enhance(STACK, device="cuda"), fpfilters.enhance(gpu.asarray(STACK), device="cpu")
    assert isinstance(from_host, np.ndarray) and isinstance(from_gpu, gpu.ndarray)
    assert_images_match(from_host, expected)
    np.testing.assert_array_equal(to_host(from_gpu), expected)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    "options", [{"dpi": 500}, {}, {"mask": np.tri(400, 320, dtype=bool)}], ids=["dpi", "none", "mask"]
)
def test_host_stacks_that_are_pipelined_keep_their_order(monkeypatch, options):
    monkeypatch.setattr("fpfilters.backend.scheduling.UPLOADED_STACK_PIXELS", 2 * STACK[0].size)
    images = [np.stack([np.roll(STACK[index % 2], 9 * index, axis=1) for index in range(11)]), STACK[1] / 255, STACK[0]]
    expected = fpfilters.enhance(images, **options)
    for _ in range(4):  # The last calls replay graphs.
        for result, expected_result in zip(fpfilters.enhance(images, device="cuda", **options), expected, strict=True):
            assert_images_match(result, expected_result)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(70_000, 36, 40), (1, 1_100_000, 40), (1, 40, 300_000)], ids=str)
def test_stacks_beyond_the_cuda_grid_limits(monkeypatch, shape):
    import cupy

    monkeypatch.setattr("fpfilters.backend.scheduling.RESIDENT_STACK_PIXELS", 1 << 27)
    pattern = np.stack([generate_sinusoid((36, 40), angle) for angle in (0.4, 1.1)])
    images = np.tile(pattern, [-(-side // tile) for side, tile in zip(shape, pattern.shape, strict=True)])
    images = images[: shape[0], : shape[1], : shape[2]]
    assert_images_match(fpfilters.enhance(cupy.asarray(images), dpi=500).get(), fpfilters.enhance(images, dpi=500))


@pytest.mark.gpu
def test_work_is_ordered_on_the_callers_stream():
    import cupy

    with cupy.cuda.Stream(non_blocking=True):
        slow_product = cupy.ones((8192, 8192), "f") @ cupy.ones((8192, 8192), "f")
        delayed_input = cupy.asarray(STACK) * (slow_product[0, 0] > 0)
        result = fpfilters.enhance(delayed_input, dpi=500).get()
    assert_images_match(result, fpfilters.enhance(STACK, dpi=500))


@pytest.mark.gpu
def test_a_cuda_tensor_stays_on_its_device_and_stream():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        result = fpfilters.enhance(torch.from_numpy(STACK).cuda() / 255)
        assert result.is_cuda
        assert_images_match(result.cpu().numpy(), fpfilters.enhance(STACK))
