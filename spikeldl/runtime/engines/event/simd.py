"""Vectors for numba, so that the kernels need not hope for the auto-vectoriser.

They are LLVM's portable vectors, which it compiles for NEON, AVX2 or AVX-512. Real arithmetic is
never fused or reordered unless `multiply_add` asks for it, so spikes match onnxruntime's exactly.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from spikeldl.runtime.engines.event.cpu import LANES

INT32 = ir.IntType(32)


class Vector(types.Type):
    """`length` int32 or float32 values. One wider than a register is split over several."""

    def __init__(self, element: types.Number, length: int) -> None:
        self.element, self.length = element, length
        self.is_real = element == types.float32
        self.llvm = ir.VectorType(ir.FloatType() if self.is_real else INT32, length)
        self.suffix = f"v{length}{'f' if self.is_real else 'i'}32"
        super().__init__(f"Vector({element}, {length})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Emit a call to the LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def pick(builder: ir.IRBuilder, first: ir.Value, lanes: Any, second: Any = None) -> ir.Value:
    """Emit the vector of the given lanes of `first`, followed by `second`."""
    mask = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second or first, mask)


def spread(builder: ir.IRBuilder, scalar: ir.Value, length: int) -> ir.Value:
    """Emit a vector with `scalar` in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, length), None)
    return pick(builder, builder.insert_element(empty, scalar, INT32(0)), [0] * length)


def read(builder: ir.IRBuilder, pointer: ir.Value, kind: ir.Type) -> ir.Value:
    """Emit an unaligned load of a `kind`."""
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1, typ=kind)


def write(builder: ir.IRBuilder, pointer: ir.Value, value: ir.Value) -> None:
    """Emit an unaligned store."""
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _as_vector(context: Any, builder: Any, value: ir.Value, kind: Any, vector: Vector) -> ir.Value:
    if isinstance(kind, Vector):
        return value
    return spread(builder, context.cast(builder, value, kind, vector.element), vector.length)


def _lanewise(emit: Callable[..., ir.Value], *kinds: Any) -> Any:
    """Type an operation on equal vectors. A scalar among them stands for itself in every lane."""
    vector = next((kind for kind in kinds if isinstance(kind, Vector)), None)
    if vector is None:
        return None

    def generate(context: Any, builder: Any, _: Any, values: Any) -> ir.Value:
        pairs = zip(values, kinds, strict=True)
        return emit(builder, vector, *(_as_vector(context, builder, *p, vector) for p in pairs))

    return vector(*kinds), generate


def _binary(emit: Callable[..., ir.Value]) -> Any:
    return intrinsic(lambda _, left, right: _lanewise(emit, left, right))


def _unary(name: str) -> Any:
    def emit(builder: Any, vector: Vector, value: ir.Value) -> ir.Value:
        return call(builder, f"llvm.{name}.{vector.suffix}", vector.llvm, value)

    return intrinsic(lambda _, value: _lanewise(emit, value))


