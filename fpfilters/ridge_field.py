"""The ridge field: normalization, orientation, frequency and segmentation of a stack of images."""

import math
from dataclasses import dataclass

from fpfilters.backend import Array, fuse_launches
from fpfilters.backend.replay import run_with_replay
from fpfilters.imaging.gaussian import normalized_gaussian_blur
from fpfilters.ridges.field_estimates import compute_field_estimates
from fpfilters.ridges.field_network import GaborDesign, refine_orientation_field
from fpfilters.ridges.grids import DOWNSAMPLING_FACTOR, upsample_block_map
from fpfilters.ridges.local_spectrum import transform_rows
from fpfilters.ridges.normalization import NormalizedImage, normalize_contrast, remove_shading
from fpfilters.ridges.orientation_frequency import (
    InitialEstimate,
    compute_ridge_angles,
    estimate_orientation_field,
)
from fpfilters.ridges.prefilter import GradientMoments, PrefilterResult, apply_prefilter
from fpfilters.ridges.steered_gabor import WAVENUMBER
from fpfilters.segmentation.mask import FOREGROUND_THRESHOLD, convert_user_mask, segment_foreground

Shape = tuple[int, int]

MAP_SIGMA = 0.8
"""Gaussian sigma in blocks of the public maps. The field itself follows the ridges around each minutia."""


def _threshold_probability(probability: Array, analyzed_shape: Shape, shape: Shape) -> Array:
    return upsample_block_map(probability, analyzed_shape, shape) > FOREGROUND_THRESHOLD


@dataclass(frozen=True)
class RidgeField:
    shape: Shape
    """(height, width) of the analyzed images in pixels."""
    normalized: NormalizedImage
    orientation_field: Array
    noise_level: Array
    """See `ridges.orientation_frequency` and `ridges.noise_level`."""
    prefilter: PrefilterResult
    gabor_design: GaborDesign
    foreground_probability: Array
    """Block map in [0, 1]. The foreground is where it exceeds FOREGROUND_THRESHOLD."""
    sparse_spectra: Array
    """See `ridges.local_spectrum.subsample_spectra`."""

    def compute_mask(self, shape: Shape) -> Array:
        return _threshold_probability(self.foreground_probability, self.shape, shape)

    def compute_orientation(self, shape: Shape) -> Array:
        field = normalized_gaussian_blur(self.orientation_field, MAP_SIGMA)
        return compute_ridge_angles(
            *(upsample_block_map(field[:, channel].copy(), self.shape, shape) for channel in range(2))
        )

    def compute_period(self, shape: Shape, scale_factor: float) -> Array:
        """Return the ridge period in pixels of an image with `scale_factor` pixels per analyzed pixel."""
        wavenumber = normalized_gaussian_blur(self.orientation_field, MAP_SIGMA)[:, WAVENUMBER]
        return upsample_block_map(2 * math.pi * DOWNSAMPLING_FACTOR * scale_factor / wavenumber, self.shape, shape)


def estimate_ridge_field(images: Array, mask: Array | None = None) -> RidgeField:
    """Analyze (N, H, W) uint8 images of approximately 500 dpi. A `mask` replaces the segmentation."""
    if mask is None:
        return run_with_replay(_compute_ridge_field, _compute_ridge_field, images)
    return _compute_ridge_field(images, mask)


def _normalize_and_transform_rows(normalized: NormalizedImage) -> Array:
    with fuse_launches():
        return transform_rows(normalize_contrast(normalized).signal)


def _estimate_initial_field(images: Array) -> tuple[NormalizedImage, InitialEstimate]:
    normalized = remove_shading(images)
    return normalized, estimate_orientation_field(normalized, _normalize_and_transform_rows(normalized))


def _compute_foreground_probability(images: Array) -> Array:
    return segment_foreground(*_estimate_initial_field(images)).foreground_probability


def segment_images(images: Array, shape: Shape) -> Array:
    """Return `estimate_ridge_field(images).compute_mask(shape)`, without the stages after the segmentation."""
    probability = run_with_replay(_compute_foreground_probability, _compute_foreground_probability, images)
    return _threshold_probability(probability, images.shape[1:], shape)


def compute_initial_stages(
    images: Array, mask: Array | None = None
) -> tuple[NormalizedImage, InitialEstimate, Array, PrefilterResult, GradientMoments]:
    """Run the stages before the field network. The array in the result is the foreground probability."""
    normalized, initial = _estimate_initial_field(images)
    if mask is None:
        probability, active_mask = segment_foreground(normalized, initial)
    else:
        probability = active_mask = convert_user_mask(mask, normalized)
    return normalized, initial, probability, *apply_prefilter(normalized, initial, active_mask)


def _compute_ridge_field(images: Array, mask: Array | None = None) -> RidgeField:
    normalized, initial, probability, prefilter, moments = compute_initial_stages(images, mask)
    estimates = compute_field_estimates(initial, moments, normalized.local_energy, prefilter.energy, probability)
    field, noise_level, sparse_spectra = initial.orientation_field, initial.noise_level, initial.sparse_spectra
    del initial, moments  # It lowers the peak memory.
    design = refine_orientation_field(field, estimates)
    return RidgeField(images.shape[1:], normalized, field, noise_level, prefilter, design, probability, sparse_spectra)
