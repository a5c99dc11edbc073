"""Partitions together give the schema of the whole table, though each alone would give another."""

import numpy as np
import pandas as pd
import pytest
from partition_helpers import check_fit

from nearwood import DecisionTreeClassifier, ID3Classifier

ROWS = np.arange(300)


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier(), ID3Classifier()])
def test_text_is_judged_across_partitions(estimator):
    X = pd.DataFrame(
        {
            "amount": [f"{2**30 + row}" if row < 250 else f"{row}.1" for row in ROWS],
            "code": [f"{row % 3}.5" if row < 250 else "other" for row in ROWS],
            "day": [f"2024-01-{1 + row % 28:02}" if row > 5 else "" for row in ROWS],
        }
    )
    model = check_fit(estimator, X, ROWS // 7 % 2)
    assert [column.kind for column in model.schema_.columns] == ["number", "category", "datetime"]


def test_an_array_of_text_holds_numbers():
    model = check_fit(DecisionTreeClassifier(), ROWS.astype(str)[:, None], ROWS // 7 % 2)
    assert model.schema_.columns[0].kind == "number"


@pytest.mark.parametrize("by_class", [False, True])
def test_rows_of_weight_zero_decide_nothing(by_class):
    is_absent = (ROWS < 3) | (ROWS > 200)
    X = pd.DataFrame({"n": np.where(is_absent, ROWS + 50, ROWS % 5), "word": np.where(is_absent, "z", "a")})
    y = np.where(is_absent, 2, ROWS % 5 > 2)
    if by_class:
        model = check_fit(ID3Classifier(class_weight={2: 0}), X, y)
    else:
        model = check_fit(ID3Classifier(), X, y, ~is_absent * 1.0)
    assert [column.categories for column in model.schema_.columns] == [(0, 1, 2, 3, 4), ("a",)]
