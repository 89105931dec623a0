"""Explicit float32 vectors for numba, whose plain loops do not vectorise across lanes.

A vector's width is the length of a tuple, `lanes`, which numba knows when it compiles. LLVM
lowers the vectors for any CPU. Offsets count elements from an array's start, unchecked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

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
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def splat(typing: Any, scalar: Any, lanes: Any) -> Any:
    """`scalar` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        first = builder.insert_element(empty, args[0], _INT32(0))
        zeros = ir.Constant(ir.VectorType(_INT32, len(lanes)), None)
        return builder.shuffle_vector(first, empty, zeros)

    return Vector(len(lanes))(types.float32, lanes), generate


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[0], args[1], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return addend(left, right, addend), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring array[offset] into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        prototype = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        read, keep_close, data_cache = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [address, read, keep_close, data_cache])

    return types.void(array, types.intp), generate
