"""Conversion of per-stack results to the order, shape, array type and device of the `image` argument."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

from fpfilters.backend import Array, empty
from fpfilters.backend.scheduling import download_to_staging
from fpfilters.inputs import ImageIndex, InputArray


def group_by_input(
    inputs: Sequence[InputArray], stack_indices: Sequence[Sequence[ImageIndex]], stack_results: Sequence[Any]
) -> list[list[Any]]:
    """Reorder `stack_results[stack][position]` to `[input_index][image_index]`."""
    grouped: list[list[Any]] = [[None] * len(source.images) for source in inputs]
    for indices, results in zip(stack_indices, stack_results, strict=True):
        for (input_index, image_index), result in zip(indices, results, strict=True):
            grouped[input_index][image_index] = result
    return grouped


def _split_into_runs(indices: Sequence[ImageIndex]) -> Iterator[tuple[int, int]]:
    """Yield the (start, end) positions of each run of consecutive images of one input."""
    start = 0
    for end in range(1, len(indices) + 1):
        if end == len(indices) or indices[end] != (indices[start][0], indices[start][1] + end - start):
            yield start, end
            start = end


class OutputImages:
    """One output array per input array, which any thread fills with the results of stacks."""

    def __init__(self, inputs: Sequence[InputArray]) -> None:
        self._inputs = inputs
        self._outputs: dict[int, Array] = {}
        self._lock = threading.Lock()

    def write_stack(self, indices: Sequence[ImageIndex], images: Array) -> None:
        """Store the (N, H, W) result `images` of the stack with these `indices`. Its placement must be active."""
        first_input = self._inputs[indices[0][0]]
        source = images if first_input.placement.is_resident else download_to_staging(images)
        for start, end in _split_into_runs(indices):
            input_index, image_index = indices[start]
            if source is images and end - start == len(images) == len(self._inputs[input_index].images):
                self._outputs[input_index] = images
            else:
                self._get_output(input_index, source)[image_index : image_index + end - start] = source[start:end]

    def _get_output(self, input_index: int, like: Array) -> Array:
        shape = (len(self._inputs[input_index].images), *like.shape[1:])
        with self._lock:
            if input_index not in self._outputs:
                self._outputs[input_index] = empty(like, shape, like.dtype)
        if self._outputs[input_index].shape != shape:
            raise ValueError(
                "output_dpi gives different output sizes within one array, because the estimated resolutions differ."
                " Pass dpi, or a list of images."
            )
        return self._outputs[input_index]

    def export_arrays(self, empty_dtype: Any) -> list[Any]:
        """Return the outputs with the batch shape, array type and device of their inputs."""
        arrays = []
        for input_index, source in enumerate(self._inputs):
            with source.placement.activate():
                if (output := self._outputs.get(input_index)) is None:
                    output = empty(source.images, source.images.shape[:3], empty_dtype)
                arrays.append(source.placement.export_array(output.reshape(source.batch_shape + output.shape[1:])))
        return arrays
