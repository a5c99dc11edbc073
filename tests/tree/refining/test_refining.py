"""A worker's histograms against plain counting, and the edges that divide their bins."""

import numpy as np
from naive import trees as naive
from numpy.testing import assert_array_equal

from nearwood import DecisionTreeClassifier
from nearwood._runtime import kernel
from nearwood._tree.growing.criteria.statistics import COUNT, SUMS
from nearwood._tree.growing.fit_state import GlobalStats
from nearwood._tree.refining import histograms
from nearwood._tree.refining.bin_edges import finer_edges, with_last_bins
from nearwood._tree.refining.bin_lookup import find_bins, new_bin_lookup
from nearwood._tree.refining.histograms import HIGH, LOW
from nearwood._tree.refining.split_search import Bins, SplitResult


def test_histograms_count_the_rows_of_the_leaves_asked_for_however_they_are_divided(rng):
    X, y = rng.normal(size=(1000, 2)).round(1), rng.integers(3, size=1000)
    X[::7, 1] = np.nan
    top = DecisionTreeClassifier(max_depth=1).fit(X, X[:, 0] > 0).tree_.nodes
    edges = with_last_bins(np.array([-1.0, 0.0, 0.5]))
    request = histograms.HistogramRequest(
        top=top,
        leaves=np.array([2]),
        fixed_points=np.array([(1, 1, 0, 0)], histograms.FIXED_POINT),
        histogram_offsets=np.array([0, 1]),
        columns=np.array([1]),
        bin_offsets=np.array([0, len(edges)]),
        edges=edges,
        known=GlobalStats(np.zeros(2), False, 1.0, False, 1000.0, 1.0),
        n_stats=SUMS + 3,
        is_classifier=True,
    )
    parts = []
    for blocks in [slice(0, 1)], [slice(1, 100), slice(100, 1000)]:
        builder = histograms.HistogramAccumulator(request, 900)
        for rows in blocks:
            builder.add(X[rows], y[rows], None)
        parts.append(builder.result)
    bins = histograms.merge_histograms(*parts).bins

    arrives = np.array([naive.leaf(top, row) == 2 for row in X])
    for index, found in enumerate(bins):
        inside = arrives & (np.searchsorted(edges, X[:, 1]) == index)
        assert found[COUNT] == inside.sum() > 0
        assert_array_equal(found[SUMS : SUMS + 3], np.bincount(y[inside], minlength=3))
        assert_array_equal(found[[LOW, HIGH]], [X[inside, 1].min(), X[inside, 1].max()])


@kernel
def look_up(lookup, histogram, cells, bins):
    find_bins(lookup, histogram, cells, bins)


def test_the_guide_table_finds_the_bins_that_a_binary_search_does(rng):
    normal = rng.normal(size=3000)
    extremes = [-np.inf, -1.7e308, -1.0, -5e-324, 0.0, 5e-324, 1e-323, 1.0, 1.7e308]
    spreads = [normal[:255], normal, np.sinh(50 * normal), 1.7e9 + normal, np.arange(9000.0), extremes]
    spreads += [extremes[at : at + length] for at in range(len(extremes)) for length in range(4)]
    histograms = [with_last_bins(np.unique(np.array(edges, float))) for edges in spreads]
    offsets = np.cumsum([0, *map(len, histograms)])
    lookup = new_bin_lookup(np.concatenate(histograms), offsets, 40_000)
    for at, edges in enumerate(histograms):
        with np.errstate(all="ignore"):
            neighbors = np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)
        cells = np.concatenate([edges, *neighbors, normal, extremes])
        bins = np.empty(len(cells), np.uint32)
        look_up(lookup, at, cells, bins)
        assert_array_equal(bins, offsets[at] + np.searchsorted(edges, cells))


def test_finer_edges_divide_any_unresolved_bin_and_merge_the_others():
    for low, high in (1, 16), (-1, 1), (-np.inf, 0), (5e-324, 1e308), (1, np.nextafter(1, 2)):
        sums = np.zeros((3, SUMS + 4))
        sums[:, COUNT] = 100
        sums[:, LOW], sums[:, HIGH] = (low, 1.1e308, 1.3e308), (high, 1.2e308, 1.4e308)
        bins = Bins(sums, np.array([True, False, False]))
        result = SplitResult({0: np.array([1.0, -np.inf, -np.inf])}, {0: 0}, None)
        edges = finer_edges({0: bins}, result, 100)[0]
        assert low in edges and high in edges
        assert edges.max() < 1.1e308
