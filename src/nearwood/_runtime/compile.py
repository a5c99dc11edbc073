"""The decorators that turn Python functions into machine code.

`kernel` marks what Python calls; `routine` and `inline` mark what only compiled code calls. None of them
counts references, so arrays are free to pass around, and none can allocate: callers bring the scratch space.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from numba import njit, types

from .cache import KernelCache, source_digest
from .pipeline import BriefCompiler, KernelCompiler, RoutineCompiler
from .shelter import sheltered

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(func: Function, **options: Any) -> Function:
    """Compile on first call, run without the GIL, and keep the machine code on disk where possible."""
    # Symbols of cached code share one namespace with fresh code: the digest keeps versions apart.
    func.__qualname__ += f"_{source_digest(func.__module__)}"
    dispatcher = njit(func, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS | options)
    dispatcher._cache = KernelCache(func)
    dispatcher._compile_for_args = partial(sheltered, dispatcher._compile_for_args)
    return cast(Function, dispatcher)


def routine(func: Function, **options: Any) -> Function:
    """Compile as part of the kernels that call it. Python cannot call it."""
    defaults = {
        "pipeline_class": RoutineCompiler,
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
    raise TypeError("Only compiled code can call a routine. Wrap it in a kernel.")


def inline(func: Function) -> Function:
    """A `routine` that LLVM must inline."""
    return routine(func, forceinline=True)


def brief(func: Function) -> Function:
    """A `routine` that LLVM neither inlines nor unrolls, and so compiles sooner. Not for hot loops."""
    return routine(func, pipeline_class=BriefCompiler)


def view(func: Function) -> Function:
    """A `routine` that returns part of an array. Numba allows that only if it inlines the function itself."""
    return routine(func, inline="always")
