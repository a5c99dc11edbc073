"""The rows at one node, and the state of the search for their best tree.

A tree's cost is the weight of the rows that it gets wrong, plus a price for each split. Weights are whole
numbers, and the price is rounded so that all sums are exact in float64.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import inline_subkernel, kernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import load_scalar, store
from .orderings import (
    BY_CLASS,
    CLASS_MASK,
    MISSING_FIRST_RANK,
    RANK_MASK,
    ROW_MASK,
    STANDS_ALONE,
    Orderings,
    rank_of,
    row_of,
)

LANES = 32  # Tests are tried in batches, one in each lane of a vector.
ALL_ROWS = LANES - 1  # This lane holds no test. It sends every row left.
LEFT, RIGHT = 0, 1
NO_TEST = -1
END_OF_RUNS = -1  # Its position is beyond every row, and its rank is that of none.

# The untried tests of an ordering whose last row on the left is among `start:stop`, with lower bounds on the
# costs of their two subtrees.
INTERVAL = np.dtype(
    [("ordering", "i8"), ("start", "i4"), ("stop", "i4"), ("left_bound", "f8"), ("right_bound", "f8")],
    align=True,
)
# A test that sends `start:stop` of an ordering left, with the missing cells if they come first.
CANDIDATE = np.dtype([("ordering", "i8"), ("start", "i8"), ("stop", "i8"), ("interval", "i8")], align=True)
STATE = np.dtype(
    [
        ("n_rows", "i8"),
        ("weight", "f8"),
        ("cutoff", "f8"),  # The caller has no use for a tree unless it costs less.
        ("upper_bound", "f8"),  # The cost of the best tree so far.
        ("best_ordering", "i8"),  # Its root's test, or NO_TEST if it is the tree that the search began with,
        ("best_row", "i8"),  # and that test's last row on the left.
        ("closed_bound", "f8"),  # No tree costs less whose root's test has left the queue.
        ("shallower_bound", "f8"),  # No tree costs less that has one level fewer.
        ("head", "i8"),  # How many intervals have left the queue,
        ("tail", "i8"),  # and how many have joined it.
        ("n_candidates", "i8"),
    ],
    align=True,
)


class Problem(NamedTuple):
    orderings: Orderings
    y: np.ndarray
    weight: np.ndarray  # float64, one for each row.
    price: float  # Of a split.
    n_classes: int


class Subproblem(Struct):
    """One is used again for node after node. Its arrays have room for all rows, but touch only what they use.

    A run is a stretch of one class in an ordering, within which no stump needs to cut: part of one group, or
    several whole groups. It is stored as its last entry, with that entry's position in place of the row.
    """

    info: np.ndarray
    weight: np.ndarray
    price: float
    n_classes: int
    state: np.ndarray  # One STATE.
    entries: np.ndarray  # (orderings, rows)
    runs: np.ndarray  # (orderings, runs and END_OF_RUNS)
    queue: np.ndarray  # A ring of INTERVALs. They do not overlap, which limits their number.
    candidates: np.ndarray  # The batch.
    goes_left: np.ndarray  # uint32 for each row of the table, with a bit for each lane.
    bounds: np.ndarray  # (side, lane): no subtree costs less,
    costs: np.ndarray  # and one was found that costs this.


def new_subproblem(problem: Problem) -> Subproblem:
    info, entries = problem.orderings
    n_orderings, n_rows = entries.shape
    return Subproblem(
        info=info,
        weight=problem.weight,
        price=problem.price,
        n_classes=problem.n_classes,
        state=np.zeros(1, STATE),
        entries=np.empty((n_orderings, n_rows + 1), np.int64),
        runs=np.empty((n_orderings, n_rows + 1), np.int64),
        queue=np.empty(n_orderings * (n_rows // 2 + 1) + 4 * LANES, INTERVAL),
        candidates=np.empty(ALL_ROWS, CANDIDATE),
        goes_left=np.empty(n_rows, np.uint32),
        bounds=np.empty((2, LANES)),
        costs=np.empty((2, LANES)),
    )


@kernel
def select_rows(
    entries: np.ndarray, n_rows: int, goes_left: np.ndarray, lane: int, side: int, child: Subproblem
) -> None:
    """Give `child` those of a parent's rows that take one side in one lane. Its best tree is then a leaf."""
    n_selected = 0
    for ordering in range(len(entries)):
        source, target = entries[ordering], child.entries[ordering]
        n_selected = 0
        for i in range(n_rows):
            entry = load_scalar(source, i)
            store(target, n_selected, entry)
            n_selected += ((load_scalar(goes_left, row_of(entry)) >> lane) & 1) ^ side
        _find_runs(target, n_selected, sweeps_two_classes(child, ordering), child.runs[ordering])

    total = heaviest = 0.0
    start = 0
    for run in child.runs[BY_CLASS]:
        if run == END_OF_RUNS:
            break
        of_class = weight_of_rows(child, BY_CLASS, start, position_of(run) + 1)
        total += of_class
        heaviest = max(heaviest, of_class)
        start = position_of(run) + 1
    state = child.state[0]
    state.n_rows = n_selected
    state.weight = total
    state.upper_bound = total - heaviest
    state.best_ordering = NO_TEST


@inline_subkernel
def sweeps_two_classes(node: Subproblem, ordering: int) -> bool:
    """With two classes, a sweep for thresholds needs only the lead of one over the other, at each cut."""
    return node.n_classes == 2 and ordering != BY_CLASS and not node.info[ordering].by_level


@subkernel
def _find_runs(entries: np.ndarray, n_rows: int, mixes_classes: bool, runs: np.ndarray) -> None:
    """A run ends where the next entry differs in certain bits. With `mixes_classes`, no group is divided."""
    bits_if_alone = RANK_MASK if mixes_classes else RANK_MASK | CLASS_MASK
    n_runs = 0
    entry = entries[0]
    for i in range(n_rows - 1):
        following = load_scalar(entries, i + 1)
        bits = bits_if_alone if entry & STANDS_ALONE else STANDS_ALONE | CLASS_MASK
        store(runs, n_runs, (entry & ~ROW_MASK) | i)  # The next store replaces it, unless the run ends here.
        n_runs += ((entry ^ following) & bits) != 0
        entry = following
    runs[n_runs] = (entry & ~ROW_MASK) | (n_rows - 1)
    runs[n_runs + 1] = END_OF_RUNS


@inline_subkernel
def position_of(run: int) -> int:
    return run & ROW_MASK


@subkernel
def weight_of_rows(node: Subproblem, ordering: int, start: int, stop: int) -> float:
    entries = node.entries[ordering]
    total = 0.0
    for i in range(start, stop):
        total += load_scalar(node.weight, row_of(load_scalar(entries, i)))
    return total


@subkernel
def has_tests(node: Subproblem, ordering: int) -> bool:
    """Whether an ordering can part the node's rows, in some way that its twin cannot."""
    first_rank = rank_of(node.entries[ordering, 0])
    if node.info[ordering].missing_first and first_rank != MISSING_FIRST_RANK:
        return False
    return first_rank != rank_of(node.entries[ordering, node.state[0].n_rows - 1])
