"""Training images for `fit_segmentation.py`: prints, clutter, and both together, each with its labels.

They extend RidgeNet's training examples with TrueType text, more patterns, wide sinusoids, faint fingers and residue.
All ranges and probabilities were set by judgment. Lengths are in pixels at 500 dpi.
"""

import math
import string
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from fpfilters.synthetic import CLUTTER_KINDS, SyntheticPrint, add_clutter, make_print
from fpfilters.synthetic.texture import apply_sigmoid, generate_noise, sample_log_uniform
from fpfilters_nn.training.examples import LabeledPrint, make_real_example, make_synthetic_example

type Example = tuple[np.ndarray, np.ndarray]
"""A square gray image with values from 0 to 255, and an integer label per pixel."""
BACKGROUND, FOREGROUND, UNRECOVERABLE = range(3)
"""Labels. The loss ignores skin whose ridges are UNRECOVERABLE, since accepting it means accepting smears."""
MIN_RIDGE_CORRELATION = 0.33
"""Local correlation between an image and its true ridges below which they are unrecoverable."""

FONT_NAMES = ("DejaVuSans", "DejaVuSans-Oblique", "DejaVuSansMono-Bold", "cmr10", "cmb10", "cmti10", "cmtt10", "cmss10")
"""Disjoint from the fonts that the clutter benchmark measures."""
ALPHABETS = (3 * "aeinorst" + 2 * "hilmu" + string.ascii_lowercase + 11 * " ", string.ascii_uppercase + "EHILN     ")
EXAMPLES_PER_FINGER = 40
SCENE_PROBABILITIES = {
    "print": 0.28,
    "print_with_clutter": 0.23,
    "clutter": 0.25,
    "dirty_sensor": 0.11,
    "two_prints": 0.08,
    "sinusoid": 0.05,
}
MAX_RESIDUE_CONTRAST, MIN_FINGER_CONTRAST = 0.075, 0.1
"""Contrast of a second impression relative to that of the adjacent print."""


