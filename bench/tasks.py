"""What is timed, and how its answer is judged. A task sets up a `Trial` in the library's own process."""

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
from .libraries import LIBRARIES, Order

CHECKED_QUERIES = 20


class WrongAnswer(Exception):
    pass


class Trial(NamedTuple):
    run: Callable[[], Any]
    judge: Callable[[Any], float | None]  # Scores what `run` returned, or raises WrongAnswer.
    clock: Callable[[Any], float] | None = None  # For a program that reports its own seconds.


task = contextlib.contextmanager


def require(condition: Any, complaint: str) -> None:
    if not condition:
        raise WrongAnswer(complaint)


def score(truth: np.ndarray, predicted: Any) -> float:
    return float((r2_score if truth.dtype.kind == "f" else accuracy_score)(truth, np.asarray(predicted)))


def judge_model(model: Any, order: Order) -> float:
    """The held-out accuracy or R², of a model that fits its training rows no worse than a constant."""
    seen = order.data.head(200 if order.model in ("vote", "mean", "radius") else 20_000)
    constant = 0 if seen.y.dtype.kind == "f" else np.bincount(seen.y).max() / len(seen.y)
    require(score(seen.y, model.predict(seen.X)) >= constant - 0.01, "a constant predicts better")
    return score(order.data.y_test, model.predict(order.data.X_test))


def fitted(library: str, order: Order) -> Any:
    data = order.data
    weights = {} if data.weight is None else {"sample_weight": data.weight}
    return LIBRARIES[library].make(order).fit(data.X, data.y, **weights)


@task
def fit(library: str, order: Order) -> Iterator[Trial]:
    yield Trial(lambda: fitted(library, order), lambda model: judge_model(model, order))


@task
def fit_predict(library: str, order: Order) -> Iterator[Trial]:
    data = order.data
    yield Trial(lambda: fitted(library, order).predict(data.X_test), lambda found: score(data.y_test, found))


@task
def predict(library: str, order: Order, method: str = "predict") -> Iterator[Trial]:
    model, data = fitted(library, order), order.data

    def judge(found: Any) -> float | None:
        if method == "decision_path":
            leaves = found.indices[found.indptr[1:] - 1]
            return require((leaves == model.apply(data.X_test)).all(), "a path does not end at its leaf")
        return score(data.y_test, found if method == "predict" else model.classes_[found.argmax(axis=1)])

    yield Trial(lambda: getattr(model, method)(data.X_test), judge)


@task
def predict_row(library: str, order: Order, as_dict: bool = False) -> Iterator[Trial]:
    model, rows = fitted(library, order), order.data.X_test
    row = rows.iloc[0].to_dict() if as_dict and library.startswith("nearwood") else rows[:1]
    expected = model.predict(rows[:100])[0]
    yield Trial(lambda: model.predict(row), lambda found: require(found == expected, "a batch differs"))


@task
def pruning_path(library: str, order: Order) -> Iterator[Trial]:
    def judge(path: Any) -> None:
        gini = 1 - np.sum((np.bincount(order.data.y) / len(order.data.y)) ** 2)
        require(np.isclose(path.impurities[-1], gini), "the path does not end at the root")

    model = LIBRARIES[library].make(order)
    yield Trial(lambda: model.cost_complexity_pruning_path(order.data.X, order.data.y), judge)


@task
def gain(library: str, order: Order) -> Iterator[Trial]:
    x, y = order.data.X["tailnum"], order.data.y
    expected, measure = mutual_info_score(x.factorize()[0], y), mutual_info_score
    if library != "sklearn":  # Ours is in bits.
        expected, measure = expected / np.log(2), import_module("nearwood").information_gain
    yield Trial(lambda: measure(x, y), lambda found: require(np.isclose(found, expected), "a wrong gain"))


