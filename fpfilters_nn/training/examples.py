"""Training examples: degraded patches with their ground truth, quantized to uint8."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage, special

from fpfilters.extension import generate_noise, sample_log_uniform
from fpfilters.synthetic import SyntheticPrint, add_clutter, degrade
from fpfilters_nn.training.capture_effects import apply_capture_effects, overlay_residue

CHANNEL_COUNT = 6
"""Channels of an encoded example: image, ridges, mask, cos 2θ, sin 2θ and label weight."""

PERIOD_RANGE = (5.3, 13.5)
"""Range of the mean ridge period of the examples, in pixels."""

# The probabilities below were set by judgment, not fitted.
_DEGRADATION_PROBABILITIES = {"dry": 0.24, "wet": 0.2, "scarred": 0.14, "inked": 0.16, "dirty": 0.18, "latent": 0.08}
_CLUTTER_PROBABILITIES = {
    "text": 0.34,
    "handwriting": 0.08,
    "pattern": 0.2,
    "streaks": 0.06,
    "rim": 0.09,
    "smear": 0.1,
    "blot": 0.07,
    "card": 0.06,
}
_SCENE_PROBABILITIES = {"finger": 0.67, "residue": 0.09, "two_fingers": 0.05, "sinusoid": 0.02, "background": 0.17}
_OVERLAY_KINDS = ("text", "handwriting", "pattern", "card")  # These may cross a print. The others only surround it.
_CLUTTER_PROBABILITY = 0.25  # For a patch that contains a print.
_UNDEGRADED_PROBABILITY = 0.02
_LOW_CONTRAST_PROBABILITY = 0.04
_ORIGINAL_IMAGE_PROBABILITY = 0.35  # That a real print is used without synthetic degradation.
_RIDGE_GAIN = 2.5  # The ridge target is tanh(_RIDGE_GAIN * relief).


@dataclass(frozen=True)
class LabeledPrint:
    """A real print with pseudo-labels. All maps have the shape of `image`."""

    image: np.ndarray
    skin: SyntheticPrint  # The input of `degrade`. Its relief blends the real texture with `ridges`.
    ridges: np.ndarray  # The target relief.
    label_weight: np.ndarray


def encode_example(image: np.ndarray, truth: SyntheticPrint, label_weight: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the (CHANNEL_COUNT, H, W) uint8 example. In each label channel, 0 encodes -1 and 255 encodes 1."""
    labels = (
        np.tanh(_RIDGE_GAIN * truth.relief),
        2 * truth.mask.astype(np.float32) - 1,
        np.cos(2 * truth.orientation),
        np.sin(2 * truth.orientation),
        np.broadcast_to(2 * label_weight - 1, image.shape),
    )
    return np.stack([image, *((127.5 * label + 128).astype(np.uint8) for label in labels)])


def make_synthetic_example(rng: np.random.Generator, finger: SyntheticPrint, size: int) -> np.ndarray:
    """Return an encoded example of `size` x `size` pixels: a crop of `finger`, a sinusoid or a background."""
    scene = _sample_key(rng, _SCENE_PROBABILITIES)
    truth = _crop_finger(rng, finger, size)
    if scene == "background":
        truth = replace(truth, mask=np.zeros_like(truth.mask))
        return encode_example(_render_background(rng, truth), truth)
    if scene == "two_fingers":
        image, truth = _render_adjacent_fingers(rng, truth, _crop_finger(rng, finger, size))
    elif scene == "residue":
        image = overlay_residue(rng, _degrade_randomly(rng, truth), truth.mask, _crop_finger(rng, finger, size))
    elif scene == "sinusoid":
        image, truth = _render_sinusoid(rng, truth.mask if rng.random() < 0.4 else np.ones_like(truth.mask))
    else:
        image = truth.image if rng.random() < _UNDEGRADED_PROBABILITY else _degrade_randomly(rng, truth)
    return encode_example(_add_random_clutter(rng, image, truth.mask), truth)


