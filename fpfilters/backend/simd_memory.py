"""CPU implementation of the primitives that access arrays. Only vectors that cross a border take a slow path."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fpfilters.backend.numba_internals import cgutils, emit_index_error, has_bounds_checks, unpack_array
from fpfilters.backend.primitives import LANES
from fpfilters.backend.simd import (
    FLOAT,
    FLOAT_VECTOR,
    INDEX,
    INT,
    INT_VECTOR,
    LONG,
    Emitter,
    VectorType,
    bind_emitter,
    has_vector,
    primitive,
    promote_element_types,
)

OFFSET_RANGE = types.UniTuple(INDEX, 2)


class Plane(NamedTuple):
    data: ir.Value
    height: ir.Value
    width: ir.Value
    element: ir.Type


def _unpack_plane(emitter: Emitter, array_type: types.Array, array: ir.Value) -> Plane:
    return Plane(*unpack_array(emitter.context, emitter.builder, array_type, array))


def _call_subroutine(
    emitter: Emitter, name: str, attribute: str, result: ir.Type, args: Sequence[ir.Value], emit: Callable[..., Any]
) -> ir.Value:
    """Call a function whose body `emit(emitter, *args)` generates once per module, which shortens compilation."""
    if (function := emitter.module.globals.get(name)) is None:
        function = ir.Function(emitter.module, ir.FunctionType(result, [arg.type for arg in args]), name)
        function.linkage = "linkonce_odr"
        function.attributes.add(attribute)
        function.attributes.add("nounwind")
        inner = Emitter(emitter.context, ir.IRBuilder(function.append_basic_block()))
        value = emit(inner, *function.args)
        inner.ret_void() if value is None else inner.ret(value)
    return emitter.call(function, args)


def _is_range_inside(emitter: Emitter, first: ir.Value, count: ir.Value, size: ir.Value) -> ir.Value:
    return emitter.and_(emitter.compare(">=", first, LONG(0)), emitter.compare("<=", first, emitter.sub(size, count)))


def _load_vector(emitter: Emitter, data: ir.Value, offset: ir.Value, vector_type: ir.VectorType) -> ir.Value:
    pointer = emitter.bitcast(emitter.gep(data, [offset]), vector_type.as_pointer())
    return emitter.load(pointer, align=1, typ=vector_type)


def _store_vector(emitter: Emitter, data: ir.Value, offset: ir.Value, values: ir.Value) -> None:
    emitter.store(values, emitter.bitcast(emitter.gep(data, [offset]), values.type.as_pointer()), align=1)


def _get_load_width(lane_offsets: Sequence[int]) -> int:
    """Return the smallest power of two that exceeds all `lane_offsets`."""
    return 1 << max(lane_offsets).bit_length()


def _read_across_border(
    emitter: Emitter, plane: Plane, row: ir.Value, x: ir.Value, valid_width: ir.Value, count: int, nearest: bool
) -> ir.Value:
    """Read `count` elements from column `x` of the row at offset `row`, of which columns < `valid_width` exist."""
    data, height, width, element = plane
    vector_type, start = ir.VectorType(element, count), emitter.add(row, x)
    columns, fill = emitter.enumerate_lanes(x, count), vector_type(None)
    if nearest:
        ends = (
            emitter.load(emitter.gep(data, [emitter.add(row, end)])) for end in (LONG(0), emitter.sub(width, LONG(1)))
        )
        is_left = emitter.compare("<", columns, columns.type(None))
        fill = emitter.select(is_left, *(emitter.splat(end, count) for end in ends))
    is_valid = emitter.icmp_unsigned("<", columns, emitter.splat(emitter.trunc(valid_width, INT), count))

    def load_masked(emitter: Emitter, pointer: ir.Value, is_valid: ir.Value, fill: ir.Value) -> ir.Value:
        name = f"masked.load.v{count}{element.intrinsic_name}.p0"
        return emitter.call_intrinsic(name, vector_type, pointer, INT(1), is_valid, fill)

    operands = emitter.bitcast(emitter.gep(data, [start]), vector_type.as_pointer()), is_valid, fill
    if element in (FLOAT, INT):
        return load_masked(emitter, *operands)
    # AVX2 masks 8-bit and 16-bit elements one by one. It is faster to read into the adjacent row and discard that.
    result = cgutils.alloca_once(emitter.builder, vector_type)
    is_in_plane = _is_range_inside(emitter, start, LONG(count), emitter.mul(height, width))
    with emitter.if_else(is_in_plane, likely=True) as (in_plane, at_corner):
        with in_plane:
            emitter.store(emitter.select(is_valid, _load_vector(emitter, data, start, vector_type), fill), result)
        with at_corner:
            name = f"load_masked.{count}.{element}"
            emitter.store(_call_subroutine(emitter, name, "noinline", vector_type, operands, load_masked), result)
    return emitter.load(result)


def _read_row(emitter: Emitter, plane: Plane, y: ir.Value, x: ir.Value, count: int, nearest: bool) -> ir.Value:
    """Read `count` elements from (y, x), in the plane's element type, with zero or nearest-neighbor padding."""
    vector_type = ir.VectorType(plane.element, count)

    def emit(emitter: Emitter, data: ir.Value, height: ir.Value, width: ir.Value, y: ir.Value, x: ir.Value) -> Any:
        row = emitter.mul(emitter.clamp(y, height), width)
        valid_width = width if nearest else emitter.select(emitter.icmp_unsigned("<", y, height), width, LONG(0))
        with emitter.if_then(_is_range_inside(emitter, x, LONG(count), valid_width), likely=True):
            emitter.ret(_load_vector(emitter, data, emitter.add(row, x), vector_type))
        source = Plane(data, height, width, plane.element)
        return _read_across_border(emitter, source, row, x, valid_width, count, nearest)

    name = f"read_row.{count}.{plane.element}.{nearest}"
    return _call_subroutine(emitter, name, "alwaysinline", vector_type, (*plane[:3], y, x), emit)


