import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from export.models import cart

import nearwood as nw


def test_a_split_on_missing_alone_says_so():
    model = cart([1, 2, np.nan, np.nan], [0, 0, 1, 1])
    assert nw.export_dict(model) == {"x": {"is not missing": 0, "is missing": 1}}
    assert [rule.conditions for rule in nw.export_rules(model)] == [("x is not missing",), ("x is missing",)]
    for export in (nw.export_text, nw.export_graphviz, nw.export_svg):
        assert "is missing" in export(model) and "inf" not in export(model)
    text = nw.export_text(cart(["a", "b", None, None], [0, 0, 1, 1]))
    assert "x is missing" in text and "x in {a, b}\n" in text


def test_sets_of_categories():
    model = cart(list("abc"), [0, 1, 0])
    assert nw.export_dict(model) == {"x": {("a", "c"): 0, ("b",): 1}}
    assert "x in {a, c}" in nw.export_text(model) and "x in {b}" in nw.export_text(model)
    many = cart([f"c{code:02}" for code in range(40)] * 9, [0, 1] * 180)
    assert "x in {c00, c02, c04, c06, ... 16 more}" in nw.export_text(many)


def test_names_are_split_in_their_order():
    model = cart([f"n{code:02}" for code in range(30)], [0] * 5 + [1] * 15 + [0] * 10)
    rules = nw.export_rules(model, show_missing=False)
    assert [rule.conditions for rule in rules] == [("x <= n04",), ("n04 < x <= n19",), ("x > n19",)]
    assert nw.export_dict(model) == {"x": {"<= n19": {"x": {"<= n04": 0, "> n04": 1}}, "> n19": 0}}


@pytest.mark.parametrize(
    ("x", "test"),
    [
        ([date(2020, 1, 1), date(2020, 1, 3)], "x <= 2020-01-02"),
        ([date(2020, 1, 1), date(2020, 1, 2)], "x <= 2020-01-01 12:00"),
        (pd.to_timedelta([1, 3], "h"), "x <= 2:00:00"),
        ([False, True], "x = False"),
        ([2e-9, 4e-9], "x <= 3.0e-09"),
        ([0.002, 0.005], "x <= 0.0035"),
        ([1.7e9, 1.7e9 + 10], "x <= 1700000005.00"),
    ],
)
def test_thresholds_read_as_the_columns_values(x, test):
    assert nw.export_text(cart(x, [0, 1]), show_missing=False).startswith(f"|--- {test}\n")


def test_close_thresholds_get_the_digits_that_tell_them_apart():
    text = nw.export_text(cart([37.7710, 37.7712, 37.7716], [0, 1, 0]))
    assert set(re.findall(r"<= (\S+)", text)) == {"37.7711", "37.7714"}
