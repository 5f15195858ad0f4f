"""Partitioning of the input images into stacks, and execution of a function on each stack.

Data flow: `read_inputs` -> `_partition_images` -> `_prepare_stack` -> `_copy_statistics_to_host` ->
`_split_by_resolution` -> the function -> `OutputImages` or `group_by_input`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fpfilters import validation
from fpfilters.backend import Array, all_to_host, get_array_module
from fpfilters.backend.interop import Placement
from fpfilters.backend.kernel import precompile_on_miss
from fpfilters.backend.scheduling import count_stacks, map_stack_tasks, run_pipelined
from fpfilters.imaging import grayscale
from fpfilters.inputs import ImageIndex, InputArray, is_sequence, read_inputs
from fpfilters.output_assembly import OutputImages, group_by_input
from fpfilters.ridges.resolution import REFERENCE_DPI, group_by_resolution, measure_periods
from fpfilters.stack import Stack

DRY_RUN_SHAPE = (1, 64, 64)


class _PreparedStack(NamedTuple):
    """A stack, and the input statistics that the host must read before the pipeline can run."""

    stack: Stack
    value_ranges: Array | None
    """None for uint8 input."""
    periods: Array | None
    """None if `dpi` was provided."""


def _copy_statistics_to_host(prepared: list[_PreparedStack]) -> list[_PreparedStack]:
    """Copy all statistics with one transfer per device, because each transfer synchronizes the stream."""
    host_arrays: dict[int, np.ndarray] = {}
    for placement in {stack.placement for stack, _, _ in prepared}:
        arrays = [
            array for item in prepared if item.stack.placement == placement for array in item[1:] if array is not None
        ]
        with placement.activate():
            host_arrays.update(zip(map(id, arrays), all_to_host(arrays), strict=True))
    return [
        _PreparedStack(stack, host_arrays.get(id(ranges), ranges), host_arrays.get(id(periods), periods))
        for stack, ranges, periods in prepared
    ]


def _partition_images(inputs: Sequence[InputArray]) -> Iterator[list[ImageIndex]]:
    """Yield the indices of images with equal shape, dtype and placement, in groups within the stack size limit."""
    if len(inputs) == 1 == len(inputs[0].images):
        yield [(0, 0)]
        return
    groups: dict[Any, list[ImageIndex]] = defaultdict(list)
    for input_index, source in enumerate(inputs):
        key = source.images.shape[1:], source.images.dtype, source.placement
        groups[key] += [(input_index, image_index) for image_index in range(len(source.images))]
    for (shape, _, placement), indices in groups.items():
        image_count = len(indices)
        stack_count = count_stacks(placement, image_count, shape[0] * shape[1]) if indices else 0
        for index in range(stack_count):
            yield indices[image_count * index // stack_count : image_count * (index + 1) // stack_count]


def _gather_images(get_array: Callable[[int], Any], indices: Sequence[ImageIndex]) -> Array:
    """Return the images at the ascending `indices` as one array: a view if they are consecutive."""
    (first_input, first_image), (last_input, last_image) = indices[0], indices[-1]
    if first_input == last_input and last_image - first_image == len(indices) - 1:
        return get_array(first_input)[first_image : last_image + 1]
    images = [get_array(input_index)[image_index] for input_index, image_index in indices]
    return get_array_module(images[0]).stack(images)


def _take_images(images: Array, positions: list[int]) -> Array:
    """Return `images[positions]` for ascending `positions`, with one copy per run and no upload of an index array."""
    run_starts = [0, *(np.flatnonzero(np.diff(positions) > 1) + 1).tolist(), len(positions)]
    runs = [images[positions[start] : positions[end - 1] + 1] for start, end in pairwise(run_starts)]
    return runs[0] if len(runs) == 1 else get_array_module(images).concatenate(runs)


def _prepare_stack(
    inputs: Sequence[InputArray], indices: list[ImageIndex], dpi: float | None, light_ridges: bool | None, copy: bool
) -> _PreparedStack:
    """Convert the images at `indices` to uint8, invert them if `light_ridges`, and compute their statistics."""
    first_input = inputs[indices[0][0]]
    placement, mask = first_input.placement, None
    with placement.activate():
        images = placement.to_compute_device(_gather_images(lambda index: inputs[index].images, indices))
        images, value_ranges = grayscale.convert_to_gray_levels(images)
        if light_ridges:
            images = 255 - images
        if copy or not images.flags.c_contiguous:
            images = images.copy(order="C")
        if first_input.mask is not None:
            mask = placement.to_compute_device(
                _gather_images(lambda index: inputs[index].mask, indices).copy(order="C")
            )
        stack = Stack(images, dpi or REFERENCE_DPI, placement, indices, mask, detects_polarity=light_ridges is None)
        return _PreparedStack(stack, value_ranges, None if dpi else measure_periods(images))


def _split_by_resolution(stack: Stack, periods: np.ndarray) -> Iterator[Stack]:
    """Yield one stack for each distinct resolution estimate."""
    for (dpi, source), positions in group_by_resolution(periods, stack.shape[0] * stack.shape[1]).items():
        if len(positions) == len(periods):
            yield replace(stack, dpi=dpi, dpi_source=source)
            continue
        with stack.placement.activate():
            pixels, mask = _take_images(stack.pixels, positions), None
            if stack.mask is not None:
                mask = _take_images(stack.mask, positions)
        indices = [stack.indices[position] for position in positions]
        yield replace(stack, pixels=pixels, dpi=dpi, indices=indices, mask=mask, dpi_source=source)


class Batch:
    """The images of one API call, partitioned into `stacks`.

    With `copy`, the stacks share no memory with `image`. The other parameters are those of `fpfilters.enhance`.
    """

    def __init__(
        self,
        image: Any,
        *,
        dpi: float | None = None,
        mask: Any = None,
        light_ridges: bool | None = None,
        device: str | None = None,
        copy: bool = False,
    ) -> None:
        self._dpi = validation.check_dpi(dpi, "dpi")
        self.light_ridges = None if light_ridges is None else validation.check_bool(light_ridges, "light_ridges")
        self._copy = copy
        self._is_sequence = is_sequence(image)
        self._inputs = read_inputs(image, mask, device)
        self._placements = [source.placement for source in self._inputs]

    def _build_stacks(self, partitions: Sequence[list[ImageIndex]]) -> list[Stack]:
        prepared = map_stack_tasks(
            lambda indices: _prepare_stack(self._inputs, indices, self._dpi, self.light_ridges, self._copy),
            partitions,
            self._placements,
        )
        if self._dpi and all(item.value_ranges is None for item in prepared):
            return [item.stack for item in prepared]
        stacks: list[Stack] = []
        for stack, value_ranges, periods in _copy_statistics_to_host(prepared):
            if value_ranges is not None:
                grayscale.check_value_ranges(value_ranges)
            stacks += [stack] if periods is None else _split_by_resolution(stack, periods)
        return stacks

    @cached_property
    def stacks(self) -> list[Stack]:
        return self._build_stacks(list(_partition_images(self._inputs)))

    def _precompile_kernels(self, function: Callable[[Stack], Any]) -> AbstractContextManager[None]:
        def run_on_blank_stack() -> None:
            has_mask = any(source.mask is not None for source in self._inputs)
            images, mask = np.zeros(DRY_RUN_SHAPE, np.uint8), np.ones(DRY_RUN_SHAPE, bool) if has_mask else None
            if self._dpi is None:
                measure_periods(images)
            dpi, placement = self._dpi or REFERENCE_DPI, Placement.from_array(images, None)
            function(Stack(images, dpi, placement, [(0, 0)], mask, detects_polarity=self.light_ridges is None))

        return precompile_on_miss(run_on_blank_stack)

    def map_stacks[Result](self, function: Callable[[Stack], Result]) -> list[Result]:
        """Call `function` on each of `stacks`, with its device and stream active. Host stacks run in parallel."""

        def process_stack(stack: Stack) -> Result:
            with stack.placement.activate():
                return function(stack)

        with self._precompile_kernels(function):
            return map_stack_tasks(process_stack, self.stacks, self._placements)

    def compute_images(self, function: Callable[[Stack], Array], dtype: Any = np.uint8) -> Any:
        """Return `assemble_images(map_stacks(function), dtype)`, without holding all stacks in memory at once."""
        outputs = OutputImages(self._inputs)

        def process_partitions(partitions: Sequence[list[ImageIndex]]) -> None:
            for stack in self._build_stacks(partitions):
                with stack.placement.activate():
                    outputs.write_stack(stack.indices, function(stack))

        with self._precompile_kernels(function):
            run_pipelined(process_partitions, list(_partition_images(self._inputs)), self._placements)
        return self._export_images(outputs, dtype)

    def assemble_images(self, results: Sequence[Array], dtype: Any = np.uint8) -> Any:
        """Convert one (N, H, W) array per stack to the form of `image`. `dtype` applies to empty arrays only."""
        outputs = OutputImages(self._inputs)
        for stack, images in zip(self.stacks, results, strict=True):
            with stack.placement.activate():
                outputs.write_stack(stack.indices, images)
        return self._export_images(outputs, dtype)

    def _export_images(self, outputs: OutputImages, dtype: Any) -> Any:
        arrays = outputs.export_arrays(dtype)
        return arrays if self._is_sequence else arrays[0]

    def assemble_values(self, results: Sequence[Sequence[Any]]) -> Any:
        """Convert one list of per-image values per stack to a value for a single image, and otherwise to lists."""
        outputs = [values if source.batch_shape else values[0] for source, values in self._group_results(results)]
        return outputs if self._is_sequence else outputs[0]

    def assemble_flat_list(self, results: Sequence[Sequence[Any]]) -> list[Any]:
        """Convert one list of per-image values per stack to a single list in input order."""
        return [value for _, values in self._group_results(results) for value in values]

    def _group_results(self, results: Sequence[Any]) -> list[tuple[InputArray, list[Any]]]:
        grouped = group_by_input(self._inputs, [stack.indices for stack in self.stacks], results)
        return list(zip(self._inputs, grouped, strict=True))
