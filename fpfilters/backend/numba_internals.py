"""All uses of Numba's private API. `setup.cfg` bounds the versions of Numba and numba-cuda for this module's sake.

It is imported only to compile, so code that is already cached runs even if one of these names has changed.
"""

import importlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import bytecode, cgutils, compiler, config, cpu, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typeconv import Conversion
from numba.extending import intrinsic

__all__ = ["Conversion", "cgutils"]

# Numba's default pipeline, without the passes for closures, with-blocks, array expressions and parallel loops.
_TYPING_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
)
_LOWERING_PASSES = (typed_passes.PreLowerStripPhis, typed_passes.IRLegalization, typed_passes.NativeLowering)


class _UnoptimizedLibrary(JITCodeLibrary):
    """Collects LLVM modules, without optimizing them or generating machine code."""

    def add_llvm_module(self, module: llvm.ModuleRef) -> None:
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True


class TypedFunction:
    """A Python function after type inference for the CPU. It is lowered to LLVM IR only if it is called."""

    def __init__(self, function: Callable[..., Any], arg_types: tuple[Any, ...]) -> None:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
        flags.nrt, flags.boundscheck = False, has_bounds_checks()
        flags.error_model, flags.fastmath = "numpy", cpu.FastMathOptions({"contract"})
        contexts = cpu_target.typing_context, cpu_target.target_context
        with global_compiler_lock:
            self._state = compiler.CompilerBase(*contexts, None, arg_types, None, flags, {}).state
        self._state.func_id = bytecode.FunctionIdentity.from_function(function)
        self._state.lifted, self._state.lifted_from = (), None
        untyped_passes.ExtractByteCode().run_pass(self._state)
        self._run_passes(_TYPING_PASSES)
        self.arg_types, self.return_type, self.context = arg_types, self._state.return_type, self._state.targetctx

    def _run_passes(self, passes: Sequence[Any]) -> None:
        manager = PassManager("fpfilters")
        for compiler_pass in passes:
            manager.add_pass(compiler_pass)
        manager.finalize()
        with global_compiler_lock, ConfigStack().enter(self._state.flags.copy()):
            manager.run(self._state)

    @cached_property
    def _library(self) -> _UnoptimizedLibrary:
        self._state.library = _UnoptimizedLibrary(self.context.codegen(), self._state.func_id.func_qualname)
        self._run_passes(_LOWERING_PASSES)
        return self._state.library

    def emit_call(self, context: Any, builder: ir.IRBuilder, args: Sequence[ir.Value]) -> ir.Value:
        """Emit a call from a function that Numba is lowering. An exception propagates to its caller."""
        context.add_linking_libs([self._library])
        return context.call_internal(builder, self._state.cr.fndesc, self.return_type(*self.arg_types), args)

    def emit_checked_call(self, builder: ir.IRBuilder, args: Sequence[ir.Value]) -> tuple[ir.Value, ir.Value]:
        """Emit a call from a C function. Returns whether it raised, and its result."""
        _ = self._library
        signature = self.return_type(*self.arg_types)
        status, result = self.context.call_internal_no_propagate(builder, self._state.cr.fndesc, signature, args)
        return status.is_error, result

    def list_llvm_modules(self) -> list[llvm.ModuleRef]:
        """Return copies of the modules of this function and of all that it calls."""
        libraries, modules = [self._library], []
        for library in libraries:
            if isinstance(library, _UnoptimizedLibrary):
                libraries += [each for each in dict.fromkeys(library._linking_libraries) if each not in libraries]
            modules.append(library._get_module_for_linking().clone())
        return modules


def make_inline_callee(function: Callable[..., Any]) -> Any:
    """Return `function` as an intrinsic that is typed per signature, and always inlined."""
    infer_types = cache(lambda arg_types: TypedFunction(function, arg_types))

    def define_call(_: Any, *args: Any) -> Any:
        callee = infer_types(tuple(map(types.unliteral, args)))

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            return callee.emit_call(context, builder, cgutils.unpack_tuple(builder, values[0], len(args)))

        return callee.return_type(types.StarArgTuple.from_types(callee.arg_types)), generate

    define_call.__name__ = function.__name__
    return intrinsic(define_call)


def has_bounds_checks() -> bool:
    return bool(config.BOUNDSCHECK)


def emit_index_error(context: Any, builder: ir.IRBuilder) -> None:
    context.call_conv.return_user_exc(builder, IndexError, ())


def build_array(context: Any, builder: ir.IRBuilder, array_type: Any, address: ir.Value, shape: Any) -> ir.Value:
    """Return Numba's structure for the C-contiguous array at `address`, with the int64 sizes `shape`."""
    array = context.make_array(array_type)(context, builder)
    strides = [ir.IntType(64)(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))]
    for size in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    is_pointer = isinstance(address.type, ir.PointerType)
    data = (builder.bitcast if is_pointer else builder.inttoptr)(address, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def unpack_array(context: Any, builder: ir.IRBuilder, array_type: Any, array: ir.Value) -> list[Any]:
    """Return an array's data pointer, each of its sizes, and the LLVM type of its elements."""
    fields = context.make_array(array_type)(context, builder, array)
    return [fields.data, *cgutils.unpack_tuple(builder, fields.shape), context.get_data_type(array_type.dtype)]


def make_array_unpacker(target_intrinsic: Callable[..., Any]) -> Any:
    """Return the intrinsic `unpack(arguments)`, which replaces each (pointer, *sizes) in a tuple by an array.

    As a kernel parameter, Numba's own array structure takes 5 + 2 * ndim words. The sizes are below 2 ** 31.
    """

    def get_unpacked_type(packed: Any) -> Any:
        is_array = isinstance(packed, types.BaseTuple)
        return types.Array(packed[0].dtype, len(packed) - 1, "C") if is_array else packed

    def unpack(_: Any, arguments: Any) -> Any:
        result_type = types.Tuple([get_unpacked_type(packed) for packed in arguments])

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            values = cgutils.unpack_tuple(builder, args[0], len(arguments))
            for index, value_type in enumerate(result_type):
                if isinstance(value_type, types.Array):
                    pointer, *sizes = cgutils.unpack_tuple(builder, values[index], value_type.ndim + 1)
                    shape = [builder.and_(size, size.type(2**31 - 1)) for size in sizes]
                    values[index] = build_array(context, builder, value_type, pointer, shape)
            return context.make_tuple(builder, result_type, values)

        return result_type(arguments), generate

    return target_intrinsic(unpack)


@contextmanager
def compile_without_device(compute_capability: tuple[int, int]) -> Iterator[None]:
    """Let numba-cuda compile for `compute_capability` without a CUDA context."""
    if not hasattr(np, "row_stack"):  # numba-cuda 0.30 overloads this function, which NumPy 2.5 has removed.
        with mock.patch.object(np, "row_stack", np.vstack, create=True), warnings.catch_warnings(action="ignore"):
            importlib.import_module("numba.cuda.np.arrayobj")
    # Typing a call to a device function queries the current device, even if `cc` is passed to the compiler.
    device = SimpleNamespace(compute_capability=compute_capability)
    with global_compiler_lock, mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        yield
