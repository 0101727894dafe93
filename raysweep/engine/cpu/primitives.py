"""What the kernels need and Numba lacks: bf16, vectors that stay in registers, and a vectorizable exp.

An intrinsic is called without its first argument. It gets the types of the others, and returns its signature
and a function that writes its LLVM instructions.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from raysweep.engine.cpu.jit import helper

intrinsic: Any = extending.intrinsic  # its annotations count the first argument

_FLOAT, _BITS, _HALF = ir.FloatType(), ir.IntType(32), ir.IntType(16)
_FLAGS = ("reassoc", "contract", "nsz")


class Vector(types.Type):
    """Some fp32 numbers. Numba would not vectorize a loop as short as an attention head."""

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"Vector({size})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.size))


def _shaped(element: Any, like: Any) -> Any:
    return ir.VectorType(element, like.type.count) if isinstance(like.type, ir.VectorType) else element


def _widened(builder: Any, value: Any) -> Any:
    if value.type != _shaped(_HALF, value):
        return value
    bits = _shaped(_BITS, value)
    return builder.bitcast(builder.shl(builder.zext(value, bits), bits(16)), _shaped(_FLOAT, value))


def _narrowed(builder: Any, value: Any, dtype: Any) -> Any:
    if dtype == types.float32:
        return value
    bits = _shaped(_BITS, value)
    whole = builder.bitcast(value, bits)
    ties_to_even = builder.add(builder.and_(builder.lshr(whole, bits(16)), bits(1)), bits(0x7FFF))
    return builder.trunc(builder.lshr(builder.add(whole, ties_to_even), bits(16)), _shaped(_HALF, value))


def _address(context: Any, builder: Any, matrix: Any, arguments: Any, size: int) -> Any:
    array = context.make_array(matrix)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, matrix, array, arguments[1:3])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(matrix.dtype), size).as_pointer())


@intrinsic
def wide(_: Any, element: Any) -> Any:
    """An element of an fp32 or bf16 array, in fp32."""
    return types.float32(element), lambda context, builder, _, arguments: _widened(builder, arguments[0])


@intrinsic
def narrow(_: Any, value: Any, array: Any) -> Any:
    """The nearest element that `array` can hold."""

    def write(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _narrowed(builder, arguments[0], array.dtype)

    return array.dtype(types.float32, array), write


@intrinsic(prefer_literal=True)
def zeros(_: Any, size: Any) -> Any:
    vector = Vector(size.literal_value)
    return vector(size), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic(prefer_literal=True)
def load(_: Any, matrix: Any, row: Any, column: Any, size: Any) -> Any:
    """`matrix[row, column : column + size]`, where the size is a constant."""

    def write(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, matrix, arguments, size.literal_value)
        return _widened(builder, builder.load(address, align=2))

    return Vector(size.literal_value)(matrix, types.intp, types.intp, size), write


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def write(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = _address(context, builder, matrix, arguments, vector.size)
        builder.store(_narrowed(builder, arguments[3], matrix.dtype), address, align=2)

    return types.void(matrix, types.intp, types.intp, vector), write


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def write(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        products = builder.fmul(*arguments, flags=_FLAGS)
        kind = ir.FunctionType(_FLOAT, [_FLOAT, products.type])
        total = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{left.size}f32"
        )
        return builder.call(total, [_FLOAT(0), products], fastmath=_FLAGS)

    return types.float32(left, right), write


@intrinsic
def _plus(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda context, builder, _, arguments: builder.fadd(*arguments, flags=_FLAGS)


@intrinsic
def _times(_: Any, vector: Any, factor: Any) -> Any:
    def write(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = builder.insert_element(arguments[0], arguments[1], _BITS(0))
        repeated = builder.shuffle_vector(first, first, _shaped(_BITS, first)(None))
        return builder.fmul(arguments[0], repeated, flags=_FLAGS)

    return vector(vector, types.float32), write


@overload(operator.add, strict=False)
@overload(operator.iadd, strict=False)
def _add(left: Any, right: Any) -> Callable[..., Any] | None:
    return (lambda left, right: _plus(left, right)) if isinstance(left, Vector) else None


@overload(operator.mul, strict=False)
def _multiply(left: Any, right: Any) -> Callable[..., Any] | None:
    return (lambda left, right: _times(left, right)) if isinstance(left, Vector) else None


ZERO, ONE = np.float32(0), np.float32(1)
_LOG2_E, _LOWEST_POWER = np.float32(math.log2(math.e)), np.float32(-100)
_TAYLOR = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in range(7))  # of 2**x


@helper
def exp(x: np.float32) -> np.float32:
    """Of a number that is at most 0, to a few units in the last place."""
    power = x * _LOG2_E
    power = _LOWEST_POWER if power < _LOWEST_POWER else power
    whole = np.rint(power)
    f, c = power - whole, _TAYLOR
    fraction = c[0] + f * (c[1] + f * (c[2] + f * (c[3] + f * (c[4] + f * (c[5] + f * c[6])))))
    return fraction * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@njit(fastmath=True, forceinline=True)
def larger(a: np.float32, b: np.float32) -> np.float32:
    """Unlike `max`, it may pass over a NaN, and so it can be vectorized."""
    return a if a > b else b
