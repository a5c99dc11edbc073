"""Fitting trees."""

from functools import partial

from .. import process_tasks, tasks
from ..datasets import classes, coded, frame, priced, words
from .common import BINNED, FRAMES, Workload, formed, medium, narrow, numbers, small, tree, whole, wide

GROUPS: dict[str, list[Workload]] = {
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
        *(
            tree(f"array-{name}", f"{rows:,} rows, as codes", partial(coded, name), BINNED)
            for name, rows in (("adult", 39_073), ("connect4", 54_045))
        ),
        *(
            tree(
                f"{form}-{name}",
                f"{rows:,} rows, regression, {about}",
                partial(priced, name, rows, form == "array"),
                BINNED,
                model="regressor",
            )
            for name, rows in (("california_housing", 16_512), ("diamonds", 43_152))
            for form, about in (("array", "as codes"), ("frame", "from pandas"))
        ),
        *(
            tree(
                f"frame-{name}",
                "fit from pandas, text columns",
                partial(frame, name),
                BINNED if name in ("adult", "connect4") else "sklearn",
            )
            for name in FRAMES
        ),
        *(
            tree(
                f"predict-frame-{name}",
                "predict from pandas",
                partial(frame, name, 30_000),
                task=tasks.predict,
            )
            for name in FRAMES
        ),
        tree("information-gain", "flights, 4,037 tail numbers", partial(frame, "flights"), task=tasks.gain),
        tree("polars-adult", "fit from polars", formed(partial(frame, "adult"), "polars")),
        tree("id3-connect4", "ID3, against CART with entropy", partial(frame, "connect4"), model="id3"),
        *(
            whole(
                f"c45-{name}",
                f"C4.5, {rows:,} rows",
                tasks.fit,
                partial(frame, name, rows),
                peers="weka",
                peer_task=process_tasks.j48,
                model="c45",
            )
            for name, rows in (("adult", 32_561), ("covertype", 100_000))
        ),
    ],
}
