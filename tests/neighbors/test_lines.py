"""Moving lines equals NumPy's indexing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood._neighbors import lines


@pytest.mark.parametrize("width", [1, 2, 7, 8, 21])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_lines_go_there_and_back(dtype, width, rng, monkeypatch):
    monkeypatch.setattr(lines, "_CELLS_PER_TASK", 10)
    matrix, numbers = rng.integers(999, size=(50, width)).astype(dtype), rng.permutation(50).astype(np.int32)
    gathered = lines.gather_lines(matrix, numbers, padding=2)
    assert_array_equal(gathered, np.vstack([matrix[numbers], np.zeros((2, width))]))
    back = lines.empty_lines(50, width, dtype, threads=3)
    lines.scatter_lines(back, numbers, gathered[:50])
    assert_array_equal(back, matrix)
    lines.copy_lines(gathered, matrix, threads=3)
    assert_array_equal(gathered[:50], matrix)
