"""The objects that the decorators return. They choose compiled code by the types of the arguments."""

import hashlib
import os
import sys
from collections.abc import Callable
from typing import Any

import numba
from llvmlite.binding import ffi
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from ..progress import compiling
from . import cache, machine_code
from .compiler import Compiler, jit_enabled
from .digest import source_digest
from .interrupts import compile_off_main_thread
from .levels import Level, architecture, level_named, target_level
from .struct import StructType

Signature = tuple[types.Type, ...]

# Division by zero gives inf or NaN, as in NumPy. Without Numba's runtime, no array's references are counted.
_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# A child has only the thread that forked. So a fork waits until no other thread is compiling or loading.
if hasattr(os, "register_at_fork"):
    for _lock in ffi.lib._lock._lock, global_compiler_lock._lock:  # They are taken in the reverse order.
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Subkernel(CPUDispatcher):
    """Compiles a function to LLVM code, for kernels to link."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        defaults = {"no_cpython_wrapper": True, "forceinline": False}  # Else a caller's setting is inherited.
        super().__init__(function, targetoptions=_OPTIONS | defaults | options, pipeline_class=Compiler)

    def get_call_template(self, arguments: Signature, keywords: Any) -> Any:
        # Numba would compile the function again for each constant that it is called with.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def _insert(self, *_: Any) -> None:
        """There is no machine code for Python to jump to."""

    def _compile_for_args(self, *_: Any) -> None:
        raise TypeError("Only compiled code can call a subkernel. Wrap it in a kernel.")


class Kernel(CPUDispatcher):
    """Finds or compiles machine code at the first call with each signature, and runs it without the GIL."""

    def __init__(self, function: Callable[..., Any], per_level: bool, **options: Any) -> None:
        super().__init__(function, targetoptions=_OPTIONS)
        self.per_level = per_level
        self.name = f"{function.__module__}.{function.__qualname__}"
        self._front_end = Subkernel(function, no_cpython_wrapper=False, nogil=True, **options)
        self._loaded: dict[Signature, Callable[..., Any]] = {}

    @property
    def signatures(self) -> list[Signature]:
        return list(self._loaded)

    @property
    def _numba_type_(self) -> types.Type:
        """To compiled code that calls it, a kernel is a subkernel."""
        return self._front_end._numba_type_

    def __reduce__(self) -> str:
        return str(self.py_func.__qualname__)

    def _compile_for_args(self, *arguments: Any) -> Any:
        return compile_off_main_thread(super()._compile_for_args, *arguments)

    def compile(self, signature: Signature) -> Callable[..., Any]:
        with global_compiler_lock:
            if signature not in self._loaded:
                symbol = self.symbol(signature)
                object_file = cache.read(symbol)
                if object_file is None:
                    object_file = self.object_file(signature)
                    cache.write(symbol, object_file)
                function = self._loaded[signature] = machine_code.load(symbol, object_file)
                self._insert([kind._code for kind in signature], function, False)
            return self._loaded[signature]

    def level(self, signature: Signature) -> Level:
        """The target's baseline, unless this kernel and signature can use what the target adds to it."""
        best = target_level()
        baseline = level_named(best.baseline)
        has_wider_vectors = best.cpu != baseline.cpu
        # Otherwise it adds only a dot product, which a signature asks for by a flag of the level's name.
        uses_dot_product = any(
            best.name in kind.true_flags for kind in signature if isinstance(kind, StructType)
        )
        return best if self.per_level and (has_wider_vectors or uses_dot_product) else baseline

    def symbol(self, signature: Signature) -> str:
        """A name for the machine code that changes with anything that the code depends on."""
        platform = sys.platform, architecture(), sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        compiler = numba.__version__, bool(numba.config.BOUNDSCHECK)
        key = [self.name, source_digest(self.py_func), str(signature), platform, compiler]
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:20]
        return f"{self.py_func.__name__.lstrip('_')}-{self.level(signature).name}-{digest}"

    def object_file(self, signature: Signature) -> bytes:
        """Compile, without loading the result."""
        with global_compiler_lock, compiling(), jit_enabled():
            self._front_end.compile(signature)
            result = self._front_end.overloads[signature]
            if result.environment.consts:
                raise TypeError(f"{self.name} may return only numbers and plain tuples of them.")
            return machine_code.assemble(
                result.library._final_module,
                entry=result.fndesc.llvm_cpython_wrapper_name,
                environment=result.fndesc.env_name,
                symbol=self.symbol(signature),
                level=self.level(signature),
            )
