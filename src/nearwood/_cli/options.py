"""The options that several commands share, in groups."""

import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option


def choices(name: str, words: str) -> Any:
    return enum.StrEnum(name, words)  # type: ignore[call-overload]


Algorithm = choices("Algorithm", "cart id3 c45 optimal forest knn")
Task = choices("Task", "classification regression")
Pruning = choices("Pruning", "none cross_validated pessimistic reduced_error post pre")


def _option(description: str, metavar: str | None = None, *flags: str, **limits: Any) -> Any:
    return Option(*flags, help=description, metavar=metavar, show_default=False, **limits)


@dataclass(frozen=True)
class FileOptions:
    """How the file is written, where that cannot be seen from the file."""

    encoding: Annotated[str | None, _option("Text encoding, if not UTF-8.", "NAME")] = None
    separator: Annotated[str | None, _option("One character, 'tab' or 'space'.", "CHAR")] = None
    header: Annotated[
        bool | None, _option("Whether the first row names the columns.", None, "--header/--no-header")
    ] = None
    skip: Annotated[int | None, _option("Lines to ignore at the top.", "N", min=0)] = None
    footer: Annotated[int | None, _option("Lines to ignore at the bottom.", "N", min=0)] = None
    decimal: Annotated[str | None, _option("The decimal mark: '.' or ','.", "CHAR")] = None
    date_format: Annotated[str | None, _option("How dates are written, such as %d/%m/%Y.", "FORMAT")] = None
    missing: Annotated[list[str] | None, _option("One more way to write a missing cell.", "WORD")] = None
    not_missing: Annotated[list[str] | None, _option("A word, such as NA, that is a value.", "WORD")] = None
    first_year: Annotated[
        int | None, _option("The earliest that a two-digit year can mean.", "YEAR", min=1, max=9900)
    ] = None
    sheet: Annotated[str | None, _option("Of a workbook: a name or a number.", "NAME")] = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        separator = self.separator_character
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError(f"--separator takes one character, 'tab' or 'space', not {self.separator!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding {self.encoding} is not an encoding that Python knows.") from None

    @property
    def separator_character(self) -> str | None:
        named = {"\\t": "\t", "tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
        return named.get(self.separator or "", self.separator)


@dataclass(frozen=True)
class ColumnOptions:
    """What each column is for."""

    target: Annotated[str | None, _option("The column to predict: a name, 'first' or 'last'.", "COL")] = None
    labels: Annotated[str | None, _option("A second file that holds the target.", "FILE")] = None
    task: Annotated[Task | None, _option("By default the target's values decide.")] = None  # type: ignore[valid-type]
    drop: Annotated[list[str] | None, _option("Columns to leave out, comma-separated.", "COLS")] = None
    use: Annotated[list[str] | None, _option("Columns to use though they look like ids.", "COLS")] = None
    categorical: Annotated[list[str] | None, _option("Columns whose values are categories.", "COLS")] = None
    weight: Annotated[str | None, _option("How much each row counts.", "COL")] = None


@dataclass(frozen=True)
class ModelOptions:
    """Estimator parameters, under their Python names. None leaves the choice to the command."""

    pruning: Annotated[Pruning | None, _option("How to prune a tree.")] = None  # type: ignore[valid-type]
    cv: Annotated[int | None, _option("Folds of cross-validated pruning.", "N", min=2)] = None
    criterion: Annotated[str | None, _option("Such as gini, entropy or squared_error.", "NAME")] = None
    max_depth: Annotated[int | None, _option("Most tests on a path.", "N", min=1)] = None
    max_leaf_nodes: Annotated[int | None, _option("Most leaves.", "N", min=2)] = None
    min_samples_leaf: Annotated[int | None, _option("Fewest rows in a leaf.", "N", min=1)] = None
    min_samples_split: Annotated[int | None, _option("Fewest rows to split.", "N", min=2)] = None
    ccp_alpha: Annotated[float | None, _option("Cost-complexity price of a leaf.", "X", min=0)] = None
    time_limit: Annotated[float | None, _option("For an optimal tree; by default 60.", "SECONDS", min=0)] = (
        None
    )
    confidence: Annotated[float | None, _option("Of pessimistic pruning; lower prunes more.", "X")] = None
    min_cases: Annotated[float | None, _option("C4.5's fewest rows in two branches.", "N")] = None
    smoothing: Annotated[float | None, _option("Draw small leaves towards their ancestors.", "X", min=0)] = (
        None
    )
    n_estimators: Annotated[int | None, _option("Trees in a forest.", "N", min=1)] = None
    max_features: Annotated[str | None, _option("Columns drawn at a node.", "N|SHARE|sqrt|log2")] = None
    max_samples: Annotated[str | None, _option("Rows drawn for each tree of a forest.", "N|SHARE")] = None
    class_weight: Annotated[str | None, _option("Weigh all classes equally.", "balanced")] = None
    n_neighbors: Annotated[str | None, _option("A number, or 'auto'.", "K", "--n-neighbors", "-k")] = None
    weights: Annotated[str | None, _option("Of neighbours' votes.", "uniform|distance")] = None
    metric: Annotated[str | None, _option("Such as euclidean, manhattan or gower.", "NAME")] = None
    scale: Annotated[str | None, _option("Of columns, for neighbours.", "standard|range|none")] = None
    seed: Annotated[int, Option(help="For folds, ties and draws.", metavar="N", min=0, max=2**32 - 1)] = 0
    threads: Annotated[int | None, _option("By default, all cores.", "N", min=1)] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a group as one parameter, while typer sees each of its options."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        given = {
            name: value.value if isinstance(value, enum.Enum) else value for name, value in given.items()
        }
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        from .._runtime import announce_compiling  # Not at the top, where it would slow down --help.

        with announce_compiling():
            command(**given)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered
