"""The instruction levels that kernels are compiled for.

Machine code is made for a level, never for a model of CPU, so that it serves every machine of that level.
Most kernels gain nothing above a baseline such as AVX2, and are compiled only for that.
"""

import functools
import platform
from typing import NamedTuple

import numba
from numba.core.codegen import get_host_cpu_features
from numpy._core._multiarray_umath import __cpu_features__ as numpy_features


class Level(NamedTuple):
    name: str
    cpu: str  # LLVM's name for the instructions that the level starts from.
    features: frozenset[str]  # A CPU must have all of these.
    marker: str | None  # Where NUMBA_CPU_FEATURES is set, it allows the level by listing this.
    baseline: str  # The level of the kernels that are not compiled for each level.


_V2 = frozenset({"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}

_LEVELS = {  # Best first.
    "x86-64": [
        Level("avx512vnni", "x86-64-v4", _V4 | {"avx512vnni"}, "avx512vnni", "avx2"),
        Level("avxvnni", "x86-64-v3", _V3 | {"avxvnni"}, "avxvnni", "avx2"),
        Level("avx2", "x86-64-v3", _V3, "avx2", "avx2"),
        Level("sse4", "x86-64-v2", _V2, "avx", "sse4"),
        Level("sse2", "x86-64", frozenset(), None, "sse2"),
    ],
    "arm64": [
        Level("dotprod", "generic", frozenset({"dotprod"}), "dotprod", "neon"),
        Level("neon", "generic", frozenset(), None, "neon"),
    ],
    "other": [Level("generic", "", frozenset(), None, "generic")],
}
_NOT_SHIPPED = {"sse4", "sse2"}  # CPUs from before 2013 compile their kernels at first use.
_ARCHITECTURES = {"x86_64": "x86-64", "amd64": "x86-64", "aarch64": "arm64", "arm64": "arm64"}

_assumed_level: Level | None = None


def architecture() -> str:
    return _ARCHITECTURES.get(platform.machine().lower(), "other")


def level_named(name: str) -> Level:
    return next(level for level in _LEVELS[architecture()] if level.name == name)


def shipped_levels() -> list[Level]:
    return [level for level in _LEVELS[architecture()] if level.name not in _NOT_SHIPPED]


def detected_features() -> set[str]:
    features = _enabled(get_host_cpu_features())
    # LLVM does not report this on Apple silicon or Graviton 2. NumPy asks the operating system.
    if architecture() == "arm64" and numpy_features["ASIMDDP"]:
        features.add("dotprod")
    return features


def _enabled(listed: str) -> set[str]:
    return {feature[1:] for feature in listed.split(",") if feature.startswith("+")}


@functools.cache
def host_level() -> Level:
    """The best level that this CPU has and that Numba's settings allow."""
    detected = detected_features()
    possible = [level for level in _LEVELS[architecture()] if level.features <= detected]
    if numba.config.CPU_FEATURES is None:
        return possible[0]
    listed = _enabled(numba.config.CPU_FEATURES)
    return next(level for level in possible if level.marker is None or level.marker in listed)


def target_level() -> Level:
    """The level that this process compiles for. That is the host's, except in a process that only builds."""
    return _assumed_level or host_level()


def assume_level(level: Level) -> None:
    """Compile for this level, and run no kernel. Call it before importing any, as it sets their constants."""
    global _assumed_level
    _assumed_level = level


def cpu_features() -> frozenset[str]:
    return target_level().features
