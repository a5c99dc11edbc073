"""Both partitions against NumPy's masks, and so against each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearwood._data import Table
from nearwood._runtime import kernel
from nearwood._tree.growing import PreparedData
from nearwood._tree.growing.buffers import new_scratch
from nearwood._tree.growing.fit_state import new_fit_state
from nearwood._tree.growing.partition.binary import partition_columns, partition_rows
from nearwood._tree.growing.partition.multiway import partition_columns_multiway, partition_rows_multiway
from nearwood._tree.growing.tasks import SubtreeTask
from nearwood._tree.settings import Settings, Targets


@kernel
def partition(rows, scratch, stack, n_branches, in_two):
    n_columns = stack.nodes[0].n_columns
    if in_two:
        partition_rows(rows, scratch, stack.nodes, 0)
        partition_columns(rows, scratch, stack, 0, 0, n_columns)
    else:
        partition_rows_multiway(rows, scratch, stack, 0, n_branches)
        partition_columns_multiway(rows, scratch, stack, 0, 0, n_columns)


@pytest.mark.parametrize("n_rows", [5, 8, 23, 64, 301])
@pytest.mark.parametrize(
    ("n_branches", "in_two", "fractional"),
    [(2, True, False), (2, False, False), (4, False, False), (3, False, True)],
)
def test_each_child_gets_its_rows_in_order_and_its_columns_sorted(
    n_rows, n_branches, in_two, fractional, rng
):
    X = np.column_stack([rng.standard_normal(n_rows), rng.integers(4, size=n_rows)])
    X[0, 0] = np.nan  # C4.5 then makes room for fractional rows.
    y, weight = rng.integers(3, size=(n_rows, 1), dtype=np.int32), 1 + rng.random(n_rows)
    data = PreparedData(Table(X), np.array([0, 4]))
    fit = new_fit_state(data, Targets(y, (3,), weight), Settings("c45", "gain_ratio"))
    task = SubtreeTask.root(fit).detach(0, row_room=5)
    rows, stack = task.rows, task.stack
    marks = rng.permutation(np.arange(n_rows) % (n_branches + fractional))
    rows.destination[:n_rows] = marks
    stack.nodes["splittable"][0] = 1

    partition(rows, new_scratch(n_rows, 1, fit.max_groups, True), stack, n_branches, in_two)

    children, missing = stack.nodes[:n_branches], np.flatnonzero(marks == n_branches)
    assert sorted(children["branch"]) == list(range(n_branches))
    for child, columns in zip(children, stack.columns, strict=False):
        own, here = np.flatnonzero(marks == child["branch"]), slice(child["start"], child["stop"])
        samples, share = np.append(own, missing), weight[own].sum() / weight[marks < n_branches].sum()
        assert_array_equal(rows.sample_index[here], samples)
        assert_array_equal(rows.class_slot[0, here], fit.layout.class_starts[0] + y[samples, 0])
        assert_allclose(rows.weight[here], np.append(weight[own], share * weight[missing]))
        for column in columns:
            positions = rows.entries[column["start"] : column["stop"]] & np.uint64(rows.row_mask)
            assert sorted(positions) == list(range(len(samples)))
            values = X[samples, column["feature"]]
            assert_array_equal(values[positions], np.sort(values))
