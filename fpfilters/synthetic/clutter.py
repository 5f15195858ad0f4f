"""Structures that are not fingerprints but resemble ridges: text, handwriting, patterns, streaks, rims and stains.

Each renderer returns an ink density in [0, 1]. Lengths are in pixels at 500 dpi, and were set by visual inspection.
"""

import math
import string
from collections.abc import Callable
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from fpfilters.synthetic.texture import Shape, apply_sigmoid, generate_blobs, generate_noise, sample_log_uniform

_GLYPH_HEIGHT = 32  # Height of a cached glyph bitmap, including ascender and descender.
_ALPHABETS = (
    3 * "aeinorst" + 2 * "hilmu" + string.ascii_lowercase + "AIMT.," + 12 * " ",
    string.ascii_uppercase + "EHILMNT" + 6 * " ",
    2 * string.digits + "-./:<<| ",
)


def add_clutter(image: np.ndarray, kind: str, *, seed: int, mask: np.ndarray | None = None) -> np.ndarray:
    """Draw structures that are not fingerprints onto an image, such as a degraded print or a blank page.

    Parameters
    ----------
    image : (H, W) uint8 array
        Not modified.
    kind : {"text", "handwriting", "pattern", "streaks", "rim", "smear", "blot", "card"}
        Clutter type.
    seed : int
        Seed for the geometry and the contrast.
    mask : (H, W) bool array, optional
        Pixels to leave unchanged, such as a print's foreground. By default the clutter overlays the whole image.

    Returns
    -------
    (H, W) uint8 array

    Examples
    --------
    >>> page = add_clutter(np.full((200, 300), 240, np.uint8), "text", seed=1)
    >>> page.shape, bool(page.min() < 200)
    ((200, 300), True)
    """
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
        raise TypeError(f"image must be a uint8 NumPy array; got {getattr(image, 'dtype', type(image).__name__)}.")
    if image.ndim != 2 or not image.size:
        raise ValueError(f"image must have a non-empty shape (H, W); got {image.shape}.")
    if kind not in CLUTTER_KINDS:
        raise ValueError(f"kind must be one of {', '.join(CLUTTER_KINDS)}; got {kind!r}.")
    if mask is not None and np.shape(mask) != image.shape:
        raise ValueError(f"mask must have the shape of image, {image.shape}; got {np.shape(mask)}.")
    rng = np.random.default_rng([seed, CLUTTER_KINDS.index(kind), 2])
    ink = _RENDERERS[kind](rng, image.shape).astype(np.float32)
    if rng.random() < 0.6:
        ink *= 1 + rng.uniform(0, 0.3) * generate_noise(rng, image.shape, rng.uniform(0.6, 2.5))
    ink = ndimage.gaussian_filter(ink, 0.3 + rng.random() ** 2, truncate=3)
    if mask is not None:
        ink *= np.logical_not(mask)
    return np.rint(image * np.clip(1 - rng.uniform(0.2, 1.1) * ink, 0, 1)).astype(np.uint8)


def _sample_angle(rng: np.random.Generator) -> float:
    """Return a rotation in radians: 0, slightly skewed or arbitrary."""
    return float(rng.choice([0, rng.normal(0, 0.15), rng.uniform(-np.pi, np.pi)]))


