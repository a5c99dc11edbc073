"""Tiles for instructions that this CPU may lack."""

import llvmlite.binding as llvm
import pytest
from llvmlite import ir

from nearwood._runtime.simd_dot import DOTS, emit_dot


@pytest.mark.parametrize(
    ("name", "triple", "wanted"),
    [
        ("avx512vnni", "x86_64-unknown-linux", "vpdpbusd"),
        ("avxvnni", "x86_64-unknown-linux", "vpdpbusd"),
        ("avx2", "x86_64-unknown-linux", "vpmaddubsw"),
        ("avx2_int16", "x86_64-unknown-linux", "vpmaddwd"),
        ("dotprod", "aarch64-unknown-linux", "sdot"),
    ],
)
def test_each_instruction_assembles_with_only_the_features_that_it_asks_for(name, triple, wanted):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip(f"this LLVM cannot compile for {triple}")
    words, module = ir.VectorType(ir.IntType(32), 16), ir.Module()
    function = ir.Function(module, ir.FunctionType(words, [words] * 3), "step")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(emit_dot(builder, name, *function.args))
    machine = target.create_target_machine(features=",".join("+" + flag for flag in DOTS[name].features))
    assert wanted in machine.emit_assembly(llvm.parse_assembly(str(module)))
