"""`nearwood fit`."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nearwood

from ..._runtime import work_clock
from .. import console
from ..io.column_matching import ReadSettings
from ..io.datasets import read_like_training, read_training
from ..io.memory import held_in_memory
from ..io.output import check_output, is_stream
from ..options import ColumnOptions, FileOptions, ModelOptions
from . import defaults


def fit(
    data: str,
    output: Path,
    algorithm: str,
    columns: ColumnOptions,
    validation: str | None,
    group: str | None,
    parameters: ModelOptions,
    file: FileOptions,
    json: bool,
) -> None:
    check_model_path(output, [data, columns.labels, validation])
    if validation and (
        algorithm in ("optimal", "forest", "knn")
        or parameters.pruning not in (None, "reduced_error", "post", "pre")
    ):
        raise ValueError("--validation serves trees with --pruning reduced_error, post or pre.")
    dataset = read_training(data, columns, file, group, algorithm in defaults.CLASSIFIERS_ONLY)
    estimator = defaults.configured(algorithm, dataset.task, parameters)
    defaults.choose_defaults(estimator, algorithm, dataset, parameters, bool(validation))
    extra = {}
    if validation:
        held = read_like_training(validation, columns.weight, file, dataset)
        extra = {"X_val": held.X, "y_val": held.target.labels(), "sample_weight_val": held.weights}
    n_stored_columns = dataset.X.nnz // len(dataset) if dataset.is_sparse else dataset.X.shape[1]
    began = work_clock()
    with held_in_memory(len(dataset), n_stored_columns), console.working("Fitting"):
        defaults.train(estimator, dataset, **extra)
    finish(estimator, output, dataset.settings, dataset.facts(), work_clock() - began, json)


def check_model_path(output: Path, inputs: Iterable[str | None]) -> None:
    check_output(output, inputs)
    if is_stream(output):
        raise ValueError("A model cannot go to standard output, a pipe or a device. Name a file with -o.")


def finish(
    estimator: Any, output: Path, settings: ReadSettings, facts: dict[str, Any], seconds: float, json: bool
) -> None:
    """Save the model and say what it is."""
    nearwood.save(estimator, output, metadata={"command": dataclasses.asdict(settings)})
    name, size = type(estimator).__name__, defaults.size_of(estimator)
    gap = getattr(estimator, "optimality_gap_", None)
    if json:
        figures = size | ({} if gap is None else {"optimality_gap": gap})
        console.as_json(
            {"data": facts, "model": name, **figures, "fit_seconds": seconds, "output": str(output)}
        )
    else:
        described = ", ".join(f"{key} {value:,}" for key, value in size.items())
        if gap == 0:
            described += ", proven best"
        print(console.printable(f"Saved {output}: {name}, {described}, fitted in {seconds:.2f} s."))
