"""Tiles for instructions that this CPU may lack."""

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from naive.neighbors import full_sort
from neighbors.helpers import all_distances, assert_same

from nearwood import NearestNeighbors
from nearwood._runtime.simd import int_dot
from nearwood._runtime.simd.int_dot import DOTS, available_dots, emit_dot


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


def in_plain_arithmetic(builder, name, result, sums, first, second):
    """VPDPBUSD and SDOT as their manuals define them. Only the former takes its first bytes as unsigned."""
    count = 4 * result.count
    octets, words = (ir.VectorType(ir.IntType(size), count) for size in (8, 32))
    extend = builder.zext if "vpdpbusd" in name else builder.sext
    products = builder.mul(
        extend(builder.bitcast(first, octets), words), builder.sext(builder.bitcast(second, octets), words)
    )
    for byte in range(4):
        lanes = result(list(range(byte, count, 4)))
        sums = builder.add(sums, builder.shuffle_vector(products, products, lanes))
    return sums


@pytest.mark.parametrize("name", sorted({"avx512vnni", "avxvnni", "dotprod"} - set(available_dots())))
def test_an_emulated_tile_is_exact(name, rng, monkeypatch):
    monkeypatch.setattr(int_dot, "call", in_plain_arithmetic)
    extreme = np.ones((1, 140_000), np.float32) * np.float32(rng.uniform(-1, 1, size=(60, 1)))
    for X in rng.normal(size=(1500, 3)), rng.standard_cauchy((1500, 150)), extreme:
        model = NearestNeighbors(n_neighbors=45, algorithm="brute").fit(X)
        model._index.searcher().dots = [name]
        assert_same(model.kneighbors(X[:8] * 1.01), full_sort(all_distances(X, X[:8] * 1.01), 45))
