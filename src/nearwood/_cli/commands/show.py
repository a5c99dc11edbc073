"""`nearwood show`."""

import io
import pprint
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nearwood

from .. import console
from ..io.output import check_output, write_output
from .defaults import size_of

_BY_EXTENSION = {".py": "python", ".gv": "dot"} | {
    f".{name}": name for name in ("dot", "png", "svg", "sql", "c", "onnx")
}
_BINARY = ("png", "onnx")
_CODE = ("sql", "c", "python", "onnx")
_FOR_PEOPLE = ("text", "rules", "dot", "png", "svg")


@dataclass
class ExportOptions:
    """The command's options under the names of the exports' parameters. None where not given."""

    max_depth: int | None = None
    of_class: str | None = None
    dialect: str | None = None
    output: str | None = None
    target: int | None = None
    table: str | None = None
    missing: str | None = None
    feature_names: list[str] | None = None
    name: str | None = None
    shorten_sets: bool | None = None


# For each parameter, its option and the formats that take it.
_OPTIONS = {
    "max_depth": ("--max-depth", _FOR_PEOPLE),
    "of_class": ("--class", ("rules", "sql")),
    "dialect": ("--dialect", ("sql",)),
    "output": ("--answer", ("sql",)),
    "target": ("--target", ("sql",)),
    "table": ("--table", ("sql",)),
    "missing": ("--missing-branch", ("sql", "onnx")),
    "feature_names": ("--feature-name", (*_FOR_PEOPLE, "dict", "sql", "c", "python", "onnx")),
    "name": ("--name", ("c",)),
    "shorten_sets": ("--full-sets", ("rules",)),
}
_ADVICE = re.compile(r'\b(of_class|dialect|output|target|missing)=(?:"(\w+)"|(\d+))?')


def show(path: Path, form: str | None, output: Path | None, options: ExportOptions, tree: int | None) -> None:
    check_output(output, [path])
    form = form or _BY_EXTENSION.get(output.suffix.lower() if output else "", "text")
    if form in _BINARY and output is None and sys.stdout.isatty():
        raise ValueError(f"{form} is not text. Name a file with -o.")
    parameters = {name: value for name, value in vars(options).items() if value is not None}
    for name in parameters:
        option, forms = _OPTIONS[name]
        if form not in forms:
            raise ValueError(f"{option} does not apply to {form}, only to {', '.join(forms)}.")
    model = nearwood.load(path)
    if tree is not None:
        model = _member(model, tree, path)
    is_forest = hasattr(model, "estimators_")
    if is_forest and form not in _CODE and (form != "text" or parameters):
        raise ValueError(f"That takes a single tree, and {path} holds a forest. Choose one with --tree 0.")
    if hasattr(model, "tree_") or (is_forest and form in _CODE):
        if options.of_class is not None:
            parameters["of_class"] = _class_named(model, options.of_class, options.target or 0)
        try:
            content = _export(model, form, parameters)
        except ValueError as error:
            raise ValueError(_with_options(str(error))) from None
    elif form == "text":
        content = _summary(model)
    else:
        raise ValueError(f"Only a tree can be shown as {form}, and {path} holds a {type(model).__name__}.")
    write_output(output, [content if isinstance(content, bytes) else (content.rstrip("\n") + "\n").encode()])


def _member(model: Any, tree: int, path: Path) -> Any:
    if not hasattr(model, "estimators_"):
        raise ValueError(f"--tree applies to a forest, and {path} holds a {type(model).__name__}.")
    if tree >= len(model):
        raise ValueError(f"The forest has no tree {tree}. --tree takes 0 to {len(model) - 1}.")
    return model[tree]


def _with_options(message: str) -> str:
    """An export's error, with its advice in the command's words: dialect="sqlite" is --dialect sqlite."""

    def option(advice: re.Match[str]) -> str:
        return f"{_OPTIONS[advice[1]][0]} {advice[2] or advice[3] or ''}".strip()

    message = _ADVICE.sub(option, message)
    message = re.sub(r"\bexport_(c|python|sql|onnx)\b", r"--format \1", message)
    for parameter, name in (
        ("feature_names", "--feature-name"),
        ("rank_by", "--class"),
        ("of_class", "--class"),
        ("Pass one of the forest's estimators_", "Choose one with --tree"),
    ):
        message = message.replace(parameter, name)
    return message


def _class_named(model: Any, name: str, target: int) -> Any:
    outputs = model._classes
    labels = {str(label): label for label in (outputs[target] if target < len(outputs) else ())}
    if name not in labels:
        raise ValueError(f"The model has no class {name!r}.{console.suggestion(name, labels)}")
    return labels[name]


def _export(model: Any, form: str, parameters: dict[str, Any]) -> Any:
    match form:
        case "rules":
            rank_by = parameters.pop("of_class", None)
            return str(nearwood.export_rules(model, rank_by=rank_by, **parameters))
        case "dict":
            try:
                return pprint.pformat(nearwood.export_dict(model, **parameters), width=100, sort_dicts=False)
            except RecursionError:
                raise ValueError("The tree is too deep to print as a dict. Use text or rules.") from None
        case "png":
            return _picture(model, parameters)
        case "sql":
            parameters.setdefault("output", "proba" if "of_class" in parameters else "label")
            return nearwood.export_sql(model, **parameters)
        case "onnx":
            return nearwood.export_onnx(model, **parameters).SerializeToString()
    return getattr(nearwood, "export_graphviz" if form == "dot" else f"export_{form}")(model, **parameters)


def _picture(model: Any, parameters: dict[str, Any]) -> bytes:
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    nearwood.plot_tree(model, filled=True, rounded=True, **parameters)
    picture = io.BytesIO()
    pyplot.savefig(picture, format="png", dpi=150)
    pyplot.close()
    return picture.getvalue()


def _summary(model: Any) -> str:
    if hasattr(model, "estimators_"):
        size = ", ".join(f"{name} {count:,}" for name, count in size_of(model).items())
        lines = [repr(model), f"Size: {size}. --tree N shows one tree."]
    else:
        lines = [repr(model), f"Training rows: {model.n_samples_fit_:,}"]
    lines += [
        f"  {column.name if column.name is not None else index}: {column.kind}"
        for index, column in enumerate(model.schema_.columns)
    ]
    return "\n".join(
        map(console.printable, (" ".join(line.split()) if "\n" in line else line for line in lines))
    )
