"""Small experiments that tell the planner how a k-d tree would do on these rows.

That depends on their intrinsic dimension, which the number of columns does not show. Costs are counted
visits, never times, so the same job always gets the same plan.
"""

import numpy as np

from ..metrics.metric import ABSOLUTE, LARGEST, POWER, SQUARES
from ..metrics.norms import prepare_queries
from ..metrics.row_matrix import RowMatrix
from ..metrics.transform import FilterTransform, strided_sample, transform_rows
from ..results.collector import top_k_collector
from .dataset import SearchDataset
from .kdtree import KDTreeSearch
from .kdtree_build import KDTreeArrays, build_tree

N_PROBES = 16  # Rows that serve as queries.
_SIZE_RATIO = 6  # Of the two trial trees.
_NEGLIGIBLE = 0.03  # Of the distance between neighbours: what the columns left out may add up to.
# Looking for such columns pays only with more rows than this, and with a width in this range.
_MIN_ROWS, _MIN_COLUMNS, _MAX_COLUMNS = 4096, 8, 4096
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS, _SAMPLE_CELLS = 64, 1024, 1 << 16


def probe_query_cost(
    dataset: SearchDataset, tree: KDTreeArrays, matrix: np.ndarray, rows: np.ndarray, k: int
) -> float:
    """Nanoseconds for a query in this tree, on average over a few of these rows."""
    probes = prepare_queries(dataset.metric, matrix[rows[strided_sample(len(rows), N_PROBES)]])
    collector = top_k_collector(probes.n_rows, min(k, len(tree.order)))
    return KDTreeSearch(dataset, tree).search_and_cost(dataset, probes, collector) / probes.n_rows


def extrapolate_query_cost(
    dataset: SearchDataset,
    transform: FilterTransform,
    matrix: np.ndarray,
    rows: np.ndarray,
    k: int,
    sample_size: int,
) -> float:
    """The same for a tree of all these rows, from trees over two samples. Often off by a factor of 3."""
    chosen = rows[strided_sample(len(rows), sample_size)]
    probes, sample = chosen[:N_PROBES], chosen[N_PROBES:]
    without_duplicates = dataset.replace(next_duplicate=dataset.next_duplicate[:0])
    small_cost, large_cost = (
        probe_query_cost(
            without_duplicates, build_tree(transform, dataset.rows, part, 1)[0], matrix, probes, k
        )
        for part in (sample[::_SIZE_RATIO], sample)
    )
    # The cost grows as a power of the size. The exponent falls as a tree gets deeper, hence the 1.5, and the
    # result is still too high, more so with few columns. Both corrections were found by trial.
    exponent = np.clip(np.log(large_cost / small_cost) / np.log(_SIZE_RATIO), 0.1, 1) ** 1.5
    correction = np.clip(len(transform.columns) / 33, 0.36, 0.72)
    return float(large_cost * (len(rows) / sample_size) ** exponent * correction)


def columns_that_matter(transform: FilterTransform, matrix: RowMatrix, rows: np.ndarray) -> np.ndarray | None:
    """The columns without those that add next to nothing to the distance between neighbours; None for all."""
    n_columns = matrix.n_columns
    is_worth_it = len(rows) > _MIN_ROWS and _MIN_COLUMNS < n_columns < _MAX_COLUMNS
    if not is_worth_it or transform.term not in (SQUARES, ABSOLUTE, LARGEST, POWER):
        return None
    p = 2 if transform.term == SQUARES else 1
    sample_size = max(_MIN_SAMPLE_ROWS, min(_MAX_SAMPLE_ROWS, _SAMPLE_CELLS // n_columns))
    sample = transform_rows(transform, matrix, rows[strided_sample(len(rows), sample_size)])[:, :, 0]
    mean_terms = (np.abs(sample[1:] - sample[:-1]) ** p).mean(axis=0, dtype=np.float64)
    smallest_first = np.argsort(mean_terms)
    if mean_terms[smallest_first[0]] > _NEGLIGIBLE**p * mean_terms.sum() / 4:
        return None  # Even the smallest counts between random rows, and neighbours are closer than those.

    nearest_sums = [np.sort((np.abs(sample - row) ** p).sum(axis=1))[1] for row in sample[:9]]
    negligible_sum = _NEGLIGIBLE**p * np.median(nearest_sums)
    n_negligible = np.searchsorted(np.cumsum(mean_terms[smallest_first]), negligible_sum)
    if n_negligible <= n_columns // 3:  # The shortlist, which needs all columns, is worth more.
        return None
    return np.sort(smallest_first[min(n_negligible, n_columns - 1) :])
