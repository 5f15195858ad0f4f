"""Images that a capture gate must reject or split: overlaid prints, regular patterns and slaps."""

from collections.abc import Sequence
from typing import NamedTuple

import datasets
import numpy as np
from PIL import Image
from scipy import ndimage

import fpfilters
from fpfilters.synthetic import KINDS, SyntheticPrint, degrade
from fpfilters.synthetic.texture import render_strokes

PATTERN_TYPES = ("grating", "rings", "spiral", "checkerboard", "grid", "waves", "dots", "moire", "ring moire", "spokes")


def estimate_background_level(image: np.ndarray) -> int:
    return int(np.percentile(image, 90))


def rotate_image(image: np.ndarray, degrees: float, fill: int, **options: object) -> np.ndarray:
    return np.array(Image.fromarray(image).rotate(degrees, Image.Resampling.BICUBIC, fillcolor=fill, **options))


def scale_image(image: np.ndarray, factor: float) -> np.ndarray:
    size = [round(side * factor) for side in image.shape[::-1]]
    return np.array(Image.fromarray(image).resize(size, Image.Resampling.LANCZOS))


def choose_prints(rng: np.random.Generator, dataset: datasets.Dataset, count: int) -> list[np.ndarray]:
    """Return random prints of `count` different fingers, at 500 dpi."""
    fingers = np.array(dataset.fingers)
    indices = [rng.choice(np.flatnonzero(fingers == name)) for name in rng.choice(np.unique(fingers), count, False)]
    return [scale_image(dataset.images[index], 500 / dataset.dpi) for index in indices]


def degrade_real_print(image: np.ndarray, seed: int) -> np.ndarray:
    """Apply a synthetic degradation to a real print of 500 dpi, whose normalized gray levels serve as the relief."""
    analysis = fpfilters.analyze(image, dpi=500, light_ridges=False)
    relief = ndimage.gaussian_filter(image, 6, output=np.float32) - ndimage.gaussian_filter(image, 1, output=np.float32)
    relief /= np.sqrt(2 * ndimage.gaussian_filter(relief**2, 6) + 10)
    finger = SyntheticPrint(relief, analysis.mask, analysis.orientation, analysis.period)
    return degrade(finger, KINDS[seed % len(KINDS)], seed=seed)


