"""Saving and loading estimators."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import nearwood

from .container import read_file, write_file
from .json_codec import decode, encode

ESTIMATORS = (
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ID3Classifier",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "OptimalTreeClassifier",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "RandomForestClassifier",
    "RandomForestRegressor",
)
# What Python and NumPy raise on finding one kind of value where another belongs.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError)


def save(model: Any, path: str | os.PathLike[str], *, metadata: Mapping[str, Any] | None = None) -> None:
    """Write a fitted estimator to one file. If this fails, a file already at `path` stays whole.

    Parameters
    ----------
    model : a fitted nearwood estimator
        A neighbours model contains its training rows, and so does its file.
    path : str or path-like
    metadata : dict of plain values and arrays, default=None
        Notes of your own. They come back as the loaded model's `metadata_`, which is also the default.
    """
    name = type(model).__name__
    if name not in ESTIMATORS or type(model) is not getattr(nearwood, name):
        raise TypeError(
            f"save takes one of nearwood's own estimators, not {type(model).__module__}.{name}. "
            "For a pipeline or a subclass, use pickle or joblib."
        )
    state = model._get_state()
    parameters = model.get_params(deep=False)
    arrays: list[np.ndarray] = []
    document = {
        "estimator": name,
        "written_by": f"nearwood {nearwood.__version__}",
        "parameters": {
            key: _stored(
                value, arrays, f"the parameter {key}", f"Replace it with set_params({key}=...) first"
            )
            for key, value in parameters.items()
        },
        "metadata": _stored(
            getattr(model, "metadata_", None) if metadata is None else metadata,
            arrays,
            "metadata",
            "Remove it",
        ),
        "state": _stored(state, arrays, "the fitted model", "Refit on plain values"),
    }
    try:  # Never replace a good file by one that `load` would refuse.
        type(model)(**parameters)._set_state(state)
    except ValueError as error:
        raise ValueError(
            f"Cannot save the model. {str(error).rstrip('.')}. If a parameter has changed, fit again."
        ) from None
    write_file(Path(path), document, arrays, _row_arrays(document["state"]))


def _row_arrays(stored_state: dict[str, Any]) -> list[int]:
    """The positions of the arrays that hold a neighbour model's rows: one if dense, and three if sparse."""
    rows = stored_state.get("rows", {})
    return [rows["$array"]] if "$array" in rows else [part["$array"] for part in rows.values()]


def _stored(value: Any, arrays: list[np.ndarray], what: str, way_out: str) -> Any:
    """Encode a part of the model, and make sure that `load` could decode it."""
    try:
        stored = encode(value, arrays)
    except TypeError as error:
        fault = f"it holds {error}, and a model file holds only plain data"
    except RecursionError:
        fault = "it is nested too deeply, or holds itself"
    else:
        try:
            decode(stored, dict(enumerate(arrays)))
            return stored
        except (ValueError, *_MALFORMED) as error:
            fault = f"it could not be read back ({error})"
    raise ValueError(f"Cannot save {what}: {fault}. {way_out}, or use pickle.")


def load(path: str | os.PathLike[str], *, mmap: bool = False) -> Any:
    """Read a file written by `save`. It runs no code from the file, and raises ValueError for a bad one.

    Parameters
    ----------
    path : str or path-like
    mmap : bool, default=False
        Map a neighbour model's rows in place of reading them, so that it opens at once and processes share
        them. Damage to their cells then goes unnoticed. Other models, and files of format 1, are read whole.
    """
    try:
        document, arrays = read_file(Path(path), mmap)
        return _rebuild(decode(document, dict(enumerate(arrays))))
    except ValueError as error:
        reason = str(error)
    except MemoryError:
        reason = "it does not fit in memory"
    except _MALFORMED as error:
        reason = f"its contents are malformed ({type(error).__name__}: {error})"
    reason = reason[:500].rstrip(".")
    raise ValueError(f"Cannot load {os.fspath(path)!r}: {reason if reason.isprintable() else ascii(reason)}.")


def _rebuild(document: dict[str, Any]) -> Any:
    name = document["estimator"]
    if name not in ESTIMATORS:
        raise ValueError(f"this version has no estimator called {name!r}. A later one may")
    model = getattr(nearwood, name)()
    if unknown := sorted(document["parameters"].keys() - vars(model).keys()):
        raise ValueError(f"{name} has no parameter {unknown[0]!r} in this version. A later one may")
    vars(model).update(document["parameters"])
    model._set_state(document["state"])
    if document["metadata"] is not None:
        model.metadata_ = document["metadata"]
    return model
