"""The workloads that the README quotes."""

from functools import partial

from .. import tasks
from ..datasets import (
    coded,
    fashion,
    friedman,
    points,
)
from .common import BINNED, BRUTE, KD, OTHER_TREES, Workload, dense, normal, search, tree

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
}
