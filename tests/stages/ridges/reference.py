"""NumPy/SciPy float64 references for `fpfilters.ridges`. Only the fitted weights come from the library."""

import json

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special

from fpfilters.ridges.field_network import WEIGHTS_PATH
from tests.stages.imaging.reference import (
    LAPLACIAN,
    compute_gradient,
    gaussian_blur,
    normalized_gaussian_blur,
)

TYPICAL_WAVENUMBER = 2 * np.pi * 2 / 9.5


def compute_block_means(half_resolution):
    padded = np.pad(half_resolution, [(0, -side % 4) for side in half_resolution.shape], "edge")
    return padded.reshape(len(padded) // 4, 4, -1, 4).mean(axis=(1, 3))


def interpolate_block_map(block_map, shape):
    return ndimage.map_coordinates(
        block_map, (np.indices(shape) - 1.5) / 4, np.result_type(block_map, float), 1, "nearest"
    )


def normalize_images(image):
    binomial = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64
    half_resolution = ndimage.correlate(image.astype(float), binomial, mode="nearest", origin=-1)[::2, ::2]
    signal = half_resolution - gaussian_blur(half_resolution, 1.85)
    energy = compute_block_means(signal**2)
    local_energy = normalized_gaussian_blur(energy, 1.0)
    return (
        signal / np.sqrt(interpolate_block_map(energy, signal.shape) + 8.0),
        energy,
        local_energy,
        compute_block_means(half_resolution),
    )


def estimate_initial_field(signal):
    """Return the complex doubled angle, the wavenumber, the coherence features, the amplitude and the noise level."""
    taper = np.exp(-0.5 * ((np.arange(16) - 7.5) / 6.0) ** 2)
    windows = (
        sliding_window_view(np.pad(signal, (6, 9)), (16, 16))[::4, ::4] * np.outer(taper, taper) / taper.sum() ** 2
    )
    frequencies = 2 * np.pi * np.fft.fftfreq(20)
    wavevectors = frequencies + 1j * frequencies[:, None]
    used = (abs(wavevectors) > 0.7) & (abs(wavevectors) < 2.5)
    log_frequency, doubled_angle = (
        np.log(abs(wavevectors[used]) / TYPICAL_WAVENUMBER),
        np.exp(2j * np.angle(wavevectors[used])),
    )
    # The full spectrum contains each bin twice.
    powers = (2 * abs(np.fft.fft2(windows, wavevectors.shape)[..., used]) ** 2) ** 2 / 2

    def compute_votes(prior, frequency_prior, half_weight_power):
        weighted = powers * prior * np.exp(frequency_prior[0] * log_frequency + frequency_prior[1] * log_frequency**2)
        power = weighted.sum(-1) + 1e-12
        weight, direction = 1 / (1 + half_weight_power / np.sqrt(power)), weighted @ doubled_angle / power
        confidence = weight * np.maximum(abs(direction) * weight / (weight + 0.35), 0.01) ** 8
        weight *= np.sqrt(abs(direction) + 0.01)
        return weight * direction, weight, confidence, weighted @ log_frequency / power, power**0.25

    def smooth_votes(direction, weight, confidence, block_log_frequency, sigmas):
        mean_log_frequency = normalized_gaussian_blur(confidence * block_log_frequency, sigmas[1]) / (
            normalized_gaussian_blur(confidence, sigmas[1]) + 1e-12
        )
        return (
            normalized_gaussian_blur(direction, sigmas[0]),
            normalized_gaussian_blur(weight, sigmas[0]),
            mean_log_frequency,
        )

    raw_votes = compute_votes(1, (3.05, -6.1), 1.6)
    direction, weight, mean_log_frequency = smooth_votes(*raw_votes[:4], (2.3, 4.1))
    initial_votes = (
        direction,
        weight,
        normalized_gaussian_blur(raw_votes[2], 4.1),
        np.sqrt(np.maximum(smooth_votes(*raw_votes[:3], raw_votes[3] ** 2, (2.3, 4.1))[2] - mean_log_frequency**2, 0)),
    )
    for sigmas in ((2.3, 4.1), (1.0, 1.3)):
        prior_vector = (3.6 * direction / (weight + 0.005))[..., None]
        z_score = (log_frequency - mean_log_frequency[..., None]) / 0.183
        prior = (
            np.maximum(1 + ((prior_vector * doubled_angle.conj()).real - abs(prior_vector) - z_score**2 / 2) / 8, 0.01)
            ** 8
        )
        *raw_votes, amplitude = compute_votes(prior, (0.5, 9.3), 0.1)
        direction, weight, mean_log_frequency = smooth_votes(*raw_votes, sigmas)
    strength = 1 / (1 + 0.45 / amplitude**2)
    weights = (strength + 0.01) ** 1.5
    noise_level = 0.5 - normalized_gaussian_blur(weights * strength, 10.0) / normalized_gaussian_blur(weights, 10.0)
    noise_level = noise_level.clip(-0.05)
    return (
        direction / (weight + 0.02),
        TYPICAL_WAVENUMBER * np.exp(mean_log_frequency),
        initial_votes,
        amplitude,
        noise_level,
    )


def compute_normals(doubled_angle, shape):
    return np.exp(0.5j * np.angle(interpolate_block_map(doubled_angle, shape)))


def compute_sigma_scale(wavenumber):
    return np.clip(0.2 + 0.8 * TYPICAL_WAVENUMBER / wavenumber, 0.78, 1.33)


def compute_prefilter_shapes(doubled_angle, wavenumber, noise_level):
    """Return the block maps of sigma_across, sigma_along and the tuned wavenumber."""
    scale, coherence_excess = compute_sigma_scale(wavenumber), abs(doubled_angle).clip(0.45, 1) - 0.8
    sigma_along = scale * 2.0 * np.exp(3.2 * noise_level + 2.5 * coherence_excess)
    return scale * 2.2 * np.exp(3.0 * noise_level), sigma_along, 1.075 * wavenumber


def apply_gabor(signal, doubled_angle, shapes, active_mask, radius):
    normal = compute_normals(doubled_angle, signal.shape)
    sigma_across, sigma_along, k = (interpolate_block_map(block_map, signal.shape) for block_map in shapes)
    windows, total = sliding_window_view(np.pad(signal, radius), (2 * radius + 1,) * 2), 0
    for row, column in np.ndindex(windows.shape[2:]):
        offset = complex(column - radius, row - radius)
        if abs(offset) < radius + 0.5:
            rotated = offset / normal
            envelope = np.exp(-0.5 * ((rotated.real / sigma_across) ** 2 + (rotated.imag / sigma_along) ** 2))
            total = total + envelope * np.cos(k * rotated.real) * windows[..., row, column]
    return np.where(
        interpolate_block_map(active_mask, signal.shape) > 0, total / (np.pi * sigma_across * sigma_along), 0
    )


def compute_gradient_moments(values):
    """Return the block means of the complex doubled gradient angle, the energy and the Laplacian energy."""
    laplacian_energy = -values * ndimage.correlate(values, LAPLACIAN, mode="nearest")
    inner = [each[1:-1, 1:-1] for each in (compute_gradient(values) ** 2, values**2, laplacian_energy)]
    return [compute_block_means(np.pad(each, 1)) for each in inner]


def compute_passband_energy_ratio(prefilter, local_energy):
    input_energy = local_energy / (local_energy + 8.0) + 0.05
    return normalized_gaussian_blur(compute_gradient_moments(prefilter)[1] / input_energy, 0.55)


def compute_field_estimates(signal, prefilter, doubled_angle, wavenumber, amplitude, noise_level, energy, probability):
    """Return the complex vectors, the relative wavenumber offsets and the features of the field network."""
    blur = normalized_gaussian_blur
    direction, prefilter_energy, laplacian_product = compute_gradient_moments(prefilter)
    direction, unit_energy, laplacian_product = (
        values / (prefilter_energy + 0.02) for values in (direction, prefilter_energy, laplacian_product)
    )
    padded = np.pad(signal, [(0, -side % 4) for side in signal.shape], "edge")
    dy, dx = (ndimage.correlate1d(padded, [-1, 0, 1], axis, mode="nearest") for axis in range(2))
    weight = (probability + 0.02) * abs(doubled_angle) ** 2 * amplitude**2 * energy**0.25 + 1e-5
    vectors = [
        doubled_angle,
        blur(compute_block_means((dx + 1j * dy) ** 2), 0.6) / 2,
        blur(direction, 0.6),
        blur(direction, 1.3),
        blur(weight * doubled_angle, 2.5) / blur(weight, 2.5),
    ]
    unit_energy = blur(unit_energy, 1.3)
    measured = np.arccos(np.clip(1 - blur(laplacian_product, 1.3) / (2 * unit_energy + 1e-12), -0.9, 0.9))
    offsets = [(measured / wavenumber - 1) * unit_energy / (unit_energy + 0.01)]
    offsets += [blur(weight * wavenumber, sigma) / blur(weight, sigma) / wavenumber - 1 for sigma in (2.5, 7.0)]
    features, unit_vectors = [], [vector / np.sqrt(abs(vector) ** 2 + 0.01) for vector in vectors]
    for index, vector in enumerate(vectors):
        features += [*((unit_vectors[index] * other.conj()).real for other in unit_vectors[:index]), abs(vector)]
    features += [4 * values for offset in offsets for values in (offset, abs(offset))]
    features += [wavenumber, amplitude, 4 * noise_level, (energy + 1) ** 0.125, np.sqrt(prefilter_energy + 1e-3)]
    features += [unit_energy, probability]
    features += [
        np.sqrt(ratio).clip(0, 3) for ratio in (weight / blur(weight, 2.5), blur(weight, 2.5) / blur(weight, 7.0))
    ]
    return np.array(vectors), np.array(offsets), np.clip(features, -7, 7)


def refine_field(vectors, offsets, features, wavenumber):
    """Return the complex doubled angle, the wavenumber, the filter shapes and the prefilter weights."""
    outputs = features
    for index, matrix in enumerate(json.loads(WEIGHTS_PATH.read_text())):
        outputs = np.tensordot(matrix, [*(outputs.clip(0, 31) if index else outputs), np.ones_like(wavenumber)], 1)
    direction, gates = (outputs[:5] * vectors).sum(0), special.expit(outputs)
    wavenumber = np.clip(wavenumber * (1 + (outputs[6:9] * offsets).sum(0)), 0.65, 2.5)
    shapes = np.array([0.8 + 2.4 * gates[9], 0.7 + 3.3 * gates[10], wavenumber * (0.85 + 0.4 * gates[11])])
    return abs(vectors[0]) * np.exp(1j * np.angle(direction)), wavenumber, shapes, 3.6 * gates[5] - 0.6
