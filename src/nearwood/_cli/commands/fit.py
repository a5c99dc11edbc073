"""`nearwood fit`."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import nearwood

from ..._data import fit_schema
from .. import console
from ..io.column_matching import Recipe
from ..io.datasets import read_held_out, read_training
from ..io.files import held_in_memory
from ..io.output import check_output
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
    check_output(output, [data, columns.labels, validation])
    if validation and (
        algorithm == "knn" or parameters.pruning not in (None, "reduced_error", "post", "pre")
    ):
        raise ValueError("--validation serves trees with --pruning reduced_error, post or pre.")
    dataset = read_training(data, columns, file, group, algorithm in defaults.CLASSIFIERS_ONLY)
    estimator = defaults.configured(algorithm, dataset.task, parameters)
    defaults.choose_defaults(estimator, algorithm, dataset, parameters, console.note, bool(validation))
    extra = {}
    if validation:
        held = read_held_out(validation, file, dataset, fit_schema(dataset.X)[0])
        extra = {"X_val": held.X, "y_val": held.target.labels()}
    began = time.perf_counter()
    with held_in_memory(*dataset.X.shape), console.working("Fitting"):
        defaults.train(estimator, dataset, **extra)
    defaults.make_storable(estimator)
    finish(estimator, output, dataset.recipe, dataset.facts(), time.perf_counter() - began, json)


def finish(
    estimator: Any, output: Path, recipe: Recipe, facts: dict[str, Any], seconds: float, json: bool
) -> None:
    """Save the model and say what it is."""
    nearwood.save(estimator, output, metadata={"command": dataclasses.asdict(recipe)})
    name, size = type(estimator).__name__, defaults.size_of(estimator)
    if json:
        console.as_json({"data": facts, "model": name, **size, "fit_seconds": seconds, "output": str(output)})
    else:
        described = ", ".join(f"{key} {value:,}" for key, value in size.items())
        print(console.printable(f"Saved {output}: {name}, {described}, fitted in {seconds:.2f} s."))
