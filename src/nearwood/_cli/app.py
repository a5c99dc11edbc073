"""The commands and their options. Each imports its work when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from .. import __version__
from .options import Algorithm, ColumnOptions, FileOptions, ModelOptions, choices, with_groups

app = Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

Data = Annotated[str, Argument(metavar="DATA", help="A file that holds a table, or - for standard input.")]
SavedModel = Annotated[Path, Argument(metavar="MODEL", help="A file that fit wrote.")]
Model: Any = Annotated[Algorithm, Option(help="The kind of model.")]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="By default, standard output.")]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Also draw a .png, .svg or .pdf.")]
ModelAndData = Annotated[list[str], Argument(metavar="[MODEL] DATA", help="A table, after any saved model.")]
Folds = Annotated[int, Option(min=2, metavar="N", help="Folds of cross-validation.")]
Group = Annotated[str | None, Option(metavar="COL", help="Rows that agree in this column share a fold.")]
Test = Annotated[str | None, Option(metavar="FILE", help="Score on this file instead of on folds.")]
Dialect: Any = Annotated[
    choices("Dialect", "sqlite duckdb postgresql") | None,
    Option(help="The database that SQL is for. Without it, SQL suits SQLite and DuckDB."),
]
Answer: Any = Annotated[choices("Answer", "label proba leaf") | None, Option(help="What SQL gives.")]
MissingBranch: Any = Annotated[
    choices("MissingBranch", "exact heaviest") | None,
    Option(help="heaviest lets a C4.5 tree into SQL or ONNX, where a missing cell takes one branch."),
]
Format: Any = Annotated[
    choices("Format", "text rules dict dot png svg sql c python onnx") | None,
    Option(help="By default, as the output's extension says, or text."),
]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nearwood {__version__}")
        raise Exit


@app.callback()
def nearwood(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Decision trees, forests and nearest neighbours, from a table to predictions."""


@app.command()
@with_groups
def fit(
    data: Data,
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    model: Model = "cart",
    columns: ColumnOptions,
    validation: Annotated[str | None, Option(metavar="FILE", help="Labelled rows to prune by.")] = None,
    group: Group = None,
    parameters: ModelOptions,
    file: FileOptions,
    memory_limit: Annotated[
        str | None, Option(metavar="SIZE", help="Fit Parquet files in this much.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Fit them on this Dask cluster.")] = None,
    json: Json = False,
) -> None:
    """Train a model and save it."""
    if memory_limit is None and scheduler is None:
        from .commands import fit as command

        command.fit(data, output, model, columns, validation, group, parameters, file, json)
    elif validation or group or file != FileOptions():
        raise ValueError(
            "--validation, --group and the options for reading text, such as --missing, cannot be used with "
            "--memory-limit or --scheduler."
        )
    else:
        from .commands import fit_dask

        fit_dask.fit(data, output, model, columns, parameters, memory_limit, scheduler, json)


@app.command()
@with_groups
def predict(
    model: SavedModel,
    data: Data,
    *,
    output: Output = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    explain: Annotated[
        int, Option(min=0, metavar="N", help="Add the N columns that moved each answer most.")
    ] = 0,
    keep: Annotated[list[str] | None, Option(metavar="COLS", help="Columns to copy to the output.")] = None,
    file: FileOptions,
) -> None:
    """Write one prediction for each row."""
    from .commands import predict as command

    command.predict(model, data, output, proba, explain, keep, file)


