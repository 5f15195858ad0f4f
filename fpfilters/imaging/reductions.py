"""Sums over planes, in a fixed order that is independent of the device, the thread count and the batch."""

from fpfilters.backend import Array, empty, fuse_launches, kernel, scalar_kernel
from fpfilters.backend.primitives import load, store


@kernel
def _accumulate_columns(n: int, y: int, x: int, planes: Array, output: Array) -> None:
    total = 0.0
    for row in range(planes.shape[1]):
        total += load(planes[n], row, x)
    store(output, n, x, total)


@scalar_kernel
def _accumulate_rows(n: int, y: int, x: int, rows: Array, output: Array) -> None:
    total = 0.0
    for column in range(rows.shape[1]):
        total += rows[n, column]
    output[n] = total


def sum_columns(planes: Array) -> Array:
    """Sum (N, H, W) planes to (N, W) float32."""
    output = empty(planes, (len(planes), planes.shape[2]))
    _accumulate_columns((len(planes), 1, planes.shape[2]), planes, output)
    return output


def sum_planes(planes: Array) -> Array:
    """Sum (..., H, W) planes to (...) float32."""
    with fuse_launches():
        rows = sum_columns(planes.reshape(-1, *planes.shape[-2:]))
        output = empty(planes, (len(rows),))
        _accumulate_rows((len(rows), 1, 1), rows, output)
    return output.reshape(planes.shape[:-2])
