"""One decoded image of a file, with its metadata."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fpfilters.limits import MAX_DPI, MIN_DPI

CENTIMETERS_PER_INCH = 2.54
_MAX_ANISOTROPY = 0.05  # Largest relative difference of the two resolutions for which pixels count as square.


@dataclass(frozen=True)
class Page:
    """One image of a file.

    Attributes
    ----------
    pixels : (H, W) uint8 array
        Upright grayscale, with 0 for black.
    tagged_dpi : float or None
        The resolution that the file states, in pixels per inch. It may be a placeholder such as 72.
    finger_position : int or None
        The position code of an ISO/IEC 19794-4 or ANSI/NIST-ITL record: 0 unknown, 1 to 5 right thumb to little
        finger, 6 to 10 left thumb to little finger, and higher codes for slaps and palms.
    """

    pixels: np.ndarray
    tagged_dpi: float | None = None
    finger_position: int | None = None

    @property
    def dpi(self) -> float | None:
        """`tagged_dpi` if it is plausible for a fingerprint, and otherwise None. Pass it as `dpi` to `enhance`."""
        return self.tagged_dpi if is_plausible_dpi(self.tagged_dpi) else None


type PageDecoder = Callable[[], Page]


def is_plausible_dpi(dpi: float | None) -> bool:
    """The range excludes the placeholders that image software writes: 0, 1, 72, 96, 120 and 144."""
    return dpi is not None and MIN_DPI <= dpi <= MAX_DPI


def combine_resolutions(x_dpi: float, y_dpi: float) -> float | None:
    """Return one resolution for both axes, or None if either is invalid or the pixels are not square."""
    if not (0 < x_dpi < math.inf and abs(x_dpi - y_dpi) <= _MAX_ANISOTROPY * x_dpi):
        return None
    return float(round((x_dpi + y_dpi) / 2))  # Formats that store pixels per meter turn 500 into 499.999.
