"""The public functions. Each validates its parameters, builds a `Batch` and runs a `Pipeline` on each stack."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fpfilters import validation
from fpfilters.backend import Array, to_host
from fpfilters.batching import Batch
from fpfilters.capture.assessment import DEFAULT_MIN_SCORE
from fpfilters.capture_pipeline import assess_pipeline, assess_stack, split_pipeline
from fpfilters.minutiae.extraction import DEFAULT_MIN_CONFIDENCE
from fpfilters.pipeline import (
    FILTERS,
    EnhanceOptions,
    Pipeline,
    compute_stack_features,
    enhance_stack,
    extract_stack_minutiae,
    preprocess_stack,
)
from fpfilters.quality.model import QualityModel
from fpfilters.ridge_field import segment_images
from fpfilters.stack import Stack

METHODS = tuple(FILTERS)
DEFAULT_METHOD, DEFAULT_QAP = "gabor", False
"""DEFAULT_QAP applies without a `model`. benchmarks/qap_search.py finds no parameters of QAP that lower the EER."""


def _check_model(model: Any) -> QualityModel | None:
    if model is not None and not isinstance(model, QualityModel):
        raise TypeError(f"model is {model!r}, but a QualityModel is needed. Read a file with QualityModel.load.")
    return model


def _check_min_score(min_score: Any) -> float:
    return DEFAULT_MIN_SCORE if min_score is None else validation.check_number(min_score, "min_score", 0, 100)


def _check_enhance_options(method: Any, qap: Any, model: Any, output_dpi: Any) -> EnhanceOptions:
    if not isinstance(method, str) or method not in FILTERS:
        raise ValueError(f"method is {method!r}, but one of {', '.join(METHODS)} is needed.")
    use_qap = (DEFAULT_QAP or model is not None) if qap is None else validation.check_bool(qap, "qap")
    return EnhanceOptions(method, use_qap, validation.check_dpi(output_dpi, "output_dpi"))


def enhance(
    image: Any,
    *,
    method: str = DEFAULT_METHOD,
    qap: bool | None = None,
    dpi: float | None = None,
    mask: Any = None,
    model: QualityModel | None = None,
    output_dpi: float | None = None,
    light_ridges: bool | None = None,
    device: str | None = None,
) -> Any:
    """Enhance a fingerprint image by contextual filtering. The output has dark ridges on white.

    Parameters
    ----------
    image : (H, W) or (N, H, W) array, or a list of them
        NumPy, CuPy or torch, of any real dtype. A last axis of 1, 3 or 4 holds color. It is not modified.
    method : {"gabor", "curved-gabor", "stft", "diffusion"}, optional
        The contextual filter. The default is the one to which the minutia confidence is fitted.
    qap : bool, optional
        Whether to assess the print and apply quality-adaptive preprocessing before the filter. By default, only if
        `model` is provided: it takes longer, and does not lower the matching error rate significantly.
    dpi : float, optional
        The resolution of `image`. By default it is estimated from the ridges.
    mask : bool array of the image's shape, or a list of them, optional
        The foreground, which replaces the built-in segmentation. The result is white outside it.
    model : QualityModel, optional
        The quality classes that determine the parameters of `qap`.
    output_dpi : float, optional
        Resample the result to this resolution.
    light_ridges : bool, optional
        Whether `image` shows light ridges on a dark background. By default this is detected from the background, and
        an image without one is taken to have dark ridges. The result always has dark ridges.
    device : {"cpu", "cuda"}, optional
        The compute device. It defaults to the device of `image`, on which the result is always returned.

    Returns
    -------
    enhanced : uint8 array, or a list of them
        Of the same array type as `image`. All 255 if there is no foreground.

    Examples
    --------
    >>> vertical_ridges = np.tile(128 + 8 * np.cos(2 * np.pi * np.arange(128) / 8), (128, 1))
    >>> enhance(vertical_ridges)[64, 64:72:4]
    array([255,   0], dtype=uint8)
    """
    options, model = _check_enhance_options(method, qap, model, output_dpi), _check_model(model)
    batch = Batch(image, dpi=dpi, mask=mask, light_ridges=light_ridges, device=device)
    return batch.compute_images(lambda stack: enhance_stack(stack, model, options))


def extract_minutiae(
    image: Any,
    *,
    min_confidence: float = DEFAULT_MIN_CONFIDENCE,
    method: str = DEFAULT_METHOD,
    qap: bool | None = None,
    dpi: float | None = None,
    mask: Any = None,
    model: QualityModel | None = None,
    light_ridges: bool | None = None,
    device: str | None = None,
) -> Any:
    """Find the ridge endings, bifurcations, cores and deltas of a print. It need not be enhanced first.

    Parameters
    ----------
    min_confidence : float, optional
        Omit minutiae with a lower confidence. The default was chosen by matching on the tuning sets.
    image, method, qap, dpi, mask, model, light_ridges, device
        As for `enhance`. The confidence is calibrated for the default `method` and `qap`.

    Returns
    -------
    minutiae : Minutiae, or a list of them for a batch
        On the host, in pixels of `image`. It is empty if there is no print.

    Examples
    --------
    >>> y, x = np.mgrid[-64:64, -64:64] + 0.5
    >>> ridge_ending = 128 - 100 * np.cos(2 * np.pi * y / 9 + np.arctan2(y, x))
    >>> minutiae = extract_minutiae(ridge_ending, dpi=500)
    >>> len(minutiae), minutiae.type
    (1, array([1]))
    """
    options, model = _check_enhance_options(method, qap, model, None), _check_model(model)
    min_confidence = validation.check_number(min_confidence, "min_confidence", 0, 1)
    batch = Batch(image, dpi=dpi, mask=mask, light_ridges=light_ridges, device=device)
    results = batch.map_stacks(lambda stack: extract_stack_minutiae(stack, model, options, min_confidence))
    return batch.assemble_values(results)


@dataclass(repr=False, eq=False)
class Analysis:
    """The result of `analyze`. Each attribute is computed on first access, and shared stages run once."""

    _batch: Batch
    _pipelines: dict[int, Pipeline]
    _model: QualityModel | None
    _options: EnhanceOptions
    _min_confidence: float
    _min_score: float

    def _map_pipelines(self, stage: Callable[[Pipeline], Any]) -> list[Any]:
        """Only the dry run of `Batch.map_stacks` passes a stack that has no pipeline."""
        return self._batch.map_stacks(
            lambda stack: stage(self._pipelines.get(id(stack)) or Pipeline(stack, self._model))
        )

    @cached_property
    def enhanced(self) -> Any:
        """The result of `enhance`."""
        return self._batch.assemble_images(
            self._map_pipelines(lambda pipeline: pipeline.enhance_images(*self._options))
        )

    @cached_property
    def assessment(self) -> Any:
        """The result of `assess`."""
        return self._batch.assemble_values(
            self._map_pipelines(lambda pipeline: assess_pipeline(pipeline, self._min_score))
        )

    @cached_property
    def fingers(self) -> Any:
        """The result of `split_fingers`."""
        return self._batch.assemble_values(self._map_pipelines(split_pipeline))

    @cached_property
    def minutiae(self) -> Any:
        """The result of `extract_minutiae`."""
        return self._batch.assemble_values(
            self._map_pipelines(lambda pipeline: pipeline.extract_minutiae(self._options, self._min_confidence))
        )

    @cached_property
    def reliability(self) -> Any:
        """For each pixel, the probability that the enhanced ridges there are correct, as float32. 0 outside `mask`."""
        return self._batch.assemble_images(self._map_pipelines(Pipeline.compute_reliability), np.float32)

    def _repr_png_(self) -> bytes | None:
        """Notebooks show the input, the enhanced image, the mask and the minutiae."""
        from fpfilters.analysis_display import render_analysis_png  # It imports Pillow's drawing modules.

        return render_analysis_png(self._pipelines.values(), self._options, self._min_confidence)

    @cached_property
    def mask(self) -> Any:
        """The result of `segment`, or the `mask` argument if one was provided."""
        return self._batch.assemble_images(self._map_pipelines(Pipeline.compute_mask), bool)

    @cached_property
    def orientation(self) -> Any:
        """The result of `ridge_orientation`."""
        return self._batch.assemble_images(self._map_pipelines(Pipeline.compute_orientation), np.float32)

    @cached_property
    def period(self) -> Any:
        """The result of `ridge_period`."""
        return self._batch.assemble_images(self._map_pipelines(Pipeline.compute_period), np.float32)

    @cached_property
    def dpi(self) -> Any:
        """The provided or estimated resolution; a list for a batch."""
        return self._batch.assemble_values([[stack.dpi] * len(stack.indices) for stack in self._batch.stacks])

    @cached_property
    def dpi_source(self) -> Any:
        """The origin of `dpi`: "given", "estimated", or "default" if no ridge period was found and 500 is assumed."""
        return self._batch.assemble_values([[stack.dpi_source] * len(stack.indices) for stack in self._batch.stacks])

    @cached_property
    def light_ridges(self) -> Any:
        """The provided or detected polarity; a list for a batch."""

        def get_polarities(stack: Stack) -> list[bool]:
            if stack.detects_polarity:
                return (to_host(stack.polarity_logits) > 0).tolist()
            return [bool(self._batch.light_ridges)] * len(stack.indices)

        return self._batch.assemble_values(self._batch.map_stacks(get_polarities))


def analyze(
    image: Any,
    *,
    method: str = DEFAULT_METHOD,
    qap: bool | None = None,
    dpi: float | None = None,
    mask: Any = None,
    model: QualityModel | None = None,
    output_dpi: float | None = None,
    light_ridges: bool | None = None,
    device: str | None = None,
    min_confidence: float = DEFAULT_MIN_CONFIDENCE,
    min_score: float | None = None,
) -> Analysis:
    """Compute several results with shared stages: `enhanced`, `assessment`, `mask`, `orientation` and `period`.

    `dpi`, `dpi_source` and `light_ridges` report how the input was interpreted.
    The parameters are those of `enhance`. `output_dpi` applies to `enhanced` alone.
    `minutiae`, `reliability` and `fingers` are also available. `min_confidence` is that of `extract_minutiae`, and
    `min_score` that of `assess`.
    """
    min_score = _check_min_score(min_score)
    min_confidence = validation.check_number(min_confidence, "min_confidence", 0, 1)
    options, model = _check_enhance_options(method, qap, model, output_dpi), _check_model(model)
    batch = Batch(image, dpi=dpi, mask=mask, light_ridges=light_ridges, device=device, copy=True)
    return Analysis(
        batch, {id(stack): Pipeline(stack, model) for stack in batch.stacks}, model, options, min_confidence, min_score
    )


def assess(
    image: Any,
    *,
    min_score: float | None = None,
    dpi: float | None = None,
    model: QualityModel | None = None,
    light_ridges: bool | None = None,
    device: str | None = None,
) -> Any:
    """Score how well a print will match, name its defects, decide whether it is usable, and classify its moisture.

    Parameters
    ----------
    min_score : float, optional
        The lowest usable score, from 0 to 100. The default is 30.
    image, dpi, model, light_ridges, device
        As for `enhance`.

    Returns
    -------
    assessment : Assessment, or a list of them for a batch
        An image of several fingers is unusable, and has the lowest of their scores. See `split_fingers`.

    Examples
    --------
    >>> assess(np.full((300, 300), 255)).reason
    'no print: place a finger flat on the sensor'
    """
    threshold, model = _check_min_score(min_score), _check_model(model)
    batch = Batch(image, dpi=dpi, light_ridges=light_ridges, device=device)
    return batch.assemble_values(batch.map_stacks(lambda stack: assess_stack(stack, model, threshold)))


def split_fingers(
    image: Any, *, dpi: float | None = None, light_ridges: bool | None = None, device: str | None = None
) -> Any:
    """Find each finger of a slap or a card, touching fingers included. The parameters are those of `enhance`.

    Returns
    -------
    fingers : list of Finger, or a list of such lists for a batch
        On the host, from left to right, and row by row on a card. It is empty if there is no print.

    Examples
    --------
    >>> from fpfilters.synthetic import make_print
    >>> slap = np.hstack([make_print(seed=seed).image for seed in range(3)])
    >>> [assess(finger.image).usable for finger in split_fingers(slap)]
    [True, True, True]
    """
    batch = Batch(image, dpi=dpi, light_ridges=light_ridges, device=device)
    return batch.assemble_values(batch.map_stacks(lambda stack: split_pipeline(Pipeline(stack))))


def qap(
    image: Any,
    *,
    dpi: float | None = None,
    radius: float | None = None,
    amount: float | None = None,
    model: QualityModel | None = None,
    light_ridges: bool | None = None,
    device: str | None = None,
) -> Any:
    """Sharma and Dey's quality-adaptive preprocessing: unsharp mask, CLAHE and Gaussian, with no mask.

    Parameters
    ----------
    radius : float, optional
        The unsharp mask's sigma, from 0.1 to 20 pixels at 500 dpi.
    amount : float, optional
        The unsharp mask's gain, from 0 to 20. If `radius` or `amount` is None, the quality class determines it.
    image, dpi, model, light_ridges, device
        As for `enhance`.

    Returns
    -------
    preprocessed : uint8 array of the same array type and size, or a list of them
    """
    model = _check_model(model)
    radius = None if radius is None else validation.check_number(radius, "radius", 0.1, 20)
    amount = None if amount is None else validation.check_number(amount, "amount", 0, 20)

    batch = Batch(image, dpi=dpi, light_ridges=light_ridges, device=device)
    return batch.compute_images(lambda stack: preprocess_stack(stack, model, radius, amount))


def _compute_pixel_map(stage: Callable[[Pipeline], Array], dtype: Any, batch: Batch) -> Any:
    return batch.compute_images(lambda stack: stage(Pipeline(stack)), dtype)


def segment(
    image: Any, *, dpi: float | None = None, light_ridges: bool | None = None, device: str | None = None
) -> Any:
    """Return the foreground mask, as a bool for each pixel.

    The parameters are those of `enhance`. Either polarity works, but distinguishing wet regions from residue
    requires the correct `light_ridges`.
    """
    batch = Batch(image, dpi=dpi, light_ridges=light_ridges, device=device)
    return batch.compute_images(lambda stack: segment_images(stack.resampled, stack.shape), bool)


def ridge_orientation(
    image: Any, *, dpi: float | None = None, light_ridges: bool | None = None, device: str | None = None
) -> Any:
    """Return the ridge direction at each pixel: float32 radians in [0, pi), from x (right) toward y (down).

    The parameters are those of `enhance`; either polarity works. Values in the background are undefined.

    Examples
    --------
    >>> vertical_ridges = np.tile(0.5 + 0.5 * np.cos(2 * np.pi * np.arange(64) / 9), (64, 1))
    >>> round(float(np.degrees(ridge_orientation(vertical_ridges)[32, 32])))
    90
    """
    return _compute_pixel_map(
        Pipeline.compute_orientation, np.float32, Batch(image, dpi=dpi, light_ridges=light_ridges, device=device)
    )


def ridge_period(
    image: Any, *, dpi: float | None = None, light_ridges: bool | None = None, device: str | None = None
) -> Any:
    """Return the ridge period at each pixel, in pixels of `image`, as float32.

    The parameters are those of `enhance`; either polarity works. Values in the background are undefined.
    """
    return _compute_pixel_map(
        Pipeline.compute_period, np.float32, Batch(image, dpi=dpi, light_ridges=light_ridges, device=device)
    )


def quality_features(
    image: Any, *, dpi: float | None = None, light_ridges: bool | None = None, device: str | None = None
) -> Any:
    """Return Sharma and Dey's eleven quality features as a dict of floats; for a batch, a list of them.

    The parameters are those of `enhance`. A feature is NaN if it is undefined, as all are if there is no print.
    """
    batch = Batch(image, dpi=dpi, light_ridges=light_ridges, device=device)
    return batch.assemble_values(batch.map_stacks(compute_stack_features))


def quality_maps(
    image: Any, *, dpi: float | None = None, light_ridges: bool | None = None, device: str | None = None
) -> Any:
    """Return the block maps of the quality features as a dict of arrays; for a batch, a list of them.

    The parameters are those of `enhance`. Blocks start at the top left of the print at 500 dpi. Their side is 16
    pixels, except for "rvu" (32), "gabor_shen" (30) and "gabor" (2). Background is NaN, except in those last two.
    """

    def compute_maps(stack: Stack) -> list[dict[str, Any]]:
        maps = {
            name: stack.placement.export_array(values.copy())
            for name, values in Pipeline(stack).features.compute_maps().items()
        }
        return [{name: values[index] for name, values in maps.items()} for index in range(len(stack.indices))]

    batch = Batch(image, dpi=dpi, light_ridges=light_ridges, device=device)
    return batch.assemble_values(batch.map_stacks(compute_maps))


def warm_up(*, device: str | None = None) -> None:
    """Compile the kernels, or load them from the cache, so that later calls have no compilation latency."""
    ridges = np.tile(np.repeat(np.array([0, 255], np.uint8), 5), (192, 20))
    for method in METHODS:
        enhance(ridges, method=method, qap=True, device=device)
    result = analyze(ridges, dpi=700, mask=ridges >= 0, device=device)
    _ = result.enhanced, result.assessment, result.orientation, result.period, result.minutiae, result.reliability
    quality_features(ridges, dpi=300, device=device)
