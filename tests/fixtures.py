"""Test images with known ground truth, and comparison helpers."""

from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

from fpfilters.backend import to_host
from fpfilters.synthetic import degrade, make_print


def generate_sinusoid(shape, angle=0.5, period=9.0, peak_to_peak=200):
    """Return straight ridges whose direction is `angle` radians from x toward y."""
    y, x = np.indices(shape)
    normal_distance = -x * np.sin(angle) + y * np.cos(angle)
    return np.round(128 + peak_to_peak / 2 * np.cos(2 * np.pi * normal_distance / period)).astype(np.uint8)


def generate_dislocation(shape, direction=0.5, minutia_type=1, center=None, period=9.0):
    """Return straight ridges with one ending (type 1) or bifurcation (type 2) at `center` = (x, y)."""
    y, x = np.indices(shape)
    center_x, center_y = center or (shape[1] / 2, shape[0] / 2)
    points = (x - center_x + 1j * (y - center_y)) * np.exp(-1j * direction)
    # On the axis, the phase is 0 ahead of the center and pi behind it. Ahead, the phase gradient is higher.
    relief = np.cos(2 * np.pi * points.imag / period + np.angle(points))
    return np.round(128 - 100 * relief * (1 if minutia_type == 1 else -1)).astype(np.uint8)


def generate_singular_point(shape, ray_count, period=9.0):
    """Return the level curves of the distance to rays from the center: a loop for 1 ray, and a delta for 3."""
    y, x = np.indices(shape)
    points = x - shape[1] / 2 + 1j * (y - shape[0] / 2)
    rays = 1j * np.exp(2j * np.pi * np.arange(ray_count) / ray_count)
    distance = np.min([np.abs(points - ray * np.maximum((points / ray).real, 0)) for ray in rays], axis=0)
    return np.round(128 + 100 * np.cos(2 * np.pi * distance / period)).astype(np.uint8)


def generate_noise(shape, correlation_sigma=0.0, seed=0, std=40):
    """Return white noise, or band-pass noise if `correlation_sigma` is nonzero."""
    values = np.random.default_rng(seed).normal(size=shape)
    if correlation_sigma:
        values = ndimage.gaussian_filter(values, correlation_sigma) - ndimage.gaussian_filter(
            values, 1.6 * correlation_sigma
        )
    return np.clip(128 + std * values / values.std(), 0, 255).astype(np.uint8)


def generate_varying_period(first_period, last_period):
    """Return shaded, noisy ridges of 5% contrast whose period rises along x, and their signal in [-1, 1]."""
    side = 20 * last_period
    y, x = np.indices((side, side)) / side
    periods = first_period + (last_period - first_period) * x
    signal = np.cos(np.cumsum(2 * np.pi / periods, axis=1) + 50 * y)
    levels = (70 + 130 * y) * (1 + 0.05 * signal) + np.random.default_rng(0).normal(0, 1.5, signal.shape)
    return np.round(levels).astype(np.uint8), signal


def resize_to_shape(image, shape):
    return np.array(Image.fromarray(image).resize(shape[::-1], Image.Resampling.LANCZOS))


def resize_image(image, factor):
    return resize_to_shape(image, [round(side * factor) for side in image.shape])


@cache
def generate_print(seed=0, shape=(400, 320), period=9.0):
    return make_print(shape, seed=seed, period=period)


def generate_degraded_image(degradation="dry", seed=0, shape=(400, 320)):
    return degrade(generate_print(seed, shape), degradation, seed=seed)


def call_on_device(xp, function, *arrays, **options):
    """Call `function` with NumPy arguments converted to the array library `xp`, and return the result on the host."""
    arguments = [xp.asarray(value) if isinstance(value, np.ndarray) else value for value in arrays]
    return to_host(function(*arguments, **options))


def compute_angle_error(a, b):
    """Return the difference modulo pi between angles in radians, in degrees."""
    return np.degrees(np.abs(np.arcsin(np.sin(a - b))))


def compute_correlation(a, b):
    """Return the Pearson correlation coefficient, or 0 if either array is constant."""
    return np.corrcoef(a.ravel(), b.ravel())[0, 1] if np.ptp(a) and np.ptp(b) else 0.0


def compute_ridge_agreement(enhanced, ground_truth):
    """Return the fraction of interior foreground pixels whose binarization at 128 equals the true ridge map."""
    interior = ndimage.binary_erosion(ground_truth.mask, iterations=12, border_value=1)
    return np.mean(((enhanced < 128) == (ground_truth.ridges > 0.5))[interior])


def assert_images_match(a, b):
    """Assert the CPU/GPU tolerance: at least 99.9% of the pixels differ by at most one gray level."""
    assert a.shape == b.shape
    assert np.mean(np.abs(a.astype(int) - b) <= 1) >= 0.999
