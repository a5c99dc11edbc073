"""Serving, starting up, and data at the limit of one machine."""

from dataclasses import replace
from functools import partial

from .. import distributed_tasks, process_tasks, tasks
from ..datasets import (
    classes,
    frame,
    words,
)
from .common import (
    AVX2_ONLY,
    BINNED,
    SSE4_ONLY,
    Workload,
    dense,
    formed,
    medium,
    normal,
    queried,
    search,
    small,
    tree,
    whole,
)


def on_older_cpu(instructions: str, environment: dict[str, str]) -> Workload:
    """Only those peers take part that can be held to the same instructions."""
    name, about = f"normal-128-{instructions.lower()}", f"normal-128 with only {instructions}"
    workload = search(name, about, partial(normal, 5_000), "sklearn faiss")
    return replace(workload, environment=tuple(environment.items()))


GROUPS: dict[str, list[Workload]] = {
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
                task=partial(process_tasks.first_call, cold=cache == "cold", with_predict=name == "knn"),
            )
            for name, model, about in (
                ("tree", "classifier", "first fit"),
                ("knn", "vote", "first fit and predict"),
            )
            for cache in ("cold", "warm")
        ),
        whole("command-help", "`nearwood --help`", process_tasks.command_help),
        whole(
            "command-fit",
            "Covertype, from CSV to a saved model, whole process",
            process_tasks.command_fit,
            partial(frame, "covertype"),
            peers="sklearn",
        ),
        *(
            whole(
                f"command-wide-{n_columns}",
                f"40 rows of {n_columns:,} columns, from CSV to a saved model, whole process",
                partial(process_tasks.command_wide, n_columns=n_columns),
            )
            for n_columns in (2_000, 20_000)
        ),
    ],
    "dask": [
        whole(
            "dask-depth8",
            "dense-depth8, two workers",
            distributed_tasks.from_memory,
            dense,
            peers="spark",
            peer_task=distributed_tasks.spark,
            params={"max_depth": 8},
        ),
        *(
            whole(
                f"{place}-{millions}m",
                f"{millions},000,000 x 28, 100 rows a leaf, {about}",
                partial(distributed_tasks.from_parquet, rows=millions * 10**6, in_memory=place == "memory"),
                distributed_tasks.held_out,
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
            process_tasks.command_predict,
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
        on_older_cpu("AVX2", AVX2_ONLY),
        on_older_cpu("SSE4", SSE4_ONLY),
    ],
}