def _define_load(plane: types.Array, nearest: bool) -> Any:
    def emit(emitter: Emitter, array: ir.Value, y: ir.Value, x: ir.Value) -> ir.Value:
        return emitter.convert(_read_row(emitter, _unpack_plane(emitter, plane, array), y, x, LANES, nearest), FLOAT)

    return bind_emitter(FLOAT_VECTOR(plane, INDEX, INDEX), emit)


@primitive
def load(_: Any, plane: Any, y: Any, x: Any) -> Any:
    return _define_load(plane, False)


@primitive
def load_nearest(_: Any, plane: Any, y: Any, x: Any) -> Any:
    return _define_load(plane, True)


@primitive
def load_adjacent(_: Any, plane: Any, y: Any, x: Any, factor: Any) -> Any:
    left = [(lane + factor.literal_value // 2) // factor.literal_value for lane in range(LANES)]
    right = [column + 1 for column in left]
    pair_type = types.UniTuple(FLOAT_VECTOR, 2)

    def emit(emitter: Emitter, array: ir.Value, y: ir.Value, x: ir.Value, factor: ir.Value) -> ir.Value:
        first = emitter.sub(emitter.udiv(x, factor), LONG(1))
        values = _read_row(emitter, _unpack_plane(emitter, plane, array), y, first, _get_load_width(right), True)
        pair = [emitter.convert(emitter.select_lanes(values, side), FLOAT) for side in (left, right)]
        return emitter.context.make_tuple(emitter.builder, pair_type, pair)

    # Numba looks the code generator up by signature, so the literal `factor` must be part of it.
    return bind_emitter(pair_type(plane, INDEX, INDEX, factor), emit)


class NeighborhoodType(types.Type):
    """Points into the plane or, near a border, into a padded copy on the stack."""

    def __init__(self, dtype: types.Type, lane_offsets: Sequence[int]) -> None:
        self.dtype, self.lane_offsets = dtype, lane_offsets
        super().__init__(f"fpfilters.neighborhood({dtype}, {lane_offsets})")


@register_model(NeighborhoodType)
class NeighborhoodModel(models.StructModel):
    def __init__(self, manager: Any, value_type: NeighborhoodType) -> None:
        center = types.CPointer(value_type.dtype)
        fields = {"center": center, "stride": INDEX, "rows": OFFSET_RANGE, "columns": OFFSET_RANGE}
        super().__init__(manager, value_type, list(fields.items()))


def _copy_padded(emitter: Emitter, plane: Plane, nearest: bool, *window: ir.Value) -> None:
    """Copy the `window` (top, left, height, stride, destination) of `plane`. `stride` is a multiple of LANES."""

    def emit(emitter: Emitter, *args: ir.Value) -> None:
        source, (top, left, height, stride, copy) = Plane(*args[:3], plane.element), args[3:]  # type: ignore[call-arg]
        with (
            cgutils.for_range_slice(emitter.builder, LONG(0), stride, LONG(LANES)) as (column, _),
            cgutils.for_range_slice(emitter.builder, LONG(0), height, LONG(1)) as (row, _),
        ):
            values = _read_row(emitter, source, emitter.add(top, row), emitter.add(left, column), LANES, nearest)
            _store_vector(emitter, copy, emitter.add(emitter.mul(row, stride), column), values)

    name = f"copy_padded.{plane.element}.{nearest}"
    _call_subroutine(emitter, name, "noinline", ir.VoidType(), (*plane[:3], *window), emit)


def _define_neighborhood(plane: types.Array, border: Any, *literals: Any, step: int = 1, factor: int = 1) -> Any:
    value_type = NeighborhoodType(plane.dtype, [lane * step // factor for lane in range(LANES)])

    def emit(emitter: Emitter, array: Any, y: Any, x: Any, rows: Any, columns: Any, *_: Any) -> ir.Value:
        source, x = _unpack_plane(emitter, plane, array), emitter.udiv(emitter.mul(x, LONG(step)), LONG(factor))
        (min_dy, max_dy), (min_dx, max_dx) = (cgutils.unpack_tuple(emitter.builder, each) for each in (rows, columns))
        top, height = emitter.add(y, min_dy), emitter.add(emitter.sub(max_dy, min_dy), LONG(1))
        left = emitter.add(x, min_dx)
        width = emitter.add(emitter.sub(max_dx, min_dx), LONG(_get_load_width(value_type.lane_offsets)))
        center, stride = (cgutils.alloca_once(emitter.builder, each) for each in (source.data.type, LONG))
        is_inside = emitter.and_(
            _is_range_inside(emitter, top, height, source.height), _is_range_inside(emitter, left, width, source.width)
        )
        with emitter.if_else(is_inside, likely=True) as (inside, at_border):
            with inside:
                emitter.store(emitter.gep(source.data, [emitter.add(emitter.mul(y, source.width), x)]), center)
                emitter.store(source.width, stride)
            with at_border:
                copy_stride = emitter.and_(emitter.add(width, LONG(LANES - 1)), LONG(-LANES))
                copy = emitter.alloca(source.element, emitter.mul(height, copy_stride))
                copy.align = 32
                _copy_padded(emitter, source, bool(border.literal_value), top, left, height, copy_stride, copy)
                origin = emitter.neg(emitter.add(emitter.mul(min_dy, copy_stride), min_dx))
                emitter.store(emitter.gep(copy, [origin]), center)
                emitter.store(copy_stride, stride)
        return cgutils.make_anonymous_struct(
            emitter.builder, [emitter.load(center), emitter.load(stride), rows, columns]
        )

    return bind_emitter(value_type(plane, INDEX, INDEX, OFFSET_RANGE, OFFSET_RANGE, border, *literals), emit)


@primitive
def get_neighborhood(_: Any, plane: Any, y: Any, x: Any, rows: Any, columns: Any, border: Any) -> Any:
    return _define_neighborhood(plane, border)


@primitive
def get_strided_neighborhood(
    _: Any, plane: Any, y: Any, x: Any, rows: Any, columns: Any, border: Any, step: Any
) -> Any:
    return _define_neighborhood(plane, border, step, step=step.literal_value)


@primitive
def get_repeated_neighborhood(
    _: Any, plane: Any, y: Any, x: Any, rows: Any, columns: Any, border: Any, factor: Any
) -> Any:
    return _define_neighborhood(plane, border, factor, factor=factor.literal_value)


@primitive
def load_offset(_: Any, neighborhood: Any, dy: Any, dx: Any) -> Any:
    def emit(emitter: Emitter, value: ir.Value, dy: ir.Value, dx: ir.Value) -> ir.Value:
        center, stride, rows, columns = cgutils.unpack_tuple(emitter.builder, value, 4)
        if has_bounds_checks():
            for offset, offset_range in ((dy, rows), (dx, columns)):
                low, high = cgutils.unpack_tuple(emitter.builder, offset_range)
                with emitter.if_then(
                    emitter.or_(emitter.compare("<", offset, low), emitter.compare(">", offset, high))
                ):
                    emit_index_error(emitter.context, emitter.builder)
        element = emitter.context.get_data_type(neighborhood.dtype)
        vector_type = ir.VectorType(element, _get_load_width(neighborhood.lane_offsets))
        values = _load_vector(emitter, center, emitter.add(emitter.mul(dy, stride), dx), vector_type)
        return emitter.convert(emitter.select_lanes(values, neighborhood.lane_offsets), FLOAT)

    return bind_emitter(FLOAT_VECTOR(neighborhood, INDEX, INDEX), emit)


class _VolatileLoad(ir.LoadInstr):
    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("load", "load volatile", 1)


def _iterate_lanes(emitter: Emitter, vector: ir.Value) -> Iterator[ir.Value]:
    """Yield the lanes of an int32 vector. A store and scalar loads are faster than extracting each lane."""
    spill = cgutils.alloca_once(emitter.builder, vector.type)
    emitter.store(vector, spill)
    first = emitter.bitcast(spill, INT.as_pointer())
    for lane in range(LANES):
        value = emitter.load(emitter.gep(first, [INT(lane)]))
        value.__class__ = _VolatileLoad  # llvmlite has no flag for volatile loads.
        yield value


def _gather_elements(emitter: Emitter, data: ir.Value, element: ir.Type, offsets: ir.Value) -> ir.Value:
    # Scalar loads are as fast as the gather instruction on AMD, and on Intel since the Downfall microcode update.
    values = ir.VectorType(element, LANES)(None)
    for lane, offset in enumerate(_iterate_lanes(emitter, offsets)):
        values = emitter.insert_element(values, emitter.load(emitter.gep(data, [offset])), INT(lane))
    return values


@primitive
def gather(_: Any, plane: Any, y: Any, x: Any) -> Any:
    def emit(emitter: Emitter, array: ir.Value, rows: ir.Value, columns: ir.Value) -> ir.Value:
        data, height, width, element = _unpack_plane(emitter, plane, array)
        rows = emitter.clamp(emitter.to_vector(rows, y, types.int32), height)
        offsets = emitter.add(
            emitter.mul(rows, emitter.splat(emitter.trunc(width, INT))), emitter.clamp(columns, width)
        )
        return emitter.convert(_gather_elements(emitter, data, element, offsets), FLOAT)

    return bind_emitter(FLOAT_VECTOR(plane, y, INT_VECTOR), emit)


@primitive
def lookup(_: Any, table: Any, index: Any) -> Any:
    def emit(emitter: Emitter, array: ir.Value, index: ir.Value) -> ir.Value:
        data, size, element = unpack_array(emitter.context, emitter.builder, table, array)
        return _gather_elements(emitter, data, element, emitter.clamp(index, size))

    return bind_emitter(VectorType(table.dtype)(table, INT_VECTOR), emit)


def _store_partial(emitter: Emitter, target: ir.Value, values: ir.Value, x: ir.Value, width: ir.Value) -> None:
    """Store the lanes whose column is in [0, width), in runs of 8, 4, 2 and 1. AMD's masked store is slower."""
    first, end = (emitter.clamp(emitter.sub(edge, x), LONG(LANES + 1)) for edge in (LONG(0), width))
    spill = cgutils.alloca_once(emitter.builder, values.type)
    emitter.store(values, spill)
    lanes, count = emitter.bitcast(spill, values.type.element.as_pointer()), emitter.sub(end, first)
    for size in (1 << bit for bit in range(LANES.bit_length() - 1)):
        with emitter.if_then(emitter.compare("!=", emitter.and_(count, LONG(size)), LONG(0))):
            lane = emitter.add(first, emitter.and_(count, LONG(-2 * size)))
            run = _load_vector(emitter, lanes, lane, ir.VectorType(values.type.element, size))
            _store_vector(emitter, target, lane, run)


def _write_row(emitter: Emitter, data: Any, height: Any, width: Any, y: Any, x: Any, values: Any) -> None:
    with emitter.if_then(emitter.icmp_unsigned("<", y, height), likely=True):
        start = emitter.add(emitter.mul(y, width), x)
        with emitter.if_else(_is_range_inside(emitter, x, LONG(LANES), width), likely=True) as (inside, at_border):
            with inside:
                _store_vector(emitter, data, start, values)
            with at_border:
                name, args = f"store_partial.{values.type.element}", (emitter.gep(data, [start]), values, x, width)
                _call_subroutine(emitter, name, "noinline", ir.VoidType(), args, _store_partial)


@primitive
def store(_: Any, plane: Any, y: Any, x: Any, value: Any) -> Any:
    def emit(emitter: Emitter, array: ir.Value, y: ir.Value, x: ir.Value, vector: ir.Value) -> None:
        data, height, width, element = _unpack_plane(emitter, plane, array)
        values = emitter.convert(emitter.to_vector(vector, value, promote_element_types(value)), element)
        args = data, height, width, y, x, values
        _call_subroutine(emitter, f"write_row.{element}", "alwaysinline", ir.VoidType(), args, _write_row)

    return bind_emitter(types.void(plane, INDEX, INDEX, value), emit)


@primitive
def scatter_add(_: Any, counts: Any, index: Any, amount: Any) -> Any:
    def emit(emitter: Emitter, array: ir.Value, indices: ir.Value, amounts: ir.Value) -> None:
        data, size, _ = unpack_array(emitter.context, emitter.builder, counts, array)
        if isinstance(index, VectorType):
            increments: Iterable[ir.Value]
            if has_vector(amount):
                increments = _iterate_lanes(emitter, emitter.to_vector(amounts, amount, types.int32))
            else:
                increments = [emitter.context.cast(emitter.builder, amounts, amount, types.int32)] * LANES
            updates: Iterable[Any] = zip(_iterate_lanes(emitter, emitter.clamp(indices, size)), increments, strict=True)
        else:
            amounts = emitter.to_vector(amounts, amount, types.int32)
            total = emitter.call_intrinsic(f"vector.reduce.add.v{LANES}i32", INT, amounts)
            updates = [(emitter.clamp(emitter.context.cast(emitter.builder, indices, index, INDEX), size), total)]
        for offset, increment in updates:
            entry = emitter.gep(data, [offset])
            emitter.store(emitter.add(emitter.load(entry), increment), entry)

    return bind_emitter(types.void(counts, index, amount), emit)
