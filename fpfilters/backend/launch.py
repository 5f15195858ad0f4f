"""Device-independent description of a kernel launch."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

type Grid = tuple[int, ...]
"""(plane count, row count, column count)."""


class KernelDefinition:
    """A kernel's `body(n, y, x, *args)`, and the number of adjacent columns that one CPU call of it computes."""

    def __init__(self, body: Callable[..., None], lane_count: int) -> None:
        self.body, self.lane_count = body, lane_count
        self.__module__ = body.__module__

    def __reduce__(self) -> str:
        """Pickle by reference, like a function."""
        return self.body.__qualname__


type Stage = tuple[KernelDefinition, Grid, Sequence[Any]]
"""One kernel with its grid and arguments. A launch is a sequence of one or more stages."""


class ArgumentType(NamedTuple):
    """A dtype name and a dimension count, which is 0 for a scalar."""

    dtype: str
    ndim: int


type Signature = tuple[ArgumentType, ...]


def get_signature(args: Sequence[Any]) -> Signature:
    """Return the types that a kernel is compiled for. Float scalars become float32, and other scalars int64."""
    return tuple(
        ArgumentType(arg.dtype.name, arg.ndim)
        if getattr(arg, "ndim", 0)
        else ArgumentType("float32" if isinstance(arg, float | np.floating) else "int64", 0)
        for arg in args
    )


@lru_cache(maxsize=256)
def split_into_bands(grids: tuple[Grid, ...]) -> tuple[int, int, tuple[list[int], list[int]]]:
    """Partition the grids of a fused launch, each given as (plane count, row count), into horizontal bands.

    Returns the image count, the band count per image, and the stages' planes per image and grid rows per band. A band
    is one row of the coarsest grid. The row counts of the other grids are power-of-two multiples of it, except that
    the last band may be partial.
    """
    plane_counts, row_counts = zip(*grids, strict=True)
    image_count, band_count = math.gcd(*plane_counts), min(row_counts)
    planes_per_image = [plane_count // image_count for plane_count in plane_counts]
    rows_per_band = [1 << ((row_count - 1) // band_count).bit_length() for row_count in row_counts]
    return image_count, band_count, (planes_per_image, rows_per_band)
