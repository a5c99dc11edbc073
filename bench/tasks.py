"""What is timed, and how its answer is checked. A task sets up a `Trial` in the library's own process."""

import contextlib
import pickle
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import accuracy_score, mutual_info_score, pairwise_distances, r2_score

from .datasets import cached
from .libraries import LIBRARIES, RunConfig

CHECKED_QUERIES = 20


class WrongAnswer(Exception):
    pass


class Trial(NamedTuple):
    run: Callable[[], Any]
    check: Callable[[Any], float | None]  # Scores what `run` returned, or raises WrongAnswer.
    clock: Callable[[Any], float] | None = None  # For a program that reports its own seconds.


task = contextlib.contextmanager


def require(condition: Any, complaint: str) -> None:
    if not condition:
        raise WrongAnswer(complaint)


def score(truth: np.ndarray, predicted: Any) -> float:
    return float((r2_score if truth.dtype.kind == "f" else accuracy_score)(truth, np.asarray(predicted)))


def score_model(model: Any, config: RunConfig) -> float:
    """The held-out accuracy or R², of a model that fits its training rows no worse than a constant."""
    seen = config.data.head(200 if config.model in ("vote", "mean", "radius") else 20_000)
    constant = 0 if seen.y.dtype.kind == "f" else np.bincount(seen.y).max() / len(seen.y)
    require(score(seen.y, model.predict(seen.X)) >= constant - 0.01, "a constant predicts better")
    return score(config.data.y_test, model.predict(config.data.X_test))


def fitted(library: str, config: RunConfig) -> Any:
    data = config.data
    weights = {} if data.weight is None else {"sample_weight": data.weight}
    return LIBRARIES[library].make(config).fit(data.X, data.y, **weights)


@task
def fit(library: str, config: RunConfig) -> Iterator[Trial]:
    yield Trial(lambda: fitted(library, config), lambda model: score_model(model, config))


@task
def fit_predict(library: str, config: RunConfig) -> Iterator[Trial]:
    data = config.data
    yield Trial(lambda: fitted(library, config).predict(data.X_test), lambda found: score(data.y_test, found))


@task
def predict(library: str, config: RunConfig, method: str = "predict") -> Iterator[Trial]:
    model, data = fitted(library, config), config.data

    def check(found: Any) -> float | None:
        if method == "decision_path":
            leaves = found.indices[found.indptr[1:] - 1]
            return require((leaves == model.apply(data.X_test)).all(), "a path does not end at its leaf")
        return score(data.y_test, found if method == "predict" else model.classes_[found.argmax(axis=1)])

    yield Trial(lambda: getattr(model, method)(data.X_test), check)


@task
def predict_row(library: str, config: RunConfig, as_dict: bool = False) -> Iterator[Trial]:
    model, rows = fitted(library, config), config.data.X_test
    row = rows.iloc[0].to_dict() if as_dict and library.startswith("nearwood") else rows[:1]
    expected = model.predict(rows[:100])[0]
    yield Trial(lambda: model.predict(row), lambda found: require(found == expected, "a batch differs"))


@task
def pruning_path(library: str, config: RunConfig) -> Iterator[Trial]:
    def check(path: Any) -> None:
        gini = 1 - np.sum((np.bincount(config.data.y) / len(config.data.y)) ** 2)
        require(np.isclose(path.impurities[-1], gini), "the path does not end at the root")

    model = LIBRARIES[library].make(config)
    yield Trial(lambda: model.cost_complexity_pruning_path(config.data.X, config.data.y), check)


@task
def gain(library: str, config: RunConfig) -> Iterator[Trial]:
    x, y = config.data.X["tailnum"], config.data.y
    expected, measure = mutual_info_score(x.factorize()[0], y), mutual_info_score
    if library != "sklearn":  # Ours is in bits.
        expected, measure = expected / np.log(2), import_module("nearwood").information_gain
    yield Trial(lambda: measure(x, y), lambda found: require(np.isclose(found, expected), "a wrong gain"))


