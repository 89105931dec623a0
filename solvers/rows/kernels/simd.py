"""Explicit float32 vectors for numba, whose plain loops do not vectorise across lanes.

A vector's width is the length of a tuple, `lanes`, which numba knows when it compiles. LLVM
lowers the vectors for any CPU. Offsets count elements from an array's start, unchecked. Vectors
take + − * and /, and a number beside a vector stands in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# For numba's `fastmath`: sums may be reordered, so that plain loops vectorise too.
REORDER = {"reassoc", "contract", "nsz"}

_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"float32x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.width))


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """A pointer to array[offset], where those are the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, args, vector), align=4)

    return Vector(len(lanes))(array, types.intp, lanes), generate


@intrinsic
def load_or_one(typing: Any, array: Any, offset: Any) -> Any:
    """One element, or 1 if the array is None; LLVM then drops any product with it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if array == types.none:
            return ir.FloatType()(1)
        return builder.load(_address(context, builder, signature, args, ir.FloatType()))

    return types.float32(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def load_records(typing: Any, records: Any, offset: Any, repeats: Any, lanes: Any) -> Any:
    """A vector for each float32 field of consecutive records, each of which fills `repeats` lanes.

    `repeats` is a power of two below the width. It is known only at run time, so each gets a case.
    """
    n_fields, width = len(records.dtype), len(lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = cgutils.alloca_once(builder, context.get_value_type(signature.return_type))
        for count in (1 << k for k in range(width.bit_length() - 1)):
            with builder.if_then(builder.icmp_signed("==", args[2], args[2].type(count))):
                kind = ir.VectorType(ir.FloatType(), n_fields * width // count)
                loaded = builder.load(_address(context, builder, signature, args, kind), align=4)
                for field in range(n_fields):
                    places = [lane // count * n_fields + field for lane in range(width)]
                    mask = ir.Constant(ir.VectorType(_INT32, width), places)
                    slot = cgutils.gep_inbounds(builder, result, 0, field)
                    builder.store(builder.shuffle_vector(loaded, loaded, mask), slot)
        return builder.load(result)

    vectors = types.UniTuple(Vector(width), n_fields)
    return vectors(records, types.intp, types.intp, lanes), generate


@intrinsic
def add_to_doubles(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add a vector to the elements of a float64 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        doubles = ir.VectorType(ir.DoubleType(), vector.width)
        address = _address(context, builder, signature, args, doubles)
        total = builder.fadd(builder.load(address, align=8), builder.fpext(args[2], doubles))
        builder.store(total, address, align=8)

    return types.void(array, types.intp, vector), generate


def _spread(builder: Any, scalar: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, width), None))


@intrinsic
def splat(typing: Any, scalar: Any, lanes: Any) -> Any:
    """`scalar` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, args[0], len(lanes))

    return Vector(len(lanes))(types.float32, lanes), generate


def _lane_by_lane(build: Callable[..., Any], *operands: Any) -> Any:
    """An intrinsic's signature and code, where `build(builder, *vectors)` gives the result."""
    vector = next(kind for kind in operands if isinstance(kind, Vector))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(operands, args, strict=True)
        return build(
            builder, *(v if k == vector else _spread(builder, v, vector.width) for k, v in pairs)
        )

    return vector(*(vector if kind == vector else types.float32 for kind in operands)), generate


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    def build(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=["contract"])

    @type_callable(symbol)
    def result_type(typing: Any) -> Callable[..., Any]:
        return lambda left, right: next((k for k in (left, right) if isinstance(k, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted, generate_lanes = _lane_by_lane(build, *signature.args)
        pairs = zip(args, signature.args, wanted.args, strict=True)
        return generate_lanes(context, builder, wanted, [context.cast(builder, *p) for p in pairs])

    # Lowered directly: as inlined overloads they would double the kernels' compile time.
    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(symbol, *kinds)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def where_less(typing: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where left < right. A NaN is not less."""

    def build(builder: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), chosen, otherwise)

    return _lane_by_lane(build, left, right, chosen, otherwise)


@intrinsic
def is_zero(typing: Any, vector: Any) -> Any:
    """Whether every lane is zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        differs = builder.fcmp_unordered("!=", args[0], ir.Constant(args[0].type, None))
        mask = builder.bitcast(differs, ir.IntType(vector.width))
        return builder.icmp_unsigned("==", mask, mask.type(0))

    return types.boolean(vector), generate


def _on_bits(instruction: str, operand: int) -> Callable[..., Any]:
    def build(builder: Any, vector: Any) -> Any:
        bits = builder.bitcast(vector, ir.VectorType(_INT32, vector.type.count))
        operands = _spread(builder, _INT32(operand), vector.type.count)
        return builder.bitcast(getattr(builder, instruction)(bits, operands), vector.type)

    return build


@intrinsic
def absolute(typing: Any, vector: Any) -> Any:
    return _lane_by_lane(_on_bits("and_", 0x7FFFFFFF), vector)


@intrinsic
def low_bits_as_exponent(typing: Any, vector: Any) -> Any:
    """2^(k − 127), where k is the integer in each lane's lowest bits."""
    return _lane_by_lane(_on_bits("shl", 23), vector)


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring array[offset] into the cache, unless the array is None."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if array == types.none:
            return
        address = _address(context, builder, signature, args, ir.IntType(8))
        prototype = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        read, keep_close, data_cache = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [address, read, keep_close, data_cache])

    return types.void(array, types.intp), generate
