"""Dot products of small integers, by whichever instruction the CPU has.

Each 32-bit lane holds four or two of them. An instruction that the CPU lacks aborts the process, so callers
choose from `available_dots()`.
"""

import functools
from typing import Any, NamedTuple

import llvmlite.binding
from llvmlite import ir

from ..jit.levels import cpu_features
from ..jit.struct import Struct
from .vector import I32, call, shuffle, vector_intrinsic

I8, I16 = ir.IntType(8), ir.IntType(16)


class Dot(NamedTuple):
    """What a caller must know to stay within an instruction's range."""

    features: frozenset[str]
    largest: int  # No code on either side may be larger in size.
    offset: int  # Added to the codes of the first operand, where that is unsigned.
    words: int  # How many steps a sum may take before `widen`.
    short: bool  # Bytes 0 and 1, and bytes 2 and 3, go to two 16-bit sums, which wrap around.
    columns: int = 4  # Codes in a 32-bit word.


DOTS = {  # Fastest first.
    "avx512vnni": Dot(frozenset({"avx512vnni", "avx512bw"}), 127, 128, 8192, False),
    "avxvnni": Dot(frozenset({"avxvnni", "avx2"}), 127, 128, 8192, False),
    # A pair of products saturates at 32,767, and 2 * (90 + 90) * 90 is just below.
    "avx2": Dot(frozenset({"avx2"}), 90, 90, 32, True),
    "dotprod": Dot(frozenset({"dotprod"}), 127, 0, 8192, False),
    # 64 * 2 * 4,095 ** 2 is just below 2 ** 31.
    "avx2_int16": Dot(frozenset({"avx2"}), 4095, 0, 64, False, columns=2),
}


def available_dots() -> list[str]:
    return [name for name, dot in DOTS.items() if dot.features <= cpu_features()]


class Instruction(Struct):
    """One flag for each name in `DOTS`."""

    avx512vnni: bool
    avxvnni: bool
    avx2: bool
    dotprod: bool
    avx2_int16: bool


@functools.cache
def instruction(name: str | None) -> Instruction:
    return Instruction(**{known: known == name for known in DOTS})


def _as(builder: Any, value: Any, element: Any) -> Any:
    width = value.type.count * value.type.element.width
    return builder.bitcast(value, ir.VectorType(element, width // element.width))


def _by_register(builder: Any, lanes: int, emit: Any, *vectors: Any) -> Any:
    """Apply `emit` to each run of `lanes` 32-bit lanes, and join the results."""
    pieces = [
        _as(builder, emit(*(shuffle(builder, v, v, range(start, start + lanes)) for v in vectors)), I32)
        for start in range(0, vectors[0].type.count, lanes)
    ]
    while len(pieces) > 1:
        both = range(2 * pieces[0].type.count)
        pieces = [
            shuffle(builder, low, high, both) for low, high in zip(pieces[::2], pieces[1::2], strict=True)
        ]
    return pieces[0]


def emit_dot(builder: Any, name: str, *vectors: Any) -> Any:
    def step(sums: Any, first: Any, second: Any) -> Any:
        operands = [_as(builder, codes, I8 if DOTS[name].columns == 4 else I16) for codes in (first, second)]
        if name == "avx2_int16":
            return builder.add(sums, call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, *operands))
        if name == "avx2":
            sums = _as(builder, sums, I16)
            return builder.add(sums, call(builder, "llvm.x86.avx2.pmadd.ub.sw", sums.type, *operands))
        if name == "dotprod":
            return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, *operands)
        if llvmlite.binding.llvm_version_info[0] < 22:
            operands = [first, second]
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, *operands)

    return _by_register(builder, {"avx512vnni": 16, "dotprod": 4}.get(name, 8), step, *vectors)


@vector_intrinsic
def code_dot(chosen: Any, sums: Any, first: Any, second: Any) -> Any:
    """Add to each int32 lane of `sums` the products of the codes in that lane of the other two."""
    name = next(name for name, is_set in chosen.flags.items() if is_set)
    return sums, lambda _, builder, __, *vectors: emit_dot(builder, name, *vectors)


@vector_intrinsic
def widen(chosen: Any, sums: Any) -> Any:
    """The sums of `code_dot` as plain int32."""

    def emit(_: Any, builder: Any, __: Any, vector: Any) -> Any:
        def add_pairs(part: Any) -> Any:
            ones = ir.VectorType(I16, 16)([1] * 16)
            return call(builder, "llvm.x86.avx2.pmadd.wd", part.type, _as(builder, part, I16), ones)

        return _by_register(builder, 8, add_pairs, vector) if chosen.flags["avx2"] else vector

    return sums, emit
