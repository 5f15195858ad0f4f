"""Orientation, frequency and segmentation, compared stage by stage with their NumPy references."""

import numpy as np
import pytest
from PIL import Image

import fpfilters
from fpfilters.backend import to_host
from fpfilters.ridges import orientation_frequency
from fpfilters.segmentation.features import compute_features
from fpfilters.segmentation.mask import segment_foreground
from fpfilters.segmentation.network import predict_foreground
from tests.fixtures import compute_angle_error
from tests.stages.helpers import IMAGE, assert_close, get_first_image, unpack_field
from tests.stages.imaging.reference import normalized_gaussian_blur
from tests.stages.ridges import reference as ridges_reference
from tests.stages.segmentation import reference as segmentation_reference


def test_each_estimation_stage_matches_reference(field):
    signal, energy, local_energy, brightness = ridges_reference.normalize_images(IMAGE)
    doubled_angle, wavenumber, initial_votes, amplitude, noise_level = ridges_reference.estimate_initial_field(signal)
    estimate = orientation_frequency.estimate_orientation_field(field.normalized)
    assert_close(unpack_field(estimate.orientation_field)[0], doubled_angle)
    assert_close(unpack_field(estimate.orientation_field)[1], wavenumber)
    assert_close(get_first_image(estimate.amplitude), amplitude)
    assert_close(100 * get_first_image(field.noise_level), 100 * noise_level)

    features = compute_features(field.normalized, estimate)
    host_features = get_first_image(features).swapaxes(0, 1) / 4096
    expected_features = [
        *segmentation_reference.compute_waveform_features(signal, doubled_angle),
        *segmentation_reference.compute_spectral_features(doubled_angle, wavenumber, initial_votes, amplitude),
        *segmentation_reference.compute_contrast_features(energy, brightness, amplitude),
    ]
    np.testing.assert_allclose(host_features, expected_features, atol=5e-3)
    prediction = get_first_image(predict_foreground(features))
    # The activations are rounded to multiples of 1 / 1024.
    np.testing.assert_allclose(prediction, segmentation_reference.predict_foreground(host_features), atol=0.03)
    foreground_probability, active_mask = segmentation_reference.smooth_prediction(prediction)
    assert_close(get_first_image(field.foreground_probability), foreground_probability)
    assert_close(get_first_image(segment_foreground(field.normalized, estimate).active_mask), active_mask)
    assert 0.3 < foreground_probability.mean() < 0.9

    shapes = ridges_reference.compute_prefilter_shapes(doubled_angle, wavenumber, noise_level)
    prefilter = ridges_reference.apply_gabor(signal, doubled_angle, shapes, active_mask, 5)
    assert_close(get_first_image(field.prefilter.signal), prefilter)
    passband_energy_ratio = ridges_reference.compute_passband_energy_ratio(prefilter, local_energy)
    assert_close(get_first_image(field.prefilter.passband_energy_ratio), passband_energy_ratio)

    estimates = ridges_reference.compute_field_estimates(
        signal, prefilter, doubled_angle, wavenumber, amplitude, noise_level, local_energy, foreground_probability
    )
    doubled_angle, wavenumber, shapes, prefilter_weights = ridges_reference.refine_field(*estimates, wavenumber)
    # The network's features and activations are rounded to fixed point.
    np.testing.assert_allclose(unpack_field(field.orientation_field)[0], doubled_angle, atol=0.01)
    np.testing.assert_allclose(unpack_field(field.orientation_field)[1], wavenumber, atol=0.005)
    np.testing.assert_allclose(get_first_image(field.gabor_design.shapes), shapes, rtol=0.01)
    np.testing.assert_allclose(get_first_image(field.gabor_design.prefilter_weights), prefilter_weights, atol=0.02)


@pytest.mark.parametrize("angle", [0.0, 0.5, 2.0])
def test_hairpin_loop_keeps_its_core_and_gains_no_seam(angle):
    """Semicircles continue as parallel ridges, so the only minutia is the end of the innermost ridge."""
    y, x = np.mgrid[-128:128, -128:128] + 0.5
    points = (x + 1j * y) * np.exp(1j * angle)
    distance = np.hypot(points.real, np.minimum(points.imag, 0))
    minutiae = fpfilters.extract_minutiae(0.5 - 0.4 * np.cos(2 * np.pi * distance / 9.5), dpi=500)
    assert len(minutiae.cores) == 1
    assert np.linalg.norm(minutiae.cores - 127.5) < 10
    assert len(minutiae) <= 2


def test_orientation_is_perpendicular_to_normal(field):
    size = tuple(8 * side for side in field.orientation_field.shape[:1:-1])
    cos2, sin2 = (
        np.array(Image.fromarray(channel).resize(size, Image.Resampling.BICUBIC))
        for channel in normalized_gaussian_blur(to_host(field.orientation_field)[0, :2], 0.8).astype(np.float32)
    )
    errors = compute_angle_error(
        get_first_image(field.compute_orientation(IMAGE.shape)), (np.arctan2(sin2, cos2) / 2 + np.pi / 2)[:231, :191]
    )
    assert np.percentile(errors[16:-16, 16:-16], 99.9) < 0.05
