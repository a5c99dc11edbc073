"""Vectors as values in compiled code.

`load` gives a vector of any width, which LLVM splits into the registers that the CPU has. Arithmetic and
comparisons work lane by lane, round as scalars do, and spread a scalar operand over all lanes. So do the
functions here, which also take scalars alone: one subkernel can then serve a loop and its remainder.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, models, register_model

I32, I64 = ir.IntType(32), ir.IntType(64)
# Numba gives each constant its own type, and compiles a function again for each. `int64(0)` avoids that.
int64: Any = np.int64


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")

    @property
    def key(self) -> tuple[Any, int]:
        return self.dtype, self.lanes


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        )


def vector_intrinsic(typer: Callable[..., Any]) -> Any:
    """An intrinsic from a function of types that returns (result type, emit(context, builder, *values))."""

    def define(_: Any, *kinds: Any) -> Any:
        result, emit = typer(*kinds)
        return result(*kinds), lambda context, builder, _, values: emit(context, builder, *values)

    by_arity = {
        1: lambda _, a: define(_, a),
        2: lambda _, a, b: define(_, a, b),
        3: lambda _, a, b, c: define(_, a, b, c),
        4: lambda _, a, b, c, d: define(_, a, b, c, d),
    }
    definition = by_arity[typer.__code__.co_argcount]
    definition.__name__, definition.__doc__ = typer.__name__, typer.__doc__
    return intrinsic(prefer_literal=True)(definition)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    declared = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), values)


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """The given lanes of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))


def _element(kind: Any) -> Any:
    return kind.dtype if isinstance(kind, Vector) else types.unliteral(kind)


def _shaped(like: Any, dtype: Any) -> Any:
    return Vector(dtype, like.lanes) if isinstance(like, Vector) else dtype


def _common(*kinds: Any) -> Any:
    """The first vector among the operands decides the type; failing that, the first operand."""
    return next((kind for kind in kinds if isinstance(kind, Vector)), types.unliteral(kinds[0]))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if isinstance(kind, Vector):
        return value
    value = context.cast(builder, value, kind, _element(wanted))
    if not isinstance(wanted, Vector):
        return value
    single = builder.insert_element(context.get_value_type(wanted)(None), value, I32(0))
    return shuffle(builder, single, single, [0] * wanted.lanes)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> tuple[Any, Callable[..., Any]]:
    common = _common(*kinds)

    def spread_first(context: Any, builder: Any, *values: Any) -> Any:
        operands = (_broadcast(context, builder, *pair, common) for pair in zip(values, kinds, strict=True))
        return emit(builder, _element(common), *operands)

    return common, spread_first


def _compare(builder: Any, dtype: Any, sign: str, left: Any, right: Any) -> Any:
    if isinstance(dtype, types.Float):
        return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, left, right)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, left, right)


def _math(builder: Any, name: str, dtype: Any, *values: Any) -> Any:
    kind = values[0].type
    width = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
    return call(builder, f"llvm.{name}.{width}f{dtype.bitwidth}", kind, *values)


def _define_operator(function: Any, symbol: str) -> None:
    compares = not symbol[0].isalpha()

    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if compares:
            return _compare(builder, dtype, symbol, left, right)
        return getattr(builder, "f" * isinstance(dtype, types.Float) + symbol)(left, right)

    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, _: Any) -> Any:
            if len({kind for kind in kinds if isinstance(kind, Vector)}) != 1:
                return None
            return (_shaped(_common(*kinds), types.boolean) if compares else _common(*kinds))(*kinds)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(emit, *signature.args)[1](context, builder, *values)

    infer_global(function)(Typing)
    for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *operands)(lower)


for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _symbol)
_define_operator(operator.rshift, "lshr")
_define_operator(operator.truediv, "div")  # Of floats only.
for _name in "add", "sub", "mul", "and_", "or_", "xor":
    _define_operator(getattr(operator, _name), _name)
    _define_operator(getattr(operator, "i" + _name.rstrip("_")), _name)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: int) -> Any:
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in offset, builder.add(offset, I64(lanes - 1)):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return builder.gep(fields.data, [offset], inbounds=True)


@vector_intrinsic
def load(array: Any, offset: Any, lanes: Any) -> Any:
    """`lanes` items of a C-contiguous array, from the flat int64 `offset` on."""
    result = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, values: Any, at: Any, _: Any) -> Any:
        address = _address(context, builder, array, values, at, result.lanes)
        return builder.load(builder.bitcast(address, context.get_value_type(result).as_pointer()), align=1)

    return result, emit


