"""`nearwood predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import nearwood

from .. import console
from ..io.column_matching import Matcher, ReadSettings, as_input, open_for_model
from ..io.output import check_output
from ..io.writers import check_format, write_tables
from ..options import FileOptions
from .reasons import check_explainable, reason_columns


def predict(
    path: Path,
    data: str,
    output: Path | None,
    proba: bool,
    n_reasons: int,
    keep: list[str] | None,
    file: FileOptions,
) -> None:
    check_output(output, [path, data])
    check_format(output)
    model = load_predictor(path)
    if proba and not isinstance(getattr(model, "classes_", None), np.ndarray):
        raise ValueError("--proba needs a classifier with one target; this model is not one.")
    if n_reasons:
        check_explainable(model, "--explain")
        if model.n_outputs_ > 1:
            raise ValueError("--explain needs a model with one target. Use nearwood.shap_values in Python.")
    settings = ReadSettings.of(model)
    with (
        console.working(f"Predicting {data}", output is not None),
        open_for_model(data, file, model.schema_, settings) as matcher,
    ):
        kept = matcher.reader.require_all(keep)
        write_tables(output, _results(model, matcher, kept, settings.target, proba, n_reasons))
    matcher.describe()
    if output:
        console.note(f"Wrote {console.count(matcher.n_rows, 'prediction')} to {output}.")


def load_predictor(path: Path) -> Any:
    model = nearwood.load(path)
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which does not predict.")
    return model


def _results(
    model: Any, matcher: Matcher, kept: list[str], target: str, proba: bool, n_reasons: int
) -> Iterator[pa.Table]:
    for batch in matcher.batches(verbatim=kept):
        X = as_input(*matcher.features(batch), named=model.schema_.names is not None)
        answers = _answers(model, X, target, proba, n_reasons)
        copied = [f"{name}_given" if name in answers else name for name in kept]
        yield pa.table([*(batch.verbatim[name] for name in kept), *answers.values()], [*copied, *answers])
    if not matcher.n_rows:
        raise ValueError(f"{matcher.reader.label} has no data rows.")


def _answers(model: Any, X: Any, target: str, proba: bool, n_reasons: int) -> dict[str, pa.Array]:
    predicted = model.predict(X).reshape(X.shape[0], -1)
    names = [target] if predicted.shape[1] == 1 else [f"{target}{i + 1}" for i in range(predicted.shape[1])]
    answers = dict(zip(names, predicted.T, strict=True))
    if proba:
        answers.update(zip((f"p_{label}" for label in model.classes_), model.predict_proba(X).T, strict=True))
    columns = {name: _as_arrow(values) for name, values in answers.items()}
    if n_reasons:
        reasons = reason_columns(model, X, predicted, n_reasons)
        columns.update((name + "_" * (name in columns), cells) for name, cells in reasons.items())
    return columns


def _as_arrow(values: np.ndarray) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # Labels of mixed types, such as 1 and "x".
        return pa.array(values.astype(str))
