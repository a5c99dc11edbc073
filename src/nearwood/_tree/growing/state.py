"""The grower's data, grouped by lifetime.

*Statistics* are float64 vectors: a row count, a weight, then sums (class weights, or weighted targets). Two
classes need one sum, that of class 1. All are whole numbers below 2^53 (see summary.py), so they add and
subtract exactly in any order. C4.5's fractional weights are the exception; their order is fixed instead.

A *sorted* column is a run of 64-bit entries in ascending order: a key that orders the values (32 bits), a
spare bit, the row's class if there is room (one bit for two classes, else five), and its position within its
node. Missing cells come last, and zeros are left out where they are most of the column. A *counted* column
has few values, and a histogram with one bin for each.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel
from ..._runtime.jit.struct import Struct

COUNT, WEIGHT, SUMS = 0, 1, 2
MISSING_KEY, ZERO_KEY = np.uint64(0xFFFFFFFF), np.uint64(0x80000000)
ONE, HALF, LOW_HALF = np.uint64(1), np.uint64(32), np.uint64(0xFFFFFFFF)
signed: Any = np.int64  # Numba's int() keeps an unsigned or narrow type.
MOST_ROWS = 2**30 - 1
# The bits of an entry that hold the row, where it has one class bit or none, and where it has five.
ROW_BITS, FEWER_ROW_BITS = 30, 26

# A multiway split has a branch for each declared level up to this many, and beyond for each level present.
MOST_DECLARED_BRANCHES = 100

# How a column is split. MANY_LEVELS is NOMINAL with a handicap; a TARGET only keeps rows in order of y.
ORDERED, NOMINAL, MANY_LEVELS, TARGET = 0, 1, 2, 3


def _record(**fields: str) -> np.dtype:
    return np.dtype([(name, kind) for kind, names in fields.items() for name in names.split()], align=True)


# A node that waits on a stack. Its rows are Rows[start:stop]. One unit of its weights is worth `unit`, and
# its mean target is `centre + step * sum / weight`. `lower` and `upper` bound its prediction. `priority` is
# the least gain on the way to it. Rows and entries are free from `row_top` and `entry_top` on. It is `open`
# if it may be split, `fresh` while its histograms must be counted anew, and `settled` once its columns are
# chosen.
FRAME = _record(
    i8="start stop depth parent branch n_spans row_top entry_top open fresh settled",
    u8="path",
    f8="unit step centre lower upper priority impurity",
)
# A column at a node: Rows.entries[start:stop], or those bins if it is counted (slot >= 0 in Columns.codes).
# It is searched only if `drawn` is 1; USED means that an ancestor has a branch for each of its values.
USED = -1
SPAN = _record(i8="start stop", i4="column slot drawn kind")
# A column's best split. `score` is `gain` less any handicap; `cut` says where (see criteria.py).
# `place` is for spreading.py.
OFFER = _record(f8="score gain left_weight middle threshold split_info", i8="cut place")
# The search under way. A cut matters only if its gain reaches `floor` and each side weighs `least`.
# The columns that its node has drawn have its `stamp` in Scratch.stamps.
GOAL = _record(f8="floor least slack per_gain handicap", i8="frame position n_live blocked stamp n_draws")
# A finished node. `parent` is a ledger's `first_id` plus a position in it. Leaves have priority -1.
RECORD = _record(
    i8="parent n_rows",
    f8="threshold weight impurity priority",
    i4="branch feature n_children missing_branch n_routes",
)
# A block of a sorted column that may hold the best cut.
BLOCK = _record(i8="start", f8="ceiling promise")


class Rules(Struct):
    """The targets, by row of the training set, and the limits."""

    y: np.ndarray  # float64 (outputs, rows); empty for classes
    weight: np.ndarray  # float64; empty unless the weights are fractional
    class_starts: np.ndarray  # where each output's classes start in the statistics, and the end
    logarithmic: int  # entropy or Poisson deviance, not squares
    row_mask: int  # of an entry
    weight_mask: int  # all bits, or none if Rows.weights holds a single 1
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight: float
    min_gain: float
    max_features: int
    fetches: int  # see fetching.py
    density: float  # the share of cells that are stored
    random: int
    monotonic: np.ndarray  # int8 a column
    tie_seed: int
    draw_seed: int
    c45: int
    ratio: int  # columns compete by gain ratio
    every_column: int  # each column's best split is wanted, not only the winner's
    min_cases: float
    turn: np.ndarray  # one int, which other threads change: the cells after which a kernel call should return
    bar: np.ndarray  # one float, rising as the tree grows: splits of lower priority are not wanted


class Source(Struct):
    """The caller's cells, where they lie."""

    address: np.ndarray  # a column; of its stored values if sparse
    stride: np.ndarray
    dtype: np.ndarray  # position in cells.DTYPES
    row_of: np.ndarray  # the caller's row for each training row; empty if they are the same
    indptr: np.ndarray  # as in CSC; empty if dense
    indices: np.ndarray