def make_real_example(rng: np.random.Generator, labeled_prints: Sequence[LabeledPrint], size: int) -> np.ndarray:
    """Return an encoded example of `size` x `size` pixels: a rotated and rescaled crop of a pseudo-labeled print."""
    source = labeled_prints[int(rng.integers(len(labeled_prints)))]
    angle, scale = rng.uniform(-np.pi / 4, np.pi / 4), sample_log_uniform(rng, 0.85, 1.4)
    matrix = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    center = rng.uniform(0.25, 0.75, 2) * source.image.shape[::-1]
    coefficients = np.column_stack([matrix, center - matrix @ [size / 2, size / 2]]).ravel().tolist()

    def warp(array: np.ndarray, resampling: Image.Resampling, fill: int = 0) -> np.ndarray:
        transform = Image.fromarray(array).transform
        return np.asarray(transform((size, size), Image.Transform.AFFINE, coefficients, resampling, fillcolor=fill))

    nearest, bilinear = Image.Resampling.NEAREST, Image.Resampling.BILINEAR
    truth = SyntheticPrint(
        relief=warp(source.ridges, bilinear),
        mask=warp(source.skin.mask.view(np.uint8), nearest) > 0,
        orientation=warp(source.skin.orientation, nearest) - angle,
        period=np.broadcast_to(source.skin.period[0, 0] / scale, (size, size)),
    )
    if rng.random() < _ORIGINAL_IMAGE_PROBABILITY:
        image = warp(source.image, Image.Resampling.BICUBIC, fill=int(rng.choice([255, source.image[0].max()])))
    else:
        image = _degrade_randomly(rng, replace(truth, relief=warp(source.skin.relief, bilinear)))
    return encode_example(_add_random_clutter(rng, image, truth.mask), truth, warp(source.label_weight, nearest))


def _sample_key(rng: np.random.Generator, probabilities: dict[str, float]) -> str:
    return str(rng.choice(list(probabilities), p=list(probabilities.values())))


def _sample_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**62))