def reduce_contrast(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Return `image` with a range of 12 to 60 gray levels."""
    return np.rint(rng.uniform(60, 195) + rng.uniform(12, 60) / np.ptp(image) * (image - image.min())).astype(np.uint8)


def equalize_contrast(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Add creases, then amplify and saturate the local contrast, as the processing in some sensors does."""
    creases = render_strokes(rng, image.shape, int(rng.integers(1, 12)), rng.uniform(3, 7), curvature=0.06)
    creased, sigma = image + creases * (estimate_background_level(image) - np.float32(image)), rng.uniform(4, 12)
    detail = ndimage.gaussian_filter(creased, 0.7) - ndimage.gaussian_filter(creased, sigma)
    deviation = np.sqrt(ndimage.gaussian_filter(detail**2, 2 * sigma) + (rng.uniform(0.2, 0.8) * detail.std()) ** 2)
    return np.rint(127.5 + 125 * np.tanh(rng.uniform(1, 4) * detail / deviation)).astype(np.uint8)


def overlay_prints(rng: np.random.Generator, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Blend `second`, randomly rotated and shifted, into the frame of `first`. Return the blend and the moved print."""
    fill = estimate_background_level(second)
    canvas = Image.new("L", first.shape[::-1], fill)
    canvas.paste(Image.fromarray(second), tuple((np.subtract(first.shape, second.shape)[::-1] // 2).tolist()))
    degrees = rng.uniform(-180, 180) if rng.random() < 0.6 else rng.uniform(-25, 25) * rng.integers(2)
    moved = rotate_image(np.array(canvas), degrees, fill, translate=tuple(rng.integers(-50, 51, 2).tolist()))
    weight = rng.uniform(0.4, 0.6)
    product = first * (moved / rng.choice([fill, 255]))
    blends = np.minimum(first, moved), product, weight * first + (1 - weight) * moved
    return blends[rng.integers(len(blends))].clip(0, 255).astype(np.uint8), moved


def generate_pattern(rng: np.random.Generator, pattern_type: str) -> np.ndarray:
    """Return a regular pattern with a ridge-like period, with random contrast, noise and outline."""
    shape = rng.integers(240, 460, 2)
    y, x = np.indices(shape) - (shape * rng.uniform(0.35, 0.65, 2))[:, None, None]
    points = (x + 1j * y) * np.exp(1j * rng.uniform(0, np.pi) * rng.integers(2)) * 2 * np.pi / rng.uniform(7, 13)
    u, v = points.real, points.imag
    radius = np.hypot(u, v * rng.choice([1, rng.uniform(0.7, 1)]))
    wave = {
        "grating": lambda: np.cos(u),
        "rings": lambda: np.cos(radius),
        "spiral": lambda: np.cos(radius + rng.integers(1, 6) * np.angle(points)),
        "checkerboard": lambda: np.cos(u * 0.7) * np.cos(v * 0.7),
        "grid": lambda: np.minimum(np.cos(u), np.cos(v)),
        "waves": lambda: np.cos(u + rng.uniform(2, 12) * np.sin(v / rng.uniform(12, 40))),
        "moire": lambda: (np.cos(u) + np.cos((points * rng.uniform(0.85, 1) * np.exp(0.5j * rng.random())).real)) / 2,
        "ring moire": lambda: (np.cos(radius) + np.cos(abs(points * rng.uniform(0.9, 1) + rng.uniform(5, 40)))) / 2,
        "spokes": lambda: np.cos(rng.integers(50, 120) * np.angle(points)),
        "dots": lambda: sum(np.cos((points * np.exp(1j * np.pi * index / 3)).real) for index in range(3)) / 3,
    }[pattern_type]()
    ink = 0.5 + 0.5 * (np.sign(wave) if rng.random() < 0.4 else wave)
    if rng.random() < 0.5:
        ink *= np.hypot(y / shape[0], x / shape[1]) < rng.uniform(0.35, 0.5)
    noise = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 1.2))
    noise *= rng.choice([0, 5, 15, 30]) / noise.std()
    return (rng.uniform(200, 255) - rng.uniform(80, 220) * ink + noise).clip(0, 255).astype(np.uint8)


class Slap(NamedTuple):
    image: np.ndarray
    labels: np.ndarray
    """For each pixel, the finger number from 1 at the left, or 0 in the background."""


def cut_out_finger(image: np.ndarray, degrees: float, margin: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotated print and its mask. It is white beyond `margin` pixels from the mask, unless that is None."""
    mask = fpfilters.segment(image, dpi=500, light_ridges=False)
    if margin is not None:
        image = np.where(ndimage.maximum_filter(mask, 2 * margin + 1), image, 255).astype(np.uint8)
    mask = rotate_image(mask.astype(np.uint8) * 255, degrees, 0, expand=True) > 127
    return rotate_image(image, degrees, 255, expand=True), mask


def compose_slap(rng: np.random.Generator, prints: Sequence[np.ndarray], *, is_touching: bool) -> Slap:
    """Arrange 500 dpi `prints` from left to right on white. Touching masks overlap by up to 35 pixels."""
    margin = [None, 0, 6][rng.integers(3)]
    hand_degrees, degree_spread = (0, 0) if rng.random() < 0.4 else (rng.triangular(-30, 0, 30), 8)
    max_offset = rng.choice([1, 60, 150])
    fingers = [cut_out_finger(image, hand_degrees + degree_spread * rng.uniform(-1, 1), margin) for image in prints]
    height = max(len(mask) for _, mask in fingers) + max_offset + 40
    padding = max(mask.shape[1] for _, mask in fingers)
    image = np.full((height, sum(mask.shape[1] + 80 for _, mask in fingers) + 2 * padding), 255, np.uint8)
    labels, is_frame = np.zeros(image.shape, np.uint8), np.zeros(image.shape, bool)
    for number, (pixels, mask) in enumerate(fingers, 1):
        top = (height - max_offset - len(mask)) // 2 + rng.integers(max_offset)
        rows = slice(top, top + len(mask))
        # Without a cutout, the gray background of one frame must not cover the next print.
        occupied, extent = (is_frame, mask | (pixels < 235)) if margin is None else (labels > 0, mask)
        right_edges = np.where(occupied[rows].any(1), image.shape[1] - occupied[rows, ::-1].argmax(1), 0)
        contact = (right_edges - extent.argmax(1))[extent.any(1)].max(initial=0)
        left = max(contact + (-rng.integers(rng.choice([10, 36])) if is_touching else rng.integers(8, 60)), 20)
        window = rows, slice(left, left + mask.shape[1])
        image[window] = np.minimum(image[window], pixels)
        labels[window][mask] = number
        is_frame[window] |= extent
    width = np.flatnonzero((image < 255).any(0)).max(initial=0) + 20
    return Slap(image[:, :width].copy(), labels[:, :width].copy())
