"""The only package that distinguishes between the CPU and CUDA."""

from fpfilters.backend.arrays import Array, Table, all_to_host, empty, get_array_module, to_host, zeros
from fpfilters.backend.kernel import fuse_launches, kernel, scalar_kernel
from fpfilters.backend.thread_pool import set_threads

__all__ = [
    "Array",
    "Table",
    "all_to_host",
    "empty",
    "fuse_launches",
    "get_array_module",
    "kernel",
    "scalar_kernel",
    "set_threads",
    "to_host",
    "zeros",
]
