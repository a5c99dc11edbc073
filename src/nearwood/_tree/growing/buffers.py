"""The memory that growing works in. Kernels allocate nothing: they return, and say what has run out."""

import numpy as np

from ..._runtime import inline_subkernel, view_subkernel
from ..._runtime.jit.struct import Struct
from .data.binning import MAX_BINS
from .data.subtree_ranks import MAX_SMALL_ROWS
from .records import NODE_RECORD, unshared_zeros

# A word for each row, from half a megabyte to two: copying nodes out takes the GIL, so it should be rare.
_MIN_BUFFER_WORDS, _MAX_BUFFER_WORDS = 2**16, 2**18
_MIN_BUFFER_NODES = (
    4 * MAX_SMALL_ROWS
)  # With thousands of classes, copying out fewer would be mostly Python's time.
_WORDS_A_RECORD = NODE_RECORD.itemsize // 8
_VECTOR_SLACK = 8  # Vector stores may write this far beyond what they keep.
_USED = np.dtype([("n_records", "i8"), ("n_routes", "i8"), ("chunk", "i8")], align=True)
_PARENT = np.dtype(
    [
        ("start", "i8"),
        ("n_rows", "i8"),
        ("n_branches", "i8"),  # 0 after a split that was partitioned in two.
        ("n_fractional", "i8"),
        ("n_recipients", "i8"),
    ],
    align=True,
)


class BranchPlan(Struct):
    """Where the rows of a multiway split have gone, so that its columns can follow."""

    parent: np.ndarray  # One record about the node that was split.
    # By branch.
    n_own: np.ndarray  # Its rows, without the fractional ones.
    share: np.ndarray  # Of the weight of all such rows.
    first_row: np.ndarray
    stack_place: np.ndarray
    recipients: np.ndarray  # The branches that get a part of each fractional row.
    entry_start: np.ndarray  # By column: where its children's entries begin.


def new_branch_plan(max_groups: int, n_columns: int) -> BranchPlan:
    length = max(max_groups, 2) + 1
    n_own, first_row, stack_place, recipients = np.empty((4, length), np.int64)
    return BranchPlan(
        parent=unshared_zeros(1, _PARENT),
        n_own=n_own,
        share=np.empty(length),
        first_row=first_row,
        stack_place=stack_place,
        recipients=recipients,
        entry_start=np.empty(n_columns, np.int64),
    )


class NodeStack(Struct):
    """The nodes of a subtree that wait to be split. The top one is next."""

    size: np.ndarray  # One int.
    # By place in the stack.
    nodes: np.ndarray  # PENDING_NODE
    totals: np.ndarray  # Statistics.
    values: np.ndarray  # Predictions, laid out as in `Nodes.value`.
    columns: np.ndarray  # (places, columns) COLUMN_RANGE
    idle: np.ndarray  # (places, columns) IDLE_COLUMN; no columns, unless the table is sparse.
    histograms: np.ndarray  # (places, bins, statistics); only one place, unless `keeps_histograms`.
    constants: np.ndarray  # int64 (places, words): a bit for each gathered column that is known not to vary.
    # For the top node.
    splits: np.ndarray  # The SPLIT_INFO of each of its columns.
    plan: BranchPlan  # 0 unless the tree is multiway.
    keeps_histograms: int  # A multiway tree does not: it has many waiting nodes, and no sibling to subtract.
    leaves_need_columns: int  # They do for absolute error, whose medians come from the sorted targets.


@view_subkernel
def histograms_of(stack: NodeStack, at: int) -> np.ndarray:
    return stack.histograms[at * stack.keeps_histograms]


class Scratch(Struct):
    """One thread's working space, apart from that of its search."""

    spare: np.ndarray  # uint64: rows or entries on their way to a child.
    spare_floats: np.ndarray  # The same memory.
    new_place: np.ndarray  # uint32, by row of a multiway split.
    cursors: np.ndarray  # By branch.
    bin_branch: np.ndarray  # By bin of the column that is split.
    y_offsets: np.ndarray  # By output.


def new_scratch(n_rows: int, n_outputs: int, max_groups: int, is_multiway: bool) -> Scratch:
    n_spare = n_rows if is_multiway else n_rows // 2  # Of two children, only the smaller is set aside.
    spare = np.empty(n_spare + _VECTOR_SLACK, np.uint64)
    n_cursors = max(max_groups, 2) + 1
    small = unshared_zeros(n_cursors + MAX_BINS + n_outputs, np.int64)
    return Scratch(
        spare=spare,
        spare_floats=spare.view(np.float64),
        new_place=np.empty(n_rows if is_multiway else 0, np.uint32),
        cursors=small[:n_cursors],
        bin_branch=small[n_cursors:-n_outputs],
        y_offsets=small[-n_outputs:].view(np.float64),
    )


class NodeBuffer(Struct):
    """One thread's latest nodes, in the order that it finished them.

    When it is full it is copied out as a chunk. A node's id is `(chunk << 32) | position`.
    """

    used: np.ndarray  # One record: how much of the arrays below is filled, and the number of the chunk.
    records: np.ndarray  # NODE_RECORD
    values: np.ndarray
    routes: np.ndarray  # int32 (routes, 2): category, branch.
    max_routes: int  # Of one node.


@inline_subkernel
def has_room(output: NodeBuffer, n_records: int, n_routes: int) -> bool:
    used = output.used[0]
    has_room_for_routes = used.n_routes + n_routes <= len(output.routes) or output.max_routes == 0
    return used.n_records + n_records <= len(output.records) and has_room_for_routes


@view_subkernel
def free_routes(output: NodeBuffer) -> np.ndarray:
    return output.routes[output.used[0].n_routes :]


def new_node_buffer(chunk: int, n_rows: int, n_values: int, max_routes: int) -> NodeBuffer:
    n_words = min(max(n_rows, _MIN_BUFFER_WORDS), _MAX_BUFFER_WORDS)
    capacity = min(2 * n_rows, max(n_words // (_WORDS_A_RECORD + n_values), _MIN_BUFFER_NODES)) + 1
    used = unshared_zeros(1, _USED)
    used[0] = 0, 0, chunk
    return NodeBuffer(
        used=used,
        records=np.empty(capacity, NODE_RECORD),
        values=np.empty((capacity, n_values)),
        routes=np.empty((2 * (max_routes + capacity + MAX_SMALL_ROWS**2) if max_routes else 0, 2), np.int32),
        max_routes=max_routes,
    )
