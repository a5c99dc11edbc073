"""`nearwood predict`."""

import csv
import gzip
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import nearwood

from ..._data.containers import RawInput
from ..._data.scalars import to_builtin
from .. import console
from ..io.column_matching import Matcher, Recipe
from ..io.output import check_output, inert, write_output
from ..io.readers import Sheet
from ..options import FileOptions


def predict(
    path: Path, data: str, output: Path | None, proba: bool, keep: list[str] | None, file: FileOptions
) -> None:
    check_output(output, [path, data])
    if output and output.suffix.lower() in (".parquet", ".pq", ".xlsx", ".json"):
        raise ValueError(
            f"Predictions are written as .csv or .tsv, with or without .gz, not {output.suffix}."
        )
    model = nearwood.load(path)
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which does not predict.")
    if proba and not isinstance(getattr(model, "classes_", None), np.ndarray):
        raise ValueError("--proba needs a classifier with one target; this model is not one.")
    recipe = Recipe.of(model)
    matcher = Matcher(model.schema_, recipe)
    n_rows = 0

    def lines(sheet: Sheet) -> Iterator[bytes]:
        nonlocal n_rows
        names, kept = matcher.locate(sheet), sheet.require_all(keep)
        for raw in sheet.batches(list(dict.fromkeys(names + kept)), {*kept, *matcher.as_text(names)}):
            cells = list(matcher.features(raw, sheet, names, n_rows))
            X = RawInput((len(raw[names[0]]), len(names)), model.schema_.names, columns=cells)
            answers = _answers(model, X, recipe.target, proba)
            if not n_rows:
                copied = [f"{name}_given" if name in answers else name for name in kept]
                yield _csv([map(inert, [*copied, *answers])], output)
            yield _csv(
                zip(*map(_texts, [*(raw[name] for name in kept), *answers.values()]), strict=True), output
            )
            n_rows += len(X)
        if not n_rows:
            raise ValueError(f"{sheet.label} has no data rows.")

    with console.working(f"Predicting {data}", output is not None), matcher.open(data, file) as sheet:
        write_output(output, lines(sheet))
    sheet.describe(n_rows)
    matcher.note_gaps()
    if output:
        console.note(f"Wrote {console.count(n_rows, 'prediction')} to {output}.")


def _answers(model: Any, X: RawInput, target: str, proba: bool) -> dict[str, np.ndarray]:
    predicted = model.predict(X).reshape(len(X), -1)
    names = [target] if predicted.shape[1] == 1 else [f"{target}{i + 1}" for i in range(predicted.shape[1])]
    answers = dict(zip(names, predicted.T, strict=True))
    if proba:
        answers.update(zip((f"p_{label}" for label in model.classes_), model.predict_proba(X).T, strict=True))
    return answers


def _texts(column: np.ndarray) -> Sequence[Any]:
    """Values as the CSV writer should see them; it writes None as nothing."""
    if column.dtype.kind in "biuf":
        return column.tolist()
    values = column.tolist() if column.dtype.kind in "OU" else list(map(to_builtin, column))
    safe = {value: inert(value) if isinstance(value, str) else value for value in set(values)}
    return list(map(safe.__getitem__, values))


def _csv(rows: Iterable[Iterable[Any]], output: Path | None) -> bytes:
    """Some lines of the output. Gzip members may simply follow one another."""
    name, text = output.name.lower() if output else "", io.StringIO()
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return gzip.compress(text.getvalue().encode(), 6) if name.endswith(".gz") else text.getvalue().encode()