def distances(queries: Any, X: Any, params: dict[str, Any]) -> np.ndarray:
    metric, options = params.get("metric", "euclidean"), {"p": params["p"]} if "p" in params else {}
    if sparse.issparse(X) or metric == "nan_euclidean":
        return pairwise_distances(queries.astype("f8"), X.astype("f8"), metric)
    return cdist(queries, X, metric.replace("manhattan", "cityblock"), **options)


@cached(ignore=["X"])
def farthest_neighbors(queries: Any, X: Any, sample_of_X: Any, params: dict[str, Any]) -> np.ndarray:
    """The distance from each query to its true k-th neighbour. A sample stands for X in the cache's key."""
    return np.sort(distances(queries, X, params), axis=1)[:, params["n_neighbors"] - 1]


def recall(found: np.ndarray, library: str, order: Order) -> float:
    """The share of the returned neighbours that are true ones, by float64 distances. Ours must all be."""
    X, queries = order.data.X, order.data.X_test[: min(CHECKED_QUERIES, len(found))]
    limits = farthest_neighbors(queries, X, (X.shape, X[:: X.shape[0] // 50]), order.params)
    right = [
        np.sum(
            distances(queries[i : i + 1], X[np.unique(found[i])], order.params) <= limit * (1 + 1e-9) + 1e-12
        )
        for i, limit in enumerate(limits)
    ]
    share = float(np.mean(right) / order.params["n_neighbors"])
    require(share == 1 or not library.startswith("nearwood"), f"only {share:.1%} of the neighbours are right")
    return share


@task
def search(library: str, order: Order) -> Iterator[Trial]:
    queries = order.data.X_test
    yield Trial(
        lambda: fitted(library, order).kneighbors(queries), lambda found: recall(found[1], library, order)
    )


@task
def own_graph(library: str, order: Order) -> Iterator[Trial]:
    """The graph of each training row's neighbours among the others."""
    X, k = order.data.X, order.params["n_neighbors"]

    def judge(graph: Any) -> None:
        nearest = np.sort(distances(X[:CHECKED_QUERIES], X, order.params))[:, 1 : k + 1]
        require(np.allclose(np.sort(graph[:CHECKED_QUERIES].data.reshape(-1, k)), nearest), "a wrong edge")

    yield Trial(lambda: fitted(library, order).kneighbors_graph(mode="distance"), judge)


@task
def search_row(library: str, order: Order) -> Iterator[Trial]:
    model, query = fitted(library, order), order.data.X_test[:1]
    yield Trial(lambda: model.kneighbors(query), lambda found: recall(found[1], library, order))


@task
def export(library: str, order: Order, function: str, **options: Any) -> Iterator[Trial]:
    model = fitted(library, order)
    write = getattr(import_module("sklearn.tree" if library == "sklearn" else "nearwood"), function)

    def judge(result: Any) -> None:
        size = result.ByteSize() if function == "export_onnx" else len(str(result))
        require(size > model.get_n_leaves(), "leaves are missing")

    yield Trial(lambda: write(model, **options), judge)


@task
def plot(library: str, order: Order) -> Iterator[Trial]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    model, ax = fitted(library, order), FigureCanvasAgg(Figure((16, 9))).figure.add_subplot()
    draw = import_module("sklearn.tree" if library == "sklearn" else "nearwood").plot_tree
    yield Trial(
        lambda: draw(model, ax=ax),
        lambda boxes: require(len(boxes) >= model.tree_.node_count, "boxes are missing"),
    )


@task
def save_and_load(library: str, order: Order) -> Iterator[Trial]:
    model = fitted(library, order)

    def round_trip(file: Path) -> Any:
        if library == "sklearn":
            file.write_bytes(pickle.dumps(model))
            return pickle.loads(file.read_bytes())
        import nearwood

        nearwood.save(model, file)
        return nearwood.load(file)

    with tempfile.TemporaryDirectory() as folder:
        yield Trial(lambda: round_trip(Path(folder, "model")), lambda loaded: judge_model(loaded, order))
