"""Impurities, gains and bounds on their own, against the textbook's definitions."""

import numpy as np
import pytest
from naive import splits as naive

from nearwood._runtime import kernel
from nearwood._tree.class_impurity import entropy, gini_impurity
from nearwood._tree.growing.criteria import bounds
from nearwood._tree.growing.criteria.criterion import layout_for, new_criterion, set_total
from nearwood._tree.growing.criteria.entropy_poisson import gain_ratio, split_info_term
from nearwood._tree.growing.criteria.gain import gain_scale, multiway_gain, split_gain
from nearwood._tree.growing.criteria.gini_mse import squared_error
from nearwood._tree.settings import Settings

TASKS = [("gini", 2), ("entropy", 2), ("gini", 4), ("entropy", 4), ("squared_error", 0), ("poisson", 0)]


@kernel
def textbook_numbers(class_weights):
    total = class_weights[0] + class_weights[1]
    split_info = split_info_term(5.0, 14.0) + split_info_term(4.0, 14.0) + split_info_term(5.0, 14.0)
    ratio = gain_ratio(0.2467 * 14 * np.log(2.0), split_info)
    return (
        gini_impurity(class_weights, total),
        entropy(class_weights, total),
        ratio,
        squared_error(3.0, 9.0, 41.0),
    )


def test_the_weather_table_and_a_variance():
    # Nine days of play and five without; outlook splits them 5, 4, 5. The targets are 1, 2 and 6.
    assert textbook_numbers(np.array([9.0, 5.0])) == pytest.approx((0.4592, 0.9403, 0.1564, 14 / 3), abs=1e-4)


def test_gini_keeps_its_digits_in_a_nearly_pure_node():
    assert textbook_numbers(np.array([1e15, 1.0]))[0] == pytest.approx(2e-15, rel=1e-9, abs=0)


@kernel
def measure(criterion, total, left, parts):
    """The gains of a cut and of three branches, then bounds. The cut lies within the second of `parts`."""
    set_total(criterion, total)
    scale = gain_scale(criterion, 1.0, 1.0)
    return (
        split_gain(criterion, left) * scale,
        multiway_gain(criterion, parts, 3, True) * scale,
        bounds.cut_upper_bound(criterion, left) * scale,
        bounds.grouping_upper_bound(criterion, parts, 3) * scale,
        bounds.class_block_upper_bound(criterion, parts[0], parts[1], 1.0, 1.0, False) * scale,
        bounds.class_block_upper_bound(criterion, parts[0], parts[1], 1.0, 1.0, True) * scale,
    )


def cases(name, n_classes, rng):
    """Random rows in three parts, and each cut within the middle one."""
    criterion = new_criterion(
        name, layout_for((n_classes,) if n_classes else (), 1, Settings(criterion=name))
    )
    for _ in range(20):
        y = np.sort(rng.integers(n_classes, size=30) if n_classes else rng.integers(1, 50, 30))
        y = np.where(rng.random(30) < 0.6, rng.permutation(y), y)[:, None]
        w = rng.integers(1, 5, 30) * 1.0
        sums = w[:, None] * (y == np.arange(n_classes) if n_classes > 2 else y)
        rows = np.column_stack([np.ones(30), w, sums])
        parts = np.add.reduceat(rows, [0, 10, 20])
        for cut in range(10, 21):
            yield y, w, cut, measure(criterion, rows.sum(axis=0), rows[:cut].sum(axis=0), parts)


@pytest.mark.parametrize(("name", "n_classes"), TASKS)
def test_gain_is_the_fall_in_weighted_impurity(name, n_classes, rng):
    for y, w, cut, (gain, gain_of_three, *_) in cases(name, n_classes, rng):
        assert gain == pytest.approx(naive.gain(y, w, np.arange(30) < cut, name), abs=1e-9)
        left_over = sum(naive.loss(y[at : at + 10], w[at : at + 10], name) for at in (0, 10, 20))
        assert gain_of_three == pytest.approx(naive.loss(y, w, name) - left_over, abs=1e-9)


@pytest.mark.parametrize(("name", "n_classes"), TASKS)
def test_no_bound_is_below_a_gain_that_it_covers(name, n_classes, rng):
    for _, _, cut, (gain, _, of_cut, of_grouping, of_block, tight) in cases(name, n_classes, rng):
        assert gain <= of_cut
        if cut in (10, 20):
            assert gain <= of_grouping
        if n_classes:
            assert gain <= tight <= of_block * (1 + 1e-9)
