"""The decorators that turn Python functions into machine code.

A kernel is what Python calls, and a subkernel is what only compiled code calls. Neither
counts references, so arrays are free to pass around, and none can allocate: callers bring the scratch space.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from numba import njit, types

from .cache import KernelCache, source_digest
from .compiler import ColdCompiler, KernelCompiler, SubkernelCompiler
from .interrupts import compile_off_main_thread

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(func: Function, **options: Any) -> Function:
    """Compile on first call, run without the GIL, and keep the machine code on disk where possible."""
    # Symbols of cached code share one namespace with fresh code: the digest keeps versions apart.
    func.__qualname__ += f"_{source_digest(func.__module__)}"
    dispatcher = njit(func, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS | options)
    dispatcher._cache = KernelCache(func)
    dispatcher._compile_for_args = partial(compile_off_main_thread, dispatcher._compile_for_args)
    return cast(Function, dispatcher)


def subkernel(func: Function, **options: Any) -> Function:
    """Compile as part of the kernels that call it. Python cannot call it."""
    defaults = {
        "pipeline_class": SubkernelCompiler,
        "forceinline": False,
    }  # Else it is inherited from a caller.
    dispatcher = njit(func, no_cpython_wrapper=True, **defaults | _OPTIONS | options)
    dispatcher._insert = lambda *_: None  # It has no entry point for Python to jump to.
    dispatcher._compile_for_args = _refuse_call
    # Numba would compile it again for each constant that it is called with.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(types.unliteral, args)), kws)
    return cast(Function, dispatcher)


def _refuse_call(*_: Any) -> None:
    raise TypeError("Only compiled code can call a subkernel. Wrap it in a kernel.")


def inline_subkernel(func: Function) -> Function:
    """A `subkernel` that LLVM must inline."""
    return subkernel(func, forceinline=True)


def cold_subkernel(func: Function) -> Function:
    """A `subkernel` that LLVM neither inlines nor unrolls, and so compiles sooner. Not for hot loops."""
    return subkernel(func, pipeline_class=ColdCompiler)


def view_subkernel(func: Function) -> Function:
    """A `subkernel` that returns part of an array, which Numba allows only where it inlines the call."""
    return subkernel(func, inline="always")
