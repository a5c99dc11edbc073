"""`nearwood evaluate`."""

from typing import Any

from .. import console
from . import scoring

_MOST_CLASSES_PRINTED = 30


def evaluate(trial: scoring.Trial, algorithm: str, json: bool) -> None:
    outcome = scoring.run(trial, algorithm, scoring.ours(trial, algorithm, strict=True))
    truth = trial.truth
    scores, baseline = scoring.scores(truth, outcome), scoring.scores(truth, scoring.baseline(trial))
    labels = [] if truth.classes is None else truth.classes.tolist()
    counts = scoring.confusion(truth, outcome).tolist() if labels else []
    if json:
        result: dict[str, Any] = {"data": trial.dataset.facts(), "model": algorithm, "on": trial.description}
        result |= {"scores": scores, "baseline": baseline}
        result |= {"confusion": {"labels": labels, "counts": counts}} if labels else {}
        times = ("fit_seconds", "predict_seconds", "compile_seconds")
        console.as_json(result | {name: getattr(outcome, name) for name in times})
        return
    print(console.printable(f"{algorithm} on {trial.description}"), end="\n\n")
    headings = ["", algorithm, "commonest class" if labels else "mean"]
    console.table(headings, [[scoring.TITLES[name], score, baseline[name]] for name, score in scores.items()])
    if len(labels) > _MOST_CLASSES_PRINTED:
        print("\nThe confusion matrix is too large to print; --json has it.")
    elif labels:
        print()
        console.table(
            ["true \\ predicted", *labels], [[str(c), *row] for c, row in zip(labels, counts, strict=True)]
        )
    print(
        f"\nFit {outcome.fit_seconds:.3f} s and predict {outcome.predict_seconds:.3f} s"
        f"{' a fold' * bool(trial.folds)}, after {outcome.compile_seconds:.1f} s to compile or load code."
    )
