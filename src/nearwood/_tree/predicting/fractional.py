"""C4.5's rule for a missing cell: the row goes down every branch, each with part of its weight."""

import numpy as np

from ..._runtime import kernel
from ..._runtime.jit.struct import Struct
from .packed_tree import Router, next_node


class Spreading(Struct):
    """The rows that stopped at an inner node, and room for the pieces that they fall into."""

    rows: np.ndarray  # intp
    stops: np.ndarray  # intp: the node where each of `rows` stopped
    heaviest_only: int  # If not 0, a row stays whole and follows the heaviest child.
    stack_node: np.ndarray  # intp, one entry a leaf of the tree
    stack_share: np.ndarray
    piece_row: np.ndarray  # intp, at least one entry a leaf of the tree
    piece_leaf: np.ndarray  # intp
    piece_share: np.ndarray


@kernel
def spread(
    router: Router, cells: np.ndarray, row_step: int, column_step: int, job: Spreading, done: int
) -> tuple[int, int]:
    """List the pieces of rows `done` onwards, depth first, for as long as they are sure to fit.

    Returns how many rows are now done, and how many pieces this call wrote.
    """
    n_pieces = 0
    while done < len(job.rows) and n_pieces + len(job.stack_node) <= len(job.piece_row):
        row = job.rows[done]
        job.stack_node[0], job.stack_share[0], waiting = job.stops[done], 1.0, 1
        while waiting > 0:
            waiting -= 1
            node, share = job.stack_node[waiting], job.stack_share[waiting]
            first, count = router.first_child[node], router.n_children[node]
            if count == 0:
                job.piece_row[n_pieces], job.piece_leaf[n_pieces] = row, node
                job.piece_share[n_pieces] = share
                n_pieces += 1
                continue
            cell = cells[row * row_step + router.tests[node].column * column_step]
            taken = np.int64(next_node(router, np.uint32(node), cell))
            if taken == node:
                total, taken = 0.0, first
                for child in range(first, first + count):
                    total += router.weight[child]
                    if router.weight[child] > router.weight[taken]:
                        taken = child  # type: ignore[assignment]
                if total > 0.0 and job.heaviest_only == 0:
                    for child in range(first + count - 1, first - 1, -1):
                        if router.weight[child] > 0.0:
                            job.stack_node[waiting] = child
                            job.stack_share[waiting] = share * (router.weight[child] / total)
                            waiting += 1
                    continue
            job.stack_node[waiting], job.stack_share[waiting] = taken, share
            waiting += 1
        done += 1
    return done, n_pieces
