"""The decorators that turn Python functions into machine code.

A kernel is what Python calls, and a subkernel is what only compiled code calls. Neither counts references, so
arrays are free to pass around. Neither can allocate: callers bring the scratch space.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from .dispatcher import Kernel, Subkernel

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first call, run without the GIL, and keep the machine code on disk where possible."""
    return cast(Function, Kernel(function, per_level=False, **options))


def per_level_kernel(function: Function) -> Function:
    """A `kernel` that is compiled for each instruction level, as it gains from more than the baseline."""
    return cast(Function, Kernel(function, per_level=True))


def subkernel(function: Function, **options: Any) -> Function:
    """Compile as part of the kernels that call it. Python cannot call it."""
    return cast(Function, Subkernel(function, **options))


def inline_subkernel(function: Function) -> Function:
    """A `subkernel` that LLVM must inline."""
    return subkernel(function, forceinline=True)


def view_subkernel(function: Function) -> Function:
    """A `subkernel` that returns part of an array, which Numba allows only where it inlines the call."""
    return subkernel(function, inline="always")
