"""The unit of work of the pipeline: images that share every kernel launch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from fpfilters.backend import Array
from fpfilters.backend.interop import Placement
from fpfilters.backend.replay import run_with_replay
from fpfilters.imaging.resample import resample
from fpfilters.inputs import ImageIndex
from fpfilters.limits import MAX_PIXELS
from fpfilters.ridges.polarity import compute_polarity_logits, invert_light_ridges
from fpfilters.ridges.resolution import DpiSource, compute_scale_factor

NARROW_WIDTH, MAX_NARROW_HEIGHT = 16, 4096
"""In pixels at 500 dpi. A narrower image cannot hold a print, and is downsampled to this height. The stages pad each
row of blocks to a full vector, so their memory would otherwise be up to 128 times that of a square image."""


def _scale_shape(shape: Sequence[int], factor: float, parameter_name: str) -> tuple[int, int]:
    height, width = (max(1, round(side * factor)) for side in shape)
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"{parameter_name} requires resampling to {width} x {height} pixels, but the limit is {MAX_PIXELS:,}."
        )
    return height, width


@dataclass
class Stack:
    """Images of one size and resolution, on one device."""

    pixels: Array
    """(N, H, W) uint8. It may share memory with the `image` argument."""
    dpi: float
    placement: Placement
    indices: list[ImageIndex]
    """The position of each image in the `image` argument."""
    mask: Array | None = None
    """The user's foreground mask, as (N, H, W) bool."""
    dpi_source: DpiSource = "given"
    detects_polarity: bool = False
    """If False, `pixels` is known to have dark ridges."""
    owns_pixels: bool = False
    """Whether `images` may overwrite `pixels`."""

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self.pixels.shape[1], self.pixels.shape[2]

    @property
    def scale_factor(self) -> float:
        """Pixels of `images` per pixel of `resampled`."""
        return compute_scale_factor(self.dpi)

    @cached_property
    def polarity_logits(self) -> Array:
        """(N,), positive where `pixels` has light ridges."""
        compute_logits = partial(compute_polarity_logits, scale_factor=self.scale_factor)
        return run_with_replay((compute_polarity_logits, self.scale_factor), compute_logits, self.pixels)

    @cached_property
    def images(self) -> Array:
        """`pixels` with dark ridges. Never write to it."""
        if not self.detects_polarity:
            return self.pixels
        return invert_light_ridges(self.pixels, self.polarity_logits, self.owns_pixels)

    @cached_property
    def resampled(self) -> Array:
        """The images at approximately 500 dpi, the resolution that all stage parameters assume."""
        return self.resample_images(self.scale_factor)

    def resample_images(self, scale_factor: float) -> Array:
        """Return `images`, with the sides divided by `scale_factor`."""
        height, width = _scale_shape(self.shape, 1 / scale_factor, "dpi")
        return resample(self.images, (min(height, MAX_NARROW_HEIGHT) if width < NARROW_WIDTH else height, width))

    def restore_size(self, planes: Array, output_dpi: float | None = None) -> Array:
        """Resample uint8 or float32 `planes` to the size of `images`, or to `output_dpi` if it is not None."""
        shape = _scale_shape(self.shape, output_dpi / self.dpi, "output_dpi") if output_dpi else self.shape
        return resample(planes, shape)
