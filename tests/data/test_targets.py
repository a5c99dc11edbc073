import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearwood._data import (
    apply_class_weight,
    encode_labels,
    fit_labels,
    group_codes,
    read_numbers,
    read_weights,
)


@pytest.mark.parametrize("copies", [1, 400])
@pytest.mark.parametrize(
    "form", [list, np.array, pd.Series, pl.Series, pa.array, pd.Categorical, pd.array, pd.Index]
)
@pytest.mark.parametrize("labels", [["b", "a", "b"], [7, -1, 7], [True, False, True], [2.0, 1.0, 2.0]])
def test_classes_are_sorted_and_keep_their_type(labels, form, copies):
    (classes,), codes = fit_labels(form(labels * copies), 3 * copies)
    assert [(type(c), c) for c in classes.tolist()] == [(type(c), c) for c in sorted(set(labels))]
    assert codes.dtype == np.int32 and codes.tolist() == [[1], [0], [1]] * copies


def test_classes_that_no_row_has_are_left_out():
    assert fit_labels(pd.Categorical(["z", "b"], ["z", "unused", "b"]), 2)[0][0].tolist() == ["b", "z"]


def test_dates_are_labels_too():
    y = np.array(["2021-01-01", "2020-01-01"], "M8[D]")
    (classes,), codes = fit_labels(y, 2)
    assert classes.dtype == y.dtype
    assert_array_equal(classes[codes[:, 0]], y)


def test_each_output_has_its_own_classes():
    classes, codes = fit_labels([["b", 1], ["a", 2]], 2)
    assert [c.tolist() for c in classes] == [["a", "b"], [1, 2]] and codes.tolist() == [[1, 0], [0, 1]]
    assert encode_labels([["a", 3], ["b", 1.0]], classes).tolist() == [[0, -1], [1, 0]]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        ([1, 2, 3], "inconsistent numbers of samples"),
        ([0.5, 1], "continuous"),
        ([1, np.nan], "NaN. Row 1"),
        (["a", None], "NaN. Row 1"),
        (pd.Series(["a", None]), "NaN. Row 1"),
        ([1, np.inf], "infinity"),
        (np.zeros((2, 1, 1)), "1d array"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        fit_labels(y, 2)


def test_regression_targets_are_a_checked_copy():
    y = np.array([1.5, 2])
    assert read_numbers(y, 2).tolist() == [[1.5], [2]] and not np.shares_memory(read_numbers(y, 2), y)
    for bad, message in (([1, None], "NaN"), ([1, -np.inf], "infinity"), ([1, "a"], "y should hold numbers")):
        with pytest.raises(ValueError, match=message):
            read_numbers(bad, 2)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([3, -1], "Negative"),
        ([0, 0], "zero"),
        ([1, np.nan], "NaN"),
        ([1], "shape"),
        ([[1], [1]], "1D"),
        ([1e308, 1e308], "overflow"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        read_weights(weights, 2)


def test_balanced_weights_count_a_weight_as_copies():
    classes, codes = fit_labels(["a", "b", "c"], 3)
    assert_allclose(apply_class_weight("balanced", classes, codes, np.array([9.0, 1, 0])), [5, 5, 0])


def test_class_weights_by_label():
    classes, codes = fit_labels(["a", "b"], 2)
    assert apply_class_weight({"b": 3}, classes, codes, np.array([2.0, 2])).tolist() == [2, 6]
    with pytest.raises(ValueError, match="not in class_weight"):
        apply_class_weight({"B": 3}, classes, codes, None)


def test_groups_of_any_values():
    codes, n_groups = group_codes([2.5, None, 1, 2.5])
    assert (codes.tolist(), n_groups) == ([1, -1, 0, 1], 2)
