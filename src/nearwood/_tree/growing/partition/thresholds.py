"""A split names the two rows between whose cells its threshold lies. Here those cells are read."""

import numpy as np

from ...._data.matrix_view import MatrixView
from ...._runtime import inline_subkernel, kernel
from ...._runtime.simd.memory import prefetch_at
from ...._runtime.simd.vector import stack_array
from ..records import signed, unsigned
from ..splitting.sorted_column import value_of_sample
from .routing import midpoint

_BLOCK_RECORDS = 128


@inline_subkernel
def _prefetch_cell(matrix: MatrixView, feature: int, sample: int) -> None:
    row = matrix.row_of[sample] if len(matrix.row_of) else sample
    prefetch_at(matrix.address[feature] + row * matrix.stride[feature])


@kernel
def read_thresholds(matrix: MatrixView, records: np.ndarray) -> None:
    """The cells lie scattered over the table. Asked for a block at a time, their cache misses overlap."""
    waiting = stack_array(np.int64, _BLOCK_RECORDS)
    for first in range(0, len(records), _BLOCK_RECORDS):
        n_waiting = 0
        for i in range(first, min(first + _BLOCK_RECORDS, len(records))):
            record = records[unsigned(i)]
            waiting[unsigned(n_waiting)] = i
            n_waiting += (record.n_children > 0) & (record.n_routes == 0) & np.isnan(record.threshold)
        for j in range(n_waiting):
            record = records[waiting[j]]
            _prefetch_cell(matrix, signed(record.feature), signed(record.sample_below))
            _prefetch_cell(matrix, signed(record.feature), signed(record.sample_above))
        for j in range(n_waiting):
            record = records[waiting[j]]
            below = value_of_sample(matrix, signed(record.feature), signed(record.sample_below))
            above = value_of_sample(matrix, signed(record.feature), signed(record.sample_above))
            record.threshold = midpoint(below, above)
