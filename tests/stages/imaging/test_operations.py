import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from fpfilters.imaging.gaussian import gaussian_blur, normalized_gaussian_blur
from fpfilters.imaging.reductions import sum_planes
from fpfilters.imaging.resample import resample
from tests.fixtures import call_on_device, generate_noise
from tests.stages.imaging import reference as imaging_reference

SHAPES = [(1, 1), (3, 50), (37, 19), (64, 96)]


def generate_planes(shape):
    return np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sigma", [0.5, 3.0])
def test_smoothing_matches_scipy(xp, shape, sigma):
    values = generate_planes(shape)
    np.testing.assert_allclose(
        call_on_device(xp, gaussian_blur, values, sigma), imaging_reference.gaussian_blur(values, sigma), atol=1e-5
    )
    np.testing.assert_allclose(
        call_on_device(xp, normalized_gaussian_blur, values, sigma),
        imaging_reference.normalized_gaussian_blur(values, sigma),
        atol=1e-5,
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_plane_sums_match_numpy(xp, shape):
    np.testing.assert_allclose(
        call_on_device(xp, sum_planes, generate_planes(shape)),
        generate_planes(shape).sum(axis=(1, 2), dtype=float),
        atol=1e-3,
    )


@pytest.mark.parametrize("size", [(20, 31), (130, 170), (25, 200)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_resampling_matches_pillow_in_interior(xp, size, dtype):
    image = ndimage.uniform_filter(generate_noise((60, 80)), 2)
    expected = np.array(Image.fromarray(image.astype(np.float32)).resize(size[::-1], Image.Resampling.BICUBIC))
    result = call_on_device(xp, resample, image.astype(dtype)[None], size)[0]
    assert result.dtype == dtype
    np.testing.assert_allclose(result[5:-5, 5:-5], expected[5:-5, 5:-5], atol=0.51 if dtype == np.uint8 else 0.01)
