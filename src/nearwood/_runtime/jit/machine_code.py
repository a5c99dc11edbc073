"""From LLVM code to machine code, and from machine code to a function that Python can call.

The two steps are apart, so that a machine can compile for a CPU that it is not.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba import _dynfunc

from .levels import Level

# Numba's wrapper runs only if a global variable points to an environment. Kernels keep nothing in it.
_ENVIRONMENT = _dynfunc.Environment({})


def _target_machine(cpu: str = "", features: str = "") -> llvm.TargetMachine:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "pic" if "ppc" in target.name else "default"
    return target.create_target_machine(cpu, features, 3, relocation, "jitdefault", jit=True)


def assemble(module: llvm.ModuleRef, entry: str, environment: str, symbol: str, level: Level) -> bytes:
    """Optimise a kernel's module, and return an object file whose one function is `entry`, named `symbol`."""
    module = module.clone()
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in (entry, environment):
            value.linkage = "internal"
    module.get_function(entry).name = symbol
    module.get_global_variable(environment).name = f"{symbol}.environment"

    machine = _target_machine(level.cpu, ",".join(f"+{feature}" for feature in sorted(level.features)))
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = True
    tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    if any(variable.name.startswith("numba.dynamic.globals") for variable in module.global_variables):
        raise TypeError(f"{symbol} holds an address of this process. Pass the object as an argument.")
    return machine.emit_object(module)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())


@functools.cache
def _entry_point(symbol: str, object_file: bytes) -> int:
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    environment = engine.get_global_value_address(f"{symbol}.environment")
    ctypes.c_void_p.from_address(environment).value = id(_ENVIRONMENT)
    return engine.get_function_address(symbol)


def load(symbol: str, object_file: bytes) -> Callable[..., Any]:
    """The function in an object file from `assemble`."""
    return _dynfunc.make_function(_dynfunc, symbol, "", _entry_point(symbol, object_file), _ENVIRONMENT, ())
