"""Degradation of a synthetic print by skin condition, surface contamination and the sensor.

There are three stages. The contact model deposits ink where relief + pressure + roughness is positive. Background
artifacts are added to that ink map. The sensor model then blurs it, maps it to gray levels and adds noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fpfilters.synthetic.impressions import SyntheticPrint
from fpfilters.synthetic.texture import (
    Shape,
    apply_sigmoid,
    generate_blobs,
    generate_noise,
    render_strokes,
    render_text,
)

type Range = tuple[float, float]


@dataclass(frozen=True)
class _DegradationConfig:
    """Uniform ranges and probabilities of one degradation type, set by visual comparison with real prints."""

    pressure_range: Range = (-0.4, 0.6)  # Offset to the relief: at 1 the valleys close, at -1 the ridges vanish.
    roughness_range: Range = (0.1, 0.55)  # Amplitude of the noise added to the relief.
    contrast_range: Range = (0.3, 1.0)  # Ridge-to-background difference, as a fraction of the gray range.
    background_noise_range: Range = (0.0, 0.05)  # Amplitude of the surface texture, relative to full ink.
    crease_probability: float = 0.3
    scar_probability: float = 0.1
    smudge_probability: float = 0.15
    speck_probability: float = 0.25
    text_probability: float = 0.02
    residue_probability: float = 0.15


_CONFIGS = {
    "dry": _DegradationConfig(pressure_range=(-1.0, -0.2), roughness_range=(0.3, 0.9), crease_probability=0.6),
    "wet": _DegradationConfig(pressure_range=(0.5, 1.3), roughness_range=(0.15, 0.7), smudge_probability=0.6),
    "scarred": _DegradationConfig(crease_probability=1.0, scar_probability=0.8),
    "inked": _DegradationConfig(
        pressure_range=(-0.4, 0.8),
        contrast_range=(0.6, 1.0),
        smudge_probability=0.4,
        text_probability=0.5,
        residue_probability=0.0,
    ),
    "dirty": _DegradationConfig(
        roughness_range=(0.4, 1.1), background_noise_range=(0.03, 0.15), speck_probability=1.0, residue_probability=0.5
    ),
    "latent": _DegradationConfig(
        pressure_range=(-0.6, 0.5),
        contrast_range=(0.12, 0.5),
        background_noise_range=(0.1, 0.4),
        smudge_probability=0.7,
        speck_probability=0.6,
        text_probability=0.3,
    ),
}
KINDS = tuple(_CONFIGS)


def degrade(clean: SyntheticPrint, kind: str, *, seed: int) -> np.ndarray:
    """Render a degraded image of an impression. The ground truth in `clean` remains valid for it.

    Parameters
    ----------
    clean : SyntheticPrint
        The result of `make_print`.
    kind : {"dry", "wet", "scarred", "inked", "dirty", "latent"}
        Degradation type.
    seed : int
        Seed for the artifacts and their severity, which ranges from slight to locally unrecoverable.

    Returns
    -------
    (H, W) uint8 array
        Dark ridges on a lighter background.

    Examples
    --------
    >>> from fpfilters.synthetic import make_print
    >>> degrade(make_print((200, 160), seed=1), "dry", seed=2).shape
    (200, 160)
    """
    if not isinstance(clean, SyntheticPrint):
        raise TypeError(f"clean must be the SyntheticPrint that make_print returns; got {type(clean).__name__}.")
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}.")
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    config = _CONFIGS[kind]
    ink = _simulate_contact(rng, clean, config)
    ink = _add_background_artifacts(rng, ink, clean, config)
    return _simulate_sensor(rng, ink, rng.uniform(*config.contrast_range))


def _simulate_contact(rng: np.random.Generator, clean: SyntheticPrint, config: _DegradationConfig) -> np.ndarray:
    """Return the ink density that the finger deposits, in about [0, 1]."""
    shape = clean.mask.shape
    soft_mask = ndimage.uniform_filter(clean.mask.astype(np.float32), int(rng.integers(5, 44)))
    pressure = rng.uniform(*config.pressure_range) + rng.uniform(0.05, 0.35) * generate_noise(rng, shape, 32)
    height = clean.relief + pressure * soft_mask + _generate_roughness(rng, shape, rng.uniform(*config.roughness_range))
    height -= rng.uniform(0.8, 2.0) * (1 - soft_mask)
    if rng.random() < 0.5:
        pores = generate_blobs(rng, shape, rng.uniform(1, 1.6), rng.uniform(0.9, 1.8))
        height -= rng.uniform(1, 2.5) * pores * np.maximum(clean.relief, 0)
    if rng.random() < config.crease_probability:
        crease_density = round(np.exp(rng.uniform(0.5, 4.2)))
        height -= rng.uniform(1.2, 3.5) * render_strokes(rng, shape, crease_density, rng.uniform(2, 6), curvature=0.06)
    if rng.random() < config.scar_probability:
        height -= 4 * render_strokes(rng, shape, 1, 12, curvature=0.2) + 3 * generate_blobs(rng, shape, 8, 2.3)

    ink = apply_sigmoid(np.exp(rng.uniform(-0.3, 1.5), dtype=np.float32) * height)
    if rng.random() < config.smudge_probability:
        smudges = rng.uniform(0.6, 1) * generate_blobs(rng, shape, rng.uniform(8, 32), rng.uniform(0.3, 1.5))
        ink += smudges * (rng.uniform(0.2, 1) * soft_mask - ink)
    gain = apply_sigmoid(rng.uniform(0.3, 2) + rng.uniform(0.2, 0.8) * generate_noise(rng, shape, rng.uniform(12, 50)))
    gain *= 1 + rng.uniform(0, 0.25) * generate_noise(rng, shape, rng.uniform(1, 5))
    valley_ink = max(0.0, rng.uniform(-0.5, 0.6)) * apply_sigmoid(generate_noise(rng, shape, 32))
    return (ink + valley_ink * (1 - ink)) * gain * np.clip(3 * soft_mask - 0.5, 0, 1)


def _generate_roughness(rng: np.random.Generator, shape: Shape, amplitude: float) -> np.ndarray:
    """Return height noise with a spatially varying gain: a fine scale, and a coarse one that fragments the ridges."""
    fine_noise = rng.uniform(0.2, 0.8) * generate_noise(rng, shape, rng.uniform(0.6, 1.2))
    coarse_noise = rng.uniform(0.4, 1) * generate_noise(rng, shape, rng.uniform(1.3, 2.8))
    return amplitude * (fine_noise + coarse_noise) * (0.4 + 1.2 * apply_sigmoid(generate_noise(rng, shape, 25)))


def _add_background_artifacts(
    rng: np.random.Generator, ink: np.ndarray, clean: SyntheticPrint, config: _DegradationConfig
) -> np.ndarray:
    """Return `ink` plus residue, specks, text, sensor borders, droplets, streaks and texture. Overwrites `ink`."""
    shape = ink.shape
    if rng.random() < config.residue_probability:
        residue = apply_sigmoid(2 * clean.relief[::-1, ::-1] + generate_noise(rng, shape, 1.3))
        ink += rng.uniform(0.04, 0.2) * residue * generate_blobs(rng, shape, 32, 0) * (1 - ink)
    if rng.random() < config.speck_probability:
        specks = generate_blobs(rng, shape, rng.uniform(0.8, 4), rng.uniform(1.2, 2.6))
        ink += rng.uniform(0.3, 1.1) * specks * generate_blobs(rng, shape, 32, rng.uniform(-1.5, 1)) * (1.2 - ink)
    if rng.random() < config.text_probability:
        text = render_text(rng, shape) if rng.random() < 0.6 else render_strokes(rng, shape, 2, 5, curvature=0.5)
        ink += rng.uniform(0.5, 1) * text * (1.2 - ink)
    if rng.random() < 0.15:
        sensor_border = apply_sigmoid(rng.uniform(20, 80) * (generate_noise(rng, shape, 64) - rng.uniform(0.5, 1.5)))
        ink += rng.uniform(-0.3, 0.8) * sensor_border * ~clean.mask
    if rng.random() < 0.15:
        soft_mask = ndimage.uniform_filter(clean.mask.astype(np.float32), int(rng.integers(30, 90)))
        droplet_noise = rng.uniform(0.3, 3) * generate_noise(rng, shape, rng.uniform(0.6, 1.6))
        droplets = apply_sigmoid(droplet_noise + 3 * soft_mask - 1.5)
        ink += rng.uniform(0.3, 1.2) * soft_mask * droplets * (1 - ink) * ~clean.mask
    if rng.random() < 0.2:
        streaks = generate_noise(rng, (1, shape[1]), rng.uniform(0.5, 3))
        ink += rng.uniform(0.01, 0.1) * streaks * np.clip(1 - ink, 0, 1)
    texture = generate_noise(rng, shape, rng.uniform(0.7, 3)) + generate_noise(rng, shape, rng.uniform(3, 20))
    return ink + 0.6 * rng.uniform(*config.background_noise_range) * texture


def _simulate_sensor(rng: np.random.Generator, ink: np.ndarray, contrast: float) -> np.ndarray:
    """Convert `ink` to a uint8 image with blur, nonuniform illumination and sensor noise."""
    shape = ink.shape
    ink = ndimage.gaussian_filter(ink, 0.4 + 1.3 * rng.random() ** 2, truncate=3)
    if rng.random() < 0.25:
        ink = np.tanh(rng.uniform(1.2, 2.5) * ink)  # Sensor saturation.
    background_level = rng.uniform(min(contrast + 0.15, 0.95), 1.1)
    illumination = 1 + rng.uniform(0, 0.08) * generate_noise(rng, shape, 64)
    noise = contrast * 0.1 * rng.random() ** 2 * generate_noise(rng, shape, rng.uniform(0.3, 0.8))
    return np.rint(255 * np.clip(illumination * (background_level - contrast * ink) + noise, 0, 1)).astype(np.uint8)
