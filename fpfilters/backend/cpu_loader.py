"""Link compiled CPU code into the process. With a warm cache, Numba is not imported."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding as llvm

from fpfilters.backend import compilation
from fpfilters.backend.compilation import CompileRequest
from fpfilters.backend.launch import Stage, get_signature


class CpuTarget(NamedTuple):
    """All that object code depends on, apart from the kernel's source."""

    triple: str
    cpu_name: str
    cpu_features: str
    has_bounds_checks: bool
    object_header_bytes: int
    """Size of CPython's object header, which precedes the fields of a NumPy array."""
    versions: tuple[str, str | None]

    def create_machine(self) -> llvm.TargetMachine:
        target = llvm.Target.from_triple(self.triple)
        relocation = "static" if target.name.startswith("x86") else "default"
        return target.create_target_machine(self.cpu_name, self.cpu_features, 3, relocation, jit=True)


@cache
def get_host_target() -> CpuTarget:
    """Return the target of this process. Numba's variables for the CPU model and for bounds checks apply."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu_name = os.environ.get("NUMBA_CPU_NAME")
    return CpuTarget(
        llvm.get_process_triple(),
        cpu_name or llvm.get_host_cpu_name(),
        os.environ.get("NUMBA_CPU_FEATURES", "" if cpu_name else llvm.get_host_cpu_features().flatten()),
        os.environ.get("NUMBA_BOUNDSCHECK") == "1",
        object.__basicsize__,
        (llvmlite.__version__, sys.implementation.cache_tag),
    )


def make_request(*kernels: Any) -> CompileRequest:
    return CompileRequest("fpfilters.backend.cpu_compiler", get_host_target(), kernels)


def make_requests(stages: Sequence[Stage]) -> list[CompileRequest]:
    """Return one request per stage, preceded by the request without kernels, which stands for the work queue."""
    return [make_request(), *(make_request((kernel, get_signature(args))) for kernel, _, args in stages)]


@cache
def _load_object_code(request: CompileRequest) -> llvm.ExecutionEngine:
    """Link the code into this process. The engine owns the executable memory, so it is never released."""
    code = compilation.get_code(request, make_requests)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), request.target.create_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def get_function_address(request: CompileRequest, name: str) -> int:
    with compilation.lock:
        return _load_object_code(request).get_function_address(name)


@cache
def load_work_queue() -> tuple[Callable[[int, bytes, int], int], Callable[..., int]]:
    """Return `run_jobs` and `poll_queue`. Calls through ctypes release the GIL."""
    word, request = ctypes.c_int64, make_request()
    return (
        ctypes.CFUNCTYPE(word, word, ctypes.c_char_p, word)(get_function_address(request, "run_jobs")),
        ctypes.CFUNCTYPE(word, word, word, word, word)(get_function_address(request, "poll_queue")),
    )
