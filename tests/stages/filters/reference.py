"""NumPy/SciPy float64 references for `fpfilters.filters`. No constant is imported from the library."""

import numpy as np
from scipy import ndimage

from tests.stages.imaging.reference import apply_ramp, compute_gradient, gaussian_blur, normalized_gaussian_blur
from tests.stages.ridges.reference import (
    compute_block_means,
    compute_normals,
    compute_sigma_scale,
    interpolate_block_map,
)


def blend_prefilter(signal, prefilter, passband_energy_ratio, noise_level):
    weights = 0.25 * np.exp(3.6 * noise_level) / (passband_energy_ratio + 0.03)
    return signal + interpolate_block_map(weights, signal.shape) * prefilter


def apply_curved_gabor(signal, doubled_angle, wavenumber, foreground_probability):
    normal, (y, x) = compute_normals(doubled_angle, signal.shape), np.indices(signal.shape)
    active_mask, k = (
        interpolate_block_map(foreground_probability, signal.shape) > 0,
        interpolate_block_map(wavenumber, signal.shape),
    )

    def sample_values(values, positions, order=1):
        return ndimage.map_coordinates(values, [positions.imag, positions.real], order=order, mode="nearest")

    def sample_zero_padded(values, positions):
        height, width = signal.shape
        inside = (abs(positions.imag - (height - 1) / 2) < height / 2) & (
            abs(positions.real - (width - 1) / 2) < width / 2
        )
        return inside * sample_values(values, positions)

    smooth = signal.astype(float)
    for heading in (1j * normal, -1j * normal):
        position = x + 1j * y
        for step in range(1, 6):
            tangent = 1j * sample_values(normal, position + heading / 2, order=0)
            heading = np.where((tangent * heading.conj()).real < 0, -tangent, tangent)
            position = position + heading
            smooth += np.exp(-0.5 * (step / 2.2) ** 2) * sample_zero_padded(signal, position)
    smooth *= active_mask * 0.4 / 2.2
    sigma = 1.6 * compute_sigma_scale(k)
    steps = range(-4, 5)
    terms = [
        np.exp(-0.5 * (d / sigma) ** 2) * np.cos(k * d) * sample_zero_padded(smooth, x + 1j * y + d * normal)
        for d in steps
    ]
    return active_mask * sum(terms) * 0.8 / 1.6


def apply_oriented_diffusion(signal, doubled_angle):
    normal, values = compute_normals(doubled_angle, signal.shape), gaussian_blur(signal, 0.4)
    for _ in range(6):
        rotated = compute_gradient(values) / normal
        flux = np.pad(((0.02 * rotated.real + 1j * rotated.imag) * normal)[1:-1, 1:-1], 1)
        values = values + 0.75 * (compute_gradient(flux.real).real + compute_gradient(flux.imag).imag)
    return values


def apply_stft_filter(signal, doubled_angle, wavenumber):
    taper = np.outer(*[np.sin(np.pi * (np.arange(16) + 0.5) / 16)] * 2)
    wavevectors = 2 * np.pi * (np.fft.rfftfreq(16) + 1j * np.fft.fftfreq(16)[:, None])
    padded, block_map, wavenumbers = (
        np.pad(signal, (8, 16)),
        np.pad(doubled_angle, (1, 3), "edge"),
        np.pad(wavenumber, (1, 3), "edge"),
    )
    total = np.zeros(padded.shape)
    for row, column in np.ndindex(*(-(-side // 8) + 1 for side in signal.shape)):
        window, corner_blocks = (
            np.s_[8 * row : 8 * row + 16, 8 * column : 8 * column + 16],
            np.s_[2 * row : 2 * row + 2, 2 * column : 2 * column + 2],
        )
        coherence = abs(block_map[corner_blocks].sum()) / abs(block_map[corner_blocks]).sum()
        angular_distance = (
            (wavevectors * np.exp(-0.5j * np.angle(block_map[corner_blocks].sum()))).imag * (1 + coherence**4) / 2 / 0.7
        )
        radial_distance = (abs(wavevectors) - wavenumbers[corner_blocks].mean()) / 0.75
        transform = np.fft.rfft2(padded[window] * taper)
        total[window] += taper * np.fft.irfft2(
            transform * abs(transform) ** 0.5 * np.exp(-0.5 * (radial_distance**2 + angular_distance**2))
        )
    return 0.15 * total[8:-16, 8:-16]


def render_ridges(signal, foreground_probability, shape, area=None):
    gain, half_shape = 1.1 / np.sqrt(normalized_gaussian_blur(compute_block_means(signal**2), 0.7) + 1e-5), signal.shape
    for axis in range(2):
        offsets = np.arange(-2, 3) - np.array([[-0.25], [0.25]])
        halves = [
            ndimage.correlate1d(signal, taps / taps.sum(), axis, mode="nearest")
            for taps in np.sinc(offsets) * np.sinc(offsets / 3)
        ]
        signal = np.stack(halves, axis + 1).reshape(signal.shape[0] * (2 - axis), -1)
    largeness = apply_ramp(area or foreground_probability.sum(), 550.0, 950.0)
    fade = (1 - largeness) * apply_ramp(foreground_probability, 0.2, 1) ** 0.5
    fade += largeness * apply_ramp(foreground_probability, 0.6, 1)
    amplitude = np.maximum(fade, 0.05 * apply_ramp(foreground_probability, 0, 0.1))
    gain, amplitude = (np.kron(interpolate_block_map(each, half_shape), np.ones((2, 2))) for each in (gain, amplitude))
    return (255 - amplitude * 127.5 * (1 - (gain * signal).clip(-1, 1)))[: shape[0], : shape[1]]
