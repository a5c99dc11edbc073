"""An index behind a service: inner products, filters, additions, and opening its file."""

import copy
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets import points
from ..libraries import LIBRARIES, RunConfig
from ..tasks import Trial, fitted, recall, require, task
from .common import Workload, search

BATCH = 1_000
embeddings = partial(points, "normal", 300_000, 384, 1_000)


def warmed(library: str, config: RunConfig) -> Any:
    """A model whose search structure is built."""
    model = fitted(library, config)
    if library != "faiss":
        model.kneighbors(config.data.X_test)
    return model


@task
def filtered(library: str, config: RunConfig, share: float, n_queries: int) -> Iterator[Trial]:
    """Both libraries start from a boolean mask. faiss gets it as an `IDSelectorBitmap`."""
    model, X, queries = warmed(library, config), config.data.X, config.data.X_test[:n_queries]
    mask = np.random.default_rng(1).random(len(X)) < share

    def run() -> np.ndarray:
        if library != "faiss":
            return model.kneighbors(queries, where=mask if share < 1 else None)[1]
        import faiss

        bitmap = np.packbits(mask, bitorder="little")
        parameters = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bitmap)) if share < 1 else None
        return model.index.search(queries, model.k, params=parameters)[1]

    def check(rows: np.ndarray) -> float:
        require(mask[rows].all(), "a row is not marked")
        among_marked = config._replace(data=config.data._replace(X=X[mask]))
        return recall(np.cumsum(mask)[rows] - 1, library, among_marked)

    yield Trial(run, check)


@task
def add_and_search(library: str, config: RunConfig) -> Iterator[Trial]:
    """Each try adds to a copy of the same model, and then looks for one of the new rows."""
    model, added = warmed(library, config), config.data.X_test[:BATCH]
    yield Trial(
        lambda: copy.copy(model).partial_fit(added).kneighbors(added[:1]),
        lambda found: require(found[1][0, 0] == len(config.data.X), "the new row is not found"),
    )


@task
def search_grown(library: str, config: RunConfig) -> Iterator[Trial]:
    """The second half of the rows came in batches."""
    X, queries = config.data.X, config.data.X_test
    model = LIBRARIES[library].make(config).fit(X[: len(X) // 2])
    for start in range(len(X) // 2, len(X), BATCH):
        model.partial_fit(X[start : start + BATCH])
    model.kneighbors(queries)
    yield Trial(lambda: model.kneighbors(queries), lambda found: recall(found[1], library, config))


@task
def open_and_search(library: str, config: RunConfig, mmap: bool) -> Iterator[Trial]:
    """The file is in the page cache."""
    import nearwood

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        nearwood.save(fitted(library, config), path)
        yield Trial(
            lambda: nearwood.load(path, mmap=mmap).kneighbors(config.data.X_test[:1]),
            lambda found: recall(found[1], library, config),
        )


GROUPS: dict[str, list[Workload]] = {
    "service": [
        search("service-euclidean", "300,000 x 384, 1,000 queries", embeddings, "faiss"),
        search("inner-product", "the same", embeddings, "faiss", metric="inner_product"),
        search(
            "inner-product-lengths",
            "the same, with lengths that vary tenfold",
            partial(points, "varied lengths", 300_000, 384, 1_000),
            "faiss",
            metric="inner_product",
        ),
        *(
            search(
                f"where-{percent}-{n_queries}",
                f"fitted, {percent}% of the rows, queries: {n_queries:,}",
                embeddings,
                "faiss",
                task=partial(filtered, share=percent / 100, n_queries=n_queries),
            )
            for n_queries in (1, 1_000)
            for percent in (100, 10, 1)
        ),
        search("add-rows", "add 1,000 rows, then one query", embeddings, "", task=add_and_search),
        search("grown", "1,000 queries after 150 such additions", embeddings, "", task=search_grown),
        search("open", "load, then one query", embeddings, "", task=partial(open_and_search, mmap=False)),
        search("open-mapped", "the same, mapped", embeddings, "", task=partial(open_and_search, mmap=True)),
    ]
}
