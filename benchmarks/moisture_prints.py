"""Synthetic prints with five known moisture levels, in four sets of 100 fingers and 8 impressions like FVC2004's."""

from functools import cache
from typing import NamedTuple

import datasets
import numpy as np
from scipy import ndimage

from fpfilters import LABELS
from fpfilters.synthetic import SyntheticPrint, make_print
from fpfilters.synthetic.texture import apply_sigmoid, generate_noise

SHAPE, FINGER_COUNT, IMPRESSION_COUNT = (320, 256), 100, 8
LEVEL_STEP = 0.4
"""Offset to the skin relief per moisture level. At -1 the ridges vanish, and at 1 the valleys close."""


class Sensor(NamedTuple):
    background: float
    contrast: float
    noise: float
    """The three values above are in gray levels."""
    blur_sigma: float


SENSORS = {
    "white": Sensor(255, 230, 2, 0.6),
    "gray": Sensor(190, 140, 4, 1.0),
    "noisy": Sensor(210, 170, 16, 0.7),
    "faint": Sensor(230, 90, 5, 0.8),
}


@cache
def generate_finger(seed: int) -> SyntheticPrint:
    return make_print(SHAPE, seed=seed, impression=1, period=np.random.default_rng(seed).uniform(8, 10.5))


def render_impression(finger: SyntheticPrint, level: float, sensor: Sensor, rng: np.random.Generator) -> np.ndarray:
    """`level` is from -2 (dry) to 2 (wet). Local pressure, roughness, gain and brightness vary independently of it."""
    contact = ndimage.uniform_filter(finger.mask.astype(np.float32), 15)
    pressure = generate_noise(rng, SHAPE, 32)
    height = finger.relief + LEVEL_STEP * level + 0.2 * (pressure - pressure[finger.mask].mean())
    height += rng.uniform(0.2, 0.5) * generate_noise(rng, SHAPE, 1.5) - 2 * (1 - contact)
    ink = ndimage.gaussian_filter(contact * apply_sigmoid(3 * height), sensor.blur_sigma)
    image = sensor.background * rng.uniform(0.96, 1.04) - sensor.contrast * rng.uniform(0.9, 1.1) * ink
    return np.clip(image + sensor.noise * rng.standard_normal(SHAPE, np.float32), 0, 255).round().astype(np.uint8)


def generate_set(name: str, *, is_continuous: bool) -> tuple[datasets.Dataset, list[str]]:
    """Return the prints of SENSORS[name] and their labels. Continuous levels are uniform within each class."""
    rng = np.random.default_rng(list(SENSORS).index(name))
    classes = rng.permutation(FINGER_COUNT * IMPRESSION_COUNT) % len(LABELS)
    levels = classes - 2 + is_continuous * rng.uniform(-0.5, 0.5, len(classes))
    seeds = [index // IMPRESSION_COUNT for index in range(len(classes))]
    images = [
        render_impression(generate_finger(seed), level, SENSORS[name], rng)
        for seed, level in zip(seeds, levels.tolist(), strict=True)
    ]
    return datasets.Dataset(name, [], images, list(map(str, seeds)), 500), [LABELS[index] for index in classes]
