"""Assign the buffers of a trace to offsets in one arena. Buffers with disjoint lifetimes share memory."""

from collections.abc import Callable, Sequence
from typing import Any

from fpfilters.arithmetic import ceil_divide
from fpfilters.backend.launch import Stage
from fpfilters.backend.tracing import TracedArray, TracedBuffer

ALIGNMENT_BYTES = 256


class MemoryPlan:
    """The launches of a traced function, and the arena layout for them.

    The first `zeroed_byte_count` bytes hold the zero-initialized buffers, and must be cleared before each run.
    """

    def __init__(
        self, inputs: Sequence[TracedArray], launches: Sequence[Sequence[Stage]], outputs: Sequence[TracedArray]
    ) -> None:
        self._inputs, self._launches, self._outputs = inputs, launches, outputs
        steps = [inputs, *([arg for _, _, args in stages for arg in args] for stages in launches), outputs]
        buffers_by_step = [[arg.buffer for arg in step if isinstance(arg, TracedArray)] for step in steps]
        last_steps = {buffer: index for index, buffers in enumerate(buffers_by_step) for buffer in buffers}
        self._offsets: dict[TracedBuffer, int] = {}
        self.byte_count = 0
        live = [buffer for buffer in last_steps if buffer.is_zeroed]
        for index, buffer in enumerate(live):
            self._place_buffer(buffer, live[:index])
        self.zeroed_byte_count = self.byte_count
        for index, buffers in enumerate(buffers_by_step):
            live = [buffer for buffer in live if last_steps[buffer] >= index]
            for buffer in buffers:
                if buffer not in self._offsets:
                    self._place_buffer(buffer, live)
                    live.append(buffer)

    def _place_buffer(self, buffer: TracedBuffer, live: Sequence[TracedBuffer]) -> None:
        """Choose the first gap between the `live` buffers that is large enough."""
        offset = 0
        for other in sorted(live, key=self._offsets.__getitem__):
            if offset + buffer.byte_count <= self._offsets[other]:
                break
            offset = ceil_divide(self._offsets[other] + other.byte_count, ALIGNMENT_BYTES) * ALIGNMENT_BYTES
        self._offsets[buffer] = offset
        self.byte_count = max(self.byte_count, offset + buffer.byte_count)

    def bind_arena(self, make_view: Callable[[Any, Any, int], Any]) -> tuple[list[Any], list[list[Stage]], list[Any]]:
        """Return the inputs, launches and outputs with real arrays, from `make_view(shape, dtype, byte_offset)`."""

        def bind(args: Sequence[Any]) -> list[Any]:
            return [
                make_view(arg.shape, arg.dtype, self._offsets[arg.buffer] + arg.byte_offset)
                if isinstance(arg, TracedArray)
                else arg
                for arg in args
            ]

        launches: list[list[Stage]] = [
            [(kernel, grid, bind(args)) for kernel, grid, args in stages] for stages in self._launches
        ]
        return bind(self._inputs), launches, bind(self._outputs)