class Columns(Struct):
    source: Source
    codes: np.ndarray  # uint8 (rows, slots): the bins of the counted columns
    bin_value: np.ndarray  # ascending within a column, NaN last
    n_levels: np.ndarray  # 0 unless it is split by category
    many_valued: np.ndarray  # in C4.5's sense


class Rows(Struct):
    """What is known of each row. Every split reorders these, so that a node's rows lie side by side."""

    origin: np.ndarray  # int32: row of the training set
    weights: np.ndarray
    slots: np.ndarray  # int32 (outputs, rows): where its classes lie in the statistics; or no outputs
    amounts: np.ndarray  # (outputs, rows): what it adds to the sums; or no outputs
    moved: np.ndarray  # uint32: its branch, then its new position
    ordinal: np.ndarray  # uint32: its position within a branch of a multiway split, or see fetching.py
    entries: np.ndarray


class Stack(Struct):
    """Waiting nodes. The arrays have a row for each, but the last two serve the top one."""

    size: np.ndarray
    frames: np.ndarray
    totals: np.ndarray
    values: np.ndarray  # predictions, laid out as in Nodes.value
    spans: np.ndarray
    bins: np.ndarray  # (frames, bins, statistics); multiway trees count one node at a time
    offers: np.ndarray
    branches: np.ndarray  # see spreading.py


class Scratch(Struct):
    """One thread's working space."""

    goal: np.ndarray
    total: np.ndarray  # statistics of the rows being split
    left: np.ndarray
    seen: np.ndarray
    added: np.ndarray
    missing: np.ndarray
    beyond: np.ndarray
    terms: np.ndarray
    share: np.ndarray  # total sum / total weight
    live: np.ndarray  # the sums that are not zero throughout
    blocks: np.ndarray
    before: np.ndarray  # statistics of the rows before each block
    spare: np.ndarray  # uint64
    spare_floats: np.ndarray  # a view of `spare`
    stamps: np.ndarray  # empty if every column is searched
    counted: np.ndarray
    ones: np.ndarray  # see histograms.py
    groups: np.ndarray  # statistics by category
    edges: np.ndarray
    order: np.ndarray
    keys: np.ndarray
    group_branch: np.ndarray
    links: np.ndarray  # for absolute error and multiway splits
    losses: np.ndarray


class Ledger(Struct):
    """One thread's latest nodes, in the order that it finished them."""

    first_id: int
    used: np.ndarray  # records, routes
    records: np.ndarray
    values: np.ndarray
    routes: np.ndarray  # int32 (routes, 2): code, branch
    most_routes: int


class Grower(Struct):
    """The one argument of the grower's routines. Each combination of the flags is compiled apart."""

    classify: bool
    scalar: bool  # one sum: two classes or one numeric target
    several: bool  # any statistics; otherwise, unless scalar, the classes of one output
    extras: bool  # categories
    drawing: bool  # random splits or fetched columns
    absolute: bool
    multiway: bool
    rules: Rules
    columns: Columns
    rows: Rows
    stack: Stack
    scratch: Scratch
    ledger: Ledger


@inline_subkernel
def key_of(entry: np.uint64) -> np.uint64:
    return entry >> HALF


@inline_subkernel
def row_of(g: Grower, entry: np.uint64) -> np.uint64:
    return entry & np.uint64(MOST_ROWS if g.scalar else g.rules.row_mask)


@inline_subkernel
def luck(path: np.uint64, number: int, seed: int) -> np.uint64:
    """A hash that depends on a node's place in the tree, not on when it is reached (SplitMix64's mixer)."""
    bits = (path ^ np.uint64(seed)) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@inline_subkernel
def chance(path: np.uint64, number: int, seed: int) -> float:
    """`luck` as a number in [0, 1)."""
    return signed(luck(path, number, seed) >> np.uint64(11)) * 2.0**-53
