"""Pruning by cross-validation, on real tables."""

from functools import partial

from ..datasets import frame, priced
from .common import Workload, tree

GROUPS: dict[str, list[Workload]] = {
    "pruning": [
        tree(
            f"prune-cross-validated-{name}",
            f"{rows:,} rows from pandas, five folds",
            partial(priced, name, rows, False) if model == "regressor" else partial(frame, name, rows),
            "",
            model=model,
            pruning="cross_validated",
        )
        for name, rows, model in (
            ("adult", 39_073, "classifier"),
            ("flights", 100_000, "classifier"),
            ("diamonds", 43_152, "regressor"),
        )
    ],
}
