"""Passing a list of structs to a kernel, as an array of their addresses."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..jit.struct import Struct
from .vector import I64, vector_intrinsic


def addresses_of(structs: Iterable[Struct]) -> np.ndarray:
    """They hold for as long as the caller keeps the structs, and only in this process."""
    return np.array([struct._address for struct in structs], np.int64)


@vector_intrinsic
def struct_at(like: Any, address: Any) -> Any:
    """The struct at an address. It gets the flags of `like`, whose other fields must have its types."""
    return like, lambda _, builder, __, word: builder.inttoptr(word, I64.as_pointer())
