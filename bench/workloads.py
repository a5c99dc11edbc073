"""The list of workloads.

Each names the peers that can be the fastest at it. `also` names those that can do the job but are known
to be slower; they run on request.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from . import programs, spread, tasks
from .datasets import (
    Data,
    as_form,
    classes,
    coded,
    fashion,
    fashion_components,
    frame,
    friedman,
    points,
    split,
    words,
)

small = partial(classes, 150, 4)


@dataclass(frozen=True)
class Workload:
    name: str
    about: str
    data: Callable[[], Data]
    peers: str = "sklearn"
    also: str = ""
    task: Callable[..., Any] = tasks.fit
    model: str = "classifier"
    params: dict[str, Any] = field(default_factory=dict)
    peer_task: Callable[..., Any] | None = None
    environment: tuple[tuple[str, str], ...] = ()
    rehearse: bool = True  # Run on a few rows first, so that no library is timed while it loads.


def tree(name: str, about: str, data: Any, peers: str = "sklearn", also: str = "", **params: Any) -> Workload:
    model = params.pop("model", "regressor" if getattr(data, "func", None) is friedman else "classifier")
    return Workload(name, about, data, peers, also, params.pop("task", tasks.fit), model, params)


def search(name: str, about: str, data: Any, peers: str, also: str = "", **params: Any) -> Workload:
    task = params.pop("task", tasks.search)
    return Workload(name, about, data, peers, also, task, "neighbors", {"n_neighbors": 10} | params)


def whole(name: str, about: str, task: Any, data: Any = small, **more: Any) -> Workload:
    return Workload(name, about, data, **{"peers": "", "task": task, "rehearse": False} | more)


def formed(data: Callable[[], Data], form: str) -> Callable[[], Data]:
    return lambda: as_form(data(), form)


def queried(data: Callable[..., Data], rows: int, **options: Any) -> Callable[[], Data]:
    """Only so many rows to train on, and the rest to predict."""
    return lambda: split(*data(**options)[:2], rows)


BINNED = "sklearn onedal-binned"
OTHER_TREES = "onedal xgboost xgboost-binned ydf"
BRUTE = "sklearn onedal faiss"
KD = "pykdtree nanoflann"
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+popcnt,+lzcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
}

dense = partial(classes, 500_000)
medium = partial(classes, 60_000, seed=1)
narrow = partial(classes, 200_000, 8, seed=2)
wide = partial(classes, 4_000, 1_000)
numbers = partial(friedman, 200_000, 6)
normal = partial(points, "normal", 200_000, 128)
modest = partial(points, "normal", 30_000, 32, 1_000)
FRAMES = ["adult", "flights", "covertype_cat", "connect4", "kddcup99_10pct"]

GROUPS: dict[str, list[Workload]] = {
    "headline": [
        tree("dense", "500,000 x 28, 2 classes, full depth", dense, BINNED, OTHER_TREES),
        tree(
            "dense-depth8",
            "the same, depth 8",
            dense,
            "sklearn lightgbm xgboost-binned",
            "onedal onedal-binned xgboost ydf",
            max_depth=8,
        ),
        tree("covertype", "464,809 x 54, 7 classes", partial(coded, "covertype"), BINNED, "onedal ydf"),
        tree("flights", "261,876 x 11, categories as codes", partial(coded, "flights"), BINNED, OTHER_TREES),
        tree(
            "friedman",
            "400,000 x 20, regression, 5 rows a leaf",
            partial(friedman, 400_000),
            BINNED,
            OTHER_TREES,
            min_samples_leaf=5,
        ),
        tree(
            "predict-covertype",
            "581,012 rows through a tree from 200,000",
            partial(coded, "covertype", 200_000, True),
            BINNED,
            "onedal",
            task=tasks.predict,
        ),
        search("fashion", "60,000 x 784, 5,000 queries", fashion, BRUTE),
        search("normal-128", "200,000 x 128, 5,000 queries", partial(normal, 5_000), BRUTE),
        search(
            "uniform-3",
            "1,000,000 x 3 float64, 500,000 queries",
            partial(points, "uniform", 1_000_000, 3, 500_000, "f8"),
            f"sklearn {KD}",
            "onedal scipy",
        ),
        search(
            "uniform-8",
            "1,000,000 x 8 float64, 50,000 queries",
            partial(points, "uniform", 1_000_000, 8, 50_000, "f8"),
            f"sklearn onedal {KD}",
            "scipy",
        ),
        search(
            "knn-covertype",
            "576,012 x 54, 5,000 queries",
            partial(coded, "covertype", -5_000),
            f"sklearn {KD}",
            "onedal faiss scipy",
        ),
    ],
    "shapes": [
        *(
            tree(twist.replace(" ", "-"), f"60,000 x 28, {twist}", partial(medium, twist=twist), BINNED)
            for twist in ("float64", "integers", "weights", "heavy tails")
        ),
        *(
            tree(form, f"60,000 x 28, {form}", formed(medium, form))
            for form in ("fortran", "pandas", "polars")
        ),
        tree("entropy", "60,000 x 28, entropy", medium, criterion="entropy"),
        tree("classes-26", "60,000 x 28, 26 classes", partial(medium, n_classes=26), BINNED),
        tree("entropy-26", "10,000 x 28, 26 classes", partial(classes, 10_000, 28, 26), criterion="entropy"),
        tree("classes-1000", "5,000 x 28, 1,000 classes", partial(classes, 5_000, 28, 1_000), BINNED),
        tree("columns-1", "500,000 x 1", partial(classes, 500_000, 1), BINNED),
        tree("columns-1000", "4,000 x 1,000", wide, BINNED),
        tree("columns-5000", "1,000 x 5,000", partial(classes, 1_000, 5_000), BINNED),
        tree("rows-150", "150 x 4", small),
        tree("rows-3000", "3,000 x 12", partial(classes, 3_000, 12), BINNED),
        tree("sparse", "20,000 x 50,000 at 0.2%", partial(words, 20_000, 50_000, 0.002, 5_000)),
    ],
    "options": [
        tree("max-features", "200,000 x 8, 3 columns a node", narrow, BINNED, max_features=3),
        tree("wide-sqrt", "4,000 x 1,000, 31 columns a node", wide, BINNED, max_features="sqrt"),
        tree("wide-log2", "4,000 x 1,000, 9 columns a node", wide, BINNED, max_features="log2"),
        tree(
            "sparse-sqrt",
            "5,000 x 20,000 at 0.5%, 141 columns a node",
            partial(words, 5_000, 20_000, 0.005, 5_000),
            max_features="sqrt",
        ),
        tree("extra-tree", "60,000 x 28, 5 random splits a node", medium, splitter="random", max_features=5),
        tree("stump", "60,000 x 28, depth 1", medium, "sklearn lightgbm", max_depth=1),
        tree("max-leaf-nodes", "200,000 x 8, 500 leaves", narrow, "sklearn lightgbm", max_leaf_nodes=500),
        tree("random-splits", "200,000 x 8", narrow, splitter="random"),
        tree("missing", "200,000 x 8, 10% missing", partial(narrow, twist="missing")),
        tree(
            "pruning-path", "200,000 x 8, 5 rows a leaf", narrow, task=tasks.pruning_path, min_samples_leaf=5
        ),
        tree("absolute-error", "200,000 x 6", numbers, criterion="absolute_error"),
        tree("poisson", "200,000 x 6", numbers, criterion="poisson"),
        tree("outputs-3", "200,000 x 6, 3 targets", partial(numbers, outputs=3)),
        tree("monotonic", "200,000 x 6, 2 rising columns", numbers, monotonic_cst=[0, 0, 0, 1, 1, 0]),
        tree(
            "bagging", "50 trees, 5,000 x 20", partial(classes, 5_000, 20), model="bagging", n_estimators=50
        ),
        *(
            tree(f"prune-{method}".replace("_", "-"), "200,000 x 8", narrow, "", pruning=method)
            for method in ("pre", "post", "reduced_error", "pessimistic", "cross_validated")
        ),
    ],
    "tables": [
        *(tree(f"frame-{name}", "fit from pandas, text columns", partial(frame, name)) for name in FRAMES),
        *(
            tree(
                f"predict-frame-{name}",
                "predict from pandas",
                partial(frame, name, 30_000),
                task=tasks.predict,
            )
            for name in FRAMES
        ),
        tree("polars-adult", "fit from polars", formed(partial(frame, "adult"), "polars")),
        tree("id3-connect4", "ID3, against CART with entropy", partial(frame, "connect4"), model="id3"),
        *(
            whole(
                f"c45-{name}",
                f"C4.5, {rows:,} rows",
                tasks.fit,
                partial(frame, name, rows),
                peers="weka",
                peer_task=programs.j48,
                model="c45",
            )
            for name, rows in (("adult", 32_561), ("covertype", 100_000))
        ),
    ],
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
        search(
            "hamming",
            "30,000 x 64 booleans, 500 queries",
            partial(points, "bits", 30_000, 64, 500, "?"),
            "sklearn",
            metric="hamming",
        ),
        search("correlation", "30,000 x 32, 1,000 queries", modest, "sklearn", metric="correlation"),
        search(
            "jaccard",
            "30,000 x 64 booleans, 500 queries",
            partial(points, "bits", 30_000, 64, 500, "?"),
            "sklearn",
            metric="jaccard",
        ),
        search("canberra", "30,000 x 32, 1,000 queries", modest, "sklearn", metric="canberra"),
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
    "serving": [
        tree("predict-150", "37 rows through a tree from 150", small, task=tasks.predict),
        *(
            tree(name, about, data, task=partial(tasks.predict, method=method))
            for name, about, data, method in (
                (
                    "predict-sparse",
                    "20,000 x 50,000 at 0.2%",
                    partial(words, 5_000, 50_000, 0.002, 20_000),
                    "predict",
                ),
                (
                    "predict-proba",
                    "50,000 rows, 100 classes",
                    queried(medium, 10_000, n_classes=100),
                    "predict_proba",
                ),
                (
                    "decision-path",
                    "50,000 rows through a tree from 10,000",
                    queried(medium, 10_000),
                    "decision_path",
                ),
            )
        ),
        tree(
            "predict-c45",
            "adult, 18,842 rows, against CART",
            partial(frame, "adult", 30_000),
            model="c45",
            task=tasks.predict,
        ),
        tree("row-array", "one array row", partial(classes, 3_000, 12), task=tasks.predict_row),
        *(
            tree(
                f"row-{name}",
                f"one row as a {name}",
                formed(partial(classes, 3_000, 12), "pandas"),
                task=partial(tasks.predict_row, as_dict=name == "dict"),
            )
            for name in ("frame", "dict")
        ),
        *(
            tree(
                f"export-{name}",
                "a tree from 20,000 x 8",
                partial(classes, 20_000, 8),
                peers,
                task=partial(tasks.export, function=f"export_{name}", **options),
            )
            for name, peers, options in (
                ("text", "sklearn", {"max_depth": 999}),
                ("graphviz", "sklearn", {"max_depth": 999}),
                ("svg", "", {"max_depth": None}),
                *((name, "", {}) for name in ("dict", "rules", "sql", "c", "python", "onnx")),
            )
        ),
        tree(
            "export-plot",
            "plot_tree of 30 leaves, before matplotlib renders it",
            partial(classes, 20_000, 8),
            task=tasks.plot,
            max_leaf_nodes=30,
        ),
        tree(
            "save-load",
            "a tree from 50,000 x 8, against pickle, which neither flushes nor checks",
            partial(classes, 50_000, 8),
            task=tasks.save_and_load,
        ),
    ],
    "start-up": [
        *(
            whole(
                f"{cache}-{name}",
                f"{about}, {cache} kernel cache",
                model=model,
                task=partial(programs.first_call, cold=cache == "cold", with_predict=name == "knn"),
            )
            for name, model, about in (
                ("tree", "classifier", "first fit"),
                ("knn", "vote", "first fit and predict"),
            )
            for cache in ("cold", "warm")
        ),
        whole("command-help", "`nearwood --help`", programs.command_help),
        whole(
            "command-fit",
            "Covertype, from CSV to a saved model, whole process",
            programs.command_fit,
            partial(frame, "covertype"),
            peers="sklearn",
        ),
    ],
    "dask": [
        whole(
            "dask-depth8",
            "dense-depth8, two workers",
            spread.from_memory,
            dense,
            peers="spark",
            peer_task=spread.spark,
            params={"max_depth": 8},
        ),
        *(
            whole(
                f"{place}-{millions}m",
                f"{millions},000,000 x 28, 100 rows a leaf, {about}",
                partial(spread.from_parquet, rows=millions * 10**6, in_memory=place == "memory"),
                spread.held_out,
                params={"min_samples_leaf": 100},
            )
            for millions in (2, 20)
            for place, about in (("dask", "from Parquet, two workers of 1 GB"), ("memory", "in memory"))
        ),
    ],
    "large": [
        whole(
            "command-predict",
            "Covertype ten times over, from CSV to CSV, whole process",
            programs.command_predict,
            partial(frame, "covertype"),
        ),
        tree("dense-5m", "5,000,000 x 28, full depth", partial(classes, 5_000_000), "", BINNED),
        tree(
            "rows-10m",
            "10,000,000 x 4, 100 rows a leaf",
            partial(classes, 10_000_000, 4),
            "onedal-binned",
            "sklearn",
            min_samples_leaf=100,
        ),
        Workload(
            "normal-128-avx2",
            "normal-128, compiled for AVX2",
            partial(normal, 5_000),
            "sklearn faiss",
            task=tasks.search,
            model="neighbors",
            params={"n_neighbors": 10},
            environment=tuple(AVX2_ONLY.items()),
        ),
        replace(
            search("normal-128-portable", "normal-128 on the float tile", partial(normal, 5_000), BRUTE),
            environment=(("NUMBA_CPU_NAME", "haswell"), ("NUMBA_CPU_FEATURES", "+avx,+fma")),
        ),
    ],
}

ON_REQUEST = {"large", "dask"}  # Groups that a plain race leaves out.
WORKLOADS = {workload.name: workload for group in GROUPS.values() for workload in group}
