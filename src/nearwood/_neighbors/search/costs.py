"""Rough costs in nanoseconds, by which engines are chosen and their work is divided.

Each is a fixed part and a part for every column. Only their ratios matter, and only for speed: no answer
depends on them. Those of tiles follow from the instructions that they run, and the width of their vectors.
The "sweep" workloads of the benchmark show whether they lead to the right engine.
"""

import numpy as np

from ..._runtime.jit.levels import cpu_features
from ..._runtime.simd.int_dot import DOTS
from ..bits import ceil_div
from ..metrics.metric import MAX_WHOLE_POWER, MONOTONIC_FORMULAS, POWER, SQUARES, Metric
from ..metrics.row_matrix import LANES

NEIGHBOR_COST = 60  # Keeping, sorting and returning one of the k.
HEAP_PUSH_COST = 20
CANDIDATE_COST = 15  # Fetching and offering a row that passed a filter, apart from its distance.
SCORE_COST = 0.2  # What `SmallTableBruteForce` spends on each pair, beyond the tile.
SETUP_COST = 5e5  # The Python around building any structure.
CALL_COST = 2e4  # The Python around each search through a filter.

# A tile is bound by the CPU's multipliers. A step is one instruction on them, whatever its width.
_STEP_COST = 0.2
_FLOAT_LANES = 16 if "avx512f" in cpu_features() else 8 if "avx2" in cpu_features() else 4
_DOT_STEPS = {  # The 32-bit lanes of each instruction, and its steps for a word. An addition counts a little.
    "avx512vnni": (16, 1.0),
    "avxvnni": (8, 1.0),
    "avx2": (8, 1.15),
    "avx2_int16": (max(_FLOAT_LANES, 8), 1.15),  # With AVX-512, LLVM joins its halves.
    "dotprod": (4, 1.0),
}
_DIFFERENCE_STEPS, _POWER_STEPS = 1.3, 8  # For a column of floats.
_TEST_STEPS = 8  # Comparing a vector of sums with the limit, and storing the mask.


def exact_cost(n_columns: int) -> float:
    """One exact distance. Columns past the last whole vector are added one by one."""
    return 8 + 0.15 * n_columns + 0.5 * (n_columns % LANES)


def distance_cost(metric: Metric, n_columns: int) -> float:
    """The same with the time of Minkowski's powers, which are taken by squaring or else by `pow`."""
    if metric.term != POWER:
        return exact_cost(n_columns)
    is_whole = metric.p <= MAX_WHOLE_POWER and metric.p.is_integer()
    return exact_cost(n_columns) + 20 + n_columns * (0.5 if is_whole else 15)


def batched_cost(metric: Metric, n_columns: int, n_queries: int) -> float:
    """The same in batches of rows, which are transposed once for all queries. Infinity if they cannot be."""
    if metric.formula not in MONOTONIC_FORMULAS:
        return np.inf
    per_term = 0.11 if metric.term == SQUARES else 0.15
    per_transposed_cell = 0.5
    return 0.8 + n_columns * (per_term + per_transposed_cell / n_queries)


def batched_break_even(metric: Metric, n_columns: int, n_queries: int) -> float:
    """The share of all pairs that costs as much to rerank one by one as all do to measure in batches."""
    fetching = 8
    return batched_cost(metric, n_columns, n_queries) / (fetching + exact_cost(n_columns))


def sparse_exact_cost(stored_per_row: float) -> float:
    """One exact distance between sparse rows, whose merge branches unpredictably."""
    return 30 + 8 * stored_per_row


def tile_cost(n_columns: int, term: int, dot: str | None) -> float:
    """One pair in a tile of brute force: an integer tile by the instruction `dot`, or else one of floats."""
    if dot:
        lanes, steps_per_word = _DOT_STEPS[dot]
        steps = ceil_div(n_columns, DOTS[dot].columns) * steps_per_word / lanes
    else:
        steps = n_columns * (_POWER_STEPS if term == POWER else _DIFFERENCE_STEPS) / _FLOAT_LANES
    return _STEP_COST * (steps + _TEST_STEPS / _FLOAT_LANES)


def packing_cost(n_rows: int, n_columns: int) -> float:
    """Preparing the rows for brute force."""
    return SETUP_COST + n_rows * (40 + 1.8 * n_columns)


def screening_cost(n_rows: int, n_columns: int) -> float:
    """Learning a screen, and projecting, ordering and coding the rows for it."""
    return 4 * SETUP_COST + 6e3 * n_columns + n_rows * (250 + 0.6 * n_columns)


def visit_cost(n_columns: int) -> float:
    """One node or leaf of the k-d tree."""
    return 22 + 2.1 * n_columns


def tree_build_cost(n_rows: int, n_columns: int) -> float:
    return SETUP_COST + n_rows * (45 + 4 * n_columns)


def subset_cost(n_rows: int, n_marked: int, row_bytes: int) -> float:
    """Listing the rows that a mask marks, planning a search of them, and fetching them from far apart."""
    return CALL_COST + 0.1 * n_rows + n_marked * (3 + 0.03 * row_bytes)


def extra_segment_cost(n_queries: int, k: int) -> float:
    """What a search costs more for each further segment that the same rows are divided into."""
    return 2 * CALL_COST + n_queries * (400 + k * NEIGHBOR_COST)


def trial_cost_per_row(n_columns: int) -> float:
    """Building and searching the planner's trial trees, for each row of their sample."""
    return 40 + 9 * n_columns + n_columns**2 / 50
