"""Difficult copies of real prints: distorted, partial, and dry or wet.

The tuning sets are too easy to rank good extractors, so these copies are used instead. They share no code with
`fpfilters.synthetic.degrade`, on which the models are trained. Lengths are in pixels at 500 dpi.
"""

from dataclasses import replace

import numpy as np
from datasets import Dataset
from scipy import ndimage
from scipy.special import expit

from fpfilters.synthetic.texture import generate_noise


def distort_print(rng: np.random.Generator, image: np.ndarray, center: complex) -> np.ndarray:
    """Twist and drag the skin around a contact region at `center` (x + iy) that does not slip."""
    y, x = np.indices(image.shape, np.float32)
    offsets = x + 1j * y - center
    slip = expit((abs(offsets) - rng.uniform(50, 120)) / rng.uniform(25, 45))
    source = center + offsets * np.exp(1j * slip * rng.normal(0, 0.1)) + slip * complex(*rng.normal(0, 8, 2))
    return ndimage.map_coordinates(image, [source.imag, source.real], order=3, mode="nearest")


def make_difficult_copy(image: np.ndarray, seed: int) -> np.ndarray:
    """Return a distorted copy of a uint8 print. It is dry or wet with a probability of 0.35 each."""
    rng, shape, image = np.random.default_rng(seed), image.shape, image.astype(np.float32)
    contrast = ndimage.uniform_filter(abs(image - ndimage.uniform_filter(image, 9)), 25)
    center = complex(*ndimage.center_of_mass(contrast**2)[::-1]) + complex(*rng.normal(0, 25, 2))
    background = np.percentile(image, 90)
    ink = (background - distort_print(rng, image, center)) / max(background - np.percentile(image, 3), 20)
    condition, variation = rng.random(), generate_noise(rng, shape, 35)
    if condition < 0.35:  # Only the highest points of the ridges touch the sensor.
        height = ink + rng.uniform(0.08, 0.25) * generate_noise(rng, shape, rng.uniform(1.0, 2.0)) * ink.clip(0, 0.6)
        threshold = np.percentile(height[contrast > contrast.mean()], rng.uniform(45, 78)) + 0.07 * variation
        ink = rng.uniform(0.4, 1) * expit(12 * (height - threshold)) + rng.uniform(0, 0.1) * ink
    elif condition < 0.7:  # Moisture fills the valleys.
        envelope = ndimage.uniform_filter(ndimage.maximum_filter(ink, 11), 15).clip(0, 1)
        fill = rng.uniform(0.1, 0.5) + 0.12 * variation + 0.06 * generate_noise(rng, shape, rng.uniform(1.5, 4))
        ink = np.minimum(ndimage.gaussian_filter(ink, rng.uniform(0.5, 1.2)) + fill.clip(0) * envelope, envelope)
    y, x = np.indices(shape)
    radius = np.hypot((x - center.real) / rng.uniform(110, 220), (y - center.imag) / rng.uniform(135, 280))
    ink *= expit((1 - radius + 0.04 * variation) * rng.uniform(10, 40))
    smears = rng.choice([0, 0.06]) * generate_noise(rng, shape, 1.8) * expit(2 * generate_noise(rng, shape, 30))
    ink = ndimage.gaussian_filter(ink + smears, 0.6) + rng.uniform(0, 0.03) * rng.normal(size=shape)
    return np.rint(background * (1 - 0.9 * ink)).clip(0, 255).astype(np.uint8)


def make_difficult_dataset(dataset: Dataset) -> Dataset:
    images = [make_difficult_copy(image, dataset.seed + index) for index, image in enumerate(dataset.images)]
    return replace(dataset, images=images)
