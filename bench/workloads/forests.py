"""Fitting forests of the default size."""

from functools import partial
from typing import Any

from ..datasets import classes, coded, fashion, frame, friedman, priced, words
from .common import Workload

N_TREES = 100
PEERS = "sklearn onedal-binned"


def forest(
    name: str, about: str, data: Any, model: str = "forest", peers: str = PEERS, also: str = "ydf"
) -> Workload:
    return Workload(f"forest-{name}", about, data, peers, also, model=model, params={"n_estimators": N_TREES})


dense = partial(classes, 200_000)

GROUPS: dict[str, list[Workload]] = {
    "forests": [
        forest("dense", "200,000 x 28, 2 classes", dense),
        forest("covertype", "464,809 x 54, 7 classes", partial(coded, "covertype")),
        forest("flights", "261,876 x 11, categories as codes", partial(coded, "flights")),
        forest("fashion", "48,000 x 784, 10 classes", lambda: fashion().head(48_000)),
        forest("friedman", "100,000 x 20, regression", partial(friedman, 100_000), "regression-forest"),
        forest("extra", "200,000 x 28, extra trees", dense, "extra-trees", also=""),
        forest(
            "sparse",
            "20,000 x 50,000 at 0.2%",
            partial(words, 20_000, 50_000, 0.002, 5_000),
            peers="sklearn",
            also="",
        ),
    ],
    "forest-tables": [
        *(
            forest(f"{name}-{form}", f"{rows:,} rows, {about}", partial(read, name, rows))
            for name, rows in (("adult", 39_073), ("connect4", 54_045), ("covertype_cat", 100_000))
            for form, about, read in (("array", "as codes", coded), ("frame", "from pandas", frame))
        ),
        *(
            forest(
                f"{name}-{form}",
                f"{rows:,} rows, regression, {about}",
                partial(priced, name, rows, form == "array"),
                "regression-forest",
            )
            for name, rows in (("california_housing", 16_512), ("diamonds", 43_152))
            for form, about in (("array", "as codes"), ("frame", "from pandas"))
        ),
    ],
}