def _crop_finger(rng: np.random.Generator, finger: SyntheticPrint, size: int) -> SyntheticPrint:
    """Return a random square crop. It may extend beyond the image, where the mask is False and the maps reflect."""
    window, padding = [], []
    for length in finger.mask.shape:
        overhang = max(size // 4 if size > length / 2 else 0, (size - length + 1) // 2)
        start = int(rng.integers(-overhang, length + overhang - size + 1))
        window.append(slice(max(start, 0), start + size))
        padding.append((max(-start, 0), max(start + size - length, 0)))
    crop = finger[window[0], window[1]]
    relief, orientation, period = (
        np.pad(field, padding, "reflect") for field in (crop.relief, crop.orientation, crop.period)
    )
    return SyntheticPrint(relief, np.pad(crop.mask, padding), orientation, period)


def _degrade_randomly(rng: np.random.Generator, truth: SyntheticPrint) -> np.ndarray:
    image = degrade(truth, _sample_key(rng, _DEGRADATION_PROBABILITIES), seed=_sample_seed(rng))
    image = apply_capture_effects(rng, image, truth)
    if rng.random() < _LOW_CONTRAST_PROBABILITY:
        return np.rint(rng.uniform(30, 200) + rng.uniform(0.08, 0.2) * image).astype(np.uint8)
    return image


def _add_random_clutter(rng: np.random.Generator, image: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    if rng.random() >= _CLUTTER_PROBABILITY:
        return image
    kind = _sample_key(rng, _CLUTTER_PROBABILITIES)
    if kind in _OVERLAY_KINDS and rng.random() < 0.5:
        # Scaled to the image's contrast, so that the ridges under the clutter remain recoverable.
        opacity = min(1.0, rng.uniform(2, 6) * float(image.std()) / (float(image.mean()) + 1))
        cluttered = add_clutter(image, kind, seed=_sample_seed(rng))
        return np.rint(np.float32(1 - opacity) * image + np.float32(opacity) * cluttered).astype(np.uint8)
    protected = ndimage.maximum_filter(foreground, int(rng.choice([1, 1, 9, 25])))
    return add_clutter(image, kind, seed=_sample_seed(rng), mask=protected)


def _render_background(rng: np.random.Generator, empty: SyntheticPrint) -> np.ndarray:
    """Render an image without a print: sensor artifacts, isotropic noise or clutter."""
    choice = rng.random()
    if choice < 0.12:
        return _render_isotropic_noise(rng, empty.mask.shape)
    if choice < 0.2:
        return _render_grain(rng, empty.mask.shape)
    if choice < 0.6:
        image = _degrade_randomly(rng, empty)
    else:
        image = np.full(empty.mask.shape, min(255, rng.integers(170, 290)), np.uint8)
    for _ in range(0 if choice < 0.3 else rng.choice([1, 1, 1, 2])):
        image = add_clutter(image, _sample_key(rng, _CLUTTER_PROBABILITIES), seed=_sample_seed(rng))
    return image


def _render_isotropic_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Render low-pass or band-pass noise, whose passband may include the ridge frequency."""
    sigma = rng.uniform(0.3, 3)
    field = generate_noise(rng, shape, sigma)
    for _ in range(rng.integers(4)):
        field = field - ndimage.gaussian_filter(field, sigma)
    amplitude = np.exp(rng.uniform(0, 5)) / field.std()
    return np.clip(rng.uniform(60, 250) + amplitude * field, 0, 255).astype(np.uint8)


def _render_grain(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Render a blot of dirt: thresholded noise with grains as wide as ridges, on paper."""
    grain = generate_noise(rng, shape, rng.uniform(0.9, 3)) + rng.uniform(-0.6, 0.6)
    ink = rng.uniform(0.3, 0.95) * special.expit(sample_log_uniform(rng, 0.5, 20) * grain)
    is_covered = generate_noise(rng, shape, 50) > rng.uniform(-2, 0.3)
    return (rng.integers(190, 256) * (1 - ink * is_covered)).astype(np.uint8)


def _render_sinusoid(rng: np.random.Generator, mask: np.ndarray) -> tuple[np.ndarray, SyntheticPrint]:
    """Render a plane or circular wave as foreground, so that the network does not learn to reject regularity."""
    period, angle = sample_log_uniform(rng, *PERIOD_RANGE), rng.choice([0, rng.uniform(0, np.pi)], p=[0.3, 0.7])
    y, x = np.indices(mask.shape) - rng.uniform(0, len(mask), (2, 1, 1))
    normal = np.arctan2(y, x) if rng.random() < 0.2 else np.full(mask.shape, angle)
    relief = np.cos(2 * np.pi / period * (x * np.cos(normal) + y * np.sin(normal)))
    orientation, periods = normal + np.pi / 2, np.full(mask.shape, period, np.float32)
    truth = SyntheticPrint(relief.astype(np.float32), mask, orientation.astype(np.float32), periods)
    if rng.random() < 0.4:
        return _degrade_randomly(rng, truth), truth
    amplitude = sample_log_uniform(rng, 10, 127)
    mean = rng.uniform(amplitude, 255 - amplitude)
    return np.rint(mean - amplitude * np.where(mask, relief, -1)).astype(np.uint8), truth


def _render_adjacent_fingers(
    rng: np.random.Generator, first: SyntheticPrint, second: SyntheticPrint
) -> tuple[np.ndarray, SyntheticPrint]:
    """Render two prints on opposite sides of a curved boundary. They are degraded separately, so one may be faint."""
    shape = first.mask.shape
    y, x = np.indices(shape, np.float32) - len(first.mask) / 2
    angle = rng.uniform(0, 2 * np.pi)
    distance = x * float(np.cos(angle)) + y * float(np.sin(angle)) + 8 * generate_noise(rng, shape, 40)
    half_gap = max(0, rng.uniform(-4, 12)) + rng.uniform(0, 1e-3) * (x**2 + y**2)
    first = replace(first, mask=first.mask & (distance < -half_gap))
    second = replace(second, mask=second.mask & (distance > half_gap))
    first_image, second_image = (_degrade_randomly(rng, truth).astype(np.float32) for truth in (first, second))
    transmittance = np.minimum(second_image / (float(np.percentile(second_image, 75)) + 1), 1)
    opacity = rng.uniform(0.35, 1) * np.clip(distance / 4 + 1, 0, 1)
    relief, orientation, period = (
        np.where(distance > 0, getattr(second, name), getattr(first, name))
        for name in ("relief", "orientation", "period")
    )
    image = np.rint(first_image * (1 - opacity * (1 - transmittance))).astype(np.uint8)
    return image, SyntheticPrint(relief, first.mask | second.mask, orientation, period)