@app.command()
@with_groups
def evaluate(
    files: ModelAndData,
    *,
    model: Model = "cart",
    columns: ColumnOptions,
    folds: Folds = 5,
    group: Group = None,
    test: Test = None,
    parameters: ModelOptions,
    file: FileOptions,
    json: Json = False,
) -> None:
    """Score a model on rows that it has not seen: a saved MODEL, or one that is fitted on the others."""
    from .commands import evaluate as command
    from .commands import scoring

    if len(files) > 2:
        raise ValueError("evaluate takes a table, or a saved model and a table. Put a pattern in quotes.")
    if len(files) == 1:
        plan = scoring.make_plan(files[0], columns, file, model, folds, group, test, parameters)
        command.evaluate(plan, model, json)
        return
    to_read = ColumnOptions(columns.target, columns.labels, weight=columns.weight)
    if (model, folds, group, test, parameters, columns) != ("cart", 5, None, None, ModelOptions(), to_read):
        raise ValueError(
            "A saved model is scored as it is. Only --target, --labels, --weight and the options for "
            "reading files apply."
        )
    command.evaluate_saved(Path(files[0]), files[1], columns, file, json)


@app.command()
@with_groups
def compare(
    data: Data,
    *,
    columns: ColumnOptions,
    models: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES", help="Some of cart,id3,c45,forest,knn,sklearn-tree,sklearn-forest,sklearn-knn."
        ),
    ] = None,
    folds: Folds = 5,
    group: Group = None,
    test: Test = None,
    plot: Plot = None,
    parameters: ModelOptions,
    file: FileOptions,
    json: Json = False,
) -> None:
    """Compare our models with scikit-learn's on the same folds."""
    from .commands import compare as command
    from .commands import scoring

    names = command.check_request(models, plot, [data, columns.labels, test])
    command.compare(
        scoring.make_plan(data, columns, file, None, folds, group, test, parameters), names, plot, json
    )


@app.command()
@with_groups
def show(
    model: SavedModel,
    format: Format = None,
    output: Output = None,
    tree: Annotated[
        int | None, Option(min=0, metavar="N", help="Only this tree of a forest, from 0.")
    ] = None,
    max_depth: Annotated[int | None, Option(min=0, metavar="N", help="Cut what people read here.")] = None,
    of_class: Annotated[
        str | None,
        Option("--class", metavar="LABEL", help="Rank rules by it, or give its probability in SQL."),
    ] = None,
    dialect: Dialect = None,
    answer: Answer = None,
    target: Annotated[
        int | None, Option(min=0, metavar="N", help="Which output SQL gives, if the tree has several.")
    ] = None,
    table: Annotated[str | None, Option(metavar="NAME", help="Put it before each column in SQL.")] = None,
    missing_branch: MissingBranch = None,
    feature_name: Annotated[
        list[str] | None, Option(metavar="NAME", help="Rename the columns: give it once for each, in order.")
    ] = None,
    full_sets: Annotated[bool, Option("--full-sets", help="List every category in a rule's sets.")] = False,
    name: Annotated[str | None, Option(metavar="PREFIX", help="The start of every name in C.")] = None,
) -> None:
    """Print a model, draw it, or turn it into code."""
    from .commands import show as command

    options = command.ExportOptions(
        max_depth=max_depth,
        of_class=of_class,
        dialect=dialect and str(dialect),
        output=answer and str(answer),
        target=target,
        table=table,
        missing=missing_branch and str(missing_branch),
        feature_names=feature_name or None,
        name=name,
        shorten_sets=False if full_sets else None,
    )
    command.show(model, format and str(format), output, options, tree)


@app.command()
@with_groups
def rank(
    files: ModelAndData, *, columns: ColumnOptions, plot: Plot = None, file: FileOptions, json: Json = False
) -> None:
    """Score each column: by how well it splits the target, or by how far it moves a saved MODEL's answers."""
    from .commands import rank as command

    if len(files) > 2:
        raise ValueError("rank takes a table, or a saved model and a table. Put a pattern in quotes.")
    if len(files) == 1:
        command.rank(files[0], columns, file, plot, json)
    elif columns != ColumnOptions(columns.target):
        raise ValueError("A saved model has chosen its columns. Only the options for reading files apply.")
    else:
        command.rank_saved(Path(files[0]), files[1], file, plot, json)
