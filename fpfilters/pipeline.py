"""The sequence of stages for one stack of images."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

from fpfilters.backend import Array, fuse_launches
from fpfilters.backend.replay import run_with_replay
from fpfilters.filters.curved_gabor import apply_curved_gabor
from fpfilters.filters.diffusion import apply_oriented_diffusion
from fpfilters.filters.gabor import apply_gabor
from fpfilters.filters.prefilter_blend import blend_prefilter, compute_blend_weights
from fpfilters.filters.qap import apply_qap
from fpfilters.filters.rendering import render_ridges
from fpfilters.filters.stft import apply_stft_filter
from fpfilters.imaging.masking import apply_mask
from fpfilters.minutiae.extraction import MinutiaeTables, collect_minutiae, compute_tables
from fpfilters.minutiae.reliability import compute_reliability
from fpfilters.minutiae.template import Minutiae
from fpfilters.quality.features import QualityFeatures, collect_paper_features
from fpfilters.quality.model import QualityModel, load_default_model
from fpfilters.ridge_field import RidgeField, estimate_ridge_field
from fpfilters.ridges.normalization import NormalizedImage, normalize_contrast, remove_shading
from fpfilters.ridges.resolution import REFERENCE_DPI
from fpfilters.stack import Stack

SCORE_DPI_TOLERANCE = 0.02
"""The relative error of the resolution that changes a score by about one point."""


class ContextualFilter(NamedTuple):
    apply: Callable[[Array, RidgeField], Array]
    compute_weights: Callable[[RidgeField], Array] = compute_blend_weights
    """Returns the weights of `blend_prefilter`."""

    def blend_and_apply(self, field: RidgeField, high_pass: NormalizedImage | None = None) -> Array:
        """Filter the image of `field`, or a result of `remove_shading`, which is overwritten."""
        weights = self.compute_weights(field)
        with fuse_launches():
            signal = field.normalized.signal if high_pass is None else normalize_contrast(high_pass).signal
            blended = blend_prefilter(signal, field, weights, in_place=high_pass is not None)
        return self.apply(blended, field)


FILTERS = {
    "gabor": ContextualFilter(apply_gabor, attrgetter("gabor_design.prefilter_weights")),
    "curved-gabor": ContextualFilter(apply_curved_gabor),
    "stft": ContextualFilter(apply_stft_filter),
    "diffusion": ContextualFilter(apply_oriented_diffusion),
}


class EnhanceOptions(NamedTuple):
    method: str
    use_qap: bool
    output_dpi: float | None


class Pipeline:
    """Lazy evaluation of the stages. The ridge field, the features and the memberships are computed at most once."""

    def __init__(self, stack: Stack, model: QualityModel | None = None) -> None:
        self.stack, self.model = stack, model or load_default_model()
        self._filtered: dict[tuple[str, bool], Array] = {}

    @cached_property
    def field(self) -> RidgeField:
        return estimate_ridge_field(self.stack.resampled, self.stack.mask)

    @property
    def score_field(self) -> RidgeField:
        """The field at 500 dpi. Within NATIVE_DPI_RANGE, `field` would change the score by up to 14 points."""
        exact_scale_factor = self.stack.dpi / REFERENCE_DPI
        if abs(exact_scale_factor / self.stack.scale_factor - 1) <= SCORE_DPI_TOLERANCE:
            return self.field
        return estimate_ridge_field(self.stack.resample_images(exact_scale_factor), self.stack.mask)

    @cached_property
    def features(self) -> QualityFeatures:
        return QualityFeatures(self.stack.resampled, self.field, self.model.version)

    @cached_property
    def memberships(self) -> Array:
        return self.model.compute_memberships(self.features)

    def preprocess_images(self, radius: float | None, amount: float | None) -> Array:
        memberships = self.memberships if radius is None or amount is None else None
        return apply_qap(self.stack.images, memberships, radius, amount, self.stack.scale_factor)

    def filter_ridges(self, method: str, use_qap: bool) -> Array:
        """Return the (N, h, w) output of the contextual filter. It is cached: never write to it."""
        if (method, use_qap) not in self._filtered:
            field = self.field
            high_pass = remove_shading(apply_qap(self.stack.resampled, self.memberships)) if use_qap else None
            self._filtered[method, use_qap] = FILTERS[method].blend_and_apply(field, high_pass)
        return self._filtered[method, use_qap]

    def filter_score_ridges(self) -> tuple[RidgeField, Array]:
        """Return `score_field`, and the output of the Gabor filter on it without QAP."""
        if (field := self.score_field) is self.field:
            return field, self.filter_ridges("gabor", False)
        return field, FILTERS["gabor"].blend_and_apply(field)

    def compute_minutiae_tables(self, options: EnhanceOptions, capacity: int) -> MinutiaeTables:
        return compute_tables(self.stack, self.field, self.filter_ridges(options.method, options.use_qap), capacity)

    def extract_minutiae(self, options: EnhanceOptions, min_confidence: float) -> list[Minutiae]:
        return collect_minutiae(self.stack, partial(self.compute_minutiae_tables, options), min_confidence)

    def compute_reliability(self) -> Array:
        return compute_reliability(self.field, self.compute_mask())

    def enhance_images(self, method: str, use_qap: bool, output_dpi: float | None) -> Array:
        enhanced = self.stack.restore_size(render_ridges(self.filter_ridges(method, use_qap), self.field), output_dpi)
        return enhanced if self.stack.mask is None else apply_mask(enhanced, self.stack.mask)

    def compute_feature_arrays(self) -> tuple[Array, ...]:
        """Return the arguments of `collect_paper_features`."""
        features = QualityFeatures(self.stack.resampled, self.field)
        return *features.compute_spatial_table(), *features.sample_counts

    def compute_mask(self) -> Array:
        return self.field.compute_mask(self.stack.shape) if self.stack.mask is None else self.stack.mask

    def compute_orientation(self) -> Array:
        return self.field.compute_orientation(self.stack.shape)

    def compute_period(self) -> Array:
        return self.field.compute_period(self.stack.shape, self.stack.scale_factor)


def replay_stage[Result](
    stack: Stack, model: QualityModel | None, stage: Callable[..., Result], *arguments: Hashable
) -> Result:
    """Return `stage(Pipeline(stack, model), *arguments)`, by replay if the same call was made before."""

    def run_stage(pixels: Array) -> Result:
        # A replay passes its private copy of the input.
        replaced = replace(stack, pixels=pixels, owns_pixels=pixels is not stack.pixels)
        return stage(Pipeline(replaced, model), *arguments)

    if stack.mask is not None:
        return run_stage(stack.pixels)
    return run_with_replay((stage, arguments, model, stack.dpi, stack.detects_polarity), run_stage, stack.pixels)


def enhance_stack(stack: Stack, model: QualityModel | None, options: EnhanceOptions) -> Array:
    return replay_stage(stack, model, Pipeline.enhance_images, *options)


def preprocess_stack(stack: Stack, model: QualityModel | None, radius: float | None, amount: float | None) -> Array:
    return replay_stage(stack, model, Pipeline.preprocess_images, radius, amount)


def compute_stack_features(stack: Stack) -> list[dict[str, float]]:
    return collect_paper_features(*replay_stage(stack, None, Pipeline.compute_feature_arrays))


def extract_stack_minutiae(
    stack: Stack, model: QualityModel | None, options: EnhanceOptions, min_confidence: float
) -> list[Minutiae]:
    compute = partial(replay_stage, stack, model, Pipeline.compute_minutiae_tables, options)
    return collect_minutiae(stack, compute, min_confidence)
