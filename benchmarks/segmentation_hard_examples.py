"""Training images for the later stages of `fit_segmentation.py`: the scenes that the earlier stages get wrong most."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from segmentation_examples import (
    MAX_RESIDUE_CONTRAST,
    Example,
    make_example,
    make_sinusoid,
    measure_contrast,
    render_text,
    sample_coordinates,
    sample_print,
    sample_region,
    truncate_print,
)

from fpfilters.synthetic import SyntheticPrint, add_clutter
from fpfilters.synthetic.texture import apply_sigmoid, generate_noise, sample_log_uniform
from fpfilters_nn.training.examples import LabeledPrint


def sharpen_valleys(rng: np.random.Generator, skin: SyntheticPrint) -> Example:
    """Render flat ridges with thin, sharp valleys, as a capacitive sensor does for a moist finger."""
    shape = skin.mask.shape
    height = skin.relief + rng.uniform(0.3, 0.85) + 0.1 * generate_noise(rng, shape, 32)
    height += rng.uniform(0.03, 0.25) * generate_noise(rng, shape, rng.uniform(0.7, 2.5))
    paper = rng.uniform(170, 255)
    image = paper * (1 - rng.uniform(0.4, 0.9) * skin.mask * apply_sigmoid(rng.uniform(3, 10) * height))
    return ndimage.minimum_filter(image, int(rng.integers(1, 3))), skin.mask


def render_faint_print(rng: np.random.Generator, example: Example) -> Example:
    """Reduce the contrast to a few gray levels, add shading and, as in a photograph, a blurred background."""
    image, labels = example
    size, mask = len(image), labels > 0
    contrast = sample_log_uniform(rng, 1.6, 9)
    image = (image - image.mean()) * min(contrast / (measure_contrast(image, mask) + 0.1), 1)
    if rng.random() < 0.4:
        image -= ndimage.uniform_filter(image, 15)
    image += rng.uniform(80, 190) + rng.uniform(-0.5, 0.5) * sample_coordinates(rng, size)[0].clip(-140, 140)
    if rng.random() < 0.4:
        background = Image.new("L", (size, size), int(rng.integers(256)))
        for _ in range(rng.integers(12)):
            endpoints = rng.uniform(-size / 2, 1.5 * size, 4).tolist()
            ImageDraw.Draw(background).line(endpoints, int(rng.integers(256)), int(rng.integers(6, 50)))
        image = np.where(mask, image, ndimage.gaussian_filter(np.float32(background), rng.uniform(1, 5)))
    return image + rng.uniform(0, 0.4) * contrast * rng.normal(size=image.shape), labels


def surround_with_texture(rng: np.random.Generator, example: Example) -> Example:
    """Fill the background, and sometimes a hole in the print, with text, smears or noise."""
    image, labels, _ = truncate_print(rng, example)
    size, shape, choice = len(image), image.shape, rng.random()
    if rng.random() < 0.25:
        image, labels = example[0], example[1] * (np.hypot(*sample_coordinates(rng, size)) > rng.uniform(45, 90))
    paper = np.full(shape, rng.integers(190, 256), np.uint8)
    if choice < 0.3:
        texture = paper * (1 - rng.uniform(0.5, 1) * render_text(rng, size))
    elif choice < 0.65:
        kind = str(rng.choice(["text", "text", "smear", "pattern", "rim"]))
        texture = add_clutter(paper, kind, seed=int(rng.integers(2**62)))
    else:
        sigmas = (rng.uniform(5, 25), rng.uniform(1, 3)) if choice < 0.88 else sample_log_uniform(rng, 0.1, 2)
        noise, amplitude = ndimage.gaussian_filter(rng.normal(size=shape), sigmas), sample_log_uniform(rng, 3, 50)
        texture = paper - 2 * amplitude + amplitude * noise / noise.std()
    if rng.random() < 0.3:  # A wet print.
        image = rng.uniform(10, 70) + rng.uniform(0.15, 0.5) * ndimage.minimum_filter(image, 2)
    return np.where(labels > 0, image, texture), labels


def add_clean_residue(rng: np.random.Generator, example: Example, skin: SyntheticPrint) -> Example:
    image, labels, distance = truncate_print(rng, example)
    if labels.mean() < 0.06:
        return image, labels
    contrast = rng.uniform(0.04, MAX_RESIDUE_CONTRAST) * 2.6 * measure_contrast(image, labels > 0)
    return image - contrast * (distance > rng.uniform(0, 40)) * apply_sigmoid(2 * skin.relief[::-1]), labels


def render_frame(rng: np.random.Generator, size: int) -> Example:
    page, paper = Image.new("L", (size, size)), rng.uniform(180, 255)
    left, top, right, bottom = (12 * rng.random(4) ** 2).tolist()
    ImageDraw.Draw(page).rectangle((left, top, size - right, size - bottom), outline=255, width=int(rng.integers(1, 9)))
    return paper - rng.uniform(0.3, 1) * paper / 255 * np.float32(page), np.zeros((size, size), bool)


def make_hard_example(
    rng: np.random.Generator, finger: SyntheticPrint, prints: Sequence[LabeledPrint], size: int
) -> Example:
    top, left = (rng.integers(length - size) for length in finger.mask.shape)
    skin, choice = finger[top : top + size, left : left + size], rng.random()
    mask = skin.mask & (sample_region(rng, size) | (rng.random() < 0.8))
    if choice < 0.03:
        image, labels = render_frame(rng, size)
    elif choice < 0.2:
        image, labels = sharpen_valleys(rng, skin)
    else:
        is_clean = rng.random() < 0.5
        image, labels = (
            (np.where(mask, np.float32(skin.image), 255), mask) if is_clean else sample_print(rng, finger, prints, size)
        )
        if choice < 0.3:  # The sensor saturates on the ridges.
            image = np.maximum(image, np.percentile(image[labels > 0], rng.uniform(45, 72))) if labels.any() else image
        elif choice < 0.48:
            image, labels = render_faint_print(rng, (image, labels)) if labels.any() else (image, labels)
        elif choice < 0.6:
            image, labels = add_clean_residue(rng, (image, labels), skin)
        else:
            image, labels = surround_with_texture(rng, (image, labels))
    return np.rint(image).clip(0, 255).astype(np.uint8), labels.astype(np.uint8)


def make_thin_ridge_example(
    rng: np.random.Generator, finger: SyntheticPrint, prints: Sequence[LabeledPrint], size: int
) -> Example:
    """Render clean, thin ridges or a bar grating, which resemble line patterns. Small images get other scenes too."""
    top, left = (rng.integers(length - size) for length in finger.mask.shape)
    skin, choice = finger[top : top + size, left : left + size], rng.random()
    if size < 96 and choice < 0.85:
        image, labels = make_sinusoid(rng, size) if choice < 0.2 else make_example(rng, finger, prints, size)
        return np.rint(image).clip(0, 255).astype(np.uint8), labels.astype(np.uint8)
    if rng.random() < 0.12:
        phase = sample_coordinates(rng, size)[1] / rng.choice([8, rng.uniform(6, 13)])
        ink, labels = phase % 1 < rng.uniform(0.22, 0.5), np.ones_like(skin.mask)
    else:
        coverage = ndimage.gaussian_filter(np.float32(skin.ridges), rng.uniform(1.2, 1.8))
        ink, labels = coverage > np.percentile(coverage, 100 - rng.uniform(13, 38) * skin.mask.mean()), skin.mask
    ink = ndimage.gaussian_filter(np.float32(ink), rng.choice([0, rng.uniform(0, 0.9)]))
    image = min(rng.uniform(190, 270), 255) * (1 - min(rng.uniform(0.3, 1.1), 1) * ink)
    return image.clip(0, 255).astype(np.uint8), labels.astype(np.uint8)