def _define_operator(function: Any, real: str, whole: str) -> None:
    operation = _binary(lambda b, vector, x, y: getattr(b, real if vector.is_real else whole)(x, y))

    @overload(function)
    def _(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: operation(left, right)
        return None


_define_operator(operator.add, "fadd", "add")
_define_operator(operator.sub, "fsub", "sub")
_define_operator(operator.mul, "fmul", "mul")
_define_operator(operator.truediv, "fdiv", "sdiv")

absolute = _unary("fabs")
nearest = _unary("rint")
larger = _binary(lambda b, _, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
smaller = _binary(lambda b, _, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
at_least = _binary(lambda b, vector, x, y: b.uitofp(b.fcmp_ordered(">=", x, y), vector.llvm))


@intrinsic
def multiply_add(_: Any, factor: Any, other: Any, term: Any) -> Any:
    """factor·other + term, in one instruction where the CPU has it."""

    def emit(builder: Any, vector: Vector, *values: ir.Value) -> ir.Value:
        return call(builder, f"llvm.fmuladd.{vector.suffix}", vector.llvm, *values)

    return _lanewise(emit, factor, other, term)


@_binary
def times_power_of_two(builder: Any, vector: Vector, value: Any, exponent: Any) -> ir.Value:
    """value·2^exponent for whole exponents, where the result is a normal number."""
    whole = ir.VectorType(INT32, vector.length)
    shifted = builder.shl(builder.fptosi(exponent, whole), ir.Constant(whole, [23] * vector.length))
    return builder.bitcast(builder.add(builder.bitcast(value, whole), shifted), vector.llvm)


@intrinsic(prefer_literal=True)
def filled(_: Any, value: Any, length: Any) -> Any:
    """A vector of `length` copies of an integer or a real number."""
    element = types.float32 if isinstance(value, types.Float) else types.int32
    vector = Vector(element, length.literal_value)
    return vector(value, length), lambda c, b, _, values: _as_vector(c, b, values[0], value, vector)


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, index: Any, length: Any) -> Any:
    """Read `length` float32 values, or bytes as real numbers, from pointer[index] on."""
    vector = Vector(types.float32, length.literal_value)

    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        source = builder.gep(values[0], [values[1]])
        if pointer.dtype == types.float32:
            return read(builder, source, vector.llvm)
        small = read(builder, source, ir.VectorType(ir.IntType(8), vector.length))
        return builder.sitofp(builder.zext(small, ir.VectorType(INT32, vector.length)), vector.llvm)

    return vector(pointer, types.intp, length), generate


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Vector) -> Any:
    """Write `vector` from pointer[index] on. As bytes, its values lose their fractions."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        value = values[2]
        if pointer.dtype != types.float32:
            whole = builder.fptosi(value, ir.VectorType(INT32, vector.length))
            value = builder.trunc(whole, ir.VectorType(ir.IntType(8), vector.length))
        write(builder, builder.gep(values[0], [values[1]]), value)

    return types.void(pointer, types.intp, vector), generate


def _lanes_below(builder: Any, count: ir.Value) -> ir.Value:
    lanes = ir.Constant(ir.VectorType(INT32, LANES), list(range(LANES)))
    return builder.icmp_signed("<", lanes, spread(builder, builder.trunc(count, INT32), LANES))


@intrinsic
def load_first(_: Any, pointer: Any, index: Any, count: Any, padding: Any) -> Any:
    """Read a register, but touch only `count` values; `padding` fills the other lanes."""
    vector = Vector(types.float32, LANES)

    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        source = builder.bitcast(builder.gep(values[0], [values[1]]), vector.llvm.as_pointer())
        mask, rest = _lanes_below(builder, values[2]), spread(builder, values[3], LANES)
        name = f"llvm.masked.load.{vector.suffix}.p0"
        return call(builder, name, vector.llvm, source, INT32(4), mask, rest)

    return vector(pointer, types.intp, types.intp, types.float32), generate


@intrinsic
def store_first(_: Any, pointer: Any, index: Any, count: Any, vector: Vector) -> Any:
    """Write only the first `count` lanes of a register."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        target = builder.bitcast(builder.gep(values[0], [values[1]]), vector.llvm.as_pointer())
        name, mask = f"llvm.masked.store.{vector.suffix}.p0", _lanes_below(builder, values[2])
        call(builder, name, ir.VoidType(), values[3], target, INT32(4), mask)

    return types.void(pointer, types.intp, types.intp, vector), generate


@intrinsic
def keep_first(_: Any, vector: Vector, count: Any, padding: Any) -> Any:
    """Replace the lanes from `count` on by `padding`."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        rest = spread(builder, values[2], LANES)
        return builder.select(_lanes_below(builder, values[1]), values[0], rest)

    return vector(vector, types.intp, types.float32), generate


def _reduction(combine: Callable[..., ir.Value]) -> Any:
    def generate(_: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        value, length = values[0], signature.args[0].length
        while (length := length // 2) >= 1:
            halves = (pick(builder, value, range(at, at + length)) for at in (0, length))
            value = combine(builder, *halves)
        return builder.extract_element(value, INT32(0))

    return intrinsic(lambda _, vector: (types.float32(vector), generate))


total = _reduction(lambda b, x, y: b.fadd(x, y))
largest = _reduction(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
    start, base = values[0], signature.args[0]
    if isinstance(base, types.Array):
        start = context.make_array(base)(context, builder, start).data
    moved = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [values[1]])
    return builder.bitcast(moved, context.get_value_type(signature.return_type))


@intrinsic
def pointer_to(_: Any, base: Any, n_bytes: Any, dtype: Any) -> Any:
    """A pointer to `dtype`, `n_bytes` past the start of an array or past another pointer."""
    return types.CPointer(dtype.dtype)(base, types.intp, dtype), _address


@intrinsic
def record_at(_: Any, base: Any, n_bytes: Any, dtype: Any) -> Any:
    """The record of type `dtype` that lies `n_bytes` past the start of `base`."""
    return dtype.dtype(base, types.intp, dtype), _address
