import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from nearwood._data import Table
from nearwood._data.matrix_view import cell, matrix_view, read_cells, read_rows
from nearwood._runtime import kernel

LAYOUTS = {
    "rows": np.array,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "list": lambda X: list(X.T.copy()),
    "sparse": sparse.csr_array,
}


@kernel
def read_three_ways(view, rows, out):
    for column in range(out.shape[1]):
        for row in range(len(rows)):
            out[0, column, row] = cell(view, column, row)
        if len(view.indptr) == 0:
            read_cells(view, column, 0, len(rows), out[1, column])
            read_rows(view, column, rows, out[2, column])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "i4", "i2", "i1", "u1", "u2", "u8"])
@pytest.mark.parametrize("rows", [None, np.array([1, 4, 5, 8])])
def test_a_view_reads_the_cells_of_its_table(rows, dtype, layout, rng):
    X = rng.integers(0 if dtype[0] == "u" else -2, 3, size=(9, 3)).astype(dtype)
    view = matrix_view(Table(LAYOUTS[layout](X)), rows)
    gc.collect(0)  # Only the view holds the cells now.
    expected = X if rows is None else X[rows]
    out = np.empty((3, *expected.T.shape))
    read_three_ways(view, np.arange(len(expected)), out)
    for cells in out[:1] if layout == "sparse" else out:
        assert_array_equal(cells.T, expected)


def test_addresses_are_never_pickled():
    with pytest.raises(TypeError, match="addresses"):
        pickle.dumps(matrix_view(Table(np.eye(2))))
