"""Searching for neighbours."""

from functools import partial

from .. import tasks
from ..datasets import (
    classes,
    coded,
    fashion_components,
    frame,
    friedman,
    points,
    words,
)
from .common import BRUTE, KD, Workload, formed, medium, modest, normal, search, small, tree

booleans = partial(points, "bits", 30_000, 64, 500, "?")

GROUPS: dict[str, list[Workload]] = {
    "neighbours": [
        search(
            "cosine",
            "200,000 x 384, 2,000 queries",
            partial(points, "normal", 200_000, 384, 2_000),
            BRUTE,
            metric="cosine",
        ),
        search(
            "manhattan",
            "100,000 x 64, 500 queries",
            partial(points, "normal", 100_000, 64, 500),
            "sklearn faiss",
            metric="manhattan",
        ),
        search(
            "sparse-cosine",
            "50,000 x 30,000 at 0.3%, 1,000 queries",
            partial(words, 50_000, 30_000, 0.003, 1_000),
            "sklearn",
            metric="cosine",
        ),
        *(
            search(
                f"k-{k}",
                f"200,000 x 128, 2,000 queries, k = {k:,}",
                partial(normal, 2_000),
                BRUTE,
                n_neighbors=k,
            )
            for k in (100, 1_000)
        ),
        search("one-query", "200,000 x 128, fitted", partial(normal, 2_000), BRUTE, task=tasks.search_row),
        search("chebyshev", "30,000 x 32, 1,000 queries", modest, "sklearn faiss", metric="chebyshev"),
        search(
            "minkowski-3",
            "30,000 x 32, 100 queries",
            partial(points, "normal", 30_000, 32, 100),
            "sklearn",
            metric="minkowski",
            p=3,
        ),
        *(
            search(metric, about, data, "sklearn", metric=metric)
            for metric, about, data in (
                ("hamming", "30,000 x 64 booleans, 500 queries", booleans),
                ("correlation", "30,000 x 32, 1,000 queries", modest),
                ("jaccard", "30,000 x 64 booleans, 500 queries", booleans),
                ("canberra", "30,000 x 32, 1,000 queries", modest),
            )
        ),
        search(
            "nan-euclidean",
            "30,000 x 32, 1,000 queries",
            partial(points, "missing", 30_000, 32, 1_000, "f8"),
            "sklearn",
            metric="nan_euclidean",
        ),
        tree(
            "gower",
            "adult, 45,000 rows, 3,842 votes",
            partial(frame, "adult", 45_000),
            "",
            model="vote",
            task=tasks.fit_predict,
            metric="gower",
        ),
        tree(
            "vote",
            "30,000 x 32, 1,000 votes by distance",
            modest,
            "sklearn onedal",
            model="vote",
            task=tasks.fit_predict,
            weights="distance",
        ),
        tree(
            "mean",
            "40,000 x 6, 10,000 means",
            partial(friedman, 40_000, 6),
            "sklearn onedal",
            model="mean",
            task=tasks.fit_predict,
        ),
        tree(
            "radius",
            "100,000 x 3, 20,000 votes",
            partial(points, "normal", 100_000, 3, 20_000),
            model="radius",
            task=tasks.fit_predict,
            radius=0.2,
            outlier_label=0,
        ),
        tree(
            "choose-k",
            "k of 1 to 30, 10,000 x 20, against GridSearchCV",
            partial(classes, 10_000, 20),
            model="vote",
            n_neighbors="auto",
            max_neighbors=30,
        ),
        tree("vote-150", "150 x 4, fit and predict", small, model="vote", task=tasks.fit_predict),
    ],
    "neighbour-shapes": [
        *(
            search(
                f"knn-{name}",
                f"{rows:,} x {columns:,} {dtype}, {queries:,} queries",
                partial(points, shape, rows, columns, queries, dtype),
                peers,
            )
            for name, shape, rows, columns, queries, dtype, peers in (
                ("columns-1", "normal", 500_000, 1, 200_000, "float64", f"sklearn {KD}"),
                ("columns-5000", "normal", 5_000, 5_000, 1_000, "float32", BRUTE),
                ("bytes", "bytes", 100_000, 128, 1_000, "uint8", BRUTE),
                ("few-queries", "normal", 200_000, 64, 10, "float32", BRUTE),
                ("few-rows", "normal", 1_000, 128, 100_000, "float32", BRUTE),
            )
        ),
        search(
            "knn-nearest-1",
            "300,000 x 3, 300,000 queries, k = 1",
            partial(points, "normal", 300_000, 3, 300_000),
            f"sklearn {KD}",
            n_neighbors=1,
        ),
        search(
            "knn-own-graph",
            "100,000 x 4, the graph of the rows themselves",
            partial(points, "normal", 100_000, 4, 1),
            "sklearn onedal",
            task=tasks.own_graph,
        ),
        search(
            "knn-own-graph-32",
            "100,000 x 32, the graph of the rows themselves",
            partial(points, "normal", 100_000, 32, 1),
            "sklearn onedal",
            task=tasks.own_graph,
        ),
        *(
            search(
                f"knn-rows-{rows}",
                f"{rows:,} x 3 float64, {rows // 4:,} queries",
                partial(points, "uniform", rows, 3, rows // 4, "f8"),
                f"sklearn {KD}",
            )
            for rows in (20_000, 100_000)
        ),
        *(
            tree(
                f"knn-{form}",
                f"60,000 x 28, {form}, 15,000 votes",
                formed(medium, form),
                "sklearn onedal",
                model="vote",
                task=tasks.fit_predict,
            )
            for form in ("fortran", "pandas", "polars")
        ),
        tree(
            "knn-classes-1000",
            "20,000 x 28, 1,000 classes, 5,000 votes",
            partial(classes, 20_000, 28, 1_000),
            "sklearn onedal",
            model="vote",
            task=tasks.fit_predict,
        ),
    ],
    "large-searches": [  # For the model of many cores, in which shorter jobs show their fixed costs.
        search(
            "knn-large-3",
            "5,000,000 x 3, 5,000,000 queries",
            partial(points, "uniform", 5_000_000, 3, 5_000_000),
            "",
        ),
        search(
            "knn-large-128",
            "500,000 x 128, 20,000 queries",
            partial(points, "normal", 500_000, 128, 20_000),
            "",
        ),
    ],
    "hard": [
        *(
            search(
                shape.replace(" ", "-"),
                "100,000 x 32, 2,000 queries",
                partial(points, shape, 100_000, 32, 2_000),
                BRUTE,
            )
            for shape in (
                "equal",
                "sorted",
                "one huge column",
                "tight clusters",
                "far queries",
                "equidistant",
            )
        ),
        search(
            "duplicates",
            "kddcup99, 493,021 x 41, 1,000 queries",
            partial(coded, "kddcup99_10pct", -1_000),
            BRUTE,
        ),
    ],
    "sweep": [
        search(
            f"sweep-{shape}-{columns}",
            f"50,000 x {columns}, 2,000 queries",
            partial(fashion_components, columns)
            if shape == "real"
            else partial(points, shape, 50_000, columns, 2_000),
            "nearwood-brute nearwood-kd onedal " + ("pykdtree" if columns <= 16 else "faiss"),
            "sklearn",
        )
        for shape in ("uniform", "clustered", "real")
        for columns in (2, 6, 12, 32, 128)
    ],
}
