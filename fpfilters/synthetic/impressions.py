"""Synthetic impressions: a master fingerprint, sampled through a random deformation and a contact mask."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from PIL import Image
from scipy import ndimage

from fpfilters.synthetic.orientation_model import PATTERN_PROBABILITIES, PATTERNS, generate_orientation_field
from fpfilters.synthetic.ridge_pattern import GRID_PERIOD, RELATIVE_PERIOD_RANGE, generate_ridge_pattern
from fpfilters.synthetic.texture import Shape, apply_sigmoid, generate_noise
from fpfilters.synthetic.thinning import skeletonize

PERIOD_RANGE = (4.0, 40.0)
MAX_DISTORTION = 0.5
_MIN_FINGER_LENGTH = 36  # In ridge periods. A smaller image shows part of the finger, as a small sensor does.
_MASTER_EXTENT = 1.25  # Size of the master print relative to the image, to cover translated and rotated impressions.
_UPSAMPLING_FACTOR = 2  # Of the Lanczos upsampling that precedes the bilinear sampling of an impression.


@dataclass(frozen=True, eq=False)
class SyntheticPrint:
    """An undegraded fingerprint and its ground truth. Every map has the shape of the image.

    Attributes
    ----------
    relief : float32 array
        Skin height: about 1 on a ridge and -1 in a valley. It is also defined outside `mask`.
    mask : bool array
        True in the contact area of the finger.
    orientation : float32 array
        Radians in [0, pi) along the ridge, from x (right) towards y (down).
    period : float32 array
        Target ridge period in pixels, before any `distortion`. The ridges are within about 10% of it on average.
    """

    relief: np.ndarray
    mask: np.ndarray
    orientation: np.ndarray
    period: np.ndarray

    @cached_property
    def image(self) -> np.ndarray:
        """The undegraded image: uint8, dark ridges on white."""
        return np.rint(255 - 235 * self.mask * apply_sigmoid(2 * self.relief)).astype(np.uint8)

    @cached_property
    def ridges(self) -> np.ndarray:
        """True on the ridges, False in the valleys and outside `mask`."""
        return (self.relief > 0) & self.mask

    @cached_property
    def minutiae(self) -> np.ndarray:
        """(M, 2) integers: x and y of each ridge ending and bifurcation more than one period inside `mask`."""
        skeleton = skeletonize(self.relief > 0)
        offsets = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
        neighbors = np.stack([np.roll(skeleton, offset, (0, 1)) for offset in offsets])
        crossing_number = (neighbors & ~np.roll(neighbors, 1, 0)).sum(0)
        eroded_mask = ndimage.minimum_filter(self.mask, 2 * round(float(self.period.mean())) + 1, mode="constant")
        return np.argwhere(skeleton & eroded_mask & ((crossing_number == 1) | (crossing_number >= 3)))[:, ::-1]

    def __getitem__(self, window: tuple[slice, slice]) -> "SyntheticPrint":
        """Crop every map to `window`, as in ``finger[:96, :96]``."""
        return SyntheticPrint(*(getattr(self, field.name)[window] for field in fields(self)))


def make_print(
    shape: tuple[int, int] = (400, 320),
    *,
    seed: int,
    impression: int = 0,
    pattern: str | None = None,
    period: float = 9.0,
    distortion: float = 0.0,
) -> SyntheticPrint:
    """Generate one undegraded impression of a synthetic finger.

    Parameters
    ----------
    shape : (H, W)
        Image size in pixels. The finger is scaled to fit it; below about 300 pixels, the image shows only a part.
    seed : int
        Identity of the finger. The same arguments always give the same print.
    impression : int, optional
        0 is centered and not rotated. Any other value gives the same finger translated, rotated and distorted,
        provided that the other arguments are the same.
    pattern : str, optional
        One of `PATTERNS`. By default it is sampled from `seed`, with loops the most probable.
    period : float, optional
        Nominal ridge period in pixels, from 4 to 40. It is about 9 at 500 dpi.
    distortion : float, optional
        Peak strain, from 0 to 0.5, of a band in which the skin slips: it is stretched, compressed or sheared there.

    Returns
    -------
    SyntheticPrint

    Examples
    --------
    >>> finger = make_print((400, 320), seed=1, pattern="whorl")
    >>> finger.image.shape, bool(finger.mask[200, 160]), bool(finger.mask[0, 0])
    ((400, 320), True, False)
    """
    if len(shape) != 2 or min(shape) < 1:
        raise ValueError(f"shape must be a positive (height, width); got {shape}.")
    if pattern not in (None, *PATTERNS):
        raise ValueError(f"pattern must be one of {', '.join(PATTERNS)}; got {pattern!r}.")
    if not PERIOD_RANGE[0] <= period <= PERIOD_RANGE[1]:
        raise ValueError(f"period must be from {PERIOD_RANGE[0]} to {PERIOD_RANGE[1]} pixels; got {period}.")
    if not 0 <= distortion <= MAX_DISTORTION:
        raise ValueError(f"distortion must be from 0 to {MAX_DISTORTION}; got {distortion}.")
    if min(seed, impression) < 0:
        raise ValueError(f"seed and impression must be non-negative; got seed={seed}, impression={impression}.")

    height, width = shape
    finger_length = max(min(height, 1.5 * width), _MIN_FINGER_LENGTH * period)
    grid_step = period / GRID_PERIOD  # Pixels per sample of the master print.
    grid_shape = tuple(int(_MASTER_EXTENT * size / grid_step) + 16 for size in shape)
    master_ridges, master_orientation, relative_period = _generate_master_print(
        np.random.default_rng(seed), grid_shape, finger_length / grid_step, pattern
    )

    rng = np.random.default_rng([seed, impression, 1])
    pixel_points = _build_centered_coordinates((height, width))
    skin_points = _deform_coordinates(rng, pixel_points, finger_length) if impression else pixel_points
    if distortion:
        skin_points = _apply_slip(np.random.default_rng([seed, impression, 2]), skin_points, finger_length, distortion)
    upsampled_ridges = Image.fromarray(master_ridges).resize(
        (_UPSAMPLING_FACTOR * grid_shape[1], _UPSAMPLING_FACTOR * grid_shape[0]), Image.Resampling.LANCZOS
    )
    doubled_angle = np.angle(_sample_bilinear(np.exp(2j * master_orientation), skin_points / grid_step))
    tangents = np.exp(0.5j * doubled_angle).astype(np.complex64)
    if impression or distortion:
        tangents = _map_tangents_to_image(tangents, skin_points)
    orientation = np.angle(tangents) % np.float32(np.pi)
    return SyntheticPrint(
        relief=_sample_bilinear(np.asarray(upsampled_ridges), skin_points * (_UPSAMPLING_FACTOR / grid_step)),
        mask=_generate_contact_mask(rng, skin_points / finger_length, min(width / finger_length, 0.85)),
        orientation=np.where(orientation < np.float32(np.pi), orientation, 0),
        period=period * _sample_bilinear(relative_period, skin_points / grid_step),
    )


def _build_centered_coordinates(shape: Shape) -> np.ndarray:
    """Return x + iy of each element of an array of `shape`, relative to the array's center."""
    y, x = (np.arange(size, dtype=np.float32) - (size - 1) / 2 for size in shape)
    return x + 1j * y[:, None]


