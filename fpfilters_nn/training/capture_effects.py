"""Effects of the capture device that `fpfilters.synthetic.degrade` lacks. Their ranges were set by judgment."""

import numpy as np
from scipy import ndimage

from fpfilters.extension import generate_noise, sample_log_uniform
from fpfilters.synthetic import SyntheticPrint

_PHOTOGRAPH_PROBABILITY = 0.03
_SHARPENING_PROBABILITY = 0.12
_SPECKLE_PROBABILITY = 0.12


def _round_to_uint8(image: np.ndarray) -> np.ndarray:
    return np.rint(image).clip(0, 255).astype(np.uint8)


def apply_capture_effects(rng: np.random.Generator, image: np.ndarray, truth: SyntheticPrint) -> np.ndarray:
    """Return the uint8 `image` of `truth` unchanged, sharpened or speckled, or replace it with a photograph."""
    if rng.random() < _PHOTOGRAPH_PROBABILITY:
        return _render_photograph(rng, truth)
    result = image.astype(np.float32)
    if rng.random() < _SPECKLE_PROBABILITY:  # Multiplicative noise on the ink, as from dry skin on a prism.
        background = float(np.percentile(image[::4, ::4], 90))
        noise = generate_noise(rng, image.shape, rng.uniform(0.6, 1.6))
        result = background + (result - background) * np.exp(rng.uniform(0.2, 0.7) * (noise - 0.3))
    if rng.random() < _SHARPENING_PROBABILITY:
        result += rng.uniform(0.5, 2) * (result - ndimage.uniform_filter(result, int(rng.choice([3, 5, 9, 15]))))
    return _round_to_uint8(result)


def _render_photograph(rng: np.random.Generator, truth: SyntheticPrint) -> np.ndarray:
    """Render faint ridges under oblique light, on a shaded finger before a darker or lighter background."""
    shape = truth.mask.shape
    slope = (rng.normal(0, 0.5, (2, 1, 1)) * np.gradient(truth.relief)).sum(0)
    texture = truth.relief + slope + rng.uniform(0.2, 0.8) * generate_noise(rng, shape, rng.uniform(0.8, 2.5))
    shading = 0.4 + 0.6 * ndimage.uniform_filter(truth.mask.astype(np.float32), 61)
    skin = rng.uniform(120, 220) * shading * (1 + 0.1 * generate_noise(rng, shape, 40))
    background = rng.uniform(10, 240) + rng.uniform(0, 25) * generate_noise(rng, shape, rng.uniform(6, 40))
    image = np.where(truth.mask, skin * (1 - sample_log_uniform(rng, 0.03, 0.15) * texture), background)
    noise = rng.uniform(0.5, 3) * generate_noise(rng, shape, 0.5)
    return _round_to_uint8(ndimage.gaussian_filter(image, rng.uniform(0.5, 1.4)) + noise)


def overlay_residue(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray, other: SyntheticPrint) -> np.ndarray:
    """Overlay the faint, fragmented residue of `other` on `image`, which shows a print in `mask`."""
    if mask.mean() < 0.15:  # Without a bolder print for comparison, residue cannot be told from a faint print.
        return image
    roughness = rng.uniform(0.3, 1) * generate_noise(rng, mask.shape, rng.uniform(0.8, 2))
    coverage = np.clip(rng.uniform(0.3, 1.2) + 0.5 * generate_noise(rng, mask.shape, 24), 0, 1)
    residue = np.tanh(2 * (other.relief[::-1].T + roughness)) + 1
    visibility = 1 - rng.uniform(0.3, 1) * ndimage.uniform_filter(mask.astype(np.float32), 15)
    amplitude = rng.uniform(0.1, 0.45) * float(image[mask].std()) * rng.choice([1, 1, -1])
    return _round_to_uint8(image - amplitude * coverage * visibility * residue)
