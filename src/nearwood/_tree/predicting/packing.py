"""From `Nodes` to a `PackedTree`, which describes the layout."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._runtime.simd.struct_list import addresses_of
from ..nodes import ALL_BRANCHES, DTYPES, Nodes
from ..sparse_shares import SparseShares
from ..topology import offsets_of, ranges
from .packed_tree import (
    AT_LEAF,
    MISSING_RIGHT,
    MISSING_STAYS,
    ROUTES,
    SEARCHED,
    TEST,
    PackedTree,
    PackedTrees,
)

# Routes get an entry for every code up to their highest, unless that takes over this many bits a route plus
# a cache line. The table then stays in proportion to the tree.
_MAX_BITS_PER_ROUTE = 128
_FREE_BITS = 512
_WORD_BITS = 64
_MAX_NODES = 2**30  # A link has 30 bits for the first child.
_MAX_ENTRIES = 2**32
_MAX_TABLED_CODES = 2**20  # Below this, a whole number leaves the low half of its float free.
_MAX_USUAL_DEPTH = 32  # Beyond this, depths vary so much that most rows would idle at their leaves.
_NO_VALUES = np.empty((0, 1, 1))


def pack(nodes: Nodes, value: np.ndarray | SparseShares = _NO_VALUES) -> PackedTree:
    """`value` is what the leaves predict, laid out as `Nodes.value`. It is not copied."""
    n_nodes = len(nodes.feature)
    if n_nodes > _MAX_NODES:
        raise ValueError(f"A tree of {n_nodes:,} nodes is too large to predict with. Limit max_leaf_nodes.")
    is_inner = nodes.n_children > 0
    stays = nodes.missing_branch == ALL_BRANCHES
    has_fractional_rows = bool(stays.any())
    is_simple = not len(nodes.route_code) and not has_fractional_rows

    kind = nodes.missing_branch * MISSING_RIGHT
    if not is_simple:
        has_routes = nodes.route_offsets[1:] > nodes.route_offsets[:-1]
        kind = np.where(has_routes, ROUTES, np.where(stays, MISSING_STAYS, kind))
    own_number = np.arange(n_nodes, dtype=np.int64)
    at_leaves = np.int64(AT_LEAF << 32) | (value.row if isinstance(value, SparseShares) else 0)
    tests = np.empty(n_nodes, TEST)
    tests["threshold"] = np.where(is_inner, nodes.threshold, at_leaves.view(np.float64))
    tests["column"] = nodes.feature * is_inner
    tests["link"] = 4 * np.where(is_inner, nodes.first_child, own_number) + kind

    n_distinct_entries = 2 if is_simple else int(nodes.n_children.max()) + has_fractional_rows
    entry_shift = ((n_distinct_entries - 1).bit_length() - 1).bit_length()  # The least that is wide enough.
    entry_mask = 2 ** (2**entry_shift) - 1
    branches = _threshold_entries(entry_shift, entry_mask)
    if len(nodes.route_code):
        branches = _append_routes(branches, nodes, tests, entry_shift, entry_mask)

    with np.errstate(over="ignore"):
        mean_depth = float((nodes.weight * is_inner / nodes.weight[0]).sum())
    n_kept = n_nodes if has_fractional_rows else 0
    return PackedTree(
        tests=tests,
        is_simple=is_simple,
        branches=branches,
        entry_shift=entry_shift,
        entry_mask=entry_mask,
        stay_entry=entry_mask if has_fractional_rows else -1,
        mean_depth=mean_depth,
        usual_depth=round(min(max(mean_depth, 1), _MAX_USUAL_DEPTH)),
        first_child=nodes.first_child[:n_kept].astype(DTYPES.first_child),
        n_children=nodes.n_children[:n_kept].astype(DTYPES.n_children),
        weight=nodes.weight[:n_kept].astype(DTYPES.weight),
        **_value_fields(value),
    )


def join(trees: Sequence[PackedTree]) -> PackedTrees:
    prototype = next((tree for tree in trees if not tree.is_simple), trees[0])
    return PackedTrees(prototype=prototype, addresses=addresses_of(trees))


def _value_fields(value: np.ndarray | SparseShares) -> dict[str, Any]:
    if isinstance(value, SparseShares):
        values, offsets, positions = value.share, value.offsets, value.position
    else:
        values, offsets, positions = value.reshape(-1), np.empty(0, np.int64), np.empty(0, np.int32)
    n_values = value.shape[1] * value.shape[2]
    return {"n_values": n_values, "values": values, "value_offsets": offsets, "value_positions": positions}


@functools.cache
def _threshold_entries(entry_shift: int, stay: int) -> np.ndarray:
    """The words that every table of branches begins with."""
    entries = [*(0, 0, 1, 0), *(0, stay, 1, 0), *(0, 1, 1, 0)]  # In the order of the kinds.
    bits = sum(entry << (place << entry_shift) for place, entry in enumerate(entries))
    word_starts = range(0, len(entries) << entry_shift, _WORD_BITS)
    return np.array([(bits >> start) % 2**_WORD_BITS for start in word_starts], np.uint64)


def _append_routes(
    head: np.ndarray, nodes: Nodes, tests: np.ndarray, entry_shift: int, entry_mask: int
) -> np.ndarray:
    """Return the whole table of branches, and point `tests` at it."""
    n_routes = np.diff(nodes.route_offsets)
    routed = np.flatnonzero(n_routes)
    n_routes = n_routes[routed]
    default = nodes.missing_branch[routed].astype(np.int64) & entry_mask  # ALL_BRANCHES becomes all ones.

    # Only the routes that lead elsewhere than a missing cell need writing down.
    owner = np.arange(len(routed)).repeat(n_routes)
    listed = np.flatnonzero(nodes.route_branch != default[owner])
    owner = owner[listed]
    code = nodes.route_code[listed].astype(np.int64)
    branch = nodes.route_branch[listed]
    n_listed = np.bincount(owner, minlength=len(routed))
    n_codes = np.ones(len(routed), np.int64)
    np.maximum.at(n_codes, owner, code + 1)

    n_bits = (n_codes + 2) << entry_shift
    is_searched = (n_bits > _MAX_BITS_PER_ROUTE * n_routes + _FREE_BITS) | (n_codes >= _MAX_TABLED_CODES)
    n_words = np.where(is_searched, 1 + n_listed, (n_bits + _WORD_BITS - 1) // _WORD_BITS)
    entries_per_word = _WORD_BITS >> entry_shift
    if (len(head) + n_words.sum()) * entries_per_word > _MAX_ENTRIES:
        raise ValueError("This tree lists too many categories to predict with. Limit max_leaf_nodes.")
    start = len(head) + offsets_of(n_words)[:-1]
    tests["threshold"][routed] = n_codes
    tests["high_half"][routed[is_searched]] = SEARCHED
    tests["routes_start"][routed] = np.where(is_searched, start, start * entries_per_word + 1)

    # Every entry starts as the default. With entries of two bits, 0b0101...01 times it fills a word.
    ones = np.uint64((2**_WORD_BITS - 1) // entry_mask)
    words = np.concatenate([head, (default.astype(np.uint64) * ones).repeat(n_words)])
    tabled = np.flatnonzero(~is_searched[owner])
    word, bit = np.divmod((code[tabled] + 1) << entry_shift, _WORD_BITS)
    change = (branch[tabled] ^ default[owner[tabled]]) << bit
    np.bitwise_xor.at(words, start[owner[tabled]] + word, change.view(np.uint64))

    searched = np.flatnonzero(is_searched[owner])
    words[start[is_searched]] = (n_listed[is_searched] << 32) | default[is_searched]
    words[ranges(start[is_searched] + 1, n_listed[is_searched])] = (code[searched] << 32) | branch[searched]
    return words