def _sample_bilinear(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate `field` at `points` (x + iy relative to its center), replicating its border."""
    center_y, center_x = ((size - 1) / 2 for size in field.shape)
    return ndimage.map_coordinates(field, [points.imag + center_y, points.real + center_x], order=1, mode="nearest")


def _generate_master_print(
    rng: np.random.Generator, shape: Shape, finger_length: float, pattern: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ridge pattern, orientation field and relative period of a finger `finger_length` samples long."""
    # Sampled even if `pattern` is provided, so that the remaining random numbers do not depend on that.
    default_pattern = str(rng.choice(PATTERNS, p=PATTERN_PROBABILITIES))
    points = _build_centered_coordinates(shape) / finger_length
    orientation = generate_orientation_field(rng, points, pattern or default_pattern)
    orientation += 0.07 * generate_noise(rng, shape, 16) + rng.uniform(0, 0.07) * generate_noise(rng, shape, 4)
    # The period increases towards the finger joint, at the bottom of the image.
    joint_term = rng.uniform(0, 0.25) * apply_sigmoid(10 * (points.imag - 0.3))
    log_period = 0.06 * generate_noise(rng, shape, 16) + 0.04 * generate_noise(rng, shape, 4) + joint_term - 0.02
    relative_period = np.clip(np.exp(log_period), *RELATIVE_PERIOD_RANGE)
    return generate_ridge_pattern(rng, orientation, relative_period), orientation, relative_period


def _deform_coordinates(rng: np.random.Generator, points: np.ndarray, finger_length: float) -> np.ndarray:
    """Map image `points` to skin coordinates by a random translation, rotation and elastic displacement, in pixels."""
    translation = 0.05 * finger_length * complex(*rng.normal(size=2))
    displacement = generate_noise(rng, points.shape, 50) + 1j * generate_noise(rng, points.shape, 50)
    return (points - translation) * complex(np.exp(1j * rng.uniform(-0.3, 0.3))) + 1.5 * displacement


def _apply_slip(rng: np.random.Generator, points: np.ndarray, finger_length: float, strain: float) -> np.ndarray:
    """Displace the two sides of a random line in opposite directions, with a peak derivative of `strain`."""
    normal, direction = (complex(np.exp(2j * np.pi * rng.random())) for _ in range(2))
    half_width, shift = finger_length * rng.uniform(0.08, 0.25), finger_length * rng.uniform(-0.25, 0.25)
    return points + strain * half_width * direction * np.tanh(((points * normal).real - shift) / half_width)


def _map_tangents_to_image(tangents: np.ndarray, skin_points: np.ndarray) -> np.ndarray:
    """Map `tangents` from skin to image coordinates, up to length, by the inverse Jacobian of `skin_points`."""
    dy, dx = (derivative[1:-1, 1:-1] for derivative in np.gradient(np.pad(skin_points, 1, "edge")))
    return (tangents.conj() * dy).imag - 1j * (tangents.conj() * dx).imag


def _generate_contact_mask(rng: np.random.Generator, points: np.ndarray, width: float) -> np.ndarray:
    """Return a noisy superellipse that narrows towards the fingertip. `points` and `width` are in finger lengths."""
    half_width = width * rng.uniform(0.38, 0.47) * (1 + rng.uniform(0, 0.3) * np.tanh(points.imag))
    exponent = rng.uniform(2, 2.8)
    level = np.abs(points.real / half_width) ** exponent + np.abs(points.imag / rng.uniform(0.4, 0.48)) ** exponent
    return level + 0.04 * generate_noise(rng, points.shape, 16) < 1
