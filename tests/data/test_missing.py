"""A column counts as having missing cells wherever in the table they lie."""

import numpy as np
import pytest

from nearwood._data import fit_schema, missing


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("threads", [1, 3])
def test_one_missing_cell_is_found_in_any_band_of_rows(order, threads, rng, monkeypatch):
    monkeypatch.setattr(missing, "_MIN_THREAD_CELLS", 60)
    X = np.asarray(rng.normal(size=(95, 6)), order=order)
    X[0, 4] = X[50, 1] = X[94, 5] = np.nan
    _, table = fit_schema(X)
    assert missing.missing_columns(table, threads=threads).tolist() == [1, 4, 5]
    weight = np.where(np.arange(95) == 50, 0.0, 1.0)
    assert missing.missing_columns(table, weight, threads).tolist() == [4, 5]
