"""One random threshold for a sorted column, as in extremely randomised trees."""

from ...._data.matrix_view import MatrixView
from ...._runtime import cold_subkernel
from ..criteria.criterion import add_stats, set_stats
from ..data.rows import RowState
from ..randomness import MISSING_SIDE_STREAM, THRESHOLD_STREAM, node_uniform, random_threshold
from ..records import Record
from .sorted_column import right_is_quicker, sum_entries, value_at, zero_and_missing_offsets
from .splitter import Splitter, evaluate_split, threshold_cut


@cold_subkernel
def draw_cut(splitter: Splitter, matrix: MatrixView, rows: RowState, node: Record, column: Record) -> int:
    """Draw a threshold evenly between the column's extremes, and a side for its missing cells."""
    search = splitter.state[0]
    _, missing_start, has_zeros = zero_and_missing_offsets(rows, column, search.n_rows)
    start, last = column.start, missing_start + has_zeros - 1
    low = value_at(matrix, rows, node, column, start)
    high = value_at(matrix, rows, node, column, last)
    if low == high:  # Only the missing cells can be split off.
        return threshold_cut(last + 1, 0)
    uniform = node_uniform(node.path, THRESHOLD_STREAM, search.feature, splitter.draw_seed)
    threshold = random_threshold(uniform, low, high)
    if threshold < high:  # Otherwise an end is infinite, and the highest values are split off.
        search.threshold = threshold
    while start < last:  # A binary search for the first place that goes right.
        middle = (start + last) >> 1
        value = value_at(matrix, rows, node, column, middle)
        if value > threshold or value == high:
            last = middle
        else:
            start = middle + 1
    missing_left = 0
    if missing_start < column.stop:
        missing_left += node_uniform(node.path, MISSING_SIDE_STREAM, search.feature, splitter.draw_seed) < 0.5
    return threshold_cut(start, missing_left)


@cold_subkernel
def try_one_cut(splitter: Splitter, rows: RowState, column: Record, cut: int) -> None:
    criterion, left = splitter.criterion, splitter.left
    place, missing_left = cut >> 1, cut & 1
    zeros_at, missing_start, has_zeros = zero_and_missing_offsets(rows, column, splitter.state[0].n_rows)
    sum_entries(splitter, rows, splitter.missing, missing_start, column.stop)
    if right_is_quicker(column, place, zeros_at, missing_start, has_zeros):
        sum_entries(splitter, rows, splitter.part, place - has_zeros, missing_start)
        set_stats(criterion, left, criterion.total, 1.0)
        add_stats(criterion, left, splitter.part, -1.0)
        missing_factor = missing_left - 1.0  # They are in it already.
    else:
        sum_entries(splitter, rows, left, column.start, place)
        missing_factor = float(missing_left)
    add_stats(criterion, left, splitter.missing, missing_factor)
    evaluate_split(splitter, cut)
