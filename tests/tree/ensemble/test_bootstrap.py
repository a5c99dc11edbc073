"""The counted draws are NumPy's own."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood._tree.ensemble.bootstrap import Bootstrap
from nearwood._tree.ensemble.twister import count_draws


@pytest.mark.parametrize("n", [1, 2, 3, 255, 256, 257, 70_000])
@pytest.mark.parametrize("n_draws", [1, 623, 624, 625, 10_000])
def test_counts_are_those_of_randint(n, n_draws):
    for seed in 0, 7, 2**31 - 2, 2**32 - 1:
        expected = np.bincount(np.random.RandomState(seed).randint(n, size=n_draws), minlength=n)
        assert_array_equal(count_draws(seed, n, n_draws), expected)


def test_counting_goes_on_from_one_call_of_the_kernel_to_the_next():
    expected = np.bincount(np.random.RandomState(1).randint(5, size=2**24 + 999, dtype=np.uint32).view("i4"))
    assert_array_equal(count_draws(1, 5, 2**24 + 999), expected)


@pytest.mark.parametrize("weight", [None, [2, 0, 2, 2, 0], [1, 0, 3, 2, 0]])
def test_counts_agree_with_the_listed_rows(weight):
    bootstrap = Bootstrap(5, 1000, weight and np.array(weight, float), 0)
    assert_array_equal(bootstrap.counts(3), np.bincount(bootstrap.rows(3), minlength=5))
