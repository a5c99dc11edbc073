"""The CPU that kernels are compiled for."""

import functools
import platform
from typing import NamedTuple

import llvmlite.binding as llvm
import numba
from numba.core.codegen import get_host_cpu_features
from numpy._core._multiarray_umath import __cpu_features__ as numpy_features


class Level(NamedTuple):
    cpu: str
    features: frozenset[str]


@functools.cache
def cpu_features() -> frozenset[str]:
    """The features that Numba compiles for, which its settings can hold below those of this CPU."""
    listed = numba.config.CPU_FEATURES
    detected = set()
    if listed is None:
        listed = get_host_cpu_features()
        # LLVM does not report this on Apple silicon or Graviton 2. NumPy asks the operating system.
        if platform.machine().lower() in ("aarch64", "arm64") and numpy_features["ASIMDDP"]:
            detected.add("dotprod")
    return frozenset(detected | {feature[1:] for feature in listed.split(",") if feature.startswith("+")})


@functools.cache
def host_level() -> Level:
    return Level(numba.config.CPU_NAME or llvm.get_host_cpu_name(), cpu_features())
