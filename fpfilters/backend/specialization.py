"""Specialize a kernel body and its callees for one device, and list what determines their machine code."""

import dis
from collections.abc import Callable, Iterator
from functools import cache
from types import CodeType, FunctionType
from typing import Any

import numpy as np


def _convert_floats_to_float32(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_convert_floats_to_float32, value))
    return np.float32(value) if isinstance(value, float) else value


@cache
def _list_global_names(code: CodeType) -> list[str]:
    return [instruction.argval for instruction in dis.get_instructions(code) if instruction.opname == "LOAD_GLOBAL"]


def _get_referenced_globals(function: Any) -> dict[str, Any]:
    namespace = function.__globals__
    return {name: namespace[name] for name in _list_global_names(function.__code__) if name in namespace}


def specialize_function(function: Any, wrap_callee: Callable[[Any], Any], callees: dict[Any, Any]) -> Any:
    """Return a copy of `function` whose float constants are float32 and whose callees are device functions.

    Numba types `0.5` as float64, which halves the CPU's throughput and costs a GPU far more. `callees` maps Python
    functions to device functions. It initially holds the device's primitives, and memoizes `wrap_callee`.
    """
    namespace = {"__name__": function.__module__, "__builtins__": __builtins__}
    for name, value in _get_referenced_globals(function).items():
        if isinstance(value, FunctionType):
            if value not in callees:
                callees[value] = wrap_callee(specialize_function(value, wrap_callee, callees))
            namespace[name] = callees[value]
        else:
            namespace[name] = _convert_floats_to_float32(value)
    code = function.__code__
    return FunctionType(code.replace(co_consts=_convert_floats_to_float32(code.co_consts)), namespace)


def iterate_cache_key_parts(function: Any) -> Iterator[Any]:
    """Yield the bytecode and the constants of `function` and of all functions that it reaches, in any module."""
    code = function.__code__
    yield code.co_code, code.co_consts, code.co_names
    for value in _get_referenced_globals(function).values():
        if isinstance(value, FunctionType):
            yield from iterate_cache_key_parts(value)
        elif isinstance(value, int | float | tuple):
            yield value
