"""The kernels behind the score and the overlay detector."""

import numpy as np
from scipy import ndimage, special

from fpfilters.backend import to_host
from fpfilters.capture.measurements import compute_block_sums, compute_curvature, compute_interior_sums
from fpfilters.capture.model import apply_perceptron, load_model
from fpfilters.capture.overlap import compute_overlap_sums
from fpfilters.capture.overlap_features import compute_overlap_features
from fpfilters.quality.block_statistics import BLOCK_FEATURES, compute_block_statistics
from fpfilters.ridge_field import estimate_ridge_field
from tests.fixtures import generate_sinusoid
from tests.stages.helpers import IMAGE, get_first_image, unpack_field
from tests.stages.imaging import reference as imaging_reference


def compute_gradient_magnitude(values):
    return np.hypot(*np.abs(np.gradient(np.pad(values, 1, "edge"))))[1:-1, 1:-1]


def test_block_sums_match_reference(field):
    vectors, wavenumber = unpack_field(field.orientation_field)
    foreground, ratio, noise = map(
        get_first_image, (field.foreground_probability, field.prefilter.passband_energy_ratio, field.noise_level)
    )
    curvature = compute_gradient_magnitude(np.exp(1j * np.angle(vectors))).clip(0, 0.5)
    clear, (y, x) = imaging_reference.apply_ramp(ratio, 0.05, 0.3), np.indices(ratio.shape)
    terms = [1, clear, ratio, curvature, curvature * ratio, compute_gradient_magnitude(wavenumber) / wavenumber, noise]
    terms += [clear * curvature**3 * factor for factor in (1, x, y)]
    actual = get_first_image(compute_block_sums(field, compute_curvature(field)))
    np.testing.assert_allclose(actual, [np.sum(foreground * term) for term in terms], rtol=1e-3)


def test_interior_sums_match_reference(field, xp):
    statistics = compute_block_statistics(xp.asarray(IMAGE[None]), field.foreground_probability)
    is_interior = ndimage.binary_erosion(get_first_image(statistics.foreground), np.ones((3, 3)))
    shares = get_first_image(statistics.maps)[1 + BLOCK_FEATURES.index("ridge_share")][is_interior]
    assert len(shares) > 10
    np.testing.assert_allclose(get_first_image(compute_interior_sums(statistics)), [len(shares), shares.sum()], 1e-5)


def test_overlap_network_matches_host_perceptron(field):
    layers, curvature = load_model().overlap, compute_curvature(field)
    features = get_first_image(compute_overlap_features(field, curvature)).transpose(0, 2, 1)
    overlap = special.expit(apply_perceptron(layers, features))
    expected = [4 * np.sum(get_first_image(field.foreground_probability)[::2, ::2] * overlap**n) for n in (1, 4, 16)]
    np.testing.assert_allclose(get_first_image(compute_overlap_sums(field, curvature, layers)), expected, 1e-3, 1e-3)


def test_second_peak_has_the_amplitude_and_angle_of_the_weaker_sinusoid(xp):
    shape, angles, fractions = (96, 96), np.radians([60, 90, 90]), [0.3, 0.3, 0.15]
    images = [
        0.7 * generate_sinusoid(shape, 0.3) + fraction * generate_sinusoid(shape, 0.3 + angle)
        for angle, fraction in zip(angles, fractions, strict=True)
    ]
    field = estimate_ridge_field(xp.asarray(np.uint8(images)), xp.asarray(np.ones((3, *shape), bool)))
    features = to_host(compute_overlap_features(field, compute_curvature(field)))[:, 3, :, 3]
    np.testing.assert_allclose(features[:, 0] / features[:, 10], np.divide(fractions, 0.7), atol=0.02)
    np.testing.assert_allclose(features[:, 6], np.cos(2 * angles), atol=0.1)
