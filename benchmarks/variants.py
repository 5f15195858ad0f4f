"""Random variants of a print, as they occur in users' files. The period and polarity scripts share them."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage


def convert_to_uint8(values: np.ndarray) -> np.ndarray:
    return np.clip(np.round(values), 0, 255).astype(np.uint8)


def resize_image(image: np.ndarray, factor: float) -> np.ndarray:
    size = [round(side * factor) for side in image.shape[::-1]]
    return np.array(Image.fromarray(image).resize(size, Image.Resampling.LANCZOS))


def crop_center(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    top, left = (max(side - size, 0) // 2 for side, size in zip(image.shape, shape, strict=True))
    return image[top : top + shape[0], left : left + shape[1]]


def make_thumbnail(image: np.ndarray, factor: float, generator: np.random.Generator) -> np.ndarray:
    """Return at most 96 x 103 pixels of the resized print, with a dark frame."""
    framed = np.pad(crop_center(resize_image(image, factor), (97, 90)), 1, constant_values=105)
    return np.pad(framed, 2, constant_values=generator.choice([0, 160]))


def make_photograph(image: np.ndarray, mask: np.ndarray, factor: float, generator: np.random.Generator) -> np.ndarray:
    """Return a JPEG of the print's ridges at a few gray levels, on a shaded finger before a cluttered scene."""
    relief = image - ndimage.gaussian_filter(image.astype(np.float32), 5)
    relief, mask = (resize_image(plane, factor) for plane in (relief / relief[mask].std(), mask.astype(np.float32)))
    padding = [(side // 7, side // 7) for side in mask.shape]
    relief, mask = np.pad(relief, padding), np.pad(mask > 0.5, padding)
    height, width = mask.shape
    scene = Image.new("L", (width, height), int(generator.integers(0, 140)))
    for _ in range(generator.choice([0, 10, 40])):
        endpoints = (generator.random(4) * [width, height, width, height]).tolist()
        ImageDraw.Draw(scene).line(endpoints, int(generator.integers(10, 240)), int(generator.integers(15, 70)))
    y, x = np.indices(mask.shape)
    skin = 185 - 340 * (x / width - 0.45) ** 2 - 150 * (y / height - 0.47) ** 2 + generator.uniform(1.5, 8) * relief
    levels = np.where(mask, skin, scene.filter(ImageFilter.GaussianBlur(generator.uniform(1, 6))))
    buffer = io.BytesIO()
    noisy = convert_to_uint8(levels + generator.normal(0, generator.uniform(1, 3), mask.shape))
    Image.fromarray(noisy).save(buffer, "JPEG", quality=int(generator.integers(75, 95)))
    return np.array(Image.open(buffer))


def make_sinusoid(side: int, period: float, generator: np.random.Generator) -> np.ndarray:
    """Return straight ridges at a random angle, with values in [-1, 1]."""
    (y, x), angle = np.indices((side, side)), generator.choice([0, np.pi / 2, *generator.uniform(0, np.pi, 4)])
    return np.cos(2 * np.pi * (y * np.cos(angle) - x * np.sin(angle)) / period + generator.uniform(0, 2 * np.pi))


def make_noise(side: int, generator: np.random.Generator) -> np.ndarray:
    """Return white, low-pass or band-pass noise with unit variance."""
    values, sigma = generator.normal(size=(side, side)), generator.choice([0, 1, 1.6, 4])
    values = ndimage.gaussian_filter(values, sigma)
    if sigma and generator.random() < 0.5:
        values -= ndimage.gaussian_filter(values, 1.25 * sigma)
    return values / values.std()
