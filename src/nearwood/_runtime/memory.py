"""Reading memory by address, so that one compiled loop serves every dtype and layout."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _peek(typing_context: Any, address: Any, dtype: Any) -> Any:
    """`peek(address, np.float32)` is the number stored there. The address need not be aligned."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        kind = context.get_data_type(signature.return_type)
        return builder.load(builder.inttoptr(arguments[0], kind.as_pointer()), align=1)

    return dtype.instance_type(types.int64, dtype), generate


peek: Any = intrinsic(_peek)
