"""CPU implementation of `primitives.py` as LLVM vector operations, which compile to AVX-512, AVX2 or NEON.

The primitives that access memory are in `simd_memory.py`.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from fpfilters.backend import primitives
from fpfilters.backend.numba_internals import Conversion, cgutils
from fpfilters.backend.primitives import LANES

BIT, INT, LONG, FLOAT = ir.IntType(1), ir.IntType(32), ir.IntType(64), ir.FloatType()
LLVM_ELEMENTS = {types.boolean: BIT, types.int32: INT, types.float32: FLOAT}


class VectorType(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"fpfilters.vector({element})")

    def unify(self, context: Any, other: types.Type) -> types.Type | None:
        """Allow a variable to be initialized with a scalar and later be assigned a vector."""
        return (
            VectorType(promote_element_types(self, other)) if isinstance(other, types.Number | types.Boolean) else None
        )

    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if self.unify(context, other) == self else None


BOOL_VECTOR, INT_VECTOR, FLOAT_VECTOR = map(VectorType, LLVM_ELEMENTS)
INDEX = types.int64


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: VectorType) -> None:
        super().__init__(manager, value_type, ir.VectorType(LLVM_ELEMENTS[value_type.element], LANES))


def promote_element_types(*operand_types: types.Type) -> types.Type:
    elements = [getattr(value_type, "element", value_type) for value_type in operand_types]
    if any(isinstance(element, types.Float) for element in elements):
        return types.float32
    return types.int32 if any(isinstance(element, types.Integer) for element in elements) else types.boolean


def has_vector(*operand_types: types.Type) -> bool:
    return any(isinstance(value_type, VectorType) for value_type in operand_types)


class Emitter:
    """An LLVM IR builder with additional vector operations."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.builder = context, builder

    def __getattr__(self, name: str) -> Any:
        return getattr(self.builder, name)

    def select_lanes(self, vector: ir.Value, order: Sequence[int]) -> ir.Value:
        return self.shuffle_vector(vector, vector, ir.VectorType(INT, len(order))(list(order)))

    def splat(self, scalar: ir.Value, width: int = LANES) -> ir.Value:
        single = self.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT(0))
        return self.select_lanes(single, [0] * width)

    def enumerate_lanes(self, x: ir.Value, width: int = LANES) -> ir.Value:
        return self.add(self.splat(self.trunc(x, INT), width), ir.VectorType(INT, width)(list(range(width))))

    def convert(self, vector: ir.Value, element: ir.Type) -> ir.Value:
        """Convert the element type. 1-bit and 8-bit integers are unsigned, and wider ones are signed."""
        if vector.type.element == element:
            return vector
        if vector.type.element == FLOAT:
            vector = self.fptosi(vector, ir.VectorType(INT, LANES))
        vector = (self.sext if vector.type.element.width > 8 else self.zext)(vector, ir.VectorType(INT, LANES))
        return (self.sitofp if element == FLOAT else self.trunc)(vector, ir.VectorType(element, LANES))

    def to_vector(self, value: ir.Value, value_type: types.Type, element: types.Type) -> ir.Value:
        if isinstance(value_type, VectorType):
            return self.convert(value, LLVM_ELEMENTS[element])
        return self.splat(self.context.cast(self.builder, value, value_type, element))

    def compare(self, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
        is_float = getattr(a.type, "element", a.type) == FLOAT
        return (self.fcmp_ordered if is_float else self.icmp_signed)(symbol, a, b)

    def clamp(self, index: ir.Value, size: ir.Value) -> ir.Value:
        last = self.sub(size, LONG(1))
        if isinstance(index.type, ir.VectorType):
            last = self.splat(self.trunc(last, INT))
        index = self.select(self.compare("<", index, last), index, last)
        return self.select(self.compare(">", index, index.type(None)), index, index.type(None))

    def call_intrinsic(self, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.call(cgutils.get_or_insert_function(self.module, signature, f"llvm.{name}"), args)


@lower_cast(types.Number, VectorType)
@lower_cast(types.Boolean, VectorType)
def _lower_broadcast(context: Any, builder: Any, source: Any, target: VectorType, value: ir.Value) -> ir.Value:
    return Emitter(context, builder).to_vector(value, source, target.element)


def _overload_operators(
    functions: Sequence[Any], emit: Callable[..., ir.Value], result: VectorType | None = None
) -> None:
    """Overload binary operators for vectors. Both operands are first promoted to a common element type."""

    def typer(a: Any, b: Any) -> Any:
        return (result or VectorType(promote_element_types(a, b))) if has_vector(a, b) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        emitter = Emitter(context, builder)
        element = types.float32 if result == FLOAT_VECTOR else promote_element_types(*signature.args)
        return emit(emitter, *(emitter.to_vector(*arg, element) for arg in zip(args, signature.args, strict=True)))

    for function in functions:
        type_callable(function)(lambda context: typer)
        for other in (VectorType, types.Number, types.Boolean):
            lower_builtin(function, VectorType, other)(lower)
        for other in (types.Number, types.Boolean):
            lower_builtin(function, other, VectorType)(lower)


def _make_instruction_emitter(name: str) -> Callable[..., ir.Value]:
    def emit(emitter: Emitter, a: ir.Value, b: ir.Value) -> ir.Value:
        if a.type.element == FLOAT:
            return getattr(emitter, "f" + name)(a, b, flags=["contract"])
        return getattr(emitter, name)(a, b)

    return emit


def _make_comparison_emitter(symbol: str) -> Callable[..., ir.Value]:
    return lambda emitter, a, b: emitter.compare(symbol, a, b)


_overload_operators([operator.add, operator.iadd], _make_instruction_emitter("add"))
_overload_operators([operator.sub, operator.isub], _make_instruction_emitter("sub"))
_overload_operators([operator.mul, operator.imul], _make_instruction_emitter("mul"))
_overload_operators([operator.truediv, operator.itruediv], _make_instruction_emitter("div"), FLOAT_VECTOR)
_overload_operators([operator.and_, operator.iand], _make_instruction_emitter("and_"))
_overload_operators([operator.or_, operator.ior], _make_instruction_emitter("or_"))
_overload_operators([operator.lshift], _make_instruction_emitter("shl"))
_overload_operators([operator.rshift], _make_instruction_emitter("ashr"))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _overload_operators([getattr(operator, _name)], _make_comparison_emitter(_symbol), BOOL_VECTOR)


@type_callable(abs)
@type_callable(operator.neg)
def _type_unary(context: Any) -> Any:
    return lambda value: FLOAT_VECTOR if value == FLOAT_VECTOR else None


@lower_builtin(abs, VectorType)
def _lower_abs(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
    return Emitter(context, builder).call_intrinsic(f"fabs.v{LANES}f32", args[0].type, *args)


@lower_builtin(operator.neg, VectorType)
def _lower_negation(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
    return builder.fneg(*args)


PRIMITIVES: dict[Callable[..., Any], Any] = {}


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Register `definition`, in the form of Numba's `intrinsic`, as the primitive of the same name."""
    PRIMITIVES[getattr(primitives, definition.__name__)] = intrinsic(prefer_literal=True)(definition)
    return definition


def bind_emitter(signature: Any, emit: Callable[..., ir.Value | None]) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value | None:
        return emit(Emitter(context, builder), *args)

    return signature, generate


def _define_elementwise(result: types.Type, operands: Sequence[Any], emit: Callable[..., ir.Value]) -> tuple[Any, Any]:
    """Return a scalar if all operands are scalars. `operands` pairs each type with the type that it is cast to."""
    operand_types = [value_type for value_type, _ in operands]

    def emit_on_vectors(emitter: Emitter, *args: ir.Value) -> ir.Value:
        value = emit(emitter, *(emitter.to_vector(arg, *operand) for arg, operand in zip(args, operands, strict=True)))
        return value if has_vector(*operand_types) else emitter.extract_element(value, INT(0))

    return bind_emitter((VectorType(result) if has_vector(*operand_types) else result)(*operand_types), emit_on_vectors)


@primitive
def get_columns(_: Any, x: Any) -> Any:
    return bind_emitter(INT_VECTOR(INDEX), lambda emitter, x: emitter.enumerate_lanes(x))


@primitive
def where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    element = promote_element_types(if_true, if_false)
    operands = [(condition, types.boolean), (if_true, element), (if_false, element)]
    return _define_elementwise(element, operands, lambda emitter, *args: emitter.select(*args))


@primitive
def any_lane(_: Any, condition: Any) -> Any:
    return bind_emitter(
        types.boolean(BOOL_VECTOR),
        lambda emitter, bits: emitter.call_intrinsic(f"vector.reduce.or.v{LANES}i1", BIT, bits),
    )


def _define_extremum(symbol: str, a: Any, b: Any) -> Any:
    element = promote_element_types(a, b)
    return _define_elementwise(
        element, [(a, element), (b, element)], lambda emitter, a, b: emitter.select(emitter.compare(symbol, a, b), a, b)
    )


@primitive
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _define_extremum("<", a, b)


@primitive
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _define_extremum(">", a, b)


@primitive
def sqrt(_: Any, value: Any) -> Any:
    return _define_elementwise(
        types.float32,
        [(value, types.float32)],
        lambda emitter, v: emitter.call_intrinsic(f"sqrt.v{LANES}f32", v.type, v),
    )


@primitive
def to_float32(_: Any, value: Any) -> Any:
    return _define_elementwise(types.float32, [(value, types.float32)], lambda emitter, v: v)


@primitive
def floor_to_int32(_: Any, value: Any) -> Any:
    def emit(emitter: Emitter, floats: ir.Value) -> ir.Value:
        return emitter.convert(emitter.call_intrinsic(f"floor.v{LANES}f32", floats.type, floats), INT)

    return _define_elementwise(types.int32, [(value, types.float32)], emit)
