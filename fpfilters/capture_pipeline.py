"""The stages of the capture gate for one stack: kernels on its device, and then decisions on the host."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fpfilters.backend import Array, all_to_host, get_array_module, to_host
from fpfilters.capture.assessment import Assessment, PrintSummary, build_assessment, reject_multiple_fingers
from fpfilters.capture.measurements import compute_block_sums, compute_curvature, compute_interior_sums, measure_print
from fpfilters.capture.model import load_model
from fpfilters.capture.overlap import compute_overlap_sums
from fpfilters.capture.seams import BlockMaps
from fpfilters.capture.splitting import Finger, crop_fingers, label_fingers, may_hold_multiple_fingers
from fpfilters.minutiae.extraction import MinutiaeTables, collect_minutiae, compute_tables
from fpfilters.pipeline import Pipeline, replay_stage
from fpfilters.quality.features import FAST_FEATURES, convert_to_dicts
from fpfilters.quality.model import QualityModel
from fpfilters.segmentation.mask import FOREGROUND_THRESHOLD
from fpfilters.stack import Stack


class AssessmentArrays(NamedTuple):
    """The device arrays from which the host assesses a stack."""

    minutiae: MinutiaeTables
    block_maps: BlockMaps
    sums: tuple[Array, Array, Array]
    """The first arguments of `measure_print`."""
    memberships: Array
    feature_arrays: tuple[Array, ...]
    """The arguments of `convert_to_dicts`."""


type ArraySource = Callable[[int], AssessmentArrays]
"""`compute_assessment_arrays`, bound to a pipeline or replayed."""


def compute_assessment_arrays(pipeline: Pipeline, capacity: int) -> AssessmentArrays:
    """`capacity` is that of `compute_tables`."""
    (field, filtered), features = pipeline.filter_score_ridges(), pipeline.features
    curvature = compute_curvature(field)
    return AssessmentArrays(
        compute_tables(pipeline.stack, field, filtered, capacity),
        BlockMaps.from_field(pipeline.field),
        (
            compute_block_sums(field, curvature),
            compute_overlap_sums(field, curvature, load_model().overlap),
            compute_interior_sums(features.block_statistics),
        ),
        pipeline.memberships,
        (features.get_table(FAST_FEATURES + pipeline.model.features), *features.sample_counts),
    )


def summarize_prints(stack: Stack, compute_arrays: ArraySource) -> tuple[list[PrintSummary], BlockMaps]:
    """Return the summary of each image, and the block maps, which stay on the device."""
    downloads = []

    def download_arrays(capacity: int) -> list[Array]:
        """Copy everything in one transfer, and return the tables that `collect_minutiae` checks for overflow."""
        minutiae, maps, sums, memberships, feature_arrays = compute_arrays(capacity)
        arrays = all_to_host([*minutiae, *sums, maps.foreground_probability, memberships, *feature_arrays])
        downloads.append((maps, arrays[len(minutiae) :]))
        return arrays[: len(minutiae)]

    all_minutiae = collect_minutiae(stack, download_arrays, 0.0)
    maps, (block_sums, overlap_sums, interior_sums, probabilities, memberships, *feature_arrays) = downloads[-1]
    summaries = []
    for index, (minutiae, features) in enumerate(zip(all_minutiae, convert_to_dicts(*feature_arrays), strict=True)):
        measurements = measure_print(block_sums[index], overlap_sums[index], interior_sums[index], minutiae)
        summaries.append(PrintSummary(measurements, minutiae, probabilities[index], features, memberships[index]))
    return summaries, maps


def _label_fingers(maps: BlockMaps, index: int) -> Array:
    return label_fingers(BlockMaps(*all_to_host([values[index] for values in maps])), load_model())


def _crop_fingers(pipeline: Pipeline, labels: dict[int, Array]) -> list[list[Finger]]:
    """Return the fingers of each image in `labels`, which maps its index to the result of `label_fingers`."""
    stack, masks = pipeline.stack, pipeline.compute_mask()
    return [
        crop_fingers(to_host(stack.images[index]), to_host(masks[index]), block_map, pipeline.field.shape, stack.dpi)
        for index, block_map in labels.items()
    ]


def split_pipeline(pipeline: Pipeline) -> list[list[Finger]]:
    maps = BlockMaps.from_field(pipeline.field)
    return _crop_fingers(pipeline, {index: _label_fingers(maps, index) for index in range(len(pipeline.stack.indices))})


def _assess_finger(finger: Finger, parent: Pipeline, min_score: float) -> Assessment:
    pixels = get_array_module(parent.stack.pixels).asarray(finger.image[None])
    stack = Stack(pixels, finger.dpi, parent.stack.placement, [(0, 0)])
    (summary,), _ = summarize_prints(stack, partial(compute_assessment_arrays, Pipeline(stack, parent.model)))
    return build_assessment(summary, min_score, load_model())


def _assess_images(pipeline: Pipeline, compute_arrays: ArraySource, min_score: float) -> list[Assessment]:
    summaries, maps = summarize_prints(pipeline.stack, compute_arrays)
    assessments = [build_assessment(summary, min_score, load_model()) for summary in summaries]
    for index, summary in enumerate(summaries):
        is_large = may_hold_multiple_fingers(summary.foreground_probability > FOREGROUND_THRESHOLD)
        if is_large and (labels := _label_fingers(maps, index)).max() > 1:
            (fingers,) = _crop_fingers(pipeline, {index: labels})
            finger_assessments = [_assess_finger(finger, pipeline, min_score) for finger in fingers]
            assessments[index] = reject_multiple_fingers(assessments[index], finger_assessments)
    return assessments


def assess_pipeline(pipeline: Pipeline, min_score: float) -> list[Assessment]:
    return _assess_images(pipeline, partial(compute_assessment_arrays, pipeline), min_score)


def assess_stack(stack: Stack, model: QualityModel | None, min_score: float) -> list[Assessment]:
    """Return `assess_pipeline(Pipeline(stack, model), min_score)`, by replay if the same call was made before."""
    compute_arrays = partial(replay_stage, stack, model, compute_assessment_arrays)
    return _assess_images(Pipeline(stack, model), compute_arrays, min_score)
