"""The data of the workloads: generated or read once, then kept on disk."""

import gzip
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import sparse
from sklearn import datasets as public
from sklearn.decomposition import PCA

CACHE = Path(os.environ.get("NEARWOOD_BENCH_CACHE", Path.home() / ".cache" / "nearwood-bench"))
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")
cached = Memory(CACHE, verbose=0).cache

LOADERS = {
    "covertype": lambda: public.fetch_covtype(as_frame=True),
    "kddcup99_10pct": lambda: public.fetch_kddcup99(as_frame=True),
    "adult": lambda: public.fetch_openml("adult", version=2, as_frame=True),
    "connect4": lambda: public.fetch_openml("connect-4", version=2, as_frame=True),
    "fashion": lambda: public.fetch_openml("Fashion-MNIST", version=1, as_frame=True),
}


class Unavailable(Exception):
    """This machine lacks the data or the program."""


class Data(NamedTuple):
    X: Any
    y: Any
    X_test: Any  # The queries, for neighbours.
    y_test: Any
    weight: Any = None

    def head(self, rows: int) -> "Data":
        return Data(*(None if part is None else part[:rows] for part in self))


def split(X: Any, y: Any, rows: int) -> Data:
    return Data(X[:rows], y[:rows], X[rows:], y[rows:])


def read_table(name: str, numeric_target: bool = False) -> tuple[pd.DataFrame, np.ndarray]:
    """A public table, shuffled, from the data folder; without one, from scikit-learn's loaders."""
    folder = os.environ.get("NEARWOOD_BENCH_DATA")
    if folder and (file := Path(folder, f"{name}.parquet")).exists():
        frame = pd.read_parquet(file)
    elif not folder and name in LOADERS:
        loaded = LOADERS[name]()
        frame = loaded.data.infer_objects().assign(target=loaded.target)
    else:
        raise Unavailable(f"needs {name}.parquet in the --data folder")
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    y = frame["target"].to_numpy(float) if numeric_target else pd.factorize(frame["target"], sort=True)[0]
    return frame.drop(columns="target"), y


@cached
def frame(name: str, rows: int | None = None) -> Data:
    X, y = read_table(name)
    return split(X, y, rows or len(y) * 4 // 5)


def as_codes(X: pd.DataFrame) -> np.ndarray:
    codes = {column: pd.factorize(X[column], sort=True)[0] for column in X.select_dtypes(exclude="number")}
    return np.ascontiguousarray(X.assign(**codes), np.float32)


@cached
def priced(name: str, rows: int, coded: bool) -> Data:
    """A public table for regression, without its incomplete rows, which oneDAL does not take."""
    X, y = read_table(name, numeric_target=True)
    complete = X.notna().all(axis=1).to_numpy()
    return split(as_codes(X[complete]) if coded else X[complete], y[complete], rows)


@cached
def coded(name: str, rows: int | None = None, test_on_all: bool = False) -> Data:
    """A public table as float32, with codes for its text. Negative `rows` counts from the end."""
    X, y = read_table(name)
    X = as_codes(X)
    data = split(X, y, rows or len(y) * 4 // 5)
    return data._replace(X_test=X, y_test=y) if test_on_all else data


@cached
def fashion() -> Data:
    if not DEBIAN_FASHION.exists():
        return split(*coded("fashion", 65_000)[:2], 60_000)

    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(
            gzip.decompress((DEBIAN_FASHION / f"{name}-ubyte.gz").read_bytes())[header:], "u1"
        )

    parts = [
        (read(f"{part}-images-idx3", 16).reshape(-1, 784).astype("f4"), read(f"{part}-labels-idx1", 8).copy())
        for part in ("train", "t10k")
    ]
    return Data(*parts[0], *(part[:5_000] for part in parts[1]))


@cached
def fashion_components(columns: int) -> Data:
    """Real data of any width: the leading principal components of the pictures."""
    X, y = fashion()[:2]
    return split(PCA(columns, random_state=0).fit_transform(X[:52_000]).astype("f4", "C"), y[:52_000], 50_000)


@cached
def classes(rows: int, columns: int = 28, n_classes: int = 2, seed: int = 0, twist: str = "") -> Data:
    X, y = public.make_classification(
        rows + min(rows // 4, 125_000),
        columns,
        n_informative=min(14, (columns + 1) // 2),
        n_redundant=min(4, columns // 7),
        n_classes=n_classes,
        n_clusters_per_class=4 if columns >= 6 else 1,
        flip_y=0.02,
        random_state=seed,
    )
    rng = np.random.default_rng(seed)
    if twist == "heavy tails":
        X = np.sinh(3 * X).clip(-1e30, 1e30)
    elif twist == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    elif twist == "integers":
        X = np.round(X * 20)
    data = split(X.astype({"float64": "f8", "integers": "i4"}.get(twist, "f4")), y, rows)
    return data._replace(weight=rng.uniform(0.1, 2, rows)) if twist == "weights" else data


@cached
def friedman(rows: int, columns: int = 20, outputs: int = 1) -> Data:
    X, y = public.make_friedman1(rows + rows // 4, columns, noise=1, random_state=0)
    y = (
        np.abs(y)
        if outputs == 1
        else np.column_stack([y + 10 * X[:, -1 - extra] for extra in range(outputs)])
    )
    return split(X.astype("f4"), y, rows)


@cached
def words(rows: int, columns: int, density: float, tests: int) -> Data:
    """A sparse matrix whose label depends on 2% of its columns."""
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(sparse.random_array((rows + tests, columns), density=density, dtype="f4", rng=rng))
    return split(X, (X @ (rng.normal(size=columns) * (rng.random(columns) < 0.02)) > 0).astype(int), rows)


@cached
def points(shape: str, rows: int, columns: int, queries: int, dtype: str = "f4") -> Data:
    rng = np.random.default_rng(0)
    size = rows + queries, columns
    X = rng.random(size) if shape == "uniform" else rng.normal(size=size)
    y = (X[:, :3].sum(axis=1) + rng.normal(0, 0.3, len(X)) > 0).astype(int)
    if shape in ("clustered", "tight clusters"):
        X += rng.normal(0, 5 if shape == "clustered" else 1e4, (50, columns))[rng.integers(50, size=len(X))]
    elif shape == "equal":
        X[:rows] = X[0]
    elif shape == "sorted":
        X[:, 0] *= 10
        X[:rows] = X[np.argsort(X[:rows, 0])]
    elif shape == "one huge column":
        X[:, 0] *= 1e6
    elif shape == "varied lengths":
        X *= 10 ** rng.random((len(X), 1))
    elif shape == "far queries":
        X[rows:] += 100
    elif shape == "equidistant":
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        X[rows:] *= 1e-4
    elif shape == "bits":
        X = X > 0
    elif shape == "bytes":
        X = rng.integers(256, size=size)
    elif shape == "missing":
        X[rng.random(size) < 0.05] = np.nan
    return split(X.astype(dtype), y, rows)


def as_form(data: Data, form: str) -> Data:
    """The same cells in another container."""
    import polars as pl

    convert = {
        "fortran": np.asfortranarray,
        "pandas": lambda X: pd.DataFrame(X).rename(columns="x{}".format),
        "polars": lambda X: pl.from_pandas(X) if isinstance(X, pd.DataFrame) else pl.DataFrame(X),
    }[form]
    return data._replace(X=convert(data.X), X_test=convert(data.X_test))
