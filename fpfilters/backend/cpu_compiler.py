"""Compile a kernel, or the work queue, to an object file whose functions take and return int64."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import intrinsic

from fpfilters.backend import simd, simd_memory, work_queue  # noqa: F401 (simd_memory registers its primitives)
from fpfilters.backend.cpu_loader import CpuTarget
from fpfilters.backend.launch import ArgumentType, KernelDefinition, Signature
from fpfilters.backend.numba_internals import TypedFunction, build_array, cgutils, make_inline_callee
from fpfilters.backend.simd import FLOAT, INT, LONG
from fpfilters.backend.specialization import specialize_function

# PyArrayObject after the object header: data, nd, dimensions, strides, base, descr, flags. It is part of NumPy's ABI.
_ARRAY_FIELDS = ir.LiteralStructType([LONG, INT, LONG, LONG, LONG, LONG, INT])
_DATA, _DIMENSIONS, _FLAGS = 0, 2, 6
_C_CONTIGUOUS = 1


def _get_word_pointer(builder: ir.IRBuilder, address: ir.Value, index: ir.Value | int) -> ir.Value:
    return builder.gep(builder.inttoptr(address, LONG.as_pointer()), [LONG(index) if isinstance(index, int) else index])


def _define_instruction(result: Any, arg_count: int, emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        words = [context.cast(builder, *pair, types.int64) for pair in zip(
            cgutils.unpack_tuple(builder, args[0], arg_count), signature.args[0], strict=True)]  # fmt: skip
        return emit(builder, *words)

    return intrinsic(lambda _, *args: (result(types.StarArgTuple.from_types(args)), generate))


def _emit_load(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load_atomic(_get_word_pointer(builder, address, index), "acquire", 8, typ=LONG)


def _emit_store(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, value: ir.Value) -> None:
    builder.store_atomic(value, _get_word_pointer(builder, address, index), "release", 8)


def _emit_swap(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, *values: ir.Value) -> ir.Value:
    result = builder.cmpxchg(_get_word_pointer(builder, address, index), *values, "acq_rel", "acquire")
    return builder.extract_value(result, 1)


def _emit_call(builder: ir.IRBuilder, function: ir.Value, *args: ir.Value) -> ir.Value:
    return builder.call(builder.inttoptr(function, ir.FunctionType(LONG, [LONG] * len(args)).as_pointer()), args)


def _emit_pause(builder: ir.IRBuilder) -> None:
    builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(LONG, []), "pause_processor"), [])


_callees: dict[Any, Any] = simd.PRIMITIVES | {
    work_queue.load_word: _define_instruction(types.int64, 2, _emit_load),
    work_queue.store_word: _define_instruction(types.void, 3, _emit_store),
    work_queue.compare_and_swap: _define_instruction(types.boolean, 4, _emit_swap),
    work_queue.call_function: _define_instruction(types.int64, 4, _emit_call),
    work_queue.pause_processor: _define_instruction(types.void, 0, _emit_pause),
}


def _infer_types(function: Callable[..., Any], arg_types: Sequence[Any]) -> TypedFunction:
    return TypedFunction(specialize_function(function, make_inline_callee, _callees), tuple(arg_types))


def _start_function(module: ir.Module, name: str, arg_count: int) -> ir.IRBuilder:
    function = ir.Function(module, ir.FunctionType(LONG, [LONG] * arg_count), name)
    function.attributes.add("nounwind")
    return ir.IRBuilder(function.append_basic_block())


def _get_numba_type(argument: ArgumentType) -> Any:
    element = from_dtype(np.dtype(argument.dtype))
    return types.Array(element, argument.ndim, "C") if argument.ndim else element


def _emit_argument(context: Any, builder: ir.IRBuilder, word: ir.Value, arg_type: Any, target: CpuTarget) -> ir.Value:
    """Decode the argument that the pointer `word` addresses in a stage record."""
    if not isinstance(arg_type, types.Array):
        return builder.load(builder.bitcast(word, FLOAT.as_pointer()) if arg_type == types.float32 else word)
    address = builder.add(builder.load(word), LONG(target.object_header_bytes))
    fields = builder.load(builder.inttoptr(address, _ARRAY_FIELDS.as_pointer()))
    data, dimensions, flags = (builder.extract_value(fields, index) for index in (_DATA, _DIMENSIONS, _FLAGS))
    with builder.if_then(builder.icmp_unsigned("==", builder.and_(flags, INT(_C_CONTIGUOUS)), INT(0)), likely=False):
        builder.ret(LONG(work_queue.LAYOUT_ERROR))
    shape = [builder.load(_get_word_pointer(builder, dimensions, axis)) for axis in range(arg_type.ndim)]
    for size in shape:
        builder.assume(builder.icmp_signed(">=", size, LONG(0)))
    return build_array(context, builder, arg_type, data, shape)


def _emit_run_band(module: ir.Module, body: TypedFunction, lane_count: int, target: CpuTarget) -> None:
    """Define `run_band(record, image, band)`, which calls `body` for each vector of one band."""
    builder = _start_function(module, "run_band", 3)
    record, image, band = builder.function.args
    args = [
        _emit_argument(body.context, builder, _get_word_pointer(builder, record, index), arg_type, target)
        for index, arg_type in enumerate(body.arg_types[3:], work_queue.FIRST_ARGUMENT)
    ]
    plane_count, rows_per_band, row_count, column_count = (
        builder.load(_get_word_pointer(builder, record, index))
        for index in range(work_queue.PLANES_PER_IMAGE, work_queue.FIRST_ARGUMENT)
    )
    first_plane, first_row = builder.mul(image, plane_count), builder.mul(band, rows_per_band)
    end_row = builder.add(first_row, rows_per_band)
    end_row = builder.select(builder.icmp_signed("<", end_row, row_count), end_row, row_count)
    with (
        cgutils.for_range_slice(builder, first_plane, builder.add(first_plane, plane_count), LONG(1)) as (n, _),
        cgutils.for_range_slice(builder, first_row, end_row, LONG(1)) as (y, _),
        cgutils.for_range_slice(builder, LONG(0), column_count, LONG(lane_count)) as (x, _),
    ):
        for index in (n, y, x):
            builder.assume(builder.icmp_signed(">=", index, LONG(0)))
        has_raised, _ = body.emit_checked_call(builder, [n, y, x, *args])
        with builder.if_then(has_raised, likely=False):
            builder.ret(LONG(work_queue.INDEX_ERROR))
    builder.ret(LONG(0))


def _define_pause(module: ir.Module, target: CpuTarget) -> None:
    """Define `pause_processor`, the spin-wait hint of `target`. The typed callees are shared by all targets."""
    builder = _start_function(module, "pause_processor", 0)
    if target.triple.startswith("x86_64"):
        builder.call(ir.Function(module, ir.FunctionType(ir.VoidType(), []), "llvm.x86.sse2.pause"), [])
    builder.ret(LONG(0))


def _emit_work_queue(module: ir.Module) -> list[TypedFunction]:
    functions = []
    for function in (work_queue.run_jobs, work_queue.poll_queue):
        arg_count = function.__code__.co_argcount
        functions.append(_infer_types(function, [types.int64] * arg_count))
        builder = _start_function(module, function.__name__, arg_count)
        builder.ret(functions[-1].emit_checked_call(builder, builder.function.args)[1])
    return functions


def _optimize_and_emit(module: ir.Module, callees: Sequence[TypedFunction], target: CpuTarget) -> bytes:
    """Link `module` with its callees, and optimize the result once. Numba would optimize at every call level."""
    machine, linked = target.create_machine(), llvm.parse_assembly(str(module))
    for callee in callees:
        for callee_module in callee.list_llvm_modules():
            linked.link_in(callee_module)
    linked.triple, linked.data_layout = target.triple, str(machine.target_data)
    for symbol in (*linked.functions, *linked.global_variables):
        if not symbol.is_declaration and symbol.name not in ("run_band", "run_jobs", "poll_queue"):
            symbol.linkage = llvm.Linkage.internal
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.slp_vectorization = False
    pass_builder = llvm.create_pass_builder(machine, options)
    pass_builder.getModulePassManager().run(linked, pass_builder)
    return machine.emit_object(linked)


def compile_kernels(target: CpuTarget, kernels: Sequence[tuple[KernelDefinition, Signature]]) -> bytes:
    """Return the object code of one kernel, or of the work queue if `kernels` is empty."""
    module = ir.Module()
    if not kernels:
        _define_pause(module, target)
        return _optimize_and_emit(module, _emit_work_queue(module), target)
    ((kernel, signature),) = kernels
    body = _infer_types(kernel.body, [types.int64] * 3 + list(map(_get_numba_type, signature)))
    _emit_run_band(module, body, kernel.lane_count, target)
    return _optimize_and_emit(module, [body], target)
