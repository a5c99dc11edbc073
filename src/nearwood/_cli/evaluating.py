"""`nearwood evaluate`."""

from typing import Any

from . import report, trials

_MOST_CLASSES_PRINTED = 30


def evaluate(trial: trials.Trial, algorithm: str, json: bool) -> None:
    outcome = trials.run(trial, algorithm, trials.ours(trial, algorithm, strict=True))
    truth = trial.truth
    scores, baseline = trials.scores(truth, outcome), trials.scores(truth, trials.baseline(trial))
    labels = [] if truth.classes is None else truth.classes.tolist()
    counts = trials.confusion(truth, outcome).tolist() if labels else []
    if json:
        result: dict[str, Any] = {"data": trial.dataset.facts(), "model": algorithm, "on": trial.description}
        result |= {"scores": scores, "baseline": baseline}
        result |= {"confusion": {"labels": labels, "counts": counts}} if labels else {}
        times = ("fit_seconds", "predict_seconds", "compile_seconds")
        report.as_json(result | {name: getattr(outcome, name) for name in times})
        return
    print(report.printable(f"{algorithm} on {trial.description}"), end="\n\n")
    headings = ["", algorithm, "commonest class" if labels else "mean"]
    report.table(headings, [[trials.TITLES[name], score, baseline[name]] for name, score in scores.items()])
    if len(labels) > _MOST_CLASSES_PRINTED:
        print("\nThe confusion matrix is too large to print; --json has it.")
    elif labels:
        print()
        report.table(
            ["true \\ predicted", *labels], [[str(c), *row] for c, row in zip(labels, counts, strict=True)]
        )
    print(
        f"\nFit {outcome.fit_seconds:.3f} s and predict {outcome.predict_seconds:.3f} s"
        f"{' a fold' * bool(trial.folds)}, after {outcome.compile_seconds:.1f} s to compile or load code."
    )