@vector_intrinsic
def load_scalar(array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, without the test for a negative index."""
    return array.dtype, lambda context, builder, a, at: builder.load(
        _address(context, builder, array, a, at, 1)
    )


@vector_intrinsic
def store(array: Any, offset: Any, value: Any) -> Any:
    """Write a vector or a scalar of the array's own type at a flat offset."""
    kind = _shaped(value, array.dtype)

    def emit(context: Any, builder: Any, values: Any, at: Any, new: Any) -> Any:
        address = _address(context, builder, array, values, at, getattr(kind, "lanes", 1))
        new = _convert(context, builder, new, value, kind)
        builder.store(new, builder.bitcast(address, new.type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none, emit


@vector_intrinsic
def stack_array(dtype: Any, length: Any) -> Any:
    """An uninitialised array on the stack, which lasts until the calling function returns."""
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        block = cgutils.alloca_once(builder, ir.ArrayType(element, length.literal_value), zfill=False)
        block.align = 64
        array, size = context.make_array(kind)(context, builder), I64(context.get_abi_sizeof(element))
        data, shape = builder.bitcast(block, element.as_pointer()), [I64(length.literal_value)]
        context.populate_array(array, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return kind, emit


@vector_intrinsic
def splat(value: Any, lanes: Any) -> Any:
    result = Vector(_element(value), lanes.literal_value)
    return result, lambda context, builder, scalar, _: _broadcast(context, builder, scalar, value, result)


@vector_intrinsic
def iota(lanes: Any) -> Any:
    """0, 1, 2, ... as int32."""
    count = lanes.literal_value
    return Vector(types.int32, count), lambda *_: ir.VectorType(I32, count)(list(range(count)))


def _convert(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    source, target = _element(kind), _element(wanted)
    if not isinstance(kind, Vector):
        return context.cast(builder, value, kind, target)
    if source == target:
        return value
    widens = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        name = ("fpext" if widens else "fptrunc") if isinstance(target, types.Float) else "fptosi"
    elif isinstance(target, types.Float):
        name = "sitofp" if source.signed else "uitofp"
    else:
        name = ("sext" if source.signed else "zext") if widens else "trunc"
    return getattr(builder, name)(value, context.get_value_type(wanted))


@vector_intrinsic
def convert(value: Any, like: Any) -> Any:
    """The same numbers in the dtype of `like`: a NumPy type, an array or a vector."""
    result = _shaped(value, like.dtype)
    return result, lambda context, builder, numbers, _: _convert(context, builder, numbers, value, result)


@vector_intrinsic
def reinterpret(value: Any, dtype: Any) -> Any:
    """The same bits as another NumPy type. A vector keeps its size in bytes."""
    result = dtype.dtype
    if isinstance(value, Vector):
        result = Vector(result, value.lanes * value.dtype.bitwidth // result.bitwidth)
    return result, lambda context, builder, raw, _: builder.bitcast(raw, context.get_value_type(result))


def _extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: builder.select(_compare(builder, dtype, sign, a, b), a, b)


@vector_intrinsic
def minimum(first: Any, second: Any) -> Any:
    """The smaller; `second` if either is NaN."""
    return _lanewise(_extreme("<"), first, second)


@vector_intrinsic
def maximum(first: Any, second: Any) -> Any:
    """The larger; `second` if either is NaN."""
    return _lanewise(_extreme(">"), first, second)


@vector_intrinsic
def where(mask: Any, yes: Any, no: Any) -> Any:
    result = _shaped(mask, _element(_common(yes, no)))

    def emit(context: Any, builder: Any, chosen: Any, *values: Any) -> Any:
        options = (
            _broadcast(context, builder, *pair, result) for pair in zip(values, (yes, no), strict=True)
        )
        return builder.select(chosen, *options)

    return result, emit


@vector_intrinsic
def absolute(value: Any) -> Any:
    return _lanewise(lambda builder, *operands: _math(builder, "fabs", *operands), value)


@vector_intrinsic
def power(base: Any, exponent: Any) -> Any:
    return _lanewise(lambda builder, *operands: _math(builder, "pow", *operands), base, exponent)


@vector_intrinsic
def multiply_add(first: Any, second: Any, addend: Any) -> Any:
    """`first * second + addend`, fused where the CPU can: the last bit differs between machines."""
    return _lanewise(lambda builder, *operands: _math(builder, "fmuladd", *operands), first, second, addend)


def _reduction(vector: Any, combine: Callable[..., Any]) -> Any:
    def emit(_: Any, builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) >= 1:
            halves = (shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
            value = combine(builder, vector.dtype, *halves)
        return builder.extract_element(value, I32(0))

    return vector.dtype, emit


@vector_intrinsic
def reduce_add(vector: Any) -> Any:
    """The sum of a power of two of numbers, folding halves together: the same bits on every CPU."""
    return _reduction(
        vector,
        lambda builder, dtype, low, high: (builder.fadd if isinstance(dtype, types.Float) else builder.add)(
            low, high
        ),
    )


@vector_intrinsic
def reduce_min(vector: Any) -> Any:
    return _reduction(vector, _extreme("<"))


@vector_intrinsic
def reduce_max(vector: Any) -> Any:
    return _reduction(vector, _extreme(">"))


@vector_intrinsic
def last_lane(vector: Any) -> Any:
    return vector.dtype, lambda _, builder, value: builder.extract_element(value, I32(vector.lanes - 1))


@vector_intrinsic
def shift_in(scalar: Any, vector: Any) -> Any:
    """`scalar`, then all lanes but the last."""
    lanes = [0, *range(vector.lanes, 2 * vector.lanes - 1)]
    return _lanewise(lambda builder, _, first, rest: shuffle(builder, first, rest, lanes), scalar, vector)


@vector_intrinsic
def movemask(mask: Any) -> Any:
    """An int64 with bit i set where lane i is true."""
    return types.int64, lambda _, builder, lanes: builder.zext(
        builder.bitcast(lanes, ir.IntType(mask.lanes)), I64
    )


@vector_intrinsic
def count_trailing_zeros(word: Any) -> Any:
    """The position of the lowest set bit of an int64 that is not zero."""
    return types.int64, lambda _, builder, value: builder.cttz(value, cgutils.true_bit)
