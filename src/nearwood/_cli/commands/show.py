"""`nearwood show`."""

import io
import pprint
import sys
from pathlib import Path
from typing import Any

import nearwood

from .. import console
from ..io.output import check_output, write_output

_BY_EXTENSION = {".py": "python", ".gv": "dot"} | {
    f".{name}": name for name in ("dot", "png", "svg", "sql", "c", "onnx")
}
_BINARY = ("png", "onnx")


def show(
    path: Path, form: str | None, output: Path | None, max_depth: int | None, of_class: str | None
) -> None:
    check_output(output, [path])
    form = form or _BY_EXTENSION.get(output.suffix.lower() if output else "", "text")
    if form in _BINARY and output is None and sys.stdout.isatty():
        raise ValueError(f"{form} is not text. Name a file with -o.")
    if max_depth is not None and form not in ("text", "rules", "dot", "png", "svg"):
        raise ValueError(f"--max-depth does not apply to {form}, which always holds the whole tree.")
    if of_class is not None and form not in ("rules", "sql"):
        raise ValueError("--class applies to the formats rules and sql.")
    model = nearwood.load(path)
    if hasattr(model, "tree_"):
        content = _export(model, form, max_depth, None if of_class is None else _class_named(model, of_class))
    elif form == "text":
        content = _summary(model)
    else:
        raise ValueError(f"Only a tree can be shown as {form}, and {path} holds a {type(model).__name__}.")
    write_output(output, [content if isinstance(content, bytes) else (content.rstrip("\n") + "\n").encode()])


def _class_named(model: Any, name: str) -> Any:
    labels = {str(label): label for label in getattr(model, "classes_", ())}
    if name not in labels:
        raise ValueError(f"The model has no class {name!r}.{console.suggestion(name, labels)}")
    return labels[name]


def _export(model: Any, form: str, max_depth: int | None, label: Any) -> Any:
    cut = {} if max_depth is None else {"max_depth": max_depth}
    match form:
        case "rules":
            return str(nearwood.export_rules(model, rank_by=label, **cut))
        case "dict":
            try:
                return pprint.pformat(nearwood.export_dict(model), width=100, sort_dicts=False)
            except RecursionError:
                raise ValueError("The tree is too deep to print as a dict. Use text or rules.") from None
        case "png":
            return _picture(model, cut)
        case "sql":
            return nearwood.export_sql(
                model, **({} if label is None else {"output": "proba", "of_class": label})
            )
        case "onnx":
            return nearwood.export_onnx(model).SerializeToString()
    return getattr(nearwood, "export_graphviz" if form == "dot" else f"export_{form}")(model, **cut)


def _picture(model: Any, cut: dict[str, int]) -> bytes:
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    nearwood.plot_tree(model, filled=True, rounded=True, **cut)
    picture = io.BytesIO()
    pyplot.savefig(picture, format="png", dpi=150)
    pyplot.close()
    return picture.getvalue()


def _summary(model: Any) -> str:
    lines = [repr(model), f"Training rows: {model.n_samples_fit_:,}"]
    lines += [
        f"  {column.name if column.name is not None else index}: {column.kind}"
        for index, column in enumerate(model.schema_.columns)
    ]
    return "\n".join(
        map(console.printable, (" ".join(line.split()) if "\n" in line else line for line in lines))
    )
