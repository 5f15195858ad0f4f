"""Compile the stages of a launch to one CUDA kernel. This needs no GPU."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.core import Program, ProgramOptions
from numba import cuda, from_dtype, types

from fpfilters.backend.cuda_parameters import GEOMETRY_WORDS, MAX_THREADS_PER_BAND
from fpfilters.backend.launch import KernelDefinition, Signature
from fpfilters.backend.numba_internals import compile_without_device, make_array_unpacker

type Kernels = Sequence[tuple[KernelDefinition, Signature]]

_unpack_arrays: Any = None


def _get_parameter_types(signature: Signature) -> Any:
    parameter_types = []
    for dtype, ndim in signature:
        element = from_dtype(np.dtype(dtype))
        parameter_types.append(types.Tuple([types.CPointer(element), *[types.int64] * ndim]) if ndim else element)
    return types.Tuple(parameter_types)


def _get_entry_signature(kernels: Kernels) -> tuple[Any, ...]:
    if len(kernels) == 1:
        return *[types.int64] * 4, _get_parameter_types(kernels[0][1])
    stages = types.Tuple([])
    for _, signature in reversed(kernels):
        stages = types.Tuple([types.UniTuple(types.int64, GEOMETRY_WORDS), _get_parameter_types(signature), stages])
    return types.int64, stages


def compile_ptx(kernels: Kernels, compute_capability: tuple[int, int]) -> tuple[str, str]:
    """Return the entry's name and the PTX. Division and square root use the GPU's approximations, within 2 ulp."""
    global _unpack_arrays
    with compile_without_device(compute_capability):
        from numba.cuda.extending import intrinsic

        from fpfilters.backend.cuda_entry import make_entry

        _unpack_arrays = _unpack_arrays or make_array_unpacker(intrinsic)
        entry = make_entry([kernel.body for kernel, _ in kernels], _unpack_arrays)
        bounds = (MAX_THREADS_PER_BAND, 1) if len(kernels) > 1 else None
        signature = _get_entry_signature(kernels)
        ptx, _ = cuda.compile_ptx(entry, signature, cc=compute_capability, fastmath=True, launch_bounds=bounds)
    (mangled_name,) = re.findall(r"\.entry (\w+)", ptx)
    name = "_".join(["fpfilters", *(kernel.body.__name__.strip("_") for kernel, _ in kernels)])
    return name, ptx.replace(mangled_name, name)


def compile_kernels(target: Any, kernels: Kernels) -> bytes:
    """Return the entry's name, a newline and the cubin for `target`, a `cuda.CudaTarget`.

    Unlike PTX, a cubin loads on a driver that is older than the toolkit, and needs no compilation by the driver.
    """
    name, ptx = compile_ptx(kernels, target.compute_capability)
    options = ProgramOptions(arch="sm_{}{}".format(*target.compute_capability))
    return name.encode() + b"\n" + bytes(Program(ptx, "ptx", options).compile("cubin").code)