def sample_coordinates(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y in a system with a random origin, which is axis-aligned or randomly rotated."""
    angle = rng.choice([0, np.pi / 2, *rng.uniform(0, np.pi, 2)])
    y, x = np.indices((size, size), np.float32) - rng.uniform(0, size, (2, 1, 1)).astype(np.float32)
    return x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)


def rotate_randomly(rng: np.random.Generator, page: Image.Image) -> np.ndarray:
    angle = rng.choice([0, 0, rng.normal(0, 6), rng.uniform(0, 360)])
    return np.asarray(page.rotate(angle, Image.Resampling.BILINEAR), np.float32) / 255


@cache
def render_text_line(font_name: str, font_size: int, alphabet: str) -> np.ndarray:
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font_name}.ttf"), font_size)
    line = Image.new("L", (1200, round(1.3 * font_size)))
    characters = np.random.default_rng(font_size).choice(list(alphabet), 3600 // font_size)
    ImageDraw.Draw(line).text((0, 0), "".join(characters), 255, font)
    return np.asarray(line)


def render_text(rng: np.random.Generator, size: int) -> np.ndarray:
    font_size = round(1.12 ** int(rng.integers(17, 36)))
    line = render_text_line(str(rng.choice(FONT_NAMES)), font_size, ALPHABETS[int(rng.random() < 0.25)])
    page = np.zeros((size + len(line), size), np.uint8)
    for top in range(0, size, round(font_size * (0.9 + rng.random() ** 2))):
        left, rows = rng.integers(line.shape[1] - size), page[top : top + len(line)]
        np.maximum(rows, line[:, left : left + size], out=rows)
    return rotate_randomly(rng, Image.fromarray(page[:size]))


def render_scribbles(rng: np.random.Generator, size: int) -> np.ndarray:
    """Render signatures: oscillations of a pen, from dense zigzags to wide loops."""
    page = Image.new("L", (2 * size, 2 * size))
    height = sample_log_uniform(rng, 6, 70)
    advance, pen_width = sample_log_uniform(rng, 1.8, 4 + height / 8), rng.uniform(1.2, 3 + height / 12)
    phase = np.arange(0, size / advance, 0.4)
    for baseline in np.arange(rng.uniform(0, size / 3), size, height * rng.uniform(2.2, 5)):
        knots = np.arange(0, phase[-1] + 4, rng.uniform(2, 6))
        amplitude, drift = (np.interp(phase, knots, values) for values in rng.random((2, len(knots))))
        y = height * (0.3 + 0.7 * amplitude) * np.sin(phase)
        x = advance * (phase + 2 * drift + rng.uniform(0, 3) * np.cos(phase)) - rng.uniform(-0.1, 0.5) * y
        points = 2 * np.column_stack([x, baseline + y])
        ImageDraw.Draw(page).line(points.ravel().tolist(), 255, round(2 * pen_width))
    return rotate_randomly(rng, page.reduce(2))


def render_pattern(rng: np.random.Generator, size: int) -> np.ndarray:
    """Render waves, chevrons, rosettes, crossed gratings, checks or thin rules, with a sine or a line profile."""
    x, y = sample_coordinates(rng, size)
    style = rng.choice(["waves", "waves", "chevrons", "rosette", "crossed", "checks", "rules"])
    frequency, wavelength = 2 * math.pi / sample_log_uniform(rng, 5.5, 24), sample_log_uniform(rng, 20, 140)
    phase, amplitude = 2 * math.pi / wavelength * x, wavelength * rng.uniform(0.06, 0.25)
    if style == "rules":
        position = np.hypot(x, y) if rng.random() < 0.3 else y
        period = sample_log_uniform(rng, 8, 40)
        return np.clip(rng.uniform(0.9, min(period / 8, 2) + 0.3) - abs(position % period - period / 2), 0, 1)
    if style == "rosette":
        y, phase, amplitude = np.hypot(x, y), int(rng.integers(8, 30)) * np.arctan2(y, x), rng.uniform(4, 14)
    if style == "crossed":
        angle = rng.uniform(0.4, np.pi / 2)
        wave = (np.cos(frequency * y) + np.cos(frequency * (y * math.cos(angle) + x * math.sin(angle)))) / 2
    elif style == "checks":
        wave = np.cos(frequency * y) * np.cos(frequency * x * sample_log_uniform(rng, 0.2, 1))
    else:
        wave = np.cos(
            frequency * (y + amplitude * (np.arcsin(np.sin(phase)) if style == "chevrons" else np.sin(phase)))
        )
    return 0.5 + 0.5 * wave if rng.random() < 0.4 else apply_sigmoid(3 * (wave - rng.uniform(-0.2, 0.9)))


def render_curve_families(rng: np.random.Generator, size: int) -> np.ndarray:
    """Render thin curves that are translated or rotated copies of one, so that they cross and their spacing varies."""
    page = Image.new("L", (2 * size, 2 * size))
    time, spacing, line_width = np.linspace(-1, 1, 100), sample_log_uniform(rng, 5, 20), int(rng.integers(2, 5))
    center = complex(*rng.uniform(0, size, 2))
    if rng.random() < 0.5:
        radius, offset = rng.uniform(0.2, 0.9, 2) * size
        curve = offset + radius * (np.cos(np.pi * time) + 1j * rng.uniform(0.3, 1) * np.sin(np.pi * time))
        curves = [curve * np.exp(1j * angle) for angle in np.arange(0, 2 * np.pi, 1.5 * spacing / (offset + radius))]
    else:
        wavenumber, shift = 2 * np.pi / rng.uniform(70, 400), rng.uniform(0.05, 0.6)
        x, amplitude = size * time, rng.uniform(0.4, 1.6) / wavenumber
        indices = range(-int(size / spacing), int(size / spacing))
        curves = [x + 1j * (spacing * index + amplitude * np.sin(wavenumber * x + shift * index)) for index in indices]
    for curve in curves:
        ImageDraw.Draw(page).line((2 * (center + curve)).view(float).tolist(), 255, line_width)
    return rotate_randomly(rng, page.reduce(2))


def render_streaks(rng: np.random.Generator, size: int) -> np.ndarray:
    """Render aperiodic parallel streaks at any angle, or a bar code."""
    _, y = sample_coordinates(rng, size)
    profile = ndimage.gaussian_filter1d(rng.normal(size=4 * size), sample_log_uniform(rng, 0.5, 3.5))
    profile = profile / profile.std()
    profile = apply_sigmoid(3 * profile) if rng.random() < 0.2 else np.clip(0.45 + 0.2 * profile, 0, 1)
    return np.interp(y, np.arange(4 * size) - 2 * size, profile)


def draw_clutter(rng: np.random.Generator, image: np.ndarray, protected: np.ndarray) -> np.ndarray:
    if rng.random() < 0.4:
        kind = str(rng.choice([*CLUTTER_KINDS, "text", "smear", "rim"]))
        return add_clutter(image.astype(np.uint8), kind, seed=int(rng.integers(2**62)), mask=protected)
    renderers = (render_text, render_scribbles, render_pattern, render_curve_families, render_streaks)
    ink = renderers[rng.choice(5, p=[0.27, 0.14, 0.24, 0.2, 0.15])](rng, len(image))
    return image * (1 - min(sample_log_uniform(rng, 0.12, 1.6), 1) * ink * ~protected)


def sample_region(rng: np.random.Generator, size: int) -> np.ndarray:
    """Return the mask of an ellipse or a rectangle."""
    x, y = sample_coordinates(rng, size)
    x, y = abs(x) / rng.uniform(45, 160), abs(y) / rng.uniform(45, 160)
    return (np.hypot(x, y) if rng.random() < 0.6 else np.maximum(x, y)) < 1


def make_sinusoid(rng: np.random.Generator, size: int) -> Example:
    wave = np.cos(2 * math.pi / rng.uniform(5.5, 16.5) * sample_coordinates(rng, size)[1])
    mask = sample_region(rng, size) | (rng.random() < 0.6)
    amplitude = min(sample_log_uniform(rng, 6, 200), 127)
    wave += rng.choice([0, rng.uniform(0, 0.7)]) * rng.normal(size=wave.shape)
    background = rng.choice([0, 1])
    return rng.uniform(amplitude, 255 - amplitude) + amplitude * np.where(mask, wave, background), mask


def render_saturated_print(rng: np.random.Generator, relief: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Render a print under high pressure: uniformly dark, with thin and broken valleys."""
    shape, closure = mask.shape, rng.uniform(0.2, 1)
    height = ndimage.gaussian_filter(relief, 1.3)
    height = height / (height.std() + 0.01) + closure + 0.15 * generate_noise(rng, shape, 32)
    valleys = apply_sigmoid(-3 * (height + rng.uniform(0.1, 0.45) * generate_noise(rng, shape, rng.uniform(0.8, 2.5))))
    valleys *= apply_sigmoid(rng.uniform(-0.7, 1.5) + 0.6 * generate_noise(rng, shape, 40))
    ink = ndimage.uniform_filter(mask.astype(np.float32), int(rng.integers(3, 20))) * (1 - valleys)
    paper = rng.uniform(150, 255)
    return paper * (1 - rng.uniform(0.5, 0.95) * ink) + rng.uniform(0, 3) * generate_noise(rng, shape, 0.6)


def measure_contrast(image: np.ndarray, mask: np.ndarray) -> float:
    return float((image - ndimage.uniform_filter(image, 9))[mask].std())


def truncate_print(rng: np.random.Generator, example: Example) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Erase one side of a random curve. Return the image, the labels and the signed distance from the curve."""
    image, labels = example
    distance = sample_coordinates(rng, len(image))[0] + 8 * generate_noise(rng, image.shape, 40)
    paper = max(float(np.percentile(image, 95)), rng.uniform(0, 255))
    return paper + (image - paper) * np.clip(-distance / 6, 0, 1), labels * (distance < -3), distance


def sample_print(
    rng: np.random.Generator, finger: SyntheticPrint, prints: Sequence[LabeledPrint], size: int
) -> Example:
    choice = rng.random()
    if choice < 0.08 and size < min(finger.mask.shape):
        top, left = (rng.integers(length - size) for length in finger.mask.shape)
        window = np.s_[top : top + size, left : left + size]
        mask = finger.mask[window] & (sample_region(rng, size) | (rng.random() < 0.6))
        return np.where(mask, finger.image[window], 255).astype(np.float32), mask
    encoded = make_real_example(rng, prints, size) if choice < 0.55 else make_synthetic_example(rng, finger, size)
    image, relief, mask = encoded[0].astype(np.float32), encoded[1] / np.float32(127.5) - 1, encoded[2] > 127
    if rng.random() < 0.1:
        return render_saturated_print(rng, relief, mask), mask
    darkness = ndimage.uniform_filter(image, 11) - ndimage.uniform_filter(image, 2)
    products = (ndimage.uniform_filter(each, 33) for each in (darkness * relief, darkness**2, relief**2))
    covariance, image_power, relief_power = products
    is_recoverable = covariance > MIN_RIDGE_CORRELATION * np.sqrt(abs(image_power + 0.5) * abs(relief_power))
    return image, mask * np.where(is_recoverable, FOREGROUND, UNRECOVERABLE)


def add_sensor_dirt(rng: np.random.Generator, first: Example, residue: np.ndarray) -> Example:
    """Surround a part of the print `first` with faint smears, and with patches of the image `residue`."""
    image, labels = first
    if labels.mean() > 0.4 or rng.random() < 0.3:
        image, labels, _ = truncate_print(rng, first)
    if labels.mean() < 0.04:
        return image, labels
    shape, mask = labels.shape, labels > 0
    residue = residue - ndimage.uniform_filter(residue, 15)
    patches = apply_sigmoid(generate_noise(rng, shape, rng.uniform(6, 40)) + rng.uniform(-0.5, 1.5))
    smears = add_clutter(
        np.full(shape, 255, np.uint8), str(rng.choice(["smear", "rim"])), seed=int(rng.integers(2**62))
    )
    dirt = rng.uniform(0, 1.5) * patches * residue / (residue.std() + 1) + rng.uniform(0, 1.5) * (smears / 60 - 4)
    dirt += rng.uniform(0.3, 1) * generate_noise(rng, shape, rng.uniform(0.6, 2.2))
    dirt *= (
        sample_log_uniform(rng, 0.035, 0.2) * measure_contrast(image, mask) / measure_contrast(dirt, np.ones_like(mask))
    )
    shading = rng.uniform(0, 0.25) * apply_sigmoid(generate_noise(rng, shape, 64)) + rng.uniform(0, 0.15)
    return (image + dirt * (1 - ndimage.uniform_filter(mask.astype(np.float32), 15))) * (1 - shading), labels


def combine_prints(rng: np.random.Generator, first: Example, finger: SyntheticPrint) -> Example:
    """Place a faint finger, or the still fainter residue of one, beside the print `first`."""
    image, labels, distance = truncate_print(rng, first)
    size = len(image)
    if labels.mean() < 0.06:
        return image, labels
    top, left = (rng.integers(length - size) for length in finger.mask.shape)
    second = finger[top : top + size, left : left + size]
    second_mask, is_residue = second.mask & (distance > rng.uniform(0, 40)), rng.random() < 0.45
    ratio = (
        rng.uniform(0.025, MAX_RESIDUE_CONTRAST) if is_residue else sample_log_uniform(rng, MIN_FINGER_CONTRAST, 0.5)
    )
    contrast = ratio * 2.6 * measure_contrast(image, labels > 0)
    image = image - max(contrast, 0 if is_residue else 12) * second_mask * apply_sigmoid(2 * second.relief)
    return image, labels if is_residue else labels + second_mask


def apply_sensor_effects(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    image = image.astype(np.float32).clip(0, 255)
    if rng.random() < 0.2:
        image = ndimage.gaussian_filter(image, rng.uniform(0.5, 1.2))
    if rng.random() < 0.25:
        image = 255 * (image / 255) ** sample_log_uniform(rng, 0.6, 1.8)
    if rng.random() < 0.06 and image.std() > 30:
        image = rng.uniform(40, 210) + rng.uniform(0.06, 0.2) * image
    if rng.random() < 0.35:
        image = image + image.std() * rng.uniform(0.02, 0.35) * generate_noise(rng, image.shape, rng.uniform(0.3, 1))
    if rng.random() < 0.05:
        image = np.where(rng.random(image.shape) < rng.uniform(0, 0.02), image.min(), image)
    return np.rint(255 - image if rng.random() < 0.025 else image).clip(0, 255).astype(np.uint8)


def make_example(
    rng: np.random.Generator, finger: SyntheticPrint, prints: Sequence[LabeledPrint], size: int
) -> Example:
    scene = rng.choice(list(SCENE_PROBABILITIES), p=list(SCENE_PROBABILITIES.values()))
    if scene == "sinusoid":
        image, labels = make_sinusoid(rng, size)
    elif scene == "clutter":
        labels = np.zeros((size, size), bool)
        paper = np.full(labels.shape, min(rng.uniform(170, 280), 255))
        image = draw_clutter(rng, paper, ~sample_region(rng, size) if rng.random() < 0.2 else labels)
    else:
        image, labels = sample_print(rng, finger, prints, size)
    if scene == "print_with_clutter":
        image = draw_clutter(rng, image, ndimage.maximum_filter(labels > 0, int(rng.choice([1, 1, 9, 25, 41]))))
    elif scene == "dirty_sensor":
        image, labels = add_sensor_dirt(
            rng, (image, labels), make_real_example(rng, prints, size)[0].astype(np.float32)
        )
    elif scene == "two_prints":
        image, labels = combine_prints(rng, (image, labels), finger)
    return apply_sensor_effects(rng, image), labels.astype(np.uint8)


def generate_examples(
    make_scene: Callable[..., Example], prints: Sequence[LabeledPrint], size: int, count: int, seed: int
) -> Iterator[Example]:
    """Yield `count` uint8 images of `size` x `size` pixels with their labels. `size` must be below 320."""
    rng = np.random.default_rng([seed, size])
    for index in range(count):
        if index % EXAMPLES_PER_FINGER == 0:
            period = float(np.clip(9 * np.exp(rng.normal(0, 0.27)), 5.3, 16.5))
            finger = make_print((400, 320), seed=int(rng.integers(1000, 2**31)), period=period)
        yield make_scene(rng, finger, prints, size)
