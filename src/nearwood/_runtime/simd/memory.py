"""Reading memory by address, and asking for it before it is needed."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _load_at(typing_context: Any, address: Any, dtype: Any) -> Any:
    """`load_at(address, np.float32)` is the number stored there. The address need not be aligned."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        kind = context.get_data_type(signature.return_type)
        return builder.load(builder.inttoptr(arguments[0], kind.as_pointer()), align=1)

    return dtype.instance_type(types.int64, dtype), generate


load_at: Any = intrinsic(_load_at)


def _emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    options = [cgutils.int32_t(value) for value in (0, 2, 1)]  # to read, into the second level, as data
    kind = ir.FunctionType(ir.VoidType(), [address.type, *(option.type for option in options)])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *options]
    )


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` of a contiguous array into the cache. Any index is safe."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        _emit_prefetch(builder, builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t))

    return types.none(array, types.int64), generate


def _prefetch_at(typing_context: Any, address: Any) -> Any:
    """The same for any address."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        _emit_prefetch(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t))

    return types.none(types.int64), generate


prefetch_at: Any = intrinsic(_prefetch_at)
prefetch: Any = intrinsic(_prefetch)
