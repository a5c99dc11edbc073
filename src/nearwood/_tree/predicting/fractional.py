"""C4.5's rule for a missing cell: the row goes down every branch, each with a fraction of its weight."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime import kernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import int64
from ..topology import heaviest_branch
from .chunks import Chunk
from .packed_tree import PackedTree, next_node

_BATCH_SIZE = 1 << 15  # Fractions of rows. One row may reach every leaf, so they are not all listed at once.


class LeafWeights(NamedTuple):
    """Fractions of rows, in row order: this share of this row ends in this leaf."""

    row: np.ndarray
    leaf: np.ndarray
    share: np.ndarray


class FractionalState(Struct):
    rows: np.ndarray  # Those whose end node is not a leaf.
    end_nodes: np.ndarray  # Of each of `rows`.
    heaviest_only: int  # If not 0, a row stays whole and follows the heaviest child.
    # The fractions of one row that are still on their way down. There is room for one at each node.
    stack_node: np.ndarray
    stack_share: np.ndarray
    # A batch of `LeafWeights`, at least as long as the stack.
    out_row: np.ndarray
    out_leaf: np.ndarray
    out_share: np.ndarray


def traverse_fractional(chunk: Chunk, end_nodes: np.ndarray, heaviest_only: bool) -> Iterator[LeafWeights]:
    """Take on to their leaves the rows that ended at an inner node. Each batch overwrites the last."""
    tree = chunk.trees.prototype
    rows = np.flatnonzero(tree.n_children[end_nodes])
    if not len(rows):
        return
    n_nodes = len(tree.n_children)
    capacity = n_nodes + min(_BATCH_SIZE, n_nodes * (len(rows) - 1))
    state = FractionalState(
        rows=rows,
        end_nodes=end_nodes[rows],
        heaviest_only=int(heaviest_only),
        stack_node=np.empty(n_nodes, np.intp),
        stack_share=np.empty(n_nodes),
        out_row=np.empty(capacity, np.intp),
        out_leaf=np.empty(capacity, np.intp),
        out_share=np.empty(capacity),
    )
    n_done = 0
    while n_done < len(rows):
        n_done, size = _fill_batch(tree, chunk.cells, chunk.row_step, chunk.column_step, state, n_done)
        yield LeafWeights(state.out_row[:size], state.out_leaf[:size], state.out_share[:size])


@kernel
def _fill_batch(
    tree: PackedTree, cells: np.ndarray, row_step: int, column_step: int, state: FractionalState, n_done: int
) -> tuple[int, int]:
    """List the fractions of the rows after the first `n_done`, depth first, while they are sure to fit.

    Returns how many rows are now done, and how many fractions this call wrote.
    """
    size = 0
    while n_done < len(state.rows) and size + len(state.stack_node) <= len(state.out_row):
        row = state.rows[n_done]
        state.stack_node[0] = state.end_nodes[n_done]
        state.stack_share[0] = 1.0
        n_waiting = 1
        while n_waiting > 0:
            n_waiting -= 1
            node, share = state.stack_node[n_waiting], state.stack_share[n_waiting]
            first, n_children = tree.first_child[node], tree.n_children[node]
            if n_children == 0:
                state.out_row[size], state.out_leaf[size], state.out_share[size] = row, node, share
                size += 1
                continue
            cell = cells[row * row_step + tree.tests[node].column * column_step]
            taken = np.int64(next_node(tree, np.uint32(node), cell))
            if taken == node:  # The cell is missing.
                total = 0.0
                for child in range(first, first + n_children):
                    total += tree.weight[child]
                if total > 0.0 and state.heaviest_only == 0:
                    for child in range(first + n_children - 1, first - 1, -1):  # The first comes off first.
                        if tree.weight[child] > 0.0:
                            state.stack_node[n_waiting] = child
                            state.stack_share[n_waiting] = share * (tree.weight[child] / total)
                            n_waiting += 1
                    continue
                taken = first + heaviest_branch(tree.weight, int64(first), int64(n_children), False)
            state.stack_node[n_waiting], state.stack_share[n_waiting] = taken, share
            n_waiting += 1
        n_done += 1
    return n_done, size
