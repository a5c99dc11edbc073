"""Vector operations that move lanes about, or turn the bits of a word into lanes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..jit.levels import cpu_features
from .vector import I32, I64, Vector, call, shuffle, vector_intrinsic

HAS_PARTITION = "avx2" in cpu_features()  # Where this is false, a call to `partition` must not be compiled.


@vector_intrinsic
def vec4(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """A vector of four numbers of one type."""
    result = Vector(first, 4)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        vector = context.get_value_type(result)(None)
        for index, value in enumerate(values):
            vector = builder.insert_element(vector, value, I32(index))
        return vector

    return result, emit


@vector_intrinsic
def mask_of_bits(word: Any) -> Any:
    """The inverse of `movemask`: a lane for each bit of an integer, true where the bit is set."""
    lanes = ir.VectorType(ir.IntType(1), word.bitwidth)
    return Vector(types.boolean, word.bitwidth), lambda _, builder, bits: builder.bitcast(bits, lanes)


@vector_intrinsic
def concatenate(first: Any, second: Any) -> Any:
    """Two vectors of one type, end to end."""
    result = Vector(first.dtype, 2 * first.lanes)
    return result, lambda _, builder, low, high: shuffle(builder, low, high, range(result.lanes))


@vector_intrinsic
def popcount(word: Any) -> Any:
    return types.int64, lambda _, builder, value: builder.ctpop(value)


@vector_intrinsic
def partition(vector: Any, mask: Any) -> Any:
    """Of four 64-bit lanes, first those whose bit in the int64 `mask` is clear, then the rest in reverse."""
    halves = ir.VectorType(I32, 8)
    orders = [sorted(range(4), key=lambda lane: 9 - lane if bits >> lane & 1 else lane) for bits in range(16)]
    table = ir.ArrayType(halves, 16)(
        [halves([2 * lane + half for lane in order for half in (0, 1)]) for order in orders]
    )

    def emit(context: Any, builder: Any, values: Any, bits: Any) -> Any:
        stored = cgutils.global_constant(builder, "partition_orders", table)
        order = builder.load(builder.gep(stored, [I64(0), bits], inbounds=True), align=4)
        moved = call(builder, "llvm.x86.avx2.permd", halves, builder.bitcast(values, halves), order)
        return builder.bitcast(moved, values.type)

    return vector, emit
