"""The list of kernels and argument types that the library uses, as the text of `signatures.txt`.

A build compiles what the list names without running anything, so it needs no particular CPU. The tests write
the list (`make signatures`), and fail if they use a signature that it lacks. Each line is one of

    record NAME JSON                    a structured dtype of NumPy
    struct NAME MODULE:CLASS TYPE...    a Struct class, with a type for each field, or the value of a flag
    kernel MODULE:FUNCTION TYPE...      a kernel, with a type for each argument

A type is a number's (`int64`), an array's (`float64[2]` has two dimensions; a layout other than C, `readonly`
and `unaligned` follow after commas), or a NAME.
"""

import hashlib
import json
import pkgutil
from collections.abc import Iterable
from importlib import resources
from typing import Any

import numpy as np
from numba import from_dtype, types

from ..simd.int_dot import DOTS, Instruction, available_dots, instruction
from .dispatcher import Kernel, Signature
from .struct import StructType

FILE = resources.files(__name__.partition(".")[0]) / "signatures.txt"
_HEADER = "# Written by `make signatures`. The format is described in _runtime/jit/signatures.py."
# These stand for the level's best dot product of codes of this size, so that one list serves every level.
_DOT_TYPES = {"dot_of_bytes": 4, "dot_of_shorts": 2}


class Unavailable(LookupError):
    """The signature needs an instruction that the target level lacks."""


def describe(calls: Iterable[tuple[Kernel, Signature]]) -> set[str]:
    """The lines for these kernels and signatures, and for the structs that they take."""
    lines = {_HEADER}
    for kernel, signature in calls:
        words = [_type_word(kind, lines) for kind in signature]
        lines.add(" ".join(["kernel", _path(kernel.py_func), *words]))
    return lines


def _path(definition: Any) -> str:
    return f"{definition.__module__}:{definition.__qualname__}"


def _type_word(kind: types.Type | bool, lines: set[str]) -> str:
    if isinstance(kind, types.Array):
        notes = [str(kind.ndim)]
        notes += [kind.layout] if kind.layout != "C" else []
        notes += [] if kind.mutable else ["readonly"]
        notes += [] if kind.aligned else ["unaligned"]
        return f"{_type_word(kind.dtype, lines)}[{','.join(notes)}]"
    if isinstance(kind, StructType):
        return _struct_word(kind, lines)
    if isinstance(kind, types.Record):
        return _record_word(kind.dtype, lines)
    if isinstance(kind, bool | types.Number | types.Boolean):
        return str(kind)
    raise TypeError(f"A kernel takes numbers, arrays of them and structs, not {kind}.")


def _struct_word(kind: StructType, lines: set[str]) -> str:
    if kind.cls is Instruction:
        for word, codes_per_lane in _DOT_TYPES.items():
            if any(kind.flags[name] and dot.columns == codes_per_lane for name, dot in DOTS.items()):
                return word
    words = " ".join(_type_word(kind.flags.get(name, field), lines) for name, field in kind.fields.items())
    return _define("struct", kind.cls.__name__, f"{_path(kind.cls)} {words}", lines)


def _record_word(dtype: Any, lines: set[str]) -> str:
    fields = [dtype.fields[name] for name in dtype.names]
    description = {
        "names": dtype.names,
        "formats": [f"{field.shape}{field.base.str}".removeprefix("()") for field, _ in fields],
        "offsets": [offset for _, offset in fields],
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }
    return _define("record", "Record", json.dumps(description), lines)


def _define(keyword: str, stem: str, definition: str, lines: set[str]) -> str:
    """Add a line that names a definition, and return the name."""
    name = f"{stem}_{hashlib.sha256(definition.encode()).hexdigest()[:6]}"
    lines.add(f"{keyword} {name} {definition}")
    return name


def listed_lines() -> list[str]:
    return FILE.read_text("utf-8").splitlines()


def kernel_lines() -> list[str]:
    return [line for line in listed_lines() if line.startswith("kernel ")]


def kernel_of(kernel_line: str) -> Kernel:
    kernel: Kernel = pkgutil.resolve_name(kernel_line.split()[1])
    return kernel


def parse(kernel_line: str) -> tuple[Kernel, Signature]:
    """Import a line's kernel, and give its signature for the target level."""
    split_lines = (line.split(" ", 2) for line in listed_lines() if line.startswith(("record ", "struct ")))
    defined = {name: (keyword, definition) for keyword, name, definition in split_lines}
    return kernel_of(kernel_line), tuple(_parse_type(word, defined) for word in kernel_line.split()[2:])


def _parse_type(word: str, defined: dict[str, tuple[str, str]]) -> Any:
    if word in ("True", "False"):
        return word == "True"
    if word in defined:
        keyword, definition = defined[word]
        if keyword == "record":
            return from_dtype(np.dtype(json.loads(definition)))
        path, *fields = definition.split()
        return StructType(pkgutil.resolve_name(path), [_parse_type(field, defined) for field in fields])
    if word in _DOT_TYPES:
        for name in available_dots():
            if DOTS[name].columns == _DOT_TYPES[word]:
                return instruction(name)._numba_type_
        raise Unavailable(word)
    element, _, notes = word.removesuffix("]").partition("[")
    if not notes:
        return from_dtype(np.dtype(word))
    dtype = _parse_type(element, defined)
    ndim, *traits = notes.split(",")
    layout = next((trait for trait in traits if trait in ("F", "A")), "C")
    return types.Array(dtype, int(ndim), layout, "readonly" in traits, aligned="unaligned" not in traits)
