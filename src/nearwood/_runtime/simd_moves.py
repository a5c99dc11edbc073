"""Vector operations that move lanes about, for partitioning without branches."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .simd import I32, I64, Vector, call, operation
from .simd_dot import cpu_features

HAS_COMPRESS = "avx2" in cpu_features()  # Where this is false, a call to `compress` must not be compiled.


@operation
def quad(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """A vector of four numbers of one type."""
    result = Vector(first, 4)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        vector = context.get_value_type(result)(None)
        for index, value in enumerate(values):
            vector = builder.insert_element(vector, value, I32(index))
        return vector

    return result, emit


@operation
def count_bits(word: Any) -> Any:
    return types.int64, lambda _, builder, value: builder.ctpop(value)


@operation
def compress(vector: Any, mask: Any) -> Any:
    """Move the lanes whose bit is set in the int64 `mask` to the front of four 64-bit lanes, in order."""
    halves = ir.VectorType(I32, 8)
    orders = [[half for half in range(8) if bits >> half // 2 & 1] for bits in range(16)]
    table = ir.ArrayType(halves, 16)([halves((order + [0] * 8)[:8]) for order in orders])

    def emit(_: Any, builder: Any, values: Any, bits: Any) -> Any:
        stored = cgutils.global_constant(builder, "compress_orders", table)
        order = builder.load(builder.gep(stored, [I64(0), bits], inbounds=True), align=4)
        moved = call(builder, "llvm.x86.avx2.permd", halves, builder.bitcast(values, halves), order)
        return builder.bitcast(moved, values.type)

    return vector, emit
