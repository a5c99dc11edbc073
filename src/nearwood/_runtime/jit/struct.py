"""Named arrays and numbers that travel through compiled code as one pointer.

Numba passes a named tuple by value, seven words an array, and compiles code to unpack it for every kernel.
With dozens of arrays that dominates both the compile time and the cost of a call.
"""

import functools
import hashlib
import struct
from array import array
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, models, register_model, unbox

_WORD = ir.IntType(64)
# Words from the start of a NumPy array object to its data and shape pointers: part of NumPy's stable ABI.
_DATA, _SHAPE = object.__basicsize__ // 8, object.__basicsize__ // 8 + 2
_TYPES: dict[tuple[Any, ...], "StructType"] = {}


class Struct:
    """Subclass this and annotate the fields: C-contiguous arrays, ints, floats, bools and other structs.

    Fields are fixed once built. Each `bool` is a compile-time flag: `if argument.flag:` compiles one branch.
    Other fields are typed by their values, so a new dtype or number of dimensions is a new compilation.
    """

    def __init__(self, **fields: Any) -> None:
        key: list[Any] = [type(self)]
        words = array("q")
        for name in type(self).__annotations__:
            value = fields[name]
            kind: Any = type(value)
            if isinstance(value, np.ndarray):
                if not value.flags.c_contiguous:
                    raise ValueError(f"{type(self).__name__}.{name} must be C-contiguous.")
                kind, word = (value.dtype, value.ndim), id(value)
            elif kind is bool:
                kind, word = value, 0
            elif isinstance(value, Struct):
                kind, word = value._numba_type_, value._address
            elif isinstance(value, float):
                kind, word = float, struct.unpack("q", struct.pack("d", value))[0]
            else:
                kind, word = int, value
            key.append(kind)
            words.append(word)
        numba_type = _TYPES.get(tuple(key)) or _TYPES.setdefault(tuple(key), _struct_type(*key))
        self.__dict__.update(fields, _words=words, _address=words.buffer_info()[0], _numba_type_=numba_type)

    _address: int
    _numba_type_: "StructType"

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Compiled code holds the address of {name!r}. Use replace().")

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._fields())

    def _fields(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in type(self).__annotations__}

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self._fields() | changes)


def _rebuild(cls: type[Struct], fields: dict[str, Any]) -> Struct:
    return cls(**fields)


def _struct_type(cls: type, *kinds: Any) -> "StructType":
    fields = []
    for kind in kinds:
        if isinstance(kind, tuple):
            dtype, ndim = kind
            fields.append(types.Array(from_dtype(dtype), ndim, "C"))
        else:
            fields.append({int: types.int64, float: types.float64}.get(kind, kind))
    return StructType(cls, fields)


class StructType(types.Type):
    """What Numba knows of a `Struct`: the type of each field, and the value of each flag."""

    def __init__(self, cls: type, kinds: list[types.Type | bool]) -> None:
        named = list(zip(cls.__annotations__, kinds, strict=True))
        self.cls = cls
        self.flags = {name: kind for name, kind in named if isinstance(kind, bool)}
        self.fields: dict[str, Any] = {
            name: types.boolean if name in self.flags else kind for name, kind in named
        }
        described = repr([cls.__module__, self.fields, self.flags])
        super().__init__(f"{cls.__name__}_{hashlib.sha256(described.encode()).hexdigest()[:16]}")

    @property
    def true_flags(self) -> set[str]:
        """The names of the flags that are set, here or in an inner struct."""
        inner = [kind.true_flags for kind in self.fields.values() if isinstance(kind, StructType)]
        return {name for name, is_set in self.flags.items() if is_set}.union(*inner)

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.name, ()


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(StructType)
def _unbox(kind: StructType, owner: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(owner, "_address")
    pointer = c.builder.inttoptr(c.pyapi.long_as_longlong(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> types.Type | None:
        return owner.fields.get(name)


def _word(builder: ir.IRBuilder, words: ir.Value, index: int) -> ir.Value:
    """Load a word that nothing changes during the call, so that LLVM may hoist and merge the loads."""
    if words.type == _WORD:
        words = builder.inttoptr(words, _WORD.as_pointer())
    value = builder.load(builder.gep(words, [_WORD(index)], inbounds=True))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _lower_field(context: Any, builder: ir.IRBuilder, owner: StructType, words: ir.Value, name: str) -> Any:
    kind = owner.fields[name]
    if name in owner.flags:
        return context.get_constant(kind, owner.flags[name])
    word = _word(builder, words, list(owner.fields).index(name))
    if isinstance(kind, StructType):
        return builder.inttoptr(word, _WORD.as_pointer())
    if not isinstance(kind, types.Array):
        return builder.bitcast(word, context.get_value_type(kind))
    shape = [_word(builder, _word(builder, word, _SHAPE), axis) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    model = context.data_model_manager[kind]
    result = model.get_value_type()(None)
    data = builder.inttoptr(_word(builder, word, _DATA), context.get_data_type(kind.dtype).as_pointer())
    for field, value in (
        ("data", data),
        ("itemsize", strides[-1]),
        ("nitems", functools.reduce(builder.mul, shape)),
    ):
        result = model.set(builder, result, value, field)
    for field, values in ("shape", shape), ("strides", strides):
        for axis, value in enumerate(values):
            result = builder.insert_value(result, value, [model.get_field_position(field), axis])
    return result


lower_getattr_generic(StructType)(_lower_field)
