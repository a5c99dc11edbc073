import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood._runtime import kernel
from nearwood._tree.counting_sort import counting_sort


@kernel
def sort(groups, offsets, order):
    counting_sort(groups, offsets, order)


@pytest.mark.parametrize("n_groups", [1, 2, 3, 4, 40])
@pytest.mark.parametrize("n_rows", [0, 1, 5, 300])
def test_it_is_a_stable_sort(n_groups, n_rows, rng):
    groups = rng.integers(n_groups, size=n_rows, dtype=np.uint32)
    offsets, order = np.full(n_groups + 1, -7), np.empty(n_rows, np.uint32)
    sort(groups, offsets, order)
    assert_array_equal(order, np.argsort(groups, kind="stable"))
    assert_array_equal(offsets, np.searchsorted(groups[order], np.arange(n_groups + 1)))