def distances(queries: Any, X: Any, params: dict[str, Any]) -> np.ndarray:
    metric, options = params.get("metric", "euclidean"), {"p": params["p"]} if "p" in params else {}
    if metric == "inner_product":
        return -queries.astype("f8") @ X.astype("f8").T
    if sparse.issparse(X) or metric == "nan_euclidean":
        return pairwise_distances(queries.astype("f8"), X.astype("f8"), metric)
    return cdist(queries, X, metric.replace("manhattan", "cityblock"), **options)


@cached(ignore=["X"])
def farthest_neighbors(queries: Any, X: Any, sample_of_X: Any, params: dict[str, Any]) -> np.ndarray:
    """The distance from each query to its true k-th neighbour. A sample stands for X in the cache's key."""
    return np.sort(distances(queries, X, params), axis=1)[:, params["n_neighbors"] - 1]


def recall(found: np.ndarray, library: str, config: RunConfig) -> float:
    """The share of the returned neighbours that are true ones, by float64 distances. Ours must all be."""
    X, queries = config.data.X, config.data.X_test[: min(CHECKED_QUERIES, len(found))]
    limits = farthest_neighbors(queries, X, (X.shape, X[:: X.shape[0] // 50]), config.params)
    right = [
        np.sum(
            distances(queries[i : i + 1], X[np.unique(found[i])], config.params)
            <= limit + 1e-9 * abs(limit) + 1e-12
        )
        for i, limit in enumerate(limits)
    ]
    share = float(np.mean(right) / config.params["n_neighbors"])
    require(share == 1 or not library.startswith("nearwood"), f"only {share:.1%} of the neighbours are right")
    return share


@task
def search(library: str, config: RunConfig) -> Iterator[Trial]:
    queries = config.data.X_test
    yield Trial(
        lambda: fitted(library, config).kneighbors(queries), lambda found: recall(found[1], library, config)
    )


@task
def own_graph(library: str, config: RunConfig) -> Iterator[Trial]:
    """The graph of each training row's neighbours among the others."""
    X, k = config.data.X, config.params["n_neighbors"]

    def check(graph: Any) -> None:
        nearest = np.sort(distances(X[:CHECKED_QUERIES], X, config.params))[:, 1 : k + 1]
        require(np.allclose(np.sort(graph[:CHECKED_QUERIES].data.reshape(-1, k)), nearest), "a wrong edge")

    yield Trial(lambda: fitted(library, config).kneighbors_graph(mode="distance"), check)


@task
def search_row(library: str, config: RunConfig) -> Iterator[Trial]:
    model, query = fitted(library, config), config.data.X_test[:1]
    yield Trial(lambda: model.kneighbors(query), lambda found: recall(found[1], library, config))


@task
def export(library: str, config: RunConfig, function: str, **options: Any) -> Iterator[Trial]:
    model = fitted(library, config)
    write = getattr(import_module("sklearn.tree" if library == "sklearn" else "nearwood"), function)

    def check(result: Any) -> None:
        size = result.ByteSize() if function == "export_onnx" else len(str(result))
        require(size > model.get_n_leaves(), "leaves are missing")

    yield Trial(lambda: write(model, **options), check)


@task
def plot(library: str, config: RunConfig) -> Iterator[Trial]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    model, ax = fitted(library, config), FigureCanvasAgg(Figure((16, 9))).figure.add_subplot()
    draw = import_module("sklearn.tree" if library == "sklearn" else "nearwood").plot_tree
    yield Trial(
        lambda: draw(model, ax=ax),
        lambda boxes: require(len(boxes) >= model.tree_.node_count, "boxes are missing"),
    )


@task
def save_and_load(library: str, config: RunConfig) -> Iterator[Trial]:
    model = fitted(library, config)

    def round_trip(file: Path) -> Any:
        if library == "sklearn":
            file.write_bytes(pickle.dumps(model))
            return pickle.loads(file.read_bytes())
        import nearwood

        nearwood.save(model, file)
        return nearwood.load(file)

    with tempfile.TemporaryDirectory() as folder:
        yield Trial(lambda: round_trip(Path(folder, "model")), lambda loaded: score_model(loaded, config))