def _make_rotated_coordinates(rng: np.random.Generator, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y of each pixel in a randomly rotated system whose origin is inside the image."""
    y, x = (np.arange(length, dtype=np.float32) - rng.uniform(0, length) for length in shape)
    points = (x + 1j * y[:, None]) * complex(np.exp(1j * _sample_angle(rng)))
    return points.real, points.imag


def _render_lines(position: np.ndarray, period: float, width: float) -> np.ndarray:
    """Return anti-aliased lines of `width` pixels where `position` is a multiple of `period`."""
    cycles = position / np.float32(period)
    return np.clip(width / 2 + 0.5 - period * np.abs(cycles - np.rint(cycles)), 0, 1, dtype=np.float32)


def _crop_rotated(rng: np.random.Generator, page: Image.Image, shape: Shape, shear: float) -> np.ndarray:
    """Return the center of `page` after a horizontal `shear` and a random rotation, in [0, 1]."""
    angle = _sample_angle(rng)
    matrix = np.array([[1, shear], [0, 1]]) @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    offset = (page.size - matrix @ shape[::-1]) / 2
    coefficients = np.column_stack([matrix, offset]).ravel().tolist()
    crop = page.transform((shape[1], shape[0]), Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR)
    return np.asarray(crop, np.float32) / 255


@cache
def _load_font(is_monospaced: bool) -> ImageFont.ImageFont | ImageFont.FreeTypeFont:
    """Return Pillow's built-in typewriter or sans-serif font."""
    return ImageFont.load_default_imagefont() if is_monospaced else ImageFont.load_default(26)


@cache
def _render_glyph(character: str, is_monospaced: bool, spacing: int) -> np.ndarray:
    """Return a uint8 glyph of `_GLYPH_HEIGHT` rows, followed by `spacing` blank columns."""
    font = _load_font(is_monospaced)
    glyph = Image.new("L", (max(1, round(font.getlength(character))), 12 if is_monospaced else _GLYPH_HEIGHT))
    ImageDraw.Draw(glyph).text((0, 0), character, 255, font)
    glyph = glyph.resize((round(glyph.width * _GLYPH_HEIGHT / glyph.height), _GLYPH_HEIGHT), Image.Resampling.BICUBIC)
    return np.pad(np.asarray(glyph), [(0, 0), (0, spacing)])


def _render_text(rng: np.random.Generator, shape: Shape, line_pitch: float | None = None) -> np.ndarray:
    """Render lines of random characters. `line_pitch` is in glyph heights; the default gives a paragraph."""
    page_size = int(math.hypot(*shape)) + 1
    scale = sample_log_uniform(rng, 0.3, 2.4)
    source_height, source_width = (int(page_size / scale / aspect) + 2 for aspect in (1, rng.uniform(0.7, 1.3)))
    is_monospaced, spacing = rng.random() < 0.3, int(rng.choice([0, 0, 1, 2, 5]))
    alphabet = _ALPHABETS[rng.choice(3, p=[0.55, 0.33, 0.12])]
    characters = rng.choice(list(alphabet), source_width // 4 + 64)
    long_line = np.hstack([_render_glyph(str(character), is_monospaced, spacing) for character in characters])
    # Anisotropic dilation gives bold weights, and the thick stems of serif fonts.
    long_line = ndimage.maximum_filter(long_line, (int(rng.choice([1, 1, 2, 3])), int(rng.choice([1, 1, 2, 3, 4]))))
    pitch = round(_GLYPH_HEIGHT * (line_pitch or rng.uniform(0.75, 1.5)))
    page = np.zeros((source_height + pitch + _GLYPH_HEIGHT, source_width), np.uint8)
    for top in range(source_height // 2 % pitch, source_height, pitch):
        left = int(rng.integers(long_line.shape[1] - source_width))
        rows = page[top : top + _GLYPH_HEIGHT]
        np.maximum(rows, long_line[:, left : left + source_width], out=rows)
    resized = Image.fromarray(page[:source_height]).resize((page_size, page_size), Image.Resampling.BILINEAR)
    return _crop_rotated(rng, resized, shape, 0.25 if rng.random() < 0.25 else 0)


def _render_handwriting(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Render cursive lines as coupled horizontal and vertical oscillations, with random amplitudes per half cycle."""
    page_size, supersampling = int(math.hypot(*shape)) + 1, 2
    page = Image.new("L", (supersampling * page_size,) * 2)
    draw = ImageDraw.Draw(page)
    x_height = sample_log_uniform(rng, 8, 50)
    advance, pen_width = x_height * rng.uniform(0.2, 0.5), rng.uniform(1.2, 2.5 + x_height / 10)
    half_cycles = np.arange(int(page_size / advance) + 2)
    time = np.arange(0, half_cycles[-1], 0.2)
    for baseline in np.arange(rng.uniform(0, x_height), page_size + x_height, x_height * rng.uniform(1.6, 4)):
        extents = rng.choice([0.4, 1, 3.5], len(half_cycles), p=[0.2, 0.65, 0.15])
        y = baseline + x_height / 2 * np.interp(time, half_cycles, extents) * np.cos(np.pi * time)
        loop_widths = np.interp(time, half_cycles, rng.normal(0.4, 0.9, len(half_cycles)))
        x = advance * (time + loop_widths * np.sin(np.pi * time))
        points = supersampling * np.column_stack([x, y])
        for word in np.split(points, np.flatnonzero(rng.random(len(time)) < 0.015)):
            if len(word) > 10:
                draw.line(word[8:].ravel().tolist(), 255, round(supersampling * pen_width))
    return _crop_rotated(rng, page.reduce(supersampling), shape, rng.uniform(-0.1, 0.6))


def _render_security_pattern(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Render a guilloche band or rosette, wavy lines, a grid or a halftone screen."""
    x, y = _make_rotated_coordinates(rng, shape)
    style = rng.choice(["guilloche", "rosette", "waves", "grid", "halftone"])
    period, width = sample_log_uniform(rng, 6, 26), rng.uniform(0.8, 2.8)
    if style == "grid":
        skewed = x * float(rng.choice([1, 0.87])) + y * float(rng.choice([0, 0.5]))
        return np.maximum(_render_lines(y, period, width), _render_lines(skewed, period, width))
    if style == "halftone":
        frequency = 2 * np.pi / (0.7 * period)
        return apply_sigmoid(2 * (np.cos(frequency * x) + np.cos(frequency * y) - rng.uniform(-0.3, 1)))
    wavelength = rng.uniform(25, 110)
    amplitude, phase = wavelength * rng.uniform(0.08, 0.25), 2 * np.pi / wavelength * x
    if style == "rosette":
        y, phase = np.hypot(x, y), int(rng.integers(8, 30)) * np.arctan2(y, x)
    family_count = 1 if style == "waves" else int(rng.integers(2, 5))
    period *= family_count**0.5
    offsets = (amplitude * np.sin(phase + 2 * np.pi * index / family_count) for index in range(family_count))
    return np.max([_render_lines(y + offset, period, width) for offset in offsets], axis=0)


def _render_streaks(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Render aperiodic parallel streaks, as a swipe sensor produces when it repeats one row."""
    profile = generate_noise(rng, (1, shape[1]), sample_log_uniform(rng, 0.6, 3))
    profile += generate_noise(rng, (1, shape[1]), sample_log_uniform(rng, 1, 8))
    streaks = apply_sigmoid(rng.uniform(0.4, 1.5) * profile - rng.uniform(0, 1))
    if rng.random() < 0.5:
        return np.broadcast_to(streaks, shape)
    return streaks * apply_sigmoid((np.arange(shape[0])[:, None] - rng.uniform(0, 0.7) * shape[0]) / rng.uniform(1, 30))


def _render_sensor_rim(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Render the edge of a sensor window: a dark exterior, and a few lines that follow a rounded rectangle."""
    y, x = (np.abs(np.arange(length, dtype=np.float32) - rng.uniform(0.3, 0.7) * length) for length in shape)
    half_height, half_width = (rng.uniform(0.32, 0.55) * length for length in shape)
    radius = rng.uniform(0.05, 1) * min(half_height, half_width)
    distance = np.hypot(np.maximum(x - half_width + radius, 0), np.maximum(y - half_height + radius, 0)[:, None])
    distance += rng.uniform(0, 2) * generate_noise(rng, shape, 16) - radius
    ink = rng.uniform(0, 0.8) * apply_sigmoid(distance / sample_log_uniform(rng, 1, 30))
    for offset in np.cumsum(rng.uniform(4, 16, rng.integers(1, 5))) - 8:
        line = apply_sigmoid(rng.uniform(0.5, 3.5) - np.abs(distance - float(offset)))
        ink += rng.uniform(0.3, 1) * line * generate_blobs(rng, shape, 32, rng.uniform(-2, 0)) * (1 - ink)
    return ink


def _render_smear(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Render a stain with a texture that is stretched along the direction of a sliding finger."""
    page_size = int(math.hypot(*shape)) + 1
    source_shape = page_size, int(page_size / rng.uniform(2, 14)) + 2
    texture = generate_noise(rng, source_shape, rng.uniform(0.6, 2))
    texture += generate_noise(rng, source_shape, rng.uniform(2, 7))
    gray_levels = 255 * apply_sigmoid(rng.uniform(0.15, 0.7) * texture + rng.uniform(-0.3, 0.8))
    page = Image.fromarray(gray_levels).resize((page_size, page_size), Image.Resampling.BILINEAR)
    extent = apply_sigmoid(rng.uniform(1, 3) * (generate_noise(rng, shape, 40) + rng.uniform(0, 1)))
    return _crop_rotated(rng, page, shape, 0) * extent


def _render_blot(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Render an elliptical stain, up to the size of a fingertip, with an isotropic texture."""
    x, y = _make_rotated_coordinates(rng, shape)
    radius = rng.uniform(25, 150)
    distance = np.hypot(x, y / rng.uniform(1, 1.5)) - radius + rng.uniform(0, 10) * generate_noise(rng, shape, 10)
    sigma = rng.uniform(0.8, 3.5)
    grain = generate_noise(rng, shape, sigma)
    if rng.random() < 0.4:  # A band-pass texture has a dominant period, like ridges, but no orientation.
        grain = 2 * (grain - ndimage.gaussian_filter(grain, 1.5 * sigma))
    texture = apply_sigmoid(sample_log_uniform(rng, 0.3, 5) * (grain + rng.uniform(-0.7, 1.5)))
    return texture * apply_sigmoid(-distance / sample_log_uniform(rng, 1, 20))


def _render_card(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Render the ruled boxes, captions and punched holes of a fingerprint card."""
    x, y = _make_rotated_coordinates(rng, shape)
    width = rng.uniform(1.5, 7)
    layers = [_render_lines(y, rng.uniform(120, 500), width), _render_text(rng, shape, rng.uniform(4, 12))]
    if rng.random() < 0.5:
        layers.append(_render_lines(x, rng.uniform(250, 700), width))
    if rng.random() < 0.3:
        layers.append(_render_lines(y - rng.uniform(2, 4) * width, 2000, width))
    if rng.random() < 0.2:
        layers.append(apply_sigmoid(rng.uniform(25, 55) - np.hypot(x - 80, y - 80)))
    return np.max(layers, axis=0)


_RENDERERS: dict[str, Callable[[np.random.Generator, Shape], np.ndarray]] = {
    "text": _render_text,
    "handwriting": _render_handwriting,
    "pattern": _render_security_pattern,
    "streaks": _render_streaks,
    "rim": _render_sensor_rim,
    "smear": _render_smear,
    "blot": _render_blot,
    "card": _render_card,
}
CLUTTER_KINDS = tuple(_RENDERERS)
