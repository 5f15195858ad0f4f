"""NumPy/SciPy float64 references for `fpfilters.segmentation`. Only the fitted weights come from the library."""

import json

import numpy as np
from scipy import ndimage, special

from fpfilters.segmentation.network import WEIGHTS_PATH
from tests.stages.imaging.reference import apply_ramp, normalized_gaussian_blur


def compute_derivatives(plane):
    """Return the central differences as dx + 1j * dy, and the five-point Laplacian."""
    dy, dx = (ndimage.correlate1d(plane, [-1, 0, 1], axis, mode="nearest") for axis in range(2))
    return dx + 1j * dy, ndimage.laplace(plane, mode="nearest")


def compute_waveform_features(signal, doubled_angle):
    signal = np.pad(signal, [(0, -side % 4) for side in signal.shape], "edge")
    gradient, laplacian = compute_derivatives(signal)
    energy, cubes, gradient_energy, direction, laplacian_energy, laplacian_squares = (
        values.reshape(len(signal) // 4, 4, -1, 4).sum((1, 3))
        for values in (signal**2, signal**3, abs(gradient) ** 2, gradient**2, -signal * laplacian, laplacian**2)
    )
    return [
        cubes / (energy + 1),
        abs(direction) / (gradient_energy + 2),
        (direction * doubled_angle.conj()).real / (gradient_energy + 2),
        laplacian_energy / (energy + 1),
        laplacian_energy**2 / (energy + 1) / (laplacian_squares + 1),
        (energy + 1) / 16,
    ]


def compute_spectral_features(doubled_angle, wavenumber, initial_votes, amplitude):
    direction, weight, confidence, log_frequency_std = initial_votes
    curvature = sum(abs(compute_derivatives(part)[0]) ** 2 for part in (doubled_angle.real, doubled_angle.imag))
    return [
        amplitude,
        abs(doubled_angle),
        wavenumber,
        (curvature + 1e-4) ** 0.25,
        4 * weight,
        abs(direction) / (weight + 0.005),
        np.sqrt(abs(direction.imag) / (abs(direction) + 0.001) + 0.01),
        np.sqrt(log_frequency_std + 0.005),
        4 * confidence**0.25,
        np.outer(*(apply_ramp(np.minimum(range(side), range(side)[::-1]), 0, 5) for side in weight.shape)),
    ]


def compute_contrast_features(energy, brightness, amplitude):
    moments = (np.sqrt(energy) * amplitude**4 + 1e-4) * np.array([np.ones_like(energy), np.sqrt(energy), brightness])
    weight, *sums = normalized_gaussian_blur(moments, 8.0) + 0.1 * moments.mean((1, 2), keepdims=True)
    contrast, typical_contrast, darkness = np.sqrt(energy) + 0.5, sums[0] / weight + 0.5, sums[1] / weight - brightness
    slope, laplacian = map(abs, compute_derivatives(brightness))
    return [
        np.log(contrast),
        np.log(contrast / typical_contrast),
        darkness / (abs(darkness) + 3 * typical_contrast),
        slope / (slope + 2 * contrast),
        laplacian / (laplacian + 4 * contrast),
    ]


def predict_foreground(features):
    """`features` is (channels, rows, columns)."""
    *hidden, logit_weights = map(np.array, json.loads(WEIGHTS_PATH.read_text()))
    activations, ones = features, np.ones_like(features[:1])
    for weights, radius in zip(hidden, (0, 1, 3, 8, 3), strict=True):
        if radius:
            ring = np.zeros((1, 2 * radius + 1, 2 * radius + 1))
            ring[0, ::radius, ::radius] = [[1, 1, 1], [1, 0, 1], [1, 1, 1]]
            activations = np.vstack([activations, ndimage.correlate(activations[:6], ring / 8, mode="nearest")])
        activations = np.tensordot(weights, np.vstack([activations, ones]), 1).clip(0, 31)
    logits = np.tensordot(logit_weights[0], np.vstack([activations, ones]), 1)
    ramps = {7: (0.92, 0.95), 11: (0.88, 0.92), 12: (0.3, 0.5), 14: (0.25, 0.35), 9: (0.18, 0.14), 17: (-1, -0.7)}
    plane_wave = np.prod([((features[i] - start) / (end - start)).clip(0, 1) for i, (start, end) in ramps.items()], 0)
    return np.maximum(special.expit(3 * (logits + 0.3 - 2 * (1 - features[15]) ** 2)), plane_wave)


def smooth_prediction(prediction):
    """Return the foreground probability and the active mask."""
    smoothed = normalized_gaussian_blur(prediction, 1.7)
    sharpened = apply_ramp(smoothed, 0.1, 0.4)
    return remove_border_components(sharpened, sharpened), 1.0 * (smoothed > 0.015)


def remove_border_components(foreground_probability, weights):
    labels, count = ndimage.label(foreground_probability > 0)
    label_values = np.arange(count + 1)
    touches_border = np.isin(label_values, np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]))
    below_weight_limit = ndimage.sum_labels(weights, labels, label_values) < min(100.0, 0.04 * weights.sum())
    small = np.bincount(labels.ravel()) < 800
    return np.where((touches_border & below_weight_limit & small)[labels], 0, foreground_probability)
