"""From Python to LLVM code, with two changes to Numba's compiler that keep it quick.

Flags of a `Struct` become constants before type inference, so the branches that they rule out are never
compiled. And functions stay unoptimised until a whole kernel is linked: Numba would optimise and assemble
each of them again at every level of the call tree.
"""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from numba.core import config, ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.untyped_passes import InlineClosureLikes

from .interrupts import stop_if_abandoned
from .struct import StructType


@register_pass(mutates_CFG=False, analysis_only=False)
class FoldFlags(FunctionPass):
    """Replace `argument.flag` by its value, for Numba's own pruning of dead branches to find."""

    _name = "nearwood_fold_flags"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        arguments = zip(state.func_ir.arg_names, state.args, strict=False)
        flags = {name: kind.flags for name, kind in arguments if isinstance(kind, StructType)}
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                read = statement.value
                if getattr(read, "op", None) == "getattr" and read.attr in flags.get(read.value.name, ()):
                    statement.value = ir.Const(flags[read.value.name][read.attr], read.loc)
                    state.func_ir._definitions[statement.target.name] = [statement.value]
        return True


class _LinkOnlyLibrary(JITCodeLibrary):
    """LLVM code that can be linked, but has no machine code of its own."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, env: None)  # There is no loaded code to patch.

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class Compiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        stop_if_abandoned()
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), "subkernel")
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(FoldFlags, InlineClosureLikes)
        passes.finalize()
        return [passes]


@contextlib.contextmanager
def jit_enabled() -> Iterator[None]:
    """Suspend NUMBA_DISABLE_JIT: kernels cannot run as Python, and Numba compiles even `min` with `jit`."""
    config.reload_config()
    jit_disabled = config.DISABLE_JIT
    config.DISABLE_JIT = False
    try:
        yield
    finally:
        config.DISABLE_JIT = jit_disabled
