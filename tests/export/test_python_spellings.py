"""The exported module reads a cell as the model does, however it is spelt."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

import nearwood

NUMBERS = [
    2,
    2.0,
    "2",
    b"2",
    "2.0",
    " 2 ",
    "02",
    Decimal(2),
    0.1,
    np.float32(0.1),
    np.float16(0.1),
    "0.1",
    True,
    "TRUE",
    np.True_,
]
DATES = [date(2024, 1, 31), datetime(2024, 1, 31), "2024-01-31", b"2024-01-31", "2024-02-01T00:00"]
OTHERS = ["wet", b"wet", "", "NA", None, 2**60 + 1, str(2**60 + 1), Decimal(2**60 + 1), timedelta(1)]
OTHERS += [UUID(int=7), str(UUID(int=7)), pd.Interval(0, 5), pd.Interval(0.0, 5.0), "1_0"]


@pytest.mark.parametrize("categorical_features", ["auto", [0]])
@pytest.mark.parametrize(
    "cells",
    [
        [2, 0.1, 1, 7],
        ["2", "0.1", "1", ""],
        ["02", "True", "x", "2024-01-31"],
        [2, "2.5", "x", b"wet"],
        [np.float32(0.1), 5, 2**60 + 1],
        [np.float16(0.1), 1048576.2, 1048576.25],
        [True, False],
        [date(2024, 1, 31), date(2024, 2, 1), None],
        ["2024-01-31", "2024-02-01"],
        [timedelta(1), timedelta(2)],
        [UUID(int=7), pd.Interval(0.0, 5.0), "wet", "NA", ""],
    ],
    ids=repr,
)
def test_every_spelling_reaches_the_same_leaf(cells, categorical_features):
    model = nearwood.DecisionTreeClassifier(categorical_features=categorical_features)
    model.fit([[cell] for cell in [*cells, None]], range(len(cells) + 1))
    module = {}
    exec(nearwood.export_python(model), module)
    compared = 0
    for cell in [*cells, *NUMBERS, *DATES, *OTHERS]:
        try:
            leaf = model.apply([[cell]])[0]
        except ValueError:
            continue
        assert module["leaf"]([cell]) == leaf, cell
        compared += 1
    assert compared > len(cells)


def test_periods_are_dates_and_a_new_time_zone_is_refused():
    months = pd.period_range("2024-01", periods=3, freq="M")
    model = nearwood.DecisionTreeClassifier().fit(pd.DataFrame({"x": months}), range(3))
    module = {}
    exec(nearwood.export_python(model), module)
    assert [module["predict"]([month]) for month in months] == [0, 1, 2]
    with pytest.raises(ValueError, match="no time zone"):
        module["predict"](["2024-01-01T00:00+01:00"])
