"""What a fit knows of its columns, apart from the sorted entries and the ranks."""

import numpy as np

from ...._data.matrix_view import MatrixView
from ...._runtime.jit.struct import Struct


class ColumnData(Struct):
    """It does not change during a fit."""

    matrix: MatrixView
    codes: np.ndarray  # As in `BinnedColumns`,
    bin_value: np.ndarray  # and so is this.
    n_levels: np.ndarray  # By feature; 0 unless it is split by category.
    are_gathered: int  # See gathering.py. Otherwise they are sorted or binned.
    density: float  # The share of the cells that are stored.
