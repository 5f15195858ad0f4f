"""Random fields, curves and text: the components of synthetic skin, backgrounds and contamination."""

import string
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import fft, ndimage

type Shape = tuple[int, ...]

_TILE_SIZE = 512  # Period of the cached noise tiles, in pixels.
_SCALES_PER_OCTAVE = 3  # Number of cached tiles for each doubling of sigma.


@cache
def _build_noise_tile(scale_index: int) -> np.ndarray:
    """Return 2 x 2 periods of unit-variance noise, smoothed with sigma = 2 ** (scale_index / _SCALES_PER_OCTAVE)."""
    white_noise = np.random.default_rng(scale_index + 100).standard_normal((_TILE_SIZE, _TILE_SIZE), np.float32)
    sigma = 2 ** (scale_index / _SCALES_PER_OCTAVE)
    tile = fft.irfft2(ndimage.fourier_gaussian(fft.rfft2(white_noise), sigma, n=_TILE_SIZE))
    return np.tile((tile - tile.mean()) / tile.std(), (2, 2)).astype(np.float32)


def generate_noise(rng: np.random.Generator, shape: Shape, sigma: float) -> np.ndarray:
    """Return float32 Gaussian noise of unit variance, smoothed by a Gaussian of about `sigma` pixels.

    The result is a random crop of a cached periodic tile, randomly flipped and negated, which avoids filtering.
    """
    tile = _build_noise_tile(round(_SCALES_PER_OCTAVE * np.log2(sigma)))
    top, left = rng.integers(_TILE_SIZE, size=2)
    crop = tile[top : top + min(shape[0], _TILE_SIZE), left : left + min(shape[1], _TILE_SIZE)]
    if crop.shape != shape:
        crop = np.pad(crop, [(0, shape[0] - crop.shape[0]), (0, shape[1] - crop.shape[1])], "wrap")
    return crop[:: _sample_sign(rng), :: _sample_sign(rng)] * _sample_sign(rng)


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sample_sign(rng: np.random.Generator) -> int:
    return 1 if rng.random() < 0.5 else -1


def apply_sigmoid(values: np.ndarray) -> np.ndarray:
    """Return ``(1 + tanh(values)) / 2``, which rises from 0.02 at -2 to 0.98 at 2."""
    return 0.5 + 0.5 * np.tanh(values)


def generate_blobs(rng: np.random.Generator, shape: Shape, sigma: float, threshold: float) -> np.ndarray:
    """Return a soft mask in [0, 1] of where noise of scale `sigma` pixels exceeds `threshold` standard deviations."""
    return apply_sigmoid(3 * (generate_noise(rng, shape, sigma) - threshold))


def render_strokes(
    rng: np.random.Generator, shape: Shape, density: int, max_width: float, curvature: float
) -> np.ndarray:
    """Return a soft mask in [0, 1] of random polylines with a common mean direction.

    `density` is their number per 200 x 200 pixels, `max_width` is in pixels, and `curvature` is the standard deviation
    of the change of direction between segments, in radians.
    """
    canvas = Image.new("L", (shape[1], shape[0]))
    draw = ImageDraw.Draw(canvas)
    mean_angle, angle_deviation = rng.uniform(0, np.pi), rng.choice([0.15, 0.5, 2.0])
    for _ in range(max(1, round(density * shape[0] * shape[1] / 200**2))):
        angles = mean_angle + rng.normal(0, angle_deviation) + np.cumsum(rng.normal(0, curvature, 8))
        vertices: np.ndarray = np.cumsum(rng.uniform(4, 35) * np.exp(1j * angles))
        vertices += complex(rng.uniform(0, shape[1]), rng.uniform(0, shape[0])) - vertices.mean()
        draw.line([(vertex.real, vertex.imag) for vertex in vertices], 255, round(rng.uniform(1, max_width)))
    return ndimage.uniform_filter(np.asarray(canvas, np.float32) / 255, 3)


def render_text(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Return a mask in [0, 1] of one line of random capitals above a ruled line, as on a fingerprint card."""
    canvas = Image.new("L", (shape[1], shape[0]))
    draw = ImageDraw.Draw(canvas)
    font_size, top = int(rng.integers(16, 44)), rng.uniform(0, 0.9 * shape[0])
    text = "".join(rng.choice(list(string.ascii_uppercase + "   "), shape[1] // font_size + 2))
    draw.text((0, top), text, 255, ImageFont.load_default(font_size), stroke_width=int(rng.integers(2)))
    rule_y = top + 1.5 * font_size
    draw.line([(0, rule_y), (shape[1], rule_y)], 255, int(rng.integers(1, 6)))
    return np.asarray(canvas.rotate(rng.normal(0, 12), Image.Resampling.BILINEAR), np.float32) / 255
