"""Run a training step as a CUDA graph. These networks are small, so launch overhead would otherwise dominate a step."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

_EAGER_CALL_COUNT = 2  # Per input shape. These calls allocate the optimizer state and select the cuDNN algorithms.


class GraphedFunction:
    """Calls `function` on a private stream, by replaying one captured graph per input shape.

    `function` must not synchronize with the host, and must read every value that varies between calls from a tensor.
    """

    def __init__(self, function: Callable[[Tensor], None]) -> None:
        self._function, self._stream = function, torch.cuda.Stream()
        self._call_counts: Counter[torch.Size] = Counter()
        self._graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, argument: Tensor) -> None:
        """Enqueue a call after the work on the current stream. Keep `argument` alive until `join`."""
        shape = argument.shape
        self._call_counts[shape] += 1
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            if self._call_counts[shape] <= _EAGER_CALL_COUNT:
                with torch.backends.cudnn.flags(enabled=True, benchmark=True):
                    self._function(argument)
                return
            if shape not in self._graphs:
                graph, static_argument = torch.cuda.CUDAGraph(), torch.empty_like(argument)
                # "thread_local" lets the data loader's thread allocate pinned memory during the capture.
                with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                    self._function(static_argument)
                self._graphs[shape] = graph, static_argument
            graph, static_argument = self._graphs[shape]
            static_argument.copy_(argument)
            graph.replay()

    def join(self) -> None:
        """Make the current stream wait for the enqueued calls."""
        torch.cuda.current_stream().wait_stream(self._stream)
